"""The oracle of `balance`."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from swarp._core import streams
from swarp.reference.geometry import length, unit_at, unrotate
from swarp.reference.oracle import Oracle


class Balance(Oracle):
    def places(self, like: Tensor) -> Tensor:
        """The agents' assigned places [A, 2] under the beam, in its frame."""
        along = torch.linspace(-0.35, 0.35, self.task.n_agents, dtype=like.dtype) * self.task.length
        return pad(along[:, None], (0, 1), value=-0.07).to(like)

    def start(self, s: Any) -> None:
        x, along = (streams.unit_square(s, 0, draw)[:, :1] - 0.5 for draw in (1, 2))
        beam = pad(0.9 * x, (0, 1), value=-0.75)
        ball = beam + pad(along * self.task.length * self.task.ball_spread, (0, 1), value=0.08)
        s.body_pos, s.pos = torch.stack([beam, ball], 1), beam[:, None] + self.places(beam)
        s.goal = streams.unit_square(s, 0, 3) * x.new_tensor([0.9, 0.75]) - x.new_tensor([0.45, 0])

    def in_frame(self, s: Any, points: Tensor) -> Tensor:
        return unrotate(points - s.body_pos[:, :1], unit_at(s.body_angle[:, :1]))

    def imbalance(self, s: Any) -> Tensor:
        """The cost [E, A] whose fall is `poise`."""
        ball = self.in_frame(s, s.body_pos[:, 1:])[..., :1]
        terms = ball, self.in_frame(s, s.pos) - self.places(s.pos), s.body_angle[:, :1, None].sin()
        off_centre, off_place, tilt = (length(pad(term, (0, 1), value=0.02)) for term in terms)
        return off_centre + off_place + tilt

    def dropped(self, s: Any) -> Tensor:
        along, above = self.in_frame(s, s.body_pos[:, 1:])[:, 0].unbind(-1)
        return torch.logical_or(along.abs() > self.task.length / 2 + 0.06, above < 0)

    def judge(self, s: Any, before: Any) -> tuple[Tensor, Tensor, dict[str, Tensor]]:
        task, dropped = self.task, self.dropped(s)
        distance, last = (length(x.goal - x.body_pos[:, 1]) for x in (s, before))
        success = (distance < task.goal_radius) & ~dropped
        poise = self.imbalance(before) - self.imbalance(s)
        ending = task.success_bonus * success.to(last) - task.drop_penalty * dropped.to(last)
        info = {"distance": distance, "progress": last - distance, "poise": poise}
        reward = (last - distance + ending)[:, None] + task.poise_factor * poise
        return reward, success, info | {"dropped": dropped}

    def terminated(self, s: Any, success: Tensor) -> Tensor:
        return success | self.dropped(s)

    def observe(self, s: Any) -> Tensor:
        under = self.in_frame(s, s.pos)
        shared = [
            unit_at(s.body_angle[:, 0]),
            s.body_vel[:, 0],
            s.body_spin[:, :1],
            self.in_frame(s, s.body_pos[:, 1:])[:, 0],
            s.body_vel[:, 1] - s.body_vel[:, 0],
            s.goal - s.body_pos[:, 1],
            s.body_pos[:, 0],
        ]
        everyone = torch.cat(shared, -1)[:, None].expand(-1, self.task.n_agents, -1)
        return torch.cat([s.vel, under, (under - self.places(under))[..., :1], everyone], -1)
