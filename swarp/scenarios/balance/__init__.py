"""A team carries a ball on a beam, against gravity."""

from typing import Any

import warp as wp

from swarp import (
    AgentInfo,
    Body,
    Capsule,
    Circle,
    EnvInfo,
    Holonomic,
    PerEnv,
    Scenario,
    Summary,
    WorldConfig,
    bounded,
    real,
    vec2,
)
from swarp.device import direction, norm, to_frame, uniform, uniform2

RADIUS = 0.05
THICKNESS = 0.02  # half the beam's thickness
BALL = 0.06  # the ball's radius
FRICTION = 1.0


class Balance(Scenario):
    """Agents under a beam carry the ball that lies on it to a goal. Gravity pulls along -y.

    Nothing is fastened: the agents hold the beam by contact and friction, and the ball rolls.

    Start: the beam is level, near the floor and uniform in x, on agents that are evenly spaced. The
    ball is uniform over the middle `ball_spread` of its length. The goal is uniform over the upper
    half of the region that leaves the beam clear of the walls. The beam grows with the team.

    Observation, 18 numbers: velocity (2); the offset from the beam's centre, in its frame (2); the
    offset along it from the agent's own place (1); the beam's direction (2), velocity (2) and spin
    (1); the ball's offset from the beam's centre in that frame (2), its velocity relative to the
    beam (2) and its offset to the goal (2); and the beam's position (2).

    Action: a velocity, which the agent tracks with a force of at most `max_force`.

    Reward: the ball's `progress` toward the goal in metres, plus `poise_factor` * `poise`, plus
    `success_bonus` on success, minus `drop_penalty` on a drop. `poise` is the fall in the sum of
    the ball's distance from the beam's middle, the agent's from its place, and the tilt's sine.

    Ending: success, when the ball is within `goal_radius` of the goal. Or the ball is `dropped`:
    it is beyond an end of the beam, or under it.

    Info: the ball's `distance` to the goal, `progress`, `poise` and `dropped`.
    """

    n_agents: int = bounded(3, least=2, most=64)
    substeps: int = 1
    gravity: float = bounded(1.0, above=0.0)
    beam_mass: float = bounded(1.0, above=0.0)
    ball_mass: float = bounded(0.5, above=0.0)
    ball_spread: float = bounded(0.5, least=0.0, most=0.9)
    max_force: float = bounded(3.0, above=0.0)
    goal_radius: float = bounded(0.1, above=0.0, most=0.5)
    poise_factor: float = bounded(0.5, least=0.0)
    drop_penalty: float = bounded(0.5, least=0.0)
    success_bonus: float = 1.0

    goal: PerEnv[vec2]
    axis: Summary[vec2]
    ball: Summary[vec2]
    distance: EnvInfo[real]
    progress: EnvInfo[real]
    poise: AgentInfo[real]
    dropped: EnvInfo[bool]

    @property
    def length(self) -> float:
        """The beam's length."""
        return max(0.9, 0.15 * self.n_agents)

    @property
    def room(self) -> tuple[float, float]:
        """The half extents of the box within which the beam's centre starts and the goal lies."""
        return 0.45, 0.75

    @property
    def horizon(self) -> int:
        return 200

    def check(self) -> None:
        weight = self.gravity * (self.beam_mass + self.ball_mass + self.n_agents)
        if self.n_agents * self.max_force <= 1.2 * weight:
            raise ValueError(
                f"n_agents={self.n_agents} of max_force={self.max_force} cannot lift themselves, "
                f"beam_mass={self.beam_mass} and ball_mass={self.ball_mass} in "
                f"gravity={self.gravity}"
            )

    def world(self) -> WorldConfig:
        agent = Holonomic(
            control="servo",
            radius=RADIUS,
            max_speed=0.5,
            max_force=self.max_force,
            friction=FRICTION,
        )
        beam = Body(
            shapes=[Capsule(length=self.length, radius=THICKNESS)],
            mass=self.beam_mass,
            friction=FRICTION,
        )
        ball = Body(shapes=[Circle(radius=BALL)], mass=self.ball_mass, friction=FRICTION)
        return WorldConfig(
            agents=[agent] * self.n_agents,
            bodies=[beam, ball],
            half_extent=(0.55 + self.length / 2, 1.0),
            planar_gravity=(0.0, -self.gravity),
            substeps=self.substeps,
        )

    def draw(self, canvas: Any, state: Any) -> None:
        canvas.goals("goal", self.goal_radius, "goal")

    def place(self, i: int) -> real:
        """Where along the beam agent `i` belongs."""
        return 0.7 * self.length * (real(i) / real(self.n_agents - 1) - 0.5)

    def reset_env(self, e: int) -> None:
        x = uniform(self, e, 0, 1, -self.room[0], self.room[0])
        along = self.length * self.ball_spread * uniform(self, e, 0, 2, -0.5, 0.5)
        self.body_pos[e, 0] = vec2(x, -self.room[1])
        self.body_pos[e, 1] = vec2(x + along, THICKNESS + BALL - self.room[1])
        unit = uniform2(self, e, 0, 3)
        self.goal[e] = vec2((2.0 * unit[0] - 1.0) * self.room[0], unit[1] * self.room[1])

    def reset(self, e: int, i: int) -> None:
        self.pos[e, i] = self.body_pos[e, 0] + vec2(self.place(i), -THICKNESS - RADIUS)

    def summarize(self, e: int) -> None:
        axis = direction(self.body_angle[e, 0])
        self.axis[e] = axis
        self.ball[e] = to_frame(self.body_pos[e, 1] - self.body_pos[e, 0], axis)

    def to_goal(self, e: int) -> vec2:
        return self.goal[e] - self.body_pos[e, 1]

    def under(self, e: int, i: int) -> vec2:
        """An agent's offset from the beam's centre, in its frame."""
        return to_frame(self.pos[e, i] - self.body_pos[e, 0], self.axis[e])

    def unease(self, e: int, i: int) -> real:
        """The cost whose fall is `poise`."""
        ball, axis = self.ball[e], self.axis[e]
        off_place = self.under(e, i) - vec2(self.place(i), -THICKNESS - RADIUS)
        # The 0.02 smooths each term near zero, which is where an episode starts.
        return norm([ball[0], 0.02]) + norm([off_place, 0.02]) + norm([axis[1], 0.02])

    def update_env(self, e: int) -> None:
        distance, ball = norm(self.to_goal(e)), self.ball[e]
        self.distance[e] = distance
        self.progress[e] = norm(self.before.to_goal(e)) - distance
        self.dropped[e] = wp.min(0.5 * self.length + BALL - abs(ball[0]), ball[1]) < 0.0

    def success(self, e: int) -> bool:
        return self.distance[e] < self.goal_radius and not self.dropped[e]

    def terminated(self, e: int, success: bool) -> bool:
        return success or self.dropped[e]

    def reward(self, e: int, i: int) -> real:
        poise = self.before.unease(e, i) - self.unease(e, i)
        self.poise[e, i] = poise
        ending = self.success_bonus * real(self.succeeded[e])
        ending -= self.drop_penalty * real(self.dropped[e])
        return self.progress[e] + self.poise_factor * poise + ending

    def observe(self, e: int, i: int) -> Any:
        under = self.under(e, i)
        return [
            self.vel[e, i],
            under,
            under[0] - self.place(i),
            self.axis[e],
            self.body_vel[e, 0],
            self.body_spin[e, 0],
            self.ball[e],
            self.body_vel[e, 1] - self.body_vel[e, 0],
            self.to_goal(e),
            self.body_pos[e, 0],
        ]
