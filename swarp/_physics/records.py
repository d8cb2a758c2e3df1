"""Accessors for the records that device code passes around as plain vectors.

A shape is a rounded rectangle: its centre, x axis, core (half sizes) and rounding.
A manifold is a contact's normal, and then for each of two points its position and its gap.
"""

from typing import Any

from swarp._core.fields import real, vec2


def centre_of(shape: Any) -> vec2:
    return vec2(shape[0], shape[1])


def axis_of(shape: Any) -> vec2:
    return vec2(shape[2], shape[3])


def half_x(shape: Any) -> real:
    return shape[4]


def half_y(shape: Any) -> real:
    return shape[5]


def rounding_of(shape: Any) -> real:
    return shape[6]


def core_of(shape: Any) -> vec2:
    return vec2(half_x(shape), half_y(shape))


def bound_of(shape: Any) -> real:
    """The radius of a bounding circle about the shape's centre."""
    return half_x(shape) + half_y(shape) + rounding_of(shape)


def is_circle(shape: Any) -> bool:
    return half_x(shape) + half_y(shape) == 0.0


def normal_of(manifold: Any) -> vec2:
    return vec2(manifold[0], manifold[1])


def point_of(manifold: Any, k: Any) -> vec2:
    return vec2(manifold[2 + 3 * k], manifold[3 + 3 * k])


def gap_of(manifold: Any, k: Any) -> real:
    return manifold[4 + 3 * k]
