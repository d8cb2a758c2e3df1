"""Calls that Warp itself resolves: its built-ins, and functions written in C++ or overloaded.

Warp is asked for the result's type by generating the code of a one-line function, which is quick.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import warp as wp

from swarp._compiler import kinds, polynomials, vectors, warp_internals
from swarp._compiler.builder import Builder
from swarp._compiler.kinds import REAL, Type
from swarp._compiler.module import result_types
from swarp._compiler.values import (
    NONE,
    Code,
    Items,
    Static,
    Value,
    describe,
    host_value,
    is_plain,
    scalar_type,
)
from swarp._compiler.warp_internals import scalar_of

_AS_WRITTEN = ("length", "shape", "n", "dtype")  # keywords that shape the result


@functools.cache
def _types(
    template: str, args: tuple[Type, ...], names: tuple[tuple[str, Any], ...], real: Type
) -> tuple[Type, ...] | None:
    """The types of the results if the env's floats are `real`, or None if Warp refuses."""

    def exact(kind: Any) -> Any:
        return kinds.in_float64(kind) if real is wp.float64 and isinstance(kind, type) else kind

    params = {f"a{k}": exact(kind) for k, kind in enumerate(args)}
    known = {"real": real} | {name: exact(value) for name, value in names}
    return result_types(template.format(*params), params, known)


def _cast(text: str, kind: Type, scalar: str) -> str:
    """Source that converts a float, or a value made of floats, to the type named `scalar`."""
    if kinds.is_integral(kind) or not kinds.spell(kind):
        return text
    if kinds.is_scalar(kind):
        return f"{scalar}({text})"
    makers = ("vector", "matrix", "quaternion", "transformation")
    maker = next(name for name in makers if getattr(wp.types, f"type_is_{name}")(kind))
    return f"wp.{maker}({text}, dtype={scalar})"


def apply(
    b: Builder,
    template: str,
    args: Sequence[Code],
    names: Mapping[str, Any] | None = None,
    our_template: str = "",
) -> Value | None:
    """The value of `template.format(*args)`, or None if Warp does not take such arguments.

    `names` are what the template's own names stand for. `our_template` replaces it in the result.
    What works in only one precision is given that precision, and its results get the env's.
    """
    question = template, tuple(arg.type for arg in args), tuple((names or {}).items())
    single, double = _types(*question, REAL), _types(*question, wp.float64)
    if (found := double if single is None else single) is None:
        return None
    generic = single is not None and double is not None
    texts, precision = [arg.text for arg in args], "wp.float64" if single is None else "wp.float32"
    if not generic:
        texts = [_cast(arg.text, arg.type, precision) for arg in args]
    text, foreign = (our_template or template).format(*texts), any(arg.foreign for arg in args)
    variables = [b.new_name("result") for _ in found] if len(found) != 1 else [text]
    if len(found) != 1:
        b.emit(f"{', '.join(variables)} = {text}" if found else text)
    results = []
    for k, (variable, kind) in enumerate(zip(variables, found, strict=True)):
        follows = generic and double and scalar_of(double[k]) is not scalar_of(kind)
        ours = kinds.of_class(kind, b.context.dims) or kind
        results.append(
            Code(variable if follows else _cast(variable, kind, "real"), ours, foreign=foreign)
        )
    if len(results) == 1:
        return results[0]
    return Items(tuple, tuple(results)) if results else NONE


def _promotions(b: Builder, args: Sequence[Code]) -> list[list[Code]]:
    """The arguments as they are, then with bools as ints, then with ever more of them as floats."""
    places = [k for k, arg in enumerate(args) if scalar_type(arg) and kinds.is_integral(arg.type)]
    as_ints = [b.convert(arg, kinds.INT) if arg.type is kinds.BOOL else arg for arg in args]
    subsets = [places] if len(places) > 3 else _subsets(places)
    floats = ([b.convert(a, REAL) if k in s else a for k, a in enumerate(as_ints)] for s in subsets)
    return [list(args), as_ints, *floats]


def _subsets(places: list[int]) -> list[list[int]]:
    sizes = range(1, len(places) + 1)
    return [list(subset) for n in sizes for subset in itertools.combinations(places, n)]


def call(b: Builder, callee: Any, args: Sequence[Value], keywords: Mapping[str, Value]) -> Value:
    """Call a function or a type of Warp's, or the built-in that a string names."""
    names: dict[str, Any] = {}
    codes: list[Code] = []

    def spelled(value: Any) -> str:
        kind = kinds.of_class(value, b.context.dims)
        name = b.spell(kind) if kind else b.external(value)
        names.update({} if kind and kinds.is_scalar(kind) else {name: kind or value})
        return name

    def argument(value: Value, keyword: str = "") -> str:
        known = value.value if isinstance(value, Static) else None
        if isinstance(known, type):
            return spelled(known)
        if isinstance(known, str) or (keyword in _AS_WRITTEN and is_plain(value)):
            return repr(host_value(value)).replace("{", "{{").replace("}", "}}")
        codes.append(vectors.numeric(b, value))
        return "{}"

    builtin = callee if isinstance(callee, str) else warp_internals.builtin_name(callee)
    head = f"wp.{builtin}" if builtin else spelled(callee)
    parts = [*map(argument, args), *(f"{k}={argument(v, k)}" for k, v in keywords.items())]
    tail = f"({', '.join(parts)})"
    ours = builtin in polynomials.NAMES and all(scalar_type(code) for code in codes)
    for attempt in _promotions(b, codes):
        polynomial = ours and all(code.type is REAL for code in attempt)
        result = apply(b, head + tail, attempt, names, f"_{builtin}{tail}" if polynomial else "")
        if result:
            return result
    given = " and ".join(map(describe, [*args, *keywords.values()])) or "no arguments"
    raise TypeError(f"{builtin or describe(Static(callee))}() cannot take {given}")
