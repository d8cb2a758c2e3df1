"""From held keys to one agent's action."""

from __future__ import annotations

import numpy as np

from swarp._world.models import Holonomic
from swarp._world.quadrotor import PITCH, ROLL, YAW, Quadrotor
from swarp.render.raster import Array
from swarp.render.row import Row
from swarp.render.scene import rotation

FLYING_SPEED = 0.7
SPEED_GAIN, TILT_GAIN, RATE_GAIN = 3.0, 8.0, 20.0  # each in 1/s


def _fly(row: Row, i: int, model: Quadrotor, velocity: Array) -> Array:
    """Nobody flies by rotor thrusts, so the keys set a velocity and this chases it."""
    s, turn = row.state, rotation(row.state.attitude[i])
    wanted = SPEED_GAIN * (velocity - s.vel[i]) + (0, 0, row.world.gravity)
    x, y, z = wanted @ turn
    total = s.mass[i] * max(z, 0.0)
    rates = TILT_GAIN * np.array([-y, x, 0.0]) / max(float(np.linalg.norm(wanted)), 1e-6)
    if model.control == "rates":
        return np.array([total, *rates])
    inertia = np.array([s.inertia_x[i], s.inertia_y[i], s.inertia_z[i]])
    levers = np.array([s.arm[i] / 2**0.5, s.arm[i] / 2**0.5, s.torque_ratio[i]])
    spread = inertia * RATE_GAIN * (rates - s.body_rate[i]) / levers
    thrusts: Array = (total + spread @ np.array([ROLL, PITCH, YAW])) / 4
    return thrusts


def keyed_action(row: Row, i: int, stick: Array) -> Array:
    """Agent `i`'s continuous action, for keys that say right, up and climb, each -1, 0 or 1."""
    model = row.world.agents[i]
    if isinstance(model, Quadrotor):
        return _fly(row, i, model, FLYING_SPEED * stick)
    right, up, climb = stick
    shares = (right, up) if isinstance(model, Holonomic) else (up, -right, climb)
    limits = [getattr(row.state, name)[i] for name, _ in model.actions]
    return np.array([share * limit for share, limit in zip(shares, limits, strict=False)])
