"""Each agent drives to its own goal."""

import math
from typing import Any, Literal

import swarp as sw
from swarp import bounded, real, vec2
from swarp import device as d


class Navigation(sw.Arena):
    """Each agent drives to its own goal in a walled arena, without crowding the others.

    Start: obstacles, then each agent and its goal, uniform over the space left by those before. No
    agent starts within two goal radii of its goal. The arena has 1 m² an agent.

    Observation, 6 + 4 * n_neighbours numbers: position (2), velocity (2), offset to the goal (2),
    then each nearest neighbour's relative position and velocity (4; zeros if there is none).
    Then come, where they apply: the outward normal and gap of the nearest obstacle or wall (3),
    the heading as a unit vector (2) for `dynamics` that have one, and the `lidar`'s distances.

    Action: that of `dynamics`. A holonomic agent takes a velocity, or a force if
    `control="force"`.

    Reward: `progress` toward the goal in metres, minus `crowding_penalty` * `crowding`, plus
    `success_bonus` on success. `crowding` sums a ramp, 0 at a gap of `margin` and 1 at contact,
    over the nearest neighbours and the nearest obstacle or wall. `shared_reward` gives each agent
    the team's mean.

    Ending: success, when every agent is within `goal_radius` of its goal.

    Info: `distance` to the goal, `progress`, `crowding`, and `collisions`, which counts those
    gaps that are under a tenth of a radius.
    """

    n_neighbours: int = bounded(3, least=1, most=64)
    n_obstacles: int = bounded(0, least=0, most=1000)
    dynamics: Literal["holonomic", "differential", "bicycle"] = "holonomic"
    control: Literal["velocity", "force"] = "velocity"
    lidar: sw.Lidar | None = None
    search: Literal["auto", "all_pairs", "grid"] = "auto"
    shared_reward: bool = False
    substeps: int = 1
    dt: float = 0.05
    agent_radius: float = bounded(0.05, above=0.0)
    obstacle_radius: float = bounded(0.1, above=0.0)
    goal_radius: float = bounded(0.05, above=0.0)
    max_speed: float = bounded(1.0, above=0.0)
    margin: float = bounded(0.05, above=0.0)
    crowding_penalty: float = bounded(0.02, least=0.0)

    goal: sw.PerAgent[vec2]
    distance: sw.AgentInfo[real]
    progress: sw.AgentInfo[real]
    crowding: sw.AgentInfo[real]
    collisions: sw.AgentInfo[int]
    _team_reward: sw.EnvInfo[real]

    @property
    def extent(self) -> float:
        return self.half_extent or math.sqrt(max(self.n_agents + self.n_obstacles / 2, 4) / 4)

    @property
    def horizon(self) -> int:
        return math.ceil(5 * self.extent / (self.max_speed * self.dt) - 1e-9)

    def check(self) -> None:
        direct = self.control == "velocity" or self.dynamics == "holonomic"
        self.require(direct, "{control} needs dynamics='holonomic'")
        r, lane = self.agent_radius, 1.5 * self.agent_radius
        obstacles = self.n_obstacles, self.obstacle_radius + lane
        discs = (self.n_agents, 1.25 * r), (1, self.goal_radius), obstacles
        border = self.obstacle_radius + 2 * lane if self.n_obstacles else r
        what = "{n_agents} of {agent_radius}, {goal_radius} and {n_obstacles} of {obstacle_radius}"
        self.require_room(what, *discs, border=border)

    def world(self) -> sw.WorldConfig:
        models = {
            "holonomic": sw.Holonomic(control=self.control),
            "differential": sw.DifferentialDrive(),
            "bicycle": sw.Bicycle(),
        }
        agent = models[self.dynamics].replace(radius=self.agent_radius, max_speed=self.max_speed)
        obstacles = [sw.Circle(radius=self.obstacle_radius)] * self.n_obstacles
        return self.arena(agent, obstacles=obstacles)

    def reset_env(self, e: int) -> None:
        if self.n_obstacles:  # an agent fits between any two, and between each and the walls
            r, lane = self.obstacle_radius, 3.0 * self.agent_radius
            d.scatter(self, e, self.obstacle_pos, self.extent - r - lane, 2.0 * r + lane, draw=2)

    def reset(self, e: int, i: int) -> None:
        super().reset(e, i)
        if self.dynamics != "holonomic":
            self.heading[e, i] = d.uniform(self, e, i, 3, -math.pi, math.pi)
        room = self.extent - self.radius[e, i]
        self.goal[e, i] = d.sample(self, e, i, 1, room, self.goal_is_free)

    def goal_is_free(self, e: int, i: int, p: vec2) -> bool:
        room, away = 1.5 * self.radius[e, i], d.norm(p - self.pos[e, i]) >= 2.0 * self.goal_radius
        spaced = away and d.apart(self.goal, e, i, p, room, self.radius)
        return spaced and d.clear_of_shapes(self, e, p, room)

    def to_goal(self, e: int, i: int) -> real:
        return d.norm(self.goal[e, i] - self.pos[e, i])

    def surroundings(self, e: int, i: int) -> Any:
        normal, distance = d.clearance(self, e, self.pos[e, i])
        return {"normal": normal, "gap": distance - self.radius[e, i]}

    def update(self, e: int, i: int) -> None:
        self.distance[e, i] = self.to_goal(e, i)
        self.progress[e, i] = d.progress(self.to_goal, e, i)
        gaps = [d.neighbour_gap(self, e, i, k) for k in range(self.n_neighbours)]
        gaps.append(self.surroundings(e, i)["gap"])
        self.crowding[e, i] = sum(d.ramp(gap, self.margin) for gap in gaps)
        self.collisions[e, i] = sum(gap < 0.1 * self.radius[e, i] for gap in gaps)

    def own_reward(self, e: int, i: int) -> real:
        return self.progress[e, i] - self.crowding_penalty * self.crowding[e, i]

    def update_env(self, e: int) -> None:
        if self.shared_reward:
            total = sum(self.own_reward(e, i) for i in range(self.n_agents))
            self._team_reward[e] = total / self.n_agents

    def success(self, e: int) -> bool:
        return all(self.distance[e, i] < self.goal_radius for i in range(self.n_agents))

    def dense_reward(self, e: int, i: int) -> real:
        return self._team_reward[e] if self.shared_reward else self.own_reward(e, i)

    def observe(self, e: int, i: int) -> Any:
        return {
            "pos": self.pos[e, i],
            "vel": self.vel[e, i],
            "to_goal": self.goal[e, i] - self.pos[e, i],
            "neighbours": d.neighbours(self, e, i, self.pos, self.vel),
            "surroundings": self.surroundings(e, i) if self.n_obstacles else [],
            "heading": d.direction(self.heading[e, i]) if self.dynamics != "holonomic" else [],
            "lidar": self.lidar.scan(e, i) if self.lidar else [],
        }
