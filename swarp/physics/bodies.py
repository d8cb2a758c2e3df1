"""Rigid bodies over one substep. `docs/physics.md` gives the equations.

Two bodies exchange an impulse. Each then finds the move that best balances its own inertia against
the agents that it meets, each with its mass, and against fixed shapes. Agents go next and take
the bodies as moving walls, so they lose the momentum that the bodies gained.
"""

from typing import Any

import warp as wp

from swarp.fields import Sim, real, vec2, vec3
from swarp.intrinsics import unrolled
from swarp.physics.geometry import wall_gap
from swarp.physics.manifold import bound_of, centre_of, from_core, manifold
from swarp.physics.maths import TINY, clamp, greater, left, lesser, limit, norm, planar
from swarp.physics.pairs import reach
from swarp.physics.solids import (
    filters_meet,
    lever,
    obstacle_shape,
    part_shape,
    sweep,
    wall_shape,
)

STIFFNESS = 1000.0
"""The mass of a fixed shape, over that of the body and the agents pushing it."""

TRAPPED = 0.01
"""The overlap, as a share of its radius, beyond which an agent stops a body."""

FIRM = 0.1
"""The further overlap over which that stop stiffens."""

ROUNDS = 3
"""Newton steps. The last one has friction, from the forces that the others found."""


def coast_body(self: Sim, e: int, b: int) -> None:
    """Note how a body would move if it touched nothing."""
    velocity = [self.body_vel[e, b], self.body_spin[e, b]] / (
        1.0 + self.body_drag[e, b] * self.world.h
    )
    if max(self.world.scripted) == 1 and self.world.scripted[b] == 1:
        velocity = self.body_command[e, b]
    scaled = vec3(velocity[0], velocity[1], velocity[2] * self.body_gyration[e, b])
    self.body_move[e, b] = limit(scaled, self.body_max_speed[e, b]) * self.world.h


def within(offset: vec2, distance: real) -> bool:
    return wp.dot(offset, offset) < distance * distance


def pair_impulse(self: Sim, e: int, k: int, other: int) -> Any:
    """The point on shape `k` and the impulse there, in mass times move, that `other` takes."""
    a, b = self.world.part_body[k], self.world.part_body[other]
    touch = manifold(part_shape(self, e, k), part_shape(self, e, other))
    normal, first, second = (
        vec2(touch[0], touch[1]),
        vec2(touch[2], touch[3]),
        vec2(touch[5], touch[6]),
    )
    one = greater(closing(self, e, a, b, first, normal) - touch[4], 0.0)
    two = greater(closing(self, e, a, b, second, normal) - touch[7], 0.0)
    if one + two < 1e-12:
        return wp.vec4(0.0)
    point = (first * one + second * two) / (one + two)
    push = (one * one + two * two) / (one + two) / mobility(self, e, a, b, point, normal)
    most = 0.5 * (self.body_friction[e, a] + self.body_friction[e, b]) * push
    rub = closing(self, e, a, b, point, left(normal)) / mobility(self, e, a, b, point, left(normal))
    return [point, normal * push + left(normal) * clamp(rub, -most, most)]


def closing(self: Sim, e: int, a: int, b: int, point: vec2, along: vec2) -> real:
    """How much further body `a` than body `b` would carry `point` in a direction."""
    mine = wp.dot(lever(self, e, a, point, along), self.body_move[e, a])
    return mine - wp.dot(lever(self, e, b, point, along), self.body_move[e, b])


def mobility(self: Sim, e: int, a: int, b: int, point: vec2, along: vec2) -> real:
    """How far a unit impulse between two bodies parts them."""
    mine = wp.length_sq(lever(self, e, a, point, along)) / self.body_mass[e, a]
    return mine + wp.length_sq(lever(self, e, b, point, along)) / self.body_mass[e, b]


def parts_may_meet(self: Sim, e: int, k: int, other: int) -> bool:
    a, b = self.world.part_body[k], self.world.part_body[other]
    mine, theirs = part_shape(self, e, k), part_shape(self, e, other)
    swept = sweep(self, e, k, self.body_move[e, a]) + sweep(self, e, other, self.body_move[e, b])
    return (
        a != b
        and within(centre_of(mine) - centre_of(theirs), bound_of(mine) + bound_of(theirs) + swept)
        and filters_meet(
            self.part_layer[e, k],
            self.part_collides_with[e, k],
            self.part_layer[e, other],
            self.part_collides_with[e, other],
        )
    )


def bump(self: Sim, e: int, b: int, k: int, other: int) -> vec3:
    """What another body's shape adds to the move of `b`. Both bodies compute the same impulse."""
    hit = pair_impulse(self, e, min(k, other), max(k, other))
    taken = lever(self, e, b, vec2(hit[0], hit[1]), vec2(hit[2], hit[3]))
    return taken * (wp.where(k < other, -1.0, 1.0) / self.body_mass[e, b])


def bumps(self: Sim, e: int, b: int, k: int) -> vec3:
    return sum(
        bump(self, e, b, k, j) for j in range(self.world.n_parts) if parts_may_meet(self, e, k, j)
    )


def spring(j: vec3, target: real, weight: real) -> Any:
    """The cost `weight * (j . move - target)² / 2`: its Hessian's upper half, and right side."""
    return [j * j[0], j[1] * j[1], j[1] * j[2], j[2] * j[2], j * target] * weight


def no_spring() -> Any:
    return wp.vector(0.0, length=9)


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
    j, room = lever(self, e, b, point, normal), gap + wp.dot(normal, theirs)
    excess = wp.dot(j, move) - room
    if excess <= 0.0:
        return no_spring()
    if friction <= 0.0:
        return spring(j, room, weight)
    # The tangential spring whose force comes out at Coulomb's limit, unless the contact sticks.
    t, along = lever(self, e, b, point, left(normal)), wp.dot(left(normal), theirs)
    most = friction * weight * excess
    slip = abs(wp.dot(t, move) - along) - wp.dot(t, t) * most
    grip = most / slip if slip * weight > most else weight
    return spring(j, room, weight) + spring(t, along, grip)


def agent_may_meet(self: Sim, e: int, k: int, i: int, bound: real) -> bool:
    return within(
        planar(self.pos[e, i]) - self.part_at[e, k], bound + reach(self, e, i)
    ) and filters_meet(
        self.part_layer[e, k],
        self.part_collides_with[e, k],
        self.layer[e, i],
        self.collides_with[e, i],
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


def solve_body(self: Sim, e: int, b: int) -> None:
    """Find a body's move."""
    free = self.body_move[e, b]
    if self.world.n_bodies > 1:
        first, last = self.world.first_part[b], self.world.first_part[b + 1]
        free = free + sum(bumps(self, e, b, k) for k in range(first, last))
    move, pressed = free, springs(self, e, b, free, 0.0)
    if pressed[0] + pressed[3] > 0.0:
        move = balance(free, pressed)
        for count in unrolled(2, ROUNDS + 1):
            pressed = springs(self, e, b, move, real(count == ROUNDS))
            move = balance(free, pressed)
    h = self.world.h
    braking = self.body_table_friction[e, b] * self.world.gravity * h * h
    kept = greater(1.0 - braking * norm(move) / (effort(move, pressed) + TINY), 0.0)
    self.body_moved[e, b] = limit(move * kept, self.body_max_speed[e, b] * h)


def settle_body(self: Sim, e: int, b: int) -> None:
    move = self.body_moved[e, b]
    turn = move[2] / self.body_gyration[e, b]
    self.body_pos[e, b] += planar(move)
    self.body_angle[e, b] += turn
    self.body_vel[e, b] = planar(move) / self.world.h
    self.body_spin[e, b] = turn / self.world.h
