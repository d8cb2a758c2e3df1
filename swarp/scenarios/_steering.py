"""Vector helpers that the experts share. The last axis of a vector holds its components."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor


class Parts:
    """The parts of `obs` as attributes, with `__` for a dot. `prefix` picks those of one group."""

    def __init__(self, env: Any, obs: Tensor, prefix: str = "") -> None:
        self._slices, self._obs, self._prefix = env.obs_slices, obs, prefix

    def __getattr__(self, name: str) -> Tensor:
        key = self._prefix + name.replace("__", ".")
        if key not in self._slices:
            raise LookupError(f"this expert needs an observation with a part named {key!r}")
        return self._obs[..., self._slices[key]]


def rows(part: Tensor, width: int) -> Tensor:
    """A part of an observation that repeats `width` numbers, as [..., K, width]."""
    result: Tensor = part.unflatten(-1, (-1, width))
    return result


def length(v: Tensor) -> Tensor:
    """Lengths, with the last axis kept."""
    result: Tensor = torch.linalg.vector_norm(v, dim=-1, keepdim=True)
    return result


def unit(v: Tensor) -> Tensor:
    return v / length(v).clamp_min(1e-9)


def capped(v: Tensor, most: float | Tensor) -> Tensor:
    """`v`, shortened to the length `most` where it is longer."""
    return v * (most / length(v).clamp_min(1e-9)).clamp_max(1.0)


def left(v: Tensor) -> Tensor:
    return torch.stack([-v[..., 1], v[..., 0]], -1)


def from_frame(v: Tensor, axis: Tensor) -> Tensor:
    """The vector that has the components `v` in the frame whose x axis is `axis`."""
    return axis * v[..., :1] + left(axis) * v[..., 1:]


def best(vectors: Tensor, scores: Tensor) -> Tensor:
    """The one of `vectors` [..., K, D] with the highest of `scores` [..., K, 1]."""
    return vectors.take_along_dim(scores.argmax(-2, keepdim=True), -2)[..., 0, :]


def dot(a: Tensor, b: Tensor) -> Tensor:
    """Dot products, with the last axis kept."""
    return (a * b).sum(-1, keepdim=True)


def before_goal(gaps: Tensor, to_goal: Tensor) -> Tensor:
    """`gaps` [..., K, 1], made infinite for what lies beyond the goal and so is not in the way."""
    return torch.where(gaps > length(to_goal)[..., None], torch.inf, gaps)


def swerve(velocity: Tensor, offsets: Tensor, gaps: Tensor, band: float) -> Tensor:
    """Bend `velocity` around things at `offsets` [..., K, 2] whose `gaps` are under `band`."""
    toward = unit(offsets)
    closing = dot(velocity[..., None, :], toward).clamp_min(0.0)
    weight = (1.0 - gaps / band).clamp(0.0, 1.0) * closing
    # Pass on the side that the path already favours; head on, both keep to their right.
    aside = left(toward) * torch.where(dot(unit(velocity)[..., None, :], left(toward)) > 0.1, 1, -1)
    return velocity + ((aside - 0.5 * toward) * weight).sum(-2)
