"""Python's operators, on numbers, vectors and containers."""

from __future__ import annotations

import ast
import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from swarp._compiler import bounds, checks, kinds, library, merging, vectors, warp_calls
from swarp._compiler.builder import Builder
from swarp._compiler.kinds import BOOL, INT, REAL
from swarp._compiler.values import (
    ZERO,
    Code,
    Items,
    Packed,
    Range,
    Static,
    Value,
    container_kind,
    describe,
    host_value,
    is_plain,
    new_list,
    scalar_type,
    static,
    width,
)
from swarp._compiler.warp_internals import scalar_of

OPERATORS: dict[type, tuple[str, Callable[..., Any]]] = {
    ast.Add: ("+", operator.add),
    ast.Sub: ("-", operator.sub),
    ast.Mult: ("*", operator.mul),
    ast.Div: ("/", operator.truediv),
    ast.FloorDiv: ("//", operator.floordiv),
    ast.Mod: ("%", operator.mod),
    ast.Pow: ("**", operator.pow),
    ast.MatMult: ("@", operator.matmul),
    ast.BitAnd: ("&", operator.and_),
    ast.BitOr: ("|", operator.or_),
    ast.BitXor: ("^", operator.xor),
    ast.LShift: ("<<", operator.lshift),
    ast.RShift: (">>", operator.rshift),
    ast.Lt: ("<", operator.lt),
    ast.LtE: ("<=", operator.le),
    ast.Gt: (">", operator.gt),
    ast.GtE: (">=", operator.ge),
    ast.Eq: ("==", operator.eq),
    ast.NotEq: ("!=", operator.ne),
}
_PYTHONS = dict(OPERATORS.values())
_BITWISE = ("&", "|", "^", "<<", ">>")

Truth = bool | Code
"""A condition, which is a Python bool if it is known now."""


def _unsupported(symbol: str, one: Value, other: Value, hint: str = "") -> TypeError:
    return TypeError(f"`{symbol}` does not work on {describe(one)} and {describe(other)}{hint}")


def truth(b: Builder, value: Value) -> Truth:
    if isinstance(value, Items):
        return bool(value.values)
    if isinstance(value, Packed):
        return True
    if isinstance(value, Static) and (is_plain(value) or not b.is_numeric(value)):
        return bool(value.value)
    if not isinstance(value, Range) and kinds.is_scalar((code := b.lower(value)).type):
        if code.type is not BOOL:
            return compare(b, "!=", code, ZERO)
        return code
    raise TypeError(f"{describe(value)} is neither true nor false: compare it, or its norm")


def as_value(condition: Truth) -> Value:
    return Static(condition) if isinstance(condition, bool) else condition


def negated(condition: Truth) -> Truth:
    if isinstance(condition, bool):
        return not condition
    yes, no = condition.facts
    return Code(f"(not {condition})", BOOL, facts=(no, yes))


def every(conditions: Sequence[Truth]) -> Truth:
    """The `and` of conditions that need no statements of their own."""
    unknown = [condition for condition in conditions if isinstance(condition, Code)]
    if False in conditions or not unknown:
        return False not in conditions
    facts = functools.reduce(merging.both, (condition.facts[0] for condition in unknown))
    joined = Code(f"({' and '.join(map(str, unknown))})", BOOL, facts=(facts, {}))
    return joined if len(unknown) > 1 else unknown[0]


def some(conditions: Sequence[Truth]) -> Truth:
    """The `or` of conditions that need no statements of their own."""
    opposite = every([negated(condition) for condition in conditions])
    if isinstance(opposite, bool):
        return not opposite
    text = " or ".join(str(condition) for condition in conditions if isinstance(condition, Code))
    return Code(f"({text})", BOOL, facts=(opposite.facts[1], opposite.facts[0]))


def unary(b: Builder, op: ast.unaryop, value: Value) -> Value:
    if isinstance(op, ast.Not):
        return as_value(negated(truth(b, value)))
    functions: dict[type, Any] = {ast.USub: operator.neg, ast.UAdd: operator.pos}
    if scalar_type(value) and is_plain(value):
        return static(functions.get(type(op), operator.invert)(host_value(value)))
    code = vectors.numeric(b, value)
    code = b.convert(code, INT) if code.type is BOOL else code
    if isinstance(op, ast.UAdd):
        return code
    if isinstance(op, ast.Invert):
        if not kinds.is_integral(code.type):
            raise TypeError(f"`~` does not work on {describe(code)}")
        return Code(f"(~{code})", code.type, foreign=code.foreign)
    known = bounds.of_operation("-", (0, 0), code.bounds) if code.type is INT else bounds.UNKNOWN
    return Code(f"(-{code})", code.type, known, foreign=code.foreign)


def binary(b: Builder, symbol: str, one: Value, other: Value) -> Value:
    """`one symbol other`."""
    if container_kind(one) or container_kind(other):
        if result := _on_containers(b, symbol, one, other):
            return result
    elif is_plain(one) and is_plain(other):
        return static(_PYTHONS[symbol](host_value(one), host_value(other)))
    if not all(container_kind(x) or b.is_numeric(x) for x in (one, other)):
        raise _unsupported(symbol, one, other)
    left, right = (x if scalar_type(x) else vectors.numeric(b, x) for x in (one, other))
    if scalar_type(left) and scalar_type(right):
        result = _on_numbers(b, symbol, left, right)
    else:
        result = _on_vectors(b, symbol, left, right)
    if not result:
        raise _unsupported(symbol, one, other)
    return result


def _on_containers(b: Builder, symbol: str, one: Value, other: Value) -> Value | None:
    """What Python does with tuples, lists and dicts, or None where it does nothing."""
    first, second = container_kind(one), container_kind(other)
    if symbol == "*" and dict not in (first, second):
        sequence, count = (one, other) if first else (other, one)
        if scalar_type(count) in (INT, BOOL):
            if not is_plain(count):
                raise TypeError("an int repeats a list, so it must be known at compile time here")
            values = vectors.elements(b, b.evaluated(sequence))
            if len(values) * host_value(count) > vectors.MAX_WIDTH:
                raise ValueError(f"a list has at most {vectors.MAX_WIDTH} items")
            values *= host_value(count)
            return new_list(values) if list in (first, second) else Items(tuple, tuple(values))
    if symbol == "|" and first is second is dict:
        dicts = [items for x in (one, other) if (items := vectors.container(b, x))]
        entries = {k: v for d in dicts for k, v in zip(d.keys, d.values, strict=True)}
        return Items(dict, tuple(entries.values()), tuple(entries), frozenset({object()}))
    if symbol == "+" and first and second and dict not in (first, second):
        if first is not second:
            raise _unsupported(symbol, one, other)
        if any(isinstance(x, Packed) and not x.period for x in (one, other)):
            return Packed(vectors.flatten(b, Items(tuple, (one, other))), None)
        values = [*vectors.elements(b, one), *vectors.elements(b, other)]
        return new_list(values) if first is list else Items(tuple, tuple(values))
    return None


def _on_numbers(b: Builder, symbol: str, one: Value, other: Value) -> Value | None:
    kind = kinds.common(scalar_type(one), scalar_type(other))
    if symbol == "@" or (symbol in _BITWISE and not kinds.is_integral(kind)):
        return None
    if symbol == "**":
        return _power(b, one, other)
    if kind is BOOL and symbol in ("&", "|", "^"):
        ints = [b.convert(x, INT) for x in (one, other)]
        return Code(f"(({ints[0]} {symbol} {ints[1]}) != 0)", BOOL)
    kind = kinds.common(kind, REAL if symbol == "/" else INT)
    left, right = b.convert(one, kind), b.convert(other, kind)
    result = Code(f"({left} {symbol} {right})", kind, foreign=left.foreign or right.foreign)
    if symbol in ("//", "%"):
        result = replace(result, text=b.lower(_divide(b, symbol, left, right)).text)
    elif symbol in ("<<", ">>") and kind is INT:
        result = replace(result, text=f"({left} {symbol} {_shift(b, symbol, right)})")
    if kind is not INT:
        return result
    return replace(result, bounds=bounds.of_operation(symbol, left.bounds, right.bounds))


def _shift(b: Builder, symbol: str, count: Code) -> Code:
    """A shift's count, which the hardware would take modulo 32."""
    if 0 <= count.bounds[0] <= count.bounds[1] < 32 or (b.trusted and not count.foreign):
        return count
    count = b.reusable(count)
    fits = f"({count} >= 0)" if symbol == ">>" else f"({count} >= 0 and {count} < 32)"
    checks.expect(b, Code(fits, BOOL), "a shift's count is negative, or past 32-bit integers")
    return Code(f"wp.clamp({count}, 0, 31)", INT)


def _divide(b: Builder, symbol: str, left: Code, right: Code) -> Value:
    """`//` or `%`, which round down where C rounds toward zero."""
    quotient = symbol == "//"
    if not kinds.is_integral(left.type):
        return b.call(library.float_quotient if quotient else library.float_remainder, left, right)
    if left.bounds[0] >= 0 and right.bounds[0] > 0:
        return Code(f"wp.{'div' if quotient else 'mod'}({left}, {right})", left.type)
    right = checks.nonzero(b, right, "integer division by zero")
    return b.call(library.int_quotient if quotient else library.int_remainder, left, right)


def _power(b: Builder, base: Value, exponent: Value) -> Value:
    code = b.lower(base)
    code = b.convert(code, INT) if code.type is BOOL else code
    known = host_value(exponent) if is_plain(exponent) else None
    if known is not None and float(known).is_integer() and abs(known) <= 64:
        if known < 0 or isinstance(known, float):
            code = b.convert(code, kinds.common(code.type, REAL))
        power = b.call(library.whole_power, code, abs(int(known)))
        power = b.convert(power, code.type)
        return binary(b, "/", Static(1.0), power) if known < 0 else power
    count = b.lower(exponent)
    count = b.convert(count, INT) if count.type is BOOL else count
    if code.type is count.type is INT and count.bounds[0] >= 0:
        return b.call(library.int_power, code, count)
    return Code(f"_power({b.convert(code, REAL)}, {b.convert(count, REAL)})", REAL)


def _on_vectors(b: Builder, symbol: str, one: Value, other: Value) -> Value | None:
    """Vectors work number by number, as NumPy's do. Warp decides for matrices and quaternions."""
    left, right = b.lower(one), b.lower(other)
    wide = [code for code in (left, right) if not kinds.is_scalar(code.type)]
    if not all(kinds.is_vector(code.type) for code in wide):
        if symbol == "@" and any(map(scalar_type, (one, other))):
            return None
        scalar = scalar_of(wide[0].type)
        operands = [b.convert(x, scalar) if scalar_type(x) else x for x in (left, right)]
        return warp_calls.apply(b, f"({{}} {symbol.replace('@', '*')} {{}})", operands)
    if width(wide[0]) != width(wide[-1]) or (symbol == "@" and len(wide) < 2):
        return None
    scalar = kinds.common(scalar_of(left.type), scalar_of(right.type))
    scalar = kinds.common(scalar, REAL) if symbol == "/" else scalar
    if symbol not in ("+", "-", "*", "/", "@"):
        sides = [
            [b.evaluated(x)] * width(wide[0]) if scalar_type(x) else vectors.elements(b, x)
            for x in (one, other)
        ]
        if symbol == "**" and is_plain(other):
            sides[1] = [other] * width(wide[0])
        results = [_on_numbers(b, symbol, *pair) for pair in zip(*sides, strict=True)]
        numbers = [result for result in results if result]
        return vectors.of_numbers(b, numbers) if numbers else None
    scales = len(wide) == 1 and (symbol == "*" or (symbol == "/" and left is wide[0]))

    def operand(value: Value) -> Code:
        if not scalar_type(value):
            return vectors.flatten(b, value, scalar)
        return b.convert(value, scalar) if scales else vectors.filled(b, value, size, scalar)

    size, foreign = width(wide[0]), left.foreign or right.foreign
    left, right = operand(one), operand(other)
    if symbol == "@":
        return Code(f"wp.dot({left}, {right})", scalar, foreign=foreign)
    text = f"({left} {symbol} {right})"
    if symbol in ("*", "/") and not scales:
        text = f"wp.{'cw_mul' if symbol == '*' else 'cw_div'}({left}, {right})"
    return Code(text, kinds.vector(size, scalar), foreign=foreign)


def compare(b: Builder, symbol: str, one: Value, other: Value) -> Truth:
    """`one symbol other`, for `<`, `==` and their like."""
    if is_plain(one) and is_plain(other):
        return bool(_PYTHONS[symbol](host_value(one), host_value(other)))
    one, other = (b.lower(x) if b.is_numeric(x) and not is_plain(x) else x for x in (one, other))
    if scalar_type(one) and scalar_type(other):
        kind = kinds.common(scalar_type(one), scalar_type(other))
        kind = INT if kind is BOOL else kind
        left, right = b.convert(one, kind), b.convert(other, kind)
        # Swarp's own functions are not specialised so, since all their calls can share one copy.
        decidable = kind is INT and not b.trusted
        if decidable and (outcome := bounds.decide(symbol, left.bounds, right.bounds)) is not None:
            b.evaluated(Items(tuple, (left, right)))  # their checks still run
            return outcome
        yes, no = (_facts(each, left, right) for each in (symbol, bounds.NEGATED[symbol]))
        return Code(f"({left} {symbol} {right})", BOOL, facts=(yes, no))
    if symbol not in ("==", "!="):
        raise _unsupported(symbol, one, other, ": compare their numbers, or their norms")
    same = _equal(b, one, other)
    return same if symbol == "==" else negated(same)


def _facts(symbol: str, left: Code, right: Code) -> dict[str, bounds.Bounds]:
    sides = ((symbol, left, right), (bounds.MIRRORED[symbol], right, left))
    return {
        a.text: bounds.given(relation, a.bounds, b.bounds)
        for relation, a, b in sides
        if a.type is INT and a.text.isidentifier()
    }


def _equal(b: Builder, one: Value, other: Value) -> Truth:
    sides = [container_kind(x) or (Code if b.is_numeric(x) else Static) for x in (one, other)]
    if isinstance(one, Static) and isinstance(other, Static) and sides == [Static, Static]:
        return bool(one.value == other.value)
    if Static in sides:  # None or a string, which nothing else equals
        return False
    if sides[0] is not sides[1] or sides[0] is dict or any(map(scalar_type, (one, other))):
        raise _unsupported("==", one, other)
    first, second = vectors.elements(b, one), vectors.elements(b, other)
    if len(first) != len(second):
        return False
    return every([compare(b, "==", *pair) for pair in zip(first, second, strict=True)])


def identical(b: Builder, one: Value, other: Value) -> Truth:
    """`one is other`."""
    if isinstance(one, Static) and isinstance(other, Static):
        if not all(scalar_type(x) in (INT, REAL) for x in (one, other)):
            return one.value is other.value
    elif any(isinstance(x, Static) and x.value is None for x in (one, other)):
        return False
    elif scalar_type(one) is scalar_type(other) is BOOL:
        return compare(b, "==", one, other)
    raise _unsupported("is", one, other, ": use `==`")


def contains(b: Builder, container: Value, item: Value) -> Truth:
    """`item in container`."""
    if is_plain(container) and is_plain(item):
        return host_value(item) in host_value(container)
    item = b.evaluated(item)
    if isinstance(container, Static) and isinstance(container.value, set | frozenset):
        container = Static(tuple(sorted(container.value, key=repr)))
    if isinstance(container, Static) and isinstance(span := container.value, range):
        container = Range(Static(span.start), Static(span.stop), Static(span.step))
    if isinstance(container, Range):
        return truth(
            b, b.call(library.in_range, item, container.start, container.stop, container.step)
        )
    return some([compare(b, "==", item, each) for each in vectors.elements(b, container)])
