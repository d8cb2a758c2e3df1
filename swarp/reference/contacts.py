"""Contacts, over dense tables of every agent against every agent, obstacle and wall."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from swarp.config import WorldConfig
from swarp.reference.geometry import dot, from_obstacles, from_walls, pick, shorten


def _table(s: Any, world: WorldConfig, pos: Tensor) -> tuple[Tensor, Tensor]:
    """Directions [E, A, P, D] from each agent to each partner, and gaps [E, A, P]."""
    n, extra = world.n_agents, (0, world.dims - 2)
    offset = pos[:, None] - pos[:, :, None]
    apart = dot(offset, offset) > 1e-18
    distance = torch.where(apart, dot(offset, offset), 1.0).sqrt()
    later = torch.ones(n, n, dtype=pos.dtype, device=pos.device).triu(1) * 2 - 1
    by_index = pad(later[..., None], (0, world.dims - 1))
    to_agents = torch.where(apart[..., None], offset / distance[..., None], by_index)
    obstacle_normals, to_obstacles = from_obstacles(s, pos)
    wall_normals, to_walls = from_walls(world, pos)
    normals = torch.cat([to_agents, -pad(obstacle_normals, extra), -wall_normals], 2)
    gaps = torch.cat([distance * apart - s.radius[:, None], to_obstacles, to_walls], 2)
    return normals, gaps - s.radius[..., None]


def in_reach(s: Any, world: WorldConfig) -> Tensor:
    """Which entries of the table count during this step."""
    n = world.n_agents
    _, gaps = _table(s, world, s.pos.detach())
    stride = s.max_speed * world.dt
    near = gaps < stride[..., None] + pad(stride, (0, gaps.shape[-1] - n))[:, None]
    layers, masks = s.layer, s.collides_with
    if world.obstacles:
        layers = torch.cat([layers, s.obstacle_layer], 1)
        masks = torch.cat([masks, s.obstacle_collides_with], 1)
    allowed = (s.layer[..., None] & masks[:, None] != 0) & (s.collides_with[..., None] & layers[:, None] != 0)
    allowed &= ~torch.eye(n, layers.shape[1], dtype=torch.bool, device=near.device)
    near &= pad(allowed, (0, 2 * world.dims), value=True)
    # Frictionless walls alone are left to the final clamp.
    listed = near[..., : -2 * world.dims].any(-1) | (s.friction > 0)
    return near & listed[..., None]


def _slide(move: Tensor, normals: Tensor, room: Tensor, near: Tensor, stride: Tensor) -> Tensor:
    """Project onto the two sides crossed most, then stop at the first other one."""

    def beyond(v: Tensor, limit: Tensor) -> Tensor:
        excess = dot(normals, v[:, :, None]) - limit
        return torch.where(near & (excess > 1e-5 * stride[..., None]), excess, 0.0)

    depth, index = beyond(move, room).max(-1)
    first = pick(normals, index)
    move = move - first * depth[..., None]

    depth, index = beyond(move, room).max(-1)
    second = pick(normals, index)
    edge = second - first * dot(first, second)[..., None]
    angled = dot(edge, edge) > 1e-6
    corner = move - edge * (depth * angled / torch.where(angled, dot(edge, edge), 1.0))[..., None]
    corner = shorten(corner, stride)

    room = torch.where(room < 0, 0.0, room)
    crossed = beyond(corner, room) > 0
    toward = torch.where(crossed, dot(normals, corner[:, :, None]), 1.0)
    share = torch.where(crossed, room / toward, 1.0).min(-1).values
    return torch.where(depth[..., None] > 0, corner * share[..., None], move)


def _room(s: Any, world: WorldConfig, normals: Tensor, gaps: Tensor, wish: Tensor) -> Tensor:
    n = world.n_agents
    between = gaps[..., :n]
    middle = (between + dot(normals[:, :, :n], wish[:, None] + wish[:, :, None])) / 2
    shared = torch.where(middle > between, between, middle).clamp_min(0.0)
    return torch.cat([shared, torch.maximum(gaps[..., n:], -world.h * s.max_speed[..., None])], -1)


def resolve(s: Any, world: WorldConfig, near: Tensor, free: Tensor) -> None:
    """Move the agents of `s`, which would like to move by `free`."""
    n, stride = world.n_agents, s.max_speed * world.h
    normals, gaps = _table(s, world, s.pos)
    fixed = gaps.shape[-1] - n

    relative = free[:, :, None] - pad(free, (0, 0, 0, fixed))[:, None]
    closing = dot(relative, normals)
    excess = torch.where(near & (closing > gaps), closing - gaps, 0.0)
    own = s.friction[..., None]
    friction = torch.cat([(own + s.friction[:, None]) / 2, own.expand(-1, -1, fixed)], -1)
    rubbed = shorten(relative - normals * closing[..., None], friction * excess)
    rubbed = rubbed * ((friction > 0) & (excess > 0))[..., None]
    share = s.mass[:, None] / (s.mass[:, None] + s.mass[..., None])
    exchanged = (normals * excess[..., None] + rubbed)[:, :, :n] * share[..., None]
    wanted = free - exchanged.sum(2) - rubbed[:, :, n:].sum(2)
    wanted = torch.where(near.any(-1, keepdim=True), shorten(wanted, stride), free)

    first = _slide(wanted, normals, _room(s, world, normals, gaps, free), near, stride)
    rest = wanted - first
    normals, gaps = _table(s, world, s.pos + first)
    second = _slide(rest, normals, _room(s, world, normals, gaps, rest), near, stride)
    second = second * (dot(rest, rest) > 0)[..., None]
    used, total = dot(first, first), dot(first + second, first + second)
    over = total > torch.maximum(used, stride**2) * (1 + 1e-5)
    spare = (stride**2 - used).clamp_min(0.0) / torch.where(over, total - used, 1.0)
    move = first + second * torch.where(over, spare, 1.0)[..., None]

    margin, most = s.radius[..., None], stride[..., None]
    low = torch.minimum(s.pos.new_tensor(world.lower) + margin - s.pos, most)
    high = torch.maximum(s.pos.new_tensor(world.upper) - margin - s.pos, -most)
    move = torch.where(move < low, low, torch.where(move > high, high, move))
    s.pos, s.vel = s.pos + move, s.vel + (move - free) / world.h
