"""Device code for the operations in which Python differs from Warp and C."""

from typing import Any

import warp as wp

from swarp._core.fields import Discrete, Sim, real
from swarp._core.intrinsics import has_nan, unrolled, vector
from swarp._core.maths import report

MAX_SORTED = 32


def expect(self: Sim, e: int, holds: bool, fault: int) -> None:
    if not holds:
        report(self, e, fault)


def expect_number(self: Sim, e: int, value: Any, fault: int) -> None:
    expect(self, e, not has_nan(vector(value)), fault)


def from_the_end(index: int, size: int) -> int:
    return wp.where(index < 0, index + size, index)


def checked_index(self: Sim, e: int, index: int, size: int, fault: int) -> int:
    place = from_the_end(index, size)
    inside = wp.uint32(place) < wp.uint32(size)
    expect(self, e, inside, fault)
    return wp.where(inside, place, 0)


def int_remainder(a: Any, b: Any) -> Any:
    rest = wp.mod(a, wp.where(b + 1 == 0, 1, b))  # the least integer over -1 would trap
    return wp.where(rest != 0, wp.where((rest ^ b) < 0, rest + b, rest), rest)


def int_quotient(a: Any, b: Any) -> Any:
    divisor = wp.where(b + 1 == 0, 1, b)
    rest = wp.mod(a, divisor)
    quotient = wp.div(a, divisor) - ((rest != 0) & ((rest ^ b) < 0))
    return wp.where(b + 1 == 0, -a, quotient)


def float_quotient(a: real, b: real) -> real:
    rest = wp.mod(a, b)
    return wp.rint((a - rest) / b) - ((rest != 0.0) & ((rest < 0.0) != (b < 0.0)))


def detached(x: real) -> Discrete:
    """`x`, with no gradient."""
    return x


def fmod(a: real, b: real) -> real:
    """`wp.mod` has no gradient in `b`. The second term adds that, and its value is zero."""
    rest = wp.mod(a, b)
    turns = wp.rint((a - rest) / b)
    return wp.where(turns == 0.0, rest, rest - turns * (b - detached(b)))


def float_remainder(a: real, b: real) -> real:
    rest = fmod(a, b)
    return wp.where((rest != 0.0) & ((rest < 0.0) != (b < 0.0)), rest + b, rest)


def whole_power(x: Any, exponent: Any) -> Any:
    """`x` to a compile-time power from 0 up, by repeated squaring."""
    result, square = 1, x
    for bit in unrolled(exponent.bit_length()):
        if exponent >> bit & 1:
            result = square if exponent % 2**bit == 0 else result * square
        square = square * square
    return result


def int_power(x: int, exponent: int) -> int:
    result = 1
    while exponent > 0:
        result = wp.where(exponent & 1, result * x, result)
        x, exponent = x * x, exponent >> 1
    return result


def n_turns(start: int, stop: int, step: int) -> int:
    """The length of a range."""
    return max(-((start - stop) // step), 0)


def floor(x: real) -> int:
    return int(wp.floor(x))


def ceil(x: real) -> int:
    return int(wp.ceil(x))


def trunc(x: real) -> int:
    return int(x)


def round_(number: real, ndigits: Any = None) -> Any:
    if ndigits is None:
        return int(wp.rint(number))
    return wp.rint(number * 10.0**ndigits) / 10.0**ndigits


def divmod_(a: Any, b: Any) -> Any:
    return a // b, a % b


def pow_(base: Any, exp: Any) -> Any:
    return base**exp


def float_pow(x: real, y: Any) -> real:
    return real(x**y)


def fabs(x: real) -> real:
    return abs(x)


def log(x: real, base: Any = None) -> real:
    return wp.log(x) if base is None else wp.log(x) / wp.log(base)


def log1p(x: real) -> real:
    return wp.where(abs(x) < 1e-3, x * (1.0 - x * (0.5 - x * (1 / 3 - x / 4))), wp.log(1.0 + x))


def expm1(x: real) -> real:
    return 2.0 * wp.exp(0.5 * x) * wp.sinh(0.5 * x) if abs(x) < 1.0 else wp.exp(x) - 1.0


def exp2(x: real) -> real:
    return wp.pow(2.0, x)


def dist(p: Any, q: Any) -> real:
    return wp.length(vector(p) - vector(q))


def isclose(a: real, b: real, *, rel_tol: real = 1e-9, abs_tol: real = 0.0) -> bool:
    return a == b or abs(a - b) <= max(rel_tol * max(abs(a), abs(b)), abs_tol) < wp.inf


def in_range(x: Any, start: int, stop: int, step: int) -> bool:
    return (start <= x < stop if step > 0 else stop < x <= start) and (x - start) % step == 0


def last_item(start: int, stop: int, step: int) -> int:
    return start + (n_turns(start, stop, step) - 1) * step


def sorted_(iterable: Any, *, key: Any = None, reverse: Any = False) -> Any:
    """An insertion sort that is written out, so it is stable and needs no memory."""
    items = list(iterable)
    if len(items) > MAX_SORTED:
        raise ValueError(f"sorted() takes at most {MAX_SORTED} items in device code")
    keys = [item if key is None else key(item) for item in items]
    for last in unrolled(1, len(items)):
        for k in unrolled(last, 0, -1):
            if keys[k] > keys[k - 1] if reverse else keys[k] < keys[k - 1]:
                keys[k - 1], keys[k] = keys[k], keys[k - 1]
                items[k - 1], items[k] = items[k], items[k - 1]
    return items


def map_(function: Any, *iterables: Any) -> Any:
    return [function(*items) for items in zip(*iterables)]  # noqa: B905
