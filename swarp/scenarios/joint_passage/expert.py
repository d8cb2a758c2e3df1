"""The pair stands the bar upright under the gap, goes through, and lays it on the goal."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from swarp.evaluation import Policy
from swarp.scenarios._steering import Parts, capped, left


def expert(env: Any) -> Policy:
    def policy(obs: Tensor) -> Tensor:
        seen = Parts(env, obs)
        arm, to_goal, through = -seen.to_other / 2, seen.to_goal, seen.through > 0.6
        across, below = (seen.to_gap + arm).split(1, -1)
        upright, aligned = (
            torch.atan2(twice[..., 1:], twice[..., :1]) / 2
            for twice in (seen.from_upright, seen.from_goal_axis)
        )
        ready = (across.abs() + 0.25 * upright.abs() < 0.04) | (below < 0.28)
        waiting = below - env.scenario.bar_length / 2 - 0.12
        going = torch.cat([across, torch.where(ready, 0.1, waiting)], -1)
        moving = capped(4.0 * torch.where(through, to_goal, going), 0.45)
        turning = (-4.0 * torch.where(through, aligned, upright)).clamp(-1.4, 1.4)
        return moving + left(arm) * turning

    return policy
