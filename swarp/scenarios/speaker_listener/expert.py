"""The speaker names the target. The listener goes where it is told, or else to the nearest."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from swarp.evaluation import Policy
from swarp.scenarios._steering import best, length, unit


def expert(env: Any) -> Policy:
    def policy(obs: Tensor) -> Tensor:
        count = env.scenario.n_landmarks
        offsets = obs[..., 1, : 2 * count].unflatten(-1, (count, 2))
        belief = obs[..., 1, 2 * count :, None] - 0.1 * length(offsets)
        velocity = unit(best(offsets, belief))
        return torch.stack([obs[..., 0, :count], pad(velocity, (0, count - 2))], -2)

    return policy
