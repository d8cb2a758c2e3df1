"""The springs of rows in Newton's method.

A contact's bound is its friction cone. By itself that would lift a slipping contact by friction
times slip, so each is let sink by as much, which gives Coulomb's law (de Saxcé). That is iterated.
"""

import warp as wp

from swarp._core.fields import Sim, real
from swarp._core.intrinsics import unrolled
from swarp._core.maths import clamp, greater
from swarp._physics.solver.rows import Count, Kind, count

SLOWEST, FASTEST = 0.2, 2.0
"""The bounds on the pace at which lifts follow their wanted values."""


def weight_of(self: Sim, e: int, r: int, stiffness: real) -> real:
    """The stiffness of a row's spring in series with its own give. A contact's rows share one."""
    weight = stiffness * self.row_mass[e, self.row_normal[e, r]]
    return weight / (1.0 + weight * self.row_give[e, r])


def spring_force(self: Sim, e: int, r: int, share: real, weight: real) -> real:
    return self.row_impulse[e, r] - weight * (self.row_slack[e, r] + self.row_step[e, r] * share)


def load_springs(self: Sim, e: int, r: int, share: real, stiffness: real) -> None:
    """Note the springs of a joint's row, or of a contact's rows, after a `share` of the step.

    A contact's force is projected onto its cone. A direction that slips then has no weight of its
    own, and leans on the normal's.
    """
    weight, friction = weight_of(self, e, r, stiffness), self.row_friction[e, r]
    force = spring_force(self, e, r, share, weight) - weight * self.row_lift[e, r]
    if friction == 0.0:
        loaded = force > self.row_low[e, r]
        self.row_trial[e, r], self.row_weight[e, r] = force * real(loaded), weight * real(loaded)
        return
    tangents = self.world.dims - 1
    rubs = [spring_force(self, e, r - 1 - k, share, weight) for k in unrolled(tangents)]
    normal = greater(
        force, (force + friction * max([abs(rub) for rub in rubs])) / (1.0 + friction**2)
    )
    if tangents == 2:
        both = force + friction * (abs(rubs[0]) + abs(rubs[1]))
        normal = greater(normal, both / (1.0 + 2.0 * friction**2))
    normal, spread_over = greater(normal, 0.0), 1.0
    for k in unrolled(tangents):
        sticks = abs(rubs[k]) < friction * normal
        lean = 0.0 if sticks else friction * wp.sign(rubs[k])
        self.row_trial[e, r - 1 - k] = rubs[k] if sticks else lean * normal
        self.row_weight[e, r - 1 - k], self.row_lean[e, r - 1 - k] = weight * real(sticks), lean
        spread_over += lean * lean
    self.row_trial[e, r] = normal
    self.row_weight[e, r] = weight / spread_over if normal > 0.0 else 0.0


def load_all_springs(self: Sim, e: int, share: real, stiffness: real) -> None:
    for k in range(count(self, e, Count.ISLAND_ROWS)):
        r = self.island_rows[e, k]
        if self.row_kind[e, r] != Kind.FRICTION:
            load_springs(self, e, r, share, stiffness)


def wanted_lift(self: Sim, e: int, r: int) -> real:
    """How far its cone lifts a slipping contact, and so how far it must be let sink."""
    slip = sum(abs(self.row_slack[e, r - k]) for k in unrolled(1, self.world.dims))
    return self.row_friction[e, r] * slip


def has_friction(self: Sim, e: int, r: int) -> bool:
    return self.row_kind[e, r] == Kind.NORMAL and self.row_friction[e, r] > 0.0


def update_lifts(self: Sim, e: int, pace: real, fastest: real) -> tuple[real, real]:
    """Move each lift toward the one wanted, at Aitken's pace. Returns the error and the pace."""
    rows, worst, along, squared = count(self, e, Count.ISLAND_ROWS), 0.0, 0.0, 0.0
    for k in range(rows):
        r = self.island_rows[e, k]
        if has_friction(self, e, r):
            error, before = wanted_lift(self, e, r) - self.row_lift[e, r], self.row_lift_error[e, r]
            self.row_lift_error[e, r] = error
            if self.row_impulse[e, r] > 0.0 or self.row_slack[e, r] < 0.0:
                worst = greater(worst, abs(error))
                along, squared = along + before * (before - error), squared + (before - error) ** 2
    if along != 0.0:
        pace = clamp(pace * along / squared if along > 0.0 else 0.5, SLOWEST, fastest)
    for k in range(rows):
        r = self.island_rows[e, k]
        if has_friction(self, e, r):
            lift = self.row_lift[e, r] + pace * self.row_lift_error[e, r]
            self.row_lift[e, r] = greater(lift, 0.0)
    return worst, pace


def reset_lifts(self: Sim, e: int) -> None:
    for k in range(count(self, e, Count.ISLAND_ROWS)):
        r = self.island_rows[e, k]
        self.row_lift[e, r], self.row_lift_error[e, r] = 0.0, 0.0
