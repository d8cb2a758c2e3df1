"""The team closes a ring around a disc that drifts away from it."""

import math
from typing import Any

import warp as wp

from swarp import (
    AgentInfo,
    Body,
    Circle,
    EnvInfo,
    Holonomic,
    PerEnv,
    Scenario,
    WorldConfig,
    bounded,
    occupancy,
    real,
    vec2,
)
from swarp.device import apart, argmax, argmin, cross, limit, norm, ramp, uniform2

RADIUS = 0.05
HEAD_START = 0.1  # the least distance outside the cage at which an agent starts


class Caging(Scenario):
    """Agents surround a disc, evenly and closely, and keep it so.

    The disc moves against the mean of the agents' unit bearings, at up to `drift_speed`, so an even
    ring stops it. The walls repel it, which leaves room to pass behind it. The cage reaches
    `cage_width` beyond the disc's edge. The disc and the arena grow with teams of more than 8.

    `difficulty` scales `drift_speed`, and at 0 it triples `gap_slack`. It applies at once.

    Start: the disc is uniform over the places where the cage fits the arena. Each agent is uniform
    over the free space at least 0.1 outside the cage.

    Observation, 23 numbers, in the world frame: position over the half extent (2), velocity (2),
    offset to the disc (2), its velocity (2), own unit bearing from the disc (2), the team's mean
    bearing (2), distance outside the cage in cage radii (1), the share of `hold_steps` held (1) and
    `difficulty` (1). Then, for the next agent anticlockwise and the next clockwise about the disc:
    relative position (2) and unit bearing less one's own (2); zeros for a lone agent.

    Action: a velocity.

    Reward: the fall in four potentials, which are the agent's distance in metres from the ring
    midway between touching the disc and leaving the cage; `gap_factor` * the largest gap;
    `spacing_factor` * half the difference of the gaps on its two sides; and -`hold_factor` * the
    share held. Gaps are in radians. `success_bonus` is added on success.

    Ending: success, when for `hold_steps` steps in a row every agent's centre is in the cage and
    the largest gap is under (1 + `gap_slack`) * 2π / `n_agents`. A lone agent's gap is 2π.

    Info: `distance` to the disc's centre, `imbalance` (that half difference), `largest_gap`, and
    whether the ring is `closed`.
    """

    n_agents = 5
    difficulty: float = bounded(1.0, least=0.0, most=1.0)
    hold_steps: int = bounded(10, least=1)
    half_extent: float | None = bounded(None, above=0.0)
    disc_radius: float | None = bounded(None, above=0.0)
    cage_width: float = bounded(0.15, above=RADIUS)
    drift_speed: float = bounded(0.5, least=0.0, most=1.0)
    gap_slack: float = bounded(0.3, above=0.0)
    gap_factor: float = bounded(0.1, least=0.0)
    spacing_factor: float = bounded(0.2, least=0.0)
    hold_factor: float = bounded(0.5, least=0.0)
    success_bonus: float = 2.0

    held: PerEnv[int]
    distance: AgentInfo[real]
    imbalance: AgentInfo[real]
    largest_gap: EnvInfo[real]
    closed: EnvInfo[bool]
    _angle: AgentInfo[vec2]  # each agent's bearing: after the step, and before it
    _narrowing: EnvInfo[real]

    @property
    def extent(self) -> float:
        """The arena's half extent."""
        return self.half_extent or max(1.0, self.n_agents / 8)

    @property
    def disc(self) -> float:
        """The disc's radius."""
        return self.disc_radius or 0.15 * max(1.0, self.n_agents / 8)

    @property
    def cage(self) -> float:
        """The cage's radius."""
        return self.disc + self.cage_width

    @property
    def ring(self) -> float:
        """The radius that the reward draws agents to."""
        return (self.disc + RADIUS + self.cage) / 2

    @property
    def gap_limit(self) -> float:
        """The ring counts as closed only if every angular gap is under this."""
        return (1 + self.gap_slack * (3 - 2 * self.difficulty)) * math.tau / self.n_agents

    @property
    def horizon(self) -> int:
        return round(140 * self.extent) + self.hold_steps

    def check(self) -> None:
        if self.cage * math.sin(math.pi / max(self.n_agents, 2)) <= RADIUS:
            raise ValueError(
                f"n_agents={self.n_agents} do not fit in a ring within cage_width="
                f"{self.cage_width} of a disc of disc_radius={self.disc}"
            )
        discs = (self.n_agents, 1.25 * RADIUS), (1, self.cage + HEAD_START)
        if occupancy(self.extent - RADIUS, *discs) > 0.4:
            raise ValueError(
                f"n_agents={self.n_agents} and a cage of disc_radius={self.disc} plus "
                f"cage_width={self.cage_width} do not fit an arena of half_extent={self.extent}"
            )

    def world(self) -> WorldConfig:
        return WorldConfig(
            agents=[Holonomic(radius=RADIUS)] * self.n_agents,
            bodies=[Body(shapes=[Circle(radius=self.disc)], scripted=True)],
            half_extent=self.extent,
        )

    def draw(self, canvas: Any, state: Any) -> None:
        canvas.circle(state.body_pos[0], self.cage, "goal" if state.held else "muted", fill=0.1)
        canvas.note(f"held {state.held}/{self.hold_steps}")

    def reset_env(self, e: int) -> None:
        room = self.extent - self.cage - RADIUS
        self.body_pos[e, 0] = (uniform2(self, e, 0, 1) * 2.0 - vec2(1.0)) * room

    def start_is_free(self, e: int, i: int, p: vec2) -> bool:
        outside = apart(self.body_pos, e, 1, p, self.cage + HEAD_START)
        return outside and apart(self.pos, e, i, p, 1.5 * self.radius[e, i], self.radius)

    def from_disc(self, e: int, i: int) -> vec2:
        return self.pos[e, i] - self.body_pos[e, 0]

    def bearing(self, e: int, i: int) -> vec2:
        offset = self.from_disc(e, i)
        return offset * (1.0 / norm(offset))

    def mean_bearing(self, e: int) -> vec2:
        return sum(self.bearing(e, j) for j in range(self.n_agents)) / real(self.n_agents)

    def shy(self, x: real) -> real:
        """The walls' push along one axis. It cancels any drift where the cage just fits."""
        room = self.extent - self.cage - RADIUS
        return ramp(room + x, 0.1) - ramp(room - x, 0.1)

    def steer(self, e: int, b: int) -> vec2:
        p = self.body_pos[e, b]
        drift = vec2(self.shy(p[0]), self.shy(p[1])) - self.mean_bearing(e)
        return limit(drift, 1.0) * (self.drift_speed * self.difficulty)

    def angle(self, e: int, i: int) -> real:
        offset = self.from_disc(e, i)
        return wp.atan2(offset[1], offset[0])

    def turn(self, e: int, i: int, j: int, when: Any) -> real:
        """The angle anticlockwise from `i` to `j`, after the step (`when` 0) or before it (1).

        Agents on the same bearing are ordered by index.
        """
        turn = self._angle[e, j][when] - self._angle[e, i][when]
        return wp.where(wp.where(j > i, turn < 0.0, turn <= 0.0), turn + math.tau, turn)

    def gap_after(self, e: int, i: int, when: Any) -> real:
        return min(self.turn(e, i, j, when) for j in range(self.n_agents))

    def widest(self, e: int, when: Any) -> real:
        return max(self.gap_after(e, i, when) for i in range(self.n_agents))

    def unevenness(self, e: int, i: int, when: Any) -> real:
        behind = min(self.turn(e, j, i, when) for j in range(self.n_agents))
        return 0.5 * abs(self.gap_after(e, i, when) - behind)

    def update(self, e: int, i: int) -> None:
        self.distance[e, i] = norm(self.from_disc(e, i))
        self._angle[e, i] = vec2(self.angle(e, i), self.before.angle(e, i))

    def update_env(self, e: int) -> None:
        gap = self.widest(e, 0)
        near = all(self.distance[e, i] < self.cage for i in range(self.n_agents))
        closed = near and gap < self.gap_limit
        self.largest_gap[e] = gap
        self._narrowing[e] = self.widest(e, 1) - gap
        self.closed[e] = closed
        self.held[e] = wp.where(closed, min(self.held[e] + 1, self.hold_steps), 0)

    def success(self, e: int) -> bool:
        return self.held[e] == self.hold_steps

    def share_held(self, e: int) -> real:
        return real(self.held[e]) / real(self.hold_steps)

    def off_ring(self, e: int, i: int) -> real:
        return abs(norm(self.from_disc(e, i)) - self.ring)

    def reward(self, e: int, i: int) -> real:
        imbalance = self.unevenness(e, i, 0)
        self.imbalance[e, i] = imbalance
        return (
            self.before.off_ring(e, i)
            - self.off_ring(e, i)
            + self.gap_factor * self._narrowing[e]
            + self.spacing_factor * (self.unevenness(e, i, 1) - imbalance)
            + self.hold_factor * (self.share_held(e) - self.before.share_held(e))
            + self.success_bonus * real(self.succeeded[e])
        )

    def order(self, e: int, i: int, j: int) -> real:
        """A pseudo-angle from 0 to 4, anticlockwise from `i` to `j`, that needs no trigonometry."""
        mine, theirs = self.from_disc(e, i), self.from_disc(e, j)
        x, y = wp.dot(mine, theirs), cross(mine, theirs)
        along = x / (abs(x) + abs(y) + 1e-18)
        return wp.where(y < 0.0, 3.0 + along, 1.0 - along)

    def beside(self, e: int, i: int, j: int) -> Any:
        other = wp.where(j < 0, i, j)
        return [self.pos[e, other] - self.pos[e, i], self.bearing(e, other) - self.bearing(e, i)]

    def observe(self, e: int, i: int) -> Any:
        offset = self.from_disc(e, i)
        return [
            self.pos[e, i] / self.extent,
            self.vel[e, i],
            -offset,
            self.body_vel[e, 0],
            self.bearing(e, i),
            self.mean_bearing(e),
            norm(offset) / self.cage - 1.0,
            self.share_held(e),
            self.difficulty,
            self.beside(e, i, argmin(self.order(e, i, j) for j in range(self.n_agents) if j != i)),
            self.beside(e, i, argmax(self.order(e, i, j) for j in range(self.n_agents) if j != i)),
        ]
