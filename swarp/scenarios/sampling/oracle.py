"""The oracle of `sampling`."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import one_hot, pad

from swarp._core import streams
from swarp.reference.oracle import Oracle
from swarp.reference.sensors import observe_neighbours


def field(s: Any) -> Tensor:
    """What is left in each cell, as [E, y, x]."""
    left: Tensor = (s.profile[:, :, None, :, 1] * s.profile[:, None, :, :, 0]).sum(-1) * ~s.emptied
    return left


class Sampling(Oracle):
    def cells(self, s: Any) -> tuple[Tensor, Tensor]:
        """Each agent's column and row [E, A, 2], and its offset from that cell's centre."""
        place = (s.pos / self.task.extent + 1) * self.task.side / 2
        index = place.detach().floor().long().clamp(0, self.task.side - 1)
        return index, 2 * (place - index) - 1

    def occupied(self, s: Any) -> Tensor:
        """A one-hot map [E, A, y, x] of each agent's cell."""
        marks = one_hot(self.cells(s)[0], self.task.side)
        return (marks[:, :, 1, :, None] * marks[:, :, 0, None, :]).to(s.pos.dtype)

    def start(self, s: Any) -> None:
        task = self.task
        peaks = 1.6 * streams.unit_square(s, torch.arange(task.n_peaks), 1) - 0.8
        centres = 2 * (torch.arange(task.side).to(s.pos) + 0.5) / task.side - 1
        offsets = centres[:, None, None] - peaks[:, None]
        s.profile = (-(offsets**2) / (2 * task.peak_width**2)).exp()
        self.place_agents(s)
        s.emptied = self.occupied(s).sum(1) > 0
        s.total = field(s).sum((1, 2))

    def judge(self, s: Any, before: Any) -> tuple[Tensor, Tensor, dict[str, Tensor]]:
        task, occupied = self.task, self.occupied(s)
        crowd = occupied.sum(1)
        taken = (occupied * (field(s) / crowd.clamp_min(1))[:, None]).sum((2, 3))
        sampled = taken / s.total[:, None]
        s.emptied = s.emptied | (crowd > 0)
        s.consumed = s.consumed + sampled.sum(1)
        success = s.consumed >= task.needed_share
        mixed = (1 - task.shaping_share) * sampled + task.shaping_share * sampled.mean(1, True)
        reward = task.sample_factor * task.n_agents * mixed
        info = {"sampled": sampled, "share": s.consumed.clone()}
        return reward + self.bonus(s, success), success, info

    def observe(self, s: Any) -> Tensor:
        task, (index, within) = self.task, self.cells(s)
        windows = pad(field(s), (1, 1, 1, 1)).unfold(1, 3, 1).unfold(2, 3, 1)
        envs = torch.arange(len(index), device=index.device)[:, None]
        parts = [
            s.pos / task.extent,
            s.vel,
            within,
            windows[envs, index[..., 1], index[..., 0]].flatten(2),
            (s.consumed / task.needed_share)[:, None, None].expand(-1, task.n_agents, 1),
            observe_neighbours(s, self.world.replace(n_neighbours=1)),
        ]
        return torch.cat(parts, -1)
