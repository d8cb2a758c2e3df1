"""Finds where agents touch each other, shapes and walls."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from swarp.reference import geometry, wall_grid
from swarp.reference.geometry import Shapes
from swarp.reference.manifold import manifold
from swarp.render.raster import Array
from swarp.render.row import Row

CONTACT_GAP = 0.1  # a gap under this fraction of an agent's radius counts as a contact

Nearest = dict[str, tuple[Tensor, Tensor]]
"""For each kind of solid, the points [E, A, M, P, D] of agents that are nearest to each, and the
gaps [E, A, M, P] there. Except for walls, a key is the prefix of the solids' fields."""


def _on_balls(s: Any, world: Any) -> Nearest:
    offset = s.pos[:, :, None] - s.pos[:, None]
    apart = geometry.length(offset)
    normals_and_distances = {
        "": (offset / apart[..., None], apart - s.radius[:, None]),
        "obstacle_": geometry.from_obstacles(s, s.pos),
        "part_": geometry.from_parts(s, world, s.pos),
        "grid_wall": wall_grid.from_grid_walls(s, world, s.pos, s.pos),
        "wall": geometry.from_walls(world, s.pos),
    }
    nearest = {}
    for kind, (normal, distance) in normals_and_distances.items():
        outward = torch.nn.functional.pad(normal, (0, world.dims - normal.shape[-1]))
        on_rim = s.pos[:, :, None] - outward * s.radius[..., None, None]
        nearest[kind] = on_rim[..., None, :], (distance - s.radius[..., None])[..., None]
    return nearest


def _arena_walls(s: Any, world: Any) -> Shapes:
    """Four boxes [1, 4] of the arena's size, one beyond each of its walls."""
    core = s.pos.new_tensor(world.arena).expand(1, 4, 2)
    sides = core.new_tensor([[[1, 0], [-1, 0], [0, 1], [0, -1]]])
    return Shapes(2 * sides * core, core.new_tensor([1, 0]).expand_as(core), core, 0 * core[..., 0])


def _on_outlines(s: Any, world: Any) -> Nearest:
    agents = geometry.agents(s, world)
    solids = {
        "": agents,
        "obstacle_": geometry.obstacles(s),
        "part_": geometry.parts(s, world),
        "wall": _arena_walls(s, world),
    }
    own = agents.unsqueeze(2)
    nearest = {kind: manifold(own, shapes.unsqueeze(1))[1:] for kind, shapes in solids.items()}
    if world.wall_grid:  # no agent's radius is over a cell
        cells, blocked = wall_grid.squares(
            s, world, s.pos, (1 + CONTACT_GAP) * world.wall_grid.cell
        )
        _, points, gaps = manifold(own, cells)
        nearest["grid_wall"] = points, gaps.where(blocked[..., None], torch.inf)
    return nearest


def contact_points(row: Row) -> Array:
    """The `[N, D]` points of contact. A flat side that lies against another has one at each end."""
    s, world = row.batch, row.world
    nearest = _on_outlines(s, world) if world.has_shaped_agents else _on_balls(s, world)
    found = []
    for kind, (points, gaps) in nearest.items():
        allowed = torch.tensor(row.alive)[:, None].expand(gaps.shape[:3]).clone()
        if kind not in ("grid_wall", "wall"):
            allowed &= geometry.may_touch(s, world, "", kind)
        elif kind == "wall":  # a planar agent rests on the floor
            allowed[..., 4:] &= torch.tensor([agent.dims == 3 for agent in world.agents])[:, None]
        touching = gaps < CONTACT_GAP * s.radius[..., None, None]
        found.append(points[touching & (allowed if kind else allowed.triu(1))[..., None]])
    return torch.cat(found).numpy()
