"""The contacts of discs without inertia, in dense tables of each against all else."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from swarp._world.world import WorldConfig
from swarp.reference.geometry import (
    dot,
    from_obstacles,
    from_walls,
    length,
    may_touch,
    pick,
    shorten,
)
from swarp.reference.wall_grid import from_grid_walls


def _table(s: Any, world: WorldConfig, pos: Tensor) -> tuple[Tensor, Tensor]:
    """Directions [E, A, C, D] and gaps [E, A, C] from agents at `pos` to every contact candidate.

    The candidates are, in order: agents, obstacles, grid walls and the arena's walls.
    """
    n, extra = world.n_agents, (0, world.dims - 2)
    offset = pos[:, None] - pos[:, :, None]
    apart = dot(offset, offset) > 1e-18
    distance = torch.where(apart, dot(offset, offset), 1.0).sqrt()
    later = torch.ones(n, n, dtype=pos.dtype, device=pos.device).triu(1) * 2 - 1
    by_index = pad(later[..., None], (0, world.dims - 1))
    to_agents = torch.where(apart[..., None], offset / distance[..., None], by_index)
    obstacle_normals, to_obstacles = from_obstacles(s, pos)
    wall_normals, to_walls = from_walls(world, pos)
    grid_normals, to_grid = from_grid_walls(s, world, s.pos, pos)
    flat = -pad(torch.cat([obstacle_normals, grid_normals], 2), extra)
    between = distance * apart - s.radius[:, None]
    gaps = torch.cat([between, to_obstacles, to_grid, to_walls], 2)
    return torch.cat([to_agents, flat, -wall_normals], 2), gaps - s.radius[..., None]


def _in_reach(s: Any, world: WorldConfig, gaps: Tensor) -> Tensor:
    """Which candidates of `_table` an agent may touch within this substep."""
    n, travel = world.n_agents, s.max_speed * world.h
    near = gaps < travel[..., None] + pad(travel, (0, gaps.shape[-1] - n))[:, None]
    allowed = torch.cat([may_touch(s, world, "", kind) for kind in ("", "obstacle_")], 2)
    allowed &= ~torch.eye(n, allowed.shape[2], dtype=torch.bool, device=near.device)
    near &= pad(allowed, (0, world.n_tiles + 2 * world.dims), value=True)
    # A frictionless agent that is near only the arena's walls needs only the final clamp.
    listed = near[..., : -2 * world.dims].any(-1) | (s.friction > 0)
    return torch.logical_and(near, listed[..., None])


def _slide(move: Tensor, normals: Tensor, room: Tensor, near: Tensor, travel: Tensor) -> Tensor:
    """Project `move` onto the two sides that it crosses most, then stop at any other side."""

    def beyond(v: Tensor, limit: Tensor) -> Tensor:
        excess = dot(normals, v[:, :, None]) - limit
        return torch.where(near & (excess > 1e-5 * travel[..., None]), excess, 0.0)

    depth, index = beyond(move, room).max(-1)
    first = pick(normals, index)
    move = move - first * depth[..., None]

    depth, index = beyond(move, room).max(-1)
    second = pick(normals, index)
    edge = second - first * dot(first, second)[..., None]
    angled = dot(edge, edge) > 1e-6
    corner = move - edge * (depth * angled / torch.where(angled, dot(edge, edge), 1.0))[..., None]
    corner = shorten(corner, travel)

    room = torch.where(room < 0, 0.0, room)
    crossed = beyond(corner, room) > 0
    toward = torch.where(crossed, dot(normals, corner[:, :, None]), 1.0)
    share = torch.where(crossed, room / toward, 1.0).min(-1).values
    return torch.where(depth[..., None] > 0, corner * share[..., None], move)


def _cell(
    s: Any, world: WorldConfig, normals: Tensor, gaps: Tensor, wish: Tensor
) -> tuple[Tensor, Tensor]:
    """The normal of each side of the convex cell that an agent may move in, and its distance."""
    n = world.n_agents
    between = gaps[..., :n]
    middle = (between + dot(normals[:, :, :n], wish[:, None] + wish[:, :, None])) / 2
    shared = torch.where(middle > between, between, middle).clamp_min(0.0)
    room = torch.cat([shared, torch.maximum(gaps[..., n:], -world.h * s.max_speed[..., None])], -1)
    if not world.mixed_dims:
        return normals, room
    level = normals * _free_axes(world, normals)[:, None]
    counts = dot(level, level) >= 1e-6
    sides = level * (counts / length(level))[..., None]
    return sides, torch.where(counts, room / length(level), 1.0)


def _free_axes(world: WorldConfig, like: Tensor) -> Tensor:
    return like.new_tensor([[k < agent.dims for k in range(world.dims)] for agent in world.agents])


def resolve(s: Any, world: WorldConfig, free: Tensor) -> None:
    """Move the agents of `s` by as much of their free moves `free` as the contacts allow."""
    n, travel = world.n_agents, s.max_speed * world.h
    normals, gaps = _table(s, world, s.pos)
    near = _in_reach(s, world, gaps)

    relative = free[:, :, None] - pad(free, (0, 0, 0, gaps.shape[-1] - n))[:, None]
    excess = torch.where(near, dot(relative, normals) - gaps, 0.0).relu()
    own = s.friction[..., None]
    friction = [(own + s.friction[:, None]) / 2, own.expand(-1, -1, gaps.shape[-1] - n)]
    grip = torch.cat(friction, -1) * excess
    sliding = relative - normals * dot(relative, normals)[..., None]
    braked = shorten(sliding, grip) * (grip > 0)[..., None]
    share = s.mass[:, None] / (s.mass[:, None] + s.mass[..., None])
    exchanged = (normals * excess[..., None] + braked)[:, :, :n] * share[..., None]
    wanted = free - (exchanged.sum(2) + braked[:, :, n:].sum(2)) * _free_axes(world, free)
    wanted = torch.where(near.any(-1, keepdim=True), shorten(wanted, travel), free)

    sides, room = _cell(s, world, normals, gaps, free)
    first = _slide(wanted, sides, room, near, travel)
    rest = (wanted - first) * near[..., :n].any(-1, keepdim=True)
    second_cell = _cell(s, world, *_table(s, world, s.pos + first), rest)
    second = _slide(rest, *second_cell, near, travel) * (dot(rest, rest) > 0)[..., None]
    used, total = dot(first, first), dot(first + second, first + second)
    over = total > torch.maximum(used, travel**2) * (1 + 1e-5)
    spare = (travel**2 - used).clamp_min(0.0) / torch.where(over, total - used, 1.0)
    move = first + second * torch.where(over, spare, 1.0)[..., None]

    margin, most = s.radius[..., None], travel[..., None]
    low = torch.minimum(s.pos.new_tensor(world.lower) + margin - s.pos, most)
    high = torch.maximum(s.pos.new_tensor(world.upper) - margin - s.pos, -most)
    move = torch.where(move < low, low, torch.where(move > high, high, move))
    s.pos, s.vel = s.pos + move, s.vel + (move - free) / world.h
