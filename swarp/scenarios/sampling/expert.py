"""Go for the richest cell in sight. Where all are poor, keep straight on and turn at the walls."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from swarp.evaluation import Policy
from swarp.scenarios._steering import Parts, best, dot, length, unit

POOR = 0.15  # a cell that holds no more than this is not worth going to


def expert(env: Any) -> Policy:
    def policy(obs: Tensor) -> Tensor:
        seen = Parts(env, obs)
        pos, vel, within, cells = seen.pos, seen.vel, seen.within, seen.cells
        steps = obs.new_tensor([[x, y] for y in (-2, 0, 2) for x in (-2, 0, 2)])
        offsets = steps - within[..., None, :]
        worth = cells[..., None] / length(offsets).clamp_min(0.1).sqrt()
        richest = best(offsets, worth)

        onward = torch.where(length(vel) > 0.1, unit(vel), unit(-pos))
        at_wall = (1 - pos.abs()) * env.scenario.extent < 0.15
        onward = torch.where(at_wall, -pos.sign() * onward.abs().clamp_min(0.3), onward)
        # Bend toward the better side, even where it is poor.
        uphill = unit((cells[..., None] * steps).sum(-2))
        onward = onward + 0.3 * uphill * (dot(uphill, onward) > -0.5)
        return unit(torch.where(cells.amax(-1, keepdim=True) > POOR, richest, onward))

    return policy
