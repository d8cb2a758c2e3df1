"""VMAS's physics, actions and sensors, and the terms that its tasks share."""

import dataclasses
import math
from typing import Any

import swarp as sw
from swarp import bounded, real, vec2
from swarp import device as d
from swarp.scenarios._particles import Ported

SKIN = 1 / 150
"""How thick a segment or a box's outline counts."""

DRAG = 0.25


def segment(x: float, y: float, length: float, *, upright: bool = False, **filters: int) -> Any:
    return sw.Capsule(pos=(x, y), angle=upright * math.pi / 2, length=length, radius=0, **filters)


def outline(x: float, y: float, **filters: int) -> list[Any]:
    """Four segments around ±`x` and ±`y`."""
    sides = [segment(side * x, 0, 2 * y, upright=True, **filters) for side in (-1, 1)]
    return sides + [segment(0, side * y, 2 * x, **filters) for side in (-1, 1)]


def rod(
    length: float, mass: float = 1.0, *, damping: float, slides: bool = True, **filters: int
) -> Any:
    """A segment that moves."""
    shapes, inertia = [segment(0, 0, length, **filters)], mass * length**2 / 12
    return sw.SoftBody(
        shapes=shapes, mass=mass, inertia=inertia, centre=(0, 0), damping=damping, slides=slides
    )


def ball(
    radius: float, mass: float = 1.0, *, damping: float, friction: float = 0.0, **filters: int
) -> Any:
    """A disc that moves. The ground brakes it by `friction` m/s²."""
    shapes = [sw.Circle(radius=radius, **filters)]
    return sw.SoftBody(
        shapes=shapes, mass=mass, damping=damping, table_friction=friction, turns=False
    )


def pins(first: sw.Anchor, link: int, length: float, second: sw.Anchor) -> list[sw.Revolute]:
    """The hinges at the two ends of the body `link`."""
    ends = {-length / 2: first, length / 2: second}
    return [sw.Revolute(a=end, b=sw.Anchor(body=link, at=(x, 0))) for x, end in ends.items()]


def wrapped(angle: real, period: real) -> real:
    return angle - period * math.floor(angle / period)


class Tracker(sw.Particle):
    """Its action is a velocity, which a PID controller turns into a force once a step.

    Attributes:
        proportional, integral_time, derivative_time: the controller's constants.
        dead_zone: a command shorter than this stops the agent and clears the controller. With one,
            a command is also shortened to the length `max_action`.
        axis_speed: a limit on each component of the velocity.
    """

    max_action: float = 0.5
    proportional: float = bounded(2.0, above=0.0)
    integral_time: float = bounded(6.0, above=0.0)
    derivative_time: float = bounded(0.002, least=0.0)
    dead_zone: float | None = None
    axis_speed: float | None = None

    error_sum: sw.PerAgent[vec2]
    last_error: sw.PerAgent[vec2]

    def control_step(self, e: int, i: int, u: vec2) -> vec2:
        dt, gain, ti, kept = self.world.dt, self.proportional[e, i], self.integral_time[e, i], 1.0
        if self.dead_zone is not None:
            kept = float(d.norm(u) >= self.dead_zone[e, i])
            u = d.limit(u, self.max_action[e, i]) * kept
        error, most = u - self.vel[e, i], 0.5 * self.max_force[e, i] * ti / (dt * gain)
        total = d.vector(
            [d.clamp(x, -most, most) for x in self.error_sum[e, i] * kept + error * dt]
        )
        change = (error - self.last_error[e, i] * kept) * (self.derivative_time[e, i] / dt)
        self.error_sum[e, i], self.last_error[e, i] = total, error
        return super().control_step(e, i, (error + total / ti + change) * (gain * self.mass[e, i]))

    def constrain(self, e: int, i: int, name: Any, value: Any) -> Any:
        if self.axis_speed is None:
            return value
        return d.vector([d.clamp(x, -self.axis_speed[e, i], self.axis_speed[e, i]) for x in value])


class Vmas(Ported):
    """A task of VMAS. Its `info` has the keys of the original's."""

    def keywords(self) -> dict[str, Any]:
        """The keywords with which `vmas.make_env` makes the same task."""
        [team] = (spec for spec in dataclasses.fields(self) if spec.name == "n_agents")
        ours = {"action_noise", "observation_noise"}
        if team.default is None or team.metadata.get("only"):
            ours.add("n_agents")
        return {name: value for name, value in self.options().items() if name not in ours}

    def disc(self, radius: float = 0.05, *, solid: bool = True, **limits: float) -> sw.Dynamics:
        return sw.Particle(radius=radius, layer=int(solid), **{"damping": DRAG} | limits)

    def still_disc(self, radius: float = 0.05) -> sw.Dynamics:
        return self.disc(radius, solid=False, gain=0.0)

    def stage(
        self,
        agents: list[sw.Dynamics],
        symbols: int = 0,
        *,
        bounds: Any = None,
        law: dict[str, float] | None = None,
        **contents: Any,
    ) -> sw.WorldConfig:
        """`bounds` are the walls' half extents, and `law` has the changed options of `Soft`."""
        usual = {"half_extent": bounds or 1.5, "walls": bool(bounds), "dt": 0.1, "substeps": 1}
        world = sw.WorldConfig(
            agents=agents,
            soft=sw.Soft(skin=SKIN, cutoff=True, crossing=True, **law or {}),
            gravity=1.0,  # so that a body's table_friction is its deceleration
            channel=sw.Channel(size=symbols, signed=False) if symbols else None,
            **usual | contents,
        )
        choices = []
        for first, _, _ in world.spans:
            most = agents[first].max_action
            axes = [sw.Choice(values=[[0], [-most], [most]], slot=axis) for axis in range(2)]
            symbol = [sw.Choice.one_hot(symbols, slot=2)] if world.speaking[first] else []
            choices.append(axes + symbol)
        return world.replace(discrete_actions=choices)

    def reset(self, e: int, i: int) -> None:
        """Most tasks place their agents in `reset_env`, since other things follow from them."""

    def own(self, e: int, i: int) -> Any:
        return {"pos": self.pos[e, i], "vel": self.vel[e, i]}

    def grazing(self, e: int, i: int) -> int:
        """How many other agents are at a gap of 0.005 or less."""
        return sum(
            j != i and self.apart(e, i, j) - self.radius[e, i] - self.radius[e, j] <= 0.005
            for j in range(self.world.n_agents)
        )

    def scrapes(self, e: int, p: vec2, radius: real) -> int:
        """How many of the segments and boxes among the obstacles a disc overlaps."""
        gaps = [d.obstacle_gap(self, e, m, p) for m in range(self.world.n_obstacles)]
        return sum([gap < radius + SKIN for gap in gaps])

    def lay_link(self, e: int, link: Any, first: vec2, second: vec2) -> None:
        self.body_pos[e, link] = (first + second) * 0.5
        self.body_angle[e, link] = math.atan2(second[1] - first[1], second[0] - first[0])

    def coin(self, e: int) -> real:
        """1 or -1."""
        return 2.0 * d.uniform_int(self, e, 2) - 1.0

    def lidar(self, e: int, i: int, discs: Any, radius: real, rays: Any, start: Any = 0.0) -> Any:
        """Readings of up to `lidar_range` in the world's frame, of the discs of a field of centres.

        A disc counts if its centre is ahead, so a reading from inside one is negative.
        """
        offsets = [discs[e, j] - self.pos[e, i] for j in range(discs.shape[0])]
        readings = []
        for k in d.unrolled(rays):
            ray = vec2(math.cos(start + math.tau * k / rays), math.sin(start + math.tau * k / rays))
            readings.append(min([self.lidar_range] + [_to_disc(ray, to, radius) for to in offsets]))
        return readings


def _to_disc(ray: vec2, offset: vec2, radius: real) -> real:
    along, across = ray @ offset, d.cross(ray, offset)
    chord = radius * radius - across * across
    distance = along - math.sqrt(max(chord, 1e-18))
    return distance if min(along, chord) > 0.0 else 1e9
