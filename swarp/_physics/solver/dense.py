"""Solves a small island's active rows, by Gauss-Jordan elimination on a dense tableau.

A column has one entry for each of the island's rows, and is worked on in chunks that fill a vector
register. Column 0 holds the slacks. Each other says how an active row's impulse opens all rows.
"""

from typing import Any

from swarp._core.fields import Sim, real
from swarp._core.intrinsics import epsilon, unrolled, vector
from swarp._physics.solver.rows import Count, count, slopes_of

CHUNK = 8

MOST_ROWS = 64
"""The most rows of an island that is solved directly."""

LEAST_PIVOT = 100.0
"""In roundings. A row that depends on others has this pivot, and so takes a very long step."""


def is_last(self: Sim, e: int, chunk: int) -> bool:
    """Whether a chunk holds the island's last row.

    Loops over chunks end by this, since LLVM would vectorise a counted one again, at a loss.
    """
    return (chunk + 1) * CHUNK >= count(self, e, Count.ISLAND_ROWS)


def most_chunks(self: Sim) -> int:
    return self.dense_tableau.shape[1] // CHUNK


def load(e: int, columns: Any, j: int, chunk: int) -> Any:
    return vector([columns[e, j, chunk * CHUNK + k] for k in unrolled(CHUNK)])


def store(e: int, columns: Any, j: int, chunk: int, values: Any) -> None:
    for k in unrolled(CHUNK):
        columns[e, j, chunk * CHUNK + k] = values[k]


def first_slope(self: Sim, e: int, a: int) -> int:
    """The first of a mover's columns in `dense_slopes`, which has one for each number of a move."""
    return self.mover_place[e, a] * self.world.freedoms


def set_slopes(self: Sim, e: int, k: int, slopes: Any) -> None:
    """Note how the moves open the island's row `k`."""
    r = self.island_rows[e, k]
    a, b = self.row_a[e, r], self.row_b[e, r]
    for axis in unrolled(self.world.freedoms):
        self.dense_slopes[e, first_slope(self, e, a) + axis, k] = slopes[0][axis]
        both = slopes[1][axis] + slopes[0][axis] * real(a == b)
        self.dense_slopes[e, first_slope(self, e, b) + axis, k] = both


def lay_out(self: Sim, e: int) -> None:
    zeros = vector([0.0 for _ in unrolled(CHUNK)])
    for chunk in range(most_chunks(self)):
        store(e, self.dense_tableau, 0, chunk, zeros)
        for p in range(count(self, e, Count.ISLAND_MOVERS)):
            for axis in unrolled(self.world.freedoms):
                store(e, self.dense_slopes, p * self.world.freedoms + axis, chunk, zeros)
        if is_last(self, e, chunk):
            break
    for k in range(count(self, e, Count.ISLAND_ROWS)):
        set_slopes(self, e, k, slopes_of(self, e, self.island_rows[e, k]))


def set_column(self: Sim, e: int, j: int, k: int, moves: Any) -> None:
    """Give column `j` to the island's row `k`, whose impulse gives its two movers these `moves`."""
    r = self.island_rows[e, k]
    firsts = first_slope(self, e, self.row_a[e, r]), first_slope(self, e, self.row_b[e, r])
    self.dense_row[e, j] = k
    for chunk in range(most_chunks(self)):
        terms = [
            load(e, self.dense_slopes, firsts[side] + axis, chunk) * moves[side][axis]
            for side in unrolled(2)
            for axis in unrolled(self.world.freedoms)
        ]
        store(e, self.dense_tableau, j, chunk, sum(terms[1:], terms[0]))
        if is_last(self, e, chunk):
            break


def eliminate(self: Sim, e: int, active: int, rounding: real) -> bool:
    """Take the multiples of the `active` columns from column 0 that leave their rows no slack.

    Column 0 then holds those multiples in the active rows, and the slack that is left in the rest.
    Returns whether the determinant is negative, as slipping friction can make it. A row that
    depends on others, and whose slack is within `rounding`, hardly changes its impulse.
    """
    tableau, least, negative = self.dense_tableau, LEAST_PIVOT * epsilon(), False
    for p in range(active, 0, -1):
        k = self.dense_row[e, p]
        pivot = tableau[e, p, k]
        if not abs(pivot) > least:
            pivot = least if abs(tableau[e, 0, k]) > rounding else 1.0
        negative = negative != (pivot < 0.0)
        tableau[e, p, k], inverse = pivot - 1.0, 1.0 / pivot  # so that row k keeps the multiple
        for j in range(p):
            multiple = tableau[e, j, k] * inverse
            for chunk in range(most_chunks(self)):
                rest = load(e, tableau, j, chunk) - load(e, tableau, p, chunk) * multiple
                store(e, tableau, j, chunk, rest)
                if is_last(self, e, chunk):
                    break
    return negative
