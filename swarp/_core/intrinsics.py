"""Compiler intrinsics: the compiler translates these functions, and they raise if run in Python."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NoReturn

BRANCH = 0x9E3779B97F4A7C15
"""A call site's key is its caller's times this, plus the number of the site or of a loop's turn."""


def _device_only(name: str) -> NoReturn:
    raise RuntimeError(f"{name}() works only in device code")


def argmin(values: Iterable[Any]) -> int:
    """The loop variable at a generator expression's first minimum, or -1 if it is empty."""
    _device_only("argmin")


def argmax(values: Iterable[Any]) -> int:
    """The loop variable at a generator expression's first maximum, or -1 if it is empty."""
    _device_only("argmax")


def unrolled(*bounds: int) -> range:
    """Like `range`, but the loop is unrolled, so its variable is a compile-time constant."""
    _device_only("unrolled")


def vector(*parts: Any) -> Any:
    """One vector of all the numbers in `parts`: numbers, vectors, and lists of those."""
    _device_only("vector")


def before(method: Any) -> Any:
    """A scenario's method, reading the fields as they were when the step began."""
    _device_only("before")


def has_nan(v: Any) -> bool:
    """Whether any number in a vector of floats is NaN. Infinities do not count."""
    _device_only("has_nan")


def call_site() -> Any:
    """A 64-bit key of the hook, its entity, and the calls and turns of loops that lead here."""
    _device_only("call_site")


def zero(field: Any) -> Any:
    """The zero of a field's element type."""
    _device_only("zero")


def differentiating() -> bool:
    """Whether this code is being compiled for a gradient."""
    _device_only("differentiating")


def seed_gradient(value: Any) -> None:
    """In an adjoint, add the gradient of `value` to those of the fields that it depends on."""
    _device_only("seed_gradient")


def epsilon() -> Any:
    """The gap between 1 and the next float."""
    _device_only("epsilon")


def count_up(element: Any, value: int) -> int:
    """Atomically add `value` to a field's `element`, and return its old value."""
    _device_only("count_up")


def raise_to(element: Any, value: Any) -> Any:
    """Atomically set a field's `element` to the maximum of itself and `value`."""
    _device_only("raise_to")


def exchange(element: Any, value: int) -> int:
    """Atomically set a field's `element` to `value`, and return its old value."""
    _device_only("exchange")


ATOMICS = (count_up, raise_to, exchange)


def vectorising() -> bool:
    """Whether this code is being compiled for the fused schedule, whose loops LLVM vectorises."""
    _device_only("vectorising")


def alarm() -> None:
    """Tell the host to look at the `fault` field."""
    _device_only("alarm")
