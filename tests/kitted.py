"""A scenario whose options are descriptions. It uses only what version 0.3.1 had."""

from collections.abc import Sequence
from typing import Any

import swarp
from swarp import Anchor, Body, Box, Capsule, Circle, Distance, Holonomic, Quadrotor, WorldConfig

CRATE = Body(shapes=[Box(size=(0.2, 0.1)), Circle(radius=0.05, pos=(0.1, 0.0))], pos=(0.0, 0.6))
ROD = Distance(a=Anchor(body=0), b=Anchor(at=(0.0, 0.9)), length=0.3)


class Kitted(swarp.Scenario):
    """A file of three agents with inertia, and behind them one without."""

    model: Holonomic = Holonomic(control="force")
    bodies: Sequence[Body] = (CRATE, CRATE.replace(pos=(0.0, -0.6), max_speed=2.0))
    walls: Sequence[Capsule] = (Capsule(length=0.3, radius=0.02, pos=(0.7, 0.7)),)
    joint: Distance = ROD
    base: WorldConfig = WorldConfig(agents=[Holonomic()], bodies=[CRATE], joints=[ROD])
    spare: Any = None

    def world(self):
        agents = [self.model] * 3 + [Holonomic()]
        parts = {"bodies": self.bodies, "obstacles": self.walls, "joints": [self.joint]}
        return self.base.replace(agents=agents, **parts)

    def reset(self, e, i):
        self.pos[e, i] = swarp.vec2(-0.1 * swarp.real(i), 0.0)


SPARE = {"drones": [Quadrotor(), Quadrotor(friction=0.0), Quadrotor(friction=0.3)]}
