"""A team pushes a heavy round package to a goal."""

import math
from typing import Any

import swarp as sw
from swarp import bounded, real, vec2
from swarp import device as d

RADIUS = 0.05
GRAVITY = 9.81


class Transport(sw.Arena):
    """Agents push a round package, too heavy for one of them to move well, to a goal.

    By default the table's friction takes 3.9 N of one agent's 5, and drag takes the rest at a
    crawl. The default `max_steps` grows as the team's force shrinks.

    Start: the package is uniform over the square that leaves two agents' width to the walls. The
    goal is uniform over the part of it that is half its side or more from the package. Each agent
    is uniform over the free space.

    Observation, 15 + 2 * n_neighbours numbers, along the world's axes: position (2), velocity (2),
    the direction (2) and gap (1) to the package, its velocity (2), its direction (2) and distance
    (1) to the goal, the cosine and sine of the angle from the second direction to the first (2),
    and the distance to the spot behind the package (1). Then comes each nearest neighbour's
    relative position (2; zeros if there is none).

    Action: a velocity, which the agent tracks with a force of at most `max_force`.

    Reward: the package's `progress` toward the goal in metres, plus `approach_factor` *
    `approach`, plus `success_bonus` on success. `approach` is the agent's own progress toward the
    spot where it would touch the package opposite the goal.

    Ending: success, when the package's centre is within `goal_radius` of the goal.

    Info: the package's `distance` to the goal, `progress` and `approach`.
    """

    n_neighbours: int = bounded(2, least=1, most=64)
    substeps: int = 1
    dt: float = 0.05
    package_radius: float = bounded(0.2, least=RADIUS)
    package_mass: float = bounded(5.0, above=0.0)
    package_drag: float = bounded(5.0, above=0.0)
    table_friction: float = bounded(0.08, least=0.0)
    max_force: float = bounded(5.0, above=0.0)
    goal_radius: float = bounded(0.1, above=0.0)
    approach_factor: float = bounded(0.5, least=0.0)

    goal: sw.PerEnv[vec2]
    distance: sw.EnvInfo[real]
    progress: sw.EnvInfo[real]
    approach: sw.AgentInfo[real]
    spot: sw.Summary[vec2]  # where an agent touches the package opposite the goal

    @property
    def extent(self) -> float:
        return self.half_extent or math.sqrt(max(self.n_agents + 4, 8) / 8)

    @property
    def room(self) -> float:
        """The half extent of the square in which the package and the goal start."""
        return self.extent - self.package_radius - 4 * RADIUS

    @property
    def resistance(self) -> float:
        """The table's friction on the package, in newtons."""
        return self.table_friction * self.package_mass * GRAVITY

    @property
    def horizon(self) -> int:
        force = self.n_agents * self.max_force - self.resistance
        speed = min(force / (self.package_mass * self.package_drag), 0.5)
        return round(self.extent * (5.0 + 2.5 / speed) / self.dt)

    def check(self) -> None:
        strong = self.n_agents * self.max_force > self.resistance
        load = "a package of {package_mass} against {table_friction}"
        self.require(strong, "{n_agents} of {max_force} cannot move " + load)
        start = "a package of {package_radius} away from {goal_radius}"
        self.require(
            self.room >= 1.5 * self.goal_radius, "{half_extent} leaves no room to start " + start
        )
        discs = (self.n_agents, 2.5 * RADIUS), (1, self.package_radius + 1.5 * RADIUS)
        self.require_room("{n_agents} and {package_radius}", *discs, most=0.9)

    def world(self) -> sw.WorldConfig:
        agent = sw.Holonomic(control="servo", max_force=self.max_force)
        package = sw.Body(
            shapes=[sw.Circle(radius=self.package_radius)],
            mass=self.package_mass,
            drag=self.package_drag,
            table_friction=self.table_friction,
        )
        return self.arena(agent, bodies=[package], gravity=GRAVITY)

    def draw(self, canvas: Any, state: Any) -> None:
        canvas.circle(state.goal, self.goal_radius + self.package_radius, fill=0.06, width=0.0)
        canvas.goals("goal", self.goal_radius, "goal")

    def reset_env(self, e: int) -> None:
        self.body_pos[e, 0] = d.uniform_box(self, e, self.room, draw=1)
        self.goal[e] = d.sample(self, e, 0, 2, self.room, self.goal_is_far)

    def goal_is_far(self, e: int, i: int, p: vec2) -> bool:
        return d.norm(p - self.body_pos[e, 0]) >= self.room

    def to_goal(self, e: int) -> vec2:
        return self.goal[e] - self.body_pos[e, 0]

    def summarize(self, e: int) -> None:
        ahead = self.to_goal(e)
        self.spot[e] = self.body_pos[e, 0] - ahead * (
            (self.package_radius + RADIUS) / d.norm(ahead)
        )

    def update_env(self, e: int) -> None:
        self.distance[e] = distance = d.norm(self.to_goal(e))
        self.progress[e] = d.norm(self.before.to_goal(e)) - distance

    def success(self, e: int) -> bool:
        return self.distance[e] < self.goal_radius

    def dense_reward(self, e: int, i: int) -> real:
        last = d.norm(self.before.spot[e] - self.before.pos[e, i])
        self.approach[e, i] = approach = last - d.norm(self.spot[e] - self.pos[e, i])
        return self.progress[e] + self.approach_factor * approach

    def observe(self, e: int, i: int) -> Any:
        offset, ahead = self.body_pos[e, 0] - self.pos[e, i], self.to_goal(e)
        inward, forward = offset * (1.0 / d.norm(offset)), ahead * (1.0 / d.norm(ahead))
        touching = self.package_radius + RADIUS
        return {
            "pos": self.pos[e, i],
            "vel": self.vel[e, i],
            "inward": inward,
            "gap": d.norm(offset) - touching,
            "package_vel": self.body_vel[e, 0],
            "forward": forward,
            "distance": d.norm(ahead),
            "bearing": d.to_frame(inward, forward),
            "to_spot": d.norm(offset - forward * touching),
            "neighbours": d.neighbours(self, e, i, self.pos),
        }
