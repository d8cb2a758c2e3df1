"""Packets: the agents that a search handles together, one in each SIMD lane.

A packet is tested against one thing at a time, without branches, so that on a CPU the loops over
its lanes vectorise. On a GPU a packet has one lane.
"""

from typing import Any

import warp as wp

from swarp._core.fields import Sim, vec2
from swarp._core.intrinsics import unrolled
from swarp._core.maths import greater, lesser
from swarp._physics.neighbour_grid import agent_in, cells_over


def lane_agent(self: Sim, e: int, packet: int, lane: int) -> int:
    """The agent in a lane. Lanes past the team's end repeat its last."""
    rank = packet * self.schedule.lanes + lane
    if self.world.n_agents % self.schedule.lanes == 0:
        return agent_in(self, e, rank)
    return agent_in(self, e, min(rank, self.world.n_agents - 1))


def lane_is_used(self: Sim, packet: int, lane: int) -> bool:
    lanes = self.schedule.lanes
    return self.world.n_agents % lanes == 0 or packet * lanes + lane < self.world.n_agents


def across_lanes(self: Sim, e: int, packet: int, field: Any) -> Any:
    """A field's vectors for a packet of agents, as a `[dims, lanes]` matrix.

    Loops over lanes must not pass the rows to a function, which would copy them each time.
    """
    rows = wp.matrix(0.0, shape=(self.world.dims, self.schedule.lanes))
    for lane in range(self.schedule.lanes):
        value = field[e, lane_agent(self, e, packet, lane)]
        for k in unrolled(self.world.dims):
            rows[k, lane] = value[k]
    return rows


def packet_cells(self: Sim, points: Any, distances: Any) -> wp.vec4i:
    """The cells that can hold an agent within each lane's distance of its point."""
    left, bottom, right, top = wp.inf, wp.inf, -wp.inf, -wp.inf
    if self.schedule.grid:
        for lane in range(self.schedule.lanes):
            x, y, distance = points[0, lane], points[1, lane], distances[lane]
            left, right = lesser(left, x - distance), greater(right, x + distance)
            bottom, top = lesser(bottom, y - distance), greater(top, y + distance)
    return cells_over(self, vec2(left, bottom), vec2(right, top))
