"""Solves an island's linear system, for `mover_step` from `mover_residual`.

The matrix is each mover's `mover_curvature`, plus each row's `row_weight` times the square of its
slopes. In breadth-first order it is a narrow band of blocks, which is factored from the last place
to the first. An island whose band has no room takes conjugate gradients instead.

A block is a list of its rows.
"""

from typing import Any

import warp as wp

from swarp._core.fields import Sim, real
from swarp._core.intrinsics import unrolled, vector
from swarp._core.maths import greater
from swarp._physics.movers import mass_of, no_move
from swarp._physics.solver.rows import Count, count, leaning_slopes, member

CONJUGATE_STEPS = 500

REDUCTION = 1e-4
"""Conjugate gradients stop at this share of the first residual's square."""


def unit(self: Sim, k: Any) -> Any:
    return vector([real(axis == k) for axis in unrolled(self.world.freedoms)])


def load(self: Sim, e: int, blocks: Any, slot: int) -> Any:
    return [blocks[e, slot, k] for k in unrolled(self.world.freedoms)]


def store(self: Sim, e: int, blocks: Any, slot: int, block: Any) -> None:
    for k in unrolled(self.world.freedoms):
        blocks[e, slot, k] = block[k]


def times(block: Any, v: Any) -> Any:
    return vector([wp.dot(row, v) for row in block])


def transposed_times(block: Any, v: Any) -> Any:
    return sum([block[k] * v[k] for k in unrolled(1, len(block))], block[0] * v[0])


def less_product(block: Any, left: Any, right: Any) -> Any:
    """`block` minus `left` times the transpose of `right`."""
    return [block[k] - times(right, left[k]) for k in unrolled(len(block))]


def inverse_factor(self: Sim, block: Any, least: real) -> Any:
    """The inverse of a block's Cholesky factor. Pivots are known to be over `least`."""
    rows: list[Any] = []
    for k in unrolled(self.world.freedoms):
        row, pivot = unit(self, k), block[k][k]
        for earlier in rows:
            part = wp.dot(earlier, block[k])
            row, pivot = row - earlier * part, pivot - part * part
        rows.append(row * (1.0 / wp.sqrt(greater(pivot, least))))
    return rows


def is_banded(self: Sim, e: int) -> bool:
    """Whether the island's whole band is stored, and not only its diagonal."""
    movers = self.world.n_movers
    if self.island_band.shape[0] >= movers * (movers + 1) // 2:
        return True
    return count(self, e, Count.ISLAND_MOVERS) == 1 or self.island_last[e, 0] > 0


def lay_out(self: Sim, e: int) -> None:
    """Find the slot at which each place's blocks start."""
    movers, slots = count(self, e, Count.ISLAND_MOVERS), 0
    for p in range(movers):
        self.island_start[e, p] = slots
        slots = min(slots + self.island_last[e, p] - p + 1, self.island_band.shape[0] + 1)
    if slots > self.island_band.shape[0]:
        for p in range(movers):
            self.island_start[e, p], self.island_last[e, p] = p, p


def slot_of(self: Sim, e: int, p: int, q: int) -> int:
    return self.island_start[e, p] + q - p


def add_product(self: Sim, e: int, p: int, q: int, left: Any, right: Any) -> None:
    slot = slot_of(self, e, p, q)
    for k in unrolled(self.world.freedoms):
        self.island_band[e, slot, k] += right * left[k]


def assemble(self: Sim, e: int) -> None:
    band, zeros = self.island_band, [no_move(self) for _ in unrolled(self.world.freedoms)]
    for p in range(count(self, e, Count.ISLAND_MOVERS)):
        own = load(self, e, self.mover_curvature, member(self, e, p))
        store(self, e, band, slot_of(self, e, p, p), own)
        for q in range(p + 1, self.island_last[e, p] + 1):
            store(self, e, band, slot_of(self, e, p, q), zeros)
    for k in range(count(self, e, Count.ISLAND_ROWS)):
        r = self.island_rows[e, k]
        weight = self.row_weight[e, r]
        if weight > 0.0:
            p, q = self.mover_place[e, self.row_a[e, r]], self.mover_place[e, self.row_b[e, r]]
            first, second = leaning_slopes(self, e, r)
            if p > q:
                p, q, first, second = q, p, second, first
            add_product(self, e, p, p, first * weight, first)
            add_product(self, e, q, q, second * weight, second)
            if q <= self.island_last[e, p]:
                add_product(self, e, p, q, first * weight, second)


def factor(self: Sim, e: int) -> None:
    """Assemble the band, and replace it by its factor, with the diagonal blocks inverted."""
    assemble(self, e)
    band, movers = self.island_band, count(self, e, Count.ISLAND_MOVERS)
    for p in range(movers - 1, -1, -1):
        last = self.island_last[e, p]
        diagonal = load(self, e, band, slot_of(self, e, p, p))
        for q in range(last, p, -1):
            block = load(self, e, band, slot_of(self, e, p, q))
            for k in range(q + 1, min(last, self.island_last[e, q]) + 1):
                mine = load(self, e, band, slot_of(self, e, p, k))
                block = less_product(block, mine, load(self, e, band, slot_of(self, e, q, k)))
            inverse = load(self, e, band, slot_of(self, e, q, q))
            block = [times(inverse, row) for row in block]
            store(self, e, band, slot_of(self, e, p, q), block)
            diagonal = less_product(diagonal, block, block)
        least = 0.5 * mass_of(self.mover_laws[e, member(self, e, p)])
        store(self, e, band, slot_of(self, e, p, p), inverse_factor(self, diagonal, least))


def substitute(self: Sim, e: int, given: Any, found: Any) -> None:
    """Set the field `found` to the inverse of what was factored times the field `given`."""
    band, movers = self.island_band, count(self, e, Count.ISLAND_MOVERS)
    for p in range(movers - 1, -1, -1):
        rest = given[e, member(self, e, p)]
        for q in range(p + 1, self.island_last[e, p] + 1):
            rest -= times(load(self, e, band, slot_of(self, e, p, q)), found[e, member(self, e, q)])
        found[e, member(self, e, p)] = times(load(self, e, band, slot_of(self, e, p, p)), rest)
    for p in range(movers):
        a = member(self, e, p)
        part = transposed_times(load(self, e, band, slot_of(self, e, p, p)), found[e, a])
        found[e, a] = part
        for q in range(p + 1, self.island_last[e, p] + 1):
            block = load(self, e, band, slot_of(self, e, p, q))
            found[e, member(self, e, q)] -= transposed_times(block, part)


def inner(self: Sim, e: int, left: Any, right: Any) -> real:
    """The dot product of two fields over the island."""
    total = 0.0
    for p in range(count(self, e, Count.ISLAND_MOVERS)):
        total += wp.dot(left[e, member(self, e, p)], right[e, member(self, e, p)])
    return total


def multiply(self: Sim, e: int, given: Any, found: Any) -> None:
    for p in range(count(self, e, Count.ISLAND_MOVERS)):
        a = member(self, e, p)
        found[e, a] = times(load(self, e, self.mover_curvature, a), given[e, a])
    for k in range(count(self, e, Count.ISLAND_ROWS)):
        r = self.island_rows[e, k]
        if self.row_weight[e, r] > 0.0:
            a, b, (first, second) = self.row_a[e, r], self.row_b[e, r], leaning_slopes(self, e, r)
            force = self.row_weight[e, r] * (
                wp.dot(first, given[e, a]) + wp.dot(second, given[e, b])
            )
            found[e, a] += first * force
            found[e, b] += second * force


def conjugate_gradients(self: Sim, e: int) -> None:
    movers = count(self, e, Count.ISLAND_MOVERS)
    rest, heading, image = self.conjugate_rest, self.conjugate_heading, self.conjugate_image
    for p in range(movers):
        a = member(self, e, p)
        rest[e, a] = self.mover_residual[e, a]
        self.mover_step[e, a], heading[e, a] = no_move(self), no_move(self)
    goal, before = 0.0, wp.inf
    for step in range(CONJUGATE_STEPS):
        substitute(self, e, rest, image)
        squared = inner(self, e, rest, image)
        goal = REDUCTION * squared if step == 0 else goal
        if not squared > goal:
            return
        for p in range(movers):
            a = member(self, e, p)
            heading[e, a] = image[e, a] + heading[e, a] * (squared / before)
        multiply(self, e, heading, image)
        length, before = squared / inner(self, e, heading, image), squared
        for p in range(movers):
            a = member(self, e, p)
            self.mover_step[e, a] += heading[e, a] * length
            rest[e, a] -= image[e, a] * length


def solve_linear(self: Sim, e: int) -> real:
    """Find the steps, with the factor in place. Returns the length of the longest."""
    if is_banded(self, e):
        substitute(self, e, self.mover_residual, self.mover_step)
    else:
        conjugate_gradients(self, e)
    longest = 0.0
    for p in range(count(self, e, Count.ISLAND_MOVERS)):
        longest = greater(wp.length_sq(self.mover_step[e, member(self, e, p)]), longest)
    return wp.sqrt(longest)
