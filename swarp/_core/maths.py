"""Small device functions whose values and gradients are finite everywhere."""

from typing import Any

import warp as wp

from swarp._core.errors import Fault
from swarp._core.fields import Sim, real, vec, vec2, vec3, vec4
from swarp._core.intrinsics import alarm, unrolled, vector, vectorising

TINY = 1e-18
"""Added under square roots: lengths below 1e-9 count as zero."""


def lesser(a: Any, b: Any) -> Any:
    """The minimum of two scalars, in one instruction. A NaN in `a` propagates."""
    return wp.where(b < a, b, a)


def greater(a: Any, b: Any) -> Any:
    """The maximum of two scalars, in one instruction. A NaN in `a` propagates."""
    return wp.where(b > a, b, a)


def clamp(x: Any, low: Any, high: Any) -> Any:
    """`x` clamped to [low, high]."""
    return lesser(greater(x, low), high)


def norm(v: Any) -> real:
    """The length of a vector."""
    return wp.sqrt(wp.dot(v, v) + TINY)


def limit(v: Any, most: real) -> Any:
    """`v`, shortened to the length `most` if it is longer."""
    bound = most * most + TINY
    return v * wp.sqrt(bound / greater(wp.dot(v, v), bound))


def shorten(v: Any, most: real) -> Any:
    """Like `limit`, but with a branch, which beats a square root where code is not vectorised."""
    return limit(v, most) if wp.dot(v, v) > most * most + TINY else v


def ground_drag(v: vec2, most: real, h: real) -> vec2:
    """The ground's braking of a velocity: `most` m/s², never past rest on either axis in `h`."""
    per_speed = -1.0 / norm(v)
    return vector([v[k] * per_speed * lesser(most, abs(v[k]) / h) for k in unrolled(2)])


def ramp(gap: real, band: real) -> real:
    """A linear ramp: 0 for a gap wider than `band`, rising to 1 at contact."""
    return greater(1.0 - gap * (1.0 / band), 0.0)


def direction(angle: real) -> vec2:
    """The unit vector at an angle."""
    return vec2(wp.cos(angle), wp.sin(angle))


def left(v: vec2) -> vec2:
    """`v` turned a quarter turn anticlockwise."""
    return vec2(-v[1], v[0])


def cross(a: vec2, b: vec2) -> real:
    """The z component of a planar cross product."""
    return a[0] * b[1] - a[1] * b[0]


def to_frame(v: vec2, axis: vec2) -> vec2:
    """A world vector in the frame whose x axis is the unit vector `axis`."""
    return vec2(wp.dot(axis, v), cross(axis, v))


def from_frame(v: vec2, axis: vec2) -> vec2:
    """The inverse of `to_frame`."""
    return axis * v[0] + left(axis) * v[1]


def rotate(q: vec4, v: vec3) -> vec3:
    """`v` turned by the unit quaternion x, y, z, w."""
    axis = vec3(q[0], q[1], q[2])
    twice = wp.cross(axis, v) * 2.0
    return v + twice * q[3] + wp.cross(axis, twice)


def core_distance(p: vec2, core: vec2) -> tuple[vec2, real]:
    """The outward normal and signed distance at `p` of a centred rectangle of half sizes `core`."""
    sx, sy = wp.sign(p[0]), wp.sign(p[1])
    x, y = p[0] * sx - core[0], p[1] * sy - core[1]
    beyond_x, beyond_y = greater(x, 0.0), greater(y, 0.0)
    squared = beyond_x * beyond_x + beyond_y * beyond_y
    outside, distance = squared > TINY, wp.sqrt(greater(squared, TINY))
    # Scalar selects, which vectorise: outside it is the nearest point, inside the nearest face.
    nx = wp.where(outside, beyond_x / distance, real(x > y))
    ny = wp.where(outside, beyond_y / distance, real(x <= y))
    return vec2(nx * sx, ny * sy), wp.where(outside, distance, greater(y, x))


def simd_hint(x: real) -> real:
    """Return `x` as a sum: LLVM cannot vectorise a loop that builds vectors straight from loads."""
    return x + 0.0 if vectorising() else x


def planar(v: Any) -> vec2:
    """The x and y of a vector."""
    return vec2(simd_hint(v[0]), simd_hint(v[1]))


def lift(self: Sim, v: vec2, z: real = 0.0) -> vec:
    """A planar vector as one of the world's: in a 3D world, `z` is appended."""
    return vector(v, [z for _ in unrolled(self.world.dims - 2)])


def finite(v: Any) -> bool:
    """Whether every component of a vector is finite."""
    zero_or_nan = v - v
    return wp.dot(zero_or_nan, zero_or_nan) == 0.0


def report(self: Sim, e: int, fault: Fault) -> None:
    """Record a fault of env `e`, which the host then raises."""
    self.fault[e] = fault
    if not vectorising():  # the fused kernel looks for faults itself, outside its vector loops
        alarm()
