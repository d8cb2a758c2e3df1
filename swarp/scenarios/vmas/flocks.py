"""VMAS's tasks of moving together."""

import math
from typing import Any, ClassVar

import swarp as sw
from swarp import bounded, only, real, vec2
from swarp import device as d
from swarp.scenarios.vmas.base import Tracker, Vmas


class Flocking(Vmas):
    """Agents keep close to each other and to a scripted leader, among obstacles.

    Observation: position, velocity, the offset from the leader, and 12 rays that see the obstacles.

    Reward: the fall in the mean of (distance - 0.1)² over the others and the leader, and
    `collision_reward` for each of them at a gap of 0.005 or less.
    """

    lidar_range: ClassVar[float] = 0.2

    n_agents: int = bounded(4, least=1, most=32)
    n_obstacles: int = bounded(5, least=1, most=32)
    collision_reward: float = -0.1

    agent_collision_rew: sw.AgentInfo[real]
    agent_distance_rew: sw.AgentInfo[real]

    def world(self) -> sw.WorldConfig:
        leader = sw.Group(name="leader", size=1, scripted=1)
        return self.stage(
            [self.disc()] * (self.n_agents + 1),
            groups=[sw.Group(name="agents", size=self.n_agents), leader],
            obstacles=[sw.Circle(radius=0.1)] * self.n_obstacles,
            substeps=5,
            law={"stiffness": 400.0},
        )

    def obstacle_fits(self, e: int, m: int, p: vec2) -> bool:
        clear = d.norm(p - self.pos[e, self.n_agents]) >= 0.15
        return clear and d.apart(self.obstacle_pos, e, m, p, 0.15)

    def start_is_free(self, e: int, i: int, p: vec2) -> bool:
        return self.obstacle_fits(e, self.n_obstacles, p) and d.apart(self.pos, e, i, p, 0.15)

    def reset_env(self, e: int) -> None:
        self.pos[e, self.n_agents] = vec2(0.0, -1.0)
        for m in range(self.n_obstacles):
            self.obstacle_pos[e, m] = d.sample(self, e, m, 1.0, self.obstacle_fits)
        for i in range(self.n_agents):
            self.pos[e, i] = d.sample(self, e, i, 1.0, self.start_is_free)

    def script(self, e: int, i: int) -> vec2:
        return d.direction(self.steps[e] / 30.0)

    def scatter(self, e: int, i: int) -> real:
        misses = [(self.apart(e, i, j) - 0.1) ** 2 * (j != i) for j in range(self.n_agents + 1)]
        return sum(misses) / self.n_agents

    def reward_agents(self, e: int, i: int) -> real:
        self.agent_collision_rew[e, i] = cost = self.collision_reward * self.grazing(e, i)
        self.agent_distance_rew[e, i] = gain = d.progress(self.scatter, e, i)
        return cost + gain

    def observe_agents(self, e: int, i: int) -> Any:
        return self.own(e, i) | {
            "from_leader": self.pos[e, i] - self.pos[e, self.n_agents],
            "lidar": self.lidar(e, i, self.obstacle_pos, 0.1, 12),
        }


class Blown(Tracker):
    """One of two agents in a wind that accelerates it along -y by up to `gust`."""

    gust: float = 0.0

    def control_step(self, e: int, i: int, u: vec2) -> vec2:
        return super().control_step(e, i, u) - vec2(0.0, wind_felt(self, e, i) * self.mass[e, i])


def wind_felt(self: Any, e: int, i: int) -> real:
    """Agent 0 is sheltered as far as agent 1 is upwind of it, once the first step is over."""
    offset = self.pos[e, 0] - self.pos[e, 1]
    sheltered = i == 0 and self.steps[e] > 0
    return self.gust[e, i] * (min(1.0 + offset[1] / d.norm(offset), 1.0) if sheltered else 1.0)


class WindFlocking(Vmas):
    """Two agents fly into a wind at a set speed and distance, and one can shelter the other.

    Action: a velocity. Observation: its velocity, and how the other's position and velocity differ.

    Reward, for both: the fall in how far they are from 1 apart, the mean fall in how far their
    velocities are from (0, `desired_vel`), and from the fifth step the mean fall in the wind felt.
    Each has its factor. BenchMARL's `wind` is 0.
    """

    n_agents: int = only(2)
    horizon: int = only(100)
    dist_shaping_factor: float = 1.0
    vel_shaping_factor: float = 1.0
    wind_shaping_factor: float = 1.0
    rot_shaping_factor: float = only(0)
    pos_shaping_factor: float = only(0)
    energy_shaping_factor: float = only(0)
    wind: float = bounded(0.0, least=0.0)
    cover_angle_tolerance: float = only(1)
    observe_rel_pos: bool = True
    observe_rel_vel: bool = True
    observe_pos: bool = False
    desired_vel: float = 0.4

    dist_rew: sw.AgentInfo[real]
    rot_rew: sw.AgentInfo[real]
    pos_rew: sw.AgentInfo[real]
    agent_wind_rew: sw.AgentInfo[real]
    agent_vel_rew: sw.AgentInfo[real]
    agent_energy_rew: sw.AgentInfo[real]
    delta_vel_to_goal: sw.AgentInfo[real]

    def world(self) -> sw.WorldConfig:
        limits = {"max_force": 100.0, "axis_speed": 0.5, "ground_friction": 0.1}
        model = Blown(proportional=1.5, integral_time=0.6, gust=self.wind, **limits)
        return self.stage([model, model.replace(radius=0.03)], half_extent=3.0)

    def reset_env(self, e: int) -> None:
        offset = d.direction(d.uniform(self, e, low=-math.pi / 8, high=math.pi / 8)) * 0.5
        self.pos[e, 0] = offset * self.coin(e)
        self.pos[e, 1] = -self.pos[e, 0]

    def stretch(self, e: int) -> real:
        return abs(self.apart(e, 0, 1) - 1.0)

    def lag(self, e: int, i: int) -> real:
        return d.norm(self.vel[e, i] - vec2(0.0, self.desired_vel))

    def exposure(self, e: int, i: int) -> real:
        return wind_felt(self, e, i)

    def update(self, e: int, i: int) -> None:
        shelter = self.wind_shaping_factor * d.progress(self.exposure, e, i)
        self.agent_wind_rew[e, i] = shelter * (self.steps[e] >= 5)
        self.agent_vel_rew[e, i] = self.vel_shaping_factor * d.progress(self.lag, e, i)
        self.delta_vel_to_goal[e, i] = self.lag(e, i)

    def reward(self, e: int, i: int) -> real:
        self.dist_rew[e, i] = gain = self.dist_shaping_factor * d.progress(self.stretch, e)
        return gain + d.mean(self.agent_vel_rew, e) + d.mean(self.agent_wind_rew, e)

    def observe(self, e: int, i: int) -> Any:
        seen = ({"pos": self.pos[e, i]} if self.observe_pos else {}) | {"vel": self.vel[e, i]}
        if self.observe_rel_pos:
            seen = seen | {"to_other": self.pos[e, 1 - i] - self.pos[e, i]}
        if self.observe_rel_vel:
            seen = seen | {"relative_vel": self.vel[e, 1 - i] - self.vel[e, i]}
        return seen
