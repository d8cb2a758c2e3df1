"""Run-time checks of what cannot be proved: each fails as a `SimulationError` that names its line.

A scenario's code is checked throughout. Swarp's own is checked only where it uses an int that a
scenario gave it.
"""

from __future__ import annotations

from dataclasses import replace

from swarp._compiler import bounds, library
from swarp._compiler.builder import ENV, Builder
from swarp._compiler.context import View
from swarp._compiler.kinds import BOOL, INT, is_integral
from swarp._compiler.values import Code, Static, Value, describe, scalar_type


def fault(b: Builder, cause: str) -> int:
    """The fault code of a check at this line."""
    return b.context.fault_code((b.caller or b.origin).located(cause))


def expect(b: Builder, condition: Value, cause: str) -> None:
    b.call(library.expect, View(), ENV, condition, fault(b, cause))


def integer(b: Builder, value: Value, what: str) -> Code:
    """`value`, which must be an integer."""
    kind = scalar_type(value)
    if not (kind and is_integral(kind)):
        raise TypeError(f"{what} must be an int, not {describe(value)}")
    return b.convert(value, INT)


def index(b: Builder, value: Value, size: int, owner: str) -> Code:
    """An index from 0 to `size` - 1. As in Python, a negative one counts from the end."""
    code = integer(b, value, f"an index of {owner}")
    low, high = code.bounds
    if isinstance(value, Static):
        if not -size <= low < size:
            raise IndexError(f"index {low} is outside {owner}, of size {size}")
        return b.lower(Static(low % size))
    if 0 <= low <= high < size or (b.trusted and not code.foreign):
        return code
    if -size <= low <= high < size:
        place = b.call(library.from_the_end, code, size)
    else:
        cause = fault(b, f"an index is outside {owner}, of size {size}")
        place = b.call(library.checked_index, View(), ENV, code, size, cause)
    return replace(b.lower(place), bounds=(0, max(size - 1, 0)))


def nonzero(b: Builder, code: Code, cause: str) -> Code:
    """An integer that must not be 0. If it is, the check fails and it is taken as 1."""
    if code.type is INT and not bounds.holds(code.bounds, 0):
        return code
    if code.is_constant:
        raise ZeroDivisionError(cause)
    if b.trusted and not code.foreign:
        return code
    code = b.reusable(code)
    zero, one = (b.convert(Static(k), code.type) for k in (0, 1))
    expect(b, Code(f"({code} != {zero})", BOOL), cause)
    return Code(f"wp.where({code} != {zero}, {code}, {one})", code.type, foreign=code.foreign)
