"""Vectors and shapes. The last axis of a vector holds its components."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor


def dot(a: Tensor, b: Tensor) -> Tensor:
    return (a * b).sum(-1)


def length(v: Tensor) -> Tensor:
    """Lengths, with a finite gradient at zero."""
    return (dot(v, v) + 1e-18).sqrt()


def shorten(v: Tensor, most: Tensor) -> Tensor:
    """`v`, no longer than `most`."""
    too_long = dot(v, v) > most**2
    return torch.where(too_long[..., None], v * (most / length(v))[..., None], v)


def rotate(v: Tensor, axis: Tensor) -> Tensor:
    """`v` turned by the angle of the unit vector `axis`."""
    (x, y), (c, s) = v.unbind(-1), axis.unbind(-1)
    return torch.stack([c * x - s * y, s * x + c * y], -1)


def unrotate(v: Tensor, axis: Tensor) -> Tensor:
    return rotate(v, axis * axis.new_tensor([1, -1]))


def pick(values: Tensor, index: Tensor) -> Tensor:
    """Entry `index` [...] of `values` [..., P] or [..., P, D]."""
    axis = index.ndim
    index = index.view(*index.shape, *[1] * (values.ndim - axis))
    return torch.take_along_dim(values, index, axis).squeeze(axis)


def from_shape(p: Tensor, pos: Tensor, axis: Tensor, core: Tensor, rounding: Tensor) -> tuple[Tensor, Tensor]:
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


def from_obstacles(s: Any, p: Tensor) -> tuple[Tensor, Tensor]:
    """Normals [E, K, M, 2] and distances [E, K, M] of the obstacles at points [E, K, >=2]."""
    if not hasattr(s, "obstacle_pos"):
        return p.new_zeros(*p.shape[:2], 0, 2), p.new_zeros(*p.shape[:2], 0)
    shapes = (s.obstacle_pos, s.obstacle_axis, s.obstacle_core, s.obstacle_rounding)
    return from_shape(p[:, :, None, :2], *(part[:, None] for part in shapes))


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
    index = distances.argmin(-1)
    return pick(normals, index), pick(distances, index)
