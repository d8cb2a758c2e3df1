"""Tensors for fields."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

from swarp.engine.layout import Layout
from swarp.fields import Field

_INTEGERS = {"int32": torch.int32, "int64": torch.int64, "bool": torch.bool}


class Batch:
    """The size, dtype and device of a batch of envs."""

    def __init__(self, n_envs: int, dtype: torch.dtype, device: torch.device) -> None:
        self.n_envs, self.dtype, self.device = n_envs, dtype, device

    def dtype_of(self, field: Field) -> torch.dtype:
        return _INTEGERS.get(field.scalar, self.dtype)

    def empty(self, field: Field, *steps: int) -> Tensor:
        return torch.empty(
            *steps, self.n_envs, *field.axes, dtype=self.dtype_of(field), device=self.device
        )

    def zeros(self, field: Field) -> Tensor:
        """A tensor that may be changed in place in any grad mode."""
        with torch.inference_mode(False):
            return self.empty(field).zero_()

    def tables(self, layout: Layout, names: Iterable[str]) -> dict[str, Tensor]:
        """Some of the fields that all envs share."""
        kinds = {name: self.dtype_of(layout.fields[name]) for name in sorted(names)}
        with torch.inference_mode(False):
            return {
                name: torch.tensor(layout.tables[name].copy(), dtype=dtype, device=self.device)
                for name, dtype in kinds.items()
            }


class Fresh:
    """Outputs that are new on each call. With `steps`, they have that leading axis."""

    def __init__(self, batch: Batch, fields: Sequence[Field], *steps: int) -> None:
        self.batch, self.fields, self.steps = batch, fields, steps

    def take(self) -> tuple[list[Tensor], list[int]]:
        """A tensor for each field, and their addresses."""
        tensors = [self.batch.empty(field, *self.steps) for field in self.fields]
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

    def __init__(self, batch: Batch, fields: Sequence[Field], *steps: int) -> None:
        super().__init__(batch, fields, *steps)
        self._sets: list[tuple[list[Any], list[int]]] = []
        [self._unused] = map(sys.getrefcount, [object()])
        self._all_unused = self._unused * len(fields)

    def take(self) -> tuple[list[Tensor], list[int]]:
        for arrays, addresses in self._sets:
            if sum(map(sys.getrefcount, arrays)) == self._all_unused:
                return list(map(torch.from_numpy, arrays)), addresses
        # The caller keeps some of every set. What is free in the oldest still serves.
        old = self._sets.pop(0)[0] if len(self._sets) == self.KEPT else []
        free = [k for k, count in enumerate(map(sys.getrefcount, old)) if count == self._unused]
        arrays = [
            old[k] if k in free else self.batch.empty(field, *self.steps).numpy()
            for k, field in enumerate(self.fields)
        ]
        tensors = list(map(torch.from_numpy, arrays))
        self._sets.append((arrays, [tensor.data_ptr() for tensor in tensors]))
        return tensors, self._sets[-1][1]


def owned(batch: Batch, fields: Sequence[Field], *steps: int) -> Fresh:
    """The quickest source of outputs that belong to the caller."""
    return (Recycled if batch.device.type == "cpu" else Fresh)(batch, fields, *steps)
