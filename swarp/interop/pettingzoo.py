"""One env of a scenario as a PettingZoo parallel env."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np
from torch import Tensor

from swarp._core.extras import needs
from swarp.environment import Environment, StepResult
from swarp.interop import common
from swarp.interop.limits import DeclaredLimits
from swarp.registry import name_of, scenario_class
from swarp.scenario import Scenario
from swarp.scenarios.mpe import Mpe

with needs("pettingzoo"):
    from pettingzoo import ParallelEnv

    from swarp.interop import spaces

ByAgent = dict[str, Any]
Step = tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]


class SwarpParallelEnv(ParallelEnv[str, Any, Any]):  # type: ignore[misc]
    """Agents are named `agent_0`, `agent_1` and so on, or after their group, as in `NAME_0`.

    Scripted agents are omitted. An agent that leaves terminates; one that joins enters `agents`.

    Args:
        source: an `Environment` of one env, or the scenario to make one of with `options`.
        continuous_actions: sets `action_mode`. By default an MPE task's are discrete, as in mpe2.

    Attributes:
        env: the `Environment`.
        np_random: a generator for wrappers to draw from, which the env's seed determines.
    """

    def __init__(
        self,
        source: common.Source,
        /,
        *,
        render_mode: str | None = None,
        continuous_actions: bool | None = None,
        **options: Any,
    ) -> None:
        if continuous_actions is not None:
            if "action_mode" in options:
                raise TypeError("give continuous_actions or action_mode, and not both")
            options["action_mode"] = "continuous" if continuous_actions else "discrete"
        if not isinstance(source, Environment):
            cls = type(source) if isinstance(source, Scenario) else scenario_class(source)
            options = ({"action_mode": "discrete"} if issubclass(cls, Mpe) else {}) | options
        self.render_mode = common.render_mode_of(render_mode)
        self.env = env = common.environment(source, options)
        if env.n_envs != 1 or env.auto_reset:
            raise ValueError(
                "PettingZoo's interface is one env that its caller resets, "
                f"got n_envs={env.n_envs} and auto_reset={env.auto_reset}"
            )
        self.metadata = {
            "name": f"swarp_{name_of(env.scenario)}_v0",
            "render_modes": ["rgb_array"],
            "render_fps": env.runtime.steps_per_second,
            "is_parallelizable": True,
        }
        self._roster = {  # each agent's index, and its group
            name: (i, env.groups[group])
            for group, names in common.group_map(env).items()
            for name, i in zip(names, env.groups[group].agents, strict=True)
        }
        self.possible_agents = list(self._roster)
        self.agents: list[str] = []
        self.observation_spaces = {
            name: spaces.unbounded(env, members.obs_dim)
            for name, (_, members) in self._roster.items()
        }
        self.action_spaces = {
            name: spaces.agent_action_space(env, i) for name, (i, _) in self._roster.items()
        }
        self._state_is_observed = isinstance(env.scenario, Mpe)
        observed = sum(members.obs_dim for _, members in self._roster.values())
        size = observed if self._state_is_observed else env.global_state().shape[1]
        self.state_space = spaces.unbounded(env, size)
        self._agent_info = common.agent_info(env)
        self._idle = np.zeros_like(spaces.action_space(env).sample())
        self._limits = DeclaredLimits(env)
        self._resets = common.Resets(env)
        self.np_random = np.random.default_rng()

    def observation_space(self, agent: str) -> Any:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Any:
        return self.action_spaces[agent]

    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[ByAgent, ByAgent]:
        return common.translated(self._convert_reset, self._resets.reset, seed)

    def _convert_reset(self, obs: Tensor) -> tuple[ByAgent, ByAgent]:
        self.agents = self._alive()
        stream = (self.env.runtime.store.current(name) for name in common.STREAM_FIELDS)
        self.np_random = np.random.default_rng([int(value) for value in stream])
        return self._observations(obs, self.agents), {name: {} for name in self.agents}

    def _alive(self) -> list[str]:
        if not self.env.world.alive_mask:
            return list(self._roster)
        alive = self.env.state.alive.tolist()[0]
        return [name for name, (i, _) in self._roster.items() if alive[i]]

    def _observations(self, obs: Tensor, names: list[str]) -> ByAgent:
        parts = (part.numpy(force=True)[0] for part in self.env.groups.split(obs).values())
        everyone = dict(zip(self._roster, itertools.chain(*parts), strict=True))
        return {name: everyone[name] for name in names}

    def step(self, actions: Mapping[str, Any]) -> Step:
        """Actions for agents that have left are ignored. After an ending, no actions do nothing."""
        if not self.agents:
            if actions or not self.env.runtime.started:
                raise RuntimeError("no episode is running: call reset()")
            return {}, {}, {}, {}, {}
        self._limits.check()
        if not set(self.agents) <= actions.keys() <= self._roster.keys():
            raise ValueError(f"expected an action for each of {self.agents}, got {list(actions)}")
        team = self._idle.copy()
        rows = team.reshape(len(team), -1)
        for name in self.agents:
            row, space = rows[self._roster[name][0]], self.action_spaces[name]
            action = np.asarray(actions[name])
            if action.shape != space.shape or not np.can_cast(action.dtype, row.dtype, "same_kind"):
                raise ValueError(f"the action of {name} must fit {space}, got {action!r}")
            row[: action.size] = action
        return common.translated(self._convert_step, self.env.step, team[None])

    def _convert_step(self, result: StepResult) -> Step:
        obs, reward, terminated, truncated, info = result
        ended, timed_out, alive = bool(terminated), bool(truncated), self._alive()
        staying = set(alive)
        named = staying.union(self.agents)
        rows = {name: i for name, (i, _) in self._roster.items() if name in named}
        self.agents = [] if ended or timed_out else alive
        arrays = {key: value.numpy(force=True)[0] for key, value in info.items()}
        rewards, own = reward.tolist()[0], self._agent_info
        return (
            self._observations(obs, list(rows)),
            {name: rewards[i] for name, i in rows.items()},
            {name: ended or name not in staying for name in rows},
            dict.fromkeys(rows, timed_out),
            {
                name: {key: value[i] if key in own else value for key, value in arrays.items()}
                for name, i in rows.items()
            },
        )

    def state(self) -> np.ndarray:
        """`Environment.global_state`, for a central critic. In MPE it is all the observations."""
        if self._state_is_observed:
            everyone = self._observations(self.env.observe(), self.possible_agents)
            return np.concatenate(list(everyone.values()))
        return self.env.global_state()[0].numpy(force=True)

    def render(self) -> Any:
        """A `[H, W, 3]` uint8 picture, if `render_mode` is "rgb_array"."""
        return None if self.render_mode is None else self.env.render()

    def close(self) -> None:
        self.env.close()


parallel_env = SwarpParallelEnv
"""The name under which PettingZoo's own envs are made."""
