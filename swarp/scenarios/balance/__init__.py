"""A team carries a ball on a beam, against gravity."""

from typing import Any

import swarp as sw
from swarp import bounded, real, vec2
from swarp import device as d

RADIUS = 0.05
THICKNESS = 0.02  # half the beam's thickness
BALL = 0.06  # the ball's radius
FRICTION = 1.0
ROOM = 0.45, 0.75  # the half extents within which the beam's centre starts and the goal lies


class Balance(sw.Task):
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

    goal: sw.PerEnv[vec2]
    axis: sw.Summary[vec2]
    ball: sw.Summary[vec2]
    distance: sw.EnvInfo[real]
    progress: sw.EnvInfo[real]
    poise: sw.AgentInfo[real]
    dropped: sw.EnvInfo[bool]

    horizon = 200

    @property
    def length(self) -> float:
        """The beam's length."""
        return max(0.9, 0.15 * self.n_agents)

    def check(self) -> None:
        weight = self.gravity * (self.beam_mass + self.ball_mass + self.n_agents)
        strong = self.n_agents * self.max_force > 1.2 * weight
        load = "themselves, {beam_mass} and {ball_mass} in {gravity}"
        self.require(strong, "{n_agents} of {max_force} cannot lift " + load)

    def world(self) -> sw.WorldConfig:
        agent = sw.Holonomic(
            control="servo", max_speed=0.5, max_force=self.max_force, friction=FRICTION
        )
        plank = sw.Capsule(length=self.length, radius=THICKNESS)
        beam = sw.Body(shapes=[plank], mass=self.beam_mass, friction=FRICTION)
        ball = sw.Body(shapes=[sw.Circle(radius=BALL)], mass=self.ball_mass, friction=FRICTION)
        extent, pull = (0.55 + self.length / 2, 1.0), (0.0, -self.gravity)
        return self.arena(agent, bodies=[beam, ball], half_extent=extent, planar_gravity=pull)

    def draw(self, canvas: Any, state: Any) -> None:
        canvas.goals("goal", self.goal_radius, "goal")

    def place(self, i: int) -> real:
        """Where along the beam agent `i` belongs."""
        return 0.7 * self.length * (i / (self.n_agents - 1) - 0.5)

    def reset_env(self, e: int) -> None:
        x = d.uniform(self, e, 0, 1, -ROOM[0], ROOM[0])
        along = self.length * self.ball_spread * d.uniform(self, e, 0, 2, -0.5, 0.5)
        self.body_pos[e, 0] = vec2(x, -ROOM[1])
        self.body_pos[e, 1] = vec2(x + along, THICKNESS + BALL - ROOM[1])
        unit = d.uniform2(self, e, 0, 3)
        self.goal[e] = vec2((2.0 * unit[0] - 1.0) * ROOM[0], unit[1] * ROOM[1])

    def reset(self, e: int, i: int) -> None:
        self.pos[e, i] = self.body_pos[e, 0] + vec2(self.place(i), -THICKNESS - RADIUS)

    def summarize(self, e: int) -> None:
        axis = d.direction(self.body_angle[e, 0])
        self.axis[e] = axis
        self.ball[e] = d.to_frame(self.body_pos[e, 1] - self.body_pos[e, 0], axis)

    def to_goal(self, e: int) -> vec2:
        return self.goal[e] - self.body_pos[e, 1]

    def under(self, e: int, i: int) -> vec2:
        """An agent's offset from the beam's centre, in its frame."""
        return d.to_frame(self.pos[e, i] - self.body_pos[e, 0], self.axis[e])

    def unease(self, e: int, i: int) -> real:
        """The cost whose fall is `poise`."""
        ball, axis = self.ball[e], self.axis[e]
        off_place = self.under(e, i) - vec2(self.place(i), -THICKNESS - RADIUS)
        # The 0.02 smooths each term near zero, which is where an episode starts.
        return d.norm([ball[0], 0.02]) + d.norm([off_place, 0.02]) + d.norm([axis[1], 0.02])

    def update_env(self, e: int) -> None:
        distance, ball = d.norm(self.to_goal(e)), self.ball[e]
        self.distance[e] = distance
        self.progress[e] = d.norm(self.before.to_goal(e)) - distance
        self.dropped[e] = min(0.5 * self.length + BALL - abs(ball[0]), ball[1]) < 0.0

    def success(self, e: int) -> bool:
        return self.distance[e] < self.goal_radius and not self.dropped[e]

    def terminated(self, e: int, success: bool) -> bool:
        return success or self.dropped[e]

    def dense_reward(self, e: int, i: int) -> real:
        self.poise[e, i] = poise = d.progress(self.unease, e, i)
        return self.progress[e] + self.poise_factor * poise - self.drop_penalty * self.dropped[e]

    def observe(self, e: int, i: int) -> Any:
        under = self.under(e, i)
        return {
            "vel": self.vel[e, i],
            "from_beam": under,
            "off_place": under[0] - self.place(i),
            "beam_axis": self.axis[e],
            "beam_vel": self.body_vel[e, 0],
            "beam_spin": self.body_spin[e, 0],
            "ball": self.ball[e],
            "ball_vel": self.body_vel[e, 1] - self.body_vel[e, 0],
            "ball_to_goal": self.to_goal(e),
            "beam_pos": self.body_pos[e, 0],
        }
