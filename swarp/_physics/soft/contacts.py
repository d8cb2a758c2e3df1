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
from swarp._physics.soft.springs import from_disc, nearest_points, push
from swarp._physics.solids import agent_shape, is_frame, obstacle_shape, part_shape

WRITTEN_OUT = 24
"""A search through up to this many shapes is unrolled, so that it is vectorised across envs."""


def is_dense(self: Sim) -> Any:
    """Whether agents' contacts are found for all pairs at once, with no branch, in a CPU's vectors.

    Under gravity most things rest on something, so that is faster than taking the marked in turn.
    """
    return self.world.planar_gravity is not None and self.schedule.across_envs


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
    if is_dense(self):
        self.agent_near[e, i] = 1
        return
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
    for j in _each(0 if is_dense(self) else self.world.n_agents):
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


def _bounds_meet(self: Sim, a: Any, b: Any) -> bool:
    apart = bound_of(a) + bound_of(b) + self.world.soft.skin + self.world.soft.range
    return wp.length_sq(centre_of(a) - centre_of(b)) <= apart * apart


def _shove(self: Sim, own: Any, b: Any, hollow: bool, acts: int, b_is_disc: Any) -> vec3:
    """The force and torque of shape `b` on the collider `own`, as `_part` describes one."""
    a, dense = own["shape"], (own["is_agent"] or b_is_disc) and is_dense(self)
    if not dense and (acts == 0 or not _bounds_meet(self, a, b)):
        return vec3(0.0)
    if own["is_agent"]:
        found = from_disc(centre_of(a), b, hollow, 1.0)
    elif b_is_disc:
        found = from_disc(centre_of(b), a, own["hollow"], -1.0)
    else:
        found = nearest_points(self, a, own["hollow"], b, hollow)
    return push(self, a, b, found, own["pivot"], acts, dense)


def _is_free(self: Sim, e: int, mover: int, other: int) -> int:
    """1 if two movers differ, and no hinge joins them."""
    return int(mover != other) & (1 - int(joined(self, e, mover, other)))


def _from_agent(self: Sim, e: int, own: Any, j: int) -> vec3:
    acts = _meet(own["filter"], layer_of(self, e, j), self.collides_with[e, j])
    acts &= _is_free(self, e, own["mover"], j)
    return _shove(self, own, agent_shape(self, e, j), False, acts, True)


def _from_obstacle(self: Sim, e: int, own: Any, m: int) -> vec3:
    acts = _meet(own["filter"], self.obstacle_layer[e, m], self.obstacle_collides_with[e, m])
    return _shove(self, own, obstacle_shape(self, e, m), is_frame(self, m), acts, False)


def _from_part(self: Sim, e: int, own: Any, k: int) -> vec3:
    acts = _meet(own["filter"], self.part_layer[e, k], self.part_collides_with[e, k])
    acts &= _is_free(self, e, own["mover"], self.world.n_agents + self.world.part_body[k])
    hollow = is_frame(self, self.world.n_obstacles + k)
    return _shove(self, own, part_shape(self, e, k), hollow, acts, False)


def _from_agents(self: Sim, e: int, own: Any) -> vec3:
    if not (self.schedule.grid and own["is_agent"]):
        return sum(_from_agent(self, e, own, j) for j in range(self.world.n_agents))
    i, p, reach = own["mover"], centre_of(own["shape"]), _reach(self, own["shape"])
    return sum(
        _from_agent(self, e, own, _near_agent(self, e, i, p, reach, own["filter"], k))
        for k in range(_count_agents(self, e, i, p, reach, own["filter"]))
    )


def _from_solids(self: Sim, e: int, own: Any) -> vec3:
    total = vec3(0.0)
    if is_indexed(self):
        first, stop = places_near(self, centre_of(own["shape"]), _reach(self, own["shape"]))
        total += sum(
            _from_obstacle(self, e, own, solid_at(self, place, stop))
            for place in range(first, stop)
        )
    elif self.world.n_obstacles:
        total += sum(_from_obstacle(self, e, own, m) for m in range(self.world.n_obstacles))
    if self.world.n_parts:
        total += sum(_from_part(self, e, own, k) for k in range(self.world.n_parts))
    return total


def _part(self: Sim, e: int, k: int) -> Any:
    b = self.world.part_body[k]
    return {
        "is_agent": False,
        "mover": self.world.n_agents + b,
        "shape": part_shape(self, e, k),
        "hollow": is_frame(self, self.world.n_obstacles + k),
        "filter": _part_filter(self, e, k),
        "pivot": planar(self.body_pos[e, b]),
    }


def press_agent(self: Sim, e: int, i: int) -> None:
    if is_dense(self) or self.agent_near[e, i] > 0:
        own = {
            "is_agent": True,
            "mover": i,
            "shape": agent_shape(self, e, i),
            "filter": _agent_filter(self, e, i),
            "pivot": vec2(0.0),
        }
        self.agent_push[e, i] = planar(_from_agents(self, e, own) + _from_solids(self, e, own))


def press_part(self: Sim, e: int, k: int) -> None:
    if self.part_near[e, k] > 0:
        own = _part(self, e, k)
        solids = _from_solids(self, e, own)
        self.part_push[e, k] = solids if is_dense(self) else _from_agents(self, e, own) + solids


def carry_part(self: Sim, e: int, k: int) -> None:
    """Where `is_dense`, the agents' share of the load on a part."""
    self.part_carried[e, k] = _from_agents(self, e, _part(self, e, k))
