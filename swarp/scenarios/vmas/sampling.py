"""VMAS's sampling."""

import math
from typing import Any

import numpy as np

import swarp as sw
from swarp import bounded, real, vec2
from swarp import device as d
from swarp.scenarios._particles import MOST
from swarp.scenarios.vmas.base import Vmas

CELLS = 40
BITS = 16  # in each int of `used`
CELL = 0.05
BOUND = 0.975
AROUND = ((1, 0), (-1, 0), (0, 1), (0, -1), (-1, -1), (1, -1), (-1, 1), (1, 1))


class Sampling(Vmas):
    """Agents sample a field of Gaussians on a grid, each cell of which pays once.

    Observation: position, velocity, 12 rays that see the others, and what the eight cells around
    would pay.

    Reward: the field where the agent is, as a share of its peak, unless the cell is used. An agent
    comes before those of higher index. With `shared_rew`, everyone gets the sum.
    """

    n_agents: int = bounded(3, least=1, most=MOST)
    shared_rew: bool = False
    n_gaussians: int = bounded(3, least=1, most=16)
    lidar_range: float = bounded(0.2, above=0.0)
    cov: float = bounded(0.05, least=1e-3)
    collisions: bool = sw.only(True)
    spawn_same_pos: bool = sw.only(False)

    centre: sw.PerEnv[vec2] = sw.sized("n_gaussians")
    peak: sw.PerEnv[real]
    used: sw.PerEnv[int] = sw.sized(
        CELLS**2 // BITS
    )  # a bit for each cell, as `_cell` numbers them
    agent_sample: sw.AgentInfo[real]

    def world(self) -> sw.WorldConfig:
        return self.stage([self.disc(0.025)] * self.n_agents, bounds=BOUND)

    def draw(self, canvas: Any, state: Any) -> None:
        middles = (np.arange(CELLS) + 0.5) * CELL - 1
        x, y = np.exp(-((middles - state.centre.T[..., None]) ** 2) / (2 * self.cov))
        used = (state.used[:, None] >> np.arange(BITS) & 1).reshape(CELLS, CELLS)
        canvas.field(y.T @ x / state.peak * (1 - used.T))

    def bell(self, squared: real) -> real:
        return math.exp(squared * (-0.5 / self.cov))

    def profile(self, middle: real) -> Any:
        """One Gaussian's factor along an axis, at each cell's lower edge."""
        return d.vector(
            [self.bell((max(CELL * j - 1.0, -BOUND) - middle) ** 2) for j in range(CELLS)]
        )

    def reset_env(self, e: int) -> None:
        for g in range(self.n_gaussians):
            self.centre[e, g] = d.uniform_box(self, e, 1.0)
        centres = [self.centre[e, g] for g in range(self.n_gaussians)]
        across, peak = [self.profile(centre[0]) for centre in centres], 0.0
        for j in range(CELLS):
            factors = [self.bell((max(CELL * j - 1.0, -BOUND) - c[1]) ** 2) for c in centres]
            peak = max(peak, max(sum([row * f for row, f in zip(across, factors, strict=True)])))
        self.peak[e] = peak

    def reset(self, e: int, i: int) -> None:
        self.pos[e, i] = _bounded(d.uniform_box(self, e, 1.0))

    def field(self, e: int, point: vec2) -> real:
        p = _bounded(point)
        offsets = [self.centre[e, g] - p for g in range(self.n_gaussians)]
        height = sum([self.bell(offset @ offset) for offset in offsets]) / self.peak[e]
        inside = max(abs(point[0]), abs(point[1])) <= 1.0
        cell = _cell(p)
        return height * inside * (1 - (self.used[e, cell // BITS] >> cell % BITS & 1))

    def update(self, e: int, i: int) -> None:
        own = _cell(self.pos[e, i])
        taken = any(j < i and _cell(self.pos[e, j]) == own for j in range(self.n_agents))
        self.agent_sample[e, i] = self.field(e, self.pos[e, i]) * (not taken)

    def update_env(self, e: int) -> None:
        for i in range(self.n_agents):
            cell = _cell(self.pos[e, i])
            self.used[e, cell // BITS] |= 1 << cell % BITS

    def reward(self, e: int, i: int) -> real:
        if self.shared_rew:
            return sum(self.agent_sample[e, j] for j in range(self.n_agents))
        return self.agent_sample[e, i]

    def observe(self, e: int, i: int) -> Any:
        return self.own(e, i) | {
            "lidar": self.lidar(e, i, self.pos, 0.025, 12, 0.05),
            "around": [self.field(e, self.pos[e, i] + vec2(x, y) * CELL) for x, y in AROUND],
        }


def _bounded(p: vec2) -> vec2:
    return vec2(d.clamp(p[0], -BOUND, BOUND), d.clamp(p[1], -BOUND, BOUND))


def _cell(p: vec2) -> int:
    x, y = [int(each / CELL + CELLS / 2) for each in p]
    return d.clamp(x * CELLS + y, 0, CELLS**2 - 1)
