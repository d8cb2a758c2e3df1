"""The oracle of `tag`."""

from __future__ import annotations

from functools import partial
from typing import Any

import torch
from torch import Tensor

from swarp._core.streams import SPAWN_DRAW
from swarp.reference.geometry import all_beyond, length, nearest_surface, pick
from swarp.reference.oracle import Oracle, put


def flee(offsets: Tensor, normal: Tensor, distance: Tensor) -> Tensor:
    """The direction away from pursuers at `offsets` [..., K, 2] and from the nearest surface."""
    push = 0.3 * normal / distance[..., None] ** 2
    push = push - (offsets / length(offsets)[..., None] ** 3).sum(-2)
    return push / length(push)[..., None]


class Tag(Oracle):
    def start(self, s: Any) -> None:
        task, n = self.task, self.task.n_pursuers

        def free(i: int, p: Tensor) -> Tensor:
            pursuers = s.pos[:, : n if i >= n else 0]  # only evaders keep away from them
            return all_beyond(pursuers, p, 0.5) & self.is_free(s, i, p, s.pos)

        if task.n_obstacles:
            s.obstacle_pos = self.draw_apart(s, s.obstacle_pos, 2, task.extent - 0.35, 0.5)
        for i in range(task.n_agents):
            half = task.extent - s.radius[:, i, None]
            s.pos = put(s.pos, i, self.draw(s, i, SPAWN_DRAW, half, partial(free, i)))

    def offsets(self, s: Any) -> Tensor:
        """The offset from each agent to each other, as [E, from, to, 2]."""
        offsets: Tensor = s.pos[:, None] - s.pos[:, :, None]
        return offsets

    def rivals(self, s: Any) -> Tensor:
        agents = torch.arange(self.task.n_agents, device=s.pos.device)
        chases = agents < self.task.n_pursuers
        counted = (chases[:, None] != chases) & s.alive[:, None]
        distance, index = length(self.offsets(s)).where(counted, torch.inf).min(-1)
        return index.where(distance.isfinite(), agents)

    def script(self, s: Any) -> Tensor:
        n, offsets = self.task.n_pursuers, self.offsets(s)
        prey = pick(offsets, self.rivals(s))
        away = flee(offsets[:, :, :n], *nearest_surface(s, self.world, s.pos))
        chasing, fleeing = prey / length(prey)[..., None], away * s.max_speed[..., None]
        return torch.cat([chasing[:, :n], fleeing[:, n:]], 1)

    def judge(self, s: Any, before: Any) -> tuple[Tensor, Tensor, dict[str, Tensor]]:
        task, n, rival = self.task, self.task.n_pursuers, self.rivals(before)
        distances = length(self.offsets(s))
        closer = pick(length(self.offsets(before)) - distances, rival)
        progress = torch.cat([closer[:, :n], (-closer * before.alive)[:, n:]], 1)
        free = s.alive[:, n:] & (distances[:, n:, :n] >= 0.1 + task.catch_gap).all(-1)
        s.alive = torch.cat([s.alive[:, :n], free], 1)
        caught, success = (before.alive & ~s.alive).sum(1, dtype=torch.int32), ~free.any(1)
        won = task.catch_reward * caught.to(closer) + task.success_bonus * success.to(closer)
        events = torch.cat([won[:, None].expand(-1, n), -task.catch_reward * (~free).to(won)], 1)
        return events + task.shaping * progress, success, {"progress": progress, "caught": caught}

    def observe(self, s: Any) -> list[Tensor]:
        n, offsets, rival = self.task.n_pursuers, self.offsets(s), self.rivals(s)
        normal, distance = nearest_surface(s, self.world, s.pos)
        own = torch.cat([s.pos, s.vel, normal, distance[..., None] - 0.05], -1)
        mates = [s.pos[:, :n].roll(-k, 1) - s.pos[:, :n] for k in range(1, n)]
        evaders = torch.nn.functional.pad(offsets[:, :n, n:], (0, 1), value=1.0)
        prey = [pick(offsets, rival)[:, :n], s.vel.take_along_dim(rival[:, :n, None], 1)]
        seen = (evaders * s.alive[:, None, n:, None]).flatten(2)
        return [
            torch.cat([own[:, :n], *prey, *mates, seen], -1),
            torch.cat([own[:, n:], offsets[:, n:, :n].flatten(2)], -1),
        ]
