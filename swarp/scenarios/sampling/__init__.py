"""The team consumes a field that it senses only nearby."""

import math
from typing import Any

import warp as wp

import swarp as sw
from swarp import bounded, real, vec2
from swarp import device as d

RADIUS = 0.05


class Sampling(sw.Arena):
    """Agents consume a sum of Gaussians of height 1 that lies on a square grid.

    An agent empties the cell that its centre is in, and agents that enter a cell together split it.

    The grid has `n_cells` a side, by default as many as make cells 0.125 wide. At `difficulty` 0
    the team needs a quarter of `target_share`. A new difficulty applies at once.

    Start: `n_peaks` centres, each uniform over the middle 80% of each axis. Their standard
    deviation is `peak_width` times the half extent. Each agent is uniform over the free space; its
    first cell is empty and is no part of the total. The arena has 1 m² an agent.

    Observation, 18 numbers: position over the half extent (2), velocity (2), offset from the centre
    of one's cell in half cells (2), what is left in the 3 by 3 cells around (9; x varies fastest,
    from -x, -y; 0 outside the arena), the share consumed over the share needed (1), and the offset
    to the nearest agent (2; zeros if there is none).

    Action: a velocity.

    Reward: `sample_factor` * `n_agents` * `sampled`, mixed with the team's mean by `shaping_share`,
    plus `success_bonus` on success. The team's mean is the rise in `sample_factor` * `share`.

    Ending: success, when `share` reaches `target_share`.

    Info: `sampled`, the share of the field that each agent took on this step, and `share`, the
    share consumed so far.
    """

    n_peaks: int = bounded(3, least=1, most=64)
    n_cells: int | None = bounded(None, least=3, most=1024)
    difficulty: float = bounded(1.0, least=0.0, most=1.0)
    peak_width: float = bounded(0.25, above=0.0)
    target_share: float = bounded(0.7, above=0.0, most=0.99)
    sample_factor: float = bounded(5.0, least=0.0)
    shaping_share: float = bounded(0.0, least=0.0, most=1.0)
    success_bonus = 2.0

    # A Gaussian is a product: peak k adds profile[e, x, k][0] * profile[e, y, k][1] to cell x, y.
    profile: sw.PerEnv[vec2] = sw.sized("side", "n_peaks")
    emptied: sw.PerEnv[bool] = sw.sized("side", "side")  # indexed [e, y, x]
    total: sw.PerEnv[real]
    consumed: sw.PerEnv[real]  # as a share of the total
    sampled: sw.AgentInfo[real]
    share: sw.EnvInfo[real]
    _cell: sw.AgentInfo[int]
    _team_sampled: sw.EnvInfo[real]

    @property
    def side(self) -> int:
        """The number of cells along a side of the grid."""
        return self.n_cells or max(round(16 * self.extent), 3)

    @property
    def cells_per_metre(self) -> float:
        return self.side / (2 * self.extent)

    @property
    def needed_share(self) -> float:
        """The share to consume at the present difficulty."""
        return self.target_share * (1 + 3 * self.difficulty) / 4

    @property
    def horizon(self) -> int:
        return round(150 * max(self.side * self.extent / (4 * self.n_agents), 1))

    def check(self) -> None:
        self.require_room("{n_agents}", (self.n_agents, 1.25 * RADIUS))
        wide = self.cells_per_metre * RADIUS < 1
        self.require(wide, "of {n_cells} in {half_extent}, those by the walls cannot be reached")
        self.require(self.peak_width * self.side >= 2, "{peak_width} is under one of {n_cells}")
        self.require(
            2 * self.n_agents <= self.side**2, "{n_agents} would start on most of {n_cells}"
        )

    def draw(self, canvas: Any, state: Any) -> None:
        full = state.profile[..., 1] @ state.profile[..., 0].T
        canvas.field(full * ~state.emptied / full.max())
        canvas.note(f"{state.consumed:.0%} of {self.needed_share:.0%}")

    def reset_env(self, e: int) -> None:
        total = 0.0
        for k in range(self.n_peaks):
            peak, mass = d.uniform_box(self, e, 0.8, i=k, draw=1), vec2(0.0)
            for c in range(self.side):
                z = ((2 * c + 1) / self.side - 1.0 - peak) / self.peak_width
                self.profile[e, c, k] = heights = vec2([math.exp(-0.5 * x * x) for x in z])
                mass += heights
            total += mass[0] * mass[1]
        self.total[e] = total

    def reset(self, e: int, i: int) -> None:
        super().reset(e, i)
        x, y = self.cell(e, i)
        self.total[e] -= self.left_in(e, x, y)
        self.emptied[e, y, x] = True

    def in_cells(self, e: int, i: int) -> vec2:
        return (self.pos[e, i] + self.extent) * self.cells_per_metre

    def cell(self, e: int, i: int) -> Any:
        return [d.clamp(int(x), 0, self.side - 1) for x in self.in_cells(e, i)]

    def left_in(self, e: int, x: int, y: int) -> real:
        full = sum(self.profile[e, x, k][0] * self.profile[e, y, k][1] for k in range(self.n_peaks))
        return wp.where(self.emptied[e, y, x], 0.0, full)

    def update(self, e: int, i: int) -> None:
        x, y = self.cell(e, i)
        self._cell[e, i] = y * self.side + x

    def take(self, e: int, i: int) -> real:
        sharing = sum(self._cell[e, j] == self._cell[e, i] for j in range(self.n_agents))
        return self.left_in(e, *self.cell(e, i)) / (sharing * self.total[e])

    def update_env(self, e: int) -> None:
        team = 0.0
        for i in range(self.n_agents):
            self.sampled[e, i] = taken = self.take(e, i)
            team += taken
        for i in range(self.n_agents):
            x, y = self.cell(e, i)
            self.emptied[e, y, x] = True
        self._team_sampled[e] = team
        self.consumed[e] = self.share[e] = self.consumed[e] + team

    def success(self, e: int) -> bool:
        return self.share[e] >= self.needed_share

    def dense_reward(self, e: int, i: int) -> real:
        own = self.n_agents * self.sampled[e, i]
        shaping = wp.lerp(own, self._team_sampled[e], self.shaping_share)
        return self.sample_factor * shaping

    def seen(self, e: int, x: int, y: int) -> real:
        column, row = d.clamp(x, 0, self.side - 1), d.clamp(y, 0, self.side - 1)
        return self.left_in(e, column, row) * (column == x) * (row == y)

    def observe(self, e: int, i: int) -> Any:
        p, (x, y) = self.pos[e, i], self.cell(e, i)
        return {
            "pos": p / self.extent,
            "vel": self.vel[e, i],
            "within": 2.0 * (self.in_cells(e, i) - vec2(x, y)) - 1.0,
            "cells": [self.seen(e, x + dx, y + dy) for dy in range(-1, 2) for dx in range(-1, 2)],
            "consumed": self.consumed[e] / self.needed_share,
            "to_nearest": self.pos[e, d.nearest(self, e, i)] - p,
        }
