"""The exceptions that are particular to swarp."""

from __future__ import annotations

import enum
from collections.abc import Mapping
from typing import Any


class ScenarioError(Exception):
    """A scenario's device code cannot be compiled. The message names the file and line."""


class Fault(enum.IntEnum):
    """What went wrong in one env, as recorded on the device."""

    ACTION = 1
    STATE = 2
    SPAWN = 3
    OBSERVATION = 4
    IN_WALL = 5


FIRST_CHECK = 16
"""The codes from here on are those of a scenario's run-time checks."""

FIRST_RANGE = 2**20
"""The codes from here on are those of parameters that a hook put out of range."""

_CAUSES: dict[int, str] = {
    Fault.ACTION: "non-finite action or choice out of range (taken as zero)",
    Fault.STATE: "non-finite state or reward (a reset clears it)",
    Fault.SPAWN: "no free spot found at reset (the arena is too crowded)",
    Fault.OBSERVATION: "NaN in an observation",
    Fault.IN_WALL: "state.pos puts an agent in a wall of the grid",
}


class SimulationError(ValueError):
    """Some envs went wrong. The call still completed for all the others.

    Attributes:
        envs: indices of the envs concerned.
        result: what the call would have returned.
    """

    envs: list[int]
    result: Any

    @classmethod
    def of(cls, faults: dict[int, int], result: Any, causes: Mapping[int, str]) -> SimulationError:
        """The error for a mapping from env index to a `Fault`, or to a code of `causes`."""
        parts = []
        for fault, cause in {**_CAUSES, **causes}.items():
            if envs := [env for env, code in faults.items() if code == fault]:
                more = f" and {len(envs) - 8} more" if len(envs) > 8 else ""
                listed = ", ".join(f"env {env}" for env in envs[:8])
                head, newline, line = cause.partition("\n")
                parts.append(f"{head} in {listed}{more}{newline}{line}")
        error = cls("\n".join(parts))
        error.envs, error.result = list(faults), result
        return error
