"""Joints over one substep, as one dense system over every agent's and body's x, y and angle."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from swarp._world.joints import Distance, Fixed
from swarp._world.world import WorldConfig
from swarp.reference.bodies import Solver, friction_weight, share_within
from swarp.reference.geometry import (
    concatenate,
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
    """The x, y and angle [E, A + B, 3] of the agents, and then of the bodies."""
    agents = torch.cat([s.pos, s.heading[..., None]], -1)
    if not world.bodies:
        return agents
    return torch.cat([agents, torch.cat([s.body_pos, s.body_angle[..., None]], -1)], 1)


def errors(s: Any, world: WorldConfig, pose: Tensor) -> tuple[Tensor, Tensor]:
    """The error [E, R] of each constraint row at `pose`, and its Jacobian [E, R, A + B, 3]."""
    values, jacobians = [], []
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
            by_angle = pad(perpendicular(arm)[..., None], (2, 0, 0, 1))
            jacobian[:, :, n] = sign * (torch.eye(3).to(pose) + by_angle)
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
        jacobians.append(jacobian * held[..., None, None])
    return torch.cat(values, 1), torch.cat(jacobians, 1)


def _fixed(s: Any, world: WorldConfig) -> tuple[Tensor, Tensor, Tensor]:
    """The outward normal and gap of each obstacle and wall at each agent, and which can touch."""
    grid_walls = from_grid_walls(s, world, s.pos, s.pos)
    kinds = [from_obstacles(s, s.pos), grid_walls, from_walls(world, s.pos)]
    outward, distance = concatenate(kinds, 2)
    allowed = pad(may_touch(s, world, "", "obstacle_"), (0, world.n_tiles + 4), value=True)
    allowed = allowed & s.alive[..., None] if world.alive_mask else allowed
    return outward, distance - s.radius[..., None], allowed


def _fixed_springs(
    s: Any, world: WorldConfig, move: Tensor, with_friction: bool
) -> tuple[Tensor, Tensor]:
    """The Hessian and right side of the agents' contact springs against obstacles and walls."""
    outward, gap, allowed = _fixed(s, world)
    into, weight = pad(-outward, (0, 1)), 1000 * s.mass
    excess = (dot(into, move[:, :, None]) - gap).relu() * allowed
    stiff = weight[..., None] * (excess > 0)
    across, most = pad(perpendicular(outward), (0, 1)), s.friction[..., None] * stiff * excess
    slip = dot(across, move[:, :, None]).abs() - most / s.mass[..., None]
    grip = friction_weight(slip, most, stiff) * with_friction
    hessian = sum(
        torch.einsum("eac,eaci,eacj->eaij", k, row, row)
        for k, row in ((stiff, into), (grip, across))
    )
    return torch.as_tensor(hessian), ((stiff * gap)[..., None] * into).sum(2)


def solve(
    s: Any, world: WorldConfig, heading: Tensor, moves: Tensor, command: Tensor | None
) -> tuple[Tensor, Tensor | None]:
    """The agents' and bodies' moves under the joints. `heading` is its value before `drive`."""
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
    for with_friction in (False, False, False, True):
        springs = [_fixed_springs(s, world, move[:, :n], with_friction)]
        if world.bodies:
            springs.append(solver.contact_springs(*touching, move[:, n:], with_friction))
        stiffness, right = concatenate(springs, 1)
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
    toward = -dot(outward, move[:, :n, None, :2]) * allowed
    clear = share_within(toward, gap.relu() + 5e-4).amin(-1)
    shares = share_within(length(move[:, :n, :2]), s.max_speed * h).minimum(clear)
    braking = 0 * s.mass
    if world.bodies:
        size = length(move[:, n:] * solver.scale)
        pressed = stiffness[:, n:, 0, 0] + stiffness[:, n:, 1, 1] > 0
        safe = solver.safe_share(move[:, n:], *touching).where(pressed, 1.0)
        shares = torch.cat([shares, share_within(size, s.body_max_speed * h).minimum(safe)], 1)
        table_braking = s.body_mass * s.body_table_friction * world.gravity * h * h * size
        braking = torch.cat([braking, table_braking], 1)
    effort = dot(move, (hessian @ move[..., None])[..., 0])
    result, linkage = free.clone(), world.linkage
    for label in set(linkage.assembly):
        who = [e for e, each in zip(linkage.entity, linkage.assembly, strict=True) if each == label]
        kept = (1 - braking[:, who].sum(1) / (effort[:, who].sum(1) + 1e-18)).relu()
        least = shares[:, who].min(1).values
        result[:, who] = move[:, who] * torch.where(kept < least, kept, least)[:, None, None]
        drift = errors(s, world, start + result)[0] - first
        most_error = (1.02 * first.abs()).clamp_min(1e-3)
        holding = share_within(drift.abs(), most_error - drift.sign() * first)
        rows = [r for r, each in enumerate(linkage.row_assembly) if each == label]
        result[:, who] = result[:, who] * holding[:, rows].min(1).values[:, None, None]

    if linkage.n_agents:
        held = moves.new_tensor([i in linkage.entity for i in range(n)]).bool()
        turn, gained = result[:, :n, 2], (result - free)[:, :n] / h
        s.vel, s.heading = s.vel + gained[..., :2], (heading + turn).where(held, s.heading)
        s.spin = torch.where(spins, s.spin + gained[..., 2], turn / h).where(held, s.spin)
    return result[:, :n, :2], result[:, n:] if world.bodies else None
