"""Head for the slot, and swerve around whoever is in the way."""

from __future__ import annotations

from typing import Any

from torch import Tensor

from swarp.evaluation import Policy
from swarp.scenarios._steering import Parts, before_goal, capped, length, rows, swerve


def expert(env: Any) -> Policy:
    def policy(obs: Tensor) -> Tensor:
        seen = Parts(env, obs)
        width = 2 * env.world.agents[0].radius
        to_slot, offsets = seen.to_slot, rows(seen.neighbours, 4)[..., :2]
        gaps = before_goal(length(offsets) - width, to_slot)
        return capped(swerve(capped(to_slot / env.world.dt, 1.0), offsets, gaps, width), 1.0)

    return policy
