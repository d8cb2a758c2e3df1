"""Every point at which two things could touch, however far apart they are, in one table [E, C]."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from swarp._world.world import WorldConfig
from swarp.reference import geometry, wall_grid
from swarp.reference.geometry import Shapes, concatenate, dot, may_touch, rotate, unrotate
from swarp.reference.manifold import against_plane, manifold


class Contacts(NamedTuple):
    """`first` and `second` index the moving shapes: agents, then bodies' parts. -1 is fixed."""

    first: Tensor
    second: Tensor
    normal: Tensor  # from the first to the second, with three components
    point: Tensor
    gap: Tensor
    allowed: Tensor
    restitution: Tensor  # of a fixed second


def moving_shapes(s: Any, world: WorldConfig) -> Shapes:
    return Shapes(*concatenate([geometry.agents(s, world), geometry.parts(s, world)], 1))


def is_round(shapes: Shapes) -> Tensor:
    return shapes.core.sum(-1) == 0


def bound(shapes: Shapes) -> Tensor:
    return shapes.core.sum(-1) + shapes.rounding


def _table(
    first: Any,
    second: Any,
    found: tuple[Tensor, Tensor, Tensor],
    allowed: Tensor,
    restitution: Any = 0.0,
) -> Contacts:
    """Flatten manifolds [E, ...], whose points [E, ..., P] count where they are `allowed`."""
    normal, points, gaps = found

    def flat(value: Any) -> Tensor:
        each = torch.as_tensor(value, device=gaps.device)[..., None]
        return each.expand_as(gaps).flatten(1)

    normal = pad(normal, (0, 3 - normal.shape[-1]))[..., None, :].expand(*gaps.shape, 3)
    points, allowed = points.expand(*gaps.shape, 2), allowed.expand_as(gaps)
    return Contacts(
        *(flat(first), flat(second), normal.flatten(1, -2), points.flatten(1, -2)),
        *(gaps.flatten(1), allowed.flatten(1), flat(restitution).to(gaps)),
    )


def _points(allowed: Tensor, single: Tensor) -> Tensor:
    return torch.stack(torch.broadcast_tensors(allowed, allowed & ~single), -1)


def _among_movers(s: Any, world: WorldConfig, shapes: Shapes, lone: Tensor) -> Iterator[Contacts]:
    kinds = ("", "part_")
    allowed = torch.cat(
        [torch.cat([may_touch(s, world, r, c) for c in kinds], 2) for r in kinds], 1
    )
    i, j = torch.triu_indices(allowed.shape[1], allowed.shape[2], 1, device=lone.device)
    balls = (j < world.n_agents) & (not world.has_shaped_agents)
    a, b = i[balls], j[balls]
    offset = s.pos[:, b] - s.pos[:, a]
    apart = dot(offset, offset) > 1e-18
    distance = dot(offset, offset).where(apart, 1.0).sqrt()
    ahead = offset.new_tensor([1, 0, 0][: world.dims])
    normal = torch.where(apart[..., None], offset / distance[..., None], ahead)
    gap = distance * apart - s.radius[:, a] - s.radius[:, b]
    yield _table(a, b, (normal, s.pos[:, a, None, :2], gap[..., None]), allowed[:, a, b, None])

    a, b = i[~balls], j[~balls]
    if len(a):
        mine, theirs = (Shapes(*(part[:, k] for part in shapes)) for k in (a, b))
        found = manifold(mine, theirs, lone[:, a] - lone[:, b])
        yield _table(a, b, found, _points(allowed[:, a, b], is_round(mine) | is_round(theirs)))


def _with_walls(s: Any, world: WorldConfig, shapes: Shapes) -> Iterator[Contacts]:
    own = torch.arange(shapes.pos.shape[1], device=s.pos.device)[:, None]
    normals = s.pos.new_tensor([[-1, 0], [1, 0], [0, -1], [0, 1]])
    depths = s.pos.new_tensor(world.arena).repeat_interleave(2)
    single = is_round(shapes)[..., None]
    found = against_plane(shapes.unsqueeze(2), normals, depths)
    yield _table(own, -1, found, _points(torch.ones_like(single), single))
    if world.dims == 3:
        normals, distances = (part[:, :, 4:] for part in geometry.from_walls(world, s.pos))
        found = -normals, s.pos[:, :, None, None, :2], (distances - s.radius[..., None])[..., None]
        yield _table(own[: world.n_agents], -1, found, torch.ones_like(single[:, :1, :1, None]))


def _seamless(s: Any, world: WorldConfig, shapes: Shapes, fixed: Shapes, stops: Tensor) -> Shapes:
    """Lengthen each of the `fixed` shapes [E, S, F] along a face that another carries on."""
    local = unrotate(shapes.pos[:, :, None] - fixed.pos, fixed.axis)
    side, beyond = torch.where(local < 0, -1.0, 1.0), local.abs() - fixed.core
    level = side * (fixed.core + fixed.rounding[..., None] - 1e-4)
    beside = (beyond > 0) & (beyond < 2 * bound(shapes)[..., None, None])
    goes_on = beside & (beyond.flip(-1) > fixed.rounding[..., None]) & ~is_round(fixed)[..., None]
    own_axis = torch.eye(2, dtype=torch.bool, device=local.device)
    others = 1 - torch.eye(local.shape[2], world.n_obstacles, device=local.device) > 0
    for along in (fixed.core + 1e-3, local.abs().maximum(fixed.core + 1e-3)):
        probes = torch.where(own_axis, (side * along)[..., None, :], level[..., None, :])
        probes = (fixed.pos[..., None, :] + rotate(probes, fixed.axis[..., None, :])).detach()
        inside = geometry.from_obstacles(s, probes.flatten(1, 3))[1].unflatten(1, goes_on.shape[1:])
        covered = ((inside < 2e-4) & stops[:, :, None, None] & others[:, None]).any(-1)
        if world.wall_grid:
            covered |= wall_grid.blocked_at(s, world, wall_grid.cells_of(world, probes), False)
        goes_on = goes_on & covered
    more = beyond * (goes_on & ~goes_on.flip(-1)) / 2
    return fixed._replace(pos=fixed.pos + rotate(side * more, fixed.axis), core=fixed.core + more)


def _with_fixed(s: Any, world: WorldConfig, shapes: Shapes, lone: Tensor) -> Contacts:
    """The contacts with the obstacles, and with the grid's cells around each shape."""
    n = shapes.pos.shape[1]
    stops = torch.cat([may_touch(s, world, kind, "obstacle_") for kind in ("", "part_")], 1)
    fixed = [Shapes(*(p[:, None].expand(-1, n, *p.shape[1:]) for p in geometry.obstacles(s)))]
    allowed = stops
    if world.wall_grid:
        reach = (bound(shapes) + 2 * lone.abs().sum(-1)).nan_to_num(0.0, 0.0).max().item()
        cells, blocked = wall_grid.squares(s, world, shapes.pos, reach + world.wall_grid.cell)
        fixed, allowed = [*fixed, cells], torch.cat([stops, blocked], 2)
    theirs, mine = (
        _seamless(s, world, shapes, Shapes(*concatenate(fixed, 2)), stops),
        shapes.unsqueeze(2),
    )
    restitution = getattr(s, "obstacle_restitution", s.mass[:, :0])
    return _table(
        torch.arange(n, device=lone.device)[:, None],
        -1,
        manifold(mine, theirs, lone[:, :, None]),
        _points(allowed, is_round(mine) | is_round(theirs)),
        pad(restitution, (0, allowed.shape[2] - restitution.shape[1]))[:, None],
    )


def find(s: Any, world: WorldConfig, shapes: Shapes, lone: Tensor) -> Contacts:
    """All contacts of the moving `shapes`, which would shift by `lone` if they met nothing."""
    tables = [*_among_movers(s, world, shapes, lone), *_with_walls(s, world, shapes)]
    if world.obstacles or world.wall_grid:
        tables.append(_with_fixed(s, world, shapes, lone))
    return Contacts(*concatenate(tables, 1))
