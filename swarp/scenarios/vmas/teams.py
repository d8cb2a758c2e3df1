"""VMAS's tasks for a team of discs that goes to places."""

import math
from typing import Any

import swarp as sw
from swarp import bounded, only, real, vec2
from swarp import device as d
from swarp.scenarios._particles import MOST
from swarp.scenarios.vmas.base import Vmas


class Navigation(Vmas):
    """Each agent goes to its own goal, and sees the others by lidar.

    Observation: position, velocity, the offset from its goal (or from all), and with `collisions`
    how far short of `lidar_range` each of 12 rays ends.

    Reward: its progress to its goal (with `shared_rew`, the team's), -1 for each agent at a gap of
    0.005 or less, and 0.01 while all are within 0.05 of their goals. VMAS skips the collision
    unless the two overlap in some env of its batch; here it always counts.

    Ending: all are within `agent_radius` of their goals.
    """

    n_agents: int = bounded(3, least=1, most=MOST)
    collisions: bool = True
    agents_with_same_goal: int = only(1)
    split_goals: bool = only(False)
    observe_all_goals: bool = False
    shared_rew: bool = False
    lidar_range: float = bounded(0.35, above=0.0)
    agent_radius: float = bounded(0.1, above=0.0, most=0.5)

    goal: sw.PerAgent[vec2]
    pos_rew: sw.AgentInfo[real]
    final_rew: sw.AgentInfo[real]
    agent_collisions: sw.AgentInfo[real]
    _distance: sw.AgentInfo[real]
    _progress: sw.AgentInfo[real]

    def world(self) -> sw.WorldConfig:
        agents = [self.disc(self.agent_radius, solid=self.collisions)] * self.n_agents
        return self.stage(agents, substeps=2)

    def reset_env(self, e: int) -> None:
        d.scatter(self, e, self.pos, 1.0, 2.0 * self.agent_radius + 0.05)
        for i in range(self.n_agents):
            self.goal[e, i] = d.sample(self, e, i, 1.0, self.goal_fits)

    def goal_fits(self, e: int, i: int, p: vec2) -> bool:
        spacing = 2.0 * self.agent_radius + 0.05
        clear = d.apart(self.pos, e, self.n_agents, p, spacing)
        return clear and d.apart(self.goal, e, i, p, spacing)

    def to_goal(self, e: int, i: int) -> real:
        return d.norm(self.pos[e, i] - self.goal[e, i])

    def update(self, e: int, i: int) -> None:
        self._distance[e, i] = self.to_goal(e, i)
        self._progress[e, i] = d.progress(self.to_goal, e, i)

    def all_within(self, e: int, distance: real) -> bool:
        return all(self._distance[e, i] < distance for i in range(self.n_agents))

    def terminated(self, e: int, success: bool) -> bool:
        return self.all_within(e, self.agent_radius)

    def reward(self, e: int, i: int) -> real:
        team = sum(self._progress[e, j] for j in range(self.n_agents))
        self.pos_rew[e, i] = gain = team if self.shared_rew else self._progress[e, i]
        self.final_rew[e, i] = bonus = 0.01 * self.all_within(e, 0.05)
        self.agent_collisions[e, i] = cost = -self.grazing(e, i) if self.collisions else 0
        return gain + bonus + cost

    def observe(self, e: int, i: int) -> Any:
        goals = range(self.n_agents) if self.observe_all_goals else [i]
        seen = self.own(e, i) | {"from_goal": [self.pos[e, i] - self.goal[e, j] for j in goals]}
        if not self.collisions:
            return seen
        readings = self.lidar(e, i, self.pos, self.agent_radius, 12)
        return seen | {"lidar": [self.lidar_range - each for each in readings]}


class Dispersion(Vmas):
    """Agents that all start at the centre, and pass through each other, spread out to eat foods.

    Observation: position, velocity, and for each food the offset to it and whether it is eaten.

    Reward: 1 for each food eaten in the step. Without `share_reward`, the agents on a food split
    it. With `penalise_by_time`, a reward of 0 becomes -0.01.

    Ending: all are eaten.
    """

    n_agents: int = bounded(4, least=1, most=MOST)
    n_food: int = bounded(4, least=1, most=MOST)
    share_reward: bool = True
    food_radius: float = bounded(0.02, above=0.0)
    penalise_by_time: bool = False

    food: sw.PerEnv[vec2] = sw.sized("n_food")
    eaten: sw.PerEnv[int] = sw.sized("n_food")
    _eaters: sw.EnvInfo[int] = sw.sized("n_food")  # on a food that was still there

    def world(self) -> sw.WorldConfig:
        return self.stage([self.disc(0.035, solid=False)] * self.n_agents, bounds=1.0)

    def draw(self, canvas: Any, state: Any) -> None:
        for at in state.food[state.eaten == 0]:
            canvas.circle(at, self.food_radius, "goal", 1.0)

    def reset_env(self, e: int) -> None:
        for k in range(self.n_food):
            self.food[e, k] = d.uniform_box(self, e, 1.0)

    def is_on(self, e: int, i: int, k: int) -> bool:
        return d.norm(self.food[e, k] - self.pos[e, i]) < 0.035 + self.food_radius

    def update_env(self, e: int) -> None:
        for k in range(self.n_food):
            eaters, gone = sum(self.is_on(e, i, k) for i in range(self.n_agents)), self.eaten[e, k]
            self._eaters[e, k] = eaters * (1 - gone)
            self.eaten[e, k] = max(gone, min(eaters, 1))

    def terminated(self, e: int, success: bool) -> bool:
        return sum(self.eaten[e, k] for k in range(self.n_food)) == self.n_food

    def share(self, e: int, i: int, k: int) -> real:
        eaters = self._eaters[e, k]
        return (eaters > 0) * (1.0 if self.share_reward else self.is_on(e, i, k) / max(eaters, 1))

    def reward(self, e: int, i: int) -> real:
        meal = sum(self.share(e, i, k) for k in range(self.n_food))
        return -0.01 if self.penalise_by_time and meal == 0.0 else meal

    def observe(self, e: int, i: int) -> Any:
        foods = [(self.food[e, k] - self.pos[e, i], self.eaten[e, k]) for k in range(self.n_food)]
        return self.own(e, i) | {"foods": foods}


class Dropout(Vmas):
    """One agent of the team must reach a goal, and every agent's effort costs them all.

    Observation: position, velocity, the offset to the goal, and whether it is reached.

    Reward, for all: 1 when an agent first comes within 0.08 of the goal, which ends the episode.
    They pay `energy_coeff` times the sum of their forces' sizes over √2.
    """

    n_agents: int = bounded(4, least=1, most=MOST)
    energy_coeff: float = 0.02
    start_same_point: bool = False

    goal: sw.PerEnv[vec2]
    reached: sw.PerEnv[int]
    pos_rew: sw.AgentInfo[real]
    energy_rew: sw.AgentInfo[real]

    def world(self) -> sw.WorldConfig:
        return self.stage([self.disc(solid=False)] * self.n_agents)

    def reset_env(self, e: int) -> None:
        if not self.start_same_point:
            d.scatter(self, e, self.pos, 1.0, 0.09)
        self.goal[e] = d.sample(self, e, 0, 1.0, self.goal_fits)

    def goal_fits(self, e: int, i: int, p: vec2) -> bool:
        return d.apart(self.pos, e, self.n_agents, p, 0.09)

    def anyone_there(self, e: int) -> bool:
        return any(d.norm(self.goal[e] - self.pos[e, i]) < 0.08 for i in range(self.n_agents))

    def update_env(self, e: int) -> None:
        self.reached[e] = max(self.reached[e], self.anyone_there(e))

    def terminated(self, e: int, success: bool) -> bool:
        return self.anyone_there(e)

    def reward(self, e: int, i: int) -> real:
        effort = sum(d.norm(self.command[e, j]) for j in range(self.n_agents)) / math.sqrt(2.0)
        self.pos_rew[e, i] = found = self.reached[e] - self.before.reached[e]
        self.energy_rew[e, i] = cost = -self.energy_coeff * effort
        return found + cost

    def observe(self, e: int, i: int) -> Any:
        goal = {"to_goal": self.goal[e] - self.pos[e, i], "reached": self.reached[e]}
        return self.own(e, i) | goal


class Discovery(Vmas):
    """Agents find targets by lidar. One that enough of them are near is covered, and moves on.

    Observation: position, velocity, and 15 rays that see the targets.

    Reward: for each covered target, 1 for each agent near it. With `shared_reward` everyone gets
    half the team's sum.
    """

    n_agents: int = bounded(5, least=1, most=32)
    n_targets: int = bounded(7, least=1, most=32)
    lidar_range: float = bounded(0.35, above=0.0)
    covering_range: float = bounded(0.25, above=0.0)
    agents_per_target: int = bounded(2, least=1)
    targets_respawn: bool = only(True)
    shared_reward: bool = True

    covering_reward: sw.AgentInfo[real]
    collision_rew: sw.AgentInfo[real]
    targets_covered: sw.AgentInfo[int]

    def world(self) -> sw.WorldConfig:
        physics = {"bounds": 1.0, "substeps": 2, "law": {"stiffness": 500.0}}
        targets = [sw.Circle(radius=0.05)] * self.n_targets
        return self.stage([self.disc()] * self.n_agents, obstacles=targets, **physics)

    def draw(self, canvas: Any, state: Any) -> None:
        for at in state.obstacle_pos:
            canvas.circle(at, self.covering_range, "goal", 0.05)

    def reset_env(self, e: int) -> None:
        d.scatter(self, e, self.obstacle_pos, 1.0, 0.2)

    def start_is_free(self, e: int, i: int, p: vec2) -> bool:
        return d.apart(self.obstacle_pos, e, self.n_targets, p, 0.2) and d.apart(
            self.pos, e, i, p, 0.2
        )

    def reset(self, e: int, i: int) -> None:
        self.pos[e, i] = d.sample(self, e, i, 1.0, self.start_is_free)

    def is_near(self, e: int, i: int, k: int) -> bool:
        offset = self.before.obstacle_pos[e, k] - self.pos[e, i]
        return offset @ offset < self.covering_range * self.covering_range

    def coverers(self, e: int, k: int) -> int:
        """How many agents are near a target, if they are enough to cover it."""
        near = sum(self.is_near(e, i, k) for i in range(self.n_agents))
        return near * (near >= self.agents_per_target)

    def free_draw(self, e: int, k: int, others: Any) -> int:
        """The first of target `k`'s random points that is clear of the agents and the `others`."""
        for draw in range(1000):
            p = d.uniform_box(self, e, 1.0, i=k, draw=draw)
            clear = all([d.norm(p - other) >= 0.2 for other in others])  # noqa: C419
            if clear and d.apart(self.pos, e, self.n_agents, p, 0.2):
                return draw
        return -1

    def update_env(self, e: int) -> None:
        targets = [self.obstacle_pos[e, k] for k in range(self.n_targets)]
        for k in d.unrolled(self.n_targets):
            if self.coverers(e, k) > 0:
                draw = self.free_draw(e, k, targets[:k] + targets[k + 1 :])
                assert draw >= 0, "there is no room for a target"
                self.obstacle_pos[e, k] = targets[k] = d.uniform_box(self, e, 1.0, i=k, draw=draw)

    def reward(self, e: int, i: int) -> real:
        counts = [self.coverers(e, k) for k in range(self.n_targets)]
        own = sum([count > 0 and self.is_near(e, i, k) for k, count in enumerate(counts)])
        self.targets_covered[e, i] = sum([count > 0 for count in counts])
        self.covering_reward[e, i] = paid = 0.5 * sum(counts) if self.shared_reward else own
        return paid

    def observe(self, e: int, i: int) -> Any:
        return self.own(e, i) | {"lidar": self.lidar(e, i, self.obstacle_pos, 0.05, 15)}
