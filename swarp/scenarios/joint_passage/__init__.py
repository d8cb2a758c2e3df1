"""Two agents, joined by a bar, go through a gap."""

import math
from typing import Any

import warp as wp

import swarp as sw
from swarp import bounded, real, vec2
from swarp import device as d

RADIUS = 0.05
BAR = 0.015  # half the bar's thickness
WALL = 0.03  # half the wall's thickness
CLEAR = 0.2
"""How far past the wall both agents are when the goal's heading takes over the shaping."""


class JointPassage(sw.Task):
    """Two agents, hinged to the ends of a bar, take it through a gap and lay it on a goal.

    A wall divides the arena along y = 0. Its gap is narrower than the bar is long, so they must go
    through one after the other. The gap is `gap_width` wide at `difficulty` 1, and wider than the
    bar at 0.

    Start: the gap is uniform along the wall. The bar is below it and the goal above, each with a
    uniform angle and a centre that is uniform over the places where any angle fits.

    Observation, 18 numbers: position (2), velocity (2), the offset to the other agent (2) and its
    velocity (2), the offset to the gap's centre (2), the gap's width (1), the bar's offset to the
    goal (2), the cosine and sine of twice its angle from upright (2) and from the goal's (2), and
    how far through the pair is, from 0 to 1 (1).

    Action: a velocity, which the agent tracks with a force of at most `max_force`.

    Reward, for both: `progress`, plus `success_bonus` on success. `progress` is the fall in the
    length of the bar's path through the gap to the goal, plus `turn_factor` times the fall in the
    sine of its angle from upright or, once it is through, from the goal's. Getting through pays
    twice `turn_factor` more.

    Ending: success, when the bar's centre is within `goal_radius` of the goal, and its angle within
    `goal_angle` of the goal's either way round.

    Info: `progress`, the `distance` to the goal, and `stretch`: the error of the agents' distance,
    as a share of `bar_length`.
    """

    n_agents: int = bounded(2, least=2, most=2)
    substeps: int = 1
    difficulty: float = bounded(1.0, least=0.0, most=1.0)
    bar_length: float = bounded(0.5, least=0.2, most=0.7)
    bar_mass: float = bounded(0.5, above=0.0)
    gap_width: float = bounded(0.2, least=2.5 * RADIUS, most=0.7)
    max_force: float = bounded(5.0, above=0.0)
    goal_radius: float = bounded(0.1, above=0.0, most=0.5)
    goal_angle: float = bounded(0.3, above=0.0, most=1.5)
    turn_factor: float = bounded(0.3, least=0.0)

    gap: sw.PerEnv[vec2]
    goal: sw.PerEnv[vec2]
    goal_axis: sw.PerEnv[vec2]
    progress: sw.EnvInfo[real]
    distance: sw.EnvInfo[real]
    stretch: sw.EnvInfo[real]

    horizon = 200

    @property
    def opening(self) -> float:
        """The width of the gap in episodes that start now."""
        return self.gap_width + (1 - self.difficulty) * (self.bar_length + 0.2 - self.gap_width)

    def world(self) -> sw.WorldConfig:
        half = self.bar_length / 2
        bar = sw.Body(shapes=[sw.Capsule(length=self.bar_length, radius=BAR)], mass=self.bar_mass)
        agent = sw.Holonomic(control="servo", max_speed=0.8, max_force=self.max_force)
        ends = [sw.Anchor(body=0, at=(x, 0.0)) for x in (-half, half)]
        joints = [sw.Revolute(a=sw.Anchor(agent=i), b=end) for i, end in enumerate(ends)]
        walls = [sw.Box(size=(2.0, 2 * WALL))] * 2
        return self.arena(agent, bodies=[bar], obstacles=walls, joints=joints)

    def draw(self, canvas: Any, state: Any) -> None:
        outline = sw.Capsule(length=self.bar_length, radius=RADIUS)
        canvas.shapes([outline], state.goal, math.atan2(*state.goal_axis[::-1]))
        canvas.goals("goal", 0.0)

    def spot(self, e: int, draw: int) -> vec2:
        """A random centre above the wall, about which the bar and its agents have room to turn."""
        unit, reach = d.uniform2(self, e, 0, draw), 0.5 * self.bar_length + 1.5 * RADIUS
        x = (2.0 * unit[0] - 1.0) * (1.0 - reach)
        return vec2(x, WALL + reach + unit[1] * (1.0 - WALL - 2.0 * reach))

    def reset_env(self, e: int) -> None:
        x = d.uniform(self, e, 0, 1, -0.5, 0.5)
        self.gap[e] = vec2(x, self.opening)
        for m in range(2):
            side = 2 * m - 1
            half = 0.5 * (1.0 - side * x - 0.5 * self.opening)
            self.obstacle_pos[e, m] = vec2(side * (1.0 - half), 0.0)
            self.obstacle_core[e, m] = vec2(half, WALL)
        self.body_pos[e, 0] = -self.spot(e, 2)
        self.body_angle[e, 0] = d.uniform(self, e, 0, 3, -math.pi, math.pi)
        self.goal[e] = self.spot(e, 4)
        self.goal_axis[e] = d.direction(d.uniform(self, e, 0, 5, 0.0, math.pi))

    def reset(self, e: int, i: int) -> None:
        along = (i - 0.5) * self.bar_length
        self.pos[e, i] = self.body_pos[e, 0] + d.direction(self.body_angle[e, 0]) * along

    def axis(self, e: int) -> vec2:
        return (self.pos[e, 1] - self.pos[e, 0]) / self.bar_length

    def through(self, e: int) -> real:
        """How far through the gap the pair is, from 0 to 1."""
        return d.clamp(min(self.pos[e, 0].y, self.pos[e, 1].y) / CLEAR, 0.0, 1.0)

    def potential(self, e: int) -> real:
        centre, gap, axis = self.body_pos[e, 0], self.gap[e], self.axis(e)
        door, through = vec2(gap[0], max(centre[1], 0.0)), self.through(e)
        by_door = d.norm(door - centre) + d.norm(self.goal[e] - door)
        path = wp.lerp(by_door, d.norm(self.goal[e] - centre), through)
        misalignment = wp.lerp(abs(axis[0]), abs(d.cross(axis, self.goal_axis[e])), through)
        return path + self.turn_factor * (misalignment + 2.0 * (1.0 - through))

    def update_env(self, e: int) -> None:
        self.progress[e] = d.progress(self.potential, e)
        self.distance[e] = d.norm(self.goal[e] - self.body_pos[e, 0])
        self.stretch[e] = d.norm(self.axis(e)) - 1.0

    def success(self, e: int) -> bool:
        aligned = abs(d.cross(self.axis(e), self.goal_axis[e])) < wp.sin(self.goal_angle)
        return aligned and self.distance[e] < self.goal_radius

    def dense_reward(self, e: int, i: int) -> real:
        return self.progress[e]

    def twice(self, e: int, other: vec2) -> vec2:
        """The cosine and sine of twice the bar's angle from a direction."""
        c, s = wp.dot(other, self.axis(e)), d.cross(other, self.axis(e))
        return vec2(c * c - s * s, 2.0 * c * s)

    def observe(self, e: int, i: int) -> Any:
        p, gap = self.pos[e, i], self.gap[e]
        return {
            "pos": p,
            "vel": self.vel[e, i],
            "to_other": self.pos[e, 1 - i] - p,
            "other_vel": self.vel[e, 1 - i],
            "to_gap": vec2(gap[0], 0.0) - p,
            "gap_width": gap[1],
            "to_goal": self.goal[e] - self.body_pos[e, 0],
            "from_upright": self.twice(e, vec2(0.0, 1.0)),
            "from_goal_axis": self.twice(e, self.goal_axis[e]),
            "through": self.through(e),
        }
