"""A quadrotor with six degrees of freedom."""

import math
from typing import Any, ClassVar, Literal

import warp as wp

from swarp._core.fields import PerAgent, Sim, real, vec2, vec3, vec4
from swarp._core.intrinsics import unrolled, vector
from swarp._core.maths import (
    clamp,
    cross,
    direction,
    greater,
    limit,
    norm,
    planar,
    rotate,
    unrotate,
)
from swarp._core.options import bounded
from swarp._world.dynamics import Dynamics, Limit, signed, unsigned

# Rotors 0 to 3 are front left, back left, back right and front right; x is ahead and z up.
ROLL = (1.0, 1.0, -1.0, -1.0)
PITCH = (-1.0, 1.0, 1.0, -1.0)
YAW = (-1.0, 1.0, -1.0, 1.0)

# The onboard controller's gains, in 1/s. They are low enough for rotors that lag by 0.08 s.
POSITION_GAIN, VELOCITY_GAIN, TILT_GAIN, HEADING_GAIN = 1.0, 2.5, 6.0, 2.0
MOST_ACCELERATION = 0.45
"""The most that it asks for, as a share of gravity."""


class Quadrotor(Dynamics):
    """A ball with four rotors in an X. The defaults are a Crazyflie's.

    They are the `cf2x_L250` set of utiasDSL/drone-models. The state is `pos`, `vel`, `attitude`
    (a unit quaternion x, y, z, w from body to world), `body_rate` in rad/s and, with motor lag,
    each rotor's `thrust`. Contacts act at the centre, so they do not turn it.

    Attributes:
        control: "thrust" takes the four rotors' thrusts. "rates" takes their total and three
            body rates, which an inner loop tracks with the gain `rate_gain` in 1/s. "velocity"
            takes a velocity and a yaw rate, and "position" a place and a heading, both in the
            world's frame. An onboard controller tracks them at every substep.
        max_position: under position control, the limit of each coordinate; by default 10.
        imu: whether to keep what `accelerometer` needs.
        arm: the distance from the centre to a rotor.
        torque_ratio: a rotor's drag torque per unit of thrust.
        motor_lag: the time constant of a rotor's thrust, or None for no lag.
        max_spin: the limit on the length of `body_rate`.
    """

    dims: ClassVar[int] = 3
    yaw_signs: ClassVar[tuple[float, ...]] = YAW

    control: Literal["thrust", "rates", "velocity", "position"] = "thrust"
    mass: float = 0.0319
    max_speed: float = 5.0
    friction: float = 0.5
    arm: float = bounded(0.046, above=0.0)
    inertia_x: float = bounded(16.8e-6, above=0.0)
    inertia_y: float = bounded(16.8e-6, above=0.0)
    inertia_z: float = bounded(29.8e-6, above=0.0)
    max_thrust: float = bounded(0.12, above=0.0)
    torque_ratio: float = bounded(0.00735, above=0.0)
    motor_lag: float | None = bounded(None, above=0.0)
    drag: float = bounded(0.0, least=0.0)
    max_spin: float = bounded(35.0, above=0.0)
    max_collective: float = bounded(0.48, above=0.0)
    max_body_rate: float = bounded(6.0, above=0.0)
    rate_gain: float = bounded(30.0, above=0.0)
    max_position: float | None = bounded(None, least=math.pi)
    imu: bool = False

    attitude: PerAgent[vec4]
    body_rate: PerAgent[vec3]
    thrust: PerAgent[vec4]

    def check(self) -> None:
        if self.control == "position" and self.max_position is None:
            object.__setattr__(self, "max_position", 10.0)
        super().check()

    @property
    def actions(self) -> tuple[Limit, ...]:
        if self.control == "position":
            return (signed("max_position"),) * 4
        if self.control == "velocity":
            return (*(signed("max_speed"),) * 3, signed("max_body_rate"))
        if self.control == "rates":
            return (unsigned("max_collective"), *(signed("max_body_rate"),) * 3)
        return (unsigned("max_thrust"),) * 4

    @property
    def lags(self) -> bool:
        return self.motor_lag is not None

    @property
    def rates(self) -> Any:
        return self.lagged_rates if self.lags else self.instant_rates

    def begin(self: Sim, e: int, i: int) -> None:
        self.attitude[e, i] = vec4(0.0, 0.0, 0.0, 1.0)
        if self.lags:
            self.thrust[e, i] = vec4(0.25 * self.weight(e, i))

    def weight(self: Sim, e: int, i: int) -> real:
        return self.mass[e, i] * self.world.gravity

    def idle_command(self: Sim, e: int, i: int) -> vec4:
        if self.control == "thrust":
            return vec4(0.25 * self.weight(e, i))
        if self.control == "position":
            ahead = self.facing(e, i)
            return vector(self.pos[e, i], wp.atan2(ahead[1], ahead[0]))
        return vec4(self.weight(e, i) if self.control == "rates" else 0.0, 0.0, 0.0, 0.0)

    def constrain(self: Sim, e: int, i: int, name: Any, value: Any) -> Any:
        if name == "attitude":
            return value / norm(value)
        return limit(value, self.max_spin[e, i]) if name == "body_rate" else value

    def facing(self: Sim, e: int, i: int) -> vec2:
        ahead = planar(rotate(self.attitude[e, i], vec3(1.0, 0.0, 0.0))) + vec2(1e-6, 0.0)
        return ahead / norm(ahead)

    def inertia(self: Sim, e: int, i: int) -> vec3:
        return vec3(self.inertia_x[e, i], self.inertia_y[e, i], self.inertia_z[e, i])

    def levers(self: Sim, e: int, i: int) -> vec3:
        """The size of one rotor's torque about each axis, per unit of thrust."""
        offset = self.arm[e, i] * 0.5**0.5
        return vec3(offset, offset, self.torque_ratio[e, i])

    def hover_drag(self: Sim, e: int, i: int) -> vec3:
        """The rates in 1/s at which the air slows it along each axis, when it is near a hover."""
        return vec3(self.drag[e, i])

    def guided(self: Sim, e: int, i: int, u: vec4, pos: vec3, vel: vec3, attitude: vec4) -> vec4:
        """The onboard controller's total thrust and body rates, for a velocity or a position."""
        wanted, yaw_rate = vec3(u[0], u[1], u[2]), u[3]
        if self.control == "position":
            ahead, heading = planar(rotate(attitude, vec3(1.0, 0.0, 0.0))), direction(u[3])
            wanted = (wanted - pos) * POSITION_GAIN
            yaw_rate = HEADING_GAIN * wp.atan2(cross(ahead, heading), wp.dot(ahead, heading))
        gravity, error = self.world.gravity, limit(wanted, self.max_speed[e, i]) - vel
        change = error * VELOCITY_GAIN + wp.cw_mul(vel, self.hover_drag(e, i))
        lift = limit(change, MOST_ACCELERATION * gravity) + vec3(0.0, 0.0, gravity)
        lift = unrotate(attitude, lift)
        lean, yawing = lift * (TILT_GAIN / norm(lift)), unrotate(attitude, vec3(0.0, 0.0, yaw_rate))
        return vector(self.mass[e, i] * lift[2], vec3(-lean[1], lean[0], 0.0) + yawing)

    def demanded(
        self: Sim, e: int, i: int, u: vec4, pos: vec3, vel: vec3, attitude: vec4, body_rate: vec3
    ) -> vec4:
        """The rotor thrusts that the action commands."""
        if self.control == "thrust":
            return u
        if self.control != "rates":
            u = self.guided(e, i, u, pos, vel, attitude)
        gain = 1.0 / greater(1.0 / self.rate_gain[e, i], self.world.h)
        torque = wp.cw_mul(self.inertia(e, i), (vec3(u[1], u[2], u[3]) - body_rate) * gain)
        share = wp.cw_div(torque, self.levers(e, i))
        mixed = (vec4(u[0]) + share[0] * ROLL + share[1] * PITCH + share[2] * self.yaw_signs) * 0.25
        return vector([clamp(mixed[k], 0.0, self.max_thrust[e, i]) for k in unrolled(4)])

    def motion(
        self: Sim, e: int, i: int, thrust: vec4, vel: vec3, attitude: vec4, body_rate: vec3
    ) -> Any:
        """The rates of `pos`, `vel`, `attitude` and `body_rate`."""
        lift = vec3(0.0, 0.0, wp.dot(thrust, vec4(1.0)) / self.mass[e, i])
        acceleration = (
            rotate(attitude, lift) - vec3(0.0, 0.0, self.world.gravity) - vel * self.drag[e, i]
        )
        axis = vec3(attitude[0], attitude[1], attitude[2])
        turning = vector(
            body_rate * attitude[3] + wp.cross(axis, body_rate), -wp.dot(axis, body_rate)
        )
        torque = wp.cw_mul(
            self.levers(e, i),
            vector([wp.dot(thrust, signs) for signs in (ROLL, PITCH, self.yaw_signs)]),
        )
        gyroscopic = wp.cross(body_rate, wp.cw_mul(self.inertia(e, i), body_rate))
        return [
            vel,
            acceleration,
            turning * 0.5,
            wp.cw_div(torque - gyroscopic, self.inertia(e, i)),
        ]

    def instant_rates(
        self: Sim, e: int, i: int, u: vec4, pos: vec3, vel: vec3, attitude: vec4, body_rate: vec3
    ) -> Any:
        thrust = self.demanded(e, i, u, pos, vel, attitude, body_rate)
        return self.motion(e, i, thrust, vel, attitude, body_rate)

    def lagged_rates(
        self: Sim,
        e: int,
        i: int,
        u: vec4,
        pos: vec3,
        vel: vec3,
        attitude: vec4,
        body_rate: vec3,
        thrust: vec4,
    ) -> Any:
        lag = greater(self.motor_lag[e, i], self.world.h)  # a shorter one would be unstable
        thrust_rate = (self.demanded(e, i, u, pos, vel, attitude, body_rate) - thrust) / lag
        return [self.motion(e, i, thrust, vel, attitude, body_rate), thrust_rate]
