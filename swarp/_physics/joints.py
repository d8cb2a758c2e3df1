"""The joints of an env, solved together over one substep. `docs/physics.md` gives the equations.

Each row of a joint pulls along the direction that it has as the substep begins, as hard as makes
it hold when the substep ends. That loses no energy, unlike a projection onto the joint.
"""

from typing import Any

import warp as wp

from swarp._core.fields import Discrete, Sim, real, vec2, vec3
from swarp._core.intrinsics import differentiating, unrolled, vector
from swarp._core.maths import TINY, cross, direction, from_frame, greater, norm, planar
from swarp._physics.bodies import share_until
from swarp._physics.links import holds, link_springs, mass_of
from swarp._physics.springs import balance
from swarp._world.joints import Axis

ROUNDS = 4
"""Solves in a substep. Each finds the contacts anew, and the last has their friction."""

PLAY = 1e-3
"""The error, in metres or radians, at which a move is cut short."""

CREEP = 1.02
"""How much a larger one may grow in a substep, so that a joint that cannot hold freezes nothing."""

SLACK = 1e-4
"""Added to the diagonal, as a share of it, so that joints may repeat one another."""


def end_of(self: Sim, r: int, side: Any) -> int:
    """The link at one end of a row, or -1 for the world."""
    return self.world.linkage.second[r] if side else self.world.linkage.first[r]


def anchor(self: Sim, e: int, r: int, side: Any, moved: Any) -> Any:
    """One end of a row: its point, its angle, and its offset over the radius of gyration."""
    k, both = end_of(self, r, side), self.joint_anchors[e, self.world.linkage.joint[r]]
    local = vec2(both[2 * side], both[2 * side + 1])
    if k < 0:
        return vector(local, 0.0, 0.0, 0.0, 0.0)
    pose = self.link_pose[e, k]
    move = self.link_move[e, k] if moved else vec3(0.0)
    angle = pose[2] + move[2] / pose[3]
    arm = from_frame(local, direction(angle))
    return vector(planar(pose) + planar(move) + arm, angle, arm / pose[3], 1.0 / pose[3])


def is_held(self: Sim, e: int, r: int) -> bool:
    return holds(self, e, end_of(self, r, 0)) and holds(self, e, end_of(self, r, 1))


def aim_row(self: Sim, e: int, r: int) -> None:
    """Note how far a row's error grows with the move of each of its links."""
    a, b = anchor(self, e, r, 0, False), anchor(self, e, r, 1, False)
    axis, offset = self.world.linkage.axis[r], planar(b - a)
    along = vec2(real(axis == Axis.X), real(axis == Axis.Y))
    if axis == Axis.LENGTH:
        along = offset / norm(offset) if wp.dot(offset, offset) > TINY else vec2(1.0, 0.0)
    turns = real(axis == Axis.ANGLE)
    first = vector(along, cross(vec2(a[3], a[4]), along) + turns * a[5])
    second = vector(along, cross(vec2(b[3], b[4]), along) + turns * b[5])
    self.row_slope[e, r] = vector(-first, second) * real(is_held(self, e, r))
    self.row_pull[e, r] = 0.0
    self.row_start[e, r] = error_of(self, e, r, a, b)


def at_link(self: Sim, r: int, k: int, both: Any) -> vec3:
    """The half of a row's six numbers that belongs to link `k`, or zeros."""
    first, second = real(end_of(self, r, 0) == k), real(end_of(self, r, 1) == k)
    return vector([both[n] * first + both[n + 3] * second for n in unrolled(3)])


def press_link(self: Sim, e: int, k: int, with_friction: Any) -> None:
    """Balance a link between its inertia, the pulls so far, and the contacts that it presses."""
    pressed = link_springs(self, e, k, self.link_move[e, k], real(with_friction))
    pulls = sum(
        at_link(self, r, k, self.row_slope[e, r]) * self.row_pull[e, r]
        for r in range(self.world.linkage.n_rows)
    )
    self.link_springs[e, k] = pressed
    self.link_move[e, k] = balance(self.link_free[e, k] + pulls / mass_of(self, e, k), pressed)


def give(self: Sim, e: int, r: int, side: Any) -> vec3:
    """How a unit pull of a row moves one of its links."""
    k, slope = end_of(self, r, side), self.row_slope[e, r]
    if k < 0:
        return vec3(0.0)
    pressed = self.link_springs[e, k]
    stiffness = vector([pressed[n] for n in unrolled(6)], 0.0, 0.0, 0.0)
    return balance(vector([slope[3 * side + n] for n in unrolled(3)]), stiffness) / mass_of(
        self, e, k
    )


def error_of(self: Sim, e: int, r: int, a: Any, b: Any) -> real:
    """How far a row is from holding, with its anchors at `a` and `b`."""
    apart = b - a
    axis, rest = self.world.linkage.axis[r], self.joint_rest[e, self.world.linkage.joint[r]]
    error = wp.where(axis == Axis.X, apart[0], apart[1])
    if axis == Axis.LENGTH:
        error = norm(planar(apart)) - rest
    elif axis == Axis.ANGLE:
        error = apart[2] - rest
    return error * real(is_held(self, e, r))


def moved_error(self: Sim, e: int, r: int) -> real:
    return error_of(self, e, r, anchor(self, e, r, 0, True), anchor(self, e, r, 1, True))


def limit_row(self: Sim, e: int, r: int) -> None:
    """Note the share of the moves that a row allows, should the solves have fallen short."""
    start = self.row_start[e, r]
    change = moved_error(self, e, r) - start
    most = greater(CREEP * abs(start), PLAY)
    self.row_share[e, r] = share_until(abs(change), most - wp.sign(change) * start)


def measure_row(self: Sim, e: int, r: int) -> None:
    self.row_error[e, r] = moved_error(self, e, r)
    self.row_give[e, r] = [give(self, e, r, 0), give(self, e, r, 1)]


def response(self: Sim, e: int, r: int, other: int) -> real:
    """How far a unit pull of the `other` row changes the error of row `r`."""
    slope, moves = self.row_slope[e, r], self.row_give[e, other]
    first, second = (
        at_link(self, other, end_of(self, r, 0), moves),
        at_link(self, other, end_of(self, r, 1), moves),
    )
    total = wp.dot(slope, vector(first, second))
    return total * (1.0 + SLACK) + real(not is_held(self, e, r)) if r == other else total


def solve_rows(self: Sim, e: int, i: int) -> None:
    """Invert the responses in place, by Gauss and Jordan, and find the pulls that end all error."""
    n = self.world.linkage.n_rows
    for r in range(n):
        for c in range(n):
            self.row_inverse[e, r, c] = response(self, e, r, c)
    for p in range(n):
        scale = 1.0 / wp.max(self.row_inverse[e, p, p], TINY)
        self.row_inverse[e, p, p] = 1.0
        for c in range(n):
            self.row_inverse[e, p, c] *= scale
        for r in range(n):
            factor = self.row_inverse[e, r, p]
            if r != p and factor != 0.0:
                self.row_inverse[e, r, p] = 0.0
                for c in range(n):
                    self.row_inverse[e, r, c] -= factor * self.row_inverse[e, p, c]
    for r in range(n):
        self.row_found[e, r] = -sum(
            self.row_inverse[e, r, c] * self.row_error[e, c] for c in range(n)
        )


def found(self: Sim, e: int, r: int) -> Discrete:
    return self.row_found[e, r]


def inverse(self: Sim, e: int, r: int, c: int) -> Discrete:
    return self.row_inverse[e, r, c]


def residual(self: Sim, e: int, r: int) -> real:
    n = self.world.linkage.n_rows
    return self.row_error[e, r] + sum(response(self, e, r, c) * found(self, e, c) for c in range(n))


def tighten_row(self: Sim, e: int, r: int) -> None:
    """Take on the pull that was found. Its gradient is that of one more, vanishing, Newton step."""
    change, n = found(self, e, r), self.world.linkage.n_rows
    if differentiating():
        change -= sum(inverse(self, e, r, c) * residual(self, e, c) for c in range(n))
    self.row_change[e, r] = change
    self.row_pull[e, r] += change


def pull_link(self: Sim, e: int, k: int) -> None:
    self.link_move[e, k] += sum(
        at_link(self, r, k, self.row_give[e, r]) * self.row_change[e, r]
        for r in range(self.world.linkage.n_rows)
    )
