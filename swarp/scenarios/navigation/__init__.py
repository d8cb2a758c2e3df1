"""Each agent drives to its own goal."""

import math
from typing import Any, Literal

from swarp import (
    AgentInfo,
    Bicycle,
    Circle,
    DifferentialDrive,
    EnvInfo,
    Holonomic,
    Lidar,
    PerAgent,
    Scenario,
    WorldConfig,
    bounded,
    occupancy,
    real,
    vec2,
)
from swarp.device import (
    apart,
    clear_of_shapes,
    clearance,
    direction,
    neighbour_gap,
    norm,
    ramp,
    sample,
    to_neighbour,
    uniform,
    unrolled,
)


class Navigation(Scenario):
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
    lidar: Lidar | None = None
    search: Literal["auto", "all_pairs", "grid"] = "auto"
    shared_reward: bool = False
    substeps: int = 1
    dt: float = 0.05
    half_extent: float | None = bounded(None, above=0.0)
    agent_radius: float = bounded(0.05, above=0.0)
    obstacle_radius: float = bounded(0.1, above=0.0)
    goal_radius: float = bounded(0.05, above=0.0)
    max_speed: float = bounded(1.0, above=0.0)
    margin: float = bounded(0.05, above=0.0)
    crowding_penalty: float = bounded(0.02, least=0.0)
    success_bonus: float = 1.0

    goal: PerAgent[vec2]
    distance: AgentInfo[real]
    progress: AgentInfo[real]
    crowding: AgentInfo[real]
    collisions: AgentInfo[int]
    _team_reward: EnvInfo[real]

    @property
    def extent(self) -> float:
        """The arena's half extent."""
        return self.half_extent or math.sqrt(max(self.n_agents + self.n_obstacles / 2, 4) / 4)

    @property
    def horizon(self) -> int:
        return math.ceil(5 * self.extent / (self.max_speed * self.dt) - 1e-9)

    def check(self) -> None:
        if self.control != "velocity" and self.dynamics != "holonomic":
            raise ValueError(f"control={self.control!r} needs dynamics='holonomic'")
        r, lane = self.agent_radius, 1.5 * self.agent_radius
        obstacles = self.n_obstacles, self.obstacle_radius + lane
        discs = (self.n_agents, 1.25 * r), (1, self.goal_radius), obstacles
        room = self.extent - (self.obstacle_radius + 2 * lane if self.n_obstacles else r)
        if occupancy(room, *discs) > 0.3:
            raise ValueError(
                f"n_agents={self.n_agents} of agent_radius={r}, with "
                f"goal_radius={self.goal_radius} and n_obstacles={self.n_obstacles} of "
                f"obstacle_radius={self.obstacle_radius}, do not fit half_extent={self.extent}"
            )

    def world(self) -> WorldConfig:
        models = {
            "holonomic": Holonomic(control=self.control),
            "differential": DifferentialDrive(),
            "bicycle": Bicycle(),
        }
        agent = models[self.dynamics].replace(radius=self.agent_radius, max_speed=self.max_speed)
        return WorldConfig(
            agents=[agent] * self.n_agents,
            obstacles=[Circle(radius=self.obstacle_radius)] * self.n_obstacles,
            half_extent=self.extent,
            dt=self.dt,
            substeps=self.substeps,
            n_neighbours=self.n_neighbours,
            search=self.search,
        )

    def draw(self, canvas: Any, state: Any) -> None:
        canvas.goals("goal", self.goal_radius)

    def reset_env(self, e: int) -> None:
        # An agent fits between any two obstacles, and between each and the walls.
        room = vec2(self.extent - self.obstacle_radius - 3.0 * self.agent_radius)
        for m in range(self.n_obstacles):
            self.obstacle_pos[e, m] = sample(self, e, m, 2, room, self.obstacle_is_free)

    def obstacle_is_free(self, e: int, m: int, p: vec2) -> bool:
        return apart(
            self.obstacle_pos, e, m, p, 2.0 * self.obstacle_radius + 3.0 * self.agent_radius
        )

    def reset(self, e: int, i: int) -> None:
        super().reset(e, i)
        if self.dynamics != "holonomic":
            self.heading[e, i] = uniform(self, e, i, 3, -math.pi, math.pi)
        self.goal[e, i] = sample(
            self, e, i, 1, vec2(self.extent - self.radius[e, i]), self.goal_is_free
        )

    def goal_is_free(self, e: int, i: int, p: vec2) -> bool:
        room = 1.5 * self.radius[e, i]
        away = norm(p - self.pos[e, i]) >= 2.0 * self.goal_radius
        return (
            away
            and apart(self.goal, e, i, p, room, self.radius)
            and clear_of_shapes(self, e, p, room)
        )

    def to_goal(self, e: int, i: int) -> real:
        return norm(self.goal[e, i] - self.pos[e, i])

    def gap(self, e: int, i: int, k: int) -> real:
        """The gap to neighbour `k` or, past the last, to the nearest obstacle or wall."""
        if k == self.n_neighbours:
            _normal, distance = clearance(self, e, self.pos[e, i])
            return distance - self.radius[e, i]
        return neighbour_gap(self, e, i, k)

    def update(self, e: int, i: int) -> None:
        distance = self.to_goal(e, i)
        self.distance[e, i] = distance
        self.progress[e, i] = self.before.to_goal(e, i) - distance
        crowding, collisions = 0.0, 0
        for k in unrolled(self.n_neighbours + 1):
            gap = self.gap(e, i, k)
            crowding += ramp(gap, self.margin)
            collisions += int(gap < 0.1 * self.radius[e, i])
        self.crowding[e, i] = crowding
        self.collisions[e, i] = collisions

    def own_reward(self, e: int, i: int) -> real:
        return self.progress[e, i] - self.crowding_penalty * self.crowding[e, i]

    def update_env(self, e: int) -> None:
        if self.shared_reward:
            total = sum(self.own_reward(e, i) for i in range(self.n_agents))
            self._team_reward[e] = total / real(self.n_agents)

    def success(self, e: int) -> bool:
        return all(self.distance[e, i] < self.goal_radius for i in range(self.n_agents))

    def reward(self, e: int, i: int) -> real:
        shaped = self._team_reward[e] if self.shared_reward else self.own_reward(e, i)
        return shaped + self.success_bonus * real(self.succeeded[e])

    def surroundings(self, e: int, i: int) -> Any:
        normal, distance = clearance(self, e, self.pos[e, i])
        return [normal, distance - self.radius[e, i]]

    def observe(self, e: int, i: int) -> Any:
        return [
            self.pos[e, i],
            self.vel[e, i],
            self.goal[e, i] - self.pos[e, i],
            [
                to_neighbour(self, e, i, k, field)
                for k in range(self.n_neighbours)
                for field in (self.pos, self.vel)
            ],
            self.surroundings(e, i) if self.n_obstacles else [],
            direction(self.heading[e, i]) if self.dynamics != "holonomic" else [],
            self.lidar.scan(e, i) if self.lidar else [],
        ]
