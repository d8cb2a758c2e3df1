"""Code that the adapters share."""

from __future__ import annotations

import multiprocessing
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from swarp._core.errors import SimulationError
from swarp.environment import Environment, Seed, make
from swarp.scenario import Scenario

Source = Environment | str | type[Scenario] | Scenario
"""An env to wrap, or the scenario to make one of."""

Result = TypeVar("Result")


def environment(source: Source, options: Mapping[str, Any]) -> Environment:
    """`source` if it is an env, else `swarp.make(source, **options)`."""
    if not isinstance(source, Environment):
        return make(source, **options)
    if options:
        raise TypeError(f"the env is already made: give {', '.join(options)} to swarp.make")
    return source


def seed_of(env: Environment, given: Seed | None) -> Seed | None:
    """The seed for a reset. Unseeded worker processes each get one, so their episodes differ."""
    worker = multiprocessing.current_process()._identity  # its number, and its ancestors'
    if given is not None or env.runtime.seed_chosen or not worker:
        return given
    return 2**62 + hash(worker) % 2**62


def group_map(env: Environment) -> dict[str, list[str]]:
    """The names of the agents that take actions, by group."""
    return {
        name: [f"{'agent' if name == 'agents' else name}_{k}" for k in range(len(group.agents))]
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
