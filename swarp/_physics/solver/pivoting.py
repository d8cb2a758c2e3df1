"""Solves a small island directly, by Newton's method on its rows' impulses.

Each row has a trial impulse, `row_trial`, which its bounds cut off. A row within its bounds is
active, and must have no slack. In any other, the part that is cut off stands for the slack
(Robinson's normal map). Each step solves for the active rows, and goes just past the first kink,
where a row or a hold changes sides (Katzenelson's path).
"""

import warp as wp

from swarp._core.fields import Sim, real
from swarp._core.maths import TINY, clamp, greater, lesser
from swarp._physics.movers import hold_of, masked, mass_of, no_move
from swarp._physics.solver import dense
from swarp._physics.solver.relaxation import follow, push, response
from swarp._physics.solver.rows import (
    Count,
    Kind,
    bounds,
    count,
    error_of,
    is_joint,
    leaning_slopes,
    member,
    moved_joint,
    slack_of,
    spread,
)
from swarp._physics.solver.softness import harden

STEPS = 12
"""A solve is given up after this many steps, and one more for each row."""

PAST = 0.02
"""A step goes past a row's kink by this share of the way there, and of the island's moves."""

PAST_HOLD = 1.01
"""A step may ask this many times its greatest impulse of a hold that was not slipping."""

WILD = 1e3
"""It is also given up at a step of this many times the moves, whose rounding would spoil them."""

BACKWARD = -1e3
"""A negative determinant turns the path back. A step is then this many of Newton's."""

TOUCHING = 1e-3
"""A contact starts active if its slack is under this share of the island's moves."""


def measure(self: Sim, e: int) -> real:
    """Put the rows' slacks in the tableau. Returns the worst error."""
    worst = 0.0
    for k in range(count(self, e, Count.ISLAND_ROWS)):
        r = self.island_rows[e, k]
        if is_joint(self, e, r):
            _error, slack, slopes = moved_joint(self, e, r)
            dense.set_slopes(self, e, k, slopes)
        else:
            slack = slack_of(self, e, r)
        self.dense_tableau[e, 0, k] = slack
        worst = greater(error_of(self, e, r, slack), worst)
    return worst


def is_active(self: Sim, e: int, r: int) -> bool:
    low, high = bounds(self, e, r)
    return low < self.row_trial[e, r] < high


def try_impulse(self: Sim, e: int, r: int, trial: real) -> None:
    self.row_trial[e, r] = trial
    push(self, e, r, clamp(trial, *bounds(self, e, r)))


def advance(self: Sim, e: int, share: real) -> None:
    for k in range(count(self, e, Count.ISLAND_ROWS)):
        r = self.island_rows[e, k]
        try_impulse(self, e, r, self.row_trial[e, r] + share * self.row_step[e, r])


def guess(self: Sim, e: int, scale: real) -> None:
    """Start each row at the impulse that it would ask for by itself."""
    for k in range(count(self, e, Count.ISLAND_ROWS)):
        r = self.island_rows[e, k]
        slack, impulse = slack_of(self, e, r), self.row_impulse[e, r]
        if self.row_kind[e, r] == Kind.NORMAL and impulse == 0.0:
            slack -= TOUCHING * scale
        try_impulse(self, e, r, impulse - self.row_mass[e, r] * slack)


def solve_active_rows(self: Sim, e: int, tolerance: real) -> bool:
    """A friction row that slips follows the impulse of its normal, and so leans on that."""
    active = 0
    for k in range(count(self, e, Count.ISLAND_ROWS) - 1, -1, -1):
        r = self.island_rows[e, k]
        self.row_lean[e, r] = 0.0
        if is_active(self, e, r):
            active += 1
            slopes, mass = leaning_slopes(self, e, r), self.row_mass[e, r]
            first = response(self, e, self.row_a[e, r], slopes[0] * mass)
            second = response(self, e, self.row_b[e, r], slopes[1] * mass)
            dense.set_column(self, e, active, k, (first, second))
            self.dense_tableau[e, active, k] += self.row_give[e, r] * mass
        elif self.row_kind[e, r] == Kind.FRICTION:
            self.row_lean[e, r] = self.row_friction[e, r] * wp.sign(self.row_trial[e, r])
    return dense.eliminate(self, e, active, 0.25 * tolerance)


def to_zero(value: real, step: real, share: real) -> real:
    """The share of its `step` at which a value changes sign, or else `share` if that is less."""
    return -value / step if (value > 0.0) != (value + share * step > 0.0) else share


def find_steps(self: Sim, e: int, scale: real, pace: real) -> tuple[real, real]:
    """Note the trials' steps, and the movers' impulses.

    Returns the share of them that the rows allow, and their size in metres.
    """
    share, size = 1.0, 0.0
    for k in range(count(self, e, Count.ISLAND_ROWS)):
        r = self.island_rows[e, k]
        trial, normal = self.row_trial[e, r], self.row_normal[e, r]
        step = -pace * self.row_mass[e, r] * self.dense_tableau[e, 0, k]
        rubs = self.row_kind[e, r] == Kind.FRICTION and self.row_trial[e, normal] > 0.0
        if is_active(self, e, r):
            spread(self, e, r, step, self.mover_step)
            size += abs(pace * self.dense_tableau[e, 0, k])
        else:
            step += pace * (self.row_impulse[e, r] - trial)
            if rubs:
                leaned = self.row_lean[e, r] * self.row_step[e, normal]
                spread(self, e, r, leaned, self.mover_step)
                step += leaned
        self.row_step[e, r] = step
        if rubs:
            grip = self.row_friction[e, r] * self.row_trial[e, normal]
            gain = self.row_friction[e, r] * self.row_step[e, normal]
            share = to_zero(grip - trial, gain - step, share)
            share = to_zero(grip + trial, gain + step, share)
        elif self.row_kind[e, r] == Kind.NORMAL:
            share = to_zero(trial, step, share)
    return lesser(share + PAST * (share + scale / (size + scale)), 1.0), size


def within_hold(self: Sim, e: int, a: int, share: real) -> real:
    """The share of the step at which a mover's hold starts to slip, or else `share`."""
    if self.mover_held[e, a] < 1.0:
        return share
    laws = self.mover_laws[e, a]
    most, turns = hold_of(laws)
    held = masked(self, self.mover_pushed[e, a] - self.mover_target[e, a], turns) * mass_of(laws)
    step = masked(self, self.mover_step[e, a], turns)
    squared, along = wp.dot(step, step) + TINY * TINY, wp.dot(step, held)
    room = greater((PAST_HOLD * most) ** 2 - wp.dot(held, held), 0.0)
    return lesser(share, (wp.sqrt(along * along + squared * room) - along) / squared)


def pivot(self: Sim, e: int, scale: real, tolerance: real) -> bool:
    """Solve the island, whose moves are of the size `scale`. Returns whether that worked."""
    movers = count(self, e, Count.ISLAND_MOVERS)
    dense.lay_out(self, e)
    guess(self, e, scale)
    for _step in range(STEPS + count(self, e, Count.ISLAND_ROWS)):
        for p in range(movers):
            follow(self, e, member(self, e, p))
            self.mover_step[e, member(self, e, p)] = no_move(self)
        while measure(self, e) <= tolerance:
            if not harden(self, e, tolerance):
                return True
        pace = BACKWARD if solve_active_rows(self, e, tolerance) else 1.0
        share, size = find_steps(self, e, scale, pace)
        for p in range(movers):
            share = within_hold(self, e, member(self, e, p), share)
        if not share * size < WILD * scale:
            return False
        advance(self, e, share)
    return False
