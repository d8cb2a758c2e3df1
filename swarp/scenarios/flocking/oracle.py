"""The oracle of `flocking`."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from swarp.reference.geometry import length
from swarp.reference.oracle import Oracle
from swarp.reference.sensors import neighbours, relative


class Flocking(Oracle):
    def start(self, s: Any) -> None:
        for i in range(self.task.n_agents):
            self.place(s, i)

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
        task, nearest = self.task, neighbours(s, self.world)[..., :1]
        radii = 2 * s.radius[..., None] + relative(s.radius[..., None], nearest)[..., 0]
        gap = (length(relative(s.pos, nearest)) - radii).masked_fill(nearest < 0, 1e9)[..., 0]
        distance, speed = length(s.pos - s.pos.mean(1)[:, None]), length(s.vel.mean(1))
        alignment = speed / length(s.vel).mean(1).clamp_min(1e-3)
        crowding, touching = (1 - gap / task.margin).relu(), gap < 0.005

        flocked = ((distance < task.allowed_radius) & ~touching).all(1)
        flocked = flocked & (speed >= task.min_speed) & (alignment >= task.needed_alignment)
        s.held = (s.held + 1).clamp_max(task.hold_steps) * flocked
        success = s.held >= task.hold_steps
        reward = self.potential(s) - self.potential(before) - task.crowding_penalty * crowding
        info = {
            "distance": distance,
            "crowding": crowding,
            "touching": touching,
            "speed": speed,
            "alignment": alignment,
            "flocked": flocked,
        }
        return reward + task.success_bonus * success[:, None].to(reward), success, info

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
            relative(torch.cat([s.pos, s.vel], -1), neighbours(s, self.world)).flatten(2),
        ]
        return torch.cat(parts, -1)
