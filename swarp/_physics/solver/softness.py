"""Chooses among the impulses that rigid friction allows.

Rough contacts may share a load in many ways, and the motion may depend on that. So they are first
solved as stiff springs, which share it in one way. The springs are then preloaded with what they
carry, and at last made rigid. Each stage starts from the last, and so keeps its shares.
"""

from swarp._core.fields import Sim, real
from swarp._core.intrinsics import epsilon
from swarp._core.maths import TINY
from swarp._physics.solver.rows import Count, count, given

SOFT_STAGES = 2


def usual_softness() -> real:
    """A spring's compliance, over that of its masses. A solve's tolerance must not hide it."""
    return 1e-5 + 1e4 * epsilon()


def soften(self: Sim, e: int, softness: real) -> None:
    """Make the island's rough contacts springs without a preload. A lone one needs no choice."""
    rows, stages = count(self, e, Count.ISLAND_ROWS), 0
    for k in range(rows):
        r = self.island_rows[e, k]
        self.row_give[e, r], self.row_preload[e, r] = 0.0, 0.0
        if self.row_friction[e, r] > 0.0 and rows > self.world.dims:
            self.row_give[e, r] = softness / (self.row_mass[e, self.row_normal[e, r]] + TINY)
            stages = SOFT_STAGES
    self.solver_counts[e, Count.SOFT_STAGES] = stages


def harden(self: Sim, e: int, tolerance: real) -> bool:
    """Go on to the next stage, if a spring gives by over `tolerance`. Returns whether one did."""
    rows, stages = count(self, e, Count.ISLAND_ROWS), count(self, e, Count.SOFT_STAGES)
    if stages == 0:
        return False
    if not any(abs(given(self, e, self.island_rows[e, k])) > tolerance for k in range(rows)):
        return False
    self.solver_counts[e, Count.SOFT_STAGES] = stages - 1
    for k in range(rows):
        r = self.island_rows[e, k]
        self.row_preload[e, r] = self.row_impulse[e, r]
        self.row_give[e, r] *= real(stages > 1)
    return True
