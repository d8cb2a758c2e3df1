"""The oracle of `pusht`."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from swarp.reference.geometry import (
    dot,
    from_parts,
    length,
    perpendicular,
    pick,
    rotate,
    unit_at,
    unrotate,
)
from swarp.reference.oracle import Oracle, signed_square
from swarp.reference.sensors import observe_neighbours

CORNERS = [[1, 1], [-1, 1], [-1, -1], [1, -1]]
SIDES = [[1, 0], [0, 1], [-1, 0], [0, -1]]


def clip(polygon: Tensor, normal: Tensor, limit: Tensor) -> Tensor:
    """Clip a polygon [..., V, 2] to `normal . p <= limit`. The result has 2V vertices.

    Vertices beyond the line are projected onto it, where they add no area.
    """
    beyond = (dot(polygon, normal) - limit)[..., None]
    following = beyond.roll(-1, -2)
    crosses = beyond * following < 0
    share = beyond / torch.where(crosses, beyond - following, 1.0)
    kept = polygon - beyond.relu() * normal
    crossing = torch.where(crosses, polygon.lerp(polygon.roll(-1, -2), share), kept)
    return torch.stack([kept, crossing], -2).flatten(-3, -2)


def coverage(s: Any, pos: Tensor, angle: Tensor) -> Tensor:
    """The share [E] of the target that a T covers, by clipping its boxes to the target's."""
    corners = s.part_pos[:, :, None] + s.part_core[:, :, None] * pos.new_tensor(CORNERS)
    corners = rotate(corners, unit_at(angle)[:, None, None]) + (pos - s.goal)[:, None, None]
    polygon = unrotate(corners, s.goal_axis[:, None, None])[:, None] - s.part_pos[:, :, None, None]
    for normal in pos.new_tensor(SIDES):
        polygon = clip(polygon, normal, dot(s.part_core, normal.abs())[..., None, None])
    area = dot(perpendicular(polygon), polygon.roll(-1, -2)).sum((1, 2, 3)) / 2
    share: Tensor = area / (4 * s.part_core.prod(-1).sum(-1))
    return share.clamp(0.0, 1.0)


def sharpened(error: Tensor) -> Tensor:
    return error / (0.1 + length(error)[..., None])


class PushT(Oracle):
    def start(self, s: Any) -> None:
        task = self.task
        heading, turn = (signed_square(s, 0, k)[:, 0] * torch.pi for k in (1, 3))
        s.goal, s.goal_axis = task.room * signed_square(s, 0, 2), unit_at(heading)
        angle, share = heading + task.difficulty * turn, 0.35 + 0.65 * task.difficulty

        def off_target(p: Tensor) -> Tensor:
            return coverage(s, s.goal.lerp(p, share), angle) <= float(task.success_coverage) - 0.25

        s.body_pos = s.goal.lerp(self.draw(s, 0, 4, task.room, off_target), share)[:, None]
        s.body_angle = angle[:, None]
        self.place_agents(s)

    def surface(self, s: Any) -> tuple[Tensor, Tensor]:
        """The direction and distance from each agent to the T; ties go to the bar."""
        normals, distances = from_parts(s, self.world, s.pos)
        distances = distances.relu()
        stem = (distances.square().diff()[..., 0] < -1e-6).long()
        distance = pick(distances, stem)
        return -pick(normals, stem) * (distance > 0)[..., None], distance

    def errors(self, s: Any) -> tuple[Tensor, Tensor, Tensor]:
        """The T's distance and misalignment from the target, and the cost that combines them."""
        distance = length(s.body_pos[:, 0] - s.goal)
        misalignment = length(unit_at(s.body_angle[:, 0]) - s.goal_axis)
        x = distance + self.task.heading_factor * misalignment
        return distance, misalignment, x * (1 + self.task.precision_factor / (x + 0.1))

    def judge(self, s: Any, before: Any) -> tuple[Tensor, Tensor, dict[str, Tensor]]:
        task = self.task
        distance, misalignment, cost = self.errors(s)
        info = {
            "coverage": coverage(s, s.body_pos[:, 0], s.body_angle[:, 0]),
            "distance": distance,
            "misalignment": misalignment,
            "progress": self.errors(before)[2] - cost,
            "approach": self.surface(before)[1] - self.surface(s)[1],
        }
        success = info["coverage"] >= task.success_coverage
        shared = info["progress"][:, None] + self.bonus(s, success)
        return shared + task.approach_factor * info["approach"], success, info

    def observe(self, s: Any) -> Tensor:
        axis, gyration = unit_at(s.body_angle), s.body_gyration[..., None]
        shift, turn = s.goal[:, None] - s.body_pos, unrotate(s.goal_axis[:, None], axis)
        chord = 2 * (torch.atan2(turn[..., 1:], turn[..., :1]) / 2).sin()
        error = sharpened(torch.cat([unrotate(shift, axis), chord * gyration], -1))
        push, distance = self.surface(s)
        arm = s.pos + push * distance[..., None] - s.body_pos
        moment_arm = dot(perpendicular(arm), push)[..., None] / gyration
        remaining = sharpened(shift + rotate(arm, turn) - arm)
        parts = [
            s.pos,
            s.vel,
            s.body_pos - s.pos,
            axis,
            s.body_vel,
            s.body_spin[..., None] * gyration,
            shift,
            unrotate(s.pos - s.body_pos, axis),
            turn,
            error,
            push,
            distance[..., None] - 0.05,
            moment_arm,
            remaining,
            unrotate(remaining, push),
            dot(torch.cat([unrotate(push, axis), moment_arm], -1), error)[..., None],
            observe_neighbours(s, self.world),
        ]
        return torch.cat([part.expand(-1, s.pos.shape[1], -1) for part in parts], -1)
