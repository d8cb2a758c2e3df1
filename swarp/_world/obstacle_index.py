"""Builds the index of the obstacles that all envs share. `_physics/obstacle_search.py` reads it.

It is a stack of uniform grids, or levels, over the obstacles' bounding box. A cell lists, in
ascending order, every obstacle within one cell's side of it. So a search of any radius reads one
list, from the finest level whose cells are as wide as that radius, and meets each obstacle once
and in the order of a search through all. The last level is one cell that lists everything.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from swarp._world.shapes import Shape

Array: TypeAlias = np.ndarray[Any, Any]

LEVELS = 24
"""The most levels. This and `ROOM` fix the index's size, so that it can be replaced in place."""

ROOM = 320
"""The ints that the index may take for each obstacle. Finer levels that do not fit are left out."""

GROWTH = math.sqrt(2.0)
"""How much wider a level's cells are than those of the level before."""

FINEST = 0.25
"""The side of the smallest cells, in mean spacings of the obstacles."""

ROUNDING = 1e-5
"""A bound on the kernels' rounding of a distance, as a share of the largest coordinate."""


class ObstacleIndex(NamedTuple):
    """The tables of an index.

    Attributes:
        grids: for each level, finest first: x and y of its lowest corner, and its cells' side.
        sizes: for each level: its columns, its rows, and its first cell's place in `lists`.
        lists: for each level, where each cell's list starts and the last ends, and then the lists.
    """

    grids: Array
    sizes: Array
    lists: Array


class _Outlines:
    """The obstacles as arrays, with the lowest and highest corners of their bounding boxes."""

    def __init__(self, shapes: Sequence[Shape]) -> None:
        self.pos, self.core, self.rounding, angle = (
            np.array([getattr(shape, name) for shape in shapes])
            for name in ("pos", "core", "rounding", "angle")
        )
        self.axis = np.stack([np.cos(angle), np.sin(angle)], 1)
        cos, sin = np.abs(self.axis).T[..., None]
        half = cos * self.core + sin * self.core[:, ::-1] + self.rounding[:, None]
        self.low, self.high = self.pos - half, self.pos + half

    def distances(self, obstacles: Array, points: Array) -> Array:
        """From each of `obstacles` to its own row of `points`; at most 0 inside it."""
        (x, y), (cos, sin) = (points - self.pos[obstacles]).T, self.axis[obstacles].T
        local = np.stack([x * cos + y * sin, y * cos - x * sin], 1)
        beyond = np.maximum(np.abs(local) - self.core[obstacles], 0.0)
        distances: Array = np.hypot(*beyond.T) - self.rounding[obstacles]
        return distances


def _cell_lists(
    outlines: _Outlines, corner: Array, counts: Array, side: float, room: int
) -> tuple[Array, Array] | None:
    """The length of each cell's list and all the lists, or None if they would not fit `room`."""
    slack = ROUNDING * np.abs([outlines.low, outlines.high]).max()
    first, last = (
        np.clip((edge - corner) // side, 0, counts - 1).astype(np.int64)
        for edge in (outlines.low - side - slack, outlines.high + side + slack)
    )
    widths, heights = (last - first + 1).T
    areas = widths * heights
    if areas.sum() > 4 * room:  # too many to try, although a slanted wall keeps few of its box's
        return None
    obstacles = np.repeat(np.arange(len(areas)), areas)
    within = np.arange(len(obstacles)) - (np.cumsum(areas) - areas)[obstacles]
    places = first[obstacles] + np.stack(np.divmod(within, widths[obstacles])[::-1], 1)
    from_centres = outlines.distances(obstacles, corner + (places + 0.5) * side)
    near = from_centres <= side + side * math.sqrt(0.5) + slack
    if counts.prod() + 1 + near.sum() > room:
        return None
    cells = places[near, 1] * counts[0] + places[near, 0]
    lengths = np.bincount(cells, minlength=counts.prod())
    return lengths, obstacles[near][np.argsort(cells, kind="stable")]


def index_obstacles(shapes: Sequence[Shape]) -> ObstacleIndex:
    """Index `shapes`, from the coarsest level to the finest that fits."""
    outlines, n = _Outlines(shapes), len(shapes)
    corner = outlines.low.min(0)
    extent = outlines.high.max(0) - corner
    spacing = max(math.sqrt(extent.prod() / n), extent.max() / n)

    index = ObstacleIndex(
        np.tile([*corner, math.inf], (LEVELS, 1)),
        np.tile([1, 1, 0], (LEVELS, 1)),
        np.zeros(ROOM * n, np.int32),
    )
    used = 2 + n
    index.lists[:used] = 2, used, *range(n)
    sides = FINEST * spacing * GROWTH ** np.arange(LEVELS - 1)
    for side in sides[sides < extent.max() / 2][::-1]:
        counts = (extent // side).astype(np.int64) + 1
        if not (found := _cell_lists(outlines, corner, counts, side, len(index.lists) - used)):
            break
        lengths, members = found
        starts = used + len(lengths) + 1 + np.cumsum([0, *lengths])
        index.lists[used : starts[-1]] = np.concatenate([starts, members])
        index.grids[:] = np.vstack([(*corner, side), index.grids[:-1]])
        index.sizes[:] = np.vstack([(*counts, used), index.sizes[:-1]])
        used = starts[-1]
    return index
