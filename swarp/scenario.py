"""The base class of every task."""

from __future__ import annotations

from typing import Any, ClassVar

from swarp._core.fields import Role, Sim, real, vec, vec2, vec3
from swarp._core.maths import lift, planar
from swarp._core.options import Options, bounded
from swarp._physics.spawn import apart, clear_of_shapes, sample
from swarp._world.models import Holonomic
from swarp._world.world import MAX_AGENTS, WorldConfig


class Scenario(Options):
    """A task, written once: its options, its fields, its world, and hooks in device code.

    A step calls `steer`, moves the world, and calls `update`, `update_env`, `success`,
    `terminated`, `reward` and `observe`. A reset zeroes an env's state and then calls `reset_env`,
    `reset` for each agent in turn, and `observe`. `docs/writing-scenarios.md` has the rules.

    With groups, `observe_NAME` and `reward_NAME` apply to the group NAME. Scripted agents take
    their action from `script(e, i)` or `script_NAME`, which runs before the world moves.

    Attributes:
        action_noise: the standard deviation of Gaussian noise on a slot, as a share of its limit.
        observation_noise: the standard deviation of Gaussian noise on each number observed.
    """

    sees_fields: ClassVar[bool] = True

    n_agents: int = bounded(4, least=1, most=MAX_AGENTS)
    action_noise: float | None = bounded(None, least=0.0)
    observation_noise: float | None = bounded(None, least=0.0)

    def world(self) -> WorldConfig:
        """Describe the world. This runs in Python; hooks see its result as `self.world`."""
        return WorldConfig(agents=[Holonomic()] * self.n_agents)

    @property
    def horizon(self) -> int:
        """The default `max_steps`."""
        return 100

    def table_values(self) -> dict[str, Any]:
        """An array for each `Table` field. This runs in Python."""
        return {}

    def draw(self, canvas: Any, state: Any) -> None:
        """Add the task's marks to a `swarp.render.Canvas`. This runs in Python.

        `state` has one env's fields as NumPy arrays. By default, fields of points named `goal`,
        `goals`, `target` or `targets` are marked.
        """
        for name in goal_fields(self):
            canvas.goals(name)

    def reset_env(self: Sim, e: int) -> None:
        """Set what an env's agents share, such as obstacles and targets."""

    def reset(self: Sim, e: int, i: int) -> None:
        """Place agent `i`, after agents 0 to i - 1. By default, anywhere that is free."""
        r = self.radius[e, i]
        spot = sample(self, e, i, 0, planar(self.world.arena) - vec2(r), self.start_is_free)
        self.pos[e, i] = lift(self, spot, r)

    def start_is_free(self: Sim, e: int, i: int, p: vec2) -> bool:
        """Whether agent `i` may start at `p`: half its radius clear of all placed so far."""
        r = self.radius[e, i]
        spaced = apart(self.pos, e, i, p, 1.5 * r, self.radius)
        return spaced and clear_of_shapes(self, e, p, 1.5 * r)

    def steer(self: Sim, e: int, b: int) -> Any:
        """The velocity of the scripted body `b` for this step: x and y, and optionally spin."""
        return vec2(0.0)

    def summarize(self: Sim, e: int) -> None:
        """Write the `Summary` fields from the state. It runs whenever a hook needs them fresh."""

    def update(self: Sim, e: int, i: int) -> None:
        """Write agent `i`'s task state and info."""

    def update_env(self: Sim, e: int) -> None:
        """Write the env's task state and info, once every agent is updated."""

    def success(self: Sim, e: int) -> bool:
        """Whether the task is solved. Later hooks read it as `self.succeeded[e]`."""
        return False

    def terminated(self: Sim, e: int, success: bool) -> bool:
        """Whether the episode ends. Later hooks read it as `self.ended[e]`."""
        return success

    def reward(self: Sim, e: int, i: int) -> real:
        """Agent `i`'s reward. It may write info, but not state."""
        return 0.0

    def observe(self: Sim, e: int, i: int) -> Any:
        """Agent `i`'s observation: numbers and vectors, in a dict that names them or in a list."""
        return {"pos": self.pos[e, i], "vel": self.vel[e, i]}

    # The same hooks in plain torch. An overridden one runs after the device code of that hook.

    def torch_reset(self, s: Any) -> None:
        """Change the start of the envs in `s`, by setting its fields."""

    def torch_update(self, s: Any) -> None:
        """Change the task's state after the world has moved, by setting fields of `s`."""

    def torch_success(self, s: Any) -> Any:
        """Success, as `[n_envs]` bools. Episodes then end on this instead of on `success`."""
        return s.success

    def torch_terminated(self, s: Any) -> Any:
        """Whether each episode ends, as `[n_envs]` bools."""
        return s.terminated

    def torch_reward(self, s: Any) -> Any:
        """The rewards: `[n_envs, n_agents]`, or a dict with a tensor for each group."""
        return s.reward

    def torch_observe(self, s: Any) -> Any:
        """The observations: `[n_envs, n_agents, any size]`, or a dict with one for each group."""
        return s.obs


def goal_fields(scenario: Scenario) -> list[str]:
    """The fields of points that the renderer and rasters mark as goals by default."""
    return [
        name
        for name in ("goal", "goals", "target", "targets")
        if (field := scenario.declared.get(name))
        and field.role is Role.STATE
        and field.element in (vec, vec2, vec3)
    ]
