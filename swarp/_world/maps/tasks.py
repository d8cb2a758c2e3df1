"""Chooses and checks a map's tasks, which are pairs of a start and a goal."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.sparse.csgraph import dijkstra

from swarp._world.maps.grid import Array, Map, remembered
from swarp._world.maps.layouts import LAYOUTS
from swarp._world.maps.paths import moves_graph

FAR_SHARE = 0.75
"""A far task's path is at least this share of the longest."""


def default_team(source: Any, grid: Map, usual: int) -> int:
    """The default `n_agents`: 1 for a named layout, one a hand-written task, or else `usual`."""
    if isinstance(source, str) and source.strip().lower() in LAYOUTS and not grid.starts:
        return 1
    return min(len(grid.starts), usual) if grid.lengths else len(grid.starts) or usual


def check_tasks(grid: Map, n_agents: int, *, in_order: bool) -> None:
    """Refuse tasks from which a team cannot take different starts and different goals."""
    if (n_tasks := len(grid.starts)) < n_agents:
        raise ValueError(f"n_agents={n_agents} need as many tasks, and there are {n_tasks}")
    starts, goals = set(), set()
    for k, (start, goal) in enumerate(zip(grid.starts, grid.goals, strict=True)):
        if start not in starts and goal not in goals:
            starts.add(start)
            goals.add(goal)
        elif in_order:
            raise ValueError(
                f"task {k + 1}, from {start} to {goal}, shares a cell with an earlier one: "
                "use fewer agents, or tasks='drawn'"
            )
        if len(starts) == n_agents:
            return
    raise ValueError(f"only {len(starts)} tasks share no cell, for n_agents={n_agents}")


@remembered
def longest_path(grid: Map) -> float:
    """Estimate the longest path in cells, by a double sweep across the map's largest region."""
    graph, start = moves_graph(grid.blocked), grid.mainland[0]
    for _ in range(2):
        distances = dijkstra(graph, indices=start)[grid.mainland]
        start = grid.mainland[distances.argmax()]
    # A task may be in a smaller region, where no path is longer than the region has cells.
    other_regions = {grid.regions[y, x] for x, y in grid.starts} - {grid.regions.flat[start]}
    sizes = np.bincount(grid.regions.flat)[list(other_regions)] if other_regions else [0]
    return float(max(distances.max(), *sizes))


@remembered
def far_tasks(grid: Map) -> Map:
    """The map with every far pair of cells as its tasks; in a large one, an even sample."""

    def subsample(cells: Array, most: int) -> Array:
        return cells[:: -(-len(cells) // most)]

    graph, cells = moves_graph(grid.blocked), subsample(grid.mainland, 1024)
    sources = subsample(cells, max(8, min(256, 2**23 // grid.blocked.size)))
    distances = np.stack([dijkstra(graph, indices=k)[cells] for k in sources])
    first, second = np.nonzero(distances >= max(FAR_SHARE * distances.max(), 1))
    starts, goals = (
        np.stack([ends % grid.columns, ends // grid.columns], 1).tolist()
        for ends in (sources[first], cells[second])
    )
    return Map(walls=grid.walls, starts=starts, goals=goals)
