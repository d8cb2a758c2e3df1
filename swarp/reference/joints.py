"""Joints over one substep, as one dense system over every agent's and body's x, y and angle."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from swarp._world.joints import Distance, Fixed
from swarp._world.world import WorldConfig
from swarp.reference.bodies import Solver
from swarp.reference.geometry import (
    dot,
    from_obstacles,
    from_walls,
    length,
    may_touch,
    perpendicular,
    rotate,
    unit_at,
)
from swarp.reference.wall_grid import from_grid_walls


def poses(s: Any, world: WorldConfig) -> Tensor:
    """[E, agents and then bodies, 3]."""
    agents = torch.cat([s.pos, s.heading[..., None]], -1)
    if not world.bodies:
        return agents
    return torch.cat([agents, torch.cat([s.body_pos, s.body_angle[..., None]], -1)], 1)


def errors(s: Any, world: WorldConfig, pose: Tensor) -> tuple[Tensor, Tensor]:
    """Each row's error [E, R] at `pose`, and its gradient [E, R, N, 3]."""
    values, slopes = [], []
    for j, joint in enumerate(world.joints):
        gap, jacobian = torch.zeros_like(pose[:, 0]), pose.new_zeros(len(pose), 3, *pose.shape[1:])
        held = torch.ones_like(gap[:, :1])
        for sign, end, local in zip(
            (-1, 1), (joint.a, joint.b), s.joint_anchors[:, j].chunk(2, -1), strict=True
        ):
            n = end.agent if end.body is None else world.n_agents + end.body
            if n is None:
                gap = gap + sign * pad(local, (0, 1))
                continue
            arm = rotate(local, unit_at(pose[:, n, 2]))
            gap = gap + sign * (pose[:, n] + pad(arm, (0, 1)))
            lever = pad(perpendicular(arm)[..., None], (2, 0, 0, 1))
            jacobian[:, :, n] = sign * (torch.eye(3).to(pose) + lever)
            if world.alive_mask and end.agent is not None:
                held = held * s.alive[:, n, None]
        if isinstance(joint, Distance):
            size = length(gap[:, :2])[:, None]
            along = (gap[:, :2] / size).where(size**2 > 2e-18, gap.new_tensor([1.0, 0.0]))
            gap = size - s.joint_rest[:, j, None]
            jacobian = torch.einsum("ea,eanc->enc", along, jacobian[:, :2])[:, None]
        elif isinstance(joint, Fixed):
            gap = gap - pad(s.joint_rest[:, j, None], (2, 0))
        else:
            gap, jacobian = gap[:, :2], jacobian[:, :2]
        values.append(gap * held)
        slopes.append(jacobian * held[..., None, None])
    return torch.cat(values, 1), torch.cat(slopes, 1)


def _fixed(s: Any, world: WorldConfig) -> tuple[Tensor, Tensor, Tensor]:
    """The outward normal and gap of each fixed thing at each agent, and whether it counts."""
    kinds = (
        from_obstacles(s, s.pos),
        from_grid_walls(s, world, s.pos, s.pos),
        from_walls(world, s.pos),
    )
    outward, distance = (torch.cat(parts, 2) for parts in zip(*kinds, strict=True))
    allowed = pad(may_touch(s, world, "", "obstacle_"), (0, world.n_tiles + 4), value=True)
    allowed = allowed & s.alive[..., None] if world.alive_mask else allowed
    return outward, distance - s.radius[..., None], allowed


def _stops(s: Any, world: WorldConfig, move: Tensor, rubbing: bool) -> tuple[Tensor, Tensor]:
    """The Hessian and right side of the springs between agents and what is fixed."""
    outward, gap, allowed = _fixed(s, world)
    into, weight = pad(-outward, (0, 1)), 1000 * s.mass
    excess = (dot(into, move[:, :, None]) - gap).relu() * allowed
    stiff = weight[..., None] * (excess > 0)
    across, most = pad(perpendicular(outward), (0, 1)), s.friction[..., None] * stiff * excess
    slip = dot(across, move[:, :, None]).abs() - most / s.mass[..., None]
    slides = slip * stiff > most
    grip = torch.where(slides, most / slip.where(slides, 1.0), stiff) * (most > 0) * rubbing
    hessian = sum(
        torch.einsum("eac,eaci,eacj->eaij", k, row, row)
        for k, row in ((stiff, into), (grip, across))
    )
    return torch.as_tensor(hessian), ((stiff * gap)[..., None] * into).sum(2)


def _share(toward: Tensor, room: Tensor) -> Tensor:
    over = toward > room + 1e-9
    return torch.where(over, room / toward.where(over, 1.0), 1.0)


def solve(
    s: Any, world: WorldConfig, heading: Tensor, moves: Tensor, command: Tensor | None
) -> tuple[Tensor, Tensor | None]:
    """The agents' moves and the bodies' under the joints. `heading` is from before `drive`."""
    if not world.joints:
        return moves, None
    n, h = world.n_agents, world.h
    steers, spins = (
        moves.new_tensor([name in agent.state for agent in world.agents]).bool()
        for name in ("heading", "spin")
    )
    coasting = getattr(s, "spin", 0 * heading) * h * (s.alive if world.alive_mask else 1)
    free = torch.cat([moves, torch.where(steers, s.heading - heading, coasting)[..., None]], -1)
    inertia = s.mass[..., None] * pad(s.radius[..., None] ** 2 / 2, (2, 0), value=1.0)
    start = poses(type(s)(**vars(s) | {"heading": heading}), world)
    if world.bodies:
        solver = Solver(s, world)
        touching = solver.with_agents(moves), solver.with_fixed()
        free = torch.cat([free, solver.free(command)], 1)
        inertia = torch.cat([inertia, solver.inertia], 1)

    (first, slope), move, pulled = errors(s, world, start), free, torch.zeros_like(free)
    for rubbing in (False, False, False, True):
        springs = [_stops(s, world, move[:, :n], rubbing)]
        springs += [solver.pressed(*touching, move[:, n:], rubbing)] if world.bodies else []
        stiffness, right = (torch.cat(parts, 1) for parts in zip(*springs, strict=True))
        hessian = torch.diag_embed(inertia) + stiffness
        mobility = torch.linalg.inv(hessian)
        move = (mobility @ (inertia * free + right + pulled)[..., None])[..., 0]
        give = torch.einsum("enij,ernj->erni", mobility, slope)
        matrix = torch.einsum("erni,esni->ers", slope, give)
        diagonal = matrix.diagonal(dim1=1, dim2=2)
        matrix = matrix + torch.diag_embed(1e-4 * diagonal + (diagonal == 0))
        change = -torch.linalg.solve(matrix, errors(s, world, start + move)[0])[..., None, None]
        move, pulled = move + (give * change).sum(1), pulled + (slope * change).sum(1)

    outward, gap, allowed = _fixed(s, world)
    clear = _share(-dot(outward, move[:, :n, None, :2]) * allowed, gap.relu() + 5e-4).amin(-1)
    shares, braking = _share(length(move[:, :n, :2]), s.max_speed * h).minimum(clear), 0 * s.mass
    if world.bodies:
        size = length(move[:, n:] * solver.scale)
        pressed = stiffness[:, n:, 0, 0] + stiffness[:, n:, 1, 1] > 0
        safe = solver.safe_share(move[:, n:], *touching).where(pressed, 1.0)
        shares = torch.cat([shares, _share(size, s.body_max_speed * h).minimum(safe)], 1)
        rubbed = s.body_mass * s.body_table_friction * world.gravity * h * h * size
        braking = torch.cat([braking, rubbed], 1)
    effort = dot(move, (hessian @ move[..., None])[..., 0])
    result, linkage = free.clone(), world.linkage
    for label in set(linkage.assembly):
        who = [e for e, each in zip(linkage.entity, linkage.assembly, strict=True) if each == label]
        kept = (1 - braking[:, who].sum(1) / (effort[:, who].sum(1) + 1e-18)).relu()
        least = shares[:, who].min(1).values
        result[:, who] = move[:, who] * torch.where(kept < least, kept, least)[:, None, None]
        drift = errors(s, world, start + result)[0] - first
        holding = _share(drift.abs(), (1.02 * first.abs()).clamp_min(1e-3) - drift.sign() * first)
        rows = [r for r, each in enumerate(linkage.row_assembly) if each == label]
        result[:, who] = result[:, who] * holding[:, rows].min(1).values[:, None, None]

    if linkage.n_agents:
        held = moves.new_tensor([i in linkage.entity for i in range(n)]).bool()
        turn, gained = result[:, :n, 2], (result - free)[:, :n] / h
        s.vel, s.heading = s.vel + gained[..., :2], (heading + turn).where(held, s.heading)
        s.spin = torch.where(spins, s.spin + gained[..., 2], turn / h).where(held, s.spin)
    return result[:, :n, :2], result[:, n:] if world.bodies else None
