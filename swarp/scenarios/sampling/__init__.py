"""The team consumes a field that it senses only nearby."""

import math
from typing import Any

import warp as wp

from swarp import (
    AgentInfo,
    EnvInfo,
    Holonomic,
    PerEnv,
    Scenario,
    WorldConfig,
    bounded,
    occupancy,
    real,
    sized,
    vec2,
)
from swarp.device import clamp, nearest, uniform2

RADIUS = 0.05


class Sampling(Scenario):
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
    half_extent: float | None = bounded(None, above=0.0)
    peak_width: float = bounded(0.25, above=0.0)
    target_share: float = bounded(0.7, above=0.0, most=0.99)
    sample_factor: float = bounded(5.0, least=0.0)
    shaping_share: float = bounded(0.0, least=0.0, most=1.0)
    success_bonus: float = 2.0

    # A Gaussian is a product: peak k adds profile[e, x, k][0] * profile[e, y, k][1] to cell x, y.
    profile: PerEnv[vec2] = sized("side", "n_peaks")
    emptied: PerEnv[bool] = sized("side", "side")  # indexed [e, y, x]
    total: PerEnv[real]
    consumed: PerEnv[real]  # as a share of the total
    sampled: AgentInfo[real]
    share: EnvInfo[real]
    _column: AgentInfo[int]
    _row: AgentInfo[int]
    _team_sampled: EnvInfo[real]

    @property
    def extent(self) -> float:
        """The arena's half extent."""
        return self.half_extent or math.sqrt(max(self.n_agents, 4) / 4)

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
        if occupancy(self.extent - RADIUS, (self.n_agents, 1.25 * RADIUS)) > 0.3:
            raise ValueError(
                f"n_agents={self.n_agents} do not fit an arena of half_extent={self.extent}"
            )
        if self.cells_per_metre * RADIUS >= 1:
            raise ValueError(
                f"n_cells={self.side} in an arena of half_extent={self.extent} are no wider than "
                f"an agent's radius, so those by the walls cannot be reached"
            )
        if self.peak_width * self.side < 2:
            raise ValueError(f"peak_width={self.peak_width} is under one of n_cells={self.side}")
        if 2 * self.n_agents > self.side**2:
            raise ValueError(
                f"n_agents={self.n_agents} would start on most of a grid of n_cells={self.side}"
            )

    def world(self) -> WorldConfig:
        return WorldConfig(
            agents=[Holonomic(radius=RADIUS)] * self.n_agents, half_extent=self.extent
        )

    def draw(self, canvas: Any, state: Any) -> None:
        full = state.profile[..., 1] @ state.profile[..., 0].T
        canvas.field(full * ~state.emptied / full.max())
        canvas.note(f"{state.consumed:.0%} of {self.needed_share:.0%}")

    def reset_env(self, e: int) -> None:
        total = 0.0
        for k in range(self.n_peaks):
            peak = (uniform2(self, e, k, 1) * 2.0 - vec2(1.0)) * 0.8
            mass = vec2(0.0)
            for c in range(self.side):
                z = (vec2(real(2 * c + 1) / real(self.side) - 1.0) - peak) / self.peak_width
                heights = vec2(wp.exp(-0.5 * z[0] * z[0]), wp.exp(-0.5 * z[1] * z[1]))
                self.profile[e, c, k] = heights
                mass += heights
            total += mass[0] * mass[1]
        self.total[e] = total

    def reset(self, e: int, i: int) -> None:
        super().reset(e, i)
        x, y = self.cell(self.pos[e, i][0]), self.cell(self.pos[e, i][1])
        self.total[e] -= self.left_in(e, x, y)
        self.emptied[e, y, x] = True

    def in_cells(self, x: real) -> real:
        return (x + self.extent) * self.cells_per_metre

    def cell(self, x: real) -> int:
        return clamp(int(self.in_cells(x)), 0, self.side - 1)

    def left_in(self, e: int, x: int, y: int) -> real:
        full = sum(self.profile[e, x, k][0] * self.profile[e, y, k][1] for k in range(self.n_peaks))
        return wp.where(self.emptied[e, y, x], 0.0, full)

    def update(self, e: int, i: int) -> None:
        self._column[e, i] = self.cell(self.pos[e, i][0])
        self._row[e, i] = self.cell(self.pos[e, i][1])

    def take(self, e: int, i: int) -> real:
        x, y = self._column[e, i], self._row[e, i]
        sharing = sum(
            int(self._column[e, j] == x) * int(self._row[e, j] == y) for j in range(self.n_agents)
        )
        return self.left_in(e, x, y) / (real(sharing) * self.total[e])

    def update_env(self, e: int) -> None:
        team = 0.0
        for i in range(self.n_agents):
            taken = self.take(e, i)
            self.sampled[e, i] = taken
            team += taken
        for i in range(self.n_agents):
            self.emptied[e, self._row[e, i], self._column[e, i]] = True
        share = self.consumed[e] + team
        self._team_sampled[e] = team
        self.consumed[e] = share
        self.share[e] = share

    def success(self, e: int) -> bool:
        return self.share[e] >= self.needed_share

    def reward(self, e: int, i: int) -> real:
        own = real(self.n_agents) * self.sampled[e, i]
        shaping = wp.lerp(own, self._team_sampled[e], self.shaping_share)
        return self.sample_factor * shaping + self.success_bonus * real(self.succeeded[e])

    def seen(self, e: int, x: int, y: int) -> real:
        column, row = clamp(x, 0, self.side - 1), clamp(y, 0, self.side - 1)
        return self.left_in(e, column, row) * real(column == x) * real(row == y)

    def observe(self, e: int, i: int) -> Any:
        p = self.pos[e, i]
        x, y = self.cell(p[0]), self.cell(p[1])
        return [
            p / self.extent,
            self.vel[e, i],
            2.0 * (self.in_cells(p[0]) - real(x)) - 1.0,
            2.0 * (self.in_cells(p[1]) - real(y)) - 1.0,
            [self.seen(e, x + dx, y + dy) for dy in range(-1, 2) for dx in range(-1, 2)],
            self.consumed[e] / self.needed_share,
            self.pos[e, nearest(self, e, i)] - p,
        ]
