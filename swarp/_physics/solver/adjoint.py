"""The solver's gradient, by the implicit function theorem. No iteration is taped.

`reverse` solves again, and then solves the transpose of the conditions that hold at the solution.
That gives each mover a dual move, and each row, hold and brake a dual. The gradient is then that of
the conditions weighted by those, which is the virtual work in `row_work` and `mover_work`.
"""

from typing import Any

import warp as wp

from swarp._core.fields import Discrete, Sim, real
from swarp._core.intrinsics import epsilon, seed_gradient
from swarp._core.maths import TINY, greater, lesser
from swarp._physics.colliders import friction_between
from swarp._physics.movers import (
    along_ball,
    brake_of,
    hold_of,
    laws_of,
    masked,
    mass_of,
    no_move,
    opened,
)
from swarp._physics.solver import contacts, linear, newton
from swarp._physics.solver.joints import joint_row
from swarp._physics.solver.parting import is_parting
from swarp._physics.solver.rows import (
    Count,
    Kind,
    count,
    ends_of,
    gather_island,
    is_joint,
    member,
    moved_joint,
    nudge,
    opening,
    slopes_of,
)
from swarp._physics.solver.softness import soften
from swarp._physics.solver.solve import find_moves, island_scale, settle

ITERATIONS = 200

ROUNDINGS = 50.0
"""The tolerance of the moves and of their duals, in roundings of the largest."""

DAMPED_FROM = 20
"""The iteration from which rows' duals advance at half pace, since friction can make them swing."""

RELEASES = 16
"""The most rows of an island that are released, one by one, for its duals to exist."""


def stiffness() -> real:
    return lesser(0.1 * newton.stiffest(), 1e6)


def settled_terms(self: Sim, e: int, a: int) -> Any:
    """The arguments of a mover's curvature at the solution.

    A soft spring tells whether its hold slips and its brake acts. A stiff one magnifies errors.
    """
    move = self.mover_solved[e, a]
    _hold, _brake, soft = newton.own_terms(self, e, a, move, 1.0)
    _hold, _brake, (laws, weight, hold, brake) = newton.own_terms(self, e, a, move, stiffness())
    idle = 1.0, no_move(self)
    return laws, weight, hold if soft[2][0] < 1.0 else idle, brake if soft[3][0] < 1.0 else idle


def own_duals(self: Sim, e: int, a: int, terms: Any) -> tuple[Any, Any]:
    """The parts of the duals of a mover's hold and brake that their springs resist."""
    laws, _weight, hold, brake = terms
    held = along_ball(self, self.dual_hold[e, a], hold, hold_of(laws)[1])
    dual, third = self.dual_brake[e, a], brake_of(laws)[1]
    unbraked = along_ball(self, dual, brake, third)
    return held, masked(self, dual, third) - unbraked


def pull(self: Sim, e: int, r: int) -> real:
    """A row's impulse at the solution, which its slack takes past a bound that it is at."""
    return self.row_impulse[e, r] - self.row_mass[e, r] * self.row_slack[e, r]


def slip_sign(self: Sim, e: int, r: int) -> real:
    """For a friction row, 0 if it sticks or is released, and else the sign of its impulse."""
    slips = self.row_weight[e, r] == 0.0 and self.row_low[e, r] < self.row_high[e, r]
    return wp.sign(pull(self, e, r)) if slips else 0.0


def dual_error(self: Sim, e: int, r: int) -> real:
    """What is to vanish in a row whose spring acts.

    That is `row_step`, how far the dual moves and the seeds open it, and what its slipping friction
    passes to it. A normal's friction is listed just before it.
    """
    error = self.row_step[e, r]
    for f in range(max(r - self.world.dims + 1, 0), r):
        if self.row_kind[e, f] == Kind.FRICTION and self.row_normal[e, f] == r:
            error += self.row_friction[e, f] * slip_sign(self, e, f) * self.row_step[e, f]
    return error if self.row_weight[e, r] > 0.0 else 0.0


def begin_duals(self: Sim, e: int) -> real:
    """Factor the island's matrix at the solution. Returns the size of the duals to expect."""
    scale = 0.0
    for p in range(count(self, e, Count.ISLAND_MOVERS)):
        a = member(self, e, p)
        newton.store_curvature(self, e, a, settled_terms(self, e, a))
        for duals in (self.dual_move, self.dual_hold, self.dual_brake):
            duals[e, a] = no_move(self)
        seed = wp.length(self.seed_move[e, a]) / mass_of(self.mover_laws[e, a])
        scale = greater(scale, seed + wp.length(self.seed_pressure[e, a]))
    for k in range(count(self, e, Count.ISLAND_ROWS)):
        r = self.island_rows[e, k]
        is_active = self.row_low[e, r] < pull(self, e, r) < self.row_high[e, r]
        self.row_weight[e, r] = stiffness() * self.row_mass[e, r] * real(is_active)
        is_contact = self.row_kind[e, r] != Kind.JOINT
        self.row_step[e, r] = opening(self, e, r, self.seed_pressure) if is_contact else 0.0
        self.dual_row[e, r] = 0.0
    linear.factor(self, e)
    return scale


def advance_duals(self: Sim, e: int, pace: real) -> None:
    """Take one step of the method of multipliers, at a `pace` for rows, and find the residual."""
    for p in range(count(self, e, Count.ISLAND_MOVERS)):
        a = member(self, e, p)
        terms, dual = settled_terms(self, e, a), self.dual_move[e, a]
        held, braked = own_duals(self, e, a, terms)
        self.dual_hold[e, a], self.dual_brake[e, a] = held + dual, braked + dual
        held, braked = own_duals(self, e, a, terms)
        inertial = self.seed_move[e, a] - dual * mass_of(terms[0])
        self.mover_residual[e, a] = inertial - (held + braked) * terms[1]
    for k in range(count(self, e, Count.ISLAND_ROWS)):
        r = self.island_rows[e, k]
        self.dual_row[e, r] += pace * dual_error(self, e, r)
        slopes = slopes_of(self, e, r)
        if is_joint(self, e, r):
            slopes = moved_joint(self, e, r)[2]
        force = self.row_weight[e, r] * self.dual_row[e, r]
        self.mover_residual[e, self.row_a[e, r]] -= slopes[0] * force
        self.mover_residual[e, self.row_b[e, r]] -= slopes[1] * force


def iterate_duals(self: Sim, e: int, tolerance: real) -> None:
    for iteration in range(ITERATIONS):
        advance_duals(self, e, 1.0 if iteration < DAMPED_FROM else 0.5)
        size = linear.solve_linear(self, e)
        for p in range(count(self, e, Count.ISLAND_MOVERS)):
            a = member(self, e, p)
            step = self.mover_step[e, a]
            self.dual_move[e, a] += step
            self.dual_hold[e, a] += step
            self.dual_brake[e, a] += step
        for k in range(count(self, e, Count.ISLAND_ROWS)):
            r = self.island_rows[e, k]
            step = opening(self, e, r, self.mover_step)
            self.row_step[e, r] += step
            self.dual_row[e, r] += step * real(self.row_weight[e, r] > 0.0)
        if not size > tolerance:
            return


def row_to_release(self: Sim, e: int, tolerance: real) -> int:
    """Of the rows that have an error, that of least impulse, with friction first. Or else -1."""
    found, least = -1, wp.inf
    for k in range(count(self, e, Count.ISLAND_ROWS)):
        r = self.island_rows[e, k]
        size = abs(self.row_impulse[e, r])
        rank = -1.0 / (size + TINY) if self.row_kind[e, r] == Kind.FRICTION else size
        if abs(dual_error(self, e, r)) > tolerance and rank < least:
            found, least = r, rank
    return found


def solve_duals(self: Sim, e: int) -> None:
    """Find the island's duals.

    Redundant rows leave impulses undetermined, and the duals of what depends on those grow without
    bound. One such row is then released: its impulse counts as a constant.
    """
    linear.lay_out(self, e)
    newton.measure_slack(self, e)
    for _release in range(RELEASES):
        scale = begin_duals(self, e)
        iterate_duals(self, e, ROUNDINGS * epsilon() * scale)
        r = row_to_release(self, e, 10.0 * wp.sqrt(epsilon()) * scale)
        if r < 0:
            return
        self.row_low[e, r], self.row_high[e, r] = self.row_impulse[e, r], self.row_impulse[e, r]


def refine(self: Sim, e: int) -> None:
    """Solve the island more finely. Near a kink, the gradient magnifies an error in the moves."""
    scale = island_scale(self, e)
    tolerance = ROUNDINGS * epsilon() * scale
    soften(self, e, 0.0)
    if is_parting(self, e) or settle(self, e, scale, tolerance):
        newton.note_own_impulses(self, e)
    else:
        newton.newton(self, e, scale, tolerance)
    for p in range(count(self, e, Count.ISLAND_MOVERS)):
        a = member(self, e, p)
        self.mover_solved[e, a] = self.mover_move[e, a]


def reverse(self: Sim, e: int, i: int) -> None:
    """Find the duals, from the gradients of what `solve` stored."""
    find_moves(self, e)
    solved = real(not is_parting(self, e))
    for k in range(count(self, e, Count.MOVERS)):
        a = self.mover_queue[e, k]
        self.seed_move[e, a] = self.mover_move_gradient[e, a] * solved
        self.mover_move_gradient[e, a] = no_move(self)
        self.seed_nudge[e, a] = self.mover_nudge_gradient[e, a]
        self.seed_pressure[e, a] = self.mover_pressure_gradient[e, a] * solved
    for k in range(count(self, e, Count.MOVERS)):
        if self.mover_place[e, self.mover_queue[e, k]] < 0:
            gather_island(self, e, self.mover_queue[e, k])
            refine(self, e)
            solve_duals(self, e)


def own_weights(self: Sim, e: int, a: int) -> Discrete:
    """The gradients of a mover's target, of its hold's bound and of its brake's."""
    terms = settled_terms(self, e, a)
    _laws, weight, hold, brake = terms
    held, _braked = own_duals(self, e, a, terms)
    braking = -weight * wp.dot(brake[1], self.dual_brake[e, a])
    return held * weight, wp.dot(hold[1], self.dual_hold[e, a]), braking


def mover_work(self: Sim, e: int, a: int) -> None:
    if self.mover_due[e, a] != 0:
        laws, target = laws_of(self, e, a)
        of_target, of_hold, of_brake = own_weights(self, e, a)
        lost = self.mover_free[e, a] - self.mover_solved[e, a]
        inertial = mass_of(laws) * wp.dot(self.dual_move[e, a], lost)
        bounds = of_hold * hold_of(laws)[0] + of_brake * brake_of(laws)[0]
        seed_gradient(inertial + wp.dot(of_target, target) + bounds)


def work_of(self: Sim, e: int, r: int, slopes: Any, slack: real, error: real) -> real:
    """What every kind of row does: its impulse, its condition, and its nudge."""
    work = self.row_impulse[e, r] * opened(e, ends_of(self, e, r), slopes, self.dual_move)
    work -= self.row_weight[e, r] * self.dual_row[e, r] * slack
    if self.row_kind[e, r] != Kind.FRICTION:
        shift = nudge(self, e, r, slopes, error)
        work += shift * opened(e, ends_of(self, e, r), slopes, self.seed_nudge)
    return work


def joint_work(self: Sim, e: int, r: int) -> real:
    k, solved = self.row_detail[e, r], self.mover_solved
    error, _change, slopes = joint_row(self, e, k, (no_move(self), no_move(self)))
    moves = solved[e, self.row_a[e, r]], solved[e, self.row_b[e, r]]
    return work_of(self, e, r, slopes, joint_row(self, e, k, moves)[1], error)


def contact_work(self: Sim, e: int, r: int) -> real:
    s, t, detail = self.row_s[e, r], self.row_t[e, r], self.row_detail[e, r]
    along, first, second, _points = contacts.touch(self, e, s, t)
    spot, rubs = first if detail % 2 == 0 else second, self.row_kind[e, r] == Kind.FRICTION
    if rubs:
        along = contacts.tangent(self, e, s, t, spot, along, detail // 2)
    slopes = contacts.slopes(self, e, s, t, spot, along)
    slack, error = opened(e, ends_of(self, e, r), slopes, self.mover_solved), 0.0
    work = self.row_impulse[e, r] * opened(e, ends_of(self, e, r), slopes, self.seed_pressure)
    if rubs:
        bound = friction_between(self, e, s, t) * self.row_impulse[e, self.row_normal[e, r]]
        work += slip_sign(self, e, r) * self.row_step[e, r] * bound
    else:
        slack -= contacts.least_opening(self, e, s, t, slopes, spot[2], self.row_bounce[e, r])
        error = contacts.overlap(self, e, s, t, spot[2])
    return work + work_of(self, e, r, slopes, slack, error)


def row_work(self: Sim, e: int, r: int) -> None:
    if r < count(self, e, Count.ROWS):
        if is_joint(self, e, r):
            seed_gradient(joint_work(self, e, r))
        elif (
            self.row_impulse[e, r] != 0.0
            or self.row_error[e, r] != 0.0
            or self.row_weight[e, r] > 0.0
        ):
            seed_gradient(contact_work(self, e, r))
