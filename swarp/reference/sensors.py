"""Nearest neighbours, found by sorting all pairs."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from swarp.reference.geometry import Shapes, agents, dot, length, perpendicular, unit_at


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


def _gap_between(a: Shapes, b: Shapes) -> Tensor:
    """The widest gap between two shapes' shadows on any line. Their tensors have equal shapes.

    That line is normal to a face, or runs from a corner of one core to a corner of the other.
    """
    faces = torch.stack([a.axis, perpendicular(a.axis), b.axis, perpendicular(b.axis)], -2)
    half_edges = faces * torch.cat([a.core, b.core], -1)[..., None]
    offset = (b.pos - a.pos)[..., None, :]
    signs = torch.cartesian_prod(*[offset.new_tensor([-1, 1])] * 4)
    x, y = (offset + signs @ half_edges).detach().unbind(-1)  # the gap is stationary in its line
    lines = torch.cat([faces, unit_at(torch.atan2(y, x))], -2)
    gaps = dot(lines, offset).abs() - (lines @ half_edges.mT).abs().sum(-1)
    return gaps.amax(-1) - a.rounding - b.rounding


def neighbour_gaps(s: Any, world: Any) -> Tensor:
    """The gaps [E, A, K] between each agent's outline and its neighbours'; 1e9 for none."""
    index = neighbours(s, world)
    envs = torch.arange(len(index), device=index.device)[:, None, None]
    if world.has_shaped_agents:
        own = torch.arange(world.n_agents, device=index.device)[:, None].expand_as(index)
        outlines = agents(s, world)
        gaps = _gap_between(*(Shapes(*(t[envs, j] for t in outlines)) for j in (own, index)))
    else:
        gaps = length(relative(s.pos, index)) - s.radius[envs, index] - s.radius[..., None]
    return gaps.masked_fill(index < 0, 1e9)


def neighbour_distances(s: Any, world: Any) -> Tensor:
    """`neighbour_gaps` plus one's own radius: from a disc's centre to its neighbours' surfaces."""
    distances: Tensor = neighbour_gaps(s, world) + s.radius[..., None]
    return distances


def nearest_gap(s: Any, world: Any) -> Tensor:
    """The gap [E, A] between each agent's outline and its nearest neighbour's; 1e9 for none."""
    return neighbour_gaps(s, world)[..., 0]
