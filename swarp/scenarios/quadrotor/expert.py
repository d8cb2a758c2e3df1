"""A geometric position controller, in each drone's own frame, that dodges its neighbours."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from swarp._world.quadrotor import PITCH, ROLL, YAW
from swarp.evaluation import Policy
from swarp.scenarios._steering import Parts, capped, dot, length, rows, unit
from swarp.scenarios.quadrotor import RATE_SCALE

CRUISE = 1.0  # in m/s
PASSING_DISTANCE = 0.3  # how far apart drones try to stay
LOOKAHEAD = 0.6  # seconds ahead to look for the closest approach
POSITION_GAIN, VELOCITY_GAIN, TILT_GAIN = 2.0, 5.0, 12.0  # in 1/s


def dodge(offsets: Tensor, closing: Tensor) -> Tensor:
    """A velocity away from where neighbours [..., K, 3] will be at their closest."""
    time = (-dot(offsets, closing) / dot(closing, closing).clamp_min(1e-6)).clamp(0.0, LOOKAHEAD)
    miss = offsets + closing * time
    return -(unit(miss) * (1.0 - length(miss) / PASSING_DISTANCE).relu()).sum(-2) * 2.0 * CRUISE


def expert(env: Any) -> Policy:
    low, high = env.action_bounds
    signs = high.new_tensor([ROLL, PITCH, YAW])

    def policy(obs: Tensor) -> Tensor:
        seen = Parts(env, obs)
        drone, world = env.world.agents[0], env.world
        offset, velocity, up = seen.to_goal, seen.vel, seen.up
        others = rows(seen.neighbours, 6)
        wanted = capped(POSITION_GAIN * offset, CRUISE) + dodge(others[..., :3], others[..., 3:])
        lift = capped(VELOCITY_GAIN * (wanted - velocity), 4.5) + world.gravity * up
        total, lean = drone.mass * lift[..., 2:], unit(lift)
        rates = TILT_GAIN * torch.stack([-lean[..., 1], lean[..., 0], 0 * lean[..., 2]], -1)

        spin, arm = seen.body_rate / RATE_SCALE, drone.arm * 0.5**0.5
        inertia = obs.new_tensor([drone.inertia_x, drone.inertia_y, drone.inertia_z])
        moment_arms = obs.new_tensor([arm, arm, drone.torque_ratio])
        stiffness = min(drone.rate_gain, 1 / world.dt) * inertia / moment_arms
        thrust: Tensor = (total + stiffness * (rates - spin) @ signs) / 4
        if drone.lags:  # overshoot the command, so that the rotors reach `thrust` within a step
            present = seen.thrust * drone.max_thrust
            thrust = present.lerp(thrust, max(drone.motor_lag / world.dt, 1.0))
        if drone.control == "thrust":
            return thrust.clamp(low, high)
        # The rates for which the drone's inner loop asks for those thrusts.
        asked = [thrust.sum(-1, keepdim=True), spin + thrust @ signs.T / stiffness]
        return torch.cat(asked, -1).clamp(low, high)

    return policy
