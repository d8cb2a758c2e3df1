"""A body's contacts with agents and fixed shapes as springs, and the move that balances them."""

from typing import Any

import warp as wp

from swarp._core.fields import Sim, real, vec2, vec3
from swarp._core.intrinsics import differentiating, vector
from swarp._core.maths import greater, left, lesser, planar
from swarp._physics.candidates import reach, travel
from swarp._physics.manifold import against_plane, from_core, half_width, manifold
from swarp._physics.membership import joined, layer_of
from swarp._physics.records import (
    axis_of,
    bound_of,
    centre_of,
    gap_of,
    half_x,
    half_y,
    normal_of,
    point_of,
    rounding_of,
)
from swarp._physics.solids import (
    filters_meet,
    jacobian_row,
    obstacle_shape,
    part_shape,
    sweep,
    touch,
    within,
)

STIFFNESS = 1000.0
"""The mass of a fixed shape, over that of the body and the agents pushing it."""

TRAPPED = 0.01
"""The overlap, as a share of its radius, beyond which an agent stops a body."""

FIRM = 0.1
"""The further overlap over which that stop stiffens."""


def spring(j: vec3, target: real, weight: real) -> Any:
    """The cost `weight * (j . move - target)² / 2`: its Hessian's upper half, and right side."""
    return vector(j * j[0], j[1] * j[1], j[1] * j[2], j[2] * j[2], j * target) * weight


def no_spring() -> Any:
    return wp.vector(0.0, length=9)


def pressing(
    move: vec3, j: vec3, t: vec3, room: real, along: real, weight: real, friction: real
) -> Any:
    """The springs of a contact whose rows are `j` into it and `t` across it."""
    excess = wp.dot(j, move) - room
    if excess <= 0.0:
        return no_spring()
    if friction <= 0.0:
        return spring(j, room, weight)
    # The tangential spring whose force comes out at Coulomb's limit, unless the contact sticks.
    most = friction * weight * excess
    slip = abs(wp.dot(t, move) - along) - wp.dot(t, t) * most
    grip = most / slip if slip * weight > most else weight
    return spring(j, room, weight) + spring(t, along, grip)


def agent_may_meet(self: Sim, e: int, k: int, i: int, swept: real) -> bool:
    body = self.world.n_agents + self.world.part_body[k]
    if self.schedule.touches and not differentiating():
        _j, _t, gap = touch(self, e, k, i)
        near = gap < swept + travel(self, e, i)
    else:
        bound = bound_of(part_shape(self, e, k)) + swept + reach(self, e, i)
        near = within(planar(self.pos[e, i]) - self.part_at[e, k], bound)
    return (
        near
        and filters_meet(
            self.part_layer[e, k],
            self.part_collides_with[e, k],
            layer_of(self, e, i),
            self.collides_with[e, i],
        )
        and not joined(self, e, i, body)
    )


def from_agent(self: Sim, e: int, b: int, k: int, i: int, move: vec3, with_friction: real) -> Any:
    j, t, gap = touch(self, e, k, i)
    theirs = planar(self.move[e, i])
    room, along = gap + wp.dot(planar(j), theirs), wp.dot(planar(t), theirs)
    friction = with_friction * 0.5 * (self.body_friction[e, b] + self.friction[e, i])
    weight = self.mass[e, i] / self.body_mass[e, b]
    pushed = pressing(move, j, t, room, along, weight, friction)
    # An agent that the body has run into cannot give way, so the body goes no further into it.
    if gap < -TRAPPED * self.radius[e, i] and wp.dot(j, move) > 0.0:
        trapped = lesser(-gap / self.radius[e, i] - TRAPPED, FIRM)
        return pushed + spring(j, 0.0, STIFFNESS * (1.0 + weight) * trapped)
    return pushed


def from_agents(self: Sim, e: int, b: int, k: int, move: vec3, with_friction: real) -> Any:
    swept = sweep(self, e, k, move)
    return sum(
        from_agent(self, e, b, k, i, move, with_friction)
        for i in range(self.world.n_agents)
        if agent_may_meet(self, e, k, i, swept)
    )


def against_fixed(self: Sim, e: int, k: int, m: int) -> Any:
    """The `manifold` of shape `k` with one of the four side walls, or then an obstacle."""
    shape = part_shape(self, e, k)
    if self.world.n_obstacles > 0 and m >= 4:
        return manifold(shape, obstacle_shape(self, e, m - 4))
    sign = real(2 * (m & 1) - 1)
    normal = vec2(wp.where(m < 2, sign, 0.0), wp.where(m < 2, 0.0, sign))
    return against_plane(shape, normal, wp.where(m < 2, self.world.arena[0], self.world.arena[1]))


def fixed_may_meet(self: Sim, e: int, k: int, m: int, swept: real) -> bool:
    """Whether shape `k` could reach the fixed shape `m`, if no point of it moves beyond `swept`."""
    shape = part_shape(self, e, k)
    if self.world.n_obstacles > 0 and m >= 4:
        outward, distance = from_core(obstacle_shape(self, e, m - 4), self.part_at[e, k])
        room = distance - self.obstacle_rounding[e, m - 4] - half_width(shape, outward)
        return room < rounding_of(shape) + swept and filters_meet(
            self.part_layer[e, k],
            self.part_collides_with[e, k],
            self.obstacle_layer[e, m - 4],
            self.obstacle_collides_with[e, m - 4],
        )
    toward = real(2 * (m & 1) - 1) * wp.where(m < 2, centre_of(shape)[0], centre_of(shape)[1])
    inside = wall_room(self, shape)
    return wp.where(m < 2, inside[0], inside[1]) + abs(toward) - toward < swept


def wall_room(self: Sim, shape: Any) -> vec2:
    """The gaps from a shape to the nearer wall along x, and along y."""
    c, s = abs(axis_of(shape)[0]), abs(axis_of(shape)[1])
    x = self.world.arena[0] - abs(centre_of(shape)[0]) - c * half_x(shape) - s * half_y(shape)
    y = self.world.arena[1] - abs(centre_of(shape)[1]) - s * half_x(shape) - c * half_y(shape)
    return vec2(x - rounding_of(shape), y - rounding_of(shape))


def first_fixed(self: Sim, e: int, k: int, swept: real) -> int:
    """0, or 4 if no wall is within `swept` of shape `k`."""
    inside = wall_room(self, part_shape(self, e, k))
    return wp.where(lesser(inside[0], inside[1]) < swept, 0, 4)


def from_point(
    self: Sim, e: int, b: int, move: vec3, found: Any, k: Any, weight: real, friction: real
) -> Any:
    """The springs of point `k` of a `manifold`."""
    normal, point = normal_of(found), point_of(found, k)
    j, t = jacobian_row(self, e, b, point, normal), jacobian_row(self, e, b, point, left(normal))
    return pressing(move, j, t, gap_of(found, k), 0.0, weight, friction)


def from_fixed(
    self: Sim, e: int, b: int, k: int, m: int, move: vec3, weight: real, with_friction: real
) -> Any:
    found = against_fixed(self, e, k, m)
    friction = with_friction * self.body_friction[e, b]
    one = from_point(self, e, b, move, found, 0, weight, friction)
    return one + from_point(self, e, b, move, found, 1, weight, friction)


def from_all_fixed(
    self: Sim, e: int, b: int, k: int, move: vec3, weight: real, with_friction: real
) -> Any:
    swept = sweep(self, e, k, move)
    return sum(
        from_fixed(self, e, b, k, m, move, weight, with_friction)
        for m in range(first_fixed(self, e, k, swept), 4 + self.world.n_obstacles)
        if fixed_may_meet(self, e, k, m, swept)
    )


def springs(self: Sim, e: int, b: int, move: vec3, with_friction: real) -> Any:
    """The sum of the springs of every contact that `move` would press."""
    first, last = self.world.first_part[b], self.world.first_part[b + 1]
    agents = sum(from_agents(self, e, b, k, move, with_friction) for k in range(first, last))
    weight = STIFFNESS * (1.0 + agents[0] + agents[3])
    return agents + sum(
        from_all_fixed(self, e, b, k, move, weight, with_friction) for k in range(first, last)
    )


def balance(free: vec3, s: Any) -> vec3:
    """The move that minimises its distance from `free` plus the springs' cost, by elimination."""
    xx, rx = 1.0 + s[0], free[0] + s[6]
    y_x, z_x = s[1] / xx, s[2] / xx
    yy, yz, ry = 1.0 + s[3] - y_x * s[1], s[4] - y_x * s[2], free[1] + s[7] - y_x * rx
    yy = greater(yy, 0.5)  # pivots are at least 1, but stiff springs cancel badly in float32
    z_y = yz / yy
    zz = greater(1.0 + s[5] - z_x * s[2] - z_y * yz, 0.5)
    z = (free[2] + s[8] - z_x * rx - z_y * ry) / zz
    y = ry / yy - z_y * z
    return vec3(rx / xx - y_x * y - z_x * z, y, z)


def effort(m: vec3, s: Any) -> real:
    """The curvature of that cost along `m`."""
    mixed = s[1] * m[0] * m[1] + s[2] * m[0] * m[2] + s[4] * m[1] * m[2]
    return wp.dot(m, m) + s[0] * m[0] * m[0] + s[3] * m[1] * m[1] + s[5] * m[2] * m[2] + 2.0 * mixed
