"""Projected Gauss-Seidel: it settles most islands in a few sweeps, and gives the rest a start."""

from typing import Any

import warp as wp

from swarp._core.fields import Sim, real
from swarp._core.maths import TINY, clamp, greater, lesser
from swarp._physics.movers import after_brake, after_hold, mass_of
from swarp._physics.solver.rows import Count, Kind, count, grip, member, note_own_impulses, opening

SWEEPS = 24

SLOW = 0.8
"""Sweeps end once one leaves more than this share of the error before it."""


OVERSHOOT = 1.15
"""Where three rows or more share the load, each is given this many times what it asks for."""

HEAVIEST = 3.0
"""Holds are taken to make a row at most this many times as hard to open as its masses do."""


def push(self: Sim, e: int, a: int, impulse: Any) -> None:
    """Give a mover one more impulse, and find its move under its own laws.

    `mover_pushed` is its move under its inertia and its rows alone.
    """
    laws = self.mover_laws[e, a]
    pushed = self.mover_pushed[e, a] + impulse * (1.0 / mass_of(laws))
    held, _share = after_hold(self, pushed, laws, self.mover_target[e, a])
    self.mover_pushed[e, a] = pushed
    self.mover_move[e, a] = after_brake(self, held, laws)


def mobility(self: Sim, e: int, a: int, slope: Any) -> real:
    """How far a unit impulse along `slope` moves a mover that way, with its hold as it now is."""
    laws, pushed, target = self.mover_laws[e, a], self.mover_pushed[e, a], self.mover_target[e, a]
    slip, (_held, share) = pushed - target, after_hold(self, pushed, laws, target)
    along = wp.dot(slope, slip) ** 2 / (wp.dot(slip, slip) + TINY) if share < 1.0 else 0.0
    return (wp.dot(slope, slope) * (1.0 - share) + along * share) / mass_of(laws)


def weigh_row(self: Sim, e: int, r: int, pace: real) -> None:
    """Note the impulse that now opens a row by `pace` metres."""
    first = mobility(self, e, self.row_a[e, r], self.row_slope_a[e, r])
    second = mobility(self, e, self.row_b[e, r], self.row_slope_b[e, r])
    self.row_weight[e, r] = lesser(pace / (first + second + TINY), HEAVIEST * self.row_mass[e, r])


def relax_row(self: Sim, e: int, r: int, least: real) -> real:
    """Give a row the impulse that it asks for, if its error is over `least`. Returns that error."""
    if self.row_kind[e, r] == Kind.FRICTION:
        most = grip(self, e, r)
        self.row_low[e, r], self.row_high[e, r] = -most, most
    slack = opening(self, e, r, self.mover_move) - self.row_target[e, r]
    old, low, high = self.row_impulse[e, r], self.row_low[e, r], self.row_high[e, r]
    mass = self.row_mass[e, r]
    error = abs(clamp(old - mass * slack, low, high) - old)
    if not error > least * mass:
        return 0.0
    new = clamp(old - self.row_weight[e, r] * slack, low, high)
    self.row_impulse[e, r] = new
    push(self, e, self.row_a[e, r], self.row_slope_a[e, r] * (new - old))
    push(self, e, self.row_b[e, r], self.row_slope_b[e, r] * (new - old))
    return error / mass


def sweep_rows(self: Sim, e: int, tolerance: real) -> bool:
    rows, before = count(self, e, Count.ISLAND_ROWS), wp.inf
    for k in range(rows):
        r = self.island_rows[e, k]
        if self.world.joints and self.row_kind[e, r] == Kind.JOINT:
            return False
        self.row_weight[e, r] = self.row_mass[e, r]
    for sweep in range(SWEEPS):
        if sweep in (1, 2):
            for k in range(rows):
                weigh_row(self, e, self.island_rows[e, k], OVERSHOOT if rows > 2 else 1.0)
        worst = 0.0
        for k in range(rows):
            worst = greater(worst, relax_row(self, e, self.island_rows[e, k], 0.25 * tolerance))
        if worst <= tolerance:
            return True
        if sweep > 2 and worst > SLOW * before:
            return False
        before = worst
    return False


def relax(self: Sim, e: int, tolerance: real) -> bool:
    """Sweep the island's rows, and note its movers' own impulses. Returns if it is solved."""
    solved = sweep_rows(self, e, tolerance)
    for p in range(count(self, e, Count.ISLAND_MOVERS)):
        a = member(self, e, p)
        note_own_impulses(self, e, a)
        # The brake can be taken after the hold only if the hold's target is rest.
        braked = wp.length_sq(self.mover_brake[e, a]) > 0.0
        solved = solved and not (braked and wp.length_sq(self.mover_target[e, a]) > 0.0)
    return solved
