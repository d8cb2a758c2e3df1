"""How a schedule finds nearby agents: all pairs in blocks of lanes, or a grid of cells."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Literal

from swarp.config import WorldConfig
from swarp.fields import Field, Role

Kind = Literal["fused", "block", "phased"]

SMALL_TEAM = 8
"""Up to this many agents are one block, and the fused schedule vectorises across envs."""

MAX_LANES = 16
"""Agents of a larger team that it tests against another at once: one AVX-512 register."""

GRID_FROM = 64
"""The team size from which a grid is faster, as `benchmarks/crossover.py` measures on a CPU."""

GRID_LANES = 8
"""With a grid, fewer lanes make a smaller box to search."""

CELL = (0.7, 1.6)
"""A cell's width and height, in mean spacings of the agents."""

GRID_FIELDS = (
    "cell_count",
    "cell_start",
    "row_count",
    "cell_of",
    "cell_rank",
    "slot_agent",
    "longest_reach",
)


@dataclass(frozen=True)
class Schedule:
    """What device code knows of how it is run, as `self.schedule`."""

    kind: Kind
    lanes: int
    grid: tuple[int, ...]  # columns and rows, or empty for all pairs
    auto_reset: float  # a float, so that one compiled kernel serves both settings

    @classmethod
    def of(cls, world: WorldConfig, kind: Kind, *, auto_reset: bool = False) -> Schedule:
        n, fused = world.n_agents, kind == "fused"
        if world.search == "grid" or (world.search == "auto" and n >= GRID_FROM):
            # Only the arena's rough proportions count, so that its size can change live.
            stretch = 2.0 ** round(math.log2(world.arena[0] / world.arena[1]) / 2)
            columns = math.ceil(math.sqrt(n) * stretch / CELL[0])
            rows = math.ceil(math.sqrt(n) / stretch / CELL[1])
            return cls(
                kind,
                GRID_LANES if fused else 1,
                (min(columns, n), min(rows, n)),
                float(auto_reset),
            )
        lanes = (n if n <= SMALL_TEAM else MAX_LANES) if fused else 1
        return cls(kind, lanes, (), float(auto_reset))

    @property
    def fused(self) -> bool:
        return self.kind == "fused"

    @property
    def own_lane(self) -> bool:
        """Whether block `i` is just agent `i`, so that the next phase need not wait for others."""
        return self.lanes == 1 and not self.grid

    @property
    def across_envs(self) -> bool:
        """Whether the team is one short block, whose loops unroll to vectorise across envs."""
        return self.fused and not self.grid and self.lanes <= SMALL_TEAM

    def fields(self, n_agents: int) -> dict[str, Field]:
        """The grid's scratch."""
        if not self.grid:
            return {}
        cells, rows = math.prod(self.grid), self.grid[1]
        sizes = (cells, cells, rows, n_agents, n_agents, n_agents)
        fields = [
            Field(name, Role.SCRATCH, "int32", shape=(size,))
            for name, size in zip(GRID_FIELDS, sizes, strict=False)
        ]
        return {field.name: field for field in (*fields, Field("longest_reach", Role.SCRATCH))}
