"""Vectors and shapes. The last axis of a vector holds its components."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor


def dot(a: Tensor, b: Tensor) -> Tensor:
    return (a * b).sum(-1)


def length(v: Tensor) -> Tensor:
    """Lengths, with a finite gradient at zero."""
    return (dot(v, v) + 1e-18).sqrt()


def shorten(v: Tensor, most: Tensor) -> Tensor:
    """`v`, scaled down to the length `most` where it is longer."""
    too_long = dot(v, v) > most**2
    return torch.where(too_long[..., None], v * (most / length(v))[..., None], v)


def all_beyond(points: Tensor, p: Tensor, distance: float) -> Tensor:
    """For each env, whether all `points` [E, K, 2] are at least `distance` from `p` [E, 2]."""
    return (length(points - p[:, None]) >= distance).all(1)


def rotate(v: Tensor, axis: Tensor) -> Tensor:
    """`v` turned by the angle of the unit vector `axis`."""
    (x, y), (c, s) = v.unbind(-1), axis.unbind(-1)
    return torch.stack([c * x - s * y, s * x + c * y], -1)


def unrotate(v: Tensor, axis: Tensor) -> Tensor:
    return rotate(v, axis * axis.new_tensor([1, -1]))


def pick(values: Tensor, index: Tensor) -> Tensor:
    """Select along the P axis of `values` [..., P] or [..., P, D], by `index` [...]."""
    axis = index.ndim
    index = index.view(*index.shape, *[1] * (values.ndim - axis))
    return torch.take_along_dim(values, index, axis).squeeze(axis)


def concatenate(records: Sequence[tuple[Tensor, ...]], dim: int) -> list[Tensor]:
    """Concatenate tuples of tensors, field by field."""
    return [torch.cat(field, dim) for field in zip(*records, strict=True)]


def from_shape(
    p: Tensor, pos: Tensor, axis: Tensor, core: Tensor, rounding: Tensor
) -> tuple[Tensor, Tensor]:
    """The outward normal and signed distance at `p` of rounded rectangles; all broadcast."""
    local = unrotate(p - pos, axis)
    offset = local - torch.maximum(torch.minimum(local, core), -core)
    outside = dot(offset, offset) > 1e-18
    sign = torch.where(local < 0, -1.0, 1.0)
    depth = local * sign - core
    along_x = depth[..., 0] > depth[..., 1]
    face = torch.stack([along_x, ~along_x], -1)
    reach = torch.where(outside, dot(offset, offset), 1.0).sqrt()
    normal = torch.where(outside[..., None], offset / reach[..., None], face * sign)
    return rotate(normal, axis), torch.where(outside, reach, dot(depth, face)) - rounding


class Shapes(NamedTuple):
    """Rounded rectangles: boxes of half extents `core`, grown by `rounding`. All broadcast."""

    pos: Tensor
    axis: Tensor
    core: Tensor
    rounding: Tensor

    def unsqueeze(self, dim: int) -> Shapes:
        return Shapes(*(tensor.unsqueeze(dim) for tensor in self))


def unit_at(angle: Tensor) -> Tensor:
    return torch.stack([angle.cos(), angle.sin()], -1)


def perpendicular(v: Tensor) -> Tensor:
    return torch.stack([-v[..., 1], v[..., 0]], -1)


def _no_shapes(s: Any) -> Shapes:
    none = s.pos[:, :0, :2]
    return Shapes(none, none, none, none[..., 0])


def obstacles(s: Any) -> Shapes:
    """The obstacles' shapes [E, M]."""
    if not hasattr(s, "obstacle_pos"):
        return _no_shapes(s)
    return Shapes(s.obstacle_pos, s.obstacle_axis, s.obstacle_core, s.obstacle_rounding)


def agents(s: Any, world: Any) -> Shapes:
    """The agents' outlines [E, A] in the plane."""
    pos = s.pos[..., :2]
    if not world.has_shaped_agents:
        return Shapes(pos, pos.new_tensor([1, 0]).expand_as(pos), torch.zeros_like(pos), s.radius)
    outline = s.outline * s.radius[..., None]
    return Shapes(pos, unit_at(s.heading), outline[..., :2], outline[..., 2])


def parts(s: Any, world: Any) -> Shapes:
    """The shapes [E, P] of every body, in the world frame."""
    if not world.bodies:
        return _no_shapes(s)
    owner = list(world.part_body)
    turn = unit_at(s.body_angle)[:, owner]
    pos = s.body_pos[:, owner] + rotate(s.part_pos, turn)
    return Shapes(pos, rotate(s.part_axis, turn), s.part_core, s.part_rounding)


def layers(s: Any, world: Any, kind: str) -> Tensor:
    """The collision layers of the solids with the field prefix `kind`. Dead agents have none."""
    layer: Tensor = getattr(s, kind + "layer", s.layer[:, :0])
    return layer * s.alive if world.alive_mask and not kind else layer


def may_touch(s: Any, world: Any, rows: str, columns: str) -> Tensor:
    """Which pairs [E, R, C] of solids the collision filters and joints allow to touch.

    `rows` and `columns` are field prefixes: "" for agents, "part_" or "obstacle_".
    """
    layer, other_layer = layers(s, world, rows), layers(s, world, columns)
    mask, other_mask = (getattr(s, p + "collides_with", s.layer[:, :0]) for p in (rows, columns))
    in_their_mask = layer[..., None] & other_mask[:, None] != 0
    allowed: Tensor = in_their_mask & (mask[..., None] & other_layer[:, None] != 0)
    entities = {
        "": range(world.n_agents),
        "part_": [world.n_agents + b for b in world.part_body],
        "obstacle_": [-1] * world.n_obstacles,
    }
    ours, theirs = (layer.new_tensor(entities[kind]) for kind in (rows, columns))
    for j, pair in enumerate(world.linkage.ends):
        for a, b in (pair, pair[::-1]) if min(pair) >= 0 else ():
            tied = (ours[:, None] == a) & (theirs == b) & s.joint_engaged[:, j, None, None]
            allowed = allowed & ~tied
    return allowed


def from_parts(s: Any, world: Any, p: Tensor) -> tuple[Tensor, Tensor]:
    """Like `from_obstacles`, for the bodies' shapes."""
    return from_shape(p[:, :, None, :2], *parts(s, world).unsqueeze(1))


def from_obstacles(s: Any, p: Tensor) -> tuple[Tensor, Tensor]:
    """Normals [E, K, M, 2] and distances [E, K, M] of the obstacles at points [E, K, >=2]."""
    return from_shape(p[:, :, None, :2], *obstacles(s).unsqueeze(1))


def from_walls(world: Any, p: Tensor) -> tuple[Tensor, Tensor]:
    """Inward normals [E, K, W, D] and distances [E, K, W] of the walls at points [E, K, D]."""
    dims = p.shape[-1]
    eye = torch.eye(dims, dtype=p.dtype, device=p.device)
    normals = torch.stack([eye, -eye], 1).flatten(0, 1)
    low, high = p.new_tensor(world.lower[:dims]), p.new_tensor(world.upper[:dims])
    return normals.expand(*p.shape[:2], -1, -1), torch.stack([p - low, high - p], -1).flatten(-2)


def nearest_surface(s: Any, world: Any, p: Tensor) -> tuple[Tensor, Tensor]:
    """The normal and distance of the nearest side wall or obstacle at points [E, K, 2]."""
    wall_normals, walls = from_walls(world, p)
    order = [3, 2, 1, 0]  # ties go to walls, and among those to y
    normals, distances = from_obstacles(s, p)
    normals = torch.cat([wall_normals[:, :, order], normals], 2)
    distances = torch.cat([walls[:, :, order], distances], 2)
    index = (distances + 1e-6 * (torch.arange(distances.shape[2]).to(p) - 3).relu()).argmin(-1)
    return pick(normals, index), pick(distances, index)
