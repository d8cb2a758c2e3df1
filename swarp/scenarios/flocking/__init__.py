"""The team gathers into one flock and moves as one."""

import math
from typing import Any

import warp as wp

import swarp as sw
from swarp import bounded, real, vec2
from swarp import device as d

RADIUS = 0.05


class Flocking(sw.Holding):
    """Agents with inertia form one moving, aligned flock in a walled arena, without touching.

    At `difficulty` 0 the flock may be twice as wide and need be only half as aligned. A new
    difficulty applies at once.

    Start: at rest, each agent uniform over the free space. The arena has 0.5 m² an agent.

    Observation, 13 + 4 * n_neighbours numbers: position over the half extent (2), velocity (2),
    offset to the flock's centroid (2), the flock's mean velocity (2), the centroid over the half
    extent (2), own distance from it over the flock's allowed radius (1), the share of `hold_steps`
    held (1) and `difficulty` (1). Then each nearest neighbour's relative position and velocity (4;
    zeros if there is none).

    Action: a velocity, which the agent tracks at up to `max_acceleration`.

    Reward: the fall in four potentials, which are the agent's distance in metres beyond half
    `flock_radius` from the centroid; `alignment_factor` * its speed relative to the flock;
    `speed_factor` * how far the flock's speed is under 1.5 * `min_speed`; and -`hold_factor` * the
    share held. Then minus `crowding_penalty` * `crowding`, a ramp from 0 at a gap of `margin` to
    the nearest agent to 1 at contact, plus `success_bonus` on success.

    Ending: success, when for `hold_steps` steps in a row every agent is within `flock_radius` of
    the centroid, none is touching another, `speed` is at least `min_speed` and `alignment` at least
    `min_alignment`. `flock_radius` defaults to 0.125 * sqrt(`n_agents`).

    Info: `distance` to the centroid, `crowding`, `touching` (that gap is under a tenth of a
    radius), the `speed` of the centroid, `alignment` (that speed over the agents' mean speed) and
    `flocked`.
    """

    n_agents = 8
    n_neighbours: int = bounded(2, least=1, most=64)
    difficulty: float = bounded(1.0, least=0.0, most=1.0)
    hold_steps = 20
    flock_radius: float | None = bounded(None, above=0.0)
    min_speed: float = bounded(0.4, least=0.01, most=0.99)
    min_alignment: float = bounded(0.9, least=0.0, most=0.999)
    max_acceleration: float = bounded(4.0, above=0.0)
    margin: float = bounded(0.05, above=0.0)
    alignment_factor: float = bounded(0.5, least=0.0)
    speed_factor: float = bounded(1.0, least=0.0)
    hold_factor: float = bounded(1.0, least=0.0)
    crowding_penalty: float = bounded(0.02, least=0.0)
    success_bonus = 2.0

    centroid: sw.Summary[vec2]
    flock_vel: sw.Summary[vec2]
    distance: sw.AgentInfo[real]
    crowding: sw.AgentInfo[real]
    touching: sw.AgentInfo[bool]
    speed: sw.EnvInfo[real]
    alignment: sw.EnvInfo[real]
    flocked: sw.EnvInfo[bool]
    _progress: sw.EnvInfo[real]

    @property
    def extent(self) -> float:
        return self.half_extent or math.sqrt(max(self.n_agents, 8) / 8)

    @property
    def tight_radius(self) -> float:
        """The flock's allowed radius at difficulty 1."""
        return self.flock_radius or 0.125 * math.sqrt(self.n_agents)

    @property
    def allowed_radius(self) -> float:
        """The flock's allowed radius at the present difficulty."""
        return self.tight_radius * (2 - self.difficulty)

    @property
    def needed_alignment(self) -> float:
        """The least alignment at the present difficulty."""
        return self.min_alignment * (1 + self.difficulty) / 2

    @property
    def horizon(self) -> int:
        return round(130 * self.extent) + self.hold_steps

    def check(self) -> None:
        packed = 1.2 * RADIUS * math.sqrt(self.n_agents - 1)
        problem = "{n_agents} do not fit {flock_radius} without touching: they need about "
        self.require(self.tight_radius >= packed, f"{problem}{packed:.2f}")
        self.require_room("{n_agents}", (self.n_agents, 1.25 * RADIUS))

    def world(self) -> sw.WorldConfig:
        return self.arena(sw.Holonomic(control="servo", max_force=self.max_acceleration))

    def draw(self, canvas: Any, state: Any) -> None:
        centroid = state.pos.mean(0)
        canvas.circle(centroid, self.allowed_radius, "goal" if state.held else "muted", fill=0.08)
        canvas.arrow(centroid, 0.5 * state.vel.mean(0), "muted")
        super().draw(canvas, state)

    def summarize(self, e: int) -> None:
        self.centroid[e], self.flock_vel[e] = d.mean(self.pos, e), d.mean(self.vel, e)

    def update(self, e: int, i: int) -> None:
        self.crowding[e, i] = d.crowding(self, e, i, self.margin)
        self.touching[e, i] = d.neighbour_gap(self, e, i, 0) < 0.1 * RADIUS

    def slowness(self, e: int) -> real:
        return max(1.5 * self.min_speed - d.norm(self.flock_vel[e]), 0.0)

    def update_env(self, e: int) -> None:
        n, centroid, most = self.n_agents, self.centroid[e], self.allowed_radius**2
        pace = sum(d.norm(self.vel[e, i]) for i in range(n)) / n
        self.speed[e] = speed = d.norm(self.flock_vel[e])
        self.alignment[e] = alignment = speed / max(pace, 1e-3)
        faults = sum(wp.length_sq(self.pos[e, i] - centroid) >= most for i in range(n))
        faults += sum(self.touching[e, i] for i in range(n))
        faults += (speed < self.min_speed) + (alignment < self.needed_alignment)
        self.flocked[e] = faults == 0
        holding = self.hold_factor * self.hold(e, faults == 0)
        self._progress[e] = holding + self.speed_factor * d.progress(self.slowness, e)

    def to_centroid(self, e: int, i: int) -> real:
        return d.norm(self.centroid[e] - self.pos[e, i])

    def discord(self, e: int, i: int) -> real:
        """An agent's own potential: how far it is from the flock, in position and velocity."""
        outside = max(self.to_centroid(e, i) - 0.5 * self.tight_radius, 0.0)
        return outside + self.alignment_factor * d.norm(self.vel[e, i] - self.flock_vel[e])

    def dense_reward(self, e: int, i: int) -> real:
        shaping = d.progress(self.discord, e, i) + self._progress[e]
        self.distance[e, i] = self.to_centroid(e, i)
        return shaping - self.crowding_penalty * self.crowding[e, i]

    def observe(self, e: int, i: int) -> Any:
        scale = 1.0 / self.extent
        return {
            "pos": self.pos[e, i] * scale,
            "vel": self.vel[e, i],
            "to_centroid": self.centroid[e] - self.pos[e, i],
            "flock_vel": self.flock_vel[e],
            "centroid": self.centroid[e] * scale,
            "stray": self.to_centroid(e, i) / self.allowed_radius,
            "held": self.share_held(e),
            "difficulty": self.difficulty,
            "neighbours": d.neighbours(self, e, i, self.pos, self.vel),
        }
