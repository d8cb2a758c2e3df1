"""Pursuers spread out and close on one evader together. Evaders flee as the scripted ones do."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from swarp.evaluation import Policy
from swarp.scenarios._steering import best, length, swerve, unit
from swarp.scenarios.tag.oracle import flee

SPREAD = 0.25  # the weight of the pursuers' repulsion from each other


def expert(env: Any) -> Policy:
    def policy(obs: Tensor) -> Tensor:
        n, count = env.scenario.n_pursuers, env.scenario.n_evaders
        chasing, fleeing = obs[..., :n, :], obs[..., n:, :]
        mates = chasing[..., 11 : 9 + 2 * n].unflatten(-1, (n - 1, 2))
        evaders = chasing[..., 9 + 2 * n : 9 + 2 * n + 3 * count].unflatten(-1, (count, 3))
        prey = best(evaders[..., :2], evaders[..., 2:])  # the first evader that is still free
        apart = (unit(mates) / length(mates).clamp_min(0.1)).sum(-2)
        wanted = unit(unit(prey) - SPREAD * length(prey).clamp_max(1.0) * apart)
        inside = (chasing[..., :2].abs().amax(-1) + chasing[..., 6] + 0.06) < env.scenario.extent
        around = swerve(wanted, -chasing[..., None, 4:6], chasing[..., None, 6:7], 0.1)
        wanted = around.where(inside[..., None], wanted)
        pursuers = fleeing[..., 7 : 7 + 2 * n].unflatten(-1, (n, 2))
        away = flee(pursuers, fleeing[..., 4:6], fleeing[..., 6] + 0.05)
        return torch.cat([unit(wanted), away * env.world.agents[-1].max_speed], -2)

    return policy
