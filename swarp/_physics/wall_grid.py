"""The walls of a `WallGrid`. Each query looks up the cells near a point, whatever the map's size.

Cells are (x, y): the column from the left, and the row from the top.
"""

from typing import Any

import warp as wp

from swarp._core.fields import Sim, real, vec2
from swarp._core.intrinsics import argmin
from swarp._core.maths import TINY, core_distance, greater, lesser, planar

AROUND = tuple((dx, dy) for dy in (-1, 0, 1) for dx in (-1, 0, 1) if dx or dy)

FAR = 1e6
"""The distance reported for a side or corner that does not exist."""


def _clamp_index(cells: real, count: int) -> int:
    return int(wp.where(cells > 0.0, wp.min(cells, real(count - 1)), 0.0))


def column_at(self: Sim, p: Any) -> int:
    """The column that holds `p`. A point outside the arena gets the nearest column."""
    grid = self.world.wall_grid
    return _clamp_index((p[0] + self.world.arena[0]) / grid.cell, grid.columns)


def row_at(self: Sim, p: Any) -> int:
    """The row that holds `p`."""
    grid = self.world.wall_grid
    return _clamp_index((self.world.arena[1] - p[1]) / grid.cell, grid.rows)


def cell_centre(self: Sim, x: int, y: int) -> vec2:
    """The middle of a cell."""
    grid = self.world.wall_grid
    half = 0.5 * grid.cell
    return vec2(real(2 * x + 1 - grid.columns) * half, real(grid.rows - 2 * y - 1) * half)


def on_grid(self: Sim, x: int, y: int) -> bool:
    return 0 <= x < self.world.wall_grid.columns and 0 <= y < self.world.wall_grid.rows


def _blocked(self: Sim, e: int, x: int, y: int, outside: Any) -> bool:
    grid = self.world.wall_grid
    column, row = wp.clamp(x, 0, grid.columns - 1), wp.clamp(y, 0, grid.rows - 1)
    blocked = (
        self.wall_cells[e, row, column]
        if grid.per_env
        else self.wall_cells[row * grid.columns + column]
    )
    off = int(column != x) | int(row != y)  # a branch would often be mispredicted
    return (int(blocked) | off if outside else int(blocked) & (1 - off)) != 0


def is_wall(self: Sim, e: int, x: int, y: int) -> bool:
    """Whether a cell is blocked, or off the grid."""
    return _blocked(self, e, x, y, True)


def is_blocked(self: Sim, e: int, x: int, y: int) -> bool:
    """Whether a cell is blocked. Off the grid, the arena's own walls take over."""
    return _blocked(self, e, x, y, False)


def offset_x(k: int) -> int:
    """The column offset of the `k`-th of a cell's eight neighbours."""
    return (k + int(k >= 4)) % 3 - 1


def offset_y(k: int) -> int:
    return (k + int(k >= 4)) // 3 - 1


def is_exposed(self: Sim, e: int, x: int, y: int, k: int) -> bool:
    """Whether a cell's `k`-th neighbour is a blocked side, or a blocked corner that no side hides.

    The seams along a straight wall thus do not count as corners, and nothing catches on them.
    """
    dx, dy = offset_x(k), offset_y(k)
    hidden = int(is_blocked(self, e, x + dx, y)) | int(is_blocked(self, e, x, y + dy))
    return int(is_blocked(self, e, x + dx, y + dy)) > (hidden & dx & dy & 1)


def side_distance(self: Sim, e: int, x: int, y: int, k: int, p: vec2) -> tuple[vec2, real]:
    """The outward normal and distance at `p` of a cell's `k`-th side or corner."""
    if not is_exposed(self, e, x, y, k):
        return vec2(0.0), FAR
    dx, dy, half = offset_x(k), offset_y(k), 0.5 * self.world.wall_grid.cell
    # A side stands for the corners that it hides, so it is three cells long.
    core = vec2(real(3 - 2 * abs(dx)), real(3 - 2 * abs(dy))) * half
    normal, distance = core_distance(p - cell_centre(self, x + dx, y + dy), core)
    return normal, distance


def side_gap(self: Sim, e: int, x: int, y: int, k: int, p: vec2) -> real:
    _normal, distance = side_distance(self, e, x, y, k, p)
    return distance


def grid_wall_distance(self: Sim, e: int, p: Any) -> tuple[vec2, real]:
    """The outward normal and distance at `p` of the nearest blocked cell that borders its own.

    The distance is 0 inside a wall, and one cell at most.
    """
    x, y, at = column_at(self, p), row_at(self, p), planar(p)
    if is_blocked(self, e, x, y):
        return vec2(0.0), 0.0
    k = argmin(side_gap(self, e, x, y, k, at) for k in range(8))
    normal, distance = side_distance(self, e, x, y, max(k, 0), at)
    if distance < self.world.wall_grid.cell:
        return normal, distance
    return vec2(0.0), self.world.wall_grid.cell


def to_border(self: Sim, local: real, step: Any) -> real:
    """The offset on one axis from a point (`local` to its cell) to the cell `step` cells away."""
    if step == 0:
        return 0.0
    return real(step) * greater(0.5 * self.world.wall_grid.cell - real(step) * local, 0.0)


def tile_gap(self: Sim, e: int, p: Any, most: real) -> real:
    """The distance from `p` to the nearest blocked cell, capped at `most` and at one cell."""
    x, y = column_at(self, p), row_at(self, p)
    centre, least = cell_centre(self, x, y), FAR
    for dx, dy in AROUND:
        across, up = to_border(self, p[0] - centre[0], dx), to_border(self, p[1] - centre[1], -dy)
        squared = wp.where(is_blocked(self, e, x + dx, y + dy), across * across + up * up, FAR)
        least = lesser(least, squared)
    distance = lesser(wp.sqrt(least + TINY), lesser(most, self.world.wall_grid.cell))
    return wp.where(is_blocked(self, e, x, y), 0.0, distance)


def meets_grid_wall(self: Sim, e: int, p: vec2, move: vec2, radius: real) -> bool:
    """Whether a disc's move crosses the tangent at the nearest point of a blocked cell."""
    x, y = column_at(self, p), row_at(self, p)
    centre, count = cell_centre(self, x, y), 0
    for dx, dy in AROUND:
        across, up = to_border(self, p[0] - centre[0], dx), to_border(self, p[1] - centre[1], -dy)
        squared = across * across + up * up
        near = squared - across * move[0] - up * move[1] <= radius * wp.sqrt(squared)
        count += int(near) & int(is_blocked(self, e, x + dx, y + dy))
    return count > 0


def to_face(self: Sim, face: int, p: vec2, toward: vec2) -> real:
    """The distance along a ray to a face: 2n is left of column n, and 2n + 1 above row n."""
    offset = real(face // 2) * self.world.wall_grid.cell
    if face % 2 == 0:
        return abs(offset - self.world.arena[0] - p[0]) / greater(abs(toward[0]), 1e-9)
    return abs(self.world.arena[1] - offset - p[1]) / greater(abs(toward[1]), 1e-9)


def first_face(self: Sim, e: int, p: vec2, toward: vec2, most: real) -> int:
    """The first face of a blocked cell that a ray meets within `most`, or -1."""
    x, y = column_at(self, p), row_at(self, p)
    right, down = int(toward[0] >= 0.0), int(toward[1] < 0.0)
    while on_grid(self, x, y):
        vertical, horizontal = 2 * (x + right), 2 * (y + down) + 1
        across, along = to_face(self, vertical, p, toward), to_face(self, horizontal, p, toward)
        if wp.min(across, along) >= most:
            return -1
        sideways = int(across < along)
        x += sideways * (2 * right - 1)
        y += (1 - sideways) * (2 * down - 1)
        if is_blocked(self, e, x, y):
            return wp.where(sideways, vertical, horizontal)
    return -1
