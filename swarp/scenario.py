"""The base class of every task, and its subclasses that have what most tasks repeat."""

from __future__ import annotations

import math
import string
from collections.abc import Sequence
from typing import Any, ClassVar

from swarp._core.fields import Declaration, PerEnv, Role, Sim, real, vec, vec2, vec3
from swarp._core.maths import lift, planar
from swarp._core.options import Options, bounded
from swarp._core.streams import SPAWN_DRAW
from swarp._physics.spawn import apart, clear_of_shapes, sample
from swarp._world.dynamics import Dynamics
from swarp._world.models import Holonomic
from swarp._world.shapes import occupancy
from swarp._world.world import MAX_AGENTS, WorldConfig

WORLD_OPTIONS = ("dt", "substeps", "n_neighbours", "search")
"""The options that a task need only declare, for its world to have them."""

OVERRULING = ("_overruled", "_final_success", "_final_ending")
"""The fields through which torch hooks give the device code's reward their success and ending."""


class Scenario(Options):
    """A task, written once: its options, its fields, its world, and hooks in device code.

    A step calls `steer`, moves the world, and calls `update`, `update_env`, `success`,
    `terminated`, `reward` and `observe`. A reset zeroes an env's state and then calls `reset_env`,
    `reset` for each agent in turn, and `observe`. `docs/writing-scenarios.md` has the rules.

    With groups, `observe_NAME` and `reward_NAME` apply to the group NAME. Scripted agents take
    their action from `script(e, i)` or `script_NAME`, which runs before the world moves.

    Attributes:
        has_success: a class attribute. If false, the task is judged by its return alone.
        action_noise: the standard deviation of Gaussian noise on a slot, as a share of its limit.
        observation_noise: the standard deviation of Gaussian noise on each number observed.
    """

    sees_fields: ClassVar[bool] = True
    has_success: ClassVar[bool] = True
    _ends_in_torch: ClassVar[bool] = False

    n_agents: int = bounded(4, least=1, most=MAX_AGENTS)
    action_noise: float | None = bounded(None, least=0.0)
    observation_noise: float | None = bounded(None, least=0.0)

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        hooks = ("torch_success", "torch_terminated")
        cls._ends_in_torch = any(getattr(cls, h) is not getattr(Scenario, h) for h in hooks)
        if cls._ends_in_torch:
            cls.declared |= dict.fromkeys(OVERRULING, Declaration(Role.PARAM, bool, ()))

    def world(self) -> WorldConfig:
        """Describe the world. This runs in Python; hooks see its result as `self.world`."""
        return WorldConfig(agents=[Holonomic()] * self.n_agents)

    @property
    def horizon(self) -> int:
        """The default `max_steps`."""
        return 100

    def agent_name(self, group: str, k: int) -> str:
        """What adapters call agent `k` of a group. This runs in Python."""
        return f"{'agent' if group == 'agents' else group}_{k}"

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
        spot = sample(self, e, i, SPAWN_DRAW, planar(self.world.extent) - r, self.start_is_free)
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
        """Success, as `[n_envs]` bools. Endings and rewards follow this instead of `success`."""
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


class Task(Scenario):
    """A scenario whose reward is `dense_reward`, plus `success_bonus` on success."""

    success_bonus: float = 1.0

    @property
    def extent(self) -> Any:
        """The arena's half extent, or one for x and one for y."""
        return 1.0

    def world(self) -> WorldConfig:
        return self.arena(Holonomic())

    def arena(self, agents: Dynamics | Sequence[Dynamics], **contents: Any) -> WorldConfig:
        """A world of `extent`, with one model for the team or one for each agent.

        It takes the keywords of `WorldConfig`, and those of `WORLD_OPTIONS` that the task has.
        """
        team = [agents] * self.n_agents if isinstance(agents, Dynamics) else agents
        own = {name: getattr(self, name) for name in WORLD_OPTIONS if name in self.hints}
        return WorldConfig(agents=team, **{"half_extent": self.extent} | own | contents)

    def require(self, condition: bool, problem: str) -> None:
        """Raise ValueError unless `condition` holds. In `problem`, "{side}" reads "side=0.4"."""
        if not condition:
            names = (name for _, name, _, _ in string.Formatter().parse(problem) if name)
            shown = {
                n: f"{n}={getattr(self, 'extent' if n == 'half_extent' else n)!r}" for n in names
            }
            raise ValueError(problem.format_map(shown))

    def require_room(
        self, what: str, *discs: tuple[int, float], border: float = 0.05, most: float = 0.3
    ) -> None:
        """Require that `discs`, each (count, radius), cover at `most` that share of the arena.

        The arena counts without a `border`. `what` names the discs, as for `require`.
        """
        fits = occupancy(self.extent - border, *discs) <= most
        self.require(fits, what + " do not fit an arena of {half_extent}")

    def draw(self, canvas: Any, state: Any) -> None:
        """Mark the goals, with the option `goal_radius` if the task has it."""
        radius = {"radius": self.goal_radius} if "goal_radius" in self.hints else {}
        for name in goal_fields(self):
            canvas.goals(name, **radius)

    def dense_reward(self: Sim, e: int, i: int) -> real:
        """Agent `i`'s reward but for the bonus. It may write info, but not state."""
        return 0.0

    def reward(self: Sim, e: int, i: int) -> real:
        return self.dense_reward(e, i) + self.success_bonus * self.succeeded[e]


class Arena(Task):
    """A task in a square arena, which has 1 m² an agent unless `half_extent` is given."""

    half_extent: float | None = bounded(None, above=0.0)

    @property
    def extent(self) -> float:
        return self.half_extent or math.sqrt(max(self.n_agents, 4) / 4)


class Holding(Arena):
    """A task that succeeds once a condition has held for `hold_steps` steps in a row."""

    hold_steps: int = bounded(10, least=1)

    held: PerEnv[int]

    def hold(self: Sim, e: int, condition: bool) -> real:
        """Count a step in `update_env`. Returns the rise in `share_held`."""
        last = self.held[e]
        held = min(last + 1, self.hold_steps) * condition
        self.held[e] = held
        return (held - last) / self.hold_steps

    def share_held(self: Sim, e: int) -> real:
        return self.held[e] / self.hold_steps

    def success(self: Sim, e: int) -> bool:
        return self.held[e] == self.hold_steps

    def draw(self, canvas: Any, state: Any) -> None:
        super().draw(canvas, state)
        canvas.note(f"held {state.held}/{self.hold_steps}")


def goal_fields(scenario: Scenario) -> list[str]:
    """The fields of points that the renderer and rasters mark as goals by default."""
    return [
        name
        for name in ("goal", "goals", "target", "targets")
        if (field := scenario.declared.get(name))
        and field.role is Role.STATE
        and field.element in (vec, vec2, vec3)
    ]
