"""Agents follow cohesion and separation rules, and circle the arena anticlockwise."""

from __future__ import annotations

from typing import Any

from torch import Tensor

from swarp.evaluation import Policy
from swarp.scenarios._steering import Parts, capped, left, length, rows, unit


def expert(env: Any) -> Policy:
    def policy(obs: Tensor) -> Tensor:
        seen = Parts(env, obs)
        task = env.scenario
        to_centroid, centroid = seen.to_centroid, seen.centroid
        offsets = rows(seen.neighbours, 4)[..., :2]
        course = unit(left(unit(centroid)) + unit(centroid) * 4 * (0.45 - length(centroid)))
        cohere = unit(to_centroid) * (4 * (length(to_centroid) - 0.6 * task.tight_radius)).relu()
        separate = -(unit(offsets) * 6 * (0.17 - length(offsets)).relu()).sum(-2)
        return capped(course * min(1.4 * task.min_speed, 1.0) + cohere + separate, 1.0)

    return policy
