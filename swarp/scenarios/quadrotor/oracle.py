"""The oracle of `quadrotor`."""

from __future__ import annotations

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from swarp._core import streams
from swarp.reference.geometry import from_walls, length, shorten
from swarp.reference.oracle import Oracle, put, signed_square
from swarp.reference.sensors import neighbours, relative


def frames(attitude: Tensor) -> Tensor:
    """The rotation matrices [..., 3, 3] of quaternions. Their columns are the body's axes."""
    x, y, z, w = attitude.unbind(-1)
    half = [
        [-y * y - z * z, x * y - w * z, x * z + w * y],
        [x * y + w * z, -x * x - z * z, y * z - w * x],
        [x * z - w * y, y * z + w * x, -x * x - y * y],
    ]
    return 2 * torch.stack([torch.stack(row, -1) for row in half], -2) + torch.eye(3).to(attitude)


class Hover(Oracle):
    def start(self, s: Any) -> None:
        task, drones = self.task, torch.arange(self.task.n_agents)
        level, rise = streams.unit_square(s, drones, 2).unbind(-1)
        goals, starts = self.draw_apart(s, s.goal[..., :2], 1, task.room, 0.35), s.pos[..., :2]

        def free(i: int, offset: Tensor) -> Tensor:
            p = (goals[:, i] + offset)[:, None]
            gaps = [length(starts[:, :i] - p) - 0.2, length(goals[:, drones != i] - p) - 0.25]
            return (torch.cat([*gaps, task.room - p[:, 0].abs()], 1) >= 0).all(1)

        for i in range(task.n_agents):
            starts = put(starts, i, goals[:, i] + self.draw(s, i, 0, task.leash, partial(free, i)))
        height = 1 + level / 2
        above = (2 * rise - 1) * 0.3 * task.difficulty
        above = above + torch.full_like(rise, 2 * task.goal_radius).copysign(rise - 0.5)
        s.goal = torch.cat([goals, height[..., None]], -1)
        s.pos = torch.cat([starts, (height + above)[..., None]], -1)
        lean = 0.15 * task.difficulty * signed_square(s, drones, 3)
        s.attitude = normalize(pad(pad(lean, (0, 1)), (0, 1), value=1.0), dim=-1)

    def clearance(self, s: Any) -> Tensor:
        others = length(s.pos[:, None] - s.pos[:, :, None]) - 0.05
        others = others + 1e9 * torch.eye(self.task.n_agents).to(others)
        return torch.cat([others, from_walls(self.world, s.pos)[1]], -1).amin(-1) - 0.07

    def cost(self, s: Any) -> Tensor:
        task, offset = self.task, s.goal - s.pos
        cost: Tensor = (
            length(offset)
            + task.velocity_factor * length(shorten(2 * offset, offset.new_ones(())) - s.vel)
            + task.tilt_factor * (1 - frames(s.attitude)[..., 2, 2])
            + task.spin_factor * length(s.body_rate)
            + task.hold_factor * (1 - s.held.to(offset) / task.hold_steps)
        )
        return cost

    def judge(self, s: Any, before: Any) -> tuple[Tensor, Tensor, dict[str, Tensor]]:
        task = self.task
        distance, clearance = length(s.goal - s.pos), self.clearance(s)
        hovering = (distance < task.goal_radius) & (length(s.vel) < task.goal_speed)
        hovered = self.hold(s, hovering)
        info = {
            "distance": distance,
            "progress": self.cost(before) - self.cost(s),
            "clearance": clearance,
            "crowding": (1 - clearance / task.margin).relu(),
            "crashed": clearance <= 0,
        }
        success = hovered.all(1) & ~info["crashed"].any(1)
        reward = (
            info["progress"]
            - task.crowding_penalty * info["crowding"]
            - task.crash_penalty * info["crashed"].to(distance)
            + self.bonus(s, success)
        )
        return reward, success, info

    def terminated(self, s: Any, success: Tensor) -> Tensor:
        return success | (self.clearance(s) <= 0).any(1)

    def observe(self, s: Any) -> Tensor:
        frame, index, offset = frames(s.attitude), neighbours(s, self.world), s.goal - s.pos
        up = s.pos.new_tensor([0, 0, 1]).expand_as(s.pos)
        own = torch.stack([offset, offset / (length(offset)[..., None] + 0.1), s.vel, up], 2)
        others = torch.stack([relative(s.pos, index), relative(s.vel, index)], 3).flatten(2, 3)
        parts = [
            (own @ frame).flatten(2),
            s.body_rate / 5,
            ((1.25 * up - s.pos)[:, :, None] @ frame).flatten(2),
            self.clearance(s).clamp_max(1.0)[..., None],
            s.held[..., None].to(offset) / self.task.hold_steps,
            (others @ frame).flatten(2),
        ]
        if self.task.motor_lag is not None:
            parts.append(s.thrust / s.max_thrust[..., None])
        return torch.cat(parts, -1)
