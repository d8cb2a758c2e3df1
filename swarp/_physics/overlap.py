"""The exact area that two rectangles share.

Clamping one rectangle's outline into the other leaves a closed curve around the shared area, which
Green's theorem gives as a sum over the four edges. That needs no branch and no list of vertices.
"""

import warp as wp

from swarp._core.fields import real, vec2
from swarp._core.maths import clamp, left

MIN_SPAN = 1e-9
"""An edge that spans less than this along an axis counts as perpendicular to it."""


def ratio(rise: real, run: real) -> real:
    """`rise / run`, kept finite for a `run` near zero."""
    return rise / wp.where(abs(run) < MIN_SPAN, 1.0, run)


def swept(p: vec2, q: vec2, half: vec2) -> real:
    """The integral of x dy along the segment from `p` to `q`, clamped into ±`half`."""
    y0, y1 = clamp(p[1], -half[1], half[1]), clamp(q[1], -half[1], half[1])
    slope = ratio(q[0] - p[0], q[1] - p[1])
    x0, x1 = p[0] + (y0 - p[1]) * slope, q[0] + (y1 - q[1]) * slope
    c0, c1 = clamp(x0, -half[0], half[0]), clamp(x1, -half[0], half[0])
    inside = clamp(ratio(c1 - c0, x1 - x0), 0.0, 1.0)
    return 0.5 * (y1 - y0) * wp.lerp(c0 + c1, x0 + x1, inside)


def box_overlap(half: vec2, pos: vec2, axis: vec2, other_half: vec2) -> real:
    """The area within ±`half` of a rectangle at `pos`, whose x axis is the unit vector `axis`."""
    u, v = axis * other_half[0], left(axis) * other_half[1]
    a, b, c, d = pos + u + v, pos - u + v, pos - u - v, pos + u - v
    return swept(a, b, half) + swept(b, c, half) + swept(c, d, half) + swept(d, a, half)
