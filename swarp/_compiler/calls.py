"""Calls of Python's built-ins, of `math`, of the intrinsics and of types."""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import warp as wp

from swarp._compiler import (
    access,
    bounds,
    checks,
    kinds,
    library,
    loops,
    merging,
    operators,
    vectors,
    warp_calls,
    warp_internals,
)
from swarp._compiler.builder import Builder
from swarp._compiler.context import Method
from swarp._compiler.kinds import BOOL, INT, REAL
from swarp._compiler.memory import UNROLLED_WIDTH
from swarp._compiler.routine import Mode
from swarp._compiler.values import (
    EMPTY,
    NONE,
    ZERO,
    Code,
    Items,
    Range,
    Static,
    Value,
    as_items,
    container_kind,
    describe,
    host_value,
    is_known,
    is_plain,
    new_list,
    scalar_type,
    static,
    width,
)
from swarp._core import intrinsics
from swarp._core.fields import Field

Handler = Callable[..., Value]

_HANDLERS: dict[Any, Handler] = {}

_PURE = (
    abs,
    min,
    max,
    len,
    sum,
    round,
    pow,
    divmod,
    any,
    all,
    int,
    float,
    bool,
    str,
    range,
    sorted,
)
_PURE_NUMPY = (np.array, np.asarray, np.zeros, np.ones, np.float32, np.float64)

_MATH_IN_LIBRARY = "floor ceil trunc fabs fmod log log1p expm1 exp2 dist isclose"
_MATH_IN_WARP = """sqrt cbrt exp log2 log10 sin cos tan asin acos atan atan2 sinh cosh tanh erf erfc
    copysign degrees radians isnan isinf isfinite"""

_IN_LIBRARY = {
    sorted: library.sorted_,
    map: library.map_,
    round: library.round_,
    divmod: library.divmod_,
    pow: library.pow_,
    math.pow: library.float_pow,
    **{getattr(math, name): getattr(library, name) for name in _MATH_IN_LIBRARY.split()},
}
_IN_WARP = {getattr(math, name): name for name in _MATH_IN_WARP.split()}


def _handles(*functions: Any) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        _HANDLERS.update(dict.fromkeys(functions, handler))
        return handler

    return register


def _is_pure(function: Any) -> bool:
    """Whether Python may run it now, given constants."""
    owner = getattr(function, "__self__", None)
    of_a_constant = inspect.isbuiltin(function) and (owner is math or isinstance(owner, int | str))
    return of_a_constant or function in (*_PURE, *_PURE_NUMPY) or isinstance(function, np.ufunc)


def call(b: Builder, function: Any, args: Sequence[Value], keywords: Mapping[str, Value]) -> Value:
    """Call anything but a function that is written in Python."""
    name = describe(Static(function))
    if not callable(function):
        raise TypeError(f"{name} cannot be called")
    if _is_pure(function) and all(map(is_plain, [*args, *keywords.values()])):
        given = {key: host_value(value) for key, value in keywords.items()}
        result = function(*map(host_value, args), **given)
        return new_list(map(static, result)) if isinstance(result, list) else static(result)
    if handler := _HANDLERS.get(function):
        try:
            inspect.signature(handler).bind(b, *args, **keywords)
        except TypeError as error:
            raise TypeError(f"{name}() in device code: {error}") from None
        return handler(b, *args, **keywords)
    if function in _IN_LIBRARY:
        return b.call(_IN_LIBRARY[function], *args, **keywords)
    if function in _IN_WARP:
        return warp_calls.call(b, _IN_WARP[function], [b.convert(x, REAL) for x in args], keywords)
    kind = kinds.of_class(function, b.context.dims)
    if kind and kinds.is_scalar(kind) and len(args) == 1 and not keywords:
        return _cast(b, args[0], kind)
    if kind and kinds.is_vector(kind) and not keywords:
        return _vector_of_type(b, kind, args)
    if warp_internals.is_warp_object(function):
        return warp_calls.call(b, function, args, keywords)
    if function in (print, breakpoint):
        raise TypeError(f"{name}() works only with swarp.make(..., backend='python')")
    if getattr(function, "__module__", "") == intrinsics.__name__:
        raise TypeError(f"{name}() needs a generator")
    raise TypeError(f"{name}() does not work in device code, which has `math` and `swarp.device`")


def is_built_in(function: Any) -> bool:
    """Whether `call` knows this function, though it is written in Python."""
    return getattr(function, "__module__", "") == intrinsics.__name__


def _cast(b: Builder, value: Value, kind: kinds.Type) -> Value:
    if kind is BOOL:
        return operators.as_value(operators.truth(b, value))
    if kind is REAL and is_plain(value) and scalar_type(value) is BOOL:
        return Static(float(host_value(value)))
    return b.convert(value, kind)


def _vector_of_type(b: Builder, kind: kinds.Type, args: Sequence[Value]) -> Code:
    [length], scalar = warp_internals.dimensions(kind), warp_internals.scalar_of(kind)
    if not args or (len(args) == 1 and scalar_type(args[0])):
        return vectors.filled(b, args[0] if args else ZERO, length, scalar)
    result = vectors.flatten(b, Items(tuple, tuple(args)), scalar)
    if result.type is not kind:
        raise TypeError(f"{kinds.describe(kind)} cannot be made of {width(result)} numbers")
    return result


def _constant(value: Value, what: str) -> Any:
    if not is_known(value) or scalar_type(value) is REAL:
        raise TypeError(f"{what} needs compile-time numbers")
    return host_value(value)


@_handles(intrinsics.vector)
def _vector(b: Builder, *parts: Value) -> Value:
    return vectors.flatten(b, Items(tuple, parts))


def warp_vector(
    b: Builder, *args: Value, length: Value | None = None, dtype: Value | None = None
) -> Value:
    """`wp.vector`. Warp's own makes a type that it then fails to match past 256 numbers."""
    scalar = kinds.of_class(host_value(dtype), 0) if dtype else None
    if length and len(args) <= 1 and all(map(scalar_type, args)):
        scalar = scalar or (scalar_type(args[0]) if args else REAL)
        return vectors.filled(b, (*args, ZERO)[0], _constant(length, "a length"), scalar)
    if all(map(scalar_type, args)):
        return vectors.of_numbers(b, args, scalar)
    return vectors.flatten(b, Items(tuple, args), scalar or REAL)


@_handles(wp.where)
def _where(b: Builder, cond: Value, value_if_true: Value, value_if_false: Value) -> Value:
    test = operators.truth(b, cond)
    options = (vectors.numeric(b, x) for x in (value_if_true, value_if_false))
    return merging.select(b, b.lower(operators.as_value(test)), *options)


@_handles(wp.clamp)
def _clamp(b: Builder, x: Value, low: Value, high: Value) -> Value:
    result = b.lower(warp_calls.call(b, "clamp", [x, low, high], {}))
    if result.type is not INT:
        return result
    floor, ceiling = (b.convert(limit, INT).bounds for limit in (low, high))
    return replace(result, bounds=(min(floor[0], ceiling[0]), ceiling[1]))


@_handles(intrinsics.unrolled)
def _unrolled(b: Builder, *limits: Value) -> Value:
    return Static(tuple(range(*(_constant(limit, "unrolled()") for limit in limits))))


@_handles(intrinsics.zero)
def _zero(b: Builder, field: Value) -> Value:
    return b.zero(kinds.of_field(host_value(field)))


@_handles(intrinsics.before)
def _before(b: Builder, method: Value) -> Value:
    if not (isinstance(method, Static) and isinstance(bound := method.value, Method)):
        raise TypeError(
            f"expected a method such as self.cost, not yet called: got {describe(method)}"
        )
    return Static(replace(bound, owner=replace(bound.owner, before=True)))


@_handles(intrinsics.has_nan)
def _has_nan(b: Builder, v: Code) -> Value:
    name, unroll = f"_has_nan{width(v)}", "unroll" if width(v) <= UNROLLED_WIDTH else "nounroll"
    loop = f'_Pragma("{unroll}") for (int k = 0; k < {width(v)}; ++k) nan |= v.c[k] != v.c[k];'
    snippet = f"bool nan = false; {loop} return nan;"
    head = f"def {name}(v: {b.spell(v.type)}) -> bool: ..."
    b.routine.definitions[name] = f"@wp.func_native({snippet!r})\n{head}"
    return Code(f"{name}({v})", BOOL)


@_handles(intrinsics.alarm)
def _alarm(b: Builder) -> Value:
    b.emit("_alarm(_t)")
    return NONE


@_handles(intrinsics.seed_gradient)
def _seed_gradient(b: Builder, value: Value) -> Value:
    b.emit(f"_seed_gradient(_t, {b.convert(value, REAL)})")
    return NONE


@_handles(intrinsics.epsilon)
def _epsilon(b: Builder) -> Value:
    return Code("_epsilon()", REAL)


@_handles(intrinsics.vectorising)
def _vectorising(b: Builder) -> Value:
    return Static(b.context.roots["schedule"].fused)


@_handles(intrinsics.differentiating)
def _differentiating(b: Builder) -> Value:
    return Static(b.routine.mode is not Mode.FORWARD)


@_handles(intrinsics.call_site)
def _call_site(b: Builder) -> Value:
    return Code(b.stream(), wp.uint64)


@_handles(isinstance)
def _isinstance(b: Builder, value: Value, classes: Value) -> Value:
    if isinstance(value, Static) and not scalar_type(value):
        return Static(isinstance(value.value, host_value(classes)))
    if not (b.trusted or is_known(value) or container_kind(value)):
        raise TypeError("isinstance() cannot tell numbers apart, since branches may promote them")
    cls = container_kind(value) or {BOOL: bool, INT: int, REAL: float}.get(scalar_type(value))
    return Static(issubclass(cls or object, host_value(classes)))


@_handles(type)
def _type(b: Builder, value: Value) -> Value:
    return Static(container_kind(value) or b.lower(value).type)


@_handles(range)
def _range(b: Builder, first: Value, stop: Value | None = None, step: Value | None = None) -> Value:
    given = [first, stop, step or Static(1)] if stop else [ZERO, first, Static(1)]
    parts: list[Value] = []
    for value in given:
        code = checks.integer(b, value, "a range's bound")
        parts.append(Static(code.bounds[0]) if isinstance(value, Static) else b.named(code))
    safe = b.named(checks.nonzero(b, b.lower(parts[2]), "a range's step is zero"))
    return Range(parts[0], parts[1], parts[2] if is_known(parts[2]) else safe)


@_handles(len)
def _len(b: Builder, value: Value) -> Value:
    if isinstance(value, Static) and isinstance(value.value, Field) and value.value.ragged:
        return Static(access.table_rows(b, value.value))
    if isinstance(value, Range):
        return b.call(library.n_turns, value.start, value.stop, value.step)
    return Static(len(vectors.elements(b, value)))


@_handles(enumerate)
def _enumerate(b: Builder, iterable: Value, start: Value = ZERO) -> Value:
    if (span := loops.as_range(iterable)) and not span.numbered:
        return replace(span, numbered=start)
    items = enumerate(loops.turns(b, iterable))
    pairs = (Items(tuple, (operators.binary(b, "+", start, Static(k)), x)) for k, x in items)
    return Items(tuple, tuple(pairs))


@_handles(zip)
def _zip(b: Builder, *iterables: Value, strict: Value = ZERO) -> Value:
    rows = zip(*(loops.turns(b, each) for each in iterables), strict=_constant(strict, "strict"))
    return Items(tuple, tuple(Items(tuple, row) for row in rows))


@_handles(reversed)
def _reversed(b: Builder, sequence: Value) -> Value:
    if isinstance(sequence, Static) and isinstance(sequence.value, range):
        return Static(sequence.value[::-1])
    if not isinstance(sequence, Range) or sequence.numbered:
        return Items(tuple, tuple(reversed(loops.turns(b, sequence))))
    start, step = sequence.start, sequence.step
    if step == Static(1):
        last = operators.binary(b, "-", sequence.stop, step)
    else:
        last = b.call(library.last_item, start, sequence.stop, step)
    back = operators.binary(b, "-", ZERO, step)
    return b.evaluated(Range(last, operators.binary(b, "-", start, step), back))


@_handles(list)
def _list(b: Builder, iterable: Value = EMPTY) -> Value:
    return new_list(loops.turns(b, iterable))


@_handles(tuple)
def _tuple(b: Builder, iterable: Value = EMPTY) -> Value:
    return Items(tuple, tuple(loops.turns(b, iterable)))


@_handles(dict)
def _dict(b: Builder, other: Value | None = None, /, **entries: Value) -> Value:
    given = other or Static({})
    if container_kind(given) is not dict:
        pairs = [vectors.elements(b, pair) for pair in loops.turns(b, given)]
        keys = tuple(_constant(key, "a dict's key") for key, _ in pairs)
        given = Items(dict, tuple(value for _, value in pairs), keys)
    return operators.binary(b, "|", given, Items(dict, tuple(entries.values()), tuple(entries)))


@_handles(abs)
def _abs(b: Builder, value: Value) -> Value:
    result = b.lower(warp_calls.call(b, "abs", [value], {}))
    if result.type is not INT:
        return result
    return replace(result, bounds=bounds.spanning([0, *map(abs, b.convert(value, INT).bounds)]))


def _folded(b: Builder, symbol: str, start: Value, iterable: Value) -> Value:
    for value in loops.turns(b, iterable):
        start = b.evaluated(operators.binary(b, symbol, start, value))
    return start


@_handles(sum)
def _sum(b: Builder, iterable: Value, /, start: Value = ZERO) -> Value:
    return _folded(b, "+", start, iterable)


@_handles(math.prod)
def _prod(b: Builder, iterable: Value, /, *, start: Value | None = None) -> Value:
    return _folded(b, "*", start or Static(1), iterable)


@_handles(math.hypot)
def _hypot(b: Builder, *coordinates: Value) -> Value:
    return warp_calls.call(b, "length", [vectors.of_numbers(b, coordinates, REAL)], {})


@_handles(any)
def _any(b: Builder, iterable: Value) -> Value:
    tests = [operators.truth(b, value) for value in loops.turns(b, iterable)]
    return operators.as_value(operators.some(tests))


@_handles(all)
def _all(b: Builder, iterable: Value) -> Value:
    tests = [operators.truth(b, value) for value in loops.turns(b, iterable)]
    return operators.as_value(operators.every(tests))


def _extreme(name: str, b: Builder, *args: Value, default: Value | None = None) -> Value:
    """`min` or `max`. As in Python, the first of equal numbers wins, and a later NaN loses."""
    values = loops.turns(b, args[0]) if len(args) == 1 else list(args)
    if not values and default is None:
        raise ValueError(f"{name}() has no terms")
    best = values[0] if values else default or NONE
    for value in values[1:]:
        if not (scalar_type(best) and scalar_type(value)):
            if container_kind(best) or container_kind(value) or len(args) == 1:
                raise TypeError(f"{name}() compares numbers, not {describe(value)}")
            best = warp_calls.call(b, name, [best, value], {})
            continue
        one, other = (b.named(b.lower(x)) for x in (best, value))
        better = operators.compare(b, "<" if name == "min" else ">", other, one)
        best = b.lower(merging.select(b, b.lower(operators.as_value(better)), other, one))
        if best.type is INT:
            ends = zip(b.convert(one, INT).bounds, b.convert(other, INT).bounds, strict=True)
            best = replace(best, bounds=bounds.spanning(map(min if name == "min" else max, ends)))
    return best


_HANDLERS.update({min: functools.partial(_extreme, "min"), max: functools.partial(_extreme, "max")})


def method(
    b: Builder, owner: Value, name: str, args: Sequence[Value]
) -> tuple[Value, Items | None]:
    """Call a method of a list, tuple or dict. Returns its result, and the owner if that changed."""
    items = vectors.container(b, owner)
    assert items
    values, none = list(items.values), NONE
    match items.kind.__name__, name, args:
        case "list", "append", [value]:
            values.append(value)
        case "list", "extend", [iterable]:
            values += loops.turns(b, iterable)
        case "list", "insert", [place, value]:
            values.insert(_constant(place, "insert()"), value)
        case "list", "pop", [] | [_]:
            last = values.pop(*(_constant(place, "pop()") for place in args))
            return last, replace(items, values=tuple(values))
        case (("list" | "dict"), "copy", []):
            return replace(items, identities=frozenset({object()})), None
        case "dict", "keys", []:
            return Static(items.keys), None
        case "dict", "values", []:
            return Items(tuple, items.values), None
        case "dict", "items", []:
            return _zip(b, Static(items.keys), Items(tuple, items.values)), None
        case "dict", "update", [other]:
            merged = as_items(operators.binary(b, "|", items, other))
            return none, merged and replace(merged, identities=items.identities)
        case _:
            raise TypeError(f"{items.kind.__name__}.{name}() does not work so in device code")
    return none, replace(items, values=tuple(values))
