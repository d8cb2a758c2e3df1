"""The types of run-time values. They are Warp's own, with float32 standing for the env's dtype."""

from __future__ import annotations

from typing import Any

import warp as wp

from swarp._compiler import warp_internals
from swarp._compiler.warp_internals import dimensions, scalar_of
from swarp._core import fields
from swarp._core.fields import Field

Type = Any

BOOL: Type = wp.bool
INT: Type = wp.int32
REAL: Type = wp.float32

_OF_PYTHON = {bool: BOOL, int: INT, float: REAL}
_OF_FIELD = {"real": REAL, "int32": INT, "int64": wp.int64, "bool": BOOL}
_NAMES = {BOOL: "bool", INT: "int", REAL: "real"}


def vector(length: int, scalar: Type = REAL) -> Type:
    return warp_internals.vector_type(length, scalar)


def matrix(shape: tuple[int, ...], scalar: Type = REAL) -> Type:
    return wp.types.matrix(shape, scalar)


def of_class(cls: Any, dims: int) -> Type | None:
    """The type that a class stands for in a world of `dims` dimensions, or None.

    Floats of every precision follow the env's dtype.
    """
    if not isinstance(cls, type):
        return None
    if cls is fields.vec:
        return vector(dims)
    cls = _OF_PYTHON.get(cls, cls)
    if not (cls is BOOL or wp.types.type_is_value(cls)):
        return None
    if is_vector(cls) and is_integral(cls):
        return vector(dimensions(cls)[0], scalar_of(cls))
    return _with_floats(cls, REAL)


def of_field(field: Field) -> Type:
    """The type of one element."""
    scalar = _OF_FIELD[field.scalar]
    return vector(field.width, scalar) if field.width else scalar


def _with_floats(kind: Type, scalar: Type) -> Type:
    if not wp.types.type_is_float(scalar_of(kind)):
        return kind
    if is_vector(kind):
        return vector(dimensions(kind)[0], scalar)
    if wp.types.type_is_matrix(kind):
        return matrix(dimensions(kind), scalar)
    if wp.types.type_is_quaternion(kind):
        return wp.types.quaternion(scalar)
    return wp.types.transformation(scalar) if wp.types.type_is_transformation(kind) else scalar


def in_float64(kind: Type) -> Type:
    """The same type, with any floats in it as float64."""
    return _with_floats(kind, wp.float64)


def is_scalar(kind: Type) -> bool:
    return kind is BOOL or bool(wp.types.type_is_scalar(kind))


def is_vector(kind: Type) -> bool:
    return bool(wp.types.type_is_vector(kind))


def is_integral(kind: Type) -> bool:
    """Whether it is a bool or an integer, or is made of them."""
    return scalar_of(kind) is BOOL or bool(wp.types.type_is_int(scalar_of(kind)))


def common(a: Type, b: Type) -> Type:
    """The scalar type that holds both: as in Python, a float before an int before a bool."""

    def rank(kind: Type) -> tuple[bool, int, bool]:
        return not is_integral(kind), wp.types.type_size_in_bytes(kind), kind is not BOOL

    return a if rank(a) > rank(b) or (rank(a) == rank(b) and a is not INT) else b


def describe(kind: Type) -> str:
    """A type in a scenario author's words."""
    if is_scalar(kind):
        return {BOOL: "a bool", INT: "an int", REAL: "a float"}.get(kind, f"a wp.{kind.__name__}")
    if is_vector(kind):
        return f"a vector of {dimensions(kind)[0]}"
    if wp.types.type_is_matrix(kind):
        return f"a {' by '.join(map(str, dimensions(kind)))} matrix"
    return f"a {wp.types.type_repr(kind)}"


def spell(kind: Type) -> tuple[str, str] | None:
    """A type's name in generated code, and the source that defines it. A struct has neither."""
    if is_scalar(kind):
        return _NAMES.get(kind, f"wp.{kind.__name__}"), ""
    if not wp.types.type_is_value(kind):
        return None
    scalar, shape = _NAMES.get(scalar_of(kind), f"wp.{scalar_of(kind).__name__}"), dimensions(kind)
    if is_vector(kind):
        stem, definition = f"vec{shape[0]}", f"_vector_type({shape[0]}, {scalar})"
    elif wp.types.type_is_matrix(kind):
        stem, definition = f"mat{shape[0]}x{shape[1]}", f"wp.types.matrix({shape}, {scalar})"
    else:
        stem = "quaternion" if wp.types.type_is_quaternion(kind) else "transformation"
        definition = f"wp.types.{stem}({scalar})"
    name = f"_{stem}" if scalar == "real" else f"_{stem}_{scalar.removeprefix('wp.')}"
    return name, f"{name} = {definition}"
