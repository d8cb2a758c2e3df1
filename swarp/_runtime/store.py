"""The persistent fields as tensors, with or without autograd history."""

from __future__ import annotations

from collections.abc import Iterable, MutableSet
from typing import Any

import torch
from torch import Tensor

from swarp._core.torch_internals import in_func_transform


class StateStore:
    """Keeps the tensors that the user sees in sync with the buffers that kernels use.

    `shown` holds the user's tensors. Each is an alias of its buffer until it gets autograd history.
    It is then a copy, which the next call that is not differentiated writes back to the buffer.

    `uniform` has the fields that are stored once for all envs and have no buffer, as views to read.
    """

    def __init__(self, buffers: dict[str, Tensor], shared: MutableSet[str]) -> None:
        self.buffers, self._shared = buffers, shared
        self.shown: dict[str, Tensor] = {}
        self.uniform: dict[str, Tensor] = {}

    @property
    def names(self) -> list[str]:
        return [*self.buffers, *self.uniform]

    def take_buffers(self, buffers: dict[str, Tensor], shared: MutableSet[str]) -> None:
        """Switch to buffers that include the present ones, and one for each `uniform` field."""
        shared |= self._shared
        self.buffers, self._shared, self.uniform = buffers, shared, {}

    def get(self, name: str) -> Tensor:
        if name not in self.shown:
            if in_func_transform():  # its tensors must not outlast it
                return self.buffers[name].detach()
            self._shared.add(name)
            with torch.inference_mode(False):
                self.shown[name] = self.buffers[name].detach()
        return self.shown[name]

    def current(self, name: str) -> Tensor:
        """A field's value without history. Read it at once, since kernels may overwrite it."""
        if name in self.uniform:
            return self.uniform[name]
        return self.shown.get(name, self.buffers[name]).detach()

    def fields(self) -> dict[str, Tensor]:
        """Every field's present tensor, with any history. Kernels may change them later."""
        return self.buffers | self.shown

    def set(self, name: str, value: Any) -> None:
        self.adopt({name: self.converted(name, value)})

    def converted(self, name: str, value: Any) -> Tensor:
        """A new tensor like a field, of anything that broadcasts to it."""
        buffer = self.buffers[name]
        tensor = torch.as_tensor(value, dtype=buffer.dtype, device=buffer.device)
        try:
            tensor = tensor.expand_as(buffer)
        except RuntimeError:
            shapes = f"{list(buffer.shape)}, got {list(tensor.shape)}"
            raise ValueError(f"state.{name} has shape {shapes}") from None
        return tensor.clone(memory_format=torch.contiguous_format)

    def tracked(self) -> bool:
        """Whether any field has autograd history."""
        return any(tensor.requires_grad for tensor in self.shown.values())

    def frozen(self) -> dict[str, Tensor]:
        """Every field, in a tensor that kernels will not change."""
        result = {}
        for name, buffer in self.buffers.items():
            tensor = self.shown.get(name, buffer)
            result[name] = tensor.clone() if tensor.data_ptr() == buffer.data_ptr() else tensor
        return result

    def adopt(self, changed: dict[str, Tensor]) -> None:
        """Copy new values into the buffers, and keep their autograd history."""
        for name, tensor in changed.items():
            self.buffers[name].copy_(tensor.detach())
        self.show(changed)

    def show(self, changed: dict[str, Tensor]) -> None:
        """Keep the autograd history of new values that the buffers already hold."""
        for name, tensor in changed.items():
            if tensor.requires_grad:
                self.shown[name] = tensor
            else:
                self.shown.pop(name, None)

    def detach(self, names: Iterable[str] | None = None) -> None:
        """Cut the history of some fields, or of all, and ready the buffers for a kernel."""
        for name in list(self.shown.keys() if names is None else self.shown.keys() & set(names)):
            tensor, buffer = self.shown[name], self.buffers[name]
            if tensor.requires_grad or tensor.data_ptr() != buffer.data_ptr():
                buffer.copy_(self.shown.pop(name).detach())
            else:  # a graph that saved this alias must fail, not use the kernel's new values
                torch.autograd.graph.increment_version(tensor)
