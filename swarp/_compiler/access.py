"""Subscripts: loads and stores of fields, and the items of vectors and containers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from swarp._compiler import bounds, checks, kinds, library, merging, vectors
from swarp._compiler.builder import ENV, Builder
from swarp._compiler.context import TABLE_ROWS, Number, View
from swarp._compiler.kinds import INT, REAL
from swarp._compiler.routine import Access, Mode
from swarp._compiler.values import (
    Code,
    Items,
    Packed,
    Static,
    Value,
    as_items,
    container_kind,
    describe,
    host_value,
    is_plain,
    scalar_type,
    static,
    width,
)
from swarp._compiler.warp_internals import dimensions, scalar_of
from swarp._core.fields import Field, Role
from swarp._core.options import suggest

_SHORT = 6  # up to this length, selects look up an item: they vectorise, and need no GPU memory


def table_rows(b: Builder, field: Field) -> int:
    rows: int = b.context.lookup((TABLE_ROWS, field.name))
    return rows


def _subscripts(index: Value) -> Sequence[Value]:
    items = as_items(index)
    return items.values if items and items.kind is tuple else [index]


def field_indices(b: Builder, field: Field, index: Value) -> list[Code]:
    """The indices of one element, each in range."""
    given, label = _subscripts(index), repr(field.name)
    by_row = field.ragged and not field.uniform
    if len(given) != 1 + len(field.shape):
        first = "its row" if by_row else "the env"
        raise TypeError(f"{label} takes {1 + len(field.shape)} indices, {first} first")
    env = checks.integer(b, given[0], f"an index of {label}")
    if by_row and (env.foreign or not b.trusted):
        env = checks.index(b, given[0], table_rows(b, field), label)
    elif not env.is_env and (env.foreign or not b.trusted):
        raise IndexError(f"an env sees only its own {label}, so the first index must be `e`")
    rest = zip(given[1:], field.shape, strict=True)
    return [env, *(checks.index(b, value, size, label) for value, size in rest)]


def accessor(
    b: Builder,
    field: Field,
    indices: Sequence[Code],
    kind: str,
    *values: Code,
    additive: bool = False,
) -> Code:
    """A call of one of the accessors in `memory.py`."""
    names = tuple(index.text if index.text.isidentifier() else None for index in indices)
    entity = names[1] if len(names) > 1 and names[1] in b.routine.params else None
    b.record(Access(field, kind != "load", entity, names, b.origin, additive, not b.uncertain))
    name = f"_{kind}{len(indices)}_{field.name}"
    b.routine.accessors[name] = (field, kind)
    arguments = ", ".join(map(str, [*indices, *values]))
    return Code(f"{name}(_t, {arguments})", kinds.of_field(field), field.bounds or bounds.UNKNOWN)


def load(b: Builder, field: Field, indices: Sequence[Code], *, additive: bool = False) -> Code:
    if not field.count:  # the check of its index has failed
        b.evaluated(Items(tuple, tuple(indices)))
        return b.zero(kinds.of_field(field))
    code = accessor(b, field, indices, "load", additive=additive)
    return b.variable(code) if b.hints.in_order else code


def element_of(b: Builder, field: Field, value: Value) -> Code:
    """`value`, as an element of `field`. A number is promoted, but never rounded."""
    kind = kinds.of_field(field)
    code = value if scalar_type(value) else vectors.numeric(b, value)
    given = scalar_type(code)
    if given and not field.width and (field.scalar == "real" or kinds.common(given, kind) is kind):
        return b.convert(code, kind)
    if not given and width(code) == field.width and len(dimensions(b.lower(code).type)) == 1:
        return vectors.flatten(b, code, scalar_of(kind))
    raise TypeError(f"{field.name!r} holds {kinds.describe(kind)}, not {describe(code)}")


def store(b: Builder, field: Field, indices: Sequence[Code], value: Code) -> None:
    if field.ragged and field.role is Role.INPUT:
        raise TypeError(f"all envs share {field.name!r}, so it cannot be written")
    if not field.count:
        b.evaluated(Items(tuple, tuple(indices)))
        return
    forward = b.routine.mode is Mode.FORWARD
    own_state = field.role is Role.STATE and field.name in b.context.roots["scenario"].declared
    if forward and own_state and field.scalar == "real" and not (b.trusted or value.is_constant):
        value = b.reusable(value)
        b.call(
            library.expect_number, View(), ENV, value, checks.fault(b, f"{field.name!r} gets a NaN")
        )
    b.emit(accessor(b, field, indices, "store" if forward else "unstore", value).text)


def _slice_of(index: Value) -> slice | None:
    return index.value if isinstance(index, Static) and isinstance(index.value, slice) else None


def item(b: Builder, owner: Value, index: Value) -> Value:
    """`owner[index]`."""
    if isinstance(owner, Static) and isinstance(owner.value, Field):
        return load(b, owner.value, field_indices(b, owner.value, index))
    known = is_plain(index) or _slice_of(index)
    if container_kind(owner) is dict:
        return _entry(b, owner, index)
    if isinstance(owner, Static) and known and not _is_warp_array(b, owner):
        return static(owner.value[host_value(index)])
    period = owner.period.values if isinstance(owner, Packed) and owner.period else ()
    if period and all(map(scalar_type, period)) and not _slice_of(index):
        return _component(b, vectors.flatten(b, owner), index, "this list")
    if isinstance(owner, Static) and isinstance(owner.value, range):
        owner = Static(tuple(owner.value))
    if not (items := vectors.container(b, owner)):
        return _component(b, b.lower(owner), index, "this vector")
    if part := _slice_of(index):
        return Items(items.kind, items.values[part], identities=frozenset({object()}))
    place = checks.index(b, index, len(items.values), f"this {items.kind.__name__}")
    if place.is_constant:
        return items.values[place.bounds[0]]
    return _look_up(b, items.values, place)


def _is_warp_array(b: Builder, owner: Static) -> bool:
    return b.is_numeric(owner) and not isinstance(owner.value, np.ndarray)


def _entry(b: Builder, owner: Value, key: Value) -> Value:
    """An entry of a dict. A position in one that has names is that of its joined vector."""
    items = as_items(owner)
    assert items
    if is_plain(key) and host_value(key) in items.keys:
        return items.values[items.keys.index(host_value(key))]
    named = all(isinstance(each, str) for each in items.keys)
    if named and (scalar_type(key) or _slice_of(key)):
        return item(b, vectors.flatten(b, owner), key)
    if not is_plain(key):
        raise TypeError("a dict's key must be known at compile time")
    hint = suggest(str(host_value(key)), map(str, items.keys))
    raise LookupError(f"this dict has no key {host_value(key)!r}. {hint}")


def _component_indices(b: Builder, code: Code, index: Value, label: str) -> list[Code]:
    given, shape = _subscripts(index), dimensions(code.type)
    if not 0 < len(given) <= len(shape):
        raise TypeError(f"{describe(code)} does not take {len(given)} indices")
    return [checks.index(b, value, size, label) for value, size in zip(given, shape, strict=False)]


def _part_type(code: Code, n_indices: int) -> kinds.Type:
    rest, scalar = dimensions(code.type)[n_indices:], scalar_of(code.type)
    return kinds.vector(rest[0], scalar) if rest else scalar


def _component(b: Builder, code: Code, index: Value, label: str) -> Code:
    if (part := _slice_of(index)) and len(dimensions(code.type)) == 1:
        return vectors.sliced(b, code, range(width(code))[part])
    code = b.reusable(code)
    indices = _component_indices(b, code, index, label)
    text = f"{code}[{', '.join(map(str, indices))}]"
    return Code(text, _part_type(code, len(indices)), foreign=code.foreign)


def _look_up(b: Builder, values: Sequence[Value], place: Code) -> Value:
    """One of several values, by an index that is known only at run time."""
    if not values:
        raise IndexError("this sequence is empty")
    known: list[Any] = [value.value if isinstance(value, Static) else None for value in values]
    if isinstance(known[0], Number) and known == [
        Number(known[0].index + k) for k in range(len(known))
    ]:
        return Code(f"_number(_t, {known[0].index} + {place})", REAL)
    if ints := all(type(entry) is int for entry in known):
        step = known[-1] - known[-2] if len(known) > 1 else 0
        if known == [known[0] + step * k for k in range(len(known))]:
            text = f"({place} * {step} + {known[0]})"
            return Code(text, INT, bounds.spanning(known), foreign=place.foreign)
    if len(values) > _SHORT and all(scalar_type(value) in (INT, REAL) for value in values):
        table = b.named(vectors.of_numbers(b, values))
        limits = bounds.spanning(known) if ints else bounds.UNKNOWN
        return Code(f"{table}[{place}]", scalar_of(table.type), limits)
    place, result = b.reusable(place), values[0]
    for k, value in enumerate(values[1:], 1):
        result = b.evaluated(merging.select(b, _is_place(place, k), value, result))
    return result


def _is_place(place: Code, k: int) -> Code:
    return Code(f"({place} == {k})", kinds.BOOL)


def with_item(b: Builder, items: Items, index: Value, value: Value) -> Items:
    """A list or dict, after `items[index] = value`."""
    if items.kind is tuple:
        raise TypeError("a tuple's items cannot be assigned")
    if items.kind is dict:
        if not is_plain(index):
            raise TypeError("a dict's key must be known at compile time")
        entries = dict(zip(items.keys, items.values, strict=True)) | {host_value(index): value}
        return replace(items, values=tuple(entries.values()), keys=tuple(entries))
    values = list(items.values)
    if part := _slice_of(index):
        values[part] = vectors.elements(b, value)
    elif (place := b.reusable(checks.index(b, index, len(values), "this list"))).is_constant:
        values[place.bounds[0]] = value
    else:
        values = [merging.select(b, _is_place(place, k), value, x) for k, x in enumerate(values)]
    return replace(items, values=tuple(values))


def with_component(b: Builder, vector: Code, index: Value, value: Value, stem: str) -> Code:
    """A vector or matrix after `vector[index] = value`, changed in place where that is safe.

    Warp's adjoint would reverse earlier uses of a vector with its new value, so differentiated
    code makes a copy. The exception is a loop that only fills a vector: see `exactness.py`.
    """
    if (part := _slice_of(index)) and len(dimensions(vector.type)) == 1:
        places = range(width(vector))[part]
        numbers = [value] * len(places) if scalar_type(value) else vectors.elements(b, value)
        if len(numbers) != len(places):
            raise ValueError(f"cannot put {describe(value)} in {len(places)} places")
        for place, number in zip(places, numbers, strict=True):
            vector = with_component(b, vector, Static(place), number, stem)
        return vector
    indices = [b.named(each) for each in _component_indices(b, vector, index, "this vector")]
    kind, scalar = _part_type(vector, len(indices)), scalar_of(vector.type)
    if scalar_type(value) is REAL and kinds.is_integral(scalar):
        raise TypeError(f"this vector holds ints, not {describe(value)}")
    code = b.convert(value, kind) if kind is scalar else vectors.flatten(b, value, scalar)
    if code.type is not kind:
        raise TypeError(f"a row of {math.prod(dimensions(kind))} cannot be {describe(value)}")
    code, where = b.named(code), ", ".join(map(str, indices))
    filling = any(vector.text in loop.filled for loop in b.loops)
    if b.adjoint and not filling:
        return b.variable(replace(vector, text=f"wp.assign_copy({vector}, {where}, {code})"), stem)
    if vector.text not in b.in_place:
        vector = b.variable(vector, stem)
        b.in_place.add(vector.text)
    if b.adjoint:
        b.emit(f"{vector}[{where}] -= {vector}[{where}]")  # its adjoint zeroes the gradient
    b.emit(f"{vector}[{where}] = {code}")
    return vector
