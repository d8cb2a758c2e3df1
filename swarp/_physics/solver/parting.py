"""The pass that ends a step by parting what overlaps. It is a substep in which no time goes by.

A contact takes a turn for a straight move, so a shape with corners may end a substep in another.
The next substep's nudge undoes that, and this pass does so after the last.
"""

from typing import Any

from swarp._core.fields import Sim, real
from swarp._core.intrinsics import unrolled, vector
from swarp._core.maths import clamp
from swarp._physics.broadphase import beyond_wall
from swarp._physics.geometry import part_pose
from swarp._physics.movers import begin_move, no_move, shift_body

NUDGE_SPEED = 2.0
"""The most of an overlap or of a joint's error that a nudge heeds, in metres a second."""

SKIN = 1e-3
"""How many metres a body may be left in the arena's walls."""


def is_parting(self: Sim, e: int) -> bool:
    return self.world.has_corners and self.solver_parting[e]


def most_nudge(self: Sim, e: int) -> real:
    """The pass that ends a step may make up for all of that step."""
    return NUDGE_SPEED * (self.world.dt if is_parting(self, e) else self.world.h)


def set_parting(self: Sim, e: int, i: int, parting: Any) -> None:
    self.solver_parting[e] = parting


def rest(self: Sim, e: int, a: int) -> None:
    begin_move(self, e, a, no_move(self), no_move(self))
    if self.world.bounces:
        self.mover_prior[e, a] = no_move(self)


def rest_agent(self: Sim, e: int, i: int) -> None:
    rest(self, e, i)
    self.agent_braked[e, i] = 0


def rest_body(self: Sim, e: int, b: int) -> None:
    rest(self, e, self.world.n_agents + b)


def nudge_body(self: Sim, e: int, b: int) -> None:
    shift_body(self, e, b, self.mover_nudge[e, self.world.n_agents + b])


def shape_now(self: Sim, e: int, k: int) -> Any:
    """The record of a body's shape after the nudges."""
    return vector(*part_pose(self, e, k), self.part_core[e, k], self.part_rounding[e, k])


def way_back(self: Sim, e: int, b: int, axis: Any, side: Any) -> real:
    parts = range(self.world.first_part[b], self.world.first_part[b + 1])
    deepest = max(beyond_wall(self, shape_now(self, e, k), axis, side) for k in parts)
    return -side * clamp(deepest - SKIN, 0.0, most_nudge(self, e))


def note_way_back(self: Sim, e: int, b: int) -> None:
    """In a jam the nudges may still leave a body in the arena's walls, which have the last word."""
    back = [way_back(self, e, b, k, -1.0) + way_back(self, e, b, k, 1.0) for k in unrolled(2)]
    self.mover_nudge[e, self.world.n_agents + b] = [back, 0.0]
