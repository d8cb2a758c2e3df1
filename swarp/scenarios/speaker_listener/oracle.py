"""The oracle of `speaker_listener`."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from swarp._core import streams
from swarp.reference.geometry import length, pick, unit_at
from swarp.reference.oracle import Oracle, put


class SpeakerListener(Oracle):
    def start(self, s: Any) -> None:
        count, (turn, which) = self.task.n_landmarks, streams.unit_square(s, 0, 1).unbind(-1)
        shares = torch.arange(count).to(turn) / count
        s.landmark = 0.75 * unit_at(2 * torch.pi * (turn[:, None] + shares))
        s.chosen = (which * count).int()
        s.goal = pick(s.landmark, s.chosen.long())
        angle, area = streams.unit_square(s, 1, 0).unbind(-1)
        s.pos = put(s.pos, 1, unit_at(2 * torch.pi * angle) * area.sqrt()[:, None] / 4)

    def astray(self, s: Any) -> Tensor:
        reached: Tensor = length(s.landmark - s.pos[:, 1:]) < self.task.landmark_radius
        return (reached & (one_hot(s.chosen.long(), self.task.n_landmarks) == 0)).any(1)

    def judge(self, s: Any, before: Any) -> tuple[Tensor, Tensor, dict[str, Tensor]]:
        distance, last = (length(x.goal - x.pos[:, 1]) for x in (s, before))
        success = distance < self.task.landmark_radius
        reward = (last - distance)[:, None] + self.bonus(s, success)
        info = {"progress": last - distance, "astray": self.astray(s)}
        return reward.repeat(1, 2), success, info

    def terminated(self, s: Any, success: Tensor) -> Tensor:
        return success | self.astray(s)

    def observe(self, s: Any) -> list[Tensor]:
        target = one_hot(s.chosen.long(), self.task.n_landmarks).to(s.pos)
        offsets = (s.landmark - s.pos[:, 1:]).flatten(1)
        listener = torch.cat([offsets, streams.heard(s, self.world)[:, 1, 0]], -1)
        return [target[:, None], listener[:, None]]
