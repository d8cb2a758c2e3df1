"""Keeps rebounds from adding energy.

Newton's law of impact can do so under friction, or where a rebound pinches a third thing. It can
also ask for more room than there is. An island's rebounds are then weakened, and it is solved anew.
"""

from swarp._core.fields import Sim, real
from swarp._physics.solver import contacts
from swarp._physics.solver.rows import Count, Kind, count, opening, release_island, slopes_of

ATTEMPTS = 6
"""The first takes the whole of each rebound, and the last takes none."""

ROUNDING = 1e-4
"""Work is no gain if it is under this share of the impulses times the longest move."""


def is_rebound(self: Sim, e: int, r: int) -> bool:
    return self.row_kind[e, r] == Kind.NORMAL and self.row_target[e, r] > 0.0


def gains_energy(self: Sim, e: int, scale: real) -> bool:
    """Whether the island's contacts do work, at the mean of their speeds before and after."""
    work, impulses = 0.0, 0.0
    for k in range(count(self, e, Count.ISLAND_ROWS)):
        r = self.island_rows[e, k]
        if self.row_kind[e, r] != Kind.JOINT:
            opened = opening(self, e, r, self.mover_prior) + opening(self, e, r, self.mover_move)
            work += self.row_impulse[e, r] * opened
            impulses += abs(self.row_impulse[e, r])
    return work > ROUNDING * impulses * scale


def weaken(self: Sim, e: int, solved: bool, scale: real) -> bool:
    """Weaken the island's rebounds if they are too strong. Returns whether it did."""
    rows = count(self, e, Count.ISLAND_ROWS)
    if not any(is_rebound(self, e, self.island_rows[e, k]) for k in range(rows)):
        return False
    if solved and not gains_energy(self, e, scale):
        return False
    for k in range(rows):
        r = self.island_rows[e, k]
        if is_rebound(self, e, r):
            share = self.row_bounce[e, r] - 1.0 / (ATTEMPTS - 1)
            share = share if share > 0.5 / ATTEMPTS else 0.0
            s, t = self.row_s[e, r], self.row_t[e, r]
            slopes, gap = slopes_of(self, e, r), self.row_gap[e, r]
            self.row_bounce[e, r] = share
            self.row_target[e, r] = contacts.least_opening(self, e, s, t, slopes, gap, share)
    release_island(self, e)
    return True
