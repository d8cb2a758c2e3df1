"""A quadrotor with six degrees of freedom."""

from typing import Any, ClassVar, Literal

import warp as wp

from swarp._core.fields import PerAgent, Sim, vec2, vec3, vec4
from swarp._core.intrinsics import unrolled, vector
from swarp._core.maths import clamp, greater, limit, norm, planar, rotate
from swarp._core.options import bounded
from swarp._world.dynamics import Dynamics, Limit, signed, unsigned

# Rotors 0 to 3 are front left, back left, back right and front right; x is ahead and z up.
ROLL = (1.0, 1.0, -1.0, -1.0)
PITCH = (-1.0, 1.0, 1.0, -1.0)
YAW = (-1.0, 1.0, -1.0, 1.0)


class Quadrotor(Dynamics):
    """A ball with four rotors in an X. The defaults are a Crazyflie's.

    They are the `cf2x_L250` set of utiasDSL/drone-models. The state is `pos`, `vel`, `attitude`
    (a unit quaternion x, y, z, w from body to world), `body_rate` in rad/s and, with motor lag,
    each rotor's `thrust`. Contacts act at the centre, so they do not turn it.

    Attributes:
        control: "thrust" takes the four rotors' thrusts. "rates" takes their total and three
            body rates, which an inner loop tracks with the gain `rate_gain` in 1/s.
        arm: the distance from the centre to a rotor.
        torque_ratio: a rotor's drag torque per unit of thrust.
        motor_lag: the time constant of a rotor's thrust, or None for no lag.
        max_spin: the limit on the length of `body_rate`.
    """

    dims: ClassVar[int] = 3

    control: Literal["thrust", "rates"] = "thrust"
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

    attitude: PerAgent[vec4]
    body_rate: PerAgent[vec3]
    thrust: PerAgent[vec4]

    @property
    def actions(self) -> tuple[Limit, ...]:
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
            self.thrust[e, i] = vec4(0.25 * self.mass[e, i] * self.world.gravity)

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

    def demanded(self: Sim, e: int, i: int, u: vec4, body_rate: vec3) -> vec4:
        """The rotor thrusts that the action commands."""
        if self.control == "thrust":
            return u
        gain = 1.0 / greater(1.0 / self.rate_gain[e, i], self.world.h)
        torque = wp.cw_mul(self.inertia(e, i), (vec3(u[1], u[2], u[3]) - body_rate) * gain)
        share = wp.cw_div(torque, self.levers(e, i))
        mixed = (vec4(u[0]) + share[0] * ROLL + share[1] * PITCH + share[2] * YAW) * 0.25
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
            self.levers(e, i), vector([wp.dot(thrust, signs) for signs in (ROLL, PITCH, YAW)])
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
        return self.motion(e, i, self.demanded(e, i, u, body_rate), vel, attitude, body_rate)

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
        thrust_rate = (self.demanded(e, i, u, body_rate) - thrust) / lag
        return [self.motion(e, i, thrust, vel, attitude, body_rate), thrust_rate]
