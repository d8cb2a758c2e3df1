"""VMAS's tasks in which agents must let each other pass. Their actions are velocities."""

from typing import Any, ClassVar

import swarp as sw
from swarp import device as d
from swarp import only, real, vec2
from swarp.scenarios.vmas.base import Tracker, Vmas, segment

GOAL = 2.29
"""How far along an arm a goal is."""


class Corridor(Vmas):
    """All are paid the team's progress to its goals, and a bonus while all are within 0.08."""

    goal: sw.PerAgent[vec2]
    pos_rew: sw.AgentInfo[real]
    final_rew: sw.AgentInfo[real]
    agent_collision_rew: sw.AgentInfo[real]

    def corridors(self, walls: list[Any], axis_speed: float | None, **more: Any) -> sw.WorldConfig:
        limits = {"max_force": 1.1, "axis_speed": axis_speed, "ground_friction": 0.1}
        agents = [Tracker(radius=0.16, dead_zone=0.08, **limits)] * self.n_agents
        return self.stage(agents, obstacles=walls, substeps=5, law={"stiffness": 500.0}, **more)

    def draw(self, canvas: Any, state: Any) -> None:
        canvas.goals("goal", 0.08)

    def to_goal(self, e: int, i: int) -> real:
        return d.norm(self.pos[e, i] - self.goal[e, i])

    def arrived(self, e: int) -> bool:
        return all(self.to_goal(e, i) < 0.08 for i in range(self.n_agents))

    def reward(self, e: int, i: int) -> real:
        self.pos_rew[e, i] = gain = sum(
            d.progress(self.to_goal, e, j) for j in range(self.n_agents)
        )
        self.final_rew[e, i] = bonus = self.final_reward * self.arrived(e)
        return gain + bonus


class GiveWay(Corridor):
    """Two agents swap ends of a corridor that has one bay. As in VMAS, 100 steps are too few.

    Observation: position, velocity and, with `observe_rel_pos`, the offset from the other.

    Reward, for both: their summed progress, and `final_reward` while both are at their goals. Each
    env draws its own start, where VMAS draws one for the batch.
    """

    n_agents: int = only(2)
    mirror_passage: bool = False
    observe_rel_pos: bool = False
    done_on_completion: bool = False
    final_reward: float = 0.01

    energy_rew: sw.AgentInfo[real]
    obstacle_collision_rew: sw.AgentInfo[real]

    def world(self) -> sw.WorldConfig:
        walls = [segment(x, 0, 0.4, upright=True) for x in (-2.5, 2.5)]
        for side in (1, -1) if self.mirror_passage else (1,):
            walls += [segment(x, 0.2 * side, 2.3) for x in (-1.35, 1.35)]
            walls += [segment(x, 0.44 * side, 0.48, upright=True) for x in (-0.2, 0.2)]
            walls.append(segment(0, 0.68 * side, 0.4))
        if not self.mirror_passage:
            walls.append(segment(0, -0.2, 5.0))
        return self.corridors(walls, 0.5, dt=0.05, half_extent=(2.6, 0.8))

    def reset(self, e: int, i: int) -> None:
        side = 2.0 * i - 1.0
        self.pos[e, i] = vec2(2.0 * side, 0.0) + d.uniform_box(self, e, 0.02)
        self.goal[e, i] = vec2(-GOAL * side, 0.0)

    def terminated(self, e: int, success: bool) -> bool:
        return self.done_on_completion and self.arrived(e)

    def observe(self, e: int, i: int) -> Any:
        other = {"from_other": self.pos[e, i] - self.pos[e, 1 - i]} if self.observe_rel_pos else {}
        return self.own(e, i) | other


class MultiGiveWay(Corridor):
    """Four agents at a crossing of narrow corridors each go to the arm of the one before.

    Observation: position, velocity, the offset from its goal, and that distance.

    Reward: the team's summed progress, 0.01 while all are at their goals, and
    `agent_collision_penalty` for each other agent at a gap of 0.005 or less.
    """

    horizon = 200
    final_reward: ClassVar[float] = 0.01

    n_agents: int = only(4)
    agent_collision_penalty: float = -0.1

    def world(self) -> sw.WorldConfig:
        walls = []
        for end in (-1, 1):
            walls += [segment(2.5 * end, 0, 0.4, upright=True), segment(0, 2.5 * end, 0.4)]
            for side in (-0.2, 0.2):
                walls += [
                    segment(1.35 * end, side, 2.3),
                    segment(side, 1.35 * end, 2.3, upright=True),
                ]
        return self.corridors(walls, None, half_extent=2.6)

    def reset_env(self, e: int) -> None:
        arms = [vec2(-1.0, 0.0), vec2(0.0, 1.0), vec2(1.0, 0.0), vec2(0.0, -1.0)]
        for i in d.unrolled(4):
            self.pos[e, i], self.goal[e, i] = arms[i] * 2.0, arms[i - 1] * GOAL

    def reward(self, e: int, i: int) -> real:
        self.agent_collision_rew[e, i] = cost = self.agent_collision_penalty * self.grazing(e, i)
        return super().reward(e, i) + cost

    def observe(self, e: int, i: int) -> Any:
        goal = {"from_goal": self.pos[e, i] - self.goal[e, i], "distance": self.to_goal(e, i)}
        return self.own(e, i) | goal
