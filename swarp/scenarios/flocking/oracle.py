"""The oracle of `flocking`."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from swarp.reference.geometry import length
from swarp.reference.oracle import Oracle
from swarp.reference.sensors import nearest_gap, observe_neighbours


class Flocking(Oracle):
    def start(self, s: Any) -> None:
        self.place_agents(s)

    def potential(self, s: Any) -> Tensor:
        task = self.task
        team = task.hold_factor * s.held.to(s.pos) / task.hold_steps
        team = team + task.speed_factor * length(s.vel.mean(1)).clamp_max(1.5 * task.min_speed)
        total: Tensor = (
            team[:, None]
            - length(s.pos - s.pos.mean(1)[:, None]).clamp_min(task.tight_radius / 2)
            - task.alignment_factor * length(s.vel - s.vel.mean(1)[:, None])
        )
        return total

    def judge(self, s: Any, before: Any) -> tuple[Tensor, Tensor, dict[str, Tensor]]:
        task, gap = self.task, nearest_gap(s, self.world)
        distance, speed = length(s.pos - s.pos.mean(1)[:, None]), length(s.vel.mean(1))
        alignment = speed / length(s.vel).mean(1).clamp_min(1e-3)
        crowding, touching = (1 - gap / task.margin).relu(), gap < 0.005

        flocked = ((distance < task.allowed_radius) & ~touching).all(1)
        flocked = flocked & (speed >= task.min_speed) & (alignment >= task.needed_alignment)
        success = self.hold(s, flocked)
        reward = self.potential(s) - self.potential(before) - task.crowding_penalty * crowding
        info = {
            "distance": distance,
            "crowding": crowding,
            "touching": touching,
            "speed": speed,
            "alignment": alignment,
            "flocked": flocked,
        }
        return reward + self.bonus(s, success), success, info

    def observe(self, s: Any) -> Tensor:
        task, to_centroid = self.task, s.pos.mean(1)[:, None] - s.pos
        ones = torch.ones_like(s.pos[..., :1])
        parts = [
            s.pos / task.extent,
            s.vel,
            to_centroid,
            s.vel.mean(1)[:, None] * ones,
            s.pos.mean(1)[:, None] * ones / task.extent,
            length(to_centroid)[..., None] / task.allowed_radius,
            s.held[:, None, None] * ones / task.hold_steps,
            task.difficulty * ones,
            observe_neighbours(s, self.world, velocity=True),
        ]
        return torch.cat(parts, -1)
