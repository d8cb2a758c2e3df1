"""VMAS's football."""

from typing import Any

import swarp as sw
from swarp import bounded, only, real, vec2
from swarp import device as d
from swarp.scenarios.vmas import football_script
from swarp.scenarios.vmas.base import Vmas, segment

GOAL = 1.51
"""A ball beyond this x, and within the goal's mouth, scores."""

MOUTH = 0.175


class Mirrored(sw.Particle):
    """A learning red, which acts as if it attacked to the right."""

    def control_step(self, e: int, i: int, u: vec2) -> vec2:
        return super().control_step(e, i, vec2(-u[0], u[1]))


def _off_edges(x: real, half: real) -> real:
    return (min(half - x, 0.05) - min(half + x, 0.05)) / 0.05


class Football(Vmas):
    """The group "agent_blue" plays against "agent_red", which is scripted if `ai_red_agents`.

    Observation: its force, its offset and velocity from the ball's, the ball's offset from the goal
    that it attacks, the ball's velocity and force, its own offset from that goal, and its velocity.
    Then for each opponent and each teammate: its offset and velocity from theirs, their velocity
    and their force. A learning red sees and acts with x mirrored.

    Reward, for a whole side: the ball's progress to the goal, the nearest player's progress to a
    ball that lies far off, each with its factor, and ±`scoring_reward` for a goal, which ends it.
    """

    horizon = 500

    n_agents: int | None = bounded(None, least=1)
    n_blue_agents: int = bounded(3, least=1, most=11)
    n_red_agents: int = bounded(3, least=1, most=11)
    ai_red_agents: bool = True
    ball_mass: float = bounded(0.25, above=0.0)
    u_multiplier: float = 0.1
    max_speed: float = only(0.15)
    ball_max_speed: float = bounded(0.3, above=0.0)
    dense_reward: bool = True
    pos_shaping_factor_ball_goal: float = 10.0
    pos_shaping_factor_agent_ball: float = 0.1
    distance_to_ball_trigger: float = 0.4
    scoring_reward: float = 100.0
    observe_teammates: bool = True
    observe_adversaries: bool = True

    physically_different: bool = only(False)
    spawn_in_formation: bool = only(False)
    only_blue_formation: bool = only(True)
    formation_agents_per_column: int = only(2)
    randomise_formation_indices: bool = only(False)
    formation_noise: float = only(0.2)
    n_traj_points: int = only(0)
    ai_strength: float = only(1.0)
    ai_decision_strength: float = only(1.0)
    ai_precision_strength: float = only(1.0)
    agent_size: float = only(0.025)
    goal_size: float = only(0.35)
    goal_depth: float = only(0.1)
    pitch_length: float = only(3.0)
    pitch_width: float = only(1.5)
    ball_size: float = only(0.02)
    enable_shooting: bool = only(False)
    u_rot_multiplier: float = only(0.0003)
    u_shoot_multiplier: float = only(0.6)
    shooting_radius: float = only(0.08)
    shooting_angle: float = only(1.5708)
    dict_obs: bool = only(False)

    force: sw.PerAgent[vec2]
    post: sw.PerAgent[vec2]  # a scripted red's last target, as an offset from the ball
    sparse_reward: sw.AgentInfo[real]
    ball_goal_pos_rew: sw.AgentInfo[real]
    all_agent_ball_pos_rew: sw.AgentInfo[real]
    ball_pos: sw.AgentInfo[vec2]
    dist_ball_to_goal: sw.AgentInfo[real]
    min_agent_dist_to_ball: sw.AgentInfo[real]
    touching_ball: sw.AgentInfo[bool]

    @property
    def ball(self) -> int:
        """The ball is the last agent, whose script keeps it off the edges."""
        return self.n_blue_agents + self.n_red_agents

    def check(self) -> None:
        self.team_is(self.ball + 1)

    def world(self) -> sw.WorldConfig:
        limits = {"gain": self.u_multiplier, "max_speed": self.max_speed, "damping": 0.05}
        blue = self.disc(0.025, **limits)
        red = blue if self.ai_red_agents else Mirrored(**blue.options())
        ball = self.disc(0.02, mass=self.ball_mass, max_speed=self.ball_max_speed, damping=0.05)
        walls = [segment(x, 0, 2 * MOUTH, upright=True) for x in (-1.575, 1.575)]
        for x, y in ((1, 1), (1, -1), (-1, 1), (-1, -1)):
            walls += [
                segment(1.5 * x, 0.4625 * y, 0.55, upright=True),
                segment(1.525 * x, MOUTH * y, 0.1),
            ]
        reds = self.n_red_agents
        return self.stage(
            [blue] * self.n_blue_agents + [red] * reds + [ball],
            groups=[
                sw.Group(name="agent_blue", size=self.n_blue_agents),
                sw.Group(name="agent_red", size=reds, scripted=reds * self.ai_red_agents),
                sw.Group(name="ball", size=1, scripted=1),
            ],
            obstacles=walls,
            bounds=(1.575, 0.725),
            substeps=2,
        )

    def blues(self) -> Any:
        return range(self.n_blue_agents)

    def reds(self) -> Any:
        return range(self.n_blue_agents, self.ball)

    def reset(self, e: int, i: int) -> None:
        if i < self.ball:
            middle = -0.725 if i < self.n_blue_agents else 0.725
            self.pos[e, i] = vec2(middle, 0.0) + d.uniform_box(self, e, 0.75)

    def script_agent_red(self, e: int, i: int) -> vec2:
        return football_script.play(self, e, i)

    def script_ball(self, e: int, i: int) -> vec2:
        (x, y), rising = self.pos[e, i], abs(self.vel[e, i][1])
        nudge = vec2(_off_edges(x, 1.5) * (abs(y) >= MOUTH), _off_edges(y, 0.75))
        return nudge * (0.05 * (1.0 - min(rising, 0.3) / 0.3))

    def update(self, e: int, i: int) -> None:
        self.force[e, i] = self.command[e, i]

    def score(self, e: int) -> int:
        """1 if the ball is in the goal on the right, and -1 for that on the left."""
        x, y = self.pos[e, self.ball]
        return ((x > GOAL) - (x < -GOAL)) * (abs(y) <= MOUTH)

    def terminated(self, e: int, success: bool) -> bool:
        return self.score(e) != 0

    def ball_to_goal(self, e: int, side: real) -> real:
        return d.norm(self.pos[e, self.ball] - vec2(GOAL * side, 0.0))

    def to_ball(self, e: int, team: Any) -> real:
        return min(self.apart(e, j, self.ball) for j in team)

    def paid(self, e: int, i: int, side: real, team: Any) -> real:
        self.sparse_reward[e, i] = goals = self.scoring_reward * side * self.score(e)
        self.ball_pos[e, i] = self.pos[e, self.ball]
        nearest, still = self.to_ball(e, team), d.norm(self.vel[e, self.ball]) <= 1e-6
        self.dist_ball_to_goal[e, i] = self.ball_to_goal(e, side)
        self.min_agent_dist_to_ball[e, i], self.touching_ball[e, i] = nearest, nearest <= 0.055
        if not self.dense_reward:
            return goals
        far = still and nearest >= self.distance_to_ball_trigger
        fetching = self.pos_shaping_factor_agent_ball * d.progress(self.to_ball, e, team) * far
        gain = self.pos_shaping_factor_ball_goal * d.progress(self.ball_to_goal, e, side)
        self.all_agent_ball_pos_rew[e, i], self.ball_goal_pos_rew[e, i] = fetching, gain
        return goals + gain + fetching

    def reward_agent_blue(self, e: int, i: int) -> real:
        return self.paid(e, i, 1.0, self.blues())

    def reward_agent_red(self, e: int, i: int) -> real:
        return 0.0 if self.ai_red_agents else self.paid(e, i, -1.0, self.reds())

    def about(self, e: int, i: int, j: int, mirror: vec2) -> Any:
        apart, faster = self.pos[e, i] - self.pos[e, j], self.vel[e, i] - self.vel[e, j]
        return [each * mirror for each in (apart, faster, self.vel[e, j], self.force[e, j])]

    def view(self, e: int, i: int, side: real, team: Any, rivals: Any) -> Any:
        mirror, goal = vec2(side, 1.0), vec2(GOAL, 0.0)
        from_ball, faster, ball_vel, ball_force = self.about(e, i, self.ball, mirror)
        mates = [k + (k >= i) for k in team[:-1]] if self.observe_teammates else []
        return {
            "force": self.force[e, i] * mirror,
            "from_ball": from_ball,
            "vel_from_ball": faster,
            "ball_from_goal": self.pos[e, self.ball] * mirror - goal,
            "ball_vel": ball_vel,
            "ball_force": ball_force,
            "from_goal": self.pos[e, i] * mirror - goal,
            "vel": self.vel[e, i] * mirror,
            "rivals": [self.about(e, i, j, mirror) for j in rivals if self.observe_adversaries],
            "mates": [self.about(e, i, j, mirror) for j in mates],
        }

    def observe_agent_blue(self, e: int, i: int) -> Any:
        return self.view(e, i, 1.0, list(self.blues()), self.reds())

    def observe_agent_red(self, e: int, i: int) -> Any:
        if self.ai_red_agents:
            return self.own(e, i)
        return self.view(e, i, -1.0, list(self.reds()), self.blues())
