"""The built-in planar dynamics models."""

from typing import Any, ClassVar, Literal

import warp as wp

from swarp._core.fields import Sim, real, vec2
from swarp._core.intrinsics import vector
from swarp._core.maths import clamp, direction, from_frame, ground_drag, limit, norm, planar
from swarp._core.options import bounded
from swarp._world.dynamics import Dynamics, Limit, signed


class Holonomic(Dynamics):
    """An agent that moves in any direction. Its speed never exceeds `max_speed`.

    Attributes:
        control: "velocity" takes a velocity, which applies instantly. "servo" takes a velocity and
            tracks it with a force of at most `max_force`, which suits pushing. "force" takes a
            force, each component at most `max_force`.
        drag: under force control, the rate in 1/s at which velocity and spin decay.
    """

    control: Literal["velocity", "servo", "force"] = "velocity"
    max_force: float = bounded(5.0, above=0.0)
    drag: float = bounded(0.0, least=0.0)

    @property
    def actions(self) -> tuple[Limit, ...]:
        return (signed("max_force" if self.control == "force" else "max_speed"),) * 2

    @property
    def is_servo(self) -> bool:
        return self.control == "servo"

    def spin_drag(self: Sim, e: int, i: int) -> real:
        return self.drag[e, i] if self.control == "force" else 0.0

    @property
    def rates(self) -> Any:
        return getattr(self, f"{self.control}_rates")

    def velocity_rates(self: Sim, e: int, i: int, u: vec2, pos: vec2) -> Any:
        return u

    def servo_rates(self: Sim, e: int, i: int, u: vec2, pos: vec2, vel: vec2) -> Any:
        wanted = (limit(u, self.max_speed[e, i]) - vel) / self.world.h
        if self.world.planar_gravity:
            wanted -= planar(self.world.planar_gravity)
        return [vel, limit(wanted, self.max_force[e, i] / self.mass[e, i])]

    def force_rates(self: Sim, e: int, i: int, u: vec2, pos: vec2, vel: vec2) -> Any:
        return [vel, u / self.mass[e, i] - vel * self.drag[e, i]]


class Particle(Dynamics):
    """A point mass, as particle simulators have. Its force is `gain` times its action.

    Attributes:
        max_action: the limit of each of the action's two slots.
        max_force: a limit on each component of the force.
        damping: the share of its velocity that it loses as each step begins.
        ground_friction: the deceleration in m/s² with which the ground brakes it.
    """

    actions: ClassVar[Any] = (signed("max_action"),) * 2

    max_speed: float = bounded(1000.0, above=0.0)
    max_action: float = bounded(1.0, above=0.0)
    gain: float = 1.0
    max_force: float | None = bounded(None, above=0.0)
    damping: float = bounded(0.0, least=0.0, most=1.0)
    ground_friction: float | None = bounded(None, least=0.0)

    def control_step(self: Sim, e: int, i: int, u: vec2) -> vec2:
        self.vel[e, i] *= 1.0 - self.damping[e, i]
        force = u * self.gain[e, i]
        if self.max_force is None:
            return force
        most = self.max_force[e, i]
        return vector(clamp(force[0], -most, most), clamp(force[1], -most, most))

    def rates(self: Sim, e: int, i: int, u: vec2, pos: vec2, vel: vec2) -> Any:
        gain = u * (1.0 / self.mass[e, i])
        if self.ground_friction is not None:
            gain += ground_drag(vel, self.ground_friction[e, i], self.world.h)
        return [vel, gain]


class Stationary(Dynamics):
    """A disc that has no action and never moves, such as an agent that only talks."""

    max_speed: float = bounded(0.0, least=0.0, most=0.0)

    def rates(self: Sim, e: int, i: int, u: real, pos: vec2) -> Any:
        return vec2(0.0)


class DifferentialDrive(Dynamics):
    """A unicycle. Its action is a forward speed and a turn rate in rad/s. Both apply instantly."""

    wheeled: ClassVar[bool] = True
    actions: ClassVar[Any] = (signed("max_speed"), signed("max_turn_rate"))

    max_turn_rate: float = bounded(6.0, above=0.0)

    def rates(self: Sim, e: int, i: int, u: vec2, pos: vec2, heading: real) -> Any:
        return [direction(heading) * u[0], u[1]]


class Bicycle(Dynamics):
    """A kinematic bicycle, placed midway between its axles.

    Its action is a speed and the front wheel's steering angle in radians. Both apply instantly.
    """

    wheeled: ClassVar[bool] = True
    actions: ClassVar[Any] = (signed("max_speed"), signed("max_steer"))

    wheelbase: float = bounded(0.08, above=0.0)
    max_steer: float = bounded(0.7, above=0.0, most=1.5)

    def rates(self: Sim, e: int, i: int, u: vec2, pos: vec2, heading: real) -> Any:
        along = vec2(wp.cos(u[1]), 0.5 * wp.sin(u[1]))  # in its own frame
        velocity = along * (u[0] / norm(along))
        return [from_frame(velocity, direction(heading)), 2.0 * velocity[1] / self.wheelbase[e, i]]
