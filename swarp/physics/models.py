"""The built-in dynamics models."""

from typing import Any, Literal

from swarp.config import Dynamics, Limit, signed
from swarp.fields import Sim, vec2
from swarp.options import bounded
from swarp.physics.maths import limit


class Holonomic(Dynamics):
    """A disc that moves in any direction. Its speed never exceeds `max_speed`.

    Attributes:
        control: "velocity" takes a velocity and has it at once. "servo" takes a velocity and
            chases it with a force of at most `max_force`, which suits pushing. "force" takes a
            force, each component at most `max_force`.
        drag: under force control, the rate in 1/s at which velocity decays.
    """

    control: Literal["velocity", "servo", "force"] = "velocity"
    max_force: float = bounded(5.0, above=0.0)
    drag: float = bounded(0.0, least=0.0)

    @property
    def actions(self) -> tuple[Limit, ...]:  # type: ignore[override]
        return (signed("max_force" if self.control == "force" else "max_speed"),) * 2

    @property
    def rates(self) -> Any:  # type: ignore[override]
        return getattr(self, f"{self.control}_rates")

    def velocity_rates(self: Sim, e: int, i: int, u: vec2, pos: vec2) -> Any:
        return u

    def servo_rates(self: Sim, e: int, i: int, u: vec2, pos: vec2, vel: vec2) -> Any:
        wanted = (limit(u, self.max_speed[e, i]) - vel) / self.world.h
        return [vel, limit(wanted, self.max_force[e, i] / self.mass[e, i])]

    def force_rates(self: Sim, e: int, i: int, u: vec2, pos: vec2, vel: vec2) -> Any:
        return [vel, u / self.mass[e, i] - vel * self.drag[e, i]]
