"""The narrowphase, and the rows that a contact gives.

A row is a direction at a point. Its two slopes say how far each mover's move opens it.
"""

from typing import Any

import warp as wp

from swarp._core.fields import Sim, real, vec, vec2, vec3
from swarp._core.intrinsics import epsilon, unrolled, vector
from swarp._core.maths import TINY, cross, greater, left, lesser, lift, planar
from swarp._physics.colliders import (
    first_obstacle,
    first_wall,
    is_agent,
    is_cell,
    mover_of,
    moving_shape,
    restitution_between,
    shape_of,
)
from swarp._physics.geometry import between_agents, to_wall
from swarp._physics.manifold import against_plane, circle_manifold, manifold
from swarp._physics.membership import flies
from swarp._physics.movers import FIXED, is_body, no_move, opened, pose_of
from swarp._physics.records import bound_of, gap_of, is_circle, normal_of, point_of
from swarp._physics.seams import seamless

ROUNDING = 5e-7
"""An overlap of fewer metres than this is left alone."""

DEEP = 0.1
"""An overlap of this share of the smaller's radius, so 5% of its size, is reported."""

SLOP = 0.002
"""The overlap that is left alone where a shape has corners, as a share of the smaller's size."""


def has_outlines(self: Sim) -> bool:
    """Whether any mover may be other than a disc or a ball."""
    return self.world.n_parts > 0 or self.world.has_shaped_agents


def is_ball(self: Sim, s: int) -> bool:
    """Whether a collider is an agent that is known to be a disc or a ball."""
    return not self.world.has_shaped_agents and is_agent(self, s)


def at_centre(self: Sim, e: int, i: int, normal: vec, gap: real) -> tuple[vec, vec3, vec3, int]:
    """A contact that turns neither side, so that its point does not matter."""
    spot = vector(planar(self.pos[e, i]), gap)
    return normal, spot, spot, 1


def from_manifold(self: Sim, found: Any, points: int) -> tuple[vec, vec3, vec3, int]:
    first, second = [vector(point_of(found, k), gap_of(found, k)) for k in unrolled(2)]
    return lift(self, normal_of(found)), first, second, points


def lone_shift(self: Sim, e: int, s: int) -> vec2:
    a = mover_of(self, e, s)
    return planar(self.mover_lone[e, a]) if a != FIXED else vec2(0.0)


def touch(self: Sim, e: int, s: int, t: int) -> tuple[vec, vec3, vec3, int]:
    """Where the collider `s` is nearest to a later one.

    Returns the normal from `s` to `t`, two spots, and how many of them count. A spot is a point in
    the plane, and the gap there.
    """
    if is_ball(self, t):
        return at_centre(self, e, s, *between_agents(self, e, s, t, self.pos))
    if t >= first_wall(self) and not is_cell(self, t):
        if not has_outlines(self) or is_ball(self, s):
            normal, distance = to_wall(self, t - first_wall(self), self.pos[e, s])
            return at_centre(self, e, s, normal, distance - self.radius[e, s])
        shape = moving_shape(self, e, s)
        normal, depth = to_wall(self, t - first_wall(self), vec(0.0))
        found = against_plane(shape, planar(normal), depth)
        return from_manifold(self, found, 2 - int(is_circle(shape)))
    mine, theirs = moving_shape(self, e, s), shape_of(self, e, t)
    if t >= first_obstacle(self):
        theirs = seamless(self, e, s, t, mine, theirs)
    if not has_outlines(self) or is_circle(mine) or is_circle(theirs):
        return from_manifold(self, circle_manifold(mine, theirs), 1)
    approach = lone_shift(self, e, s) - lone_shift(self, e, t)
    return from_manifold(self, manifold(mine, theirs, approach), 2)


def slope(self: Sim, e: int, s: int, spot: vec3, along: vec) -> Any:
    """How far a collider's move carries a point of it `along` a direction. Discs do not turn."""
    a = mover_of(self, e, s)
    if a == FIXED:
        return no_move(self)
    if self.world.freedoms == 2:
        return along
    if is_body(self, a) or (self.world.has_shaped_agents and self.outline[e, a][0] > 0.0):
        centre, _angle, gyration = pose_of(self, e, a)
        return vector(planar(along), cross(planar(spot) - centre, planar(along)) / gyration)
    return vector(planar(along), along[2] if self.world.dims == 3 and flies(self, e, a) else 0.0)


def slopes(self: Sim, e: int, s: int, t: int, spot: vec3, along: vec) -> tuple[Any, Any]:
    return -slope(self, e, s, spot, along), slope(self, e, t, spot, along)


def ends(self: Sim, e: int, s: int, t: int) -> tuple[int, int]:
    """A row's two movers. A fixed side, whose slope is zero, takes the other side's."""
    a, b = mover_of(self, e, s), mover_of(self, e, t)
    return b if a == FIXED else a, a if b == FIXED else b


def tangent(self: Sim, e: int, s: int, t: int, spot: vec3, normal: vec, k: int) -> vec:
    """Direction `k` of a contact's friction. In space, the first follows the lone moves' slip."""
    if self.world.dims == 2:
        return left(normal)
    axes = vec3(1.0, 0.0, 0.0), vec3(0.0, 1.0, 0.0), vec3(0.0, 0.0, 1.0)
    movers = ends(self, e, s, t)
    slip = vector(
        [opened(e, movers, slopes(self, e, s, t, spot, x), self.mover_lone) for x in axes]
    )
    across = wp.cross(normal, slip)
    if wp.dot(across, across) <= 1e-10 * wp.dot(slip, slip) + 1e4 * TINY:
        across = wp.cross(normal, axes[2] if abs(normal[2]) < 0.9 else axes[0])
    across = across / wp.length(across)
    return wp.cross(across, normal) if k == 0 else across


def least_opening(self: Sim, e: int, s: int, t: int, both: Any, gap: real, share: real) -> real:
    """How far a normal's row must open: it may close its gap, or else rebounds from an impact.

    It takes this `share` of its rebound.
    """
    room = greater(gap, 0.0)
    if self.world.bounces:
        movers, restitution = ends(self, e, s, t), restitution_between(self, e, s, t)
        rebound = -restitution * opened(e, movers, both, self.mover_prior) * share
        if rebound > 0.0 and opened(e, movers, both, self.mover_lone) < -room:
            return rebound
    return -room


def without_rounding(least: real, spot: vec3) -> real:
    """A row's least opening, or 0 if that is a gap of mere rounding, which would shed its load."""
    rounding = epsilon() * (abs(spot[0]) + abs(spot[1]) + 1.0)
    return 0.0 if -rounding < least < 0.0 else least


def cornered_size(self: Sim, e: int, s: int, t: int) -> real:
    """The bounding radius of a contact's smaller moving shape, or 0 if neither has corners."""
    if not has_outlines(self):
        return 0.0
    mine = moving_shape(self, e, s)
    theirs = moving_shape(self, e, t) if t < first_obstacle(self) else mine
    if is_circle(mine) and is_circle(theirs):
        return 0.0
    return lesser(bound_of(mine), bound_of(theirs))


def overlap(self: Sim, e: int, s: int, t: int, gap: real) -> real:
    """The part of a negative gap that a nudge is to undo."""
    if gap < -ROUNDING:
        gap += SLOP * cornered_size(self, e, s, t)
    return gap if gap < -ROUNDING else 0.0


def is_deep(self: Sim, e: int, s: int, t: int, gap: real) -> bool:
    """Whether a shape with corners overlaps so far that its contact is not to be trusted."""
    return 0.0 < DEEP * cornered_size(self, e, s, t) < -gap
