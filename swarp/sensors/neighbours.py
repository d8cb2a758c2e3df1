"""Each agent's nearest neighbours."""

from typing import Any

import warp as wp

from swarp.fields import Sim, real
from swarp.intrinsics import argmin, unrolled
from swarp.physics.pairs import lane_distance_sq, lane_positions


def nearest(self: Sim, e: int, i: int) -> int:
    """The agent nearest to `i`, or `i` itself if it is alone."""
    p = self.pos[e, i]
    j = argmin(wp.length_sq(self.pos[e, j] - p) for j in range(self.world.n_agents) if j != i)
    return wp.where(j < 0, i, j)


def range_sq(self: Sim) -> real:
    if self.world.neighbour_range is None:
        return wp.inf
    return self.world.neighbour_range * self.world.neighbour_range


def ranked(k: Any, lane: int, ranking: Any, values: Any, distance_sq: real, value: Any) -> Any:
    """Entry `k` of a sorted list of `values` once `value` is inserted; ties keep their order."""
    kept = wp.where(distance_sq < ranking[k, lane], value, values[k, lane])
    if k == 0:
        return kept
    return wp.where(distance_sq < ranking[k - 1, lane], values[k - 1, lane], kept)


def find_neighbours(self: Sim, e: int, block: int) -> None:
    """Fill `neighbour` for a block of agents, nearest first and -1 for none, from all pairs."""
    lanes = self.schedule.lanes
    count = self.world.n_neighbours
    rows = lane_positions(self, e, block)
    best = wp.matrix(range_sq(self), shape=(count, lanes))
    who = wp.matrix(-1, shape=(count, lanes))
    for j in range(self.world.n_agents):
        p = self.pos[e, j]
        for lane in range(lanes):
            distance_sq = lane_distance_sq(self, rows, lane, p)
            distance_sq = wp.where(j == block * lanes + lane, wp.inf, distance_sq)
            for k in unrolled(count - 1, -1, -1):
                who[k, lane] = ranked(k, lane, best, who, distance_sq, j)
                best[k, lane] = ranked(k, lane, best, best, distance_sq, distance_sq)
    for lane in range(min(lanes, self.world.n_agents - block * lanes)):
        for k in unrolled(count):
            self.neighbour[e, block * lanes + lane, k] = who[k, lane]
