"""Turns what callers pass into the tensors that kernels read, or says why it cannot."""

from __future__ import annotations

from collections.abc import Sized
from typing import Any

import numpy as np
import torch
from torch import Tensor

from swarp._engine.backend import Backend


def as_tensor(name: str, value: Any, shape: tuple[int, ...], device: torch.device) -> Tensor:
    """Check that `value` is a dense tensor of `shape` on `device`. Arrays and lists go there."""
    if not isinstance(value, Tensor):
        try:
            value = torch.from_numpy(np.array(value))
        except (TypeError, ValueError, RuntimeError) as error:
            raise TypeError(f"{name} must be a tensor or an array: {error}") from None
        value = value.to(device)
    if value.is_nested or value.layout != torch.strided:
        raise TypeError(f"{name} must be a dense tensor")
    if value.shape != shape:
        raise ValueError(f"{name} must have shape {list(shape)}, got {list(value.shape)}")
    if value.device != device:
        raise ValueError(f"{name} must be on the env's device {device}, not {value.device}")
    tensor: Tensor = value.resolve_neg()
    return tensor


class ActionInput:
    """Checks the actions that a caller gives, and converts them to what a backend takes."""

    def __init__(self, backend: Backend) -> None:
        batch, field = backend.batch, backend.layout.input
        self.shape, self.dtype = torch.Size((batch.n_envs, *field.axes)), batch.dtype_of(field)
        self.device, self.mode = batch.device, backend.layout.action_space.mode

    def of_step(self, value: Any) -> Tensor:
        plain = type(value) is Tensor and value.shape == self.shape and value.device == self.device
        if plain and value.dtype is self.dtype and value.is_contiguous():
            return value  # type: ignore[no-any-return]
        return self.converted(value)

    def count(self, value: Any) -> int:
        """The number of steps in a sequence of actions."""
        steps = len(value) if isinstance(value, Sized) and getattr(value, "ndim", 1) != 0 else 0
        if not steps:
            raise ValueError(f"actions must have shape [T, *{list(self.shape)}], T > 0")
        return steps

    def converted(self, value: Any, *steps: int) -> Tensor:
        actions = as_tensor("actions", value, (*steps, *self.shape), self.device)
        continuous = self.dtype.is_floating_point
        if actions.is_floating_point() != continuous or actions.is_complex():
            kind = "floating point" if continuous else "integers"
            raise TypeError(f"{self.mode} actions must be {kind}, got {actions.dtype}")
        return actions.to(self.dtype).contiguous()
