"""Shortest paths and distance fields, by SciPy's Dijkstra."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from swarp._core.options import coerce
from swarp._world.maps.grid import Array, Cell, Map, remembered
from swarp._world.maps.reading import as_map

Connectivity = Literal[4, 8]

MOVES = ((1, 0), (0, 1), (-1, 0), (0, -1), (1, 1), (-1, 1), (-1, -1), (1, -1))


@dataclass(frozen=True)
class Route:
    """The cells from a start to a goal, both included, and the length in cells."""

    cells: list[Cell]
    cost: float


def moves_graph(blocked: Array, connectivity: Connectivity = 8) -> sparse.csr_array:
    """The graph of moves between the flat cells of `[rows, columns]` walls. None cuts a corner."""
    (rows, columns), padded = blocked.shape, np.pad(~blocked, 1)

    def free(dx: int, dy: int) -> Array:
        return padded[1 + dy : 1 + dy + rows, 1 + dx : 1 + dx + columns]

    moves = np.array(MOVES[: coerce("connectivity", connectivity, Connectivity)])
    allowed = [free(0, 0) & free(dx, dy) & free(dx, 0) & free(0, dy) for dx, dy in moves]
    source, move = np.nonzero(np.stack(allowed, -1).reshape(blocked.size, -1))
    target = (source + (moves @ (1, columns))[move]).astype(np.int32)
    row_starts = np.searchsorted(source, np.arange(blocked.size + 1)).astype(np.int32)
    return sparse.csr_array((np.hypot(*moves.T)[move], target, row_starts), (blocked.size,) * 2)


@remembered
def _graph(grid: Map, connectivity: Connectivity) -> sparse.csr_array:
    return moves_graph(grid.blocked, connectivity)


def shortest_path(grid: Any, start: Cell, goal: Cell, connectivity: Connectivity = 8) -> Route:
    """A shortest path between two cells (x, y) of anything that `as_map` takes.

    With a `connectivity` of 8, a diagonal costs √2 and needs both cells beside it free.
    """
    grid = as_map(grid)
    grid.check_route(start, goal)
    graph, here, end = _graph(grid, connectivity), grid.index(start), grid.index(goal)
    limit, distances = 2 * math.dist(start, goal), None
    while distances is None or np.isinf(distances[here]):  # a near goal needs little of the map
        distances, next_cell = dijkstra(graph, indices=end, return_predecessors=True, limit=limit)
        limit *= 4
    path = [here]
    while path[-1] != end:
        path.append(int(next_cell[path[-1]]))
    return Route([(k % grid.columns, k // grid.columns) for k in path], float(distances[here]))


def distance_field(grid: Any, goal: Cell | Sequence[Cell], connectivity: Connectivity = 8) -> Array:
    """The `[rows, columns]` path lengths to a goal, in cells; infinite where there is no path.

    Given `[..., 2]` goals, this returns `[..., rows, columns]`.
    """
    grid, goals = as_map(grid), np.asarray(goal)
    if goals.shape[-1:] != (2,):
        raise ValueError(f"a goal is (x, y), got the shape {list(goals.shape)}")
    indices = [grid.index(tuple(cell), "goal") for cell in goals.reshape(-1, 2).tolist()]
    fields: Array = dijkstra(_graph(grid, connectivity), indices=indices)
    return fields.reshape(*goals.shape[:-1], grid.rows, grid.columns)
