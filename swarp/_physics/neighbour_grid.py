"""Finding the agents near a point: with a uniform grid in a large team, else by testing all.

Agents are sorted by cell, along one row and back along the next, and an agent's rank is its index
in that order. Nearby ranks are thus nearby agents, and each row of a box of cells is one run of
ranks. Threads race for a cell's ranks, so a search must give the same result in any order.
"""

from typing import Any

import warp as wp

from swarp._core.fields import Sim, real, vec2
from swarp._core.intrinsics import count_up, raise_to

MARGIN = 1e-3
"""How much a search box grows, in cells, to cover the rounding of a position's cell coordinate."""


def grid_index(self: Sim, k: Any, x: real, shift: real) -> int:
    """The column or row at the position `x` along axis `k`, clamped to the grid."""
    cells = (x / self.world.extent[k] + 1.0) * (0.5 * self.schedule.grid[k]) + shift
    return int(wp.where(cells > 0.0, wp.min(cells, real(self.schedule.grid[k] - 1)), 0.0))


def cell_at(self: Sim, column: int, row: int) -> int:
    columns = self.schedule.grid[0]
    return row * columns + wp.where(row % 2 == 0, column, columns - 1 - column)


def empty_cell(self: Sim, e: int, cell: int) -> None:
    self.cell_count[e, cell] = 0
    if cell == 0:
        self.longest_reach[e] = 0.0


def enter_cell(self: Sim, e: int, i: int) -> None:
    p = self.pos[e, i]
    cell = cell_at(self, grid_index(self, 0, p[0], 0.0), grid_index(self, 1, p[1], 0.0))
    self.cell_of[e, i] = cell
    self.cell_rank[e, i] = count_up(self.cell_count[e, cell], 1)


def note_reach(self: Sim, e: int, i: int) -> None:
    travel = 0.0 if self.world.soft else self.max_speed[e, i] * self.world.h
    raise_to(self.longest_reach[e], self.radius[e, i] + travel)


def count_row(self: Sim, e: int, row: int) -> None:
    columns = self.schedule.grid[0]
    self.row_count[e, row] = sum(self.cell_count[e, row * columns + k] for k in range(columns))


def number_row(self: Sim, e: int, row: int) -> None:
    columns = self.schedule.grid[0]
    rank = sum(self.row_count[e, earlier] for earlier in range(row))
    for k in range(columns):
        self.cell_start[e, row * columns + k] = rank
        rank += self.cell_count[e, row * columns + k]


def place_in_order(self: Sim, e: int, i: int) -> None:
    self.sorted_agent[e, self.cell_start[e, self.cell_of[e, i]] + self.cell_rank[e, i]] = i


def agent_in(self: Sim, e: int, rank: int) -> int:
    return self.sorted_agent[e, rank] if self.schedule.grid else rank


def cells_over(self: Sim, low: vec2, high: vec2) -> wp.vec4i:
    """The cells that can hold an agent within a box: first column and row, then last."""
    if not self.schedule.grid:
        return wp.vec4i(0)
    return wp.vec4i(
        grid_index(self, 0, low[0], -MARGIN),
        grid_index(self, 1, low[1], -MARGIN),
        grid_index(self, 0, high[0], MARGIN),
        grid_index(self, 1, high[1], MARGIN),
    )


def cells_around(self: Sim, p: Any, distance: real) -> wp.vec4i:
    """The cells that can hold an agent within `distance` of `p`."""
    return cells_over(self, vec2(p[0], p[1]) - vec2(distance), vec2(p[0], p[1]) + vec2(distance))


def longest_reach(self: Sim, e: int) -> real:
    """The furthest from its centre that any agent can touch something within a substep."""
    return self.longest_reach[e] if self.schedule.grid else 0.0


def n_rows(self: Sim, cells: wp.vec4i) -> int:
    return cells[3] - cells[1] + 1 if self.schedule.grid else 1


def run_start(self: Sim, e: int, cells: wp.vec4i, row: int) -> int:
    """The first rank in one row of a box of cells. `row` counts from the box's first row."""
    if not self.schedule.grid:
        return 0
    y = cells[1] + row
    return self.cell_start[e, min(cell_at(self, cells[0], y), cell_at(self, cells[2], y))]


def run_stop(self: Sim, e: int, cells: wp.vec4i, row: int) -> int:
    if not self.schedule.grid:
        return self.world.n_agents
    y = cells[1] + row
    last = max(cell_at(self, cells[0], y), cell_at(self, cells[2], y))
    return self.cell_start[e, last] + self.cell_count[e, last]
