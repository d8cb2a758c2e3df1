"""Code that the adapters share."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from torch import Tensor

from swarp._core.errors import SimulationError
from swarp._runtime import seeds
from swarp.environment import Environment, Seed, make
from swarp.scenario import Scenario

Source = Environment | str | type[Scenario] | Scenario
"""An env to wrap, or the scenario to make one of."""

Result = TypeVar("Result")

STREAM_FIELDS = ("seed", "env_index", "episode")
"""The fields of the state that decide all that is random in an env's episode."""


def environment(source: Source, options: Mapping[str, Any]) -> Environment:
    """`source` if it is an env, else `swarp.make(source, **options)`."""
    if not isinstance(source, Environment):
        return make(source, **options)
    if options:
        raise TypeError(f"the env is already made: give {', '.join(options)} to swarp.make")
    return source


class Resets:
    """Resets an adapter's env. If that drew its own seed, each copy draws one at its first reset.

    Libraries make their sub-envs by copying one, which may have been reset by then, as by a check.
    """

    def __init__(self, env: Environment) -> None:
        self._env = env
        self._drawn: Seed | None = None
        self._process: int | None = None  # where the seed was drawn; None in a pickled copy

    def reset(self, seed: Seed | None) -> Tensor:
        env = self._env
        if seed is None and self._process != os.getpid():
            if env.seed is None or env.seed == self._drawn:
                seed = self._drawn = seeds.fresh_seed()
            self._process = os.getpid()
        return env.reset(seed)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_process": None}


def group_map(env: Environment) -> dict[str, list[str]]:
    """The names of the agents that take actions, by group."""
    return {
        name: [env.scenario.agent_name(name, k) for k in range(len(group.agents))]
        for name, group in env.groups.acting.items()
    }


def agent_info(env: Environment) -> set[str]:
    """The keys of `info` whose second axis is the agent. For torch hooks, the shape decides."""
    declared = env.scenario.declared
    return {
        name
        for name, spec in env.schema.info.items()
        if spec.shape[1:2] == (env.n_agents,)
        and (name not in declared or declared[name].axes[:1] == ("n_agents",))
    }


def by_env(mask: Tensor, value: Tensor) -> Tensor:
    """An `[n_envs]` mask, shaped to broadcast over `value`."""
    return mask.view(-1, *[1] * (value.ndim - 1))


def cleared(value: Tensor, mask: Tensor) -> Tensor:
    """A copy of `value` that is zero in the envs of `mask`."""
    return value.masked_fill(by_env(mask, value), 0)


def translated(convert: Callable[[Any], Result], call: Callable[..., Any], *args: Any) -> Result:
    """`convert(call(*args))`. The `result` of a `SimulationError` is converted too."""
    try:
        result = call(*args)
    except SimulationError as error:
        error.result = convert(error.result)
        raise
    return convert(result)


def render_mode_of(mode: str | None) -> str | None:
    if mode not in (None, "rgb_array"):
        raise ValueError(f"render_mode must be 'rgb_array' or None, got {mode!r}")
    return mode
