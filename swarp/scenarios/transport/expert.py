"""Agents circle to an arc behind the package, keeping their order around it, and push."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from swarp.evaluation import Policy
from swarp.scenarios._steering import Parts, capped, left

STANDOFF = 0.04  # the gap at which an agent circles
WIDEST = 1.1  # radians from straight behind, beyond which an agent does not push


def expert(env: Any) -> Policy:
    def policy(obs: Tensor) -> Tensor:
        seen = Parts(env, obs)
        inward, gap, carried = seen.inward, seen.gap, seen.package_vel
        radius = env.world.agents[0].radius
        ring = env.scenario.package_radius + radius
        bearing = torch.atan2(seen.bearing[..., 1:], seen.bearing[..., :1])
        rank = bearing.argsort(-2).argsort(-2) - (env.n_agents - 1) / 2
        own_bearing = rank * min(2.1 * radius / ring, 4.0 / env.n_agents)
        error = own_bearing - bearing
        pushing = (bearing.abs() < WIDEST) & (error.abs() < 0.5)
        closing = torch.where(pushing, 0.8, 6.0 * (gap - STANDOFF))
        around = (8.0 * ring * error).clamp(-0.8, 0.8)
        return capped(carried + inward * closing.clamp_max(1.0) - left(inward) * around, 1.0)

    return policy
