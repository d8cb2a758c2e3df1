"""Names that mean something to the compiler and nothing to Python."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NoReturn


def _device_only(name: str) -> NoReturn:
    raise RuntimeError(f"{name}() works only in device code")


def argmin(values: Iterable[Any]) -> int:
    """The loop variable at the first least value of a generator expression; -1 if it is empty."""
    _device_only("argmin")


def argmax(values: Iterable[Any]) -> int:
    """The loop variable at the first greatest value of a generator expression; -1 if empty."""
    _device_only("argmax")


def unrolled(*bounds: int) -> range:
    """Like `range`, but the loop is written out, so its variable is a compile-time constant."""
    _device_only("unrolled")


def zero(field: Any) -> Any:
    """The zero of a field's element type."""
    _device_only("zero")


def differentiating() -> bool:
    """Whether this code is being compiled for a gradient."""
    _device_only("differentiating")


def count_up(element: Any, value: int) -> int:
    """Atomically add `value` to a field's `element`, and return what was there."""
    _device_only("count_up")


def raise_to(element: Any, value: Any) -> Any:
    """Atomically raise a field's `element` to at least `value`."""
    _device_only("raise_to")


def exchange(element: Any, value: int) -> int:
    """Atomically set a field's `element` to `value`, and return what was there."""
    _device_only("exchange")


ATOMICS = (count_up, raise_to, exchange)


def vectorising() -> bool:
    """Whether this code is being compiled for the fused schedule, whose loops LLVM vectorises."""
    _device_only("vectorising")


def alarm() -> None:
    """Tell the host to look at the `fault` field."""
    _device_only("alarm")
