"""Pursuers spread out and close on one evader together. Evaders flee as the scripted ones do."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from swarp.evaluation import Policy
from swarp.scenarios._steering import Parts, best, length, rows, swerve, unit
from swarp.scenarios.tag.oracle import flee

SPREAD = 0.25  # the weight of the pursuers' repulsion from each other


def expert(env: Any) -> Policy:
    def policy(obs: Tensor) -> Tensor:
        n = env.scenario.n_pursuers
        chasing = Parts(env, obs[..., :n, :], "pursuers.")
        fleeing = Parts(env, obs[..., n:, :], "evaders.")
        mates = rows(chasing.mates, 2) if n > 1 else 0 * chasing.pos[..., None, :]
        evaders = rows(chasing.evaders, 3)
        prey = best(evaders[..., :2], evaders[..., 2:])  # the first evader that is still free
        apart = (unit(mates) / length(mates).clamp_min(0.1)).sum(-2)
        wanted = unit(unit(prey) - SPREAD * length(prey).clamp_max(1.0) * apart)
        inside = (chasing.pos.abs().amax(-1) + chasing.gap[..., 0] + 0.06) < env.scenario.extent
        around = swerve(wanted, -chasing.normal[..., None, :], chasing.gap[..., None], 0.1)
        wanted = around.where(inside[..., None], wanted)
        pursuers = rows(fleeing.pursuers, 2)
        away = flee(pursuers, fleeing.normal, fleeing.gap[..., 0] + 0.05)
        return torch.cat([unit(wanted), away * env.world.agents[-1].max_speed], -2)

    return policy
