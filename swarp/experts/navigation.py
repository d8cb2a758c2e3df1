"""Head for the goal, and swerve around whatever is in the way."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from swarp.experts.steering import Policy, capped, length, swerve


def expert(env: Any) -> Policy:
    def policy(obs: Tensor) -> Tensor:
        task = env.scenario
        vel, to_goal = obs[..., 2:4], obs[..., 4:6]
        end = 6 + 4 * task.n_neighbours
        offsets = obs[..., 6:end].unflatten(-1, (-1, 4))[..., :2]
        gaps = length(offsets) - 2 * task.agent_radius
        if task.n_obstacles:
            offsets = torch.cat([offsets, -obs[..., None, end : end + 2]], -2)
            gaps = torch.cat([gaps, obs[..., None, end + 2 : end + 3]], -2)
        # What lies beyond the goal is not in the way.
        gaps = torch.where(gaps > length(to_goal)[..., None], torch.inf, gaps)
        settling = task.dt if task.control == "velocity" else max(0.2, 2 * task.dt)
        wanted = capped(to_goal / settling, task.max_speed)
        wanted = capped(swerve(wanted, offsets, gaps, 2 * task.agent_radius), task.max_speed)
        if task.control == "velocity":
            return wanted
        agent = env.world.agents[0]
        return capped((wanted - vel) * agent.mass / task.dt, agent.max_force)

    return policy
