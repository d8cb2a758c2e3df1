"""What device code knows of its schedule, such as how it is to find nearby agents."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from swarp._core.fields import Field, Role
from swarp._world.world import WorldConfig

Kind = Literal["fused", "block", "phased"]

SMALL_TEAM = 16
"""Up to this many agents, the fused schedule vectorises across envs."""

LANES = 8
"""Agents in a packet of a larger team, which is tested at once. More would spill registers."""

GRID_FROM = 88
"""The team size from which a grid is faster, as `benchmarks/crossover.py` measures on a CPU."""

CELL = (0.7, 1.6)
"""A cell's width and height, in mean spacings of the agents."""

GRID_FIELDS = (
    "cell_count",
    "cell_start",
    "row_count",
    "cell_of",
    "cell_rank",
    "sorted_agent",
    "longest_reach",
)


@dataclass(frozen=True)
class Schedule:
    """What device code knows of how it is run, as `self.schedule`."""

    kind: Kind
    lanes: int
    grid: tuple[int, ...]  # columns and rows, or empty for all pairs
    across_envs: bool  # each vector lane plays one env
    auto_reset: float  # a float, so that one compiled kernel serves both settings

    @classmethod
    def of(
        cls, world: WorldConfig, kind: Kind, *, auto_reset: bool = False, transposing: bool = True
    ) -> Schedule:
        n, fused = world.n_agents, kind == "fused"
        grid: tuple[int, ...] = ()
        if world.search == "grid" or (world.search == "auto" and n >= GRID_FROM):
            # Only the arena's rough proportions count, so that its size can change live.
            stretch = 2.0 ** round(math.log2(world.extent[0] / world.extent[1]) / 2)
            columns = math.ceil(math.sqrt(n) * stretch / CELL[0])
            rows = math.ceil(math.sqrt(n) / stretch / CELL[1])
            grid = min(columns, n), min(rows, n)
        across_envs = fused and transposing and not grid and n <= SMALL_TEAM
        lanes = min(n, LANES) if fused and not across_envs else 1
        return cls(kind, lanes, grid, across_envs, float(auto_reset))

    @property
    def fused(self) -> bool:
        return self.kind == "fused"

    @property
    def own_lane(self) -> bool:
        """Whether packet `i` is just agent `i`, so that the next phase need not wait for others."""
        return self.lanes == 1 and not self.grid

    def fields(self, layout: Mapping[str, Field]) -> dict[str, Field]:
        """The scratch that goes with the `layout`: the grid, and the fused schedule's cache."""
        [n], fields = layout["pos"].shape, []
        if self.grid:
            cells, rows = math.prod(self.grid), self.grid[1]
            fields += [
                Field(name, Role.SCRATCH, "int32", shape=(size,))
                for name, size in zip(GRID_FIELDS, (cells, cells, rows, n, n, n), strict=False)
            ]
            fields.append(Field("longest_reach", Role.SCRATCH))
        if self.fused and "neighbour" in layout:
            fields.append(Field("neighbour_sq", Role.SCRATCH, shape=layout["neighbour"].shape))
        return {field.name: field for field in fields}
