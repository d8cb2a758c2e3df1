"""`env.state`: the user's way to read and write the persistent fields."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from torch import Tensor

from swarp._core.options import suggest
from swarp._runtime import transforms
from swarp._runtime.store import StateStore
from swarp._runtime.validity import Guard


class State:
    """Every field that lasts between steps, as an attribute with a leading env axis.

    Each is a live tensor: change it in place, or assign anything that broadcasts to it. Assign a
    tensor that requires grad to differentiate with respect to it. A parameter must stay within the
    range of the option that it holds.
    """

    _store: StateStore
    _guard: Guard
    _unshare: Callable[[], None]

    def __init__(self, store: StateStore, guard: Guard, unshare: Callable[[], None]) -> None:
        vars(self).update(_store=store, _guard=guard, _unshare=unshare)

    def _per_env(self, name: str) -> str:
        """Give a field that all envs share a buffer, since the user may now write to it."""
        if name in self._store.uniform:
            self._unshare()
        return name

    def _known(self, name: str) -> str:
        if name.startswith("__") or name in ("_store", "_guard", "_unshare"):
            raise AttributeError(name)
        if self._per_env(name) not in self._store.buffers:
            raise AttributeError(f"the state has no field {name!r}. {suggest(name, dir(self))}")
        return name

    def __getattr__(self, name: str) -> Tensor:
        return self[self._known(name)]

    def __getitem__(self, name: str) -> Tensor:
        self._guard.watch(self._per_env(name))
        return self._store.get(name)

    def __setattr__(self, name: str, value: Any) -> None:
        tensor = self._store.converted(self._known(name), value)
        transforms.refuse_tangents([tensor])
        try:
            self._guard.assign(name, tensor)
        except RuntimeError:
            transforms.refuse_func_transforms()
            raise

    def __dir__(self) -> list[str]:
        return self._store.names

    def __iter__(self) -> Iterator[str]:
        return iter(self._store.names)

    def keys(self) -> list[str]:
        """The fields' names. With this, `dict(env.state)` works."""
        return list(self)

    def __repr__(self) -> str:
        shapes = (f"{name}={list(self._store.current(name).shape)}" for name in self)
        return f"State({', '.join(shapes)})"
