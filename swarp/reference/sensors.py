"""Nearest neighbours, found by sorting all pairs."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from swarp.reference.geometry import dot, length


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
    """The `values` [E, A, D] of agents `index` minus one's own, as [E, A, K, D]; 0 for -1."""
    envs = torch.arange(len(values), device=values.device)[:, None, None]
    return torch.where(index[..., None] >= 0, values[envs, index] - values[:, :, None], 0.0)


def observe_neighbours(s: Any, world: Any, velocity: bool = False) -> Tensor:
    """Each nearest neighbour's relative position, and optionally velocity, in one row an agent."""
    values = torch.cat([s.pos, s.vel], -1) if velocity else s.pos
    return relative(values, neighbours(s, world)).flatten(2)


def neighbour_distances(s: Any, world: Any) -> Tensor:
    """Distances [E, A, K] from each agent's centre to its neighbours' surfaces; 1e9 for none."""
    index = neighbours(s, world)
    radii: Tensor = s.radius.gather(1, index.clamp_min(0).flatten(1)).view_as(index)
    return (length(relative(s.pos, index)) - radii).masked_fill(index < 0, 1e9)


def nearest_gap(s: Any, world: Any) -> Tensor:
    """The gap [E, A] between each agent's surface and its nearest neighbour's; 1e9 for none."""
    index = neighbours(s, world)[..., :1]
    radii: Tensor = 2 * s.radius[..., None] + relative(s.radius[..., None], index)[..., 0]
    return (length(relative(s.pos, index)) - radii).masked_fill(index < 0, 1e9)[..., 0]
