"""Pursuers against evaders."""

import math
from typing import Any

import swarp as sw
from swarp import bounded, real, vec2
from swarp import device as d

RADIUS = 0.05
OBSTACLE = 0.15  # an obstacle's radius
HEAD_START = 0.5
"""The least distance between an evader and a pursuer at the start."""

WALL_FEAR = 0.3
"""How strongly a wall or an obstacle repels a scripted evader, relative to a pursuer."""


class Tag(sw.Task):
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

    progress: sw.AgentInfo[real]
    caught: sw.EnvInfo[int]

    @property
    def n_pursuers(self) -> int:
        return self.n_agents - self.n_evaders

    @property
    def extent(self) -> float:
        return math.sqrt(max(self.n_agents + self.n_obstacles, 7) / 7)

    @property
    def horizon(self) -> int:
        return round(200 * self.extent)

    def check(self) -> None:
        self.require(self.n_pursuers > 0, "{n_evaders} of {n_agents} is everyone")

    def world(self) -> sw.WorldConfig:
        evader = sw.Holonomic(max_speed=self.evader_speed * (1 + self.difficulty) / 2)
        return self.arena(
            [sw.Holonomic()] * self.n_pursuers + [evader] * self.n_evaders,
            groups=[
                sw.Group(name="pursuers", size=self.n_pursuers, scripted=self.scripted_pursuers),
                sw.Group(name="evaders", size=self.n_evaders, scripted=self.scripted_evaders),
            ],
            obstacles=[sw.Circle(radius=OBSTACLE)] * self.n_obstacles,
            alive_mask=True,
        )

    def draw(self, canvas: Any, state: Any) -> None:
        n = self.n_pursuers
        for at, alive in zip(state.pos[n:], state.alive[n:], strict=True):
            canvas.circle(at, RADIUS + self.catch_gap if alive else RADIUS, "muted")
        canvas.note(f"{(~state.alive).sum()} of {self.n_evaders} caught")

    def reset_env(self, e: int) -> None:
        if self.n_obstacles:
            room = self.extent - OBSTACLE - 4.0 * RADIUS
            d.scatter(self, e, self.obstacle_pos, room, 2.0 * OBSTACLE + 4.0 * RADIUS, draw=2)

    def start_is_free(self, e: int, i: int, p: vec2) -> bool:
        ahead = i < self.n_pursuers or d.apart(self.pos, e, self.n_pursuers, p, HEAD_START)
        return ahead and super().start_is_free(e, i, p)

    def distance(self, e: int, i: int, j: int) -> real:
        return d.norm(self.pos[e, j] - self.pos[e, i])

    def rival(self, e: int, i: int) -> int:
        """The nearest agent of the other group that is alive, or `i` itself."""
        if d.in_group(self, i, "evaders"):
            return max(d.argmin(self.distance(e, i, j) for j in range(self.n_pursuers)), 0)
        n = self.n_pursuers
        j = d.argmin(self.distance(e, i, j) for j in range(n, self.n_agents) if self.alive[e, j])
        return i if j < 0 else j

    def script_pursuers(self, e: int, i: int) -> vec2:
        offset = self.pos[e, self.rival(e, i)] - self.pos[e, i]
        return offset / d.norm(offset)

    def fright(self, e: int, i: int, j: int) -> vec2:
        away = self.pos[e, i] - self.pos[e, j]
        return away / d.norm(away) ** 3

    def script_evaders(self, e: int, i: int) -> vec2:
        normal, gap = d.clearance(self, e, self.pos[e, i])
        push = sum(self.fright(e, i, j) for j in range(self.n_pursuers))
        push += normal * (WALL_FEAR / (gap * gap))
        return push * (self.max_speed[e, i] / d.norm(push))

    def update(self, e: int, i: int) -> None:
        self.progress[e, i] = closer = d.progress(self.distance, e, i, self.before.rival(e, i))
        if d.in_group(self, i, "evaders"):
            self.progress[e, i] = -closer * self.before.alive[e, i]
            nearest = min(self.distance(e, i, j) for j in range(self.n_pursuers))
            self.alive[e, i] = self.alive[e, i] and nearest >= 2.0 * RADIUS + self.catch_gap

    def left(self, e: int) -> int:
        """The number of evaders not yet caught."""
        return sum(self.alive[e, j] for j in range(self.n_pursuers, self.n_agents))

    def update_env(self, e: int) -> None:
        self.caught[e] = d.progress(self.left, e)

    def success(self, e: int) -> bool:
        return self.left(e) == 0

    def reward_pursuers(self, e: int, i: int) -> real:
        paid = self.catch_reward * self.caught[e] + self.shaping * self.progress[e, i]
        return paid + self.success_bonus * self.succeeded[e]

    def reward_evaders(self, e: int, i: int) -> real:
        return self.shaping * self.progress[e, i] - self.catch_reward * (not self.alive[e, i])

    def own(self, e: int, i: int) -> Any:
        normal, distance = d.clearance(self, e, self.pos[e, i])
        return {
            "pos": self.pos[e, i],
            "vel": self.vel[e, i],
            "normal": normal,
            "gap": distance - RADIUS,
        }

    def observe_pursuers(self, e: int, i: int) -> Any:
        p, prey, n = self.pos[e, i], self.rival(e, i), self.n_pursuers
        evaders = range(n, self.n_agents)
        return self.own(e, i) | {
            "to_prey": self.pos[e, prey] - p,
            "prey_vel": self.vel[e, prey],
            "mates": [self.pos[e, (i + k) % n] - p for k in range(1, n)],
            "evaders": [d.vector(self.pos[e, j] - p, 1.0) * self.alive[e, j] for j in evaders],
        }

    def observe_evaders(self, e: int, i: int) -> Any:
        offsets = [self.pos[e, j] - self.pos[e, i] for j in range(self.n_pursuers)]
        return self.own(e, i) | {"pursuers": offsets}
