"""Pursuers against evaders."""

import math
from typing import Any

from swarp import (
    AgentInfo,
    Circle,
    EnvInfo,
    Group,
    Holonomic,
    Scenario,
    WorldConfig,
    bounded,
    real,
    vec2,
)
from swarp.device import apart, argmin, clearance, in_group, norm, sample, unrolled

RADIUS = 0.05
OBSTACLE = 0.15  # an obstacle's radius
HEAD_START = 0.5
"""The least distance between an evader and a pursuer at the start."""

WALL_FEAR = 0.3
"""How strongly a wall or an obstacle repels a scripted evader, relative to a pursuer."""


class Tag(Scenario):
    """Pursuers must catch faster evaders in a walled arena. A caught evader leaves the world.

    Groups: "pursuers", then the `n_evaders` "evaders". The last `scripted_pursuers` run at the
    nearest evader. The last `scripted_evaders` flee pursuers, obstacles and walls; by default one
    does, which gives pursuers a fixed opponent to be measured by. Pursuers top out at 1 m/s, and
    evaders at `evader_speed` times (1 + `difficulty`) / 2.

    Start: obstacles, then agents, are uniform over the free space. Each evader is at least 0.5 from
    every pursuer. The arena grows with the teams.

    Observation: each begins with position (2), velocity (2), and the outward normal (2) and gap (1)
    of the nearest obstacle or wall. A pursuer's goes on with the offset to the nearest evader (2)
    and its velocity (2), the offset to each other pursuer (2), and for each evader its offset (2)
    and 1, or zeros once it is caught. An evader's goes on with the offset to each pursuer (2).

    Action: a velocity.

    Reward: a pursuer gets `catch_reward` for each evader that any pursuer catches,
    `shaping` * `progress` toward the evader that was nearest, and `success_bonus` on success. An
    evader pays `catch_reward` when caught, and gets `shaping` * `progress` away from the pursuer
    that was nearest.

    Ending: success, which is the pursuers', when every evader is caught. An evader is caught when
    a pursuer comes within a gap of `catch_gap`.

    Info: `progress`, how many were `caught` in the step, and who is `alive`.
    """

    n_agents: int = bounded(5, least=2, most=64)
    n_evaders: int = bounded(2, least=1)
    scripted_evaders: int = bounded(1, least=0)
    scripted_pursuers: int = bounded(0, least=0)
    n_obstacles: int = bounded(2, least=0, most=4)
    difficulty: float = bounded(1.0, least=0.0, most=1.0)
    evader_speed: float = bounded(1.2, above=0.0)
    catch_gap: float = bounded(0.05, above=0.0, most=0.2)
    catch_reward: float = 1.0
    shaping: float = bounded(0.3, least=0.0)
    success_bonus: float = 1.0

    progress: AgentInfo[real]
    caught: EnvInfo[int]

    @property
    def n_pursuers(self) -> int:
        return self.n_agents - self.n_evaders

    @property
    def extent(self) -> float:
        """The arena's half extent."""
        return math.sqrt(max(self.n_agents + self.n_obstacles, 7) / 7)

    @property
    def horizon(self) -> int:
        return round(200 * self.extent)

    def check(self) -> None:
        if self.n_pursuers < 1:
            raise ValueError(f"n_evaders={self.n_evaders} of n_agents={self.n_agents} is everyone")

    def world(self) -> WorldConfig:
        evader = Holonomic(radius=RADIUS, max_speed=self.evader_speed * (1 + self.difficulty) / 2)
        return WorldConfig(
            agents=[Holonomic(radius=RADIUS)] * self.n_pursuers + [evader] * self.n_evaders,
            groups=[
                Group(name="pursuers", size=self.n_pursuers, scripted=self.scripted_pursuers),
                Group(name="evaders", size=self.n_evaders, scripted=self.scripted_evaders),
            ],
            obstacles=[Circle(radius=OBSTACLE)] * self.n_obstacles,
            half_extent=self.extent,
            alive_mask=True,
        )

    def draw(self, canvas: Any, state: Any) -> None:
        n = self.n_pursuers
        for at, alive in zip(state.pos[n:], state.alive[n:], strict=True):
            canvas.circle(at, RADIUS + self.catch_gap if alive else RADIUS, "muted")
        canvas.note(f"{(~state.alive).sum()} of {self.n_evaders} caught")

    def reset_env(self, e: int) -> None:
        room = vec2(self.extent - OBSTACLE - 4.0 * RADIUS)
        for m in range(self.n_obstacles):
            self.obstacle_pos[e, m] = sample(self, e, m, 2, room, self.obstacle_is_free)

    def obstacle_is_free(self, e: int, m: int, p: vec2) -> bool:
        return apart(self.obstacle_pos, e, m, p, 2.0 * OBSTACLE + 4.0 * RADIUS)

    def start_is_free(self, e: int, i: int, p: vec2) -> bool:
        ahead = i < self.n_pursuers or apart(self.pos, e, self.n_pursuers, p, HEAD_START)
        return ahead and super().start_is_free(e, i, p)

    def distance(self, e: int, i: int, j: int) -> real:
        return norm(self.pos[e, j] - self.pos[e, i])

    def rival(self, e: int, i: int) -> int:
        """The nearest agent of the other group that is alive, or `i` itself."""
        if in_group(self, i, "evaders"):
            return max(argmin(self.distance(e, i, j) for j in range(self.n_pursuers)), 0)
        n = self.n_pursuers
        j = argmin(self.distance(e, i, j) for j in range(n, self.n_agents) if self.alive[e, j])
        return i if j < 0 else j

    def script_pursuers(self, e: int, i: int) -> vec2:
        offset = self.pos[e, self.rival(e, i)] - self.pos[e, i]
        return offset / norm(offset)

    def fright(self, e: int, i: int, j: int) -> vec2:
        away = self.pos[e, i] - self.pos[e, j]
        return away / (norm(away) * norm(away) * norm(away))

    def script_evaders(self, e: int, i: int) -> vec2:
        normal, gap = clearance(self, e, self.pos[e, i])
        push = sum(self.fright(e, i, j) for j in range(self.n_pursuers))
        push += normal * (WALL_FEAR / (gap * gap))
        return push * (self.max_speed[e, i] / norm(push))

    def update(self, e: int, i: int) -> None:
        j = self.before.rival(e, i)
        closer = self.before.distance(e, i, j) - self.distance(e, i, j)
        self.progress[e, i] = closer
        if in_group(self, i, "evaders"):
            self.progress[e, i] = -closer * real(self.before.alive[e, i])
            nearest = min(self.distance(e, i, j) for j in range(self.n_pursuers))
            self.alive[e, i] = self.alive[e, i] and nearest >= 2.0 * RADIUS + self.catch_gap

    def left(self, e: int) -> int:
        """The number of evaders not yet caught."""
        return sum(int(self.alive[e, j]) for j in range(self.n_pursuers, self.n_agents))

    def update_env(self, e: int) -> None:
        self.caught[e] = self.before.left(e) - self.left(e)

    def success(self, e: int) -> bool:
        return self.left(e) == 0

    def reward_pursuers(self, e: int, i: int) -> real:
        paid = self.catch_reward * real(self.caught[e]) + self.shaping * self.progress[e, i]
        return paid + self.success_bonus * real(self.succeeded[e])

    def reward_evaders(self, e: int, i: int) -> real:
        return self.shaping * self.progress[e, i] - self.catch_reward * real(not self.alive[e, i])

    def own(self, e: int, i: int) -> Any:
        normal, distance = clearance(self, e, self.pos[e, i])
        return [self.pos[e, i], self.vel[e, i], normal, distance - RADIUS]

    def observe_pursuers(self, e: int, i: int) -> Any:
        p, prey, n = self.pos[e, i], self.rival(e, i), self.n_pursuers
        return [
            self.own(e, i),
            self.pos[e, prey] - p,
            self.vel[e, prey],
            [self.pos[e, (i + k) % n] - p for k in unrolled(1, n)],
            [[self.pos[e, j] - p, 1.0] * real(self.alive[e, j]) for j in range(n, self.n_agents)],
        ]

    def observe_evaders(self, e: int, i: int) -> Any:
        return [self.own(e, i), [self.pos[e, j] - self.pos[e, i] for j in range(self.n_pursuers)]]
