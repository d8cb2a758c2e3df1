"""The snapshot format: plain data that `torch.save` writes and `torch.load` reads safely."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from torch import Tensor

from swarp.scenario import Scenario

FORMAT = 1
_KEYS = ("format", "scenario", "options", "max_steps", "state")

Snapshot = dict[str, Any]


def _plain(value: Any) -> Any:
    return value if isinstance(value, float | int | str | None) else repr(value)


def take(scenario: Scenario, max_steps: int, state: Mapping[str, Tensor]) -> Snapshot:
    """A snapshot that shares no memory with `state`."""
    return {
        "format": FORMAT,
        "scenario": type(scenario).__name__,
        "options": {name: _plain(value) for name, value in scenario.options().items()},
        "max_steps": max_steps,
        "state": {name: tensor.detach().clone() for name, tensor in state.items()},
    }


def check(snapshot: Any, scenario: Scenario, state: Mapping[str, Tensor]) -> dict[str, float]:
    """Raise unless `snapshot` fits. Returns the float options in which it differs."""
    if not isinstance(snapshot, Mapping):
        raise TypeError(f"expected a snapshot from env.snapshot(), got {type(snapshot).__name__}")
    if snapshot.get("format", FORMAT) != FORMAT:
        raise ValueError(
            f"the snapshot has format {snapshot['format']!r}; this swarp reads {FORMAT}"
        )
    for key in _KEYS:
        if key not in snapshot:
            raise ValueError(f"the snapshot is incomplete: it lacks {key!r}")
    if snapshot["scenario"] != (name := type(scenario).__name__):
        raise ValueError(f"the snapshot is of {snapshot['scenario']}, and this env is of {name}")
    numbers, options = {}, scenario.options()
    for name, theirs in snapshot["options"].items():
        if theirs != (ours := _plain(options.get(name))):
            if not (isinstance(theirs, float) and isinstance(ours, float)):
                raise ValueError(f"the snapshot has {name}={theirs!r}, and this env has {ours!r}")
            numbers[name] = theirs
    for name, ours in state.items():
        theirs = snapshot["state"].get(name)
        if not isinstance(theirs, Tensor):
            raise ValueError(f"the snapshot is incomplete: it lacks the field {name!r}")
        if (theirs.shape, theirs.dtype) != (ours.shape, ours.dtype):
            raise ValueError(
                f"the snapshot's {name!r} is {theirs.dtype} {list(theirs.shape)}, and this env's "
                f"is {ours.dtype} {list(ours.shape)}: n_envs and dtype must match"
            )
    return numbers
