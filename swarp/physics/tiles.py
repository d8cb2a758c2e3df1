"""The walls of a `WallGrid`. Each query looks up the cells near a point, whatever the map's size.

Cells are (x, y): the column from the left, and the row from the top.
"""

from typing import Any

import warp as wp

from swarp.fields import Sim, real, vec2
from swarp.intrinsics import argmin
from swarp.physics.maths import core_distance, greater, planar

FAR = 1e6
"""The distance to a side or corner that is not there."""


def _within(cells: real, count: int) -> int:
    return int(wp.where(cells > 0.0, wp.min(cells, real(count - 1)), 0.0))


def column_at(self: Sim, p: Any) -> int:
    """The column that holds `p`. What is outside the arena is in its edge."""
    grid = self.world.wall_grid
    return _within((p[0] + self.world.arena[0]) / grid.cell, grid.columns)


def row_at(self: Sim, p: Any) -> int:
    """The row that holds `p`."""
    grid = self.world.wall_grid
    return _within((self.world.arena[1] - p[1]) / grid.cell, grid.rows)


def cell_centre(self: Sim, x: int, y: int) -> vec2:
    """The middle of a cell."""
    grid = self.world.wall_grid
    return vec2(real(2 * x + 1 - grid.columns), real(grid.rows - 2 * y - 1)) * (0.5 * grid.cell)


def on_grid(self: Sim, x: int, y: int) -> bool:
    return 0 <= x < self.world.wall_grid.columns and 0 <= y < self.world.wall_grid.rows


def _blocked(self: Sim, e: int, x: int, y: int, outside: bool) -> bool:
    grid = self.world.wall_grid
    if not on_grid(self, x, y):
        return outside
    return self.wall_cells[e, y, x] if grid.per_env else self.wall_cells[y * grid.columns + x]


def is_wall(self: Sim, e: int, x: int, y: int) -> bool:
    """Whether a cell is blocked, or off the grid."""
    return _blocked(self, e, x, y, True)


def is_tile(self: Sim, e: int, x: int, y: int) -> bool:
    """Whether a cell is blocked. Off the grid, the arena's own walls take over."""
    return _blocked(self, e, x, y, False)


def step_x(k: int) -> int:
    """The column of the `k`-th of the eight cells around one, less that one's."""
    return (k + int(k >= 4)) % 3 - 1


def step_y(k: int) -> int:
    return (k + int(k >= 4)) // 3 - 1


def juts(self: Sim, e: int, x: int, y: int, k: int) -> bool:
    """Whether the `k`-th cell around is a side of this one, or a corner that no side hides.

    The joins along a straight wall are thus no corners, and nothing catches on them.
    """
    dx, dy = step_x(k), step_y(k)
    if not is_tile(self, e, x + dx, y + dy):
        return False
    return dx * dy == 0 or not (is_tile(self, e, x + dx, y) or is_tile(self, e, x, y + dy))


def around(self: Sim, e: int, x: int, y: int, k: int, p: vec2) -> tuple[vec2, real]:
    """The outward normal and distance at `p` of a cell's `k`-th side or corner."""
    if not juts(self, e, x, y, k):
        return vec2(0.0), FAR
    dx, dy, half = step_x(k), step_y(k), 0.5 * self.world.wall_grid.cell
    # A side stands for the corners that it hides, so it is three cells long.
    core = vec2(real(3 - 2 * abs(dx)), real(3 - 2 * abs(dy))) * half
    normal, distance = core_distance(p - cell_centre(self, x + dx, y + dy), core)
    return normal, distance


def around_gap(self: Sim, e: int, x: int, y: int, k: int, p: vec2) -> real:
    _normal, distance = around(self, e, x, y, k, p)
    return distance


def tile_distance(self: Sim, e: int, p: Any) -> tuple[vec2, real]:
    """The outward normal and distance at `p` of the nearest blocked cell that borders its own.

    The distance is 0 inside a wall, and one cell at most.
    """
    x, y, at = column_at(self, p), row_at(self, p), planar(p)
    if is_tile(self, e, x, y):
        return vec2(0.0), 0.0
    k = argmin(around_gap(self, e, x, y, k, at) for k in range(8))
    normal, distance = around(self, e, x, y, max(k, 0), at)
    if distance < self.world.wall_grid.cell:
        return normal, distance
    return vec2(0.0), self.world.wall_grid.cell


def tile_gap(self: Sim, e: int, p: Any, most: real) -> real:
    """The distance from `p` to the nearest blocked cell, or `most` or a cell if that is less."""
    low, high = planar(p) - vec2(most), planar(p) + vec2(most)
    if not any_tile(self, e, low, high):
        return most
    _normal, distance = tile_distance(self, e, p)
    return wp.where(distance < most, distance, most)


def any_tile(self: Sim, e: int, low: vec2, high: vec2) -> bool:
    """Whether a box meets a blocked cell."""
    for y in range(row_at(self, high), row_at(self, low) + 1):
        for x in range(column_at(self, low), column_at(self, high) + 1):
            if is_tile(self, e, x, y):
                return True
    return False


def meets_tile(self: Sim, e: int, p: vec2, move: vec2, radius: real) -> bool:
    """Whether a disc's move crosses the tangent at the nearest point of a side or a corner."""
    reach = vec2(radius + wp.length(move))
    if not any_tile(self, e, p - reach, p + reach):
        return False
    x, y = column_at(self, p), row_at(self, p)
    for k in range(8):
        normal, distance = around(self, e, x, y, k, p)
        if distance + wp.dot(normal, move) <= radius:
            return True
    return False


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
        upright, level = 2 * (x + right), 2 * (y + down) + 1
        across, along = to_face(self, upright, p, toward), to_face(self, level, p, toward)
        if wp.min(across, along) >= most:
            return -1
        sideways = int(across < along)
        x += sideways * (2 * right - 1)
        y += (1 - sideways) * (2 * down - 1)
        if is_tile(self, e, x, y):
            return wp.where(sideways, upright, level)
    return -1
