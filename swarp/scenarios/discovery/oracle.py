"""The oracle of `discovery`."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from swarp.reference.geometry import all_beyond, length, pick
from swarp.reference.oracle import Oracle
from swarp.reference.sensors import observe_neighbours


def nearest_open(s: Any, points: Tensor) -> Tensor:
    """Indices [E, K] of the open targets nearest to `points` [E, K, 2], and -1 for none."""
    distances = length(s.target[:, None] - points[:, :, None])
    index = distances.masked_fill(s.covered[:, None], torch.inf).argmin(2)
    return index.masked_fill(s.covered.all(1, keepdim=True), -1)


def focus(s: Any) -> Tensor:
    return nearest_open(s, s.pos.mean(1, keepdim=True))


def visitors(s: Any, task: Any) -> Tensor:
    return length(s.target[:, None] - s.pos[:, :, None]).lt(task.cover_radius).sum(1)


def sight(s: Any, index: Tensor, task: Any) -> Tensor:
    """What each agent observes [E, A, 3] of the target `index` [E, A or 1]."""
    offsets = s.target[:, None] - s.pos[:, :, None]
    filled = visitors(s, task).to(s.pos) / task.agents_per_target
    seen = torch.cat([offsets, filled[:, None, :, None].expand_as(offsets[..., :1])], -1)
    return pick(seen, index.clamp_min(0)) * (index >= 0)[..., None]


class Discovery(Oracle):
    def start(self, s: Any) -> None:
        radius = self.task.cover_radius
        s.target = self.draw_apart(s, s.target, 1, self.task.extent - radius, 2 * radius)
        self.place_agents(s, lambda i, p: all_beyond(s.target, p, radius + 0.05))

    def potential(self, s: Any) -> Tensor:
        distance = length(sight(s, focus(s), self.task)[..., :2])
        covered = s.covered.sum(1, keepdim=True).to(s.pos)
        total: Tensor = self.task.cover_reward * covered - self.task.approach_factor * distance
        return total

    def judge(self, s: Any, before: Any) -> tuple[Tensor, Tensor, dict[str, Tensor]]:
        task = self.task
        s.covered = s.covered | (visitors(s, task) >= task.agents_per_target)
        success = s.covered.all(1)
        info = {
            "newly_covered": (s.covered & ~before.covered).sum(1, dtype=torch.int32),
            "n_covered": s.covered.sum(1, dtype=torch.int32),
        }
        return self.potential(s) - self.potential(before) + self.bonus(s, success), success, info

    def observe(self, s: Any) -> Tensor:
        task = self.task
        parts = [
            s.pos / task.extent,
            s.vel,
            s.pos.mean(1, keepdim=True) - s.pos,
            s.covered.to(s.pos).mean(1)[:, None, None].expand(-1, task.n_agents, 1),
            sight(s, focus(s), task),
            sight(s, nearest_open(s, s.pos), task),
            observe_neighbours(s, self.world),
        ]
        return torch.cat(parts, -1)
