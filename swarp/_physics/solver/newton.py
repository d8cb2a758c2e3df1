"""Newton's method on an augmented Lagrangian, for the islands that sweeps do not settle.

Each row, hold and brake is a stiff spring about its last impulse, cut off at its bounds. The moves
minimise the kinetic energy plus that of the springs, which is convex. Then the springs' forces
become the impulses, and joints take their curvature anew.
"""

from typing import Any

import warp as wp

from swarp._core.fields import Sim, real
from swarp._core.intrinsics import epsilon, unrolled
from swarp._core.maths import greater, lesser
from swarp._physics.movers import (
    after_brake,
    after_hold,
    along_ball,
    ball,
    brake_of,
    hold_of,
    masked,
    mass_of,
)
from swarp._physics.solver import linear
from swarp._physics.solver.cones import (
    FASTEST,
    load_all_springs,
    reset_lifts,
    update_lifts,
    weight_of,
)
from swarp._physics.solver.rows import (
    Count,
    Kind,
    bounds,
    count,
    is_joint,
    leaning,
    member,
    moved_joint,
    opening,
    slack_of,
    spread,
)
from swarp._physics.solver.softness import harden

ITERATIONS = 800
"""The most in a solve. An env that has already fallen short in this substep gets far fewer."""

STIFFNESS = 1e3
"""A spring's first stiffness, over the mass that it moves. It grows while progress is slow."""

SEARCH_STEPS = 24

PATIENCE = 100
"""The iterations after which the lifts' fastest pace halves, so that no cycle lasts."""

STALLED = 30.0
"""A solve that has stopped gaining ends once its error is within this many tolerances."""

SETTLED = 1.0
"""The springs have settled once a step leaves a residual of under this share of itself."""


def stiffest() -> real:
    """The stiffness past which rounding would spoil the factor."""
    return lesser(0.01 / epsilon(), 1e9)


def springs_of(self: Sim, e: int, a: int, move: Any, weight: real) -> tuple[Any, Any]:
    """The forces of a mover's hold and brake at `move`, before they are cut off."""
    laws = self.mover_laws[e, a]
    slip = masked(self, move - self.mover_target[e, a], hold_of(laws)[1])
    brake = self.mover_brake[e, a] - masked(self, move, brake_of(laws)[1]) * weight
    return self.mover_hold[e, a] - slip * weight, brake


def curvature_times(self: Sim, terms: Any, x: Any) -> Any:
    """The Hessian of a mover's own terms times `x`."""
    laws, weight, hold, brake = terms
    turns, third = hold_of(laws)[1], brake_of(laws)[1]
    braking = masked(self, x, third) - along_ball(self, x, brake, third)
    return x * mass_of(laws) + (along_ball(self, x, hold, turns) + braking) * weight


def own_terms(self: Sim, e: int, a: int, move: Any, stiffness: real) -> Any:
    """At `move`: the impulses of a mover's hold and brake, and the arguments of its curvature."""
    laws = self.mover_laws[e, a]
    weight = stiffness * mass_of(laws)
    holding, braking = springs_of(self, e, a, move, weight)
    hold, brake = ball(holding, hold_of(laws)[0]), ball(braking, weight * brake_of(laws)[0])
    return holding * hold[0], braking * (1.0 - brake[0]), (laws, weight, hold, brake)


def imbalance(self: Sim, e: int, a: int, move: Any, impulse: Any) -> Any:
    """What is left of `impulse` once it has changed a mover's free move into `move`."""
    return impulse - (move - self.mover_free[e, a]) * mass_of(self.mover_laws[e, a])


def store_curvature(self: Sim, e: int, a: int, terms: Any) -> None:
    for k in unrolled(self.world.freedoms):
        self.mover_curvature[e, a, k] = curvature_times(self, terms, linear.unit(self, k))


def linearise(self: Sim, e: int, stiffness: real, touching: real) -> None:
    """Find the gradient and Hessian. Contacts within `touching` count in it even if unloaded."""
    for p in range(count(self, e, Count.ISLAND_MOVERS)):
        a = member(self, e, p)
        move = self.mover_move[e, a]
        hold, brake, terms = own_terms(self, e, a, move, stiffness)
        self.mover_residual[e, a] = imbalance(self, e, a, move, hold + brake)
        store_curvature(self, e, a, terms)
    load_all_springs(self, e, 0.0, stiffness)
    for k in range(count(self, e, Count.ISLAND_ROWS)):
        r = self.island_rows[e, k]
        if self.row_kind[e, r] == Kind.NORMAL and self.row_slack[e, r] < touching:
            self.row_weight[e, r] = weight_of(self, e, r, stiffness)
        spread(self, e, r, self.row_trial[e, r], self.mover_residual)


def unbalanced(self: Sim, e: int) -> real:
    """The longest move that the residual would cause in a mover by itself."""
    worst = 0.0
    for p in range(count(self, e, Count.ISLAND_MOVERS)):
        a = member(self, e, p)
        worst = greater(
            worst, wp.length(self.mover_residual[e, a]) / mass_of(self.mover_laws[e, a])
        )
    return worst


def descent_at(self: Sim, e: int, share: real, stiffness: real) -> tuple[real, real]:
    """How fast the cost falls along the step, and its curvature, once a `share` of it is taken."""
    descent, curvature = 0.0, 0.0
    for p in range(count(self, e, Count.ISLAND_MOVERS)):
        a = member(self, e, p)
        step = self.mover_step[e, a]
        move = self.mover_move[e, a] + step * share
        hold, brake, terms = own_terms(self, e, a, move, stiffness)
        descent += wp.dot(step, imbalance(self, e, a, move, hold + brake))
        curvature += wp.dot(step, curvature_times(self, terms, step))
    load_all_springs(self, e, share, stiffness)
    for k in range(count(self, e, Count.ISLAND_ROWS)):
        r = self.island_rows[e, k]
        descent += self.row_step[e, r] * self.row_trial[e, r]
        curvature += leaning(self, e, r, self.row_step) ** 2 * self.row_weight[e, r]
    return descent, curvature


def line_search(self: Sim, e: int, stiffness: real) -> real:
    """The share of the step to take."""
    first = linear.inner(self, e, self.mover_step, self.mover_residual)
    share, low, high = 1.0, 0.0, 1.0
    for attempt in range(SEARCH_STEPS):
        descent, curvature = descent_at(self, e, share, stiffness)
        level = not abs(descent) > 0.01 * first
        if level or (attempt == 0 and descent > 0.0):
            return share
        low, high = (share, high) if descent > 0.0 else (low, share)
        share += descent / curvature
        share = share if low < share < high else 0.5 * (low + high)
    return share


def take_step(self: Sim, e: int, share: real) -> None:
    for p in range(count(self, e, Count.ISLAND_MOVERS)):
        a = member(self, e, p)
        self.mover_move[e, a] += self.mover_step[e, a] * share
    for k in range(count(self, e, Count.ISLAND_ROWS)):
        r = self.island_rows[e, k]
        self.row_slack[e, r] += self.row_step[e, r] * share


def update_impulses(self: Sim, e: int, stiffness: real) -> real:
    """Take the springs' forces as the impulses. Returns the most that a spring was stretched."""
    worst = 0.0
    for p in range(count(self, e, Count.ISLAND_MOVERS)):
        a = member(self, e, p)
        move = self.mover_move[e, a]
        hold, brake, terms = own_terms(self, e, a, move, stiffness)
        change = wp.length_sq(hold - self.mover_hold[e, a])
        change += wp.length_sq(brake - self.mover_brake[e, a])
        worst = greater(worst, wp.sqrt(change) / terms[1])
        self.mover_hold[e, a], self.mover_brake[e, a] = hold, brake
        self.mover_pushed[e, a] = move - (hold + brake) / mass_of(terms[0])
    load_all_springs(self, e, 0.0, stiffness)
    for k in range(count(self, e, Count.ISLAND_ROWS)):
        r = self.island_rows[e, k]
        change = self.row_trial[e, r] - self.row_impulse[e, r]
        worst = greater(worst, abs(change) / weight_of(self, e, r, stiffness))
        self.row_slack[e, r] += self.row_give[e, r] * change
        self.row_impulse[e, r] = self.row_trial[e, r]
    return worst


def bend_joints(self: Sim, e: int) -> real:
    """Give joints their true slack, which turning makes other than linear. Returns the change."""
    worst = 0.0
    for k in range(count(self, e, Count.ISLAND_ROWS) if self.world.joints else 0):
        r = self.island_rows[e, k]
        if is_joint(self, e, r):
            slack = moved_joint(self, e, r)[1]
            worst = greater(worst, abs(slack - self.row_slack[e, r]))
            self.row_slack[e, r] = slack
    return worst


def note_own_impulses(self: Sim, e: int) -> None:
    """Find the impulses of the holds and the brakes, from the moves under the rows alone."""
    for p in range(count(self, e, Count.ISLAND_MOVERS)):
        a = member(self, e, p)
        laws, pushed = self.mover_laws[e, a], self.mover_pushed[e, a]
        held, _share = after_hold(self, pushed, laws, self.mover_target[e, a])
        self.mover_hold[e, a] = (held - pushed) * mass_of(laws)
        self.mover_brake[e, a] = (after_brake(self, held, laws) - held) * mass_of(laws)


def measure_slack(self: Sim, e: int) -> None:
    for k in range(count(self, e, Count.ISLAND_ROWS)):
        r = self.island_rows[e, k]
        self.row_slack[e, r] = slack_of(self, e, r)
        self.row_step[e, r], self.row_lean[e, r] = 0.0, 0.0
        self.row_low[e, r], self.row_high[e, r] = bounds(self, e, r)
    bend_joints(self, e)


def newton(self: Sim, e: int, scale: real, tolerance: real) -> real:
    """Solve the island, whose moves are of the size `scale`. Returns the error that is left."""
    linear.lay_out(self, e)
    note_own_impulses(self, e)
    measure_slack(self, e)
    reset_lifts(self, e)
    pace, stiffness, stretch, error = 1.0, STIFFNESS, wp.inf, wp.inf
    best, since = wp.inf, 0
    # A push would otherwise cross only one contact of a resting file in each iteration.
    linearise(self, e, stiffness, 1e-3 * scale)
    for iteration in range(ITERATIONS if count(self, e, Count.SHORT) == 0 else PATIENCE // 2):
        linear.factor(self, e)
        size = linear.solve_linear(self, e)
        for k in range(count(self, e, Count.ISLAND_ROWS)):
            r = self.island_rows[e, k]
            self.row_step[e, r] = opening(self, e, r, self.mover_step)
        share = line_search(self, e, stiffness) if size > tolerance else 1.0
        take_step(self, e, share)
        linearise(self, e, stiffness, -wp.inf)
        if not (size > tolerance and unbalanced(self, e) > SETTLED * size * share):
            before, stretch = stretch, update_impulses(self, e, stiffness)
            rubbing, pace = update_lifts(
                self, e, pace, FASTEST * 0.5 ** min(iteration // PATIENCE, 3)
            )
            lag = greater(rubbing, bend_joints(self, e))
            error = greater(greater(size, stretch), lag)
            if error < 0.5 * best:
                best, since = error, iteration
            stalled = iteration > since + PATIENCE // 2 and error < STALLED * tolerance
            if stalled or (iteration > 0 and not error > tolerance):
                if not harden(self, e, tolerance):
                    return error
                measure_slack(self, e)
                best, stretch = wp.inf, wp.inf
            # Stiffer springs do not hasten the lifts or the joints' curvature.
            elif stretch > 0.1 * greater(before, lag) and stretch > tolerance:
                stiffness = lesser(10.0 * stiffness, stiffest())
            linearise(self, e, stiffness, -wp.inf)
    update_impulses(self, e, stiffness)
    return error
