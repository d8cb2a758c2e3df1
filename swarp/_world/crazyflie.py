"""A Crazyflie with the effects that matter when a policy is to fly a real one."""

from typing import Any, ClassVar

import warp as wp

from swarp._core.fields import PerAgent, Sim, real, vec3, vec4
from swarp._core.intrinsics import unrolled, vector
from swarp._core.maths import TINY, clamp, greater, rotate, unrotate
from swarp._core.options import bounded
from swarp._world.quadrotor import PITCH, ROLL, YAW, Quadrotor

ROTOR_RADIUS = 0.0231348
DOWNWASH = 2267.18
"""With the width of the wake below, this is gym-pybullet-drones' fit of one drone over another."""

LEAST_RISE, LEAST_WIDTH = 0.3, 0.02
"""That fit is singular at a height difference of 0, and where the wake's width passes through 0."""


class Crazyflie(Quadrotor):
    """A `Quadrotor` whose rotors lag in speed, drag the air, and blow on the drones below.

    The defaults are rotorpy 3.0's Crazyflie. Its rotors spin the other way from a `Quadrotor`'s.
    The state has each `rotor_speed` in rad/s, in place of its `thrust`.

    Attributes:
        motor_lag: the time constant of a rotor's speed.
        thrust_coefficient: a rotor's thrust over its squared speed.
        rotor_drag: a rotor's drag over its speed times its velocity, in the rotors' plane.
        inflow_drag: the same along their axis.
        downwash: whether drones above push it down. Each drone then looks at every other.
    """

    yaw_signs: ClassVar[tuple[float, ...]] = tuple(-sign for sign in YAW)

    mass: float = 0.03
    arm: float = 0.043
    inertia_x: float = 1.43e-5
    inertia_y: float = 1.43e-5
    inertia_z: float = 2.89e-5
    max_thrust: float = 2.3e-8 * 2500**2
    max_collective: float = 4 * 2.3e-8 * 2500**2
    torque_ratio: float = 7.8e-10 / 2.3e-8
    motor_lag: float = bounded(0.072, above=0.0)
    thrust_coefficient: float = bounded(2.3e-8, above=0.0)
    rotor_drag: float = bounded(1.02506e-6, least=0.0)
    inflow_drag: float = bounded(7.553e-7, least=0.0)
    downwash: bool = True

    rotor_speed: PerAgent[vec4]

    @property
    def rates(self) -> Any:
        return self.rotor_rates

    def speeds(self: Sim, e: int, i: int, thrust: vec4) -> vec4:
        per_thrust = 1.0 / self.thrust_coefficient[e, i]
        return vector([wp.sqrt(greater(thrust[k], TINY) * per_thrust) for k in unrolled(4)])

    def begin(self: Sim, e: int, i: int) -> None:
        self.attitude[e, i] = vec4(0.0, 0.0, 0.0, 1.0)
        self.rotor_speed[e, i] = self.speeds(e, i, vec4(0.25 * self.weight(e, i)))

    def wake(self: Sim, e: int, i: int, j: int) -> real:
        """The force with which agent `j` pushes drone `i` down. It fades out as they come level."""
        to = self.pos[e, j] - self.pos[e, i]
        rise = greater(to[2], LEAST_RISE)
        width = greater(abs(0.16 * rise - 0.11), LEAST_WIDTH)
        spread = wp.exp(-0.5 * (to[0] * to[0] + to[1] * to[1]) / (width * width))
        force = DOWNWASH * (ROTOR_RADIUS / (4.0 * rise)) ** 2 * spread
        blows = wp.length_sq(self.attitude[e, j]) > 0.5  # only a drone has an attitude
        blows = blows and self.alive[e, j] if self.world.alive_mask else blows
        return force * clamp(to[2] / LEAST_RISE, 0.0, 1.0) * blows

    def rotor_drags(self: Sim, e: int, i: int) -> vec3:
        return vec3(self.rotor_drag[e, i], self.rotor_drag[e, i], self.inflow_drag[e, i])

    def hover_drag(self: Sim, e: int, i: int) -> vec3:
        speeds = sum(self.speeds(e, i, vec4(0.25 * self.weight(e, i))))
        return super().hover_drag(e, i) + self.rotor_drags(e, i) * (speeds / self.mass[e, i])

    def air(self: Sim, e: int, i: int, airspeed: vec3, body_rate: vec3, speed: vec4) -> Any:
        """The rotors' drag, and its torque, in the drone's frame."""
        drag, force, torque = self.rotor_drags(e, i), vec3(0.0), vec3(0.0)
        for k in unrolled(4):
            hub = vec3(-PITCH[k], ROLL[k], 0.0) * self.levers(e, i)[0]
            own = wp.cw_mul(drag, airspeed + wp.cross(body_rate, hub)) * -speed[k]
            force, torque = force + own, torque + wp.cross(hub, own)
        return force, torque

    def rotor_rates(
        self: Sim,
        e: int,
        i: int,
        u: vec4,
        pos: vec3,
        vel: vec3,
        attitude: vec4,
        body_rate: vec3,
        rotor_speed: vec4,
    ) -> Any:
        thrust = wp.cw_mul(rotor_speed, rotor_speed) * self.thrust_coefficient[e, i]
        _, acceleration, turning, twist = self.motion(e, i, thrust, vel, attitude, body_rate)
        airspeed = unrotate(attitude, vel)
        drag, torque = self.air(e, i, airspeed, body_rate, rotor_speed)
        force = rotate(attitude, drag)
        if self.downwash:
            force -= vec3(0.0, 0.0, sum(self.wake(e, i, j) for j in range(self.world.n_agents)))
        wanted = self.speeds(e, i, self.demanded(e, i, u, pos, vel, attitude, body_rate))
        return [
            vel,
            acceleration + force / self.mass[e, i],
            turning,
            twist + wp.cw_div(torque, self.inertia(e, i)),
            (wanted - rotor_speed) / greater(self.motor_lag[e, i], self.world.h),
        ]
