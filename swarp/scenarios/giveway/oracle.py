"""The oracle of `giveway`."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from swarp._core import streams
from swarp.reference.geometry import length, nearest_surface, rotate, unrotate
from swarp.reference.oracle import Oracle, signed_square

AXES = [[1, 0], [-1, 0], [0, 1], [0, -1]]  # each robot's direction of travel
AROUND = [[0, 2, 1, 3], [1, 3, 0, 2], [2, 1, 3, 0], [3, 0, 2, 1]]  # each robot, then anticlockwise


class GiveWay(Oracle):
    def start(self, s: Any) -> None:
        task, n = self.task, self.task.n_agents
        width = task.easy_half_width + task.difficulty * (task.half_width - task.easy_half_width)
        s.corridor = torch.full_like(s.corridor, width)
        corners = s.pos.new_tensor([[-1, -1], [1, -1], [-1, 1], [1, 1]]) * (0.5 + width)
        s.obstacle_pos = corners.expand_as(s.obstacle_pos)
        axes, robots = s.pos.new_tensor(AXES[:n]), torch.arange(n)
        jitter = signed_square(s, robots, 0) * axes.new_tensor([0.04, 0.4 * (width - 0.05)])
        s.pos = rotate(jitter, axes) - 0.9 * axes
        s.goal = (0.9 * axes).expand_as(s.pos)
        order = streams.unit_square(s, robots, 1)[..., 0].argsort(dim=1, stable=True)
        s.priority = order.argsort(1).to(s.pos) / 3

    def judge(self, s: Any, before: Any) -> tuple[Tensor, Tensor, dict[str, Tensor]]:
        task = self.task
        distance = length(s.goal - s.pos)
        progress = length(before.goal - before.pos) - distance
        gaps = length(s.pos[:, None] - s.pos[:, :, None]) - s.radius[:, None] - s.radius[..., None]
        gaps = gaps + torch.eye(task.n_agents, device=gaps.device)
        wall = nearest_surface(s, self.world, s.pos)[1] - s.radius
        depth = 1 - torch.cat([gaps, wall[..., None]], -1) / ((task.half_width - 0.05) / 2)
        crowding, collisions = depth.relu().sum(-1), (gaps < 0.005).sum(-1, dtype=torch.int32)

        success = (distance < task.goal_radius).all(1)
        share = task.shaping_share
        shaping = (1 - share) * progress + share * progress.mean(1, keepdim=True)
        reward = shaping - task.contact_penalty * crowding + self.bonus(s, success)
        info = {"distance": distance, "progress": progress, "crowding": crowding}
        return reward, success, info | {"collisions": collisions}

    def observe(self, s: Any) -> Tensor:
        n = self.task.n_agents
        axes = s.pos.new_tensor(AXES[:n]).expand_as(s.pos)
        around = torch.tensor(AROUND[:n], device=axes.device)
        normal, wall = nearest_surface(s, self.world, s.pos)
        everyone = pad(torch.stack([s.pos, s.vel, axes], 2), (0, 0, 0, 0, 0, 4 - n))
        own = torch.stack([s.pos, s.vel, torch.zeros_like(axes)], 2)
        others = (everyone[:, around[:, 1:]] - own[:, :, None]) * (around[:, 1:, None, None] < n)
        parts = [
            *(unrotate(v, axes) for v in (s.pos, s.vel, s.goal - s.pos)),
            axes,
            (wall - s.radius)[..., None],
            unrotate(normal, axes),
            s.corridor[:, None, None].expand(-1, n, 1),
            unrotate(others, axes[:, :, None, None]).flatten(2),
        ]
        if self.task.use_priority:
            parts.append(pad(s.priority, (0, 4 - n))[:, around])
        return torch.cat(parts, -1)
