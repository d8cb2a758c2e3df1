"""Keyboard control: converts the keys held down into one agent's action."""

from __future__ import annotations

import numpy as np

from swarp._world.models import Holonomic
from swarp._world.quadrotor import PITCH, POSITION_GAIN, ROLL, Quadrotor
from swarp.render.raster import Array
from swarp.render.row import Row
from swarp.render.scene import rotation

FLYING_SPEED = 0.7
SPEED_GAIN, TILT_GAIN, RATE_GAIN = 3.0, 8.0, 20.0  # each in 1/s


def _track_velocity(row: Row, i: int, model: Quadrotor, velocity: Array) -> Array:
    """A cascaded controller that tracks `velocity`, since nobody can fly by rotor thrusts."""
    s, to_world = row.state, rotation(row.state.attitude[i])
    if model.control == "velocity":
        return np.array([*velocity, 0.0])
    if model.control == "position":
        return np.array([*(s.pos[i] + velocity / POSITION_GAIN), 0.0])
    accel = SPEED_GAIN * (velocity - s.vel[i]) + (0, 0, row.world.gravity)
    x, y, z = accel @ to_world
    total = s.mass[i] * max(z, 0.0)
    rates = TILT_GAIN * np.array([-y, x, 0.0]) / max(float(np.linalg.norm(accel)), 1e-6)
    if model.control == "rates":
        return np.array([total, *rates])
    inertia = np.array([s.inertia_x[i], s.inertia_y[i], s.inertia_z[i]])
    levers = np.array([s.arm[i] / 2**0.5, s.arm[i] / 2**0.5, s.torque_ratio[i]])
    differential = inertia * RATE_GAIN * (rates - s.body_rate[i]) / levers
    thrusts: Array = (total + differential @ np.array([ROLL, PITCH, model.yaw_signs])) / 4
    return thrusts


def keyed_action(row: Row, i: int, stick: Array) -> Array:
    """Agent `i`'s continuous action for `stick`, which is (right, up, climb), each -1, 0 or 1."""
    model = row.world.agents[i]
    if isinstance(model, Quadrotor):
        return _track_velocity(row, i, model, FLYING_SPEED * stick)
    right, up, climb = stick
    shares = (right, up) if isinstance(model, Holonomic) else (up, -right, climb)
    limits = [getattr(row.state, name)[i] for name, _ in model.actions]
    return np.array([share * limit for share, limit in zip(shares, limits, strict=False)])
