"""Lidar, by intersecting every ray with every disc and every straight edge."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from swarp._core import streams
from swarp.reference import geometry, wall_grid
from swarp.reference.dynamics import facing
from swarp.reference.geometry import Shapes, dot, from_shape, rotate, unit_at, unrotate

FAR = 1e9


def _to_balls(along: Tensor, squared: Tensor, radius: Tensor) -> Tensor:
    half_chord_sq = radius**2 - squared + along**2
    hit = (half_chord_sq >= 0) & (along >= 0)
    distance = torch.where(hit, along - half_chord_sq.clamp_min(1e-18).sqrt(), FAR)
    return torch.where(squared < radius**2, 0.0, distance)


def _to_shapes(shapes: Shapes, origin: Tensor, rays: Tensor) -> Tensor:
    """Distances [E, A, R, M] from `origin` [E, A, 2] along `rays` to shapes [E, A or 1, M]."""
    pos, axis, core, r = shapes.unsqueeze(2)
    p, d = unrotate(origin[:, :, None, None] - pos, axis), unrotate(rays[:, :, :, None], axis)
    signs = core.new_tensor([[1, 1], [1, -1], [-1, 1], [-1, -1]])
    corners = core[..., None, :] * signs - p[..., None, :]
    arcs = _to_balls(dot(corners, d[..., None, :]), dot(corners, corners), r[..., None])
    to_arc = torch.where(r > 0, arcs.min(-1).values, FAR)
    facing_side = torch.where(d < 0, 1, -1) * (core + r[..., None])
    crossing = d.abs() > 1e-9
    t = (facing_side - p) / torch.where(crossing, d, 1.0)
    on_side = crossing & (t >= 0) & ((p.flip(-1) + t * d.flip(-1)).abs() <= core.flip(-1))
    distance = torch.minimum(to_arc, torch.where(on_side, t, FAR).min(-1).values)
    inside = from_shape(origin[:, :, None, None], pos, axis, core, r)[1] < 0
    return torch.where(inside, 0.0, distance)


def origins(s: Any, world: Any, lidar: Any) -> Tensor:
    """Where each agent's rays start: [E, A, D]."""
    offset = rotate(s.pos.new_tensor(lidar.mount or (0, 0)), facing(s, world))
    starts: Tensor = s.pos + torch.nn.functional.pad(offset, (0, world.dims - 2))
    return starts


def scan(s: Any, world: Any, lidar: Any) -> tuple[Tensor, Tensor]:
    """Distances [E, A, R], and the index of what each ray hits, or -1. Walls share one index."""
    ahead, origin = facing(s, world), origins(s, world, lidar)
    p = origin[..., :2]
    rays = rotate(unit_at(p.new_tensor(lidar.angles)), ahead[:, :, None])
    if world.has_shaped_agents:
        agents = _to_shapes(geometry.agents(s, world).unsqueeze(1), p, rays)
    else:
        offset = s.pos[:, None] - origin[:, :, None]
        agents = _to_balls(
            rays @ offset[..., :2].mT, dot(offset, offset)[:, :, None], s.radius[:, None, None]
        )
    agents = agents.masked_fill(torch.eye(world.n_agents, device=p.device).bool()[:, None], FAR)
    shapes = [
        _to_shapes(each.unsqueeze(1), p, rays)
        for each in (geometry.obstacles(s), geometry.parts(s, world))
    ]
    layers = torch.cat([geometry.layers(s, world, kind) for kind in ("", "obstacle_", "part_")], 1)
    visible = layers[:, None, None] & lidar.sees != 0
    solids = torch.where(visible, torch.cat([agents, *shapes], -1), FAR)
    room = p.new_tensor(world.arena) - p[:, :, None] * torch.where(rays < 0, -1, 1)
    walls = (room / rays.abs().clamp_min(1e-9)).min(-1, keepdim=True).values.relu()
    if not lidar.walls:
        walls = walls + FAR
    elif world.wall_grid:
        cells, blocked = wall_grid.squares(s, world, p, lidar.range)
        to_cells = torch.where(blocked[:, :, None], _to_shapes(cells, p, rays), FAR)
        walls = torch.cat([walls, to_cells], -1).min(-1, keepdim=True).values
    distance, which = torch.cat([solids, walls], -1).min(-1)
    hit = distance < lidar.range
    agent = torch.arange(world.n_agents)[:, None]
    draws = lidar.first_draw - 2 * torch.arange(lidar.n_rays)
    if lidar.dropout is not None:
        hit = hit & (streams.unit_square(s, agent, draws)[..., 0] >= lidar.dropout)
    if lidar.noise is not None:
        distance = distance + lidar.noise * streams.gaussian(s, agent, draws - 1)
    distance = distance.clamp(lidar.least_range or 0.0, lidar.range)
    return distance.where(hit, lidar.range), which.where(hit, -1)
