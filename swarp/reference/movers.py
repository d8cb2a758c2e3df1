"""Agents and then bodies, in dense tables [E, N].

A move has three numbers: x, y, and a rise or else a turn times the radius of gyration.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from swarp._world.world import WorldConfig
from swarp.reference.dynamics import Drive
from swarp.reference.geometry import concatenate, length


class Movers(NamedTuple):
    pos: Tensor
    angle: Tensor
    gyration: Tensor
    mass: Tensor
    prior: Tensor  # the move at the velocity that it had
    free: Tensor  # under its inertia alone
    lone: Tensor  # if it meets nothing
    target: Tensor  # the move that a servo, wheels or a table hold it to
    hold: Tensor  # with at most this impulse
    held_axes: Tensor
    longest: Tensor  # the longest move that its speed limit allows
    limited_axes: Tensor


def onto_ball(v: Tensor, radius: Tensor) -> Tensor:
    outside = length(v) >= radius
    return v * torch.where(outside, radius / length(v), 1.0)[..., None]


def _agents(s: Any, world: WorldConfig, before: Any, drive: Drive) -> Movers:
    h, ones = world.h, torch.ones_like(s.mass)
    gyration = s.outline[..., 3] * s.radius if world.has_turning_agents else ones

    def move(shift: Tensor, turn: Tensor) -> Tensor:
        return pad(shift, (0, 3 - world.dims)) + pad((turn * gyration)[..., None], (2, 0))

    def axes(third: Tensor) -> Tensor:
        return pad(third[..., None], (2, 0), value=1.0)

    servo = ones.new_tensor([agent.is_servo for agent in world.agents])
    wheeled = ones.new_tensor([agent.wheeled for agent in world.agents])
    force = servo * getattr(s, "max_force", ones) + wheeled * s.friction * s.mass * world.gravity
    told = ones.new_tensor([a.is_servo or "vel" not in a.state for a in world.agents])
    free = move(drive.free, drive.turn)
    return Movers(
        pos=s.pos[..., :2],
        angle=s.heading,
        gyration=gyration,
        mass=s.mass,
        prior=move(before.vel * h, before.spin * h if world.has_turning_agents else 0 * ones),
        free=free,
        lone=move(drive.move, drive.turn),
        target=move(drive.wanted, 0 * ones) + free * wheeled[:, None],
        hold=force * h**2,
        held_axes=axes(ones * wheeled),
        longest=s.max_speed * h * (1 + 0.001 * told),
        limited_axes=axes(ones * (world.dims == 3)),
    )


def _bodies(s: Any, world: WorldConfig, command: Tensor | None) -> Movers:
    h, longest = world.h, s.body_max_speed * world.h
    scale = h * pad(s.body_gyration[..., None], (2, 0), value=1.0)
    prior = torch.cat([s.body_vel, s.body_spin[..., None]], -1) * scale
    fall = h**2 * prior.new_tensor([*(world.planar_gravity or (0, 0)), 0])
    free = (prior + fall) / (1 + h * s.body_drag[..., None])
    if command is not None:
        steered = onto_ball(pad(command, (0, 3 - command.shape[-1])) * scale, longest)
        free = torch.where(free.new_tensor(world.scripted).bool()[:, None], steered, free)
    braking = s.body_table_friction * world.gravity * h**2
    return Movers(
        pos=s.body_pos,
        angle=s.body_angle,
        gyration=s.body_gyration,
        mass=s.body_mass,
        prior=prior,
        free=free,
        lone=onto_ball(free - onto_ball(free, braking), longest),
        target=torch.zeros_like(free),
        hold=braking * s.body_mass,
        held_axes=torch.ones_like(free),
        longest=longest,
        limited_axes=torch.ones_like(free),
    )


def gather(s: Any, world: WorldConfig, before: Any, drive: Drive, command: Tensor | None) -> Movers:
    """The movers of `s`. `before` is the state before the agents' `drive`."""
    kinds = [_agents(s, world, before, drive)]
    if world.bodies:
        kinds.append(_bodies(s, world, command))
    return Movers(*concatenate(kinds, 1))


def shift(s: Any, world: WorldConfig, movers: Movers, move: Tensor, nudge: Tensor) -> None:
    """Make the moves, and the nudges as far as they keep agents in the arena."""
    n, dims = world.n_agents, world.dims
    after, margin = s.pos + move[:, :n, :dims], s.radius[..., None]
    drift = after.new_tensor([[k < agent.dims for k in range(dims)] for agent in world.agents])
    drift = drift * (0.0 if world.has_shaped_agents else 1e-4)
    low = (after.new_tensor(world.lower) + margin - after).clamp_max(drift)
    high = (after.new_tensor(world.upper) - margin - after).clamp_min(-drift)
    wanted = nudge[:, :n, :dims]
    inward = torch.where(wanted < low, low, torch.where(wanted > high, high, wanted))
    nudge = nudge + pad(inward - wanted, (0, 3 - dims, 0, world.n_bodies))
    made = move + nudge
    s.pos = s.pos + made[:, :n, :dims]
    if world.has_turning_agents:
        s.heading = s.heading + made[:, :n, 2] / movers.gyration[:, :n]
    if world.bodies:
        s.body_pos = s.body_pos + made[:, n:, :2]
        s.body_angle = s.body_angle + made[:, n:, 2] / s.body_gyration


def settle(
    s: Any, world: WorldConfig, movers: Movers, move: Tensor, nudge: Tensor, pressure: Tensor
) -> None:
    """End a substep, and add the contacts' impulses to the step's mean forces."""
    shift(s, world, movers, move, nudge)
    n, dims, h = world.n_agents, world.dims, world.h
    gained, force = (move - movers.lone) / h, pressure / (h * world.dt)
    s.vel = s.vel + gained[:, :n, :dims]
    s.contact_force = s.contact_force + force[:, :n, :dims]
    if world.has_turning_agents:
        s.spin = s.spin + gained[:, :n, 2] / movers.gyration[:, :n]
    if world.bodies:
        s.body_vel, s.body_spin = move[:, n:, :2] / h, move[:, n:, 2] / (s.body_gyration * h)
        s.body_contact_force = s.body_contact_force + force[:, n:, :2]
