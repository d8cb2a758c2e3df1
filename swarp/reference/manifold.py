"""The contact manifolds of pairs of rounded rectangles, found from their corners."""

from __future__ import annotations

import torch
from torch import Tensor

from swarp.reference.geometry import Shapes, dot, from_shape, perpendicular, pick, rotate, unrotate


def _corners(shape: Shapes) -> Tensor:
    signs = shape.pos.new_tensor([[-1, -1], [1, -1], [-1, 1], [1, 1]])
    local = signs * shape.core[..., None, :]
    return shape.pos[..., None, :] + rotate(local, shape.axis[..., None, :])


def _to_core(shape: Shapes, points: Tensor) -> tuple[Tensor, Tensor]:
    pos, axis, core = (part[..., None, :] for part in shape[:3])
    return from_shape(points, pos, axis, core, points.new_zeros(()))


def _edge(shape: Shapes, normal: Tensor, sign: int) -> tuple[Tensor, Tensor]:
    """The ends of the edge that faces `sign * normal`, in `normal`'s frame, rightmost first."""
    x, y = (sign * unrotate(normal, shape.axis)).unbind(-1)
    which = torch.where(x.abs() > y.abs(), (x > 0).long(), 2 + (y > 0).long())
    ends = torch.tensor([[0, 2], [1, 3], [0, 1], [2, 3]], device=x.device)[which]
    corners = unrotate(_corners(shape), normal[..., None, :])
    one, two = pick(corners, ends[..., 0]), pick(corners, ends[..., 1])
    swap = one[..., 1:] > two[..., 1:]
    return torch.where(swap, two, one), torch.where(swap, one, two)


def _height(right: Tensor, left: Tensor, across: Tensor) -> Tensor:
    width = left[..., 1:] - right[..., 1:]
    share = ((across - right[..., 1:]) / torch.where(width > 0, width, 1.0)).clamp(0, 1)
    return torch.lerp(right[..., :1], left[..., :1], share)


def against_plane(shape: Shapes, normal: Tensor, depth: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The `manifold` of shapes with the half-planes beyond `depth` along `normal`."""
    normal = normal.expand(torch.broadcast_shapes(normal.shape, shape.pos.shape))
    ends = torch.stack(_edge(shape, normal, 1), -2)
    front = ends[..., 0] + shape.rounding[..., None]
    points = rotate(torch.stack([front, ends[..., 1]], -1), normal[..., None, :])
    return normal, points, depth[..., None] - front


def manifold(a: Shapes, b: Shapes, approach: Tensor | None = None) -> tuple[Tensor, Tensor, Tensor]:
    """The normal [..., 2] from `a` to `b`, two points [..., 2, 2] on `a`, and gaps [..., 2].

    If `a` is about to move by `approach` relative to `b`, a face that it clears is preferred.
    """
    both = [torch.broadcast_tensors(*pair) for pair in zip(a, b, strict=True)]
    a, b = (Shapes(*side) for side in zip(*both, strict=True))
    of_a, of_b = _corners(a), _corners(b)
    (out_of_b, from_b), (out_of_a, from_a) = _to_core(b, of_a), _to_core(a, of_b)
    directions, distances = torch.cat([-out_of_b, out_of_a], -2), torch.cat([from_b, from_a], -1)

    faces = torch.stack([a.axis, perpendicular(a.axis), b.axis, perpendicular(b.axis)], -2)
    faces = faces * torch.where(dot(faces, (b.pos - a.pos)[..., None, :]) < 0, -1, 1)[..., None]
    apart, best = ((faces @ of_b.mT).amin(-1) - (faces @ of_a.mT).amax(-1)).max(-1)
    closest, corner = distances.min(-1)
    by_corner = (apart > 0) & (closest > apart + 1e-4)
    normal = torch.where(by_corner[..., None], pick(directions, corner), pick(faces, best))
    if approach is not None:
        axes = torch.cat([normal[..., None, :], faces], -2)
        room = (axes @ of_b.mT).amin(-1) - (axes @ of_a.mT).amax(-1)
        room = (
            room - (a.rounding + b.rounding)[..., None] - dot(axes, approach[..., None, :]).relu()
        )
        most, best = room[..., 1:].max(-1)
        normal = torch.where(
            ((room[..., 0] < 0) & (most > 0))[..., None], pick(faces, best), normal
        )

    mine, theirs = _edge(a, normal, 1), _edge(b, normal, -1)
    right = torch.maximum(mine[0][..., 1], theirs[0][..., 1])
    left = torch.minimum(mine[1][..., 1], theirs[1][..., 1])
    across = torch.stack([right, left], -1)
    front = _height(*mine, across)
    points = rotate(torch.stack([front, across], -1), normal[..., None, :])
    gaps = _height(*theirs, across) - front

    round_a, round_b = a.core.sum(-1) == 0, b.core.sum(-1) == 0
    circle, centre = (round_a | round_b)[..., None], torch.where(round_a, 0, 4)
    toward, distance = pick(directions, centre), pick(distances, centre)[..., None]
    point = torch.where(round_a[..., None], a.pos, b.pos - toward * distance)
    normal, gaps = torch.where(circle, toward, normal), torch.where(circle, distance, gaps)
    points = torch.where(circle[..., None], point[..., None, :], points)
    points = points + (normal * a.rounding[..., None])[..., None, :]
    return normal, points, gaps - (a.rounding + b.rounding)[..., None]
