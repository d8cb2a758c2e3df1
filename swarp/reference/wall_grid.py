"""A wall grid, as the square cells in a window around each point."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor

from swarp.reference.geometry import Shapes, from_shape, pick

FAR = 1e6


def cells_of(world: Any, p: Tensor) -> Tensor:
    """The column and row [..., 2] of points."""
    grid, size = world.wall_grid, p.new_tensor(world.wall_grid.blocked.shape[::-1])
    across = (p[..., :2].detach() * p.new_tensor([1, -1]) + p.new_tensor(world.arena)) / grid.cell
    cells: Tensor = across.nan_to_num().clamp(0 * size, size - 1).long()
    return cells


def centres(world: Any, cells: Tensor, like: Tensor) -> Tensor:
    size = cells.new_tensor(world.wall_grid.blocked.shape[::-1])
    middle: Tensor = (2 * cells + 1 - size).to(like) * (world.wall_grid.cell / 2)
    return middle * like.new_tensor([1, -1])


def blocked_at(s: Any, world: Any, cells: Tensor, outside: bool) -> Tensor:
    """Whether cells [E, ..., 2] are blocked. Those off the grid give `outside`."""
    grid, size = world.wall_grid, cells.new_tensor(world.wall_grid.blocked.shape[::-1])
    walls = s.wall_cells if grid.per_env else torch.tensor(grid.blocked, device=cells.device)
    walls = walls.expand(len(cells), -1, -1)
    x, y = cells.clamp(0 * size, size - 1).unbind(-1)
    envs = torch.arange(len(cells), device=cells.device).view(-1, *[1] * (x.ndim - 1))
    return torch.where(((cells >= 0) & (cells < size)).all(-1), walls[envs, y, x], outside)


def window(reach: int, like: Tensor) -> Tensor:
    """The offsets [K, 2] of the cells within `reach` along each axis; x varies fastest."""
    steps = torch.arange(-reach, reach + 1, device=like.device)
    return torch.cartesian_prod(steps, steps).flip(-1)


def from_grid_walls(s: Any, world: Any, anchor: Tensor, p: Tensor) -> tuple[Tensor, Tensor]:
    """Normals [E, K, 8, 2] and distances at `p` of the blocked cells around `anchor`'s cell."""
    if not world.wall_grid:
        return p.new_zeros(*p.shape[:2], 0, 2), p.new_zeros(*p.shape[:2], 0)
    steps, own = window(1, p), cells_of(world, anchor)[:, :, None]
    steps = steps[steps.any(-1)]
    wall, beside, above = (
        blocked_at(s, world, own + steps * steps.new_tensor(kept), False)
        for kept in ([1, 1], [1, 0], [0, 1])
    )
    counts = wall & ~(steps.all(-1) & (beside | above))
    core = torch.where(steps == 0, 1.5, 0.5).to(p) * world.wall_grid.cell
    pos, axis = centres(world, own + steps, p), p.new_tensor([1, 0])
    normal, distance = from_shape(p[:, :, None, :2], pos, axis, core, core[0, 0] * 0)
    return normal * counts[..., None], torch.where(counts, distance, FAR)


def nearest_grid_wall(s: Any, world: Any, p: Tensor) -> tuple[Tensor, Tensor]:
    """The normal [E, K, 2] and distance of the nearest grid wall: 0 inside, one cell at most."""
    normals, distances = from_grid_walls(s, world, p, p)
    distance, index = distances.min(-1)
    free, cell = ~blocked_at(s, world, cells_of(world, p), False), world.wall_grid.cell
    normal = pick(normals, index) * (free & (distance < cell))[..., None]
    return normal, distance.clamp_max(cell) * free


def squares(s: Any, world: Any, p: Tensor, distance: float) -> tuple[Shapes, Tensor]:
    """The cells [E, K, M] that may be within `distance` of points, and which are blocked."""
    grid = world.wall_grid
    reach = min(math.ceil(distance / grid.cell), max(grid.blocked.shape))
    cells = cells_of(world, p)[:, :, None] + window(reach, p)
    pos = centres(world, cells, p)
    axis, core = p.new_tensor([1, 0]).expand_as(pos), torch.full_like(pos, grid.cell / 2)
    return Shapes(pos, axis, core, 0 * core[..., 0]), blocked_at(s, world, cells, False)
