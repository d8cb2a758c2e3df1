"""The contact manifold of two rounded rectangles: a normal and two points. See `records.py`."""

from typing import Any

import warp as wp

from swarp._core.fields import real, vec2
from swarp._core.intrinsics import argmax, argmin, vector
from swarp._core.maths import clamp, from_frame, greater, left, lesser, to_frame
from swarp._physics.geometry import shape_distance
from swarp._physics.records import (
    axis_of,
    centre_of,
    core_of,
    half_x,
    half_y,
    is_circle,
    rounding_of,
)

CORNER_BIAS = 1e-4
"""Two corners give the normal only if they are this much further apart than any two faces."""


def from_core(shape: Any, p: vec2) -> tuple[vec2, real]:
    normal, distance = shape_distance(p, centre_of(shape), axis_of(shape), core_of(shape), 0.0)
    return normal, distance


def half_width(shape: Any, normal: vec2) -> real:
    local = to_frame(normal, axis_of(shape))
    return abs(local[0]) * half_x(shape) + abs(local[1]) * half_y(shape)


def face(a: Any, b: Any, k: int) -> vec2:
    """Separating axis `k` of the four that the shapes' faces give, pointing from `a` to `b`."""
    axis = axis_of(a) if k < 2 else axis_of(b)
    normal = axis if k % 2 == 0 else left(axis)
    return normal * wp.sign(wp.dot(normal, centre_of(b) - centre_of(a)))


def gap_along(a: Any, b: Any, normal: vec2) -> real:
    return (
        wp.dot(normal, centre_of(b) - centre_of(a)) - half_width(a, normal) - half_width(b, normal)
    )


def corner(shape: Any, k: int) -> vec2:
    signs = vec2(real(2 * (k % 2) - 1), real(2 * (k // 2 % 2) - 1))
    return centre_of(shape) + from_frame(wp.cw_mul(signs, core_of(shape)), axis_of(shape))


def from_corner(a: Any, b: Any, k: int) -> tuple[vec2, real]:
    """The direction from `a` to `b` and their cores' distance, at one of the eight corners."""
    if k < 4:
        outward, distance = from_core(b, corner(a, k))
        return -outward, distance
    outward, distance = from_core(a, corner(b, k))
    return outward, distance


def corner_gap(a: Any, b: Any, k: int) -> real:
    _normal, distance = from_corner(a, b, k)
    return distance


def contact_normal(a: Any, b: Any) -> vec2:
    """The normal from `a` to `b`: via their nearest points or, if cores overlap, the way out."""
    normal = face(a, b, max(argmax(gap_along(a, b, face(a, b, k)) for k in range(4)), 0))
    faces = gap_along(a, b, normal)
    if faces > 0.0:
        across, distance = from_corner(a, b, max(argmin(corner_gap(a, b, k) for k in range(8)), 0))
        if distance > faces + CORNER_BIAS:
            return across
    return normal


def support_edge(shape: Any, frame: vec2, sign: real) -> Any:
    """The core's edge that best faces `sign * frame`, in that frame: midpoint and half vector."""
    axis = to_frame(axis_of(shape), frame)
    centre = to_frame(centre_of(shape), frame)
    x, y = axis * half_x(shape), left(axis) * half_y(shape)
    if abs(axis[0]) > abs(axis[1]):
        return vector(centre + x * (sign * wp.sign(axis[0])), y * wp.sign(axis[0]))
    return vector(centre - y * (sign * wp.sign(axis[1])), x * wp.sign(axis[1]))


def middle_of(edge: Any) -> vec2:
    return vec2(edge[0], edge[1])


def half_of(edge: Any) -> vec2:
    return vec2(edge[2], edge[3])


def depth_at(edge: Any, across: real) -> real:
    """An edge's coordinate along the normal, at the tangential coordinate `across`."""
    middle, half = middle_of(edge), half_of(edge)
    if half[1] > 0.0:
        return middle[0] + half[0] * clamp((across - middle[1]) / half[1], -1.0, 1.0)
    return middle[0]


def against_end(shape: Any, edge: Any, end: real, normal: vec2, depth: real) -> Any:
    """The position of one end of a shape's support edge, and its gap to a plane at `depth`."""
    middle, half = middle_of(edge), half_of(edge)
    local = vec2(middle[0] + end * half[0] + rounding_of(shape), middle[1] + end * half[1])
    return vector(from_frame(local, normal), depth - middle[0] - end * half[0] - rounding_of(shape))


def against_plane(shape: Any, normal: vec2, depth: real) -> Any:
    """The `manifold` of a shape with the half-plane beyond `depth` along `normal`."""
    edge = support_edge(shape, normal, 1.0)
    return vector(normal, [against_end(shape, edge, end, normal, depth) for end in (-1.0, 1.0)])


def circle_manifold(a: Any, b: Any) -> Any:
    """The `manifold` of two shapes of which one is a circle, and so touches at one point."""
    first = is_circle(a)
    outward, distance = from_core(b if first else a, centre_of(a if first else b))
    toward = outward * wp.where(first, -1.0, 1.0)
    point = centre_of(a) if first else centre_of(b) - toward * distance
    touch = vector(point + toward * rounding_of(a), distance - rounding_of(a) - rounding_of(b))
    return vector(toward, touch, touch)


def room_after(a: Any, b: Any, normal: vec2, approach: vec2) -> real:
    """The least gap along `normal` while `a` moves by `approach` relative to `b`."""
    gap = gap_along(a, b, normal) - rounding_of(a) - rounding_of(b)
    return gap - greater(wp.dot(normal, approach), 0.0)


def passing_normal(a: Any, b: Any, approach: vec2) -> vec2:
    """The `contact_normal`, unless that would stop a move that a face shows to pass clear."""
    normal = contact_normal(a, b)
    if room_after(a, b, normal, approach) < 0.0:
        k = max(argmax(room_after(a, b, face(a, b, k), approach) for k in range(4)), 0)
        if room_after(a, b, face(a, b, k), approach) > 0.0:
            return face(a, b, k)
    return normal


def manifold(a: Any, b: Any, approach: vec2) -> Any:
    """The normal from `a` to `b`, then for each of two points on `a` its position and gap."""
    normal = passing_normal(a, b, approach)
    mine, theirs = support_edge(a, normal, 1.0), support_edge(b, normal, -1.0)
    low = greater(middle_of(mine)[1] - half_of(mine)[1], middle_of(theirs)[1] - half_of(theirs)[1])
    high = lesser(middle_of(mine)[1] + half_of(mine)[1], middle_of(theirs)[1] + half_of(theirs)[1])
    return vector(
        normal,
        [
            [
                from_frame(vec2(depth_at(mine, across) + rounding_of(a), across), normal),
                depth_at(theirs, across) - depth_at(mine, across) - rounding_of(a) - rounding_of(b),
            ]
            for across in (low, high)
        ],
    )
