"""What an expression is while it is compiled.

Only numbers, vectors and matrices exist at run time. Tuples, lists and dicts are taken apart, so
that each of their leaves is a variable of its own.
"""

from __future__ import annotations

import ast
import enum
import re
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import warp as wp

from swarp._compiler import bounds, kinds
from swarp._compiler.bounds import Bounds
from swarp._compiler.context import Number
from swarp._compiler.kinds import BOOL, INT, REAL, Type
from swarp._compiler.warp_internals import dimensions
from swarp._core.fields import Field

Facts = Mapping[str, Bounds]
"""The bounds that a condition implies for some variables."""

_CONSTANT = re.compile(r"True|False|\d+|\(-\d+\)|real\(-?([\d.e+-]+|wp\.inf|wp\.nan)\)")


@dataclass(frozen=True)
class Static:
    """A value known while compiling. Without an index, a field stands for its `option`, if any."""

    value: Any
    option: Any = None


@dataclass(frozen=True)
class Code:
    """A run-time value, as Warp source.

    Attributes:
        bounds: of an int.
        is_env: whether it is surely the index of this thread's env.
        foreign: whether it depends on an int that a scenario gave to swarp's own device code.
        is_zero: whether it is a literal zero, which also serves as the zero of a vector.
        facts: of a bool, what holds where it is true, and what holds where it is false.
    """

    text: str
    type: Type
    bounds: Bounds = bounds.UNKNOWN
    is_env: bool = False
    foreign: bool = False
    is_zero: bool = False
    facts: tuple[Facts, Facts] = field(default=({}, {}), compare=False)

    def __str__(self) -> str:
        return self.text

    @property
    def is_constant(self) -> bool:
        return bool(_CONSTANT.fullmatch(self.text))


@dataclass(frozen=True)
class Items:
    """A tuple, list or dict. A list's `identities` are those of every list that it might be."""

    kind: type
    values: tuple[Value, ...]
    keys: tuple[Any, ...] = ()
    identities: frozenset[object] = frozenset()


@dataclass(frozen=True)
class Packed:
    """A long list, kept as one vector of all its numbers.

    It repeats the layout of `period`. Without that, its layout depends on a run-time condition.
    """

    vector: Code
    period: Items | None
    identities: frozenset[object] = field(default_factory=lambda: frozenset({object()}))


@dataclass(frozen=True)
class Range:
    """What a loop over `range` runs through.

    Attributes:
        numbered: under `enumerate`, the number of the first turn.
        only: if set, the one turn to take.
    """

    start: Value
    stop: Value
    step: Value
    numbered: Value | None = None
    only: Value | None = None


@dataclass(frozen=True)
class Unusable:
    """A local that the paths to here leave unset, or set in ways that have no common type.

    Attributes:
        reason: the conflict; empty if it is only unset on some path.
        loop: the loop that the conflict comes from, and that would not have it if written out.
    """

    reason: str = ""
    loop: ast.AST | None = None


Value = Static | Code | Items | Packed | Range

NONE, ZERO, EMPTY = Static(None), Static(0), Static(())

FOREIGN_LIST = frozenset({"foreign"})
"""The identity of a list that another function, or a module, also holds."""


def static(value: Any) -> Static:
    """A host value, with NumPy's and Warp's scalars as Python's."""
    if wp.types.type_is_scalar(type(value)) and type(value) not in (int, float, bool):
        return Static(value.value)
    return Static(value.item() if isinstance(value, np.generic) else value)


def as_value(given: Any) -> Value:
    """A value, a host object, or the tuple or dict of a starred parameter, as a value."""
    if isinstance(given, Value):
        return given
    parts = list(given.values() if type(given) is dict else given if type(given) is tuple else ())
    if not any(isinstance(part, Value) for part in parts):
        return static(given)
    return Items(type(given), tuple(parts), tuple(given) if type(given) is dict else ())


def new_list(values: Any) -> Items:
    return Items(list, tuple(values), identities=frozenset({object()}))


def as_items(value: Value) -> Items | None:
    """A tuple, list or dict as `Items`, even if it is a constant."""
    if isinstance(value, Static) and isinstance(value.value, dict):
        return Items(
            dict, tuple(map(static, value.value.values())), tuple(value.value), FOREIGN_LIST
        )
    if isinstance(value, Static) and isinstance(value.value, tuple | list):
        kind = tuple if isinstance(value.value, tuple) else list
        return Items(kind, tuple(map(static, value.value)), identities=FOREIGN_LIST)
    return value if isinstance(value, Items) else None


def container_kind(value: Value) -> type | None:
    """Tuple, list or dict, or None for any other value."""
    if isinstance(value, Packed):
        return list
    return items.kind if (items := as_items(value)) else None


def is_plain(value: Value) -> bool:
    """Whether Python can compute with it now."""
    if items := as_items(value):
        return all(map(is_plain, items.values))
    plain = (int, float, str, enum.Enum, range, set, frozenset, type(None))
    return isinstance(value, Static) and isinstance(value.value, plain)


def is_known(value: Value) -> bool:
    """Whether no part of it is a run-time value."""
    if isinstance(value, Items):
        return all(map(is_known, value.values))
    return isinstance(value, Static)


def host_value(value: Value) -> Any:
    """The Python object that a known value is."""
    if isinstance(value, Items):
        values = map(host_value, value.values)
        return value.kind(zip(value.keys, values, strict=True) if value.kind is dict else values)
    assert isinstance(value, Static)
    return value.value


def scalar_type(value: Value) -> Type | None:
    """The type of a number, or None if it is not one."""
    if isinstance(value, Code):
        return value.type if kinds.is_scalar(value.type) else None
    if isinstance(value, Static) and value.option is not None:
        return scalar_type(Static(value.option))
    for python, kind in ((bool, BOOL), (int, INT), (float, REAL), (Number, REAL)):
        if isinstance(value, Static) and isinstance(value.value, python):
            return kind
    return None


def mapped(value: Value, change: Callable[[Code], Code]) -> Value:
    """`value` with each of its run-time leaves changed."""
    match value:
        case Code():
            return change(value)
        case Items():
            return replace(value, values=tuple(mapped(item, change) for item in value.values))
        case Packed():
            return replace(value, vector=change(value.vector))
        case Range():
            parts = {name: mapped(part, change) for name, part in vars(value).items() if part}
            return Range(**parts)
    return value


def leaves(value: Value) -> list[Code]:
    found: list[Code] = []

    def note(leaf: Code) -> Code:
        found.append(leaf)
        return leaf

    mapped(value, note)
    return found


def identities(value: Value | Unusable) -> frozenset[object]:
    """The identities of every list in `value`."""
    if not isinstance(value, Items | Packed):
        return frozenset()
    return value.identities.union(*map(identities, getattr(value, "values", ())))


def _renamed(value: Value, rename: Callable[[frozenset[object]], frozenset[object]]) -> Value:
    if isinstance(value, Items):
        value = replace(value, values=tuple(_renamed(item, rename) for item in value.values))
    if isinstance(value, Items | Packed):
        return replace(value, identities=rename(value.identities))
    return value


def with_identities(value: Value, more: frozenset[object]) -> Value:
    """`value`, in which each list might also be one of `more`."""
    return _renamed(value, more.union)


def as_returned(result: Value, given: frozenset[object]) -> Value:
    """A call's result, whose lists are new or, if the callee did not make them, among `given`."""
    new = {each: {object()} for each in identities(result)}
    new |= {each: {*given, each} for each in FOREIGN_LIST}
    return _renamed(result, lambda own: frozenset().union(*(new[each] for each in own)))


def signature(value: Value) -> Hashable:
    """All that a function's translation can learn from an argument."""
    match value:
        case Code():
            return value.type, value.bounds, value.is_env, value.foreign, value.is_zero
        case Items():
            return value.kind, value.keys, tuple(map(signature, value.values))
        case Packed():
            return signature(value.vector), value.period and signature(value.period)
        case Range():
            return tuple(part and signature(part) for part in vars(value).values())
    known = value.value
    return (repr(known), known.tobytes()) if isinstance(known, np.ndarray) else repr(known)


def width(value: Value) -> int:
    """How many numbers `value` has when flattened."""
    if items := as_items(value):
        return sum(map(width, items.values))
    if isinstance(value, Packed | Code):
        return int(np.prod(dimensions(leaves(value)[0].type)))
    return int(np.size(value.value)) if isinstance(value, Static) else 0


def describe(value: Value) -> str:
    """A value's type in a scenario author's words."""
    if kind := scalar_type(value):
        return kinds.describe(kind)
    if items := as_items(value):
        return f"a {items.kind.__name__} of {len(items.values)}"
    match value:
        case Code():
            return kinds.describe(value.type)
        case Static(Field(name=name)):
            return f"the field {name!r}, which needs an index such as [e, i]"
        case Static(known):
            return getattr(known, "__name__", None) or repr(known)
    return "a list" if isinstance(value, Packed) else "a range"
