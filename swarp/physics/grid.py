"""Finding the agents near a point: through a grid of cells in a large team, else by trying all.

Each cell holds a linked list, in an order that threads race for, so whatever walks one must give
the same result in any order. A walk starts with `first_in` and goes on with `next_in` until the
index is `n_agents`.
"""

from typing import Any

import warp as wp

from swarp.fields import Sim, real
from swarp.intrinsics import exchange, raise_to

MARGIN = 1e-3
"""Of a cell: covers the rounding of a position's cell coordinate."""


def coordinate(self: Sim, k: Any, x: real) -> real:
    """A position along axis `k`, in cells."""
    return (x / self.world.arena[k] + 1.0) * (0.5 * real(self.schedule.grid[k]))


def line(self: Sim, k: Any, cells: real) -> int:
    """The column or row at a cell coordinate. What is outside the arena is in its edge."""
    return int(wp.where(cells > 0.0, wp.min(cells, real(self.schedule.grid[k] - 1)), 0.0))


def empty_cell(self: Sim, e: int, cell: int) -> None:
    self.cell_first[e, cell] = self.world.n_agents
    if cell == 0:
        self.longest_reach[e] = 0.0


def enter_cell(self: Sim, e: int, i: int) -> None:
    p = self.pos[e, i]
    column, row = line(self, 0, coordinate(self, 0, p[0])), line(self, 1, coordinate(self, 1, p[1]))
    self.cell_column[e, i] = column
    self.cell_row[e, i] = row
    self.cell_next[e, i] = exchange(self.cell_first[e, row * self.schedule.grid[0] + column], i)


def note_reach(self: Sim, e: int, i: int) -> None:
    raise_to(self.longest_reach[e], self.radius[e, i] + self.max_speed[e, i] * self.world.h)


def cells_around(self: Sim, p: Any, distance: real) -> wp.vec4i:
    """The first column and row, and the last, that can hold an agent within `distance` of `p`."""
    if not self.schedule.grid:
        return wp.vec4i(0)
    return wp.vec4i(
        line(self, 0, coordinate(self, 0, p[0] - distance) - MARGIN),
        line(self, 1, coordinate(self, 1, p[1] - distance) - MARGIN),
        line(self, 0, coordinate(self, 0, p[0] + distance) + MARGIN),
        line(self, 1, coordinate(self, 1, p[1] + distance) + MARGIN),
    )


def cells_touching(self: Sim, e: int, p: Any, distance: real) -> wp.vec4i:
    """The cells that can hold an agent which comes within `distance` of `p` in a substep."""
    if not self.schedule.grid:
        return wp.vec4i(0)
    return cells_around(self, p, distance + self.longest_reach[e])


def first_from(self: Sim, e: int, cells: wp.vec4i, column: int, row: int) -> int:
    while row <= cells[3]:
        while column <= cells[2]:
            j = self.cell_first[e, row * self.schedule.grid[0] + column]
            if j < self.world.n_agents:
                return j
            column += 1
        column = cells[0]
        row += 1
    return self.world.n_agents


def first_in(self: Sim, e: int, cells: wp.vec4i) -> int:
    if not self.schedule.grid:
        return 0
    return first_from(self, e, cells, cells[0], cells[1])


def next_in(self: Sim, e: int, cells: wp.vec4i, j: int) -> int:
    if not self.schedule.grid:
        return j + 1
    if self.cell_next[e, j] < self.world.n_agents:
        return self.cell_next[e, j]
    return first_from(self, e, cells, self.cell_column[e, j] + 1, self.cell_row[e, j])
