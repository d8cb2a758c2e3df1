"""The snapshot format: plain data that `torch.save` writes and `torch.load` reads safely."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from swarp.scenario import Scenario
from swarp.settings import MAX_INDEX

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


def check(
    snapshot: Any, scenario: Scenario, state: Mapping[str, Tensor], *, same_size: bool
) -> dict[str, float]:
    """Raise unless `snapshot` fits this env. Returns the float options in which it differs."""
    if not isinstance(snapshot, Mapping):
        raise TypeError(f"expected a snapshot from env.snapshot(), got {type(snapshot).__name__}")
    if _plain(version := snapshot.get("format", FORMAT)) != FORMAT:
        raise ValueError(f"the snapshot has format {version!r}; this swarp reads {FORMAT}")
    for key in _KEYS:
        if key not in snapshot:
            raise ValueError(f"the snapshot is incomplete: it lacks {key!r}")
    for key in ("options", "state"):
        if not isinstance(snapshot[key], Mapping):
            raise ValueError(f"the snapshot's {key!r} is not a mapping")
    if type(steps := snapshot["max_steps"]) is not int or not 0 < steps <= MAX_INDEX:
        raise ValueError(f"the snapshot's max_steps must be from 1 to {MAX_INDEX}, got {steps!r}")
    if _plain(snapshot["scenario"]) != (name := type(scenario).__name__):
        raise ValueError(f"the snapshot is of {snapshot['scenario']}, and this env is of {name}")
    differing, options = {}, scenario.options()
    if missing := options.keys() - snapshot["options"].keys():
        raise ValueError(f"the snapshot is incomplete: it lacks the option {min(missing)!r}")
    for name, theirs in snapshot["options"].items():
        if _plain(theirs) != (ours := _plain(options.get(name))):
            if not (isinstance(theirs, float) and isinstance(ours, float)):
                raise ValueError(f"the snapshot has {name}={theirs!r}, and this env has {ours!r}")
            differing[name] = theirs
    for name in state:
        theirs = snapshot["state"].get(name)
        if not isinstance(theirs, Tensor) or theirs.is_meta or not theirs.ndim:
            raise ValueError(f"the snapshot is incomplete: it lacks the field {name!r}")
        if theirs.is_nested or theirs.layout != torch.strided:
            raise ValueError(f"the snapshot's {name!r} is not a dense tensor")
    size = len((state if same_size else snapshot["state"])["pos"])
    for name, ours in state.items():
        theirs = snapshot["state"][name]
        if (theirs.shape, theirs.dtype) != ((size, *ours.shape[1:]), ours.dtype):
            raise ValueError(
                f"the snapshot's {name!r} is {theirs.dtype} {list(theirs.shape)}, and this env's "
                f"is {ours.dtype} {list(ours.shape)}: n_envs and dtype must match"
            )
    return differing


def _indices(name: str, value: Any, size: int) -> Tensor:
    indices = torch.as_tensor(value, device="cpu")
    if indices.dtype == torch.bool and indices.shape == (size,):
        return indices.nonzero().flatten()
    wrong_type = indices.is_floating_point() or indices.dtype == torch.bool
    if indices.ndim > 1 or (indices.numel() and wrong_type):
        raise TypeError(f"{name} must be indices, or a mask of {size} bools")
    if ((indices < 0) | (indices >= size)).any():
        raise IndexError(f"{name} must be from 0 to {size - 1}, got {indices.tolist()}")
    return indices.long().flatten()


def merge(
    present: Mapping[str, Tensor], saved: Mapping[str, Tensor], envs: Any, source: Any
) -> dict[str, Tensor]:
    """The fields that change when `envs` take their values from the rows `source` of `saved`."""
    size = len(present["pos"])
    targets = torch.arange(size) if envs is None else _indices("envs", envs, size)
    sources = targets if source is None else _indices("source", source, len(saved["pos"]))
    if len(sources) not in (1, len(targets)) or len(targets.unique()) != len(targets):
        raise ValueError(
            f"expected distinct envs, and 1 source or {len(targets)}, got {len(sources)}"
        )
    kept = {"max_steps"} if source is None else {"max_steps", "seed", "env_index", "episode"}
    return {
        name: ours.index_put((targets.to(ours.device),), saved[name][sources].to(ours.device))
        for name, ours in present.items()
        if name not in kept
    }
