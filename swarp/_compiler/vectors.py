"""Joins numbers and vectors into vectors, and takes vectors and lists apart."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from swarp._compiler import kinds
from swarp._compiler.builder import Builder
from swarp._compiler.kinds import REAL, Type
from swarp._compiler.memory import UNROLLED_WIDTH
from swarp._compiler.values import (
    Code,
    Items,
    Packed,
    Static,
    Value,
    as_items,
    container_kind,
    describe,
    mapped,
    scalar_type,
    static,
    width,
)
from swarp._compiler.warp_internals import dimensions, scalar_of

WIDE = 16
"""A comprehension of more turns than this becomes a loop, which bounds its compile time."""

MAX_WIDTH = 2**14
"""The most numbers in a vector. A thread keeps several copies of one on its stack."""


def numeric(b: Builder, value: Value) -> Code:
    """A number, vector or matrix. A list, tuple or dict in such a place is one joined vector."""
    return flatten(b, value) if container_kind(value) else b.lower(value)


def components(b: Builder, code: Code) -> list[Code]:
    """A vector's numbers, or a matrix's rows."""
    shape, code = dimensions(code.type), b.reusable(code)
    if not shape:
        raise TypeError(f"{describe(code)} has no items")
    kind = scalar_of(code.type) if len(shape) == 1 else kinds.vector(shape[1], scalar_of(code.type))
    return [Code(f"{code}[{k}]", kind, foreign=code.foreign) for k in range(shape[0])]


def of_numbers(b: Builder, numbers: Sequence[Value], scalar: Type | None = None) -> Code:
    """The vector of some numbers, by default of the type that holds them all."""
    if not numbers:
        raise TypeError("a vector must have at least one number")
    scalar = scalar or functools.reduce(kinds.common, (b.lower(x).type for x in numbers), kinds.INT)
    parts = [b.convert(number, scalar) for number in numbers]
    kind, foreign = kinds.vector(len(parts), scalar), any(part.foreign for part in parts)
    return Code(f"{b.spell(kind)}({', '.join(map(str, parts))})", kind, foreign=foreign)


def filled(b: Builder, number: Value, length: int, scalar: Type) -> Code:
    """The vector that has `number` in every place."""
    if not 0 < length <= MAX_WIDTH:
        raise ValueError(f"a vector has from 1 to {MAX_WIDTH} numbers, not {length}")
    kind = kinds.vector(length, scalar)
    return Code(f"{b.spell(kind)}({b.convert(number, scalar)})", kind)


def _parts(b: Builder, value: Value, scalar: Type) -> Iterator[Value]:
    """The numbers of `value` in order, but with each long vector of the right type whole."""
    if items := as_items(value):
        for item in items.values:
            yield from _parts(b, item, scalar)
    elif scalar_type(value):
        yield value
    else:
        code = value.vector if isinstance(value, Packed) else b.lower(value)
        if width(code) > UNROLLED_WIDTH and code.type is kinds.vector(width(code), scalar):
            yield code
        else:
            for component in components(b, code):
                yield from _parts(b, component, scalar)


def _as_sum(number: Value) -> Value:
    """A vector's component as a sum.

    A short vector lives in registers, where LLVM keeps two floats that are only moved packed as one
    value. It cannot vectorise a loop that has such a value.
    """
    if isinstance(number, Code) and number.type is REAL and number.text.endswith("]"):
        return Code(f"({number} + real(0.0))", REAL)
    return number


def flatten(b: Builder, value: Value, scalar: Type = REAL) -> Code:
    """One vector of all the numbers in `value`."""
    while (items := as_items(value)) and len(items.values) == 1:
        value = items.values[0]
    value = value.vector if isinstance(value, Packed) else value
    if isinstance(value, Code) and value.type is kinds.vector(width(value), scalar):
        return value
    if width(value) > MAX_WIDTH:
        raise ValueError(f"a vector has at most {MAX_WIDTH} numbers, not {width(value)}")
    parts, pieces = list(_parts(b, value, scalar)), list[Code]()
    if scalar is REAL and len(parts) <= 4 and b.context.roots["schedule"].across_envs:
        parts = list(map(_as_sum, parts))
    for are_numbers, group in itertools.groupby(parts, lambda part: bool(scalar_type(part))):
        run = list(group)
        pieces += [of_numbers(b, run, scalar)] if are_numbers else map(b.lower, run)
    if len(pieces) > 1:
        return _copy(b, [(piece, 0, width(piece)) for piece in pieces])
    return pieces[0] if pieces else of_numbers(b, [])


def _copy(b: Builder, pieces: Sequence[tuple[Code, int, int]]) -> Code:
    """The vector that joins (vector, first, count) pieces, from a C++ function that loops."""
    scalar, offset = scalar_of(pieces[0][0].type), 0
    forward, reverse, params, labels = [], [], [], []
    for n, (piece, first, count) in enumerate(pieces):
        loop = f'_Pragma("nounroll") for (int k = 0; k < {count}; ++k)'
        forward.append(f"{loop} r.c[{offset} + k] = a{n}.c[{first} + k];")
        reverse.append(f"{loop} adj_a{n}.c[{first} + k] += adj_ret.c[{offset} + k];")
        params.append(f"a{n}: {b.spell(piece.type)}")
        labels.append(f"{b.spell(piece.type)}_{first}_{count}")
        offset += count
    kind, name = kinds.vector(offset, scalar), f"_join{''.join(labels)}"
    start = f"wp::vec_t<{offset}, decltype(+a0.c[0])> r;"
    snippets = f"{start} {' '.join(forward)} return r;", " ".join(reverse)
    head = f"def {name}({', '.join(params)}) -> {b.spell(kind)}: ..."
    b.routine.definitions[name] = f"@wp.func_native(*{snippets!r})\n{head}"
    return Code(f"{name}({', '.join(piece.text for piece, _, _ in pieces)})", kind)


def sliced(b: Builder, vector: Code, places: range) -> Code:
    """The vector of some of a vector's numbers."""
    if len(places) > UNROLLED_WIDTH and places.step == 1:
        return _copy(b, [(vector, places.start, len(places))])
    numbers = components(b, vector)
    return of_numbers(b, [numbers[k] for k in places], scalar_of(vector.type))


def unpacked(b: Builder, packed: Packed) -> Items:
    if packed.period is None:
        raise TypeError("this list's items depend on a run-time condition: pass it to vector()")
    vector, offset = b.reusable(packed.vector), 0

    def take(leaf: Code) -> Code:
        nonlocal offset
        first, offset = offset, offset + width(leaf)
        if leaf.type is REAL:
            return Code(f"{vector}[{first}]", REAL)
        numbers = [Code(f"{vector}[{k}]", REAL) for k in range(first, offset)]
        return of_numbers(b, numbers, REAL)

    turns = range(width(vector) // width(packed.period))
    values = [mapped(item, take) for _ in turns for item in packed.period.values]
    return Items(list, tuple(values), identities=packed.identities)


def container(b: Builder, value: Value) -> Items | None:
    """A tuple, list or dict as `Items`, or None for any other value."""
    return unpacked(b, value) if isinstance(value, Packed) else as_items(value)


def elements(b: Builder, value: Value) -> list[Value]:
    """What iterating over `value` gives."""
    if items := container(b, value):
        return list(map(static, items.keys) if items.kind is dict else items.values)
    if isinstance(value, Static) and isinstance(value.value, range | str | np.ndarray):
        return list(map(static, value.value))
    if isinstance(value, Code | Static):
        return list(components(b, b.lower(value)))
    raise TypeError("this range must be known at compile time here")
