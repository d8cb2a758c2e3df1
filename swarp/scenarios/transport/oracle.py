"""The oracle of `transport`."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import normalize

from swarp.reference.geometry import length, unrotate
from swarp.reference.oracle import Oracle, signed_square
from swarp.reference.sensors import observe_neighbours


class Transport(Oracle):
    def start(self, s: Any) -> None:
        room = self.task.room
        package = room * signed_square(s, 0, 1)
        s.body_pos = package[:, None]
        s.goal = self.draw(s, 0, 2, room, lambda p: length(p - package) >= room)
        self.place_agents(s)

    def from_spot(self, s: Any) -> Tensor:
        """Each agent's distance from the spot behind the package."""
        back = normalize(s.body_pos - s.goal[:, None], dim=-1)
        return length(s.body_pos + (self.task.package_radius + 0.05) * back - s.pos)

    def judge(self, s: Any, before: Any) -> tuple[Tensor, Tensor, dict[str, Tensor]]:
        task = self.task
        distance, last = (length(x.body_pos[:, 0] - x.goal) for x in (s, before))
        approach = self.from_spot(before) - self.from_spot(s)
        success = distance < task.goal_radius
        shared = (last - distance)[:, None] + self.bonus(s, success)
        info = {"distance": distance, "progress": last - distance, "approach": approach}
        return shared + task.approach_factor * approach, success, info

    def observe(self, s: Any) -> Tensor:
        package, goal = s.body_pos - s.pos, (s.goal[:, None] - s.body_pos).expand_as(s.pos)
        inward, forward = normalize(package, dim=-1), normalize(goal, dim=-1)
        parts = [
            s.pos,
            s.vel,
            inward,
            length(package)[..., None] - self.task.package_radius - 0.05,
            s.body_vel.expand_as(s.pos),
            forward,
            length(goal)[..., None],
            unrotate(inward, forward),
            self.from_spot(s)[..., None],
            observe_neighbours(s, self.world),
        ]
        return torch.cat(parts, -1)
