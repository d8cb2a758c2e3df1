"""Soft contacts: a vectorised search marks what may be touched, and only that sums its forces.

A collider here is an agent, or `n_agents` plus a part of a body. Each sums the forces on itself,
in the order of what it touches, so the result does not depend on the schedule or on the search.
"""

from typing import Any

import warp as wp

from swarp._core.fields import Sim, real, vec2, vec3
from swarp._core.intrinsics import unrolled
from swarp._core.maths import greater, left, norm, planar, to_frame
from swarp._physics.manifold import half_width
from swarp._physics.membership import joined, layer_of
from swarp._physics.neighbour_grid import (
    agent_in,
    cells_around,
    longest_reach,
    n_rows,
    run_start,
    run_stop,
)
from swarp._physics.obstacle_search import is_indexed, places_near, solid_at
from swarp._physics.records import (
    axis_of,
    bound_of,
    centre_of,
    core_of,
    half_x,
    half_y,
    rounding_of,
)
from swarp._physics.soft.springs import push
from swarp._physics.solids import agent_shape, is_frame, obstacle_shape, part_shape

WRITTEN_OUT = 24
"""A search through up to this many shapes is unrolled, so that it is vectorised across envs."""


def _each(count: Any) -> Any:
    return unrolled(count) if count <= WRITTEN_OUT else range(count)


def _meet(own: wp.vec2i, layer: int, collides_with: int) -> int:
    """1 if a collider whose filter is `own`, its layer and its mask, collides with the other."""
    return int((own[0] & collides_with) != 0) & int((own[1] & layer) != 0)


def _reach(self: Sim, shape: Any) -> real:
    """How far from a shape's centre another's surface can be, and still push it."""
    return norm(core_of(shape)) + rounding_of(shape) + self.world.soft.skin + self.world.soft.range


def _may_reach(self: Sim, a: Any, is_disc: Any, b: Any, hollow: bool) -> int:
    """0 if one of the axes of shape `b` parts it from `a`, or if `a` is deep inside its frame."""
    law, axis = self.world.soft, axis_of(b)
    at = to_frame(centre_of(a) - centre_of(b), axis)
    x, y = abs(at[0]) - half_x(b), abs(at[1]) - half_y(b)
    if not is_disc:
        x, y = x - half_width(a, axis), y - half_width(a, left(axis))
    gap = abs(greater(x, y)) if hollow and is_disc else greater(x, y)
    return int(gap <= rounding_of(a) + rounding_of(b) + law.skin + law.range)


def _agent_is_near(self: Sim, e: int, c: int, j: int, p: vec2, reach: real, own: wp.vec2i) -> int:
    apart = reach + self.radius[e, j]
    near = int(wp.length_sq(planar(self.pos[e, j]) - p) <= apart * apart) & int(j != c)
    return near & _meet(own, layer_of(self, e, j), self.collides_with[e, j])


def _obstacle_is_near(self: Sim, e: int, m: int, a: Any, is_disc: Any, own: wp.vec2i) -> int:
    near = _may_reach(self, a, is_disc, obstacle_shape(self, e, m), is_frame(self, m))
    return near & _meet(own, self.obstacle_layer[e, m], self.obstacle_collides_with[e, m])


def _part_is_near(self: Sim, e: int, k: int, a: Any, is_disc: Any, own: wp.vec2i) -> int:
    hollow = is_frame(self, self.world.n_obstacles + k)
    near = _may_reach(self, a, is_disc, part_shape(self, e, k), hollow)
    return near & _meet(own, self.part_layer[e, k], self.part_collides_with[e, k])


def _count_agents(self: Sim, e: int, c: int, p: vec2, reach: real, own: wp.vec2i) -> int:
    count = 0
    if not self.schedule.grid:
        for j in _each(self.world.n_agents):
            count += _agent_is_near(self, e, c, j, p, reach, own)
        return count
    cells = cells_around(self, p, reach + longest_reach(self, e))
    for row in range(n_rows(self, cells)):
        for rank in range(run_start(self, e, cells, row), run_stop(self, e, cells, row)):
            count += _agent_is_near(self, e, c, agent_in(self, e, rank), p, reach, own)
    return count


def _count_obstacles(self: Sim, e: int, a: Any, is_disc: Any, own: wp.vec2i) -> int:
    count = 0
    if not is_indexed(self):
        for m in _each(self.world.n_obstacles):
            count += _obstacle_is_near(self, e, m, a, is_disc, own)
        return count
    first, stop = places_near(self, centre_of(a), _reach(self, a))
    for place in range(first, stop):
        count += _obstacle_is_near(self, e, solid_at(self, place, stop), a, is_disc, own)
    return count


def _agent_filter(self: Sim, e: int, i: int) -> wp.vec2i:
    return wp.vec2i(layer_of(self, e, i), self.collides_with[e, i])


def _part_filter(self: Sim, e: int, k: int) -> wp.vec2i:
    return wp.vec2i(self.part_layer[e, k], self.part_collides_with[e, k])


def mark_agent(self: Sim, e: int, i: int) -> None:
    shape, own = agent_shape(self, e, i), _agent_filter(self, e, i)
    count = _count_agents(
        self, e, i, centre_of(shape), self.radius[e, i] + self.world.soft.range, own
    )
    count += _count_obstacles(self, e, shape, True, own)
    for k in _each(self.world.n_parts):
        count += _part_is_near(self, e, k, shape, True, own)
    self.agent_near[e, i] = count


def mark_part(self: Sim, e: int, k: int) -> None:
    shape, own = part_shape(self, e, k), _part_filter(self, e, k)
    count = _count_obstacles(self, e, shape, not self.world.has_corners, own)
    for j in _each(self.world.n_agents):
        count += _part_is_near(self, e, k, agent_shape(self, e, j), True, _agent_filter(self, e, j))
    for other in _each(self.world.n_parts if self.world.n_bodies > 1 else 0):
        apart = int(self.world.part_body[other] != self.world.part_body[k])
        count += apart & _part_is_near(self, e, other, shape, not self.world.has_corners, own)
    self.part_near[e, k] = count


def _near_agent(self: Sim, e: int, c: int, p: vec2, reach: real, own: wp.vec2i, turn: int) -> int:
    """The agent of index number `turn` among those near `p`, since a cell's own order varies."""
    cells, found = cells_around(self, p, reach + longest_reach(self, e)), -1
    for _ in range(turn + 1):
        least = self.world.n_agents - 1
        for row in range(n_rows(self, cells)):
            for rank in range(run_start(self, e, cells, row), run_stop(self, e, cells, row)):
                j = agent_in(self, e, rank)
                if found < j < least and _agent_is_near(self, e, c, j, p, reach, own) == 1:
                    least = j
        found = least
    return found


def _pivot(self: Sim, e: int, mover: int) -> vec2:
    if self.world.n_bodies > 0 and mover >= self.world.n_agents:
        return self.body_pos[e, mover - self.world.n_agents]
    return vec2(0.0)


def _from_agent(self: Sim, e: int, mover: int, a: Any, hollow: bool, own: wp.vec2i, j: int) -> vec3:
    near = _agent_is_near(self, e, mover, j, centre_of(a), _reach(self, a), own)
    if near == 0 or joined(self, e, mover, j):
        return vec3(0.0)
    return push(self, a, hollow, agent_shape(self, e, j), False, _pivot(self, e, mover))


def _bounds_meet(self: Sim, a: Any, b: Any) -> bool:
    apart = bound_of(a) + bound_of(b) + self.world.soft.skin + self.world.soft.range
    return wp.length_sq(centre_of(a) - centre_of(b)) <= apart * apart


def _from_obstacle(
    self: Sim, e: int, mover: int, a: Any, hollow: bool, own: wp.vec2i, m: int
) -> vec3:
    b = obstacle_shape(self, e, m)
    meet = _meet(own, self.obstacle_layer[e, m], self.obstacle_collides_with[e, m])
    if meet == 0 or not _bounds_meet(self, a, b):
        return vec3(0.0)
    return push(self, a, hollow, b, is_frame(self, m), _pivot(self, e, mover))


def _from_part(self: Sim, e: int, mover: int, a: Any, hollow: bool, own: wp.vec2i, k: int) -> vec3:
    b, other = part_shape(self, e, k), self.world.n_agents + self.world.part_body[k]
    meet = _meet(own, self.part_layer[e, k], self.part_collides_with[e, k])
    if meet == 0 or other == mover or not _bounds_meet(self, a, b) or joined(self, e, mover, other):
        return vec3(0.0)
    return push(
        self, a, hollow, b, is_frame(self, self.world.n_obstacles + k), _pivot(self, e, mover)
    )


def _total(self: Sim, e: int, mover: int, a: Any, hollow: bool, own: wp.vec2i) -> vec3:
    """The force of all else on the shape `a` of a mover, and its torque."""
    p, reach = centre_of(a), _reach(self, a)
    if self.schedule.grid:
        total = sum(
            _from_agent(
                self, e, mover, a, hollow, own, _near_agent(self, e, mover, p, reach, own, k)
            )
            for k in range(_count_agents(self, e, mover, p, reach, own))
        )
    else:
        agents = range(self.world.n_agents)
        total = sum(_from_agent(self, e, mover, a, hollow, own, j) for j in agents)
    if self.world.n_obstacles:
        first, stop = places_near(self, p, reach)
        total += sum(
            _from_obstacle(self, e, mover, a, hollow, own, solid_at(self, place, stop))
            for place in range(first, stop)
        )
    if self.world.n_parts:
        parts = range(self.world.n_parts)
        total += sum(_from_part(self, e, mover, a, hollow, own, k) for k in parts)
    return total


def press_agent(self: Sim, e: int, i: int) -> None:
    if self.agent_near[e, i] > 0:
        shape, own = agent_shape(self, e, i), _agent_filter(self, e, i)
        self.agent_push[e, i] = planar(_total(self, e, i, shape, False, own))


def press_part(self: Sim, e: int, k: int) -> None:
    if self.part_near[e, k] > 0:
        mover, hollow = (
            self.world.n_agents + self.world.part_body[k],
            is_frame(self, self.world.n_obstacles + k),
        )
        own = _part_filter(self, e, k)
        self.part_push[e, k] = _total(self, e, mover, part_shape(self, e, k), hollow, own)
