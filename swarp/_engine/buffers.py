"""Tensors for fields."""

from __future__ import annotations

import functools
import itertools
import operator
import sys
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from swarp._core import torch_internals
from swarp._core.fields import Field
from swarp._engine.layout import Layout
from swarp._engine.queue import Queue, queue_of

_INTEGERS = {"int32": torch.int32, "int64": torch.int64, "bool": torch.bool}

_alias = operator.attrgetter("data")  # the quickest way to a new tensor with no history


class Batch:
    """The size, dtype and device of a batch of envs."""

    def __init__(self, n_envs: int, dtype: torch.dtype, device: torch.device) -> None:
        self.n_envs, self.dtype, self.device = n_envs, dtype, device

    @property
    def queue(self) -> Queue:
        """Where the batch's kernels are launched."""
        return queue_of(self.device)

    def nbytes(self, field: Field) -> int:
        return self.n_envs * field.nbytes(self.dtype.itemsize)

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


class Outputs:
    """A source of tensors for a call to write into. With `steps`, they have that leading axis."""

    def __init__(self, batch: Batch, fields: Sequence[Field], *steps: int) -> None:
        self.batch, self.fields, self.steps = batch, fields, steps

    def take(self) -> tuple[list[Tensor], Iterable[int]]:
        """A tensor for each field, and their addresses."""
        raise NotImplementedError


class Fresh(Outputs):
    """New tensors from torch's allocator, which alone knows when all streams are done with one."""

    def __init__(self, batch: Batch, fields: Sequence[Field], *steps: int) -> None:
        super().__init__(batch, fields, *steps)
        shapes = [(*steps, batch.n_envs, *field.axes) for field in fields]
        self._specs = [
            (shape, torch.empty(shape, device="meta").stride(), batch.dtype_of(field))
            for shape, field in zip(shapes, fields, strict=True)
        ]
        self._empty = torch_internals.allocator(batch.device)
        self._queue = batch.queue

    def take(self) -> tuple[list[Tensor], Iterable[int]]:
        if self._queue.is_selected():
            tensors = list(itertools.starmap(self._empty, self._specs))
            return tensors, map(Tensor.data_ptr, tensors)
        with self._queue.selected():
            return self.take()


class Fixed(Outputs):
    """The same outputs on each call."""

    @functools.cached_property
    def tensors(self) -> list[Tensor]:
        return [self.batch.zeros(field) for field in self.fields]

    def take(self) -> tuple[list[Tensor], Iterable[int]]:
        # A graph that saved one of them must fail, not use the new values.
        torch.autograd.graph.increment_version(self.tensors)
        return self.tensors, map(Tensor.data_ptr, self.tensors)


class _Kept:
    """CPU memory for one output, and whether anything else refers to it."""

    def __init__(self, batch: Batch, field: Field, *steps: int) -> None:
        with torch.inference_mode(False):
            self.array = batch.empty(field, *steps).numpy()
            self.tensor = torch.from_numpy(self.array)
        self.storage = torch_internals.storage_handle(self.tensor)
        self.users = torch_internals.storage_use_counter()
        self._idle = self._holders()

    def _holders(self) -> tuple[int, int]:
        """References to the storage, and to the array, which loses one on `share_memory_`."""
        return self.users(self.storage), sys.getrefcount(self.array)

    @property
    def is_free(self) -> bool:
        return self._holders() == self._idle


class _Set:
    """One call's outputs. Checking all of them at once saves a tenth of a small step."""

    def __init__(self, kept: list[_Kept]) -> None:
        self.kept, self.tensors = kept, [each.tensor for each in kept]
        self.addresses = [tensor.data_ptr() for tensor in self.tensors]
        self._storages, self._arrays = [k.storage for k in kept], [k.array for k in kept]
        self.first, self.users = kept[0].storage, kept[0].users
        self.idle, self.first_idle = self.holders(), self.users(self.first)

    def holders(self) -> tuple[int, int]:
        return sum(map(self.users, self._storages)), sum(map(sys.getrefcount, self._arrays))


class Recycled(Outputs):
    """New CPU tensors over memory that nothing refers to any longer.

    Large allocations page-fault, which can cost more than the step.
    """

    KEPT = 3

    def __init__(self, batch: Batch, fields: Sequence[Field], *steps: int) -> None:
        super().__init__(batch, fields, *steps)
        self._sets: list[_Set] = []

    def take(self) -> tuple[list[Tensor], list[int]]:
        for each in self._sets:
            if each.users(each.first) == each.first_idle and each.holders() == each.idle:
                return list(map(_alias, each.tensors)), each.addresses
        # The caller holds part of every set, so reuse what is free in the oldest.
        old = self._sets.pop(0).kept if len(self._sets) == self.KEPT else []
        kept = [
            old[k] if old and old[k].is_free else _Kept(self.batch, field, *self.steps)
            for k, field in enumerate(self.fields)
        ]
        self._sets.append(new := _Set(kept))
        return list(map(_alias, new.tensors)), new.addresses
