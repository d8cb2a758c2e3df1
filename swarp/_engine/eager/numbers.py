"""Vectors, and Warp's built-ins, for device code that runs as Python. Floats are Python's."""

from __future__ import annotations

import builtins
import contextlib
import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import warp as wp

from swarp._compiler import kinds, warp_internals
from swarp._core.errors import ScenarioError


class NotPythonError(ScenarioError):
    """Device code calls something that exists only once compiled, such as a function in C++."""


def divide(a: Any, b: Any) -> Any:
    """`a / b`, which as on a device is infinite or NaN where Python would raise."""
    try:
        return a / b
    except ZeroDivisionError:
        return float(np.float64(a) / b)


def _by_number(op: Callable[[Any, Any], Any], *, reflected: bool = False) -> Any:
    def method(self: Vector, other: Any) -> Any:
        if warp_internals.is_warp_object(other):
            return NotImplemented
        others = [other] * len(self) if np.isscalar(other) else numbers_of(other)
        if len(others) != len(self):
            raise ValueError(f"a vector of {len(self)} does not match one of {len(others)}")
        return Vector(map(op, others, self) if reflected else map(op, self, others))

    return method


class Vector:
    """A value, like a tuple, whose arithmetic works number by number."""

    __slots__ = ("numbers",)
    __array_ufunc__ = None  # so that NumPy's operators defer to ours

    def __init__(self, numbers: Iterable[Any]) -> None:
        self.numbers = tuple(numbers)

    def __len__(self) -> int:
        return len(self.numbers)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.numbers)

    def __getitem__(self, index: Any) -> Any:
        return Vector(self.numbers[index]) if isinstance(index, slice) else self.numbers[index]

    def __getattr__(self, name: str) -> Any:
        if name not in tuple("xyzw"):
            raise AttributeError(f"a vector has no attribute {name!r}")
        return self.numbers["xyzw".index(name)]

    def __repr__(self) -> str:
        return f"vec{len(self)}{self.numbers}"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Vector) and self.numbers == other.numbers

    def __hash__(self) -> int:
        return hash(self.numbers)

    def __neg__(self) -> Vector:
        return Vector(map(operator.neg, self))

    def __pos__(self) -> Vector:
        return self

    def __abs__(self) -> Vector:
        return Vector(map(abs, self))

    def __matmul__(self, other: Any) -> Any:
        return NotImplemented if warp_internals.is_warp_object(other) else dot(self, other)

    __rmatmul__ = __matmul__
    __add__, __radd__ = _by_number(operator.add), _by_number(operator.add, reflected=True)
    __sub__, __rsub__ = _by_number(operator.sub), _by_number(operator.sub, reflected=True)
    __mul__, __rmul__ = _by_number(operator.mul), _by_number(operator.mul, reflected=True)
    __mod__, __rmod__ = _by_number(operator.mod), _by_number(operator.mod, reflected=True)
    __pow__, __rpow__ = _by_number(operator.pow), _by_number(operator.pow, reflected=True)
    __truediv__, __rtruediv__ = _by_number(divide), _by_number(divide, reflected=True)
    __floordiv__ = _by_number(operator.floordiv)
    __rfloordiv__ = _by_number(operator.floordiv, reflected=True)


def numbers_of(value: Any) -> tuple[Any, ...]:
    """All the numbers in a value, in order."""
    if isinstance(value, Vector):
        return value.numbers
    if np.isscalar(value):
        return (value.item() if isinstance(value, np.generic) else value,)
    parts = value.values() if isinstance(value, dict) else map(from_warp, value)
    return tuple(itertools.chain.from_iterable(map(numbers_of, parts)))


def vector(*parts: Any) -> Vector:
    return Vector(map(float, numbers_of(parts)))


def numeric(value: Any) -> Any:
    """A list, tuple or dict as one vector, and anything else as it is."""
    return vector(value) if isinstance(value, list | tuple | dict) else value


def dot(a: Any, b: Any) -> Any:
    return sum(x * y for x, y in zip(numbers_of(a), numbers_of(b), strict=True))


def from_warp(value: Any) -> Any:
    """One of Warp's or NumPy's numbers or vectors, as ours."""
    if kinds.is_vector(type(value)) or (isinstance(value, np.ndarray) and value.ndim == 1):
        return Vector(map(from_warp, value))
    if isinstance(value, np.ndarray) and value.ndim == 2 and value.dtype.kind == "f":
        return kinds.matrix(value.shape, wp.float64)(*value.flat)
    if wp.types.type_is_scalar(type(value)) and not np.isscalar(value):
        return value.value
    return value.item() if isinstance(value, np.generic) else value


def to_warp(value: Any) -> Any:
    """A float, vector, matrix or quaternion as Warp's, in float64."""
    if isinstance(value := numeric(value), Vector):
        return kinds.vector(len(value), wp.float64)(*value)
    if isinstance(value, type) and (kind := kinds.of_class(value, 2)):
        return kinds.in_float64(kind)
    if warp_internals.scalar_of(type(value)) is wp.float32:
        return kinds.in_float64(type(value))(*numbers_of(value))
    return wp.float64(value) if isinstance(value, float) else value


def through_warp(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, on Warp's float64 values."""

    def call(*args: Any, **keywords: Any) -> Any:
        named = {name: to_warp(x) if name != "shape" else x for name, x in keywords.items()}
        promoted = [float(x) if isinstance(x, int) else x for x in args]
        for attempt in (args, promoted):
            with contextlib.suppress(RuntimeError, TypeError):
                result = function(*map(to_warp, attempt), **named)
                several = type(result) in (tuple, list)
                return tuple(map(from_warp, result)) if several else from_warp(result)
        name = warp_internals.builtin_name(function) or function.__name__
        raise NotPythonError(f"Warp cannot run {name}() on these arguments from Python")

    return call


def constructor(kind: Any) -> Callable[..., Any]:
    """What calling one of Warp's types does."""
    scalar = warp_internals.scalar_of(kind)
    cast: Any = float if not kinds.is_integral(scalar) else int
    if kind in (wp.uint32, wp.uint64, wp.int64):
        numpys = getattr(np, kind.__name__)
        return lambda x: np.uint64(int(x) % 2**64).astype(numpys)
    if kinds.is_scalar(kind):
        return bool if kind is wp.bool else cast
    if not kinds.is_vector(kind):
        return through_warp(kinds.in_float64(kind))
    [length] = warp_internals.dimensions(kind)

    def make(*parts: Any) -> Vector:
        numbers = numbers_of(parts or (0,))
        if len(numbers) not in (1, length):
            raise TypeError(f"a vector of {length} cannot be made of {len(numbers)} numbers")
        return Vector(map(cast, numbers * (length // len(numbers))))

    return make


def _each(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function of numbers, which also takes vectors, and returns Python's numbers."""

    def call(*args: Any) -> Any:
        given = [numeric(x) for x in args]
        if isinstance(given[0], Vector):
            return Vector(map(call, *given))
        return from_warp(function(*given))

    return call


def _warp_vector(*parts: Any, length: int | None = None, dtype: Any = None) -> Vector:
    numbers = numbers_of(parts or (0.0,))
    numbers = tuple(map(constructor(kinds.of_class(dtype, 2)), numbers)) if dtype else numbers
    return Vector(numbers * length if length and len(numbers) == 1 else numbers)


def _extreme(function: Callable[..., Any], empty: float) -> Callable[..., Any]:
    def call(*args: Any, **keywords: Any) -> Any:
        if len(args) == 1:
            return function(args[0], **{"default": empty} | keywords)
        return (
            _each(function)(*args) if isinstance(args[0], Vector) else function(*args, **keywords)
        )

    return call


def _length(v: Any) -> float:
    return math.sqrt(dot(v, v))


PYTHONS: dict[Any, Callable[..., Any]] = {
    min: _extreme(min, math.inf),
    max: _extreme(max, -math.inf),
}
"""Where device code differs from Python: an empty extreme is infinite, and vectors have one."""

WARPS: dict[str, Callable[..., Any]] = {
    "where": lambda test, a, b: numeric(a if test else b),
    "vector": _warp_vector,
    "dot": dot,
    "length": _length,
    "length_sq": lambda v: dot(v, v),
    "normalize": lambda v: vector(v) / (_length(v) or math.inf),
    "lerp": lambda a, b, t: numeric(a) * (1.0 - t) + numeric(b) * t,
    "cw_mul": lambda a, b: numeric(a) * b,
    "cw_div": lambda a, b: numeric(a) / b,
    "clamp": lambda x, low, high: min(max(x, low), high),
    "sign": _each(lambda x: type(x)(-1 if x < 0 else 1)),
    "abs": _each(abs),
    **{name: _extreme(getattr(builtins, name), math.nan) for name in ("min", "max")},
    **{
        name: _each(functools.partial(getattr(np, name), dtype=float))
        for name in ("sqrt", "exp", "log", "sin", "cos", "tanh")
    },
    "atan2": math.atan2,
}
"""Warp's most used built-ins. From Python its own are slow, and take only short vectors."""
