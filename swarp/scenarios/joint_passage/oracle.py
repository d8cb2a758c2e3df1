"""The oracle of `joint_passage`."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from swarp._core import streams
from swarp.reference.geometry import length, rotate, unit_at, unrotate
from swarp.reference.oracle import Oracle


class JointPassage(Oracle):
    def start(self, s: Any) -> None:
        task, reach = self.task, self.task.bar_length / 2 + 0.075
        gap, bar, angle, goal, heading = (streams.unit_square(s, 0, draw) for draw in range(1, 6))
        x, low = gap[:, :1] - 0.5, gap.new_tensor([reach - 1, reach + 0.03])
        s.gap = pad(x, (0, 1), value=task.opening)
        outer = x.new_tensor([-1, 1])
        inner = x + outer * task.opening / 2
        s.obstacle_pos = pad(((inner + outer) / 2)[..., None], (0, 1))
        s.obstacle_core = pad(((inner - outer).abs() / 2)[..., None], (0, 1), value=0.03)
        centre, s.goal = (low + unit * (1 - reach - low) for unit in (bar, goal))
        s.body_pos, s.body_angle = -centre[:, None], (2 * angle[:, :1] - 1) * torch.pi
        s.goal_axis = unit_at(heading[:, 0] * torch.pi)
        s.pos = s.body_pos + unit_at(s.body_angle) * outer[:, None] * task.bar_length / 2

    def axis(self, s: Any) -> Tensor:
        axis: Tensor = s.pos.diff(dim=1)[:, 0] / self.task.bar_length
        return axis

    def through(self, s: Any) -> Tensor:
        share: Tensor = (5 * s.pos[..., 1].min(1).values).clamp(0, 1)
        return share

    def potential(self, s: Any) -> Tensor:
        centre, axis, weight = s.body_pos[:, 0], self.axis(s), self.task.turn_factor
        door = torch.stack([s.gap[:, 0], centre[:, 1].relu()], -1)
        below = length(door - centre) + length(s.goal - door) + weight * (axis[:, 0].abs() + 2)
        above = length(s.goal - centre) + weight * unrotate(axis, s.goal_axis)[:, 1].abs()
        return torch.lerp(below, above, self.through(s))

    def judge(self, s: Any, before: Any) -> tuple[Tensor, Tensor, dict[str, Tensor]]:
        task, progress = self.task, self.potential(before) - self.potential(s)
        distance = length(s.goal - s.body_pos[:, 0])
        misalignment = unrotate(self.axis(s), s.goal_axis)[:, 1].abs()
        success = (distance < task.goal_radius) & (misalignment < math.sin(task.goal_angle))
        info = {"progress": progress, "distance": distance, "stretch": length(self.axis(s)) - 1}
        return (progress[:, None] + self.bonus(s, success)).repeat(1, 2), success, info

    def observe(self, s: Any) -> Tensor:
        turns = [unrotate(self.axis(s), other) for other in (s.gap.new_tensor([0, 1]), s.goal_axis)]
        shared = [
            s.gap[:, 1:],
            s.goal - s.body_pos[:, 0],
            *(rotate(turn, turn) for turn in turns),
            self.through(s)[:, None],
        ]
        gap = pad(s.gap[:, None, :1], (0, 1)) - s.pos
        own = [s.pos, s.vel, s.pos.flip(1) - s.pos, s.vel.flip(1), gap]
        return torch.cat([*own, torch.cat(shared, -1)[:, None].expand(-1, 2, -1)], -1)
