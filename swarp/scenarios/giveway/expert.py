"""The east-west pair crosses first, then the other. In each, the even robot waits in a side arm."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from swarp.evaluation import Policy
from swarp.scenarios._steering import Parts, capped, from_frame

BAY = 0.2  # how far into the side arm a robot backs
QUEUE = 0.4  # how far from the junction the waiting robots stand
CLEAR = 0.13  # the distance from the junction's centre at which a robot blocks no crossing
ON_LINE = 0.015  # how near a corridor's centre line a robot counts as on it


def expert(env: Any) -> Policy:
    index = torch.arange(env.n_agents, device=env.device)
    opposite = (index ^ 1).clamp_max(env.n_agents - 1)
    alone, yields, second = opposite == index, index % 2 == 0, index >= 2

    def policy(obs: Tensor) -> Tensor:
        seen = Parts(env, obs)
        along, across, axis = seen.pos[..., 0], seen.pos[..., 1], seen.axis
        goal = along + seen.to_goal[..., 0]
        my_turn = ~second | (along[..., :2] > QUEUE).all(-1, keepdim=True)
        passed = alone | (along[..., opposite] > CLEAR)
        in_bay = (across.abs() > ON_LINE) & (along.abs() < CLEAR)
        room = (across[..., opposite] > CLEAR) | (along > -CLEAR)

        x = torch.where(
            yields, torch.where(passed & ~in_bay, goal, 0.0), torch.where(room, goal, -BAY)
        )
        x = torch.where(my_turn, x, -QUEUE)
        y = BAY * (yields & ~passed & (along.abs() < ON_LINE))
        wanted = capped(torch.stack([x - along, y - across], -1) / env.scenario.dt, 1.0)
        return from_frame(wanted, axis)

    return policy
