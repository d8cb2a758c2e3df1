"""VMAS's tasks of getting through an opening in a wall of boxes."""

import math
from typing import Any, ClassVar

import swarp as sw
from swarp import device as d
from swarp import only, real, vec2
from swarp.scenarios.vmas.base import Vmas, ball

RADIUS = 0.03333
PLUS = ((0.0, 0.0), (0.1, 0.0), (-0.1, 0.0), (0.0, 0.1), (0.0, -0.1))


class Walled(Vmas):
    """A wall along y = 0 has `slots` places of a `width`, each of which has a box or is open."""

    horizon = 500
    slots: ClassVar[int] = 20
    width: ClassVar[float] = 0.103

    n_passages: int = only(1)

    opening: sw.PerEnv[vec2]

    def box(self, **filters: int) -> sw.Box:
        return sw.Box(size=(self.width, 0.2), **filters)

    def slot_at(self, j: int) -> vec2:
        return vec2(self.width * (j + 0.5) - 1.0 - RADIUS, 0.0)

    def open_slot(self, e: int, gap: int) -> None:
        self.opening[e] = self.slot_at(gap)
        for m in range(self.slots - 1):
            self.obstacle_pos[e, m] = self.slot_at(m + (m >= gap))

    def spot(self, e: int, half: vec2, side: real, radius: real = RADIUS) -> vec2:
        """The centre of a pair that reaches ±`half` from it, above the wall or, with -1, below."""
        x, y = 1.0 - radius - abs(half[0]), 1.0 - radius - abs(half[1])
        p = d.uniform2(self, e, low=vec2(-x, 0.1 + 2.0 * radius + abs(half[1])), high=vec2(x, y))
        return vec2(p[0], p[1] * side)

    def tilt(self, e: int, random: Any) -> real:
        return d.uniform(self, e, low=-math.pi / 2, high=math.pi / 2) * random

    def carried_to(self, e: int, point: vec2) -> real:
        return d.norm(self.body_pos[e, 0] - point)

    def carrying(self, e: int, waypoint: vec2) -> real:
        """Body 0's progress to the `waypoint` while it is below the wall, and then to the goal."""
        beyond = self.body_pos[e, 0][1] > 0.0
        aim = waypoint + (self.goal[e] - waypoint) * beyond
        return d.progress(self.carried_to, e, aim)


class Passage(Walled):
    """Five agents in a plus go through one narrow opening, and form the plus again beyond it.

    Observation: position, velocity, and the offsets to its goal and to the opening.

    Reward: 100 times the team's summed progress, and -10 for each overlap with an agent or a box.
    As in VMAS, agent i pays for agents 0 to i. Without `shared_reward` each has only its own terms.
    Each env draws its own opening and order, where VMAS draws them for the batch.

    Ending: all are within half a radius of their goals.
    """

    n_agents: int = only(5)
    shared_reward: bool = True

    goal: sw.PerAgent[vec2]
    _progress: sw.AgentInfo[real]
    _overlaps: sw.AgentInfo[int]

    def world(self) -> sw.WorldConfig:
        agents = [self.disc(RADIUS, gain=0.7)] * 5
        return self.stage(agents, bounds=1.0, obstacles=[self.box()] * (self.slots - 1))

    def reset_env(self, e: int) -> None:
        self.open_slot(e, d.uniform_int(self, e, self.slots))
        start = d.uniform2(self, e, low=vec2(-0.8, -0.8), high=vec2(0.8, -0.3))
        end = d.uniform2(self, e, low=vec2(-0.8, 0.3), high=vec2(0.8, 0.8))
        for k in d.unrolled(5):  # an inside-out shuffle
            j = d.uniform_int(self, e, k + 1)
            self.pos[e, k] = self.pos[e, j]
            self.pos[e, j] = start + d.vector(PLUS[k])
        for i in range(5):
            self.goal[e, i] = self.pos[e, i] - start + end

    def to_goal(self, e: int, i: int) -> real:
        return d.norm(self.goal[e, i] - self.pos[e, i])

    def update(self, e: int, i: int) -> None:
        touching = sum(self.touch(e, i, j) for j in range(5))
        self._overlaps[e, i] = touching + self.scrapes(e, self.pos[e, i], RADIUS)
        self._progress[e, i] = d.progress(self.to_goal, e, i)

    def terminated(self, e: int, success: bool) -> bool:
        return all(self.to_goal(e, i) <= RADIUS / 2 for i in range(5))

    def reward(self, e: int, i: int) -> real:
        if not self.shared_reward:
            return 100.0 * self._progress[e, i] - 10.0 * self._overlaps[e, i]
        overlaps = sum(self._overlaps[e, j] * (j <= i) for j in range(5))
        return 100.0 * sum(self._progress[e, j] for j in range(5)) - 10.0 * overlaps

    def observe(self, e: int, i: int) -> Any:
        p = self.pos[e, i]
        return self.own(e, i) | {"to_goal": self.goal[e, i] - p, "to_opening": self.opening[e] - p}


class BallPassage(Walled):
    """Two agents push a ball through an opening to a goal.

    Observation: position, velocity, and the offsets from the goal, the ball and the opening.

    Reward, for both: the ball's progress to the opening and then to the goal, and -0.06 for each
    overlap of an agent or the ball with a box. Each env draws its own opening, where VMAS draws one
    for the batch.

    Ending: the ball is within 0.01 of the goal, or at the arena's edge.
    """

    n_agents: int = only(2)
    fixed_passage: bool = only(False)
    random_start_angle: bool = True

    goal: sw.PerEnv[vec2]
    pos_rew: sw.AgentInfo[real]
    collision_rew: sw.AgentInfo[real]
    _scrapes: sw.EnvInfo[int]

    def world(self) -> sw.WorldConfig:
        return self.stage(
            [self.disc(RADIUS, gain=0.7, mass=2.0)] * 2,
            bounds=1.0,
            bodies=[ball(RADIUS, damping=0.0, friction=0.02)],
            obstacles=[self.box()] * (self.slots - 1),
        )

    def reset_env(self, e: int) -> None:
        self.open_slot(e, d.uniform_int(self, e, self.slots))
        half = d.direction(self.tilt(e, self.random_start_angle)) * 0.25
        self.body_pos[e, 0] = centre = self.spot(e, half, -1.0)
        self.pos[e, 0], self.pos[e, 1] = centre - half, centre + half
        self.goal[e] = self.spot(e, vec2(0.0), 1.0)

    def update_env(self, e: int) -> None:
        discs = self.pos[e, 0], self.pos[e, 1], self.body_pos[e, 0]
        self._scrapes[e] = sum([self.scrapes(e, p, RADIUS) for p in discs])

    def terminated(self, e: int, success: bool) -> bool:
        at_edge = max(abs(x) for x in self.body_pos[e, 0]) >= 1.0 - RADIUS
        return at_edge or self.carried_to(e, self.goal[e]) <= 0.01

    def reward(self, e: int, i: int) -> real:
        self.pos_rew[e, i] = gain = self.carrying(e, self.opening[e])
        self.collision_rew[e, i] = cost = -0.06 * self._scrapes[e]
        return gain + cost

    def observe(self, e: int, i: int) -> Any:
        p = self.pos[e, i]
        return self.own(e, i) | {
            "from_goal": p - self.goal[e],
            "from_ball": p - self.body_pos[e, 0],
            "from_opening": p - self.opening[e],
        }
