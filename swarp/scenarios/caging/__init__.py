"""The team closes a ring around a disc that drifts away from it."""

import math
from typing import Any

import warp as wp

import swarp as sw
from swarp import bounded, real, vec2
from swarp import device as d

RADIUS = 0.05
HEAD_START = 0.1  # the least distance outside the cage at which an agent starts


class Caging(sw.Holding):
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
    disc_radius: float | None = bounded(None, above=0.0)
    cage_width: float = bounded(0.15, above=RADIUS)
    drift_speed: float = bounded(0.5, least=0.0, most=1.0)
    gap_slack: float = bounded(0.3, above=0.0)
    gap_factor: float = bounded(0.1, least=0.0)
    spacing_factor: float = bounded(0.2, least=0.0)
    hold_factor: float = bounded(0.5, least=0.0)
    success_bonus = 2.0

    distance: sw.AgentInfo[real]
    imbalance: sw.AgentInfo[real]
    largest_gap: sw.EnvInfo[real]
    closed: sw.EnvInfo[bool]
    _angle: sw.AgentInfo[vec2]  # each agent's bearing: after the step, and before it
    _narrowing: sw.EnvInfo[real]

    @property
    def extent(self) -> float:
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
        ring = self.cage * math.sin(math.pi / max(self.n_agents, 2)) > RADIUS
        self.require(ring, "{n_agents} do not fit in a ring within {cage_width} of {disc_radius}")
        discs = (self.n_agents, 1.25 * RADIUS), (1, self.cage + HEAD_START)
        self.require_room(
            "{n_agents} and a cage of {disc_radius} plus {cage_width}", *discs, most=0.4
        )

    def world(self) -> sw.WorldConfig:
        disc = sw.Body(shapes=[sw.Circle(radius=self.disc)], scripted=True)
        return self.arena(sw.Holonomic(), bodies=[disc], substeps=1)

    def draw(self, canvas: Any, state: Any) -> None:
        canvas.circle(state.body_pos[0], self.cage, "goal" if state.held else "muted", fill=0.1)
        super().draw(canvas, state)

    def reset_env(self, e: int) -> None:
        self.body_pos[e, 0] = d.uniform_box(self, e, self.extent - self.cage - RADIUS, draw=1)

    def start_is_free(self, e: int, i: int, p: vec2) -> bool:
        outside = d.apart(self.body_pos, e, 1, p, self.cage + HEAD_START)
        return outside and d.apart(self.pos, e, i, p, 1.5 * self.radius[e, i], self.radius)

    def from_disc(self, e: int, i: int) -> vec2:
        return self.pos[e, i] - self.body_pos[e, 0]

    def bearing(self, e: int, i: int) -> vec2:
        offset = self.from_disc(e, i)
        return offset * (1.0 / d.norm(offset))

    def mean_bearing(self, e: int) -> vec2:
        return sum(self.bearing(e, j) for j in range(self.n_agents)) / self.n_agents

    def shy(self, x: real) -> real:
        """The walls' push along one axis. It cancels any drift where the cage just fits."""
        room = self.extent - self.cage - RADIUS
        return d.ramp(room + x, 0.1) - d.ramp(room - x, 0.1)

    def steer(self, e: int, b: int) -> vec2:
        p = self.body_pos[e, b]
        drift = vec2(self.shy(p[0]), self.shy(p[1])) - self.mean_bearing(e)
        return d.limit(drift, 1.0) * (self.drift_speed * self.difficulty)

    def angle(self, e: int, i: int) -> real:
        offset = self.from_disc(e, i)
        return math.atan2(offset.y, offset.x)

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
        self.distance[e, i] = d.norm(self.from_disc(e, i))
        self._angle[e, i] = vec2(self.angle(e, i), self.before.angle(e, i))

    def update_env(self, e: int) -> None:
        gap = self.widest(e, 0)
        near = all(self.distance[e, i] < self.cage for i in range(self.n_agents))
        self.largest_gap[e] = gap
        self._narrowing[e] = self.widest(e, 1) - gap
        self.closed[e] = closed = near and gap < self.gap_limit
        self.hold(e, closed)

    def off_ring(self, e: int, i: int) -> real:
        return abs(d.norm(self.from_disc(e, i)) - self.ring)

    def dense_reward(self, e: int, i: int) -> real:
        self.imbalance[e, i] = imbalance = self.unevenness(e, i, 0)
        return (
            d.progress(self.off_ring, e, i)
            + self.gap_factor * self._narrowing[e]
            + self.spacing_factor * (self.unevenness(e, i, 1) - imbalance)
            - self.hold_factor * d.progress(self.share_held, e)
        )

    def order(self, e: int, i: int, j: int) -> real:
        """A pseudo-angle from 0 to 4, anticlockwise from `i` to `j`, that needs no trigonometry."""
        mine, theirs = self.from_disc(e, i), self.from_disc(e, j)
        x, y = wp.dot(mine, theirs), d.cross(mine, theirs)
        along = x / (abs(x) + abs(y) + 1e-18)
        return wp.where(y < 0.0, 3.0 + along, 1.0 - along)

    def beside(self, e: int, i: int, j: int) -> Any:
        other = wp.where(j < 0, i, j)
        turn = self.bearing(e, other) - self.bearing(e, i)
        return {"offset": self.pos[e, other] - self.pos[e, i], "bearing": turn}

    def observe(self, e: int, i: int) -> Any:
        offset, n = self.from_disc(e, i), self.n_agents
        return {
            "pos": self.pos[e, i] / self.extent,
            "vel": self.vel[e, i],
            "to_disc": -offset,
            "disc_vel": self.body_vel[e, 0],
            "bearing": self.bearing(e, i),
            "mean_bearing": self.mean_bearing(e),
            "outside": d.norm(offset) / self.cage - 1.0,
            "held": self.share_held(e),
            "difficulty": self.difficulty,
            "ahead": self.beside(e, i, d.argmin(self.order(e, i, j) for j in range(n) if j != i)),
            "behind": self.beside(e, i, d.argmax(self.order(e, i, j) for j in range(n) if j != i)),
        }
