"""The team covers targets that each need several agents at once."""

import math
from typing import Any

import warp as wp

from swarp import (
    EnvInfo,
    Holonomic,
    PerEnv,
    Scenario,
    Summary,
    WorldConfig,
    bounded,
    occupancy,
    real,
    sized,
    vec2,
)
from swarp.device import apart, argmin, norm, sample, to_neighbour

RADIUS = 0.05


class Discovery(Scenario):
    """Agents cover every target, several at a time.

    A target is covered for good once `agents_per_target` agents are within `cover_radius` of it on
    the same step. The focus is the open (not yet covered) target nearest the team's centroid.

    Start: each target is uniform over the places where its circle is inside the arena and clear of
    those before. Each agent is uniform over the free space wholly outside the circles. The arena
    has 0.8 m² for each agent or 2/3 m² for each target, whichever is more.

    Observation, 13 + 2 * n_neighbours numbers: position over the half extent (2), velocity (2),
    offset to the team's centroid (2), and the share of targets covered (1). Then, for the focus and
    for one's nearest open target: its offset (2) and the agents at it over `agents_per_target` (1);
    zeros once all are covered. Last come offsets to the nearest neighbours (zeros if there is
    none).

    Action: a velocity.

    Reward: the rise in two potentials, which are `cover_reward` * the number covered, and
    -`approach_factor` * own distance to the focus, which is 0 once all are covered. `success_bonus`
    is added on success.

    Ending: success, when every target is covered.

    Info: `newly_covered`, the targets covered on this step, and `n_covered`, those covered so far.
    """

    n_agents = 5
    n_targets: int = bounded(6, least=1, most=256)
    agents_per_target: int = bounded(2, least=1)
    n_neighbours: int = bounded(2, least=1, most=64)
    half_extent: float | None = bounded(None, above=0.0)
    cover_radius: float = bounded(0.15, above=0.0)
    cover_reward: float = bounded(1.0, least=0.0)
    approach_factor: float = bounded(0.5, least=0.0)
    success_bonus: float = 2.0

    target: PerEnv[vec2] = sized("n_targets")
    covered: PerEnv[bool] = sized("n_targets")
    visitors: Summary[int] = sized("n_targets")
    centroid: Summary[vec2]
    focus: Summary[int]  # -1 once all are covered
    newly_covered: EnvInfo[int]
    n_covered: EnvInfo[int]

    @property
    def extent(self) -> float:
        """The arena's half extent."""
        return self.half_extent or math.sqrt(max(self.n_agents / 5, self.n_targets / 6, 1))

    @property
    def horizon(self) -> int:
        return round(150 * self.extent * math.sqrt(max(self.n_targets / 6, 1)))

    def check(self) -> None:
        needed = self.agents_per_target
        if needed > self.n_agents:
            raise ValueError(
                f"agents_per_target={needed} is more than the team has: n_agents={self.n_agents}"
            )
        if self.cover_radius < 1.2 * RADIUS * math.sqrt(needed - 1):
            raise ValueError(
                f"agents_per_target={needed} do not fit within cover_radius={self.cover_radius}"
            )
        discs = (self.n_agents, 1.25 * RADIUS), (self.n_targets, self.cover_radius + RADIUS)
        earlier = self.n_targets - 1, self.cover_radius
        targets = occupancy(self.extent - self.cover_radius, earlier)
        if targets > 0.3 or occupancy(self.extent - RADIUS, *discs) > 0.4:
            raise ValueError(
                f"n_agents={self.n_agents} and n_targets={self.n_targets} of cover_radius="
                f"{self.cover_radius} do not fit an arena of half_extent={self.extent}"
            )

    def world(self) -> WorldConfig:
        return WorldConfig(
            agents=[Holonomic(radius=RADIUS)] * self.n_agents,
            half_extent=self.extent,
            n_neighbours=self.n_neighbours,
        )

    def draw(self, canvas: Any, state: Any) -> None:
        for target, covered in zip(state.target, state.covered, strict=True):
            colour = "goal" if covered else "muted"
            words = "done" if covered else f"needs {self.agents_per_target}"
            canvas.circle(target, self.cover_radius, colour, fill=0.35 if covered else 0.08)
            canvas.text(target, words, colour, within=self.cover_radius)
        canvas.goals("target", 0.0)
        canvas.note(f"covered {state.covered.sum()}/{self.n_targets}")

    def reset_env(self, e: int) -> None:
        room = vec2(self.extent - self.cover_radius)
        for t in range(self.n_targets):
            self.target[e, t] = sample(self, e, t, 1, room, self.target_is_free)

    def target_is_free(self, e: int, t: int, p: vec2) -> bool:
        return apart(self.target, e, t, p, 2.0 * self.cover_radius)

    def start_is_free(self, e: int, i: int, p: vec2) -> bool:
        outside = apart(self.target, e, self.n_targets, p, self.cover_radius + RADIUS)
        return outside and super().start_is_free(e, i, p)

    def count_visitors(self, e: int, t: int) -> int:
        p, most = self.target[e, t], self.cover_radius * self.cover_radius
        return sum(int(wp.length_sq(self.pos[e, i] - p) < most) for i in range(self.n_agents))

    def nearest_open(self, e: int, p: vec2) -> int:
        return argmin(
            wp.where(self.covered[e, t], math.inf, wp.length_sq(self.target[e, t] - p))
            for t in range(self.n_targets)
        )

    def count_covered(self, e: int) -> int:
        return sum(int(self.covered[e, t]) for t in range(self.n_targets))

    def summarize(self, e: int) -> None:
        centroid = sum(self.pos[e, i] for i in range(self.n_agents)) / real(self.n_agents)
        self.centroid[e] = centroid
        self.focus[e] = self.nearest_open(e, centroid)
        for t in range(self.n_targets):
            self.visitors[e, t] = self.count_visitors(e, t)

    def update_env(self, e: int) -> None:
        count = 0
        for t in range(self.n_targets):
            covered = wp.where(
                self.count_visitors(e, t) >= self.agents_per_target, True, self.covered[e, t]
            )
            self.covered[e, t] = covered
            count += int(covered)
        self.n_covered[e] = count
        self.newly_covered[e] = count - self.before.count_covered(e)

    def success(self, e: int) -> bool:
        return self.n_covered[e] == self.n_targets

    def to_focus(self, e: int, i: int) -> real:
        t = self.focus[e]
        return real(t >= 0) * norm(self.target[e, max(t, 0)] - self.pos[e, i])

    def reward(self, e: int, i: int) -> real:
        return (
            self.cover_reward * real(self.newly_covered[e])
            + self.approach_factor * (self.before.to_focus(e, i) - self.to_focus(e, i))
            + self.success_bonus * real(self.succeeded[e])
        )

    def sight(self, e: int, p: vec2, t: int) -> Any:
        filled = real(self.visitors[e, max(t, 0)]) * (1.0 / self.agents_per_target)
        return [self.target[e, max(t, 0)] - p, filled] * real(t >= 0)

    def observe(self, e: int, i: int) -> Any:
        p = self.pos[e, i]
        return [
            p / self.extent,
            self.vel[e, i],
            self.centroid[e] - p,
            real(self.count_covered(e)) * (1.0 / self.n_targets),
            self.sight(e, p, self.focus[e]),
            self.sight(e, p, self.nearest_open(e, p)),
            [to_neighbour(self, e, i, k, self.pos) for k in range(self.n_neighbours)],
        ]
