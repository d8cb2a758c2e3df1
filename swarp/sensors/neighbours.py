"""Each agent's nearest neighbours."""

from typing import Any

import warp as wp

from swarp.fields import Sim, real
from swarp.intrinsics import argmin, unrolled
from swarp.physics.grid import cells_around, first_in, next_in
from swarp.physics.maths import finite
from swarp.physics.survey import across_lanes


def nearest(self: Sim, e: int, i: int) -> int:
    """The agent nearest to `i`, or `i` itself if it is alone."""
    p = self.pos[e, i]
    j = argmin(wp.length_sq(self.pos[e, j] - p) for j in range(self.world.n_agents) if j != i)
    return wp.where(j < 0, i, j)


def range_sq(self: Sim) -> real:
    if self.world.neighbour_range is None:
        return wp.inf
    return self.world.neighbour_range * self.world.neighbour_range


def first_guess(self: Sim) -> real:
    """The distance that would hold an agent's neighbours if the team were evenly spread."""
    area = 4.0 * self.world.arena[0] * self.world.arena[1]
    wanted = (self.world.n_neighbours + 1) / (2.5 * self.world.n_agents)
    return wp.sqrt(wp.min(area * wanted, range_sq(self) * 1.001))


def all_cells(self: Sim, cells: wp.vec4i) -> bool:
    return cells == wp.vec4i(0, 0, self.schedule.grid[0] - 1, self.schedule.grid[1] - 1)


def find_neighbours(self: Sim, e: int, block: int) -> None:
    """Fill `neighbour` for a block of agents, nearest first and -1 for none.

    With a grid, the search widens until it covers the furthest neighbour found.
    """
    lanes = self.schedule.lanes
    count = self.world.n_neighbours
    rows = across_lanes(self, e, block, self.pos)
    best = wp.matrix(range_sq(self), shape=(count, lanes))
    who = wp.matrix(-1, shape=(count, lanes))
    covered, searching = first_guess(self), True
    while searching:
        cells = cells_around(self, self.pos[e, block], covered)  # a grid has one lane
        j = first_in(self, e, cells)
        while j < self.world.n_agents:
            p = self.pos[e, j]
            for lane in range(lanes):
                distance_sq = wp.length_sq(
                    [p[k] - rows[k, lane] for k in unrolled(self.world.dims)]
                )
                distance_sq = wp.where(j == block * lanes + lane, wp.inf, distance_sq)
                # A branch-free insertion into a sorted list. Ties keep the lower index first.
                carried_sq, carried = distance_sq, j
                for k in unrolled(count):
                    here_sq, here = best[k, lane], who[k, lane]
                    closer = int(distance_sq < here_sq)
                    if self.schedule.grid:
                        closer = closer | (int(distance_sq == here_sq) & int(j < here))
                    best[k, lane] = wp.where(closer, carried_sq, here_sq)
                    who[k, lane] = wp.where(closer, carried, here)
                    carried_sq = wp.where(closer, here_sq, carried_sq)
                    carried = wp.where(closer, here, carried)
            j = next_in(self, e, cells, j)
        searching = False
        if (
            self.schedule.grid
            and covered * covered < best[count - 1, 0]
            and not all_cells(self, cells)
        ):
            covered = wp.min(wp.sqrt(best[count - 1, 0]) * 1.001, 3.0 * covered)
            best = wp.matrix(range_sq(self), shape=(count, lanes))
            who = wp.matrix(-1, shape=(count, lanes))
            searching = finite(self.pos[e, block])
    for lane in range(lanes):
        if self.world.n_agents % lanes == 0 or block * lanes + lane < self.world.n_agents:
            for k in unrolled(count):
                self.neighbour[e, block * lanes + lane, k] = who[k, lane]


def link(self: Sim, e: int, i: int, nearest_first: Any) -> None:
    """Count the agents within `link_range`, and list as many as `link_room` from `link_start`."""
    p, start, room = self.pos[e, i], self.link_start[e, i], self.link_room[e, i]
    count = 0
    cells = cells_around(self, p, self.link_range[e])
    j = first_in(self, e, cells)
    while j < self.world.n_agents:
        distance_sq = wp.length_sq(self.pos[e, j] - p)
        if j != i and distance_sq < self.link_range[e] * self.link_range[e]:
            place = min(count, room)
            while (
                nearest_first and place > 0 and ahead(self, e, p, j, self.links[start + place - 1])
            ):
                if place < room:
                    self.links[start + place] = self.links[start + place - 1]
                place -= 1
            if place < room:
                self.links[start + place] = j
            count += 1
        j = next_in(self, e, cells, j)
    self.link_count[e, i] = count


def ahead(self: Sim, e: int, p: Any, j: int, other: int) -> bool:
    """Whether agent `j` comes before `other` among the neighbours of `p`."""
    mine, theirs = wp.length_sq(self.pos[e, j] - p), wp.length_sq(self.pos[e, other] - p)
    return mine < theirs or (mine == theirs and j < other)
