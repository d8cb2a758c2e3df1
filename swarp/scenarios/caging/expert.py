"""Each agent moves onto the ring, and along it to midway between its two neighbours."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor

from swarp.evaluation import Policy
from swarp.scenarios._steering import Parts, capped, dot, left, length


def expert(env: Any) -> Policy:
    def policy(obs: Tensor) -> Tensor:
        seen = Parts(env, obs)
        task = env.scenario
        distance, drift, outward = length(seen.to_disc), seen.disc_vel, seen.bearing
        along = left(outward)
        ahead, behind = (
            torch.atan2(sign * dot(theirs, along), dot(theirs, outward)) % math.tau
            for sign, theirs in (
                (1, outward + seen.ahead__bearing),
                (-1, outward + seen.behind__bearing),
            )
        )
        slide = (4 * distance * (ahead - behind)).clamp(-1.0, 1.0) * (task.n_agents > 1)
        close = (10 * (task.ring - distance)).clamp(-1.0, 1.0)
        return capped(drift + along * slide + outward * close, 1.0)

    return policy
