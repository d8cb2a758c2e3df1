"""The oracle of `formation`."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor

from swarp._core import streams
from swarp.reference.geometry import length, unit_at
from swarp.reference.oracle import Oracle, signed_square
from swarp.reference.sensors import nearest_gap, observe_neighbours


class Formation(Oracle):
    def start(self, s: Any) -> None:
        task, n = self.task, self.task.n_agents
        s.centre = signed_square(s, 0, 1) * (task.extent - task.circumradius - 0.1)
        turns = streams.unit_square(s, 0, 2)[:, :1] + torch.arange(n).to(s.pos) / n
        s.slot = s.centre[:, None] + task.circumradius * unit_at(math.tau * turns)
        self.place_agents(s, lambda i, p: length(p - s.slot[:, i]) >= 2 * task.tolerance)

    def judge(self, s: Any, before: Any) -> tuple[Tensor, Tensor, dict[str, Tensor]]:
        task, distance = self.task, length(s.slot - s.pos)
        progress = length(before.slot - before.pos) - distance
        gap = nearest_gap(s, self.world)
        crowding = (1 - gap / task.margin).relu()
        success = self.hold(s, distance.amax(1) < task.tolerance)
        reward = progress - task.crowding_penalty * crowding + self.bonus(s, success)
        info = {"distance": distance, "progress": progress, "crowding": crowding}
        return reward, success, info | {"touching": gap < 0.005}

    def observe(self, s: Any) -> Tensor:
        parts = [
            s.pos / self.task.extent,
            s.vel,
            s.slot - s.pos,
            s.centre[:, None] - s.pos,
            s.held[:, None, None] * torch.ones_like(s.pos[..., :1]) / self.task.hold_steps,
            observe_neighbours(s, self.world, velocity=True),
        ]
        return torch.cat(parts, -1)
