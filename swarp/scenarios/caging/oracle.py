"""The oracle of `caging`."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor

from swarp.reference.geometry import length, shorten
from swarp.reference.oracle import Oracle, signed_square
from swarp.reference.sensors import relative


def bearings(s: Any) -> Tensor:
    offset: Tensor = s.pos - s.body_pos
    return offset / length(offset)[..., None]


def angular_gaps(s: Any) -> tuple[Tensor, Tensor]:
    """The angles [E, A, 2] to the next agent anticlockwise and clockwise, and their indices."""
    x, y = (s.pos - s.body_pos).unbind(-1)
    angles, order = torch.atan2(y, x).sort(dim=1, stable=True)
    gaps = angles.diff(dim=1, append=angles[:, :1] + math.tau)
    place = order.argsort(1)[..., None]
    return (
        torch.stack([gaps, gaps.roll(1, 1)], -1).take_along_dim(place, 1),
        torch.stack([order.roll(-1, 1), order.roll(1, 1)], -1).take_along_dim(place, 1),
    )


class Caging(Oracle):
    def start(self, s: Any) -> None:
        task = self.task
        disc = signed_square(s, 0, 1) * (task.extent - task.cage - 0.05)
        s.body_pos = disc[:, None]
        self.place_agents(s, lambda i, p: length(p - disc) >= task.cage + 0.1)

    def steer(self, s: Any) -> Tensor:
        task = self.task
        beyond = (torch.stack([-s.body_pos, s.body_pos]) - (task.extent - task.cage - 0.15)).relu()
        drift = 10 * (beyond[0] - beyond[1]) - bearings(s).mean(1, keepdim=True)
        velocity: Tensor = shorten(drift, drift.new_ones(())) * task.drift_speed * task.difficulty
        return velocity

    def measure(self, s: Any) -> dict[str, Tensor]:
        gaps = angular_gaps(s)[0]
        return {
            "distance": length(s.pos - s.body_pos),
            "imbalance": gaps.diff()[..., 0].abs() / 2,
            "largest_gap": gaps[..., 0].amax(1),
        }

    def potential(self, s: Any) -> Tensor:
        task, measured = self.task, self.measure(s)
        team = task.hold_factor * s.held.to(s.pos) / task.hold_steps
        team = team - task.gap_factor * measured["largest_gap"]
        own = (measured["distance"] - task.ring).abs() + task.spacing_factor * measured["imbalance"]
        total: Tensor = team[:, None] - own
        return total

    def judge(self, s: Any, before: Any) -> tuple[Tensor, Tensor, dict[str, Tensor]]:
        task, info = self.task, self.measure(s)
        closed = (info["distance"].amax(1) < task.cage) & (info["largest_gap"] < task.gap_limit)
        success = self.hold(s, closed)
        reward = self.potential(s) - self.potential(before) + self.bonus(s, success)
        return reward, success, info | {"closed": closed}

    def observe(self, s: Any) -> Tensor:
        task, unit = self.task, bearings(s)
        ones = torch.ones_like(s.pos[..., :1])
        parts = [
            s.pos / task.extent,
            s.vel,
            s.body_pos - s.pos,
            s.body_vel * ones,
            unit,
            unit.mean(1, keepdim=True) * ones,
            (length(s.pos - s.body_pos)[..., None] - task.cage) / task.cage,
            s.held[:, None, None] * ones / task.hold_steps,
            task.difficulty * ones,
            relative(torch.cat([s.pos, unit], -1), angular_gaps(s)[1]).flatten(2),
        ]
        return torch.cat(parts, -1)
