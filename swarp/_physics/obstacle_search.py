"""Finding the obstacles near a point: in an index if all envs share them, else by testing all.

`_world/obstacle_index.py` describes the index. A search gives a run of places, and `solid_at` names
the obstacle at each. They come in ascending order, so no result depends on the index.
"""

from typing import Any

import warp as wp

from swarp._core.fields import Sim, real


def is_indexed(self: Sim) -> Any:
    return self.kernel_settings.shared_obstacles


def level_radius(self: Sim, level: int) -> real:
    """The radius within which a level lists every obstacle. The last level's is infinite."""
    return self.obstacle_index_grids[level][2]


def _cell_along(self: Sim, level: int, k: Any, p: Any) -> int:
    """The column or row of `p`. Clamping a point to the grid brings it nearer to every obstacle."""
    grid = self.obstacle_index_grids[level]
    cells, last = (p[k] - grid[k]) / grid[2], self.obstacle_index_sizes[level][k] - 1
    return int(wp.where(cells > 0.0, wp.min(cells, real(last)), 0.0))


def places_in_level(self: Sim, level: int, p: Any) -> tuple[int, int]:
    """The start and stop of the list of the cell at `p`."""
    size = self.obstacle_index_sizes[level]
    cell = size[2] + _cell_along(self, level, 1, p) * size[0] + _cell_along(self, level, 0, p)
    return self.obstacle_index_lists[cell], self.obstacle_index_lists[cell + 1]


def places_near(self: Sim, p: Any, distance: real) -> tuple[int, int]:
    """The start and stop of a run of places that has every obstacle within `distance` of `p`."""
    if not is_indexed(self):
        return 0, self.world.n_obstacles
    level = 0
    while level_radius(self, level) < distance:
        level += 1
    return places_in_level(self, level, p)


def solid_at(self: Sim, place: int, stop: int) -> int:
    """The obstacle at a place of a run. From its `stop` on, it is what follows the obstacles."""
    if not is_indexed(self):
        return place
    if place < stop:
        return self.obstacle_index_lists[place]
    return self.world.n_obstacles + place - stop
