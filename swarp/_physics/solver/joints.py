"""The rows of joints.

Each pulls along the direction that it has as the substep begins, as hard as keeps its error the
same when the substep ends. Unlike a projection onto the joint, that loses no energy.
"""

from typing import Any

import warp as wp

from swarp._core.fields import Sim, real, vec2
from swarp._core.intrinsics import vector
from swarp._core.maths import TINY, cross, direction, from_frame, left, norm, planar, to_frame
from swarp._physics.membership import is_alive
from swarp._physics.movers import FIXED, is_body, pose_of
from swarp._world.joints import Axis


def end_of(self: Sim, k: int, side: Any) -> int:
    """The mover at one end of the joints' row `k`."""
    return self.world.linkage.second[k] if side else self.world.linkage.first[k]


def is_present(self: Sim, e: int, a: int) -> bool:
    return a == FIXED or is_body(self, a) or is_alive(self, e, a)


def holds(self: Sim, e: int, k: int) -> bool:
    """Whether a row acts. A joint lets go of an agent that is not alive."""
    present = is_present(self, e, end_of(self, k, 0)) and is_present(self, e, end_of(self, k, 1))
    return present and self.joint_engaged[e, self.world.linkage.joint[k]]


def frame_of(self: Sim, e: int, a: int) -> tuple[vec2, real, real]:
    """A mover's position and angle, and the radians that a unit of its move turns it."""
    if a == FIXED:
        return vec2(0.0), 0.0, 0.0
    centre, angle, gyration = pose_of(self, e, a)
    return centre, angle, 1.0 / gyration


def anchor(self: Sim, e: int, k: int, side: Any, move: Any) -> Any:
    """One end of a row: its point and angle, how `move` changes those, and its lever after that."""
    a, both = end_of(self, k, side), self.joint_anchors[e, self.world.linkage.joint[k]]
    centre, angle, per_move = frame_of(self, e, a)
    arm = from_frame(vec2(both[2 * side], both[2 * side + 1]), direction(angle))
    turn, moves = move[2] * per_move, real(a != FIXED)
    half = direction(0.5 * turn)  # half angles keep a small turn's effect free of cancellation
    swing = (left(arm) * half[0] - arm * half[1]) * (2.0 * half[1])
    lever = vector((arm + swing) * per_move, per_move, moves)
    return centre + arm, angle, planar(move) * moves + swing, turn, lever


def joint_slope(lever: Any, along: vec2, twist: real) -> Any:
    return vector(along * lever[3], cross(planar(lever), along) + twist * lever[2])


def joint_row(self: Sim, e: int, k: int, moves: Any) -> tuple[real, real, Any]:
    """A row's error, how its movers' two `moves` change that, and its slopes after those moves."""
    point_a, angle_a, shift_a, turn_a, lever_a = anchor(self, e, k, 0, moves[0])
    point_b, angle_b, shift_b, turn_b, lever_b = anchor(self, e, k, 1, moves[1])
    axis, rest = self.world.linkage.axis[k], self.joint_rest[e, self.world.linkage.joint[k]]
    offset, shift = point_b - point_a, shift_b - shift_a
    along, twist = vec2(real(axis == Axis.X), real(axis == Axis.Y)), 0.0
    error, change = wp.dot(along, offset), wp.dot(along, shift)
    if axis == Axis.LENGTH:
        after = offset + shift
        along = after / norm(after) if wp.dot(after, after) > TINY else vec2(1.0, 0.0)
        error = norm(offset) - rest
        change = wp.dot(offset + after, shift) / (norm(offset) + norm(after))
    elif axis == Axis.ANGLE:
        twist = 1.0 / (lever_a[2] + lever_b[2])  # a length, so that every row is in metres
        error, change = (angle_b - angle_a - rest) * twist, (turn_b - turn_a) * twist
    return error, change, (-joint_slope(lever_a, along, twist), joint_slope(lever_b, along, twist))


def engage(self: Sim, e: int, j: int) -> None:
    """Switch joint `j` on, so that it holds its two ends as they now are.

    A `Distance` takes its present length. Any other has its anchor `b` moved to where `a` is.
    """
    k, both = self.world.linkage.first_row[j], self.joint_anchors[e, j]
    centre_a, angle_a, _turn_a = frame_of(self, e, end_of(self, k, 0))
    centre_b, angle_b, _turn_b = frame_of(self, e, end_of(self, k, 1))
    point = centre_a + from_frame(planar(both), direction(angle_a))
    local = to_frame(point - centre_b, direction(angle_b))
    if self.world.linkage.axis[k] == Axis.LENGTH:
        self.joint_rest[e, j] = norm(local - vec2(both[2], both[3]))
    else:
        self.joint_anchors[e, j] = [planar(both), local]
        self.joint_rest[e, j] = angle_b - angle_a
    self.joint_engaged[e, j] = True
