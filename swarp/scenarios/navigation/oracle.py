"""The oracle of `navigation`."""

from __future__ import annotations

from functools import partial
from typing import Any

import torch
from torch import Tensor

from swarp._core import streams
from swarp.reference.geometry import length, nearest_surface, unit_at
from swarp.reference.lidar import scan
from swarp.reference.oracle import Oracle, put
from swarp.reference.sensors import neighbours, relative


class Navigation(Oracle):
    def start(self, s: Any) -> None:
        task = self.task
        lane = 3 * task.agent_radius

        def spaced(m: int, p: Tensor) -> Tensor:
            return torch.all(
                length(s.obstacle_pos[:, :m] - p[:, None]) >= 2 * task.obstacle_radius + lane, 1
            )

        def reachable(i: int, p: Tensor) -> Tensor:
            return length(p - s.pos[:, i]).ge(2 * task.goal_radius) & self.roomy(s, i, p, s.goal)

        for m in range(task.n_obstacles):
            spot = self.draw(s, m, 2, task.extent - task.obstacle_radius - lane, partial(spaced, m))
            s.obstacle_pos = put(s.obstacle_pos, m, spot)
        for i in range(task.n_agents):
            self.place(s, i)
            half = task.extent - s.radius[:, i, None]
            s.goal = put(s.goal, i, self.draw(s, i, 1, half, partial(reachable, i)))
        if task.dynamics != "holonomic":
            s.heading = (
                2 * streams.unit_square(s, torch.arange(task.n_agents), 3)[..., 0] - 1
            ) * torch.pi

    def judge(self, s: Any, before: Any) -> tuple[Tensor, Tensor, dict[str, Tensor]]:
        task, index = self.task, neighbours(s, self.world)
        distance = length(s.goal - s.pos)
        progress = length(before.goal - before.pos) - distance
        their_radius = s.radius.gather(1, index.clamp_min(0).flatten(1)).view_as(index)
        to_agents = (length(relative(s.pos, index)) - their_radius).masked_fill(index < 0, 1e9)
        to_surface = nearest_surface(s, self.world, s.pos)[1]
        gaps = torch.cat([to_agents, to_surface[..., None]], -1) - s.radius[..., None]
        crowding = (1 - gaps / task.margin).relu().sum(-1)
        collisions = (gaps < s.radius[..., None] / 10).sum(-1, dtype=torch.int32)

        success = (distance < task.goal_radius).all(1)
        reward = progress - task.crowding_penalty * crowding
        if task.shared_reward:
            reward = reward.mean(1, keepdim=True).expand_as(reward)
        info = {
            "distance": distance,
            "progress": progress,
            "crowding": crowding,
            "collisions": collisions,
        }
        return reward + task.success_bonus * success[:, None].to(reward), success, info

    def observe(self, s: Any) -> Tensor:
        others = relative(torch.cat([s.pos, s.vel], -1), neighbours(s, self.world))
        parts = [s.pos, s.vel, s.goal - s.pos, others.flatten(2)]
        if self.task.n_obstacles:
            normal, distance = nearest_surface(s, self.world, s.pos)
            parts += [normal, (distance - s.radius)[..., None]]
        if self.task.dynamics != "holonomic":
            parts.append(unit_at(s.heading))
        if self.task.lidar:
            parts.append(scan(s, self.world, self.task.lidar)[0])
        return torch.cat(parts, -1)
