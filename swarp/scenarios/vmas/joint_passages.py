"""VMAS's tasks in which two agents, joined by a link that is body 0, go through a wall."""

import math
from typing import Any, ClassVar

import swarp as sw
from swarp import bounded, only, real, vec2
from swarp import device as d
from swarp.scenarios.vmas.base import DRAG, ball, outline, pins, rod, wrapped
from swarp.scenarios.vmas.passages import RADIUS, Walled

BIG = 3 * RADIUS
FIXED, BESIDE_OPENING = 2, 4  # collision layers


def _line_angle(one: real, other: real) -> real:
    """The angle between two undirected lines."""
    return abs(wrapped(one - other + math.pi / 2, math.pi) - math.pi / 2)


class Linked(Walled):
    """It ends with the link within 0.01 of the goal's place and of its angle."""

    slots: ClassVar[int] = 14
    width: ClassVar[float] = 0.1476

    n_agents: int = only(2)
    observe_joint_angle: bool = False

    goal: sw.PerEnv[vec2]
    goal_angle: sw.PerEnv[real]
    pos_rew: sw.AgentInfo[real]
    rot_rew: sw.AgentInfo[real]
    collision_rew: sw.AgentInfo[real]
    energy_rew: sw.AgentInfo[real]
    passed: sw.AgentInfo[int]  # 1 in the step in which both first are beyond the wall
    through: sw.PerEnv[int]

    def ends(self) -> list[sw.Revolute]:
        return pins(sw.Anchor(agent=0), 0, self.joint_length, sw.Anchor(agent=1))

    def draw(self, canvas: Any, state: Any) -> None:
        link = sw.Capsule(length=self.joint_length, radius=0.01)
        canvas.shapes([link], state.goal, float(state.goal_angle))
        canvas.goals("goal", 0)

    def lay_out(self, e: int, centre: vec2, half: vec2) -> None:
        self.pos[e, 0], self.pos[e, 1] = centre - half, centre + half
        self.lay_link(e, 0, centre - half, centre + half)

    def both_beyond(self, e: int) -> bool:
        return min(self.pos[e, 0][1], self.pos[e, 1][1]) > 0.1

    def update_env(self, e: int) -> None:
        self.through[e] = max(self.through[e], self.both_beyond(e))

    def angle_from(self, e: int, angle: real) -> real:
        return _line_angle(self.body_angle[e, 0], angle)

    def terminated(self, e: int, success: bool) -> bool:
        return max(self.carried_to(e, self.goal[e]), self.angle_from(e, self.goal_angle[e])) <= 0.01

    def paid(self, e: int, i: int, moving: real, turning: real) -> real:
        self.pos_rew[e, i], self.rot_rew[e, i] = moving, turning
        self.passed[e, i] = self.through[e] - self.before.through[e]
        return moving + turning

    def angles(self, e: int) -> Any:
        goal = {"goal_direction": d.direction(self.goal_angle[e])}
        if not self.observe_joint_angle:
            return goal
        return goal | {"link_direction": d.direction(self.body_angle[e, 0])}


class JointPassage(Linked):
    """Two agents take a link, with a weight off its middle, end first through an opening.

    Observation: position, velocity, the offsets from the goal and from the opening, and the goal's
    direction.

    Reward, for both: the link's progress to the opening and then to the goal, and that of its angle
    to upright and then to the goal's. Each env draws who starts where, which VMAS draws for the
    batch.

    Ending: the link is within 0.01 of the goal's place and of its angle. VMAS also waits until
    every env of its batch is at the place; here each env ends by itself.
    """

    fixed_passage: bool = only(True)
    joint_length: float = bounded(0.5, above=0.0, most=0.75)
    random_start_angle: bool = True
    random_goal_angle: bool = True
    asym_package: bool = only(True)
    mass_ratio: float = bounded(5.0, above=0.0)
    mass_position: float = bounded(0.75, least=-1.0, most=1.0)

    def world(self) -> sw.WorldConfig:
        boxes = [self.box(layer=FIXED | BESIDE_OPENING * (m in (6, 7))) for m in range(13)]
        hook = sw.Anchor(body=0, at=(self.mass_position * self.joint_length / 2, 0.0))
        return self.stage(
            [self.disc(RADIUS, gain=0.8, damping=0.15)] * 2,
            bounds=1.0,
            obstacles=boxes + outline(1 + RADIUS, 1 + RADIUS, layer=FIXED),
            bodies=[
                rod(self.joint_length, damping=0.15, collides_with=BESIDE_OPENING),
                ball(RADIUS * 2 / 3, self.mass_ratio, damping=0.15, collides_with=FIXED),
            ],
            joints=[*self.ends(), sw.Revolute(a=sw.Anchor(body=1), b=hook)],
            substeps=10,
            law={"stiffness": 2500.0, "joint_stiffness": 900.0},
        )

    def reset_env(self, e: int) -> None:
        self.open_slot(e, 7)
        half = d.direction(self.tilt(e, self.random_start_angle)) * (0.5 * self.joint_length)
        centre, half = self.spot(e, half, -1.0), half * self.coin(e)
        self.lay_out(e, centre, half)
        self.body_pos[e, 1] = centre + half * self.mass_position
        self.goal_angle[e] = angle = self.tilt(e, self.random_goal_angle)
        self.goal[e] = self.spot(e, d.direction(angle) * (0.5 * self.joint_length), 1.0)

    def reward(self, e: int, i: int) -> real:
        aim = self.goal_angle[e] if self.both_beyond(e) else math.pi / 2
        return self.paid(
            e, i, self.carrying(e, self.opening[e]), d.progress(self.angle_from, e, aim)
        )

    def observe(self, e: int, i: int) -> Any:
        p = self.pos[e, i]
        offsets = {"from_goal": p - self.goal[e], "from_opening": p - self.opening[e]}
        return self.own(e, i) | offsets | self.angles(e)


class JointPassageSize(Linked):
    """A small and a big agent, joined by a link, go through a narrow and a wide opening.

    Observation: position, velocity, the offsets from the goal and from the wide and the narrow
    opening, and the goal's direction.

    Reward, for both: the link's progress to between the openings and then to the goal, and the rise
    in the cosine of its angle from the one at which both fit.

    Ending: the link is within 0.01 of the goal's place and of its angle. VMAS also waits until
    every env of its batch is at the place; here each env ends by itself.
    """

    joint_length: ClassVar[float] = 0.52

    n_passages: int = only(3)
    fixed_passage: bool = only(False)
    random_start_angle: bool = only(False)
    random_goal_angle: bool = only(False)

    narrow: sw.PerEnv[vec2]  # `opening` is the wide one

    def world(self) -> sw.WorldConfig:
        small = self.disc(RADIUS, max_force=10.0)
        return self.stage(
            [small, small.replace(radius=BIG)],
            bounds=1.0,
            obstacles=[self.box()] * 11 + outline(1 + RADIUS, 1 + RADIUS),
            bodies=[rod(self.joint_length, damping=DRAG, layer=0)],
            joints=self.ends(),
            substeps=5,
            law={"stiffness": 1500.0, "joint_stiffness": 400.0},
        )

    def reset_env(self, e: int) -> None:
        wide = d.uniform_int(self, e, 13)
        narrow = wide - 3 if wide > 9 or (wide >= 3 and self.coin(e) < 0.0) else wide + 4
        self.opening[e] = (self.slot_at(wide) + self.slot_at(wide + 1)) * 0.5
        self.narrow[e] = self.slot_at(narrow)
        placed = 0
        for j in range(self.slots):
            if j not in (wide, wide + 1, narrow):
                self.obstacle_pos[e, placed] = self.slot_at(j)
                placed += 1
        half = vec2(0.0, 0.5 * self.joint_length * self.coin(e))
        self.lay_out(e, self.spot(e, half, -1.0, BIG), half)
        self.goal[e] = self.spot(e, vec2(0.5 * self.joint_length, 0.0), 1.0, BIG)
        self.goal_angle[e] = math.pi

    def askew(self, e: int) -> real:
        side = 1.0 if self.narrow[e][0] > self.opening[e][0] else -1.0
        return side * math.cos(self.body_angle[e, 0])

    def reward(self, e: int, i: int) -> real:
        between = (self.opening[e] + self.narrow[e]) * 0.5
        return self.paid(e, i, self.carrying(e, between), d.progress(self.askew, e))

    def observe(self, e: int, i: int) -> Any:
        p = self.pos[e, i]
        openings = {"from_wide": p - self.opening[e], "from_narrow": p - self.narrow[e]}
        return self.own(e, i) | {"from_goal": p - self.goal[e]} | openings | self.angles(e)
