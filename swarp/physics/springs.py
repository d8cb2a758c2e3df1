"""A body's contacts with agents and fixed shapes as springs, and the move that balances them."""

from typing import Any

import warp as wp

from swarp.fields import Sim, real, vec2, vec3
from swarp.physics.geometry import wall_gap
from swarp.physics.manifold import bound_of, from_core, manifold
from swarp.physics.maths import greater, left, lesser, planar
from swarp.physics.membership import joined, layer_of
from swarp.physics.pairs import reach
from swarp.physics.solids import (
    filters_meet,
    lever,
    obstacle_shape,
    part_shape,
    sweep,
    wall_shape,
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
    return [j * j[0], j[1] * j[1], j[1] * j[2], j[2] * j[2], j * target] * weight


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


def contact(
    self: Sim,
    e: int,
    b: int,
    move: vec3,
    point: vec2,
    normal: vec2,
    gap: real,
    theirs: vec2,
    weight: real,
    friction: real,
) -> Any:
    """The springs of a contact with a mass of `weight` bodies that makes the move `theirs`."""
    j, t = lever(self, e, b, point, normal), lever(self, e, b, point, left(normal))
    room, along = gap + wp.dot(normal, theirs), wp.dot(left(normal), theirs)
    return pressing(move, j, t, room, along, weight, friction)


def agent_may_meet(self: Sim, e: int, k: int, i: int, bound: real) -> bool:
    body = self.world.n_agents + self.world.part_body[k]
    return (
        within(planar(self.pos[e, i]) - self.part_at[e, k], bound + reach(self, e, i))
        and filters_meet(
            self.part_layer[e, k],
            self.part_collides_with[e, k],
            layer_of(self, e, i),
            self.collides_with[e, i],
        )
        and not joined(self, i, body)
    )


def from_agent(self: Sim, e: int, b: int, k: int, i: int, move: vec3, rubbing: real) -> Any:
    shape, p = part_shape(self, e, k), planar(self.pos[e, i])
    normal, to_core = from_core(shape, p)
    distance = to_core - shape[6]
    friction = rubbing * 0.5 * (self.body_friction[e, b] + self.friction[e, i])
    gap, weight = distance - self.radius[e, i], self.mass[e, i] / self.body_mass[e, b]
    point, theirs = p - normal * distance, planar(self.move[e, i])
    pushed = contact(self, e, b, move, point, normal, gap, theirs, weight, friction)
    # An agent that the body has run into cannot give way, so the body goes no further into it.
    j, trapped = lever(self, e, b, point, normal), -gap / self.radius[e, i] - TRAPPED
    if trapped > 0.0 and wp.dot(j, move) > 0.0:
        return pushed + spring(j, 0.0, STIFFNESS * (1.0 + weight) * lesser(trapped, FIRM))
    return pushed


def from_agents(self: Sim, e: int, b: int, k: int, move: vec3, rubbing: real) -> Any:
    bound = bound_of(part_shape(self, e, k)) + sweep(self, e, k, move)
    return sum(
        from_agent(self, e, b, k, i, move, rubbing)
        for i in range(self.world.n_agents)
        if agent_may_meet(self, e, k, i, bound)
    )


def fixed_shape(self: Sim, e: int, m: int) -> Any:
    """The four side walls, then the obstacles."""
    if self.world.n_obstacles > 0 and m >= 4:
        return obstacle_shape(self, e, m - 4)
    return wall_shape(self, m)


def fixed_may_meet(self: Sim, e: int, k: int, m: int, bound: real) -> bool:
    _normal, distance = from_core(fixed_shape(self, e, m), self.part_at[e, k])
    if self.world.n_obstacles > 0 and m >= 4:
        return distance < bound + self.obstacle_rounding[e, m - 4] and filters_meet(
            self.part_layer[e, k],
            self.part_collides_with[e, k],
            self.obstacle_layer[e, m - 4],
            self.obstacle_collides_with[e, m - 4],
        )
    return distance < bound


def from_fixed(
    self: Sim, e: int, b: int, k: int, m: int, move: vec3, weight: real, rubbing: real
) -> Any:
    touch = manifold(part_shape(self, e, k), fixed_shape(self, e, m))
    normal, friction = vec2(touch[0], touch[1]), rubbing * self.body_friction[e, b]
    one = contact(
        self, e, b, move, vec2(touch[2], touch[3]), normal, touch[4], vec2(0.0), weight, friction
    )
    two = contact(
        self, e, b, move, vec2(touch[5], touch[6]), normal, touch[7], vec2(0.0), weight, friction
    )
    return one + two


def from_all_fixed(
    self: Sim, e: int, b: int, k: int, move: vec3, weight: real, rubbing: real
) -> Any:
    bound = bound_of(part_shape(self, e, k)) + sweep(self, e, k, move)
    first = wp.where(wall_gap(self, self.part_at[e, k]) < bound, 0, 4)
    return sum(
        from_fixed(self, e, b, k, m, move, weight, rubbing)
        for m in range(first, 4 + self.world.n_obstacles)
        if fixed_may_meet(self, e, k, m, bound)
    )


def springs(self: Sim, e: int, b: int, move: vec3, rubbing: real) -> Any:
    """The sum of the springs of every contact that `move` would press."""
    first, last = self.world.first_part[b], self.world.first_part[b + 1]
    agents = sum(from_agents(self, e, b, k, move, rubbing) for k in range(first, last))
    weight = STIFFNESS * (1.0 + agents[0] + agents[3])
    return agents + sum(
        from_all_fixed(self, e, b, k, move, weight, rubbing) for k in range(first, last)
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
