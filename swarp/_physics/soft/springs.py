"""The force between two shapes, and that of a hinge."""

from typing import Any

import warp as wp

from swarp._core.fields import Sim, real, vec2, vec3
from swarp._core.intrinsics import argmax, argmin, vector
from swarp._core.maths import cross, greater, norm
from swarp._physics.manifold import corner, corner_gap, face, from_core, from_corner, gap_along
from swarp._physics.records import centre_of, half_x, half_y, is_circle, rounding_of
from swarp._world.soft import TAIL

COINCIDENT = 1e-6
"""Two points that are closer than this give no direction, and so no force."""


def softened(self: Sim, x: real) -> real:
    """`max(x, 0)`, with its corner rounded over the law's margin."""
    margin = self.world.soft.margin
    tail = wp.exp(greater(abs(x) * (-1.0 / margin), -TAIL))
    return 0.5 * (x + abs(x)) + margin * wp.log(1.0 + tail)


def pull(self: Sim, offset: vec2) -> vec2:
    """The force on one end of a hinge whose other end is `offset` away."""
    distance = norm(offset)
    size = self.world.soft.joint_stiffness * softened(self, distance)
    return offset * wp.where(distance < COINCIDENT, 0.0, size / greater(distance, COINCIDENT))


def from_surface(shape: Any, hollow: bool, p: vec2) -> tuple[vec2, real]:
    """The way out at `p` from a shape's core, and the signed distance. A frame has no inside."""
    normal, distance = from_core(shape, p)
    side = wp.where(hollow and distance < 0.0, -1.0, 1.0)
    return normal * side, distance * side


def between_corners(self: Sim, a: Any, b: Any) -> Any:
    """As `nearest_points`, where neither shape is a disc. It is all zeros if there is no force."""
    normal = face(a, b, max(argmax(gap_along(a, b, face(a, b, k)) for k in range(4)), 0))
    faces = gap_along(a, b, normal)
    law = self.world.soft
    if faces > rounding_of(a) + rounding_of(b) + law.skin + law.range or (
        law.crossing and faces <= 0.0
    ):
        return vector(0.0, 0.0, 0.0, 0.0, 0.0)
    k = max(argmin(corner_gap(a, b, k) for k in range(8)), 0)
    towards, distance = from_corner(a, b, k)
    point = corner(a, k) if k < 4 else corner(b, k)
    return vector(-towards, point, distance) if faces > 0.0 else vector(-normal, point, faces)


def from_disc(centre: vec2, other: Any, hollow: bool, sign: real) -> Any:
    """As `nearest_points`, for a disc and another shape. With a `sign` of -1, the disc is `b`."""
    normal, distance = from_surface(other, hollow, centre)
    return vector(normal * sign, centre, distance)


def nearest_points(self: Sim, a: Any, a_hollow: bool, b: Any, b_hollow: bool) -> Any:
    """The direction from `b` to `a`, a point on that line, and the distance between their cores."""
    if not self.world.has_corners or is_circle(a):
        return from_disc(centre_of(a), b, b_hollow, 1.0)
    if not self.world.corners_meet or is_circle(b):
        return from_disc(centre_of(b), a, a_hollow, -1.0)
    return between_corners(self, a, b)


def push(self: Sim, a: Any, b: Any, found: Any, pivot: vec2, acts: int, dense: Any) -> vec3:
    """The force of `b` on `a`, and its torque about `pivot`, if it `acts`.

    `found` are their `nearest_points`. If `dense`, it has no branch.
    """
    law = self.world.soft
    skin = law.skin * real(half_x(a) + half_y(a) + half_x(b) + half_y(b) > 0.0)
    overlap = rounding_of(a) + rounding_of(b) + skin - found[4]
    felt = acts & int(overlap >= -law.range) & int(abs(found[4]) >= COINCIDENT)
    if not dense and felt == 0:
        return vec3(0.0)
    size = wp.where(felt, law.stiffness * softened(self, overlap), 0.0)
    force = vec2(found[0] * size, found[1] * size)
    return vector(force, cross(vec2(found[2], found[3]) - pivot, force))
