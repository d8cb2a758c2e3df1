"""The oracle of `navigation`."""

from __future__ import annotations

from functools import partial
from typing import Any

import torch
from torch import Tensor

from swarp.reference.geometry import length, nearest_surface, unit_at
from swarp.reference.lidar import scan
from swarp.reference.oracle import Oracle, put, signed_square
from swarp.reference.sensors import neighbour_distances, observe_neighbours


class Navigation(Oracle):
    def start(self, s: Any) -> None:
        task = self.task
        radius, lane = task.obstacle_radius, 3 * task.agent_radius

        def goal_is_free(i: int, p: Tensor) -> Tensor:
            return length(p - s.pos[:, i]).ge(2 * task.goal_radius) & self.is_free(s, i, p, s.goal)

        if task.n_obstacles:
            room, spacing = task.extent - radius - lane, 2 * radius + lane
            s.obstacle_pos = self.draw_apart(s, s.obstacle_pos, 2, room, spacing)
        for i in range(task.n_agents):
            self.place(s, i)
            half = task.extent - s.radius[:, i, None]
            s.goal = put(s.goal, i, self.draw(s, i, 1, half, partial(goal_is_free, i)))
        if task.dynamics != "holonomic":
            s.heading = signed_square(s, torch.arange(task.n_agents), 3)[..., 0] * torch.pi

    def judge(self, s: Any, before: Any) -> tuple[Tensor, Tensor, dict[str, Tensor]]:
        task, distance = self.task, length(s.goal - s.pos)
        progress = length(before.goal - before.pos) - distance
        to_agents = neighbour_distances(s, self.world)
        to_surface = nearest_surface(s, self.world, s.pos)[1]
        gaps = torch.cat([to_agents, to_surface[..., None]], -1) - s.radius[..., None]
        crowding = (1 - gaps / task.margin).relu().sum(-1)
        collisions = (gaps < s.radius[..., None] / 10).sum(-1, dtype=torch.int32)

        success = (distance < task.goal_radius).all(1)
        reward = progress - task.crowding_penalty * crowding
        if task.shared_reward:
            reward = reward.mean(1, keepdim=True).expand_as(reward)
        info = {"distance": distance, "progress": progress, "crowding": crowding}
        return reward + self.bonus(s, success), success, info | {"collisions": collisions}

    def observe(self, s: Any) -> Tensor:
        others = observe_neighbours(s, self.world, velocity=True)
        parts = [s.pos, s.vel, s.goal - s.pos, others]
        if self.task.n_obstacles:
            normal, distance = nearest_surface(s, self.world, s.pos)
            parts += [normal, (distance - s.radius)[..., None]]
        if self.task.dynamics != "holonomic":
            parts.append(unit_at(s.heading))
        if self.task.lidar:
            parts.append(scan(s, self.world, self.task.lidar)[0])
        return torch.cat(parts, -1)
