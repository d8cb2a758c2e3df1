"""Each agent's nearest neighbours."""

import warp as wp

from swarp.fields import Sim, real
from swarp.intrinsics import argmin, unrolled
from swarp.physics.pairs import across_lanes


def nearest(self: Sim, e: int, i: int) -> int:
    """The agent nearest to `i`, or `i` itself if it is alone."""
    p = self.pos[e, i]
    j = argmin(wp.length_sq(self.pos[e, j] - p) for j in range(self.world.n_agents) if j != i)
    return wp.where(j < 0, i, j)


def range_sq(self: Sim) -> real:
    if self.world.neighbour_range is None:
        return wp.inf
    return self.world.neighbour_range * self.world.neighbour_range


def find_neighbours(self: Sim, e: int, block: int) -> None:
    """Fill `neighbour` for a block of agents, nearest first and -1 for none, from all pairs."""
    lanes = self.schedule.lanes
    count = self.world.n_neighbours
    rows = across_lanes(self, e, block, self.pos)
    best = wp.matrix(range_sq(self), shape=(count, lanes))
    who = wp.matrix(-1, shape=(count, lanes))
    for j in range(self.world.n_agents):
        p = self.pos[e, j]
        for lane in range(lanes):
            distance_sq = wp.length_sq([p[k] - rows[k, lane] for k in unrolled(self.world.dims)])
            distance_sq = wp.where(j == block * lanes + lane, wp.inf, distance_sq)
            # A branch-free insertion into a sorted list. Ties keep the lower index first.
            carried_sq, carried = distance_sq, j
            for k in unrolled(count):
                here_sq, here = best[k, lane], who[k, lane]
                closer = distance_sq < here_sq
                best[k, lane] = wp.where(closer, carried_sq, here_sq)
                who[k, lane] = wp.where(closer, carried, here)
                carried_sq = wp.where(closer, here_sq, carried_sq)
                carried = wp.where(closer, here, carried)
    for lane in range(lanes):
        if self.world.n_agents % lanes == 0 or block * lanes + lane < self.world.n_agents:
            for k in unrolled(count):
                self.neighbour[e, block * lanes + lane, k] = who[k, lane]
