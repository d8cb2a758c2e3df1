"""Neighbours, by sorting all pairs."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from swarp.reference.geometry import dot


def neighbours(s: Any, world: Any) -> Tensor:
    """Indices [E, A, K] of the nearest agents, and -1 for none."""
    offset = s.pos.detach()[:, None] - s.pos.detach()[:, :, None]
    squared = dot(offset, offset)
    squared.diagonal(dim1=1, dim2=2).fill_(torch.inf)
    if world.alive_mask:
        squared = squared.where(s.alive[:, None], torch.inf)
    squared = torch.nn.functional.pad(squared, (0, world.n_neighbours), value=torch.inf)
    values, index = (part[..., : world.n_neighbours] for part in squared.sort(dim=-1, stable=True))
    return torch.where(values < (world.neighbour_range or torch.inf) ** 2, index, -1)


def relative(values: Tensor, index: Tensor) -> Tensor:
    """Each listed agent's `values` [E, A, D] less one's own, as [E, A, K, D]; zero for none."""
    envs = torch.arange(len(values), device=values.device)[:, None, None]
    return torch.where(index[..., None] >= 0, values[envs, index] - values[:, :, None], 0.0)
