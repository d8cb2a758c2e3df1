"""Fixed shapes that lie flush with one another act as one surface.

A shape that slides toward a seam would catch on the corner beyond it. So where a neighbour carries
a face on, the shape is lengthened to pass under the slider.
"""

from typing import Any

import warp as wp

from swarp._core.fields import Sim, real, vec2
from swarp._core.intrinsics import unrolled, vector
from swarp._core.maths import from_frame, greater, to_frame
from swarp._physics.colliders import collide, first_obstacle
from swarp._physics.geometry import obstacle_gap
from swarp._physics.obstacle_search import places_near, solid_at
from swarp._physics.records import (
    axis_of,
    bound_of,
    centre_of,
    core_of,
    is_circle,
    rounding_of,
)
from swarp._physics.wall_grid import column_at, is_blocked, row_at

DEPTH = 1e-4
"""Faces are flush if they are this near, in metres. Probes lie this far under a face."""

SEAM = 1e-3
"""The widest crack, in metres, that is bridged."""


def is_covered(self: Sim, e: int, s: int, t: int, p: vec2) -> bool:
    """Whether `p` is in a fixed shape, other than `t`, that stops the collider `s`."""
    if self.world.wall_grid and is_blocked(self, e, column_at(self, p), row_at(self, p)):
        return True
    first, stop = places_near(self, p, 2.0 * DEPTH)
    for place in range(first, stop):
        m = solid_at(self, place, stop)
        other = first_obstacle(self) + m
        if other != t and obstacle_gap(self, e, m, p) < 2.0 * DEPTH and collide(self, e, s, other):
            return True
    return False


def goes_on(self: Sim, e: int, s: int, t: int, shape: Any, local: vec2, k: Any) -> bool:
    """Whether the face along axis `k` that looks toward the point `local` is carried on to it."""
    core, side = core_of(shape), vec2(wp.sign(local[0]), wp.sign(local[1]))
    level = side[1 - k] * (core[1 - k] + rounding_of(shape) - DEPTH)
    for probe in range(2):
        along = side[k] * greater(core[k] + SEAM, abs(local[k]) * real(probe))
        p = vec2(along, level) if k == 0 else vec2(level, along)
        if not is_covered(self, e, s, t, centre_of(shape) + from_frame(p, axis_of(shape))):
            return False
    return True


def open_axis(self: Sim, e: int, s: int, t: int, shape: Any, local: vec2, bound: real) -> int:
    """The axis along which to lengthen `shape`, or -1. In an inner corner, neither will do."""
    core, found, count = core_of(shape), -1, 0
    for k in unrolled(2):
        beyond, above = abs(local[k]) - core[k], abs(local[1 - k]) - core[1 - k]
        beside = 0.0 < beyond < 2.0 * bound and above > rounding_of(shape)
        if beside and goes_on(self, e, s, t, shape, local, k):
            found, count = k, count + 1
    return found if count == 1 else -1


def seamless(self: Sim, e: int, s: int, t: int, slider: Any, shape: Any) -> Any:
    """The `shape` of the fixed collider `t`, as the collider `s` of the shape `slider` meets it."""
    if self.world.n_obstacles + self.world.n_tiles < 2 or is_circle(shape):
        return shape
    local = to_frame(centre_of(slider) - centre_of(shape), axis_of(shape))
    k, core = open_axis(self, e, s, t, shape, local, bound_of(slider)), core_of(shape)
    more = vec2((abs(local[0]) - core[0]) * real(k == 0), (abs(local[1]) - core[1]) * real(k == 1))
    shift = vec2(more[0] * wp.sign(local[0]), more[1] * wp.sign(local[1])) * 0.5
    centre = centre_of(shape) + from_frame(shift, axis_of(shape))
    return vector(centre, axis_of(shape), core + more * 0.5, rounding_of(shape))
