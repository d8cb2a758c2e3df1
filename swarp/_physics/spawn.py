"""Drawing starts and goals that overlap nothing."""

from typing import Any

import warp as wp

from swarp._core.errors import Fault
from swarp._core.fields import Sim, real, vec2
from swarp._core.maths import greater, planar, report
from swarp._physics.geometry import body_gap, obstacle_gap
from swarp._physics.obstacle_search import places_near, solid_at
from swarp._physics.random import DRAWS, uniform_box
from swarp._physics.wall_grid import tile_gap

ATTEMPTS = 1000


def sample(self: Sim, e: int, i: int, draw: Any = None, half: Any = None, fits: Any = None) -> vec2:
    """Draw a point uniformly from where in ±`half` the method `fits(e, i, point)` holds.

    The number of the draw may be left out, as in `sample(self, e, i, half, fits)`.
    """
    if fits is None:
        draw, half, fits = None, draw, half
    return _rejection(self, e, i, draw, half, fits)


def _rejection(self: Sim, e: int, i: int, draw: Any, half: Any, fits: Any, *more: Any) -> vec2:
    point = vec2(0.0)
    for attempt in range(ATTEMPTS):
        number = None if draw is None else draw + attempt * DRAWS
        point = uniform_box(self, e, half, i=i, draw=number)
        if fits(e, i, point, *more):
            return point
    report(self, e, Fault.SPAWN)
    return point


def scatter(self: Sim, e: int, points: Any, half: Any, distance: real, draw: Any = None) -> None:
    """Draw a field's `points` in turn, each within ±`half` and `distance` from those before."""
    for k in range(points.shape[0]):
        points[e, k] = _rejection(self, e, k, draw, half, _is_apart, points, distance)


def _is_apart(e: int, k: int, p: vec2, points: Any, distance: real) -> bool:
    return apart(points, e, k, p, distance)


def apart(
    points: Any,
    e: int,
    count: int,
    p: vec2,
    distance: real,
    radii: Any = None,
    skip: Any = None,
    square: Any = False,
) -> bool:
    """Whether `p` is `distance` or more from the first `count` entries of the field `points`.

    With a field of `radii`, distances are to the discs' edges. The entry `skip` does not count.
    If `square`, a distance is the larger of those along x and y.
    """
    return clear_of_all(points, radii, e, 0, count, p, distance, skip, square)


def clear_of_all(
    points: Any,
    radii: Any,
    e: int,
    first: int,
    stop: int,
    p: vec2,
    distance: real,
    skip: Any,
    square: Any,
) -> bool:
    return all(
        clear_of_one(points, radii, e, j, p, distance, skip, square) for j in range(first, stop)
    )


def clear_of_one(
    points: Any, radii: Any, e: int, j: int, p: vec2, distance: real, skip: Any, square: Any
) -> bool:
    offset = planar(points[e, j]) - p
    least = distance if radii is None else distance + radii[e, j]
    if square:
        clear = greater(abs(offset[0]), abs(offset[1])) >= least
    else:
        clear = wp.dot(offset, offset) >= least * least
    return clear or (skip is not None and j == skip)


def clear_of_shapes(self: Sim, e: int, p: vec2, distance: real) -> bool:
    """Whether `p` is at least `distance` from every obstacle, body and cell of a wall grid."""
    if self.world.wall_grid and tile_gap(self, e, p, distance) < distance:
        return False
    first, stop = places_near(self, p, distance)
    for place in range(first, stop):
        if obstacle_gap(self, e, solid_at(self, place, stop), p) < distance:
            return False
    if self.world.n_bodies == 0:
        return True
    return all(body_gap(self, e, b, p) >= distance for b in range(self.world.n_bodies))
