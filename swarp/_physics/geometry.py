"""Distances from a point to shapes, bodies and walls."""

from typing import Any

import warp as wp

from swarp._core.fields import Sim, real, vec, vec2
from swarp._core.intrinsics import argmin, unrolled, vector
from swarp._core.maths import (
    TINY,
    core_distance,
    direction,
    from_frame,
    lesser,
    lift,
    planar,
    to_frame,
)
from swarp._physics.obstacle_search import is_indexed, level_radius, places_in_level, solid_at
from swarp._physics.wall_grid import grid_wall_distance

TIE = 1e-6
"""Breaks ties: an agent wedged between a wall and an obstacle sees the wall, despite rounding."""


def shape_distance(p: vec2, pos: vec2, axis: vec2, core: vec2, rounding: real) -> tuple[vec2, real]:
    """The outward normal and signed distance at `p` of any shape."""
    normal, distance = core_distance(to_frame(p - pos, axis), core)
    return from_frame(normal, axis), distance - rounding


def obstacle_distance(self: Sim, e: int, m: int, p: Any) -> tuple[vec2, real]:
    """The outward normal and signed distance at `p` of obstacle `m`."""
    normal, distance = shape_distance(
        planar(p),
        self.obstacle_pos[e, m],
        self.obstacle_axis[e, m],
        self.obstacle_core[e, m],
        self.obstacle_rounding[e, m],
    )
    return normal, distance


def obstacle_gap(self: Sim, e: int, m: int, p: Any) -> real:
    """The signed distance from `p` to obstacle `m`."""
    _normal, distance = obstacle_distance(self, e, m, p)
    return distance


def body_distance(self: Sim, e: int, b: int, p: Any) -> tuple[vec2, real]:
    """The outward normal and signed distance at `p` of body `b`."""
    axis = direction(self.body_angle[e, b])
    local = to_frame(planar(p) - self.body_pos[e, b], axis)
    first, last = self.world.first_part[b], self.world.first_part[b + 1]
    k = argmin(part_gap(self, e, k, local) for k in range(first, last))
    normal, distance = part_distance(self, e, max(k, 0), local)
    return from_frame(normal, axis), distance


def body_gap(self: Sim, e: int, b: int, p: Any) -> real:
    """The signed distance from `p` to body `b`."""
    _normal, distance = body_distance(self, e, b, p)
    return distance


def part_distance(self: Sim, e: int, k: int, local: vec2) -> tuple[vec2, real]:
    """Like `obstacle_distance`, for one of a body's shapes and in that body's frame."""
    normal, distance = shape_distance(
        local,
        self.part_pos[e, k],
        self.part_axis[e, k],
        self.part_core[e, k],
        self.part_rounding[e, k],
    )
    return normal, distance


def part_gap(self: Sim, e: int, k: int, local: vec2) -> real:
    _normal, distance = part_distance(self, e, k, local)
    return distance


def part_pose(self: Sim, e: int, k: int) -> tuple[vec2, vec2]:
    """Where one of a body's shapes is in the world, and its x axis there."""
    b = self.world.part_body[k]
    axis = direction(self.body_angle[e, b])
    return self.body_pos[e, b] + from_frame(self.part_pos[e, k], axis), from_frame(
        self.part_axis[e, k], axis
    )


def between_agents(self: Sim, e: int, i: int, j: int, at: Any) -> tuple[vec, real]:
    """The direction from agent `i` to agent `j` and their gap, with their positions in `at`."""
    offset = at[e, j] - at[e, i]
    squared = wp.dot(offset, offset)
    touching = self.radius[e, i] + self.radius[e, j]
    if squared > TINY:
        distance = wp.sqrt(squared)
        return offset / distance, distance - touching
    return lift(self, vector(wp.where(i < j, 1.0, -1.0), 0.0)), -touching


def to_wall(self: Sim, w: int, p: vec) -> tuple[vec, real]:
    """The direction and distance from `p` to wall `w`."""
    normal, distance = vec(0.0), 0.0
    for k in unrolled(self.world.dims):
        if w >> 1 == k:
            side = wp.where(w & 1 == 0, -1.0, 1.0)
            normal = vector([side if axis == k else 0.0 for axis in unrolled(self.world.dims)])
            distance = wp.where(w & 1 == 0, p[k] - self.world.lower[k], self.world.upper[k] - p[k])
    return normal, distance


def wall_gap(self: Sim, p: Any) -> real:
    """The distance from `p` to the nearest of the arena's four walls."""
    return lesser(self.world.arena[0] - abs(p[0]), self.world.arena[1] - abs(p[1]))


def wall_distance(self: Sim, p: Any) -> tuple[vec2, real]:
    """The inward normal and distance at `p` of the nearest of the arena's four walls."""
    x, y = self.world.arena[0] - abs(p[0]), self.world.arena[1] - abs(p[1])
    return vec2(-wp.sign(p[0]) * real(x < y), -wp.sign(p[1]) * real(x >= y)), lesser(y, x)


def _nearer(normal: vec2, distance: real, outward: vec2, gap: real) -> tuple[vec2, real]:
    closer = gap < distance - TIE
    return vector([wp.where(closer, outward[k], normal[k]) for k in unrolled(2)]), wp.where(
        closer, gap, distance
    )


def nearest_indexed(self: Sim, e: int, p: Any) -> int:
    """The first of the nearest obstacles, from the finest level that is sure to list it."""
    level = 0
    while True:
        first, stop = places_in_level(self, level, p)
        nearest, least = 0, wp.inf
        for place in range(first, stop):
            m = solid_at(self, place, stop)
            gap = obstacle_gap(self, e, m, p)
            nearest, least = wp.where(gap < least, m, nearest), wp.where(gap < least, gap, least)
        if least <= level_radius(self, level):
            return nearest
        level += 1


def clearance(self: Sim, e: int, p: Any, m: Any = None) -> tuple[vec2, real]:
    """The outward normal and distance at `p` of the nearest obstacle or wall.

    Give `m` if you know which obstacle is nearest. Grid walls are seen up to one cell away.
    """
    normal, distance = wall_distance(self, p)
    if self.world.wall_grid:
        outward, gap = grid_wall_distance(self, e, p)
        normal, distance = _nearer(normal, distance, outward, gap)
    if self.world.n_obstacles == 0:
        return normal, distance
    if m is None and is_indexed(self):
        nearest = nearest_indexed(self, e, p)
    elif m is None:
        nearest = max(argmin(obstacle_gap(self, e, k, p) for k in range(self.world.n_obstacles)), 0)
    else:
        nearest = m
    outward, gap = obstacle_distance(self, e, nearest, p)
    normal, distance = _nearer(normal, distance, outward, gap)
    return normal, distance
