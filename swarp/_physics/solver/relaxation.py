"""Projected Gauss-Seidel: it settles most islands in a few sweeps, and gives the rest a start."""

import warp as wp

from swarp._core.fields import Sim, real
from swarp._core.maths import clamp, greater
from swarp._physics.movers import mass_of
from swarp._physics.solver.rows import Count, Kind, count, grip, member, opening, push

SWEEPS = 24

SLOW = 0.8
"""Sweeps end once one leaves more than this share of the error before it."""


def relax_row(self: Sim, e: int, r: int) -> real:
    """Give one row the impulse that it asks for. Returns its error, as a move."""
    if self.row_kind[e, r] == Kind.FRICTION:
        most = grip(self, e, r)
        self.row_low[e, r], self.row_high[e, r] = -most, most
    slack = opening(self, e, r, self.mover_move) - self.row_target[e, r]
    old, mass = self.row_impulse[e, r], self.row_mass[e, r]
    new = clamp(old - mass * slack, self.row_low[e, r], self.row_high[e, r])
    if new == old:
        return 0.0
    self.row_impulse[e, r] = new
    a, b = self.row_a[e, r], self.row_b[e, r]
    if a == b:
        push(self, e, a, (self.row_slope_a[e, r] + self.row_slope_b[e, r]) * (new - old))
    else:
        push(self, e, a, self.row_slope_a[e, r] * (new - old))
        push(self, e, b, self.row_slope_b[e, r] * (new - old))
    return abs(new - old) / mass


def is_exact(self: Sim, e: int, a: int, tolerance: real) -> bool:
    """Whether `respond` is right for a mover: not if a brake fights a hold that has a target."""
    braked = (
        wp.length_sq(self.mover_brake[e, a]) > (tolerance * mass_of(self.mover_laws[e, a])) ** 2
    )
    return not braked or wp.length_sq(self.mover_target[e, a]) == 0.0


def relax(self: Sim, e: int, tolerance: real) -> bool:
    """Sweep the island's rows. Returns whether that has solved it."""
    rows, before = count(self, e, Count.ISLAND_ROWS), wp.inf
    for sweep in range(SWEEPS):
        worst = 0.0
        for k in range(rows):
            r = self.island_rows[e, k]
            if self.world.joints and self.row_kind[e, r] == Kind.JOINT:
                return False
            worst = greater(worst, relax_row(self, e, r))
        if worst <= tolerance:
            movers = count(self, e, Count.ISLAND_MOVERS)
            return all(is_exact(self, e, member(self, e, p), tolerance) for p in range(movers))
        if sweep > 2 and worst > SLOW * before:
            return False
        before = worst
    return False
