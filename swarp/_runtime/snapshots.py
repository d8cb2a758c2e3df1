"""The snapshot format: plain data that `torch.save` writes and `torch.load` reads safely."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, TypeGuard

import torch
from torch import Tensor

from swarp._core.options import Options
from swarp._engine.layout import Layout
from swarp._world.dynamics import Dynamics
from swarp._world.groups import Channel
from swarp._world.joints import Joint
from swarp._world.quadrotor import Quadrotor
from swarp._world.shapes import Body, Solid
from swarp._world.world import WorldConfig
from swarp.scenario import Scenario
from swarp.settings import MAX_INDEX

FORMAT = 2
_KEYS = ("format", "scenario", "options", "max_steps", "state")

Snapshot = dict[str, Any]

_ABSENT = object()
_SINCE_FORMAT_1 = (
    # A class and its option, the option's default now, and the default in format 1.
    (Solid, "restitution", 0.0, _ABSENT),
    (Dynamics, "shape", None, _ABSENT),
    (Quadrotor, "friction", 0.5, 0.0),
    (Body, "max_speed", 1000.0, 2.0),
    (Body, "restitution", 0.0, _ABSENT),
    (Body, "inertia", None, _ABSENT),
    (Body, "centre", None, _ABSENT),
    (Joint, "engaged", True, _ABSENT),
    (Channel, "signed", True, _ABSENT),
    (WorldConfig, "walls", True, _ABSENT),
    (WorldConfig, "substeps", None, 1),
    (WorldConfig, "contact_forces", False, _ABSENT),
)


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


def _format_1_pattern(value: Any) -> str:
    """A regular expression for each `repr` that an option, written as it is now, had in format 1.

    The groups are atomic, so that a mismatch in a long sequence is found without backtracking.
    """
    text = repr(value)
    if isinstance(value, Options):
        pattern = _format_1_options(value, text)
    elif type(value) in (tuple, list):
        pattern = ", ".join(map(_format_1_pattern, value))
    elif type(value) is dict:
        items = value.items()
        pattern = ", ".join(f"{re.escape(repr(k))}: {_format_1_pattern(v)}" for k, v in items)
    else:
        return re.escape(text)
    opening = f"{type(value).__qualname__}(" if isinstance(value, Options) else text[0]
    return f"(?>{re.escape(text)}|{re.escape(opening)}{pattern},?{re.escape(text[-1])})"


def _format_1_options(value: Options, text: str) -> str:
    """The part of `_format_1_pattern` between the brackets, for a record whose `repr` is `text`."""
    given = value.options()
    before = {
        name: old
        for cls, name, default, old in _SINCE_FORMAT_1
        if isinstance(value, cls) and given[name] == default
    }
    parts = []
    for name in given:
        shown = f"{name}=" in text  # a world leaves out the features that it does not use
        if not shown or before.get(name) is _ABSENT:
            continue
        pattern = _format_1_pattern(getattr(value, name))
        if name in before:
            pattern = f"(?:{re.escape(repr(before[name]))}|{re.escape(repr(given[name]))})"
        parts.append(f"{name}={pattern}")
    return ", ".join(parts)


def without_held_back(state: Mapping[str, Any], scenario: Scenario) -> dict[str, Any]:
    """A state of format 1, which kept a part of the velocity of agents with inertia apart."""
    state = dict(state)
    if "held_back" in state and "held_back" not in scenario.declared:
        held_back, vel = state.pop("held_back"), state.get("vel")
        inertial = ["vel" in agent.state for agent in scenario.world().agents]
        if not (_is_dense(held_back) and _is_dense(vel) and held_back.shape == vel.shape):
            raise ValueError("the snapshot's 'held_back' and 'vel' must be tensors of one shape")
        if vel.shape[1:-1] == (len(inertial),):  # any other is refused where shapes are compared
            state["vel"] = vel + held_back.to(vel) * vel.new_tensor(inertial)[:, None]
    return state


def _from_format_1(snapshot: Snapshot, layout: Layout, ours: Mapping[str, Tensor]) -> Snapshot:
    """The snapshot as it would be written now, in all that agrees with an env of `layout`."""
    options = dict(snapshot["options"])
    for name, value in layout.scenario.options().items():
        theirs = options.get(name)
        if isinstance(theirs, str) and re.fullmatch(_format_1_pattern(value), theirs):
            options[name] = _plain(value)
    state = without_held_back(snapshot["state"], layout.scenario)
    starting = {
        "contact_force": 0.0,
        "body_contact_force": 0.0,
        "joint_engaged": layout.world.linkage.engaged,
        "outline": layout.parameters.get("outline"),
    }
    lacking = (starting.keys() & ours.keys()) - {*state, *layout.scenario.declared}
    if _is_dense(pos := state.get("pos")):
        for name in lacking:
            value = torch.tensor(starting[name], dtype=ours[name].dtype, device=pos.device)
            state[name] = value.expand(len(pos), *ours[name].shape[1:]).clone()
    return snapshot | {"options": options, "state": state}


def _is_dense(value: Any) -> TypeGuard[Tensor]:
    if not isinstance(value, Tensor) or value.is_meta or value.is_nested:
        return False
    return value.layout == torch.strided and value.ndim > 0


def read(
    snapshot: Any, layout: Layout, state: Mapping[str, Tensor], *, same_size: bool
) -> tuple[dict[str, Tensor], dict[str, float]]:
    """A snapshot's fields, and the float options in which it differs. Raises unless it fits."""
    scenario = layout.scenario
    if not isinstance(snapshot, Mapping):
        raise TypeError(f"expected a snapshot from env.snapshot(), got {type(snapshot).__name__}")
    if _plain(version := snapshot.get("format", FORMAT)) not in range(1, FORMAT + 1):
        raise ValueError(f"the snapshot has format {version!r}; this swarp reads 1 to {FORMAT}")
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
    if version == 1:
        snapshot = _from_format_1(dict(snapshot), layout, state)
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
        if not _is_dense(theirs):
            raise ValueError(f"the snapshot's {name!r} is not a dense tensor")
    size = len((state if same_size else snapshot["state"])["pos"])
    for name, ours in state.items():
        theirs = snapshot["state"][name]
        if (theirs.shape, theirs.dtype) != ((size, *ours.shape[1:]), ours.dtype):
            raise ValueError(
                f"the snapshot's {name!r} is {theirs.dtype} {list(theirs.shape)}, and this env's "
                f"is {ours.dtype} {list(ours.shape)}: n_envs and dtype must match"
            )
    return {name: snapshot["state"][name].detach() for name in state}, differing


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
