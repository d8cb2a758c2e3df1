"""The oracle of `caging`."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import torch
from torch import Tensor

from swarp._core import streams
from swarp.reference.geometry import length, shorten
from swarp.reference.oracle import Oracle, put
from swarp.reference.sensors import relative


def bearings(s: Any) -> Tensor:
    offset: Tensor = s.pos - s.body_pos
    return offset / length(offset)[..., None]


def around(s: Any) -> tuple[Tensor, Tensor]:
    """The gaps [E, A, 2] to the next agent anticlockwise and clockwise, and who those are."""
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
        spot = (2 * streams.unit_square(s, 0, 1) - 1) * (task.extent - task.cage - 0.05)
        s.body_pos = spot[:, None]

        def free(i: int, p: Tensor) -> Tensor:
            return self.roomy(s, i, p, s.pos).logical_and(length(p - spot) >= task.cage + 0.1)

        for i in range(task.n_agents):
            half = task.extent - s.radius[:, i, None]
            s.pos = put(s.pos, i, self.draw(s, i, 0, half, partial(free, i)))

    def steer(self, s: Any) -> Tensor:
        task = self.task
        beyond = (torch.stack([-s.body_pos, s.body_pos]) - (task.extent - task.cage - 0.15)).relu()
        urge = 10 * (beyond[0] - beyond[1]) - bearings(s).mean(1, keepdim=True)
        velocity: Tensor = shorten(urge, urge.new_ones(())) * task.drift_speed * task.difficulty
        return velocity

    def measure(self, s: Any) -> dict[str, Tensor]:
        gaps = around(s)[0]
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
        s.held = (s.held + 1).clamp_max(task.hold_steps) * closed
        success = s.held >= task.hold_steps
        bonus = task.success_bonus * success[:, None].to(s.pos)
        return (
            self.potential(s) - self.potential(before) + bonus,
            success,
            info | {"closed": closed},
        )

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
            relative(torch.cat([s.pos, unit], -1), around(s)[1]).flatten(2),
        ]
        return torch.cat(parts, -1)
