"""Tensors for fields."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from swarp.fields import Field

_INTEGERS = {"int32": torch.int32, "int64": torch.int64, "bool": torch.bool}


class Batch:
    """The size, dtype and device of a batch of envs."""

    def __init__(self, n_envs: int, dtype: torch.dtype, device: torch.device) -> None:
        self.n_envs, self.dtype, self.device = n_envs, dtype, device

    def dtype_of(self, field: Field) -> torch.dtype:
        return _INTEGERS.get(field.scalar, self.dtype)

    def empty(self, field: Field) -> Tensor:
        return torch.empty(self.n_envs, *field.axes, dtype=self.dtype_of(field), device=self.device)

    def zeros(self, field: Field) -> Tensor:
        """A tensor that may be changed in place in any grad mode."""
        with torch.inference_mode(False):
            return self.empty(field).zero_()


class Fresh:
    """Outputs that are new on each call."""

    def __init__(self, batch: Batch, fields: Sequence[Field]) -> None:
        self.batch, self.fields = batch, fields

    def take(self) -> tuple[list[Tensor], list[int]]:
        """A tensor for each field, and their addresses."""
        tensors = [self.batch.empty(field) for field in self.fields]
        return tensors, [tensor.data_ptr() for tensor in tensors]


class Fixed(Fresh):
    """The same outputs on each call."""

    def __init__(self, batch: Batch, fields: Sequence[Field]) -> None:
        self.tensors = [batch.zeros(field) for field in fields]

    def take(self) -> tuple[list[Tensor], list[int]]:
        # A graph that saved one of them must fail, not use the new values.
        torch.autograd.graph.increment_version(self.tensors)
        return self.tensors, [tensor.data_ptr() for tensor in self.tensors]


class Recycled(Fresh):
    """New CPU tensors over memory that nothing refers to any longer.

    Large allocations page-fault, which can cost more than the step. Each tensor's storage holds
    a reference to a NumPy array, so the array's reference count tells when all views are gone.
    """

    KEPT = 3

    def __init__(self, batch: Batch, fields: Sequence[Field]) -> None:
        super().__init__(batch, fields)
        self._pools: list[list[tuple[Any, int]]] = [[] for _ in fields]
        for array, _ in [(object(), 0)]:
            self._unused = sys.getrefcount(array)

    def take(self) -> tuple[list[Tensor], list[int]]:
        tensors, addresses = [], []
        for field, pool in zip(self.fields, self._pools, strict=True):
            for array, address in pool:  # noqa: B007
                if sys.getrefcount(array) == self._unused:
                    break
            else:
                array = self.batch.empty(field).numpy()
                address = array.ctypes.data
                pool[:] = [(array, address), *pool[: self.KEPT - 1]]
            tensors.append(torch.from_numpy(array))
            addresses.append(address)
        return tensors, addresses
