"""The impulses between rigid bodies: one for each pair of shapes that would meet."""

from typing import Any

import warp as wp

from swarp._core.fields import Sim, real, vec2, vec3
from swarp._core.intrinsics import vector
from swarp._core.maths import clamp, greater, left
from swarp._physics.manifold import manifold
from swarp._physics.membership import joined
from swarp._physics.records import bound_of, centre_of, gap_of, normal_of, point_of
from swarp._physics.solids import filters_meet, jacobian_row, part_shape, sweep, within


def pair_impulse(self: Sim, e: int, k: int, other: int) -> Any:
    """The point on shape `k` and the impulse there, in mass times move, that `other` takes."""
    a, b = self.world.part_body[k], self.world.part_body[other]
    touch = manifold(part_shape(self, e, k), part_shape(self, e, other))
    normal, first, second = normal_of(touch), point_of(touch, 0), point_of(touch, 1)
    one = greater(closing(self, e, a, b, first, normal) - gap_of(touch, 0), 0.0)
    two = greater(closing(self, e, a, b, second, normal) - gap_of(touch, 1), 0.0)
    if one + two < 1e-12:
        return wp.vec4(0.0)
    point = (first * one + second * two) / (one + two)
    push = (one * one + two * two) / (one + two) / mobility(self, e, a, b, point, normal)
    most = 0.5 * (self.body_friction[e, a] + self.body_friction[e, b]) * push
    rub = closing(self, e, a, b, point, left(normal)) / mobility(self, e, a, b, point, left(normal))
    return vector(point, normal * push + left(normal) * clamp(rub, -most, most))


def closing(self: Sim, e: int, a: int, b: int, point: vec2, along: vec2) -> real:
    """How much further body `a` than body `b` would carry `point` in a direction."""
    mine = wp.dot(jacobian_row(self, e, a, point, along), self.body_move[e, a])
    return mine - wp.dot(jacobian_row(self, e, b, point, along), self.body_move[e, b])


def mobility(self: Sim, e: int, a: int, b: int, point: vec2, along: vec2) -> real:
    """How far a unit impulse between two bodies parts them."""
    mine = wp.length_sq(jacobian_row(self, e, a, point, along)) / self.body_mass[e, a]
    return mine + wp.length_sq(jacobian_row(self, e, b, point, along)) / self.body_mass[e, b]


def parts_may_meet(self: Sim, e: int, k: int, other: int) -> bool:
    a, b = self.world.part_body[k], self.world.part_body[other]
    mine, theirs = part_shape(self, e, k), part_shape(self, e, other)
    swept = sweep(self, e, k, self.body_move[e, a]) + sweep(self, e, other, self.body_move[e, b])
    return (
        a != b
        and not (
            self.world.joints and joined(self, e, self.world.n_agents + a, self.world.n_agents + b)
        )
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
    taken = jacobian_row(self, e, b, vec2(hit[0], hit[1]), vec2(hit[2], hit[3]))
    return taken * (wp.where(k < other, -1.0, 1.0) / self.body_mass[e, b])


def bumps(self: Sim, e: int, b: int, k: int) -> vec3:
    return sum(
        bump(self, e, b, k, j) for j in range(self.world.n_parts) if parts_may_meet(self, e, k, j)
    )
