"""The speaker names the target. The listener goes where it is told, or else to the nearest."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from swarp.evaluation import Policy
from swarp.scenarios._steering import Parts, best, length, rows, unit


def expert(env: Any) -> Policy:
    def policy(obs: Tensor) -> Tensor:
        target, listener = Parts(env, obs[..., 0, :]).target, Parts(env, obs[..., 1, :])
        offsets = rows(listener.landmarks, 2)
        belief = listener.heard[..., None] - 0.1 * length(offsets)
        velocity = unit(best(offsets, belief))
        return torch.stack([target, pad(velocity, (0, target.shape[-1] - 2))], -2)

    return policy
