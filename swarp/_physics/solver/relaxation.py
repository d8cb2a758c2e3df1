"""How movers follow their rows' impulses, and projected Gauss-Seidel, which starts large islands.

`mover_pushed` is a mover's move under its inertia and its rows alone. Its hold and then its brake
turn that into its move, in closed form.
"""

from typing import Any

import warp as wp

from swarp._core.fields import Sim, real
from swarp._core.maths import clamp, greater
from swarp._physics.movers import (
    along_ball,
    ball,
    brake_of,
    hold_of,
    masked,
    mass_of,
    share_within,
)
from swarp._physics.solver.rows import Count, bounds, count, error_of, is_joint, member, slack_of
from swarp._physics.solver.softness import harden

SWEEPS = 24

SLOW = 0.8
"""Sweeps end once one leaves more than this share of the error before it."""


def push(self: Sim, e: int, r: int, impulse: real) -> None:
    """Give a row a new impulse."""
    a, b, change = self.row_a[e, r], self.row_b[e, r], impulse - self.row_impulse[e, r]
    self.row_impulse[e, r] = impulse
    self.mover_pushed[e, a] += self.row_slope_a[e, r] * (change / mass_of(self.mover_laws[e, a]))
    self.mover_pushed[e, b] += self.row_slope_b[e, r] * (change / mass_of(self.mover_laws[e, b]))


def follow(self: Sim, e: int, a: int) -> None:
    """Find a mover's move, the share of its slip that is held, and the share left by its brake."""
    laws, pushed = self.mover_laws[e, a], self.mover_pushed[e, a]
    (most, turns), (longest, third) = hold_of(laws), brake_of(laws)
    slip = masked(self, pushed - self.mover_target[e, a], turns)
    held, outward = ball(slip, most / mass_of(laws))
    move = pushed - slip * held
    limited = masked(self, move, third)
    left = share_within(limited, longest)
    self.mover_held[e, a], self.mover_slip[e, a], self.mover_left[e, a] = held, outward, left
    self.mover_move[e, a] = move - limited * (1.0 - left)


def response(self: Sim, e: int, a: int, impulse: Any) -> Any:
    """The derivative of a mover's move along an `impulse`."""
    laws, hold = self.mover_laws[e, a], (self.mover_held[e, a], self.mover_slip[e, a])
    change = impulse - along_ball(self, impulse, hold, hold_of(laws)[1])
    if self.mover_left[e, a] < 1.0:
        longest, third = brake_of(laws)
        brake = self.mover_left[e, a], masked(self, self.mover_move[e, a], third) * (1.0 / longest)
        change += along_ball(self, change, brake, third) - masked(self, change, third)
    return change * (1.0 / mass_of(laws))


def follows_exactly(self: Sim, e: int) -> bool:
    """Whether the island's moves are right. A brake can follow only a hold whose target is rest."""
    for p in range(count(self, e, Count.ISLAND_MOVERS)):
        a = member(self, e, p)
        pull = self.mover_held[e, a] * wp.length_sq(self.mover_target[e, a])
        if self.mover_left[e, a] < 1.0 and pull > 0.0:
            return False
    return True


def relax_row(self: Sim, e: int, r: int, least: real) -> real:
    """Give a row the impulse that it asks for, if its error is over `least`. Returns that error."""
    slack = slack_of(self, e, r)
    error = error_of(self, e, r, slack)
    if error > least:
        wanted = self.row_impulse[e, r] - self.row_mass[e, r] * slack
        push(self, e, r, clamp(wanted, *bounds(self, e, r)))
        for a in (self.row_a[e, r], self.row_b[e, r]):
            follow(self, e, a)
    return error


def relax(self: Sim, e: int, tolerance: real) -> bool:
    """Sweep the island's rows. Returns whether that solved it."""
    rows, before = count(self, e, Count.ISLAND_ROWS), wp.inf
    if any(is_joint(self, e, self.island_rows[e, k]) for k in range(rows)):
        return False
    for p in range(count(self, e, Count.ISLAND_MOVERS)):
        follow(self, e, member(self, e, p))
    for sweep in range(SWEEPS):
        worst = 0.0
        for k in range(rows):
            worst = greater(worst, relax_row(self, e, self.island_rows[e, k], 0.25 * tolerance))
        if worst <= tolerance:
            return not harden(self, e, tolerance)
        if sweep > 2 and worst > SLOW * before:
            return False
        before = worst
    return False
