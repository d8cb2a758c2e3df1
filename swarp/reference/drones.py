"""The rates of a quadrotor's state, with its onboard controller and the air's forces."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from swarp._world import crazyflie, quadrotor
from swarp._world.crazyflie import Crazyflie
from swarp._world.world import WorldConfig
from swarp.reference.geometry import dot, length, shorten, unit_at


def _to_world(attitude: Tensor) -> Tensor:
    """The matrices of quaternions. Their columns are the body's axes."""
    x, y, z, w = attitude.unbind(-1)
    rows = [
        [1 - 2 * (y**2 + z**2), 2 * (x * y - w * z), 2 * (x * z + w * y)],
        [2 * (x * y + w * z), 1 - 2 * (x**2 + z**2), 2 * (y * z - w * x)],
        [2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x**2 + y**2)],
    ]
    return torch.stack([torch.stack(row, -1) for row in rows], -2)


def _times(matrix: Tensor, v: Tensor) -> Tensor:
    return (matrix @ v[..., None])[..., 0]


def _rotor_drags(p: Any) -> Tensor:
    return torch.stack([p.rotor_drag, p.rotor_drag, p.inflow_drag], -1)


def _guided(model: Any, p: Any, x: dict[str, Tensor], u: Tensor, gravity: float) -> Tensor:
    """The total thrust and body rates with which the onboard controller tracks `u`."""
    axes, wanted, yaw_rate = _to_world(x["attitude"]), u[..., :3], u[..., 3]
    if model.control == "position":
        wanted = quadrotor.POSITION_GAIN * (wanted - x["pos"])
        turn = yaw_rate - axes[..., 1, 0].atan2(axes[..., 0, 0])
        yaw_rate = quadrotor.HEADING_GAIN * turn.sin().atan2(turn.cos())
    change = quadrotor.VELOCITY_GAIN * (shorten(wanted, p.max_speed) - x["vel"])
    change = change + p.drag[..., None] * x["vel"]
    if isinstance(model, Crazyflie):
        hovering = 4 * (gravity / 4 / p.mass / p.thrust_coefficient).sqrt()
        change = change + hovering[..., None] * _rotor_drags(p) * x["vel"]
    most = torch.full_like(p.mass, quadrotor.MOST_ACCELERATION * gravity)
    lift = _times(axes.mT, shorten(change, most) + u.new_tensor([0, 0, gravity]))
    up = u.new_tensor([0, 0, 1]).expand_as(lift)
    tilting = quadrotor.TILT_GAIN * torch.linalg.cross(up, lift) / length(lift)[..., None]
    rates = tilting + yaw_rate[..., None] * axes[..., 2, :]
    return torch.cat([p.mass[..., None] * lift[..., 2:], rates], -1)


def downwash(s: Any, world: WorldConfig) -> Tensor:
    """The force [E, A] with which the drones above each agent push it down."""
    to = s.pos[:, None] - s.pos[:, :, None]
    rise = to[..., 2].clamp_min(crazyflie.LEAST_RISE)
    width = (0.16 * rise - 0.11).abs().clamp_min(crazyflie.LEAST_WIDTH)
    peak = crazyflie.DOWNWASH * (crazyflie.ROTOR_RADIUS / 4 / rise) ** 2
    force = peak * (-dot(to[..., :2], to[..., :2]) / 2 / width**2).exp()
    blowing = s.pos.new_tensor([agent.dims == 3 for agent in world.agents])
    blowing = blowing * s.alive[:, None] if world.alive_mask else blowing
    forces: Tensor = force * (to[..., 2] / crazyflie.LEAST_RISE).clamp(0, 1) * blowing
    return forces.sum(2)


def quadrotor_rates(
    model: Any, p: Any, x: dict[str, Tensor], u: Tensor, world: WorldConfig
) -> dict[str, Tensor]:
    rate, inertia = x["body_rate"], torch.stack([p.inertia_x, p.inertia_y, p.inertia_z], -1)
    rotors = p.arm[..., None, None] * unit_at(u.new_tensor([1, 3, 5, 7]) * torch.pi / 4)
    yaw = p.torque_ratio[..., None] * u.new_tensor(model.yaw_signs)
    mixer = torch.stack([torch.ones_like(yaw), rotors[..., 1], -rotors[..., 0], yaw], -2)
    if model.control != "thrust":
        u = u if model.control == "rates" else _guided(model, p, x, u, world.gravity)
        torque = inertia * (u[..., 1:] - rate) * p.rate_gain.clamp_max(1 / world.h)[..., None]
        u = torch.linalg.solve(mixer, torch.cat([u[..., :1], torque], -1))
        u = u.clamp_min(0.0).clamp_max(p.max_thrust[..., None])
    thrust, axes, slopes = x.get("thrust", u), _to_world(x["attitude"]), {"pos": x["vel"]}
    lag: Any = p.motor_lag.clamp_min(world.h)[..., None] if model.lags else None
    force, torque = torch.zeros_like(rate), torch.zeros_like(rate)
    if isinstance(model, Crazyflie):
        speed, k = x["rotor_speed"], p.thrust_coefficient[..., None]
        thrust, slopes["rotor_speed"] = (
            k * speed**2,
            ((u.clamp_min(1e-18) / k).sqrt() - speed) / lag,
        )
        hubs = torch.nn.functional.pad(rotors, (0, 1))
        air = _times(axes.mT, x["vel"])[..., None, :] + torch.linalg.cross(rate[..., None, :], hubs)
        drag = _rotor_drags(p)[..., None, :]
        forces = -speed[..., None] * drag * air
        force = _times(axes, forces.sum(-2)) - p.downwash[..., None] * u.new_tensor([0, 0, 1])
        torque = torch.linalg.cross(hubs, forces).sum(-2)
    elif model.lags:
        slopes["thrust"] = (u - thrust) / lag
    wrench = _times(mixer, thrust)
    qx, qy, qz, qw = x["attitude"].unbind(-1)
    rows = [[qw, -qz, qy], [qz, qw, -qx], [-qy, qx, qw], [-qx, -qy, -qz]]
    torque = torque + wrench[..., 1:] - torch.linalg.cross(rate, inertia * rate)
    return slopes | {
        "vel": (axes[..., 2] * wrench[..., :1] + force) / p.mass[..., None]
        - u.new_tensor([0, 0, world.gravity])
        - p.drag[..., None] * x["vel"],
        "attitude": torch.stack([dot(torch.stack(row, -1), rate) / 2 for row in rows], -1),
        "body_rate": torque / inertia,
    }
