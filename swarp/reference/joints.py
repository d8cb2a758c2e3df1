"""The joints' rows [E, R], from each mover's pose."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import one_hot, pad

from swarp._world.joints import Axis
from swarp._world.world import WorldConfig
from swarp.reference.geometry import dot, length, perpendicular, rotate, unit_at
from swarp.reference.movers import Movers


def errors(s: Any, world: WorldConfig, movers: Movers, move: Tensor) -> tuple[Tensor, Tensor]:
    """Each row's error in metres after `move`, and its Jacobian [E, R, N, 3] there.

    Both are zero for a row that does not act.
    """
    linkage, n = world.linkage, world.n_movers
    ends = torch.tensor([linkage.first, linkage.second], device=move.device).T
    # The world is one more mover, the last, which has no way to move.
    pos, per_move = pad(movers.pos + move[..., :2], (0, 0, 0, 1)), pad(1 / movers.gyration, (0, 1))
    angle = pad(movers.angle + move[..., 2] / movers.gyration, (0, 1))
    joint, per_move = list(linkage.joint), per_move[:, ends]
    arms = rotate(s.joint_anchors[:, joint].unflatten(-1, (2, 2)), unit_at(angle[:, ends]))
    offset = (pos[:, ends] + arms).diff(dim=2)[:, :, 0]

    axis, rest = torch.tensor(linkage.axis, device=move.device), s.joint_rest[:, joint]
    rod, twist = axis == Axis.LENGTH, (axis == Axis.ANGLE) / per_move.sum(-1)
    ahead = torch.where(dot(offset, offset)[..., None] > 1e-18, offset, offset.new_tensor([1, 0]))
    along = torch.where(rod[:, None], ahead / length(ahead)[..., None], one_hot(axis, 4)[:, :2])
    error = torch.where(rod, length(offset) - rest, dot(along, offset))
    error = error + twist * (angle[:, ends].diff(dim=2)[..., 0] - rest)

    turning = (dot(perpendicular(arms), along[:, :, None]) + twist[..., None]) * per_move
    slopes = torch.cat([along[:, :, None].expand_as(arms), turning[..., None]], -1)
    owners = (one_hot(ends % (n + 1), n + 1)[..., :n] * ends.new_tensor([[-1], [1]])).to(move)
    alive = s.alive if world.alive_mask else torch.ones_like(s.layer, dtype=torch.bool)
    acts = s.joint_engaged[:, joint] & pad(alive, (0, world.n_bodies + 1), value=True)[:, ends].all(
        -1
    )
    return error * acts, torch.einsum("erkx,rkn->ernx", slopes, owners) * acts[..., None, None]
