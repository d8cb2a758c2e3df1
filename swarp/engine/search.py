"""How a schedule finds nearby agents: all pairs in blocks of lanes, or a grid of cells."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from swarp.config import WorldConfig
from swarp.fields import Field, Role

SMALL_TEAM = 8
"""Up to this many agents are one block, and the fused schedule vectorises across envs."""

MAX_LANES = 16
"""Agents of a larger team that it tests against another at once: one AVX-512 register."""

GRID_FROM = 192
"""The team size from which a grid is faster, as `benchmarks/crossover.py` measures on a CPU."""

CELL_AGENTS = 1.5
"""Agents in a cell, on average."""

GRID_FIELDS = ("cell_first", "cell_next", "cell_column", "cell_row", "longest_reach")


@dataclass(frozen=True)
class Schedule:
    """What device code knows of how it is run, as `self.schedule`."""

    fused: bool
    lanes: int
    grid: tuple[int, ...]  # columns and rows, or empty for all pairs
    auto_reset: float  # a float, so that one compiled kernel serves both settings

    @classmethod
    def of(cls, world: WorldConfig, *, fused: bool, auto_reset: bool = False) -> Schedule:
        n = world.n_agents
        if world.search == "grid" or (world.search == "auto" and n >= GRID_FROM):
            # Only the arena's rough proportions count, so that its size can change live.
            stretch = 2.0 ** round(math.log2(world.arena[0] / world.arena[1]) / 2)
            side = math.sqrt(n / CELL_AGENTS)
            grid = (min(math.ceil(side * stretch), n), min(math.ceil(side / stretch), n))
            return cls(fused, 1, grid, float(auto_reset))
        lanes = (n if n <= SMALL_TEAM else MAX_LANES) if fused else 1
        return cls(fused, lanes, (), float(auto_reset))

    def fields(self, n_agents: int) -> dict[str, Field]:
        """The grid's scratch."""
        if not self.grid:
            return {}
        kinds: list[Any] = [
            ("int32", 0, (math.prod(self.grid),)),
            *[("int32", 0, (n_agents,))] * 3,
            (),
        ]
        pairs = zip(GRID_FIELDS, kinds, strict=True)
        return {name: Field(name, Role.SCRATCH, *kind) for name, kind in pairs}
