"""The team covers targets that each need several agents at once."""

import math
from typing import Any

import warp as wp

import swarp as sw
from swarp import bounded, real, vec2
from swarp import device as d

RADIUS = 0.05


class Discovery(sw.Arena):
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
    cover_radius: float = bounded(0.15, above=0.0)
    cover_reward: float = bounded(1.0, least=0.0)
    approach_factor: float = bounded(0.5, least=0.0)
    success_bonus = 2.0

    target: sw.PerEnv[vec2] = sw.sized("n_targets")
    covered: sw.PerEnv[bool] = sw.sized("n_targets")
    visitors: sw.Summary[int] = sw.sized("n_targets")
    centroid: sw.Summary[vec2]
    focus: sw.Summary[int]  # -1 once all are covered
    newly_covered: sw.EnvInfo[int]
    n_covered: sw.EnvInfo[int]

    @property
    def extent(self) -> float:
        return self.half_extent or math.sqrt(max(self.n_agents / 5, self.n_targets / 6, 1))

    @property
    def horizon(self) -> int:
        return round(150 * self.extent * math.sqrt(max(self.n_targets / 6, 1)))

    def check(self) -> None:
        enough = self.agents_per_target <= self.n_agents
        self.require(enough, "{agents_per_target} is more than the team has: {n_agents}")
        fit = self.cover_radius >= 1.2 * RADIUS * math.sqrt(self.agents_per_target - 1)
        self.require(fit, "{agents_per_target} do not fit within {cover_radius}")
        r, what = self.cover_radius, "{n_agents} and {n_targets} of {cover_radius}"
        self.require_room(what, (self.n_targets - 1, r), border=r)
        self.require_room(
            what, (self.n_agents, 1.25 * RADIUS), (self.n_targets, r + RADIUS), most=0.4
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
        d.scatter(self, e, self.target, self.extent - self.cover_radius, 2.0 * self.cover_radius, 1)

    def start_is_free(self, e: int, i: int, p: vec2) -> bool:
        outside = d.apart(self.target, e, self.n_targets, p, self.cover_radius + RADIUS)
        return outside and super().start_is_free(e, i, p)

    def count_visitors(self, e: int, t: int) -> int:
        p, most = self.target[e, t], self.cover_radius * self.cover_radius
        return sum(wp.length_sq(self.pos[e, i] - p) < most for i in range(self.n_agents))

    def nearest_open(self, e: int, p: vec2) -> int:
        return d.argmin(
            wp.where(self.covered[e, t], math.inf, wp.length_sq(self.target[e, t] - p))
            for t in range(self.n_targets)
        )

    def count_covered(self, e: int) -> int:
        return sum(self.covered[e, t] for t in range(self.n_targets))

    def summarize(self, e: int) -> None:
        self.centroid[e] = centroid = d.mean(self.pos, e)
        self.focus[e] = self.nearest_open(e, centroid)
        for t in range(self.n_targets):
            self.visitors[e, t] = self.count_visitors(e, t)

    def update_env(self, e: int) -> None:
        count = 0
        for t in range(self.n_targets):
            visited = self.count_visitors(e, t) >= self.agents_per_target
            self.covered[e, t] = covered = self.covered[e, t] | visited
            count += covered
        self.n_covered[e] = count
        self.newly_covered[e] = count - self.before.count_covered(e)

    def success(self, e: int) -> bool:
        return self.n_covered[e] == self.n_targets

    def to_focus(self, e: int, i: int) -> real:
        t = d.clamp(self.focus[e], 0, self.n_targets - 1)
        return (self.focus[e] >= 0) * d.norm(self.target[e, t] - self.pos[e, i])

    def dense_reward(self, e: int, i: int) -> real:
        approach = d.progress(self.to_focus, e, i)
        return self.cover_reward * self.newly_covered[e] + self.approach_factor * approach

    def sight(self, e: int, p: vec2, target: int) -> Any:
        t, is_open = d.clamp(target, 0, self.n_targets - 1), target >= 0
        filled = self.visitors[e, t] * (1.0 / self.agents_per_target)
        return {"offset": (self.target[e, t] - p) * is_open, "filled": filled * is_open}

    def observe(self, e: int, i: int) -> Any:
        p = self.pos[e, i]
        return {
            "pos": p / self.extent,
            "vel": self.vel[e, i],
            "to_centroid": self.centroid[e] - p,
            "covered": self.count_covered(e) * (1.0 / self.n_targets),
            "focus": self.sight(e, p, self.focus[e]),
            "nearest": self.sight(e, p, self.nearest_open(e, p)),
            "neighbours": d.neighbours(self, e, i, self.pos),
        }
