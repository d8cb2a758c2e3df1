"""An env's lists of rows and of the movers that they hold, and the islands that those form.

A row has an impulse between two bounds. It must open by at least its target, and by exactly that
unless its impulse is at a bound. Each mover's rows are linked in a list.
"""

import enum
from typing import Any

import warp as wp

from swarp._core.fields import Sim, real
from swarp._core.intrinsics import unrolled
from swarp._core.maths import TINY, clamp
from swarp._physics.movers import laws_of, mass_of, opened
from swarp._physics.solver.joints import joint_row
from swarp._physics.solver.parting import is_parting, most_nudge


class Count(enum.IntEnum):
    """The entries of `solver_counts`."""

    ROWS = 0
    MOVERS = 1
    ISLAND_ROWS = 2
    ISLAND_MOVERS = 3
    ROUND = 4
    SHORT = 5  # 1 once a solve has fallen short
    SOFT_STAGES = 6  # how many the island has left


class Kind(enum.IntEnum):
    NORMAL = 0
    FRICTION = 1
    JOINT = 2


def count(self: Sim, e: int, which: Any) -> int:
    return self.solver_counts[e, which]


def append(self: Sim, e: int, which: Any) -> int:
    """Add one to a count, and return what it was."""
    place = self.solver_counts[e, which]
    self.solver_counts[e, which] = place + 1
    return place


def member(self: Sim, e: int, place: int) -> int:
    return self.island_movers[e, place]


def enrol(self: Sim, e: int, a: int) -> None:
    """List a mover, to be searched in this round, unless it is listed."""
    if self.mover_due[e, a] != 0:
        return
    self.mover_queue[e, append(self, e, Count.MOVERS)] = a
    self.mover_due[e, a] = count(self, e, Count.ROUND)
    self.mover_first_row[e, a] = -1
    self.mover_place[e, a] = -1
    self.mover_unsolved[e, a], self.mover_overlaps[e, a] = 0, 0
    laws, target = laws_of(self, e, a)
    self.mover_laws[e, a] = laws
    self.mover_target[e, a] = target
    self.mover_pushed[e, a] = self.mover_free[e, a]


def has_room(self: Sim, e: int, rows: int) -> bool:
    """Whether there is room for more rows. If not, the solve has fallen short."""
    room = count(self, e, Count.ROWS) + rows <= self.row_kind.shape[0]
    if not room:
        self.solver_counts[e, Count.SHORT] = 1
    return room


def add_row(self: Sim, e: int, kind: Any, movers: Any, slopes: Any, source: Any) -> int:
    """List a row of no impulse. `source` is three ints, from which it can be found again."""
    a, b = movers
    r = append(self, e, Count.ROWS)
    self.row_kind[e, r] = kind
    self.row_a[e, r], self.row_b[e, r] = a, b
    self.row_slope_a[e, r], self.row_slope_b[e, r] = slopes
    self.row_s[e, r], self.row_t[e, r], self.row_detail[e, r] = source
    mobility = wp.length_sq(slopes[0]) / mass_of(self.mover_laws[e, a])
    mobility += wp.length_sq(slopes[1]) / mass_of(self.mover_laws[e, b])
    self.row_mass[e, r] = 1.0 / mobility if mobility > 0.0 else 0.0
    self.row_impulse[e, r], self.row_target[e, r], self.row_error[e, r] = 0.0, 0.0, 0.0
    self.row_friction[e, r], self.row_normal[e, r] = 0.0, r
    self.row_next_a[e, r], self.row_next_b[e, r] = (
        self.mover_first_row[e, a],
        self.mover_first_row[e, b],
    )
    self.mover_first_row[e, a], self.mover_first_row[e, b] = r, r
    return r


def next_row(self: Sim, e: int, a: int, r: int) -> int:
    """The row after `r` in a mover's list, or -1."""
    return self.row_next_a[e, r] if self.row_a[e, r] == a else self.row_next_b[e, r]


def is_joint(self: Sim, e: int, r: int) -> bool:
    return self.world.linkage.n_rows > 0 and self.row_kind[e, r] == Kind.JOINT


def ends_of(self: Sim, e: int, r: int) -> tuple[int, int]:
    return self.row_a[e, r], self.row_b[e, r]


def slopes_of(self: Sim, e: int, r: int) -> tuple[Any, Any]:
    return self.row_slope_a[e, r], self.row_slope_b[e, r]


def opening(self: Sim, e: int, r: int, moves: Any) -> real:
    """How far the moves in the field `moves` open a listed row."""
    return opened(e, ends_of(self, e, r), slopes_of(self, e, r), moves)


def given(self: Sim, e: int, r: int) -> real:
    """How far a row gives way under its impulse, while it is a spring."""
    return self.row_give[e, r] * (self.row_impulse[e, r] - self.row_preload[e, r])


def slack_of(self: Sim, e: int, r: int) -> real:
    """How much further than its target the present moves open a row, if they are straight."""
    return opening(self, e, r, self.mover_move) - self.row_target[e, r] + given(self, e, r)


def leaning(self: Sim, e: int, r: int, values: Any) -> Any:
    """A row's entry in the field `values`, plus those of the friction rows that lean on it."""
    total = values[e, r]
    if self.row_kind[e, r] == Kind.NORMAL and self.row_friction[e, r] > 0.0:
        for k in unrolled(1, self.world.dims):
            total += values[e, r - k] * self.row_lean[e, r - k]
    return total


def leaning_slopes(self: Sim, e: int, r: int) -> tuple[Any, Any]:
    return leaning(self, e, r, self.row_slope_a), leaning(self, e, r, self.row_slope_b)


def moved_joint(self: Sim, e: int, r: int) -> tuple[real, real, Any]:
    """The `joint_row` of a listed row, under the present moves."""
    moves = self.mover_move[e, self.row_a[e, r]], self.mover_move[e, self.row_b[e, r]]
    return joint_row(self, e, self.row_detail[e, r], moves)


def spread(self: Sim, e: int, r: int, impulse: real, sums: Any) -> None:
    """Add what a row's `impulse` does to each of its movers to the field `sums`."""
    sums[e, self.row_a[e, r]] += self.row_slope_a[e, r] * impulse
    sums[e, self.row_b[e, r]] += self.row_slope_b[e, r] * impulse


def bounds(self: Sim, e: int, r: int) -> tuple[real, real]:
    """The bounds on a row's impulse. Friction's are its coefficient times its normal's impulse."""
    if self.row_kind[e, r] == Kind.FRICTION:
        most = self.row_friction[e, r] * self.row_impulse[e, self.row_normal[e, r]]
        return -most, most
    return -wp.inf if is_joint(self, e, r) else 0.0, wp.inf


def error_of(self: Sim, e: int, r: int, slack: real) -> real:
    """How many metres a row is from obeying its law."""
    impulse, mass, (low, high) = self.row_impulse[e, r], self.row_mass[e, r], bounds(self, e, r)
    return abs(clamp(-mass * slack, low - impulse, high - impulse)) / (mass + TINY)


def nudge(self: Sim, e: int, r: int, slopes: Any, error: real) -> real:
    """The multiple of its slopes by which a row shifts its movers, to undo some of its error.

    Rows nudge at once, so each takes less where its movers have many, lest they overshoot.
    """
    overlaps = max(
        self.mover_overlaps[e, self.row_a[e, r]], self.mover_overlaps[e, self.row_b[e, r]]
    )
    rivals = max(overlaps, 1 if is_parting(self, e) else 2)
    if self.row_kind[e, r] == Kind.JOINT:
        rivals = max(self.world.linkage.most_rows, 2)
    share = 1.0 / rivals
    most = most_nudge(self, e)
    return -share * clamp(error, -most, most) / (wp.length_sq(slopes[0]) + wp.length_sq(slopes[1]))


def release_island(self: Sim, e: int) -> None:
    """Take back all of the island's impulses."""
    for k in range(count(self, e, Count.ISLAND_ROWS)):
        self.row_impulse[e, self.island_rows[e, k]] = 0.0
    for p in range(count(self, e, Count.ISLAND_MOVERS)):
        a = member(self, e, p)
        self.mover_pushed[e, a] = self.mover_free[e, a]
        self.mover_move[e, a] = self.mover_lone[e, a]


def gather_island(self: Sim, e: int, root: int) -> None:
    """List all that rows connect to a mover, breadth first. Each mover's index is its place."""
    movers, rows, place = 1, 0, 0
    self.island_movers[e, 0] = root
    self.mover_place[e, root] = 0
    while place < movers:
        a, last = member(self, e, place), place
        r = self.mover_first_row[e, a]
        while r >= 0:
            other = self.row_a[e, r] + self.row_b[e, r] - a
            if self.mover_place[e, other] < 0:
                self.mover_place[e, other] = movers
                self.island_movers[e, movers] = other
                movers += 1
            if self.mover_place[e, other] >= place:
                last = max(last, self.mover_place[e, other])
                self.island_rows[e, rows] = r
                rows += 1
            r = next_row(self, e, a, r)
        self.island_last[e, place] = last
        place += 1
    self.solver_counts[e, Count.ISLAND_MOVERS] = movers
    self.solver_counts[e, Count.ISLAND_ROWS] = rows
