"""Each agent walks around the T to the nearby station whose push best reduces the pose error.

Stations are waypoints on a path just clear of the T. An agent takes only those that are nearer to
it than to the others, so no two need to pass each other.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from swarp.evaluation import Policy
from swarp.scenarios._steering import Parts, capped, dot, from_frame, left, length
from swarp.scenarios.pusht import GYRATION, RADIUS, TEE

STANDOFF = 0.015  # the gap at which an agent walks
SPACING = 0.035  # the distance between stations
AHEAD = 3  # how many stations ahead of itself an agent aims
DETOUR = 0.5  # the cost of a metre's walk, in units of a push's alignment with the error
GAIN = 6.0  # in 1/s, from the pose error to the speed of a push


def stations() -> tuple[Tensor, Tensor, Tensor]:
    """The stations in order, in the T's frame: positions, push directions and which hit a face."""
    bar, stem = TEE.parts
    top, under = bar.pos[1] + bar.core[1], bar.pos[1] - bar.core[1]
    wide, narrow, foot = bar.core[0], stem.core[0], stem.pos[1] - stem.core[1]
    right = [(narrow, foot), (narrow, under), (wide, under), (wide, top)]
    corners = torch.tensor(right + [(-x, y) for x, y in reversed(right)])
    edges = corners.roll(-1, 0) - corners
    inward = left(edges / length(edges))
    path = corners - (inward + inward.roll(1, 0)) * (RADIUS + STANDOFF)
    counts = (length(path.roll(-1, 0) - path)[:, 0] / SPACING).round().long()
    edge = torch.repeat_interleave(counts)
    share = torch.cat([(torch.arange(count) + 0.5) / count for count in counts.tolist()])
    places = path[edge].lerp(path.roll(-1, 0)[edge], share[:, None])
    along = dot(places - corners[edge], edges[edge]) / dot(edges, edges)[edge]
    return places, inward[edge], ((along > 0) & (along < 1))[:, 0]


def expert(env: Any) -> Policy:
    places, pushes, on_face = (x.to(env.device) for x in stations())
    places, pushes = places.to(env.dtype), pushes.to(env.dtype)
    count, index = len(places), torch.arange(len(places), device=env.device)
    wrenches = torch.cat([pushes, dot(left(places), pushes) / GYRATION], -1)
    hops = (index - index[:, None] + count // 2) % count - count // 2
    walks = hops.abs().to(env.dtype) * SPACING
    mirror = places.new_tensor([1.0, -1.0])

    def policy(obs: Tensor) -> Tensor:
        seen = Parts(env, obs)
        task = env.scenario
        axis, local, inward, gap = seen.tee_axis, seen.local, seen.inward, seen.gap
        angle = torch.atan2(seen.goal_axis[..., 1:], seen.goal_axis[..., :1])
        error = torch.cat([from_frame(seen.tee_to_goal, axis * mirror), angle * GYRATION], -1)
        tee = (seen.pos + seen.to_tee)[:, :1]
        inside = (tee + from_frame(places, axis[:, :1])).abs().amax(-1) < task.extent - RADIUS

        off, here = torch.cdist(local, places[None]).min(-1)
        walk = walks[here] + off[..., None]
        match = (error / length(error).clamp_min(1e-9))[:, :1] @ (wrenches / length(wrenches)).T
        match = match.masked_fill(~(inside & on_face)[:, None], -3.0)
        taken = walk > walk.amin(1, keepdim=True)
        chosen = (match - DETOUR * walk - 10.0 * taken).argmax(-1)

        hop = hops[here, chosen]
        way = places[(here + hop.clamp(-AHEAD, AHEAD)) % count] - local
        push, wanted = pushes[chosen], dot(wrenches[chosen], error)
        pushing = (hop.abs() <= 1)[..., None] & (wanted > 0)
        sideways = way - push * dot(way, push)
        # A servo's force grows with its speed error. This error just cancels the table's friction.
        stall = task.table_friction * task.tee_mass * env.world.gravity * env.world.h
        shove = push * (stall + GAIN * wanted + 10.0 * gap).clamp_max(0.9) + 8.0 * sideways
        stride = from_frame(capped(8.0 * way, 0.9), axis)
        stride = stride - inward * (dot(stride, inward) - 8.0 * (gap - STANDOFF / 2)).relu()
        carried = seen.tee_vel - left(seen.to_tee) * seen.tee_spin / GYRATION
        return capped(torch.where(pushing, from_frame(shove, axis), stride + 0.5 * carried), 1.0)

    return policy
