"""The oracle of `formation`."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import torch
from torch import Tensor

from swarp._core import streams
from swarp.reference.geometry import length, unit_at
from swarp.reference.oracle import Oracle, put
from swarp.reference.sensors import neighbours, relative


class Formation(Oracle):
    def start(self, s: Any) -> None:
        task, n = self.task, self.task.n_agents
        s.centre = (2 * streams.unit_square(s, 0, 1) - 1) * (task.extent - task.circumradius - 0.1)
        turns = streams.unit_square(s, 0, 2)[:, :1] + torch.arange(n).to(s.pos) / n
        s.slot = s.centre[:, None] + task.circumradius * unit_at(math.tau * turns)

        def free(i: int, p: Tensor) -> Tensor:
            return self.roomy(s, i, p, s.pos).logical_and(
                length(p - s.slot[:, i]) >= 2 * task.tolerance
            )

        for i in range(n):
            half = task.extent - s.radius[:, i, None]
            s.pos = put(s.pos, i, self.draw(s, i, 0, half, partial(free, i)))

    def judge(self, s: Any, before: Any) -> tuple[Tensor, Tensor, dict[str, Tensor]]:
        task, nearest = self.task, neighbours(s, self.world)[..., :1]
        distance = length(s.slot - s.pos)
        progress = length(before.slot - before.pos) - distance
        radii = 2 * s.radius[..., None] + relative(s.radius[..., None], nearest)[..., 0]
        gap = (length(relative(s.pos, nearest)) - radii).masked_fill(nearest < 0, 1e9)[..., 0]
        crowding = (1 - gap / task.margin).relu()

        s.held = (s.held + 1).clamp_max(task.hold_steps) * (distance.amax(1) < task.tolerance)
        success = s.held >= task.hold_steps
        bonus = task.success_bonus * success[:, None].to(s.pos)
        info = {
            "distance": distance,
            "progress": progress,
            "crowding": crowding,
            "touching": gap < 0.005,
        }
        return progress - task.crowding_penalty * crowding + bonus, success, info

    def observe(self, s: Any) -> Tensor:
        parts = [
            s.pos / self.task.extent,
            s.vel,
            s.slot - s.pos,
            s.centre[:, None] - s.pos,
            s.held[:, None, None] * torch.ones_like(s.pos[..., :1]) / self.task.hold_steps,
            relative(torch.cat([s.pos, s.vel], -1), neighbours(s, self.world)).flatten(2),
        ]
        return torch.cat(parts, -1)
