"""Goal-conditioned RL: achieved and desired goals, settable goals, and a reward for relabelling."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from swarp import registry
from swarp._core.errors import SimulationError
from swarp._core.options import coerce
from swarp._runtime.wrappers.base import where
from swarp.environment import Environment, Seed, make
from swarp.reference.geometry import length
from swarp.scenario import Scenario

Observation = dict[str, Tensor]


class Goals:
    """Defines a scenario's goals. By default, each agent's position should reach its `goal`.

    Attributes:
        fields: the state fields that, joined along their last axis, are the desired goal.
        reveals: the names of the observation's parts that depend on the desired goal. With none,
            those are its fifth and sixth numbers, which follow a position and a velocity.
    """

    fields: Sequence[str] = ("goal",)
    reveals: Sequence[str] = ()

    def __init__(self, env: Environment) -> None:
        self.env = env

    @property
    def task(self) -> Any:
        return self.env.scenario

    def achieved(self, state: Any) -> Tensor:
        """The achieved goal: `[E, A, size]` if each agent has one, or `[E, size]` if shared."""
        pos: Tensor = state["pos"]
        return pos

    def desired(self, state: Any) -> Tensor:
        return torch.cat([state[name] for name in self.fields], -1)

    def reached(self, achieved: Tensor, desired: Tensor) -> Tensor:
        """Whether goals of equal shape `[..., size]` match, by the scenario's test of success."""
        return length(achieved - desired) < float(self.task.goal_radius)

    def revealing(self) -> Sequence[int]:
        """The indices in one frame of an observation that depend on the desired goal."""
        if not self.reveals:
            return range(4, 6)
        slices, frame = (
            self.env.obs_slices,
            range(self.env.obs_dim // self.env.settings.frame_stack),
        )
        if missing := set(self.reveals) - slices.keys():
            raise ValueError(f"these goals need an observation with a part named {min(missing)!r}")
        return sorted(k for name in self.reveals for k in frame[slices[name]])

    def check(self, goal: Tensor) -> None:
        """Raise ValueError if a goal `[..., size]` is not valid."""
        arena = self.env.world.arena
        if not (goal[..., :2].abs() < goal.new_tensor(arena)).all():
            raise ValueError(f"a goal must be inside the arena, which spans ±{arena}")


def goals_of(env: Environment) -> Goals:
    """The goals of a built-in scenario."""
    if not registry.has_companion(env.scenario, "goals"):
        raise ValueError(
            f"goals are built in for {', '.join(registry.names_with('goals'))}. For "
            f"{type(env.scenario).__name__}, subclass swarp.goals.Goals, or give a search your own "
            "heuristic"
        )
    goals: Goals = registry.companion(env.scenario, "goals")(env)
    return goals


class GoalEnv:
    """A batch of envs whose observations give the goal separately, and whose reward is sparse.

    An observation has "observation", which does not depend on the goal, and "achieved_goal" and
    "desired_goal", each `[n_envs, n_agents, goal_dim]`. The keywords are those of `swarp.make`.

    Attributes:
        env: the `Environment`. It never resets itself: with `auto_reset`, this class resets it.
    """

    def __init__(
        self,
        scenario: str | type[Scenario] | Scenario,
        /,
        *,
        goals: Callable[[Environment], Goals] = goals_of,
        auto_reset: bool = False,
        **options: Any,
    ) -> None:
        self.env = env = make(scenario, **options)
        self.auto_reset, self.goals = coerce("auto_reset", auto_reset, bool), goals(env)
        if not env.settings.copy:
            raise ValueError("GoalEnv needs copy=True")
        frame, hidden = env.obs_dim // env.settings.frame_stack, set(self.goals.revealing())
        runs = itertools.groupby(range(env.obs_dim), lambda k: k % frame in hidden)
        kept = [list(run) for revealing, run in runs if not revealing]
        self._kept = [slice(0), *(slice(run[0], run[-1] + 1) for run in kept)]
        desired = self.goals.desired(env.state)
        self.obs_dim, self.goal_dim = sum(map(len, kept)), desired.shape[-1]
        self._shared = desired.ndim == 2

    def _split(self, obs: Tensor) -> Observation:
        state, shape = self.env.state, (*obs.shape[:2], self.goal_dim)
        achieved, desired = (
            goal.reshape(len(obs), -1, self.goal_dim).expand(shape).clone()
            for goal in (self.goals.achieved(state), self.goals.desired(state))
        )
        seen = torch.cat([obs[..., run] for run in self._kept], -1)
        return {"observation": seen, "achieved_goal": achieved, "desired_goal": desired}

    def reset(self, seed: Seed | None = None) -> Observation:
        return self._split(self.env.reset(seed))

    def reset_at(self, mask: Tensor, seed: Seed | None = None) -> Observation:
        return self._split(self.env.reset_at(mask, seed))

    def step(self, actions: Tensor) -> tuple[Observation, Tensor, Tensor, Tensor, dict[str, Any]]:
        """Like `Environment.step`. The scenario's own reward is `info["shaped_reward"]`."""
        fault = None
        try:
            result = self.env.step(actions)
        except SimulationError as error:
            fault, result = error, error.result
        raw, shaped, terminated, truncated, env_info = result
        obs, info = self._split(raw), dict[str, Any](env_info, shaped_reward=shaped)
        owners = slice(1 if self._shared else None)
        goals = obs["achieved_goal"][:, owners], obs["desired_goal"][:, owners]
        reward = self.compute_reward(*goals).expand_as(shaped).contiguous()
        if self.auto_reset:
            info["final_obs"], obs = obs, self.reset_at(terminated | truncated)
        if fault:
            fault.result = obs, reward, terminated, truncated, info
            raise fault
        return obs, reward, terminated, truncated, info

    def compute_reward(self, achieved: Any, desired: Any) -> Tensor:
        """1 where a goal is reached, else 0. Goals are `[..., goal_dim]`, and broadcast."""
        pair = [torch.as_tensor(goal) for goal in (achieved, desired)]
        for goal in pair:
            if goal.shape[-1:] != (self.goal_dim,):
                raise ValueError(f"a goal has {self.goal_dim} numbers, got {list(goal.shape)}")
        pair = torch.broadcast_tensors(*(goal.detach().to(self.env.dtype) for goal in pair))
        return self.goals.reached(*pair).to(self.env.dtype)

    def set_goal(self, goal: Any, mask: Tensor | None = None) -> Observation:
        """Change the goal of the envs in `mask`, or of all, until their next reset.

        `goal` broadcasts to `[n_envs, n_agents, goal_dim]`. This waits for the device.
        """
        env, shape = self.env, (self.env.n_envs, self.env.n_agents, self.goal_dim)
        present = self._split(env.observe())["desired_goal"]
        wanted = torch.as_tensor(goal, dtype=env.dtype, device=env.device)
        sizes = zip(wanted.shape[::-1], shape[::-1], strict=False)
        broadcasts = all(size in (1, full) for size, full in sizes)
        # Two axes are refused: [n_envs, goal_dim] would pass for per-agent if the counts match.
        if wanted.ndim not in (1, 3) or wanted.shape[-1] != self.goal_dim or not broadcasts:
            raise ValueError(
                f"goal must be [{self.goal_dim}], or have three axes that broadcast to "
                f"{list(shape)}: got {list(wanted.shape)}"
            )
        mask = torch.as_tensor([True] * env.n_envs if mask is None else mask, device=env.device)
        if mask.shape != shape[:1] or mask.dtype != torch.bool:
            raise ValueError(f"mask must be {shape[0]} bools, got {list(mask.shape)} {mask.dtype}")
        wanted = where(mask, wanted.expand(shape), present)
        if not wanted.isfinite().all():
            raise ValueError("a goal must be finite")
        self.goals.check(wanted)
        if self._shared:
            if (wanted != wanted[:, :1]).any():
                raise ValueError("this scenario's agents share one goal, and were given several")
            wanted = wanted[:, 0]
        widths = [env.state[name].shape[-1] for name in self.goals.fields]
        for name, part in zip(self.goals.fields, wanted.split(widths, -1), strict=True):
            setattr(env.state, name, part)
        return self._split(env.observe())
