"""Finds out when a backward pass has used up the state's autograd history."""

from __future__ import annotations

import weakref
from collections.abc import Iterable, Mapping
from typing import Any

from torch import Tensor

from swarp._core.torch_internals import backward_keeps_graph, version_of


class _Flag:
    """A hook for autograd's nodes. It refers to none of them, and so keeps no graph alive."""

    freed = False

    def __call__(self, grads: Any) -> None:
        self.freed = self.freed or not backward_keeps_graph()


class History:
    """Follows the graph of the calls since an env was last given something that requires grad.

    Once a backward pass has freed that graph, no later gradient can pass through it. Plain steps
    that went on adding to it would only use memory, without end.
    """

    def __init__(self, shown: Mapping[str, Tensor]) -> None:
        self._shown, self._flag = shown, _Flag()
        self._left: dict[str, tuple[weakref.ref[Tensor], int]] = {}

    def _as_left(self, name: str, tensor: Tensor) -> bool:
        if name not in self._left:
            return False
        reference, version = self._left[name]
        return reference() is tensor and version == version_of(tensor)

    def _has_news(self, given: Tensor) -> bool:
        """Whether a call's input, or a field written since the last call, requires grad."""
        return given.requires_grad or any(
            tensor.requires_grad and not self._as_left(name, tensor)
            for name, tensor in self._shown.items()
        )

    def is_spent(self, given: Tensor) -> bool:
        """Whether a call that takes `given` could only add to a freed graph."""
        return self._flag.freed and not self._has_news(given)

    def restart(self) -> None:
        """Stop following the calls so far."""
        self._flag = _Flag()

    def before_call(self, given: Tensor) -> None:
        if self._has_news(given):
            self.restart()

    def after_call(self, results: Iterable[Tensor]) -> None:
        for node in {tensor.grad_fn for tensor in results}:
            if node is not None:
                node.register_prehook(self._flag)
        self._left = {
            name: (weakref.ref(tensor), version_of(tensor))
            for name, tensor in self._shown.items()
            if tensor.requires_grad
        }
