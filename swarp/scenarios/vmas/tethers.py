"""VMAS's tasks in which two agents hold a ball by a link each. The ball is body 0."""

import math
from typing import Any, ClassVar

import swarp as sw
from swarp import device as d
from swarp import only, real, vec2
from swarp.scenarios.vmas.base import DRAG, Vmas, ball, outline, pins, rod


class Tethered(Vmas):
    link: ClassVar[float]

    n_agents: int = only(2)

    pos_rew: sw.AgentInfo[real]

    def tethers(self, load: sw.SoftBody, **contents: Any) -> sw.WorldConfig:
        held = sw.Anchor(body=0)
        return self.stage(
            [self.disc(0.03)] * 2,
            bodies=[load] + [rod(self.link, damping=load.damping, layer=0)] * 2,
            joints=[
                pin for i in range(2) for pin in pins(sw.Anchor(agent=i), 1 + i, self.link, held)
            ],
            substeps=15,
            law={"stiffness": 1500.0, "joint_stiffness": 900.0},
            **contents,
        )

    def lay_out(self, e: int, centre: vec2, axis: vec2) -> None:
        """Put the ball at `centre`, agent 0 behind it along `axis`, and agent 1 ahead."""
        self.body_pos[e, 0] = centre
        for i in d.unrolled(2):
            self.pos[e, i] = p = centre + axis * (self.link * (2 * i - 1))
            self.lay_link(e, 1 + i, p, centre)


class BallTrajectory(Tethered):
    """Two agents bring a linked ball to a speed of 1.

    Observation: position, velocity, the offset from the ball, and the position again.

    Reward: the fall in how far the ball's speed is from 1. As in VMAS, only agent 0 is paid,
    and `info` is all zeros.
    """

    link: ClassVar[float] = 0.2

    joints: bool = only(True)

    speed_rew: sw.AgentInfo[real]
    dist_rew: sw.AgentInfo[real]

    def world(self) -> sw.WorldConfig:
        return self.tethers(ball(0.06, damping=0.0, friction=0.04))

    def reset_env(self, e: int) -> None:
        self.lay_out(e, d.uniform_box(self, e, 0.5), vec2(self.coin(e), 0.0))

    def miss(self, e: int) -> real:
        return abs(1.0 - d.norm(self.body_vel[e, 0]))

    def reward(self, e: int, i: int) -> real:
        return d.progress(self.miss, e) * (i == 0)

    def observe(self, e: int, i: int) -> Any:
        p = self.pos[e, i]
        return self.own(e, i) | {"from_ball": p - self.body_pos[e, 0], "pos_again": p}


class BuzzWire(Tethered):
    """Two agents, outside a narrow slot, lead a linked ball along it without a touch.

    Observation: position, velocity, and the offset from the goal.

    Reward, for both: the ball's progress, and `collision_reward` for each overlap of an agent or
    the ball with a side of the slot.

    Ending: any such overlap, or the ball within 0.01 of the goal.
    """

    link: ClassVar[float] = 0.25

    random_start_angle: bool = True
    collision_reward: float = -10.0

    goal: sw.PerEnv[vec2]
    collision_rew: sw.AgentInfo[real]
    _touches: sw.EnvInfo[int]

    def world(self) -> sw.WorldConfig:
        slot = {"obstacles": outline(0.125, 1.0), "half_extent": 1.1}
        return self.tethers(ball(0.03, damping=DRAG), **slot)

    def reset_env(self, e: int) -> None:
        self.goal[e] = d.uniform2(self, e, low=vec2(-0.03, 0.03), high=vec2(0.03, 0.94))
        centre = d.uniform2(self, e, low=vec2(-0.03, -0.94), high=vec2(0.03, -0.03))
        angle = d.uniform(self, e, low=-math.pi / 6, high=math.pi / 6) * self.random_start_angle
        self.lay_out(e, centre, d.direction(angle))

    def to_goal(self, e: int) -> real:
        return d.norm(self.body_pos[e, 0] - self.goal[e])

    def update_env(self, e: int) -> None:
        discs = self.pos[e, 0], self.pos[e, 1], self.body_pos[e, 0]
        self._touches[e] = sum([self.scrapes(e, p, 0.03) for p in discs])

    def terminated(self, e: int, success: bool) -> bool:
        return self._touches[e] > 0 or self.to_goal(e) <= 0.01

    def reward(self, e: int, i: int) -> real:
        self.pos_rew[e, i] = gain = d.progress(self.to_goal, e)
        self.collision_rew[e, i] = cost = self.collision_reward * self._touches[e]
        return gain + cost

    def observe(self, e: int, i: int) -> Any:
        return self.own(e, i) | {"from_goal": self.pos[e, i] - self.goal[e]}
