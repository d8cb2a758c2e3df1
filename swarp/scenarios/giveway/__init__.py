"""Four robots cross a junction of corridors that are one robot wide."""

from typing import Any

import warp as wp

import swarp as sw
from swarp import bounded, real, vec2
from swarp import device as d

RADIUS = 0.05
ARM = 0.9  # the distance from the junction to a goal
JITTER = 0.04


class GiveWay(sw.Task):
    """Robots swap ends through a plus-shaped junction, so someone has to back into a side arm.

    Start: robots 0 to 3 travel along +x, -x, +y and -y, each from a jittered spot about 1.8 from
    its goal. Corridors have a half-width of `half_width` at `difficulty` 1, where two robots never
    fit abreast, and of `easy_half_width` at 0. A new difficulty applies from an env's next reset.

    Observation, 30 numbers, in the robot's travel frame (x points at its goal): position (2),
    velocity (2), offset to the goal (2), the travel axis in the world frame (2), the nearest wall's
    gap (1) and normal (2), and the corridor's half-width (1). Then come the robots that travel a
    quarter, a half and three quarters of a turn from it: relative position (2), relative velocity
    (2) and travel axis (2), or zeros. `use_priority` appends the four robots' ranks in that order,
    own first: a random permutation for each episode, scaled to [0, 1].

    Action: a velocity in the world frame.

    Reward: `progress` toward the goal in metres, mixed with the team's mean by `shaping_share`,
    minus `contact_penalty` * `crowding`, plus `success_bonus` on success. `crowding` sums a ramp
    over the other robots and the nearest wall. The ramp's width is half the gap beside a centred
    robot at full difficulty, so driving down a corridor costs nothing.

    Ending: success, when every robot is within `goal_radius` of its goal.

    Info: `distance` to the goal, `progress`, `crowding`, and `collisions`, which counts the other
    robots within a tenth of a radius.
    """

    n_agents: int = bounded(4, least=1, most=4)
    difficulty: float = bounded(1.0, least=0.0, most=1.0)
    use_priority: bool = False
    substeps: int = 1
    dt: float = 0.05
    half_width: float = bounded(0.07, above=RADIUS, most=0.5)
    easy_half_width: float = bounded(0.2, above=RADIUS, most=0.5)
    goal_radius: float = bounded(0.05, above=0.0, most=0.5)
    shaping_share: float = bounded(0.0, least=0.0, most=1.0)
    contact_penalty: float = bounded(0.01, least=0.0)
    success_bonus = 2.0

    corridor: sw.PerEnv[real]
    goal: sw.PerAgent[vec2]
    priority: sw.PerAgent[real]
    distance: sw.AgentInfo[real]
    progress: sw.AgentInfo[real]
    crowding: sw.AgentInfo[real]
    collisions: sw.AgentInfo[int]
    _team_progress: sw.EnvInfo[real]

    @property
    def horizon(self) -> int:
        return round(15.0 / self.dt)

    def world(self) -> sw.WorldConfig:
        corner = 0.5 + self.half_width
        places = [(x * corner, y * corner) for y in (-1, 1) for x in (-1, 1)]
        return self.arena(sw.Holonomic(), obstacles=[sw.Box(size=(1, 1), pos=at) for at in places])

    def axis(self, i: int) -> vec2:
        sign = wp.where(i % 2 == 0, 1.0, -1.0)
        return vec2(wp.where(i < 2, sign, 0.0), wp.where(i < 2, 0.0, sign))

    def turned(self, i: int, quarters: int) -> int:
        """The robot whose travel axis is that many quarter turns anticlockwise from `i`'s."""
        turns = (2 * (i % 2) + i // 2 + quarters) % 4
        return 2 * (turns % 2) + turns // 2

    def reset_env(self, e: int) -> None:
        corridor = wp.lerp(self.easy_half_width, self.half_width, self.difficulty)
        self.corridor[e] = corridor
        for m in range(4):
            self.obstacle_pos[e, m] = vec2(2 * (m % 2) - 1, 2 * (m // 2) - 1) * (0.5 + corridor)

    def reset(self, e: int, i: int) -> None:
        jitter = d.uniform_box(self, e, 1.0, i=i, draw=0)
        start = vec2(JITTER * jitter[0] - ARM, 0.4 * (self.corridor[e] - RADIUS) * jitter[1])
        self.pos[e, i] = d.from_frame(start, self.axis(i))
        self.goal[e, i] = self.axis(i) * ARM
        self.priority[e, i] = sum(self.outranks(e, i, j) for j in range(self.n_agents)) / 3

    def outranks(self, e: int, i: int, j: int) -> bool:
        mine, theirs = d.uniform(self, e, i, 1), d.uniform(self, e, j, 1)
        return mine > theirs or (mine == theirs and i > j)

    def to_goal(self, e: int, i: int) -> real:
        return d.norm(self.goal[e, i] - self.pos[e, i])

    def gap(self, e: int, i: int, j: int) -> real:
        return d.norm(self.pos[e, j] - self.pos[e, i]) - self.radius[e, i] - self.radius[e, j]

    def nearest_wall(self, e: int, i: int) -> tuple[vec2, real]:
        p = self.pos[e, i]
        # On a centre line, rounding must not decide which side is nearer.
        return d.clearance(self, e, p, (p[0] > 1e-6) + 2 * (p[1] > 1e-6))

    def update(self, e: int, i: int) -> None:
        self.distance[e, i] = self.to_goal(e, i)
        self.progress[e, i] = d.progress(self.to_goal, e, i)
        band, n = 0.5 * (self.half_width - RADIUS), self.n_agents
        others = sum(d.ramp(self.gap(e, i, j), band) for j in range(n) if j != i)
        self.crowding[e, i] = others + d.ramp(self.nearest_wall(e, i)[1] - self.radius[e, i], band)
        self.collisions[e, i] = sum(self.gap(e, i, j) < 0.1 * RADIUS for j in range(n) if j != i)

    def update_env(self, e: int) -> None:
        self._team_progress[e] = d.mean(self.progress, e)

    def success(self, e: int) -> bool:
        return all(self.distance[e, i] < self.goal_radius for i in range(self.n_agents))

    def dense_reward(self, e: int, i: int) -> real:
        shaping = wp.lerp(self.progress[e, i], self._team_progress[e], self.shaping_share)
        return shaping - self.contact_penalty * self.crowding[e, i]

    def other(self, e: int, i: int, quarters: int) -> Any:
        j = self.turned(i, quarters)
        present, j = j < self.n_agents, min(j, self.n_agents - 1)
        offset, closing = self.pos[e, j] - self.pos[e, i], self.vel[e, j] - self.vel[e, i]
        return [d.to_frame(v, self.axis(i)) * present for v in (offset, closing, self.axis(j))]

    def rank(self, e: int, j: int) -> real:
        return self.priority[e, j] if j < self.n_agents else 0.0

    def observe(self, e: int, i: int) -> Any:
        axis, p = self.axis(i), self.pos[e, i]
        normal, wall = self.nearest_wall(e, i)
        return {
            "pos": d.to_frame(p, axis),
            "vel": d.to_frame(self.vel[e, i], axis),
            "to_goal": d.to_frame(self.goal[e, i] - p, axis),
            "axis": axis,
            "wall_gap": wall - self.radius[e, i],
            "wall_normal": d.to_frame(normal, axis),
            "half_width": self.corridor[e],
            "others": [self.other(e, i, quarters) for quarters in range(1, 4)],
            "ranks": [
                self.rank(e, self.turned(i, quarters)) for quarters in range(4) if self.use_priority
            ],
        }
