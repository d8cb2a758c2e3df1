"""MPE's physics, actions and common options."""

import math
from typing import Any, ClassVar

import swarp as sw
from swarp import bounded, only, real, vec2
from swarp.scenarios._particles import Particles

DRAG = 2.5
"""In 1/s: a quarter of the velocity in a step of 0.1 s."""


class Mover(sw.Dynamics):
    """Its action is five efforts from 0 to 1: none, -x, +x, -y and +y."""

    actions: ClassVar[Any] = (sw.unsigned("max_action"),) * 5

    max_speed: float = 1000.0
    max_action: float = bounded(1.0, above=0.0)
    gain: float = 5.0

    def rates(self, e: int, i: int, u: Any, pos: vec2, vel: vec2) -> Any:
        force = vec2(u[2] - u[1], u[4] - u[3]) * self.gain[e, i]
        return [vel, force * (1.0 / self.mass[e, i]) - vel * DRAG]


class Mpe(Particles):
    """A task of MPE. `parallel_env` gives it mpe2's discrete actions and state by default."""

    max_cycles: int = bounded(25, least=1)
    dynamic_rescaling: bool = True  # it shapes only mpe2's own pictures
    benchmark_data: bool = only(False)

    @property
    def horizon(self) -> int:
        return self.max_cycles

    def disc(self, radius: float = 0.05, *, solid: bool = True, **limits: float) -> sw.Dynamics:
        return Mover(radius=radius, layer=int(solid), **limits)

    def still_disc(self, radius: float = 0.05) -> sw.Dynamics:
        return sw.Stationary(radius=radius, layer=0)

    def stage(self, agents: list[sw.Dynamics], symbols: int = 0, **contents: Any) -> sw.WorldConfig:
        world = sw.WorldConfig(
            agents=agents,
            half_extent=1.5,
            walls=False,
            dt=0.1,
            substeps=1,
            soft=sw.Soft(stiffness=100.0, position_first=True),
            channel=sw.Channel(size=symbols, signed=False) if symbols else None,
            **contents,
        )
        choices = []
        for first, _, _ in world.spans:  # the discrete action is move + 5 * symbol
            moves = len(agents[first].actions)
            symbol = [sw.Choice.one_hot(symbols, slot=moves)] if world.speaking[first] else []
            choices.append([*symbol, sw.Choice.one_hot(moves)] if moves else symbol)
        return world.replace(discrete_actions=choices)

    def edge_cost(self, e: int, i: int) -> real:
        """What a prey pays for straying, since there are no walls."""
        return sum(_beyond(abs(x)) for x in self.pos[e, i])


def _beyond(x: real) -> real:
    return 10.0 * max(x - 0.9, 0.0) if x < 1.0 else math.exp(min(2.0 * x - 2.0, math.log(10.0)))


class FullSight(Mpe):
    """The options with which mpe2 limits what agents see. They must stay off."""

    num_agent_neighbors: None = only(None)
    num_landmark_neighbors: None = only(None)
    radius: None = only(None)
    knn_mode: str = only("compact")
