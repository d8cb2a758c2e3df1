"""The team gathers into one flock and moves as one."""

import math
from typing import Any

import warp as wp

from swarp import (
    AgentInfo,
    EnvInfo,
    Holonomic,
    PerEnv,
    Scenario,
    Summary,
    WorldConfig,
    bounded,
    occupancy,
    real,
    vec2,
)
from swarp.device import neighbour_gap, norm, ramp, to_neighbour

RADIUS = 0.05


class Flocking(Scenario):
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
    hold_steps: int = bounded(20, least=1)
    half_extent: float | None = bounded(None, above=0.0)
    flock_radius: float | None = bounded(None, above=0.0)
    min_speed: float = bounded(0.4, least=0.01, most=0.99)
    min_alignment: float = bounded(0.9, least=0.0, most=0.999)
    max_acceleration: float = bounded(4.0, above=0.0)
    margin: float = bounded(0.05, above=0.0)
    alignment_factor: float = bounded(0.5, least=0.0)
    speed_factor: float = bounded(1.0, least=0.0)
    hold_factor: float = bounded(1.0, least=0.0)
    crowding_penalty: float = bounded(0.02, least=0.0)
    success_bonus: float = 2.0

    centroid: Summary[vec2]
    flock_vel: Summary[vec2]
    held: PerEnv[int]
    distance: AgentInfo[real]
    crowding: AgentInfo[real]
    touching: AgentInfo[bool]
    speed: EnvInfo[real]
    alignment: EnvInfo[real]
    flocked: EnvInfo[bool]
    _progress: EnvInfo[real]

    @property
    def extent(self) -> float:
        """The arena's half extent."""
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
        if self.tight_radius < packed:
            raise ValueError(
                f"n_agents={self.n_agents} do not fit flock_radius={self.tight_radius} without "
                f"touching: they need about {packed:.2f}"
            )
        if occupancy(self.extent - RADIUS, (self.n_agents, 1.25 * RADIUS)) > 0.3:
            raise ValueError(
                f"n_agents={self.n_agents} do not fit an arena of half_extent={self.extent}"
            )

    def world(self) -> WorldConfig:
        agent = Holonomic(radius=RADIUS, control="servo", max_force=self.max_acceleration)
        return WorldConfig(
            agents=[agent] * self.n_agents, half_extent=self.extent, n_neighbours=self.n_neighbours
        )

    def draw(self, canvas: Any, state: Any) -> None:
        centroid = state.pos.mean(0)
        canvas.circle(centroid, self.allowed_radius, "goal" if state.held else "muted", fill=0.08)
        canvas.arrow(centroid, 0.5 * state.vel.mean(0), "muted")
        canvas.note(f"held {state.held}/{self.hold_steps}")

    def summarize(self, e: int) -> None:
        self.centroid[e] = sum(self.pos[e, i] for i in range(self.n_agents)) / real(self.n_agents)
        self.flock_vel[e] = sum(self.vel[e, i] for i in range(self.n_agents)) / real(self.n_agents)

    def update(self, e: int, i: int) -> None:
        gap = neighbour_gap(self, e, i, 0)
        self.crowding[e, i] = ramp(gap, self.margin)
        self.touching[e, i] = gap < 0.1 * RADIUS

    def slowness(self, speed: real) -> real:
        return max(1.5 * self.min_speed - speed, 0.0)

    def update_env(self, e: int) -> None:
        centroid, speed = self.centroid[e], norm(self.flock_vel[e])
        pace = sum(norm(self.vel[e, i]) for i in range(self.n_agents)) / real(self.n_agents)
        alignment = speed / max(pace, 1e-3)
        most = self.allowed_radius * self.allowed_radius
        violations = (
            sum(int(wp.length_sq(self.pos[e, i] - centroid) >= most) for i in range(self.n_agents))
            + sum(int(self.touching[e, i]) for i in range(self.n_agents))
            + int(speed < self.min_speed)
            + int(alignment < self.needed_alignment)
        )
        held = wp.where(violations == 0, min(self.held[e] + 1, self.hold_steps), 0)
        holding = real(held - self.held[e]) / real(self.hold_steps)
        speeding = self.slowness(norm(self.before.flock_vel[e])) - self.slowness(speed)
        self._progress[e] = self.hold_factor * holding + self.speed_factor * speeding
        self.held[e] = held
        self.speed[e] = speed
        self.alignment[e] = alignment
        self.flocked[e] = violations == 0

    def success(self, e: int) -> bool:
        return self.held[e] == self.hold_steps

    def to_centroid(self, e: int, i: int) -> real:
        return norm(self.centroid[e] - self.pos[e, i])

    def discord(self, e: int, i: int) -> real:
        """An agent's own potential: how far it is from the flock, in position and velocity."""
        outside = max(self.to_centroid(e, i) - 0.5 * self.tight_radius, 0.0)
        return outside + self.alignment_factor * norm(self.vel[e, i] - self.flock_vel[e])

    def reward(self, e: int, i: int) -> real:
        shaping = self.before.discord(e, i) - self.discord(e, i) + self._progress[e]
        self.distance[e, i] = self.to_centroid(e, i)
        bonus = self.success_bonus * real(self.succeeded[e])
        return shaping - self.crowding_penalty * self.crowding[e, i] + bonus

    def observe(self, e: int, i: int) -> Any:
        scale = 1.0 / self.extent
        return [
            self.pos[e, i] * scale,
            self.vel[e, i],
            self.centroid[e] - self.pos[e, i],
            self.flock_vel[e],
            self.centroid[e] * scale,
            self.to_centroid(e, i) / self.allowed_radius,
            real(self.held[e]) * (1.0 / self.hold_steps),
            self.difficulty,
            [
                to_neighbour(self, e, i, k, field)
                for k in range(self.n_neighbours)
                for field in (self.pos, self.vel)
            ],
        ]
