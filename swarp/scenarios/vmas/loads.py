"""VMAS's tasks in which a team pushes something heavy."""

import math
from typing import Any, ClassVar

import swarp as sw
from swarp import bounded, only, real, vec2
from swarp import device as d
from swarp.scenarios.vmas.base import DRAG, SKIN, Vmas, ball, rod, wrapped

FLOOR = -1.03


class Haul(Vmas):
    """All get 100 times a package's progress to the goal, but 0 once it touches, which ends it."""

    goal_radius: ClassVar[float]

    n_agents: int = bounded(4, least=1, most=64)
    package_mass: float = bounded(50.0, above=0.0)

    goal: sw.PerEnv[vec2]

    def package(self, shape: Any) -> sw.SoftBody:
        shapes = [shape(size=(self.package_length, self.package_width))]
        return sw.SoftBody(shapes=shapes, mass=self.package_mass, damping=DRAG, turns=False)

    def draw(self, canvas: Any, state: Any) -> None:
        canvas.goals("goal", self.goal_radius)

    def to_goal(self, e: int) -> real:
        return d.norm(self.body_pos[e, 0] - self.goal[e])

    def delivered(self, e: int) -> bool:
        return d.body_gap(self, e, 0, self.goal[e]) < self.goal_radius + SKIN

    def terminated(self, e: int, success: bool) -> bool:
        return self.delivered(e)

    def reward(self, e: int, i: int) -> real:
        return 100.0 * d.progress(self.to_goal, e) * (not self.ended[e])


class Transport(Haul):
    """Agents push a heavy box to a goal.

    Observation: position, velocity, the box's offsets from the goal and from the agent, its
    velocity, and whether it touches the goal.

    Reward, for all: 100 times its progress, or 0 once it touches the goal, which ends the episode.
    """

    goal_radius: ClassVar[float] = 0.15

    n_packages: int = only(1)
    package_width: float = bounded(0.15, above=0.0, most=1.0)
    package_length: float = bounded(0.15, above=0.0, most=1.0)

    @property
    def spacing(self) -> float:
        return math.hypot(self.package_length, self.package_width) / 2 + self.goal_radius + 0.01

    def world(self) -> sw.WorldConfig:
        agents = [self.disc(0.03, gain=0.6)] * self.n_agents
        bounds = 1.06 + max(self.package_length, self.package_width)
        return self.stage(agents, bounds=bounds, bodies=[self.package(sw.Box)])

    def goal_fits(self, e: int, i: int, p: vec2) -> bool:
        return d.apart(self.pos, e, self.n_agents, p, self.spacing)

    def package_fits(self, e: int, i: int, p: vec2) -> bool:
        return self.goal_fits(e, i, p) and d.norm(p - self.goal[e]) >= self.spacing

    def reset_env(self, e: int) -> None:
        d.scatter(self, e, self.pos, 1.0, 0.06)
        self.goal[e] = d.sample(self, e, 0, 1.0, self.goal_fits)
        self.body_pos[e, 0] = d.sample(self, e, 0, 1.0, self.package_fits)

    def observe(self, e: int, i: int) -> Any:
        return self.own(e, i) | {
            "package_from_goal": self.body_pos[e, 0] - self.goal[e],
            "to_package": self.body_pos[e, 0] - self.pos[e, i],
            "package_vel": self.body_vel[e, 0],
            "delivered": self.delivered(e),
        }


class ReverseTransport(Haul):
    """Agents push a heavy, hollow box to a goal from its inside.

    Observation: position, velocity, the box's velocity, and its offsets from the agent and from the
    goal.

    Reward, for all: 100 times its progress, or 0 once it touches the goal, which ends the episode.
    """

    goal_radius: ClassVar[float] = 0.09

    package_width: float = bounded(0.6, above=0.06)
    package_length: float = bounded(0.6, above=0.06)

    def world(self) -> sw.WorldConfig:
        agents = [self.disc(0.03, gain=0.5)] * self.n_agents
        law = {"stiffness": 500.0, "margin": 0.006}
        return self.stage(agents, bodies=[self.package(sw.Frame)], substeps=5, law=law)

    def reset_env(self, e: int) -> None:
        self.body_pos[e, 0] = d.uniform_box(self, e, 1.0)
        self.goal[e] = d.uniform_box(self, e, 1.0)

    def reset(self, e: int, i: int) -> None:
        room = vec2(self.package_length, self.package_width) * 0.5 - 0.03
        self.pos[e, i] = self.body_pos[e, 0] + d.uniform_box(self, e, room)

    def observe(self, e: int, i: int) -> Any:
        return self.own(e, i) | {
            "package_vel": self.body_vel[e, 0],
            "to_package": self.body_pos[e, 0] - self.pos[e, i],
            "package_from_goal": self.body_pos[e, 0] - self.goal[e],
        }


class Wheel(Vmas):
    """Agents keep a heavy bar turning about its middle at a set rate.

    Observation: position, velocity, the offsets to the bar's middle and ends, its angle modulo π,
    the size of its spin, and how far that is from `desired_velocity`.

    Reward, for all: minus that last number.
    """

    n_agents: int = bounded(4, least=1, most=64)
    line_length: float = bounded(1.0, above=0.0)
    line_mass: float = bounded(30.0, above=0.0)
    desired_velocity: float = 0.05

    def world(self) -> sw.WorldConfig:
        bar = rod(self.line_length, self.line_mass, damping=DRAG, slides=False)
        return self.stage([self.disc(0.03, gain=0.6)] * self.n_agents, bodies=[bar])

    def reset_env(self, e: int) -> None:
        self.body_angle[e, 0] = d.uniform(self, e, low=-math.pi / 2, high=math.pi / 2)

    def reset(self, e: int, i: int) -> None:
        self.pos[e, i] = d.uniform_box(self, e, 1.0)

    def miss(self, e: int) -> real:
        return abs(abs(self.body_spin[e, 0]) - self.desired_velocity)

    def reward(self, e: int, i: int) -> real:
        return -self.miss(e)

    def observe(self, e: int, i: int) -> Any:
        p, angle = self.pos[e, i], self.body_angle[e, 0]
        end = d.direction(angle) * (0.5 * self.line_length)
        return self.own(e, i) | {
            "to_bar": [-p, end - p, -end - p],
            "angle": wrapped(angle, math.pi),
            "spin": abs(self.body_spin[e, 0]),
            "miss": self.miss(e),
        }


class Balance(Vmas):
    """Agents under a beam carry a ball on it up to a goal, against gravity.

    Observation: position, velocity, the offsets from the ball and from the beam, the ball's offset
    from the goal, both their velocities, and the beam's spin and its angle modulo π.

    Reward, for all: 100 times the ball's progress, and -10 if it or the beam touches the floor.

    Ending: that touch, or the ball within 0.1 of the goal.
    """

    n_agents: int = bounded(4, least=2, most=64)
    random_package_pos_on_line: bool = True
    package_mass: float = bounded(5.0, above=0.0)

    goal: sw.PerEnv[vec2]
    pos_rew: sw.AgentInfo[real]
    ground_rew: sw.AgentInfo[real]

    def world(self) -> sw.WorldConfig:
        return self.stage(
            [self.disc(0.03, gain=0.7)] * self.n_agents,
            bodies=[ball(0.05, self.package_mass, damping=DRAG), rod(0.8, 5.0, damping=DRAG)],
            obstacles=[sw.Box(size=(10.0, 1.0), pos=(0.0, FLOOR - 0.5))],
            planar_gravity=(0.0, -0.05),
            half_extent=(1.3, 1.0),
            walls=(False, True),
        )

    def draw(self, canvas: Any, state: Any) -> None:
        canvas.goals("goal", 0.05)

    def reset_env(self, e: int) -> None:
        self.goal[e] = d.uniform2(self, e, low=vec2(-1.0, 0.0), high=vec2(1.0, 1.0))
        self.body_pos[e, 1] = beam = vec2(d.uniform(self, e, low=-0.6, high=0.6), -0.94)
        along = d.uniform(self, e, low=-0.35, high=0.35) if self.random_package_pos_on_line else 0.0
        self.body_pos[e, 0] = beam + vec2(along, 0.05)

    def reset(self, e: int, i: int) -> None:
        self.pos[e, i] = self.body_pos[e, 1] + vec2(0.77 * i / (self.n_agents - 1) - 0.385, -0.06)

    def to_goal(self, e: int) -> real:
        return d.norm(self.body_pos[e, 0] - self.goal[e])

    def grounded(self, e: int) -> bool:
        beam = self.body_pos[e, 1][1] - 0.4 * abs(math.sin(self.body_angle[e, 1]))
        return min(beam, self.body_pos[e, 0][1] - 0.05) < FLOOR + SKIN

    def terminated(self, e: int, success: bool) -> bool:
        return self.grounded(e) or self.to_goal(e) < 0.1

    def reward(self, e: int, i: int) -> real:
        self.pos_rew[e, i] = gain = 100.0 * d.progress(self.to_goal, e)
        self.ground_rew[e, i] = cost = -10.0 * self.grounded(e)
        return gain + cost

    def observe(self, e: int, i: int) -> Any:
        return self.own(e, i) | {
            "from_ball": self.pos[e, i] - self.body_pos[e, 0],
            "from_beam": self.pos[e, i] - self.body_pos[e, 1],
            "ball_from_goal": self.body_pos[e, 0] - self.goal[e],
            "ball_vel": self.body_vel[e, 0],
            "beam_vel": self.body_vel[e, 1],
            "beam_spin": self.body_spin[e, 1],
            "beam_angle": wrapped(self.body_angle[e, 1], math.pi),
        }
