"""Each agent moves onto the ring, and along it to midway between its two neighbours."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor

from swarp.evaluation import Policy
from swarp.scenarios._steering import capped, dot, left, length


def expert(env: Any) -> Policy:
    def policy(obs: Tensor) -> Tensor:
        task = env.scenario
        distance, drift, outward = length(obs[..., 4:6]), obs[..., 6:8], obs[..., 8:10]
        along = left(outward)
        ahead, behind = (
            torch.atan2(sign * dot(theirs, along), dot(theirs, outward)) % math.tau
            for sign, theirs in ((1, outward + obs[..., 17:19]), (-1, outward + obs[..., 21:23]))
        )
        slide = (4 * distance * (ahead - behind)).clamp(-1.0, 1.0) * (task.n_agents > 1)
        close = (10 * (task.ring - distance)).clamp(-1.0, 1.0)
        return capped(drift + along * slide + outward * close, 1.0)

    return policy
