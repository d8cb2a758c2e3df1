"""The pair stands the bar upright under the gap, goes through, and lays it on the goal."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from swarp.evaluation import Policy
from swarp.scenarios._steering import capped, left


def expert(env: Any) -> Policy:
    def policy(obs: Tensor) -> Tensor:
        arm, to_goal, through = -obs[..., 4:6] / 2, obs[..., 11:13], obs[..., 17:18] > 0.6
        across, below = (obs[..., 8:10] + arm).split(1, -1)
        upright, aligned = (
            torch.atan2(obs[..., k + 1], obs[..., k])[..., None] / 2 for k in (13, 15)
        )
        ready = (across.abs() + 0.25 * upright.abs() < 0.04) | (below < 0.28)
        waiting = below - env.scenario.bar_length / 2 - 0.12
        going = torch.cat([across, torch.where(ready, 0.1, waiting)], -1)
        moving = capped(4.0 * torch.where(through, to_goal, going), 0.45)
        turning = (-4.0 * torch.where(through, aligned, upright)).clamp(-1.4, 1.4)
        return moving + left(arm) * turning

    return policy
