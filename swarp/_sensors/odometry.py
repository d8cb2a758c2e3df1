"""What a robot senses of its own motion: an inertial unit, and a pose that has errors."""

from typing import Any, ClassVar

from swarp._core.fields import Sim, real, vec2, vec3
from swarp._core.intrinsics import unrolled, vector
from swarp._core.maths import unrotate
from swarp._core.options import Options, bounded
from swarp._core.streams import POSE_DRAW
from swarp._physics.random import episode_normal2


def accelerometer(self: Sim, e: int, i: int) -> vec3:
    """The last step's mean specific force on a drone with `imu=True`, in its frame, in m/s²."""
    change = (self.vel[e, i] - self.last_vel[e, i]) * (real(self.steps[e] > 0) / self.world.dt)
    return unrotate(self.attitude[e, i], change + vec3(0.0, 0.0, self.world.gravity))


def gyro(self: Sim, e: int, i: int) -> vec3:
    """A drone's rates of turn about its own axes, in rad/s."""
    return self.body_rate[e, i]


class PoseError(Options):
    """A pose as a robot believes it. Make one an option of a scenario, and call it in `observe`.

    Each agent's error is a bias, plus a drift times the episode's seconds. Both are drawn for each
    episode and axis, from normal distributions with these deviations. The true pose is unchanged.

    Attributes:
        bias, drift: of the position, in m and m/s.
        heading_bias, heading_drift: in rad and rad/s.
    """

    sees_fields: ClassVar[bool] = True

    bias: float = bounded(0.0, least=0.0)
    drift: float = bounded(0.0, least=0.0)
    heading_bias: float = bounded(0.0, least=0.0)
    heading_drift: float = bounded(0.0, least=0.0)

    def fault(self: Sim, e: int, i: int, name: Any) -> real:
        """Device code: one of its options. Override it to give each env or agent its own."""
        return getattr(self, name)

    def error(self: Sim, e: int, i: int, axis: Any, bias: Any, drift: Any) -> real:
        seconds = self.steps[e] * self.world.dt
        sizes = vec2(self.fault(e, i, bias), self.fault(e, i, drift) * seconds)
        return sizes @ episode_normal2(self, e, i, POSE_DRAW - axis)

    def position(self: Sim, e: int, i: int) -> Any:
        """Device code: where agent `i` believes that it is."""
        errors = [self.error(e, i, k, "bias", "drift") for k in unrolled(self.world.dims)]
        return self.pos[e, i] + vector(errors)

    def angle(self: Sim, e: int, i: int) -> real:
        """Device code: the `heading` that it believes it has."""
        return self.heading[e, i] + self.error(e, i, 3, "heading_bias", "heading_drift")
