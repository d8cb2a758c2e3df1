"""Interval arithmetic on 32-bit integers, which proves most indices in range at compile time."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Iterable

Bounds = tuple[int, int]
"""The least and the greatest value that an integer can have."""

LOWEST, HIGHEST = -(2**31), 2**31 - 1
UNKNOWN: Bounds = (LOWEST, HIGHEST)

_MONOTONE = {"+": operator.add, "-": operator.sub, "*": operator.mul, "//": operator.floordiv}
NEGATED = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "!=": "=="}
MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!="}


def spanning(values: Iterable[int]) -> Bounds:
    """The bounds of some integers. If one overflows, the result could be anything."""
    values = list(values)
    low, high = min(values), max(values)
    return (low, high) if low >= LOWEST and high <= HIGHEST else UNKNOWN


def holds(bounds: Bounds, value: int) -> bool:
    return bounds[0] <= value <= bounds[1]


def intersection(a: Bounds, b: Bounds) -> Bounds:
    """What both allow. If that is nothing, the code never runs, and `a` will do."""
    low, high = max(a[0], b[0]), min(a[1], b[1])
    return (low, high) if low <= high else a


def of_operation(symbol: str, a: Bounds, b: Bounds) -> Bounds:
    """The bounds of `a symbol b`."""
    if symbol in ("//", "%") and holds(b, 0):
        return UNKNOWN
    if symbol in _MONOTONE:
        return spanning(itertools.starmap(_MONOTONE[symbol], itertools.product(a, b)))
    if symbol == "%":
        return (0, b[1] - 1) if b[0] > 0 else (b[0] + 1, 0)
    if symbol == "&" and max(a[0], b[0]) >= 0:
        return 0, min(high for low, high in (a, b) if low >= 0)
    if symbol in ("|", "^") and min(a[0], b[0]) >= 0:
        return 0, 2 ** max(a[1], b[1]).bit_length() - 1
    return UNKNOWN


def decide(symbol: str, a: Bounds, b: Bounds) -> bool | None:
    """The outcome of the comparison `a symbol b`, if the bounds decide it."""
    below, above = a[0] < b[1], a[1] > b[0]
    equal = a[0] <= b[1] and b[0] <= a[1]
    signs = itertools.compress("<=>", (below, equal, above))
    outcomes = {sign != "=" if symbol == "!=" else sign in symbol for sign in signs}
    return outcomes.pop() if len(outcomes) == 1 else None


def given(symbol: str, a: Bounds, b: Bounds) -> Bounds:
    """The bounds of `a` where the comparison `a symbol b` is true."""
    if symbol == "!=":
        if b[0] != b[1]:
            return a
        return intersection(a, (a[0] + (a[0] == b[0]), a[1] - (a[1] == b[0])))
    allowed = {
        "<": (LOWEST, b[1] - 1),
        "<=": (LOWEST, b[1]),
        ">": (b[0] + 1, HIGHEST),
        ">=": (b[0], HIGHEST),
        "==": b,
    }
    return intersection(a, allowed[symbol])
