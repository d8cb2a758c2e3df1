"""Each agent's nearest neighbours."""

from typing import Any

import warp as wp

from swarp._core.fields import Sim, real
from swarp._core.intrinsics import argmin, differentiating, unrolled, vector
from swarp._core.maths import TINY, norm, ramp
from swarp._physics.manifold import corner_gap, face, gap_along
from swarp._physics.membership import is_alive
from swarp._physics.neighbour_grid import agent_in, cells_around, n_rows, run_start, run_stop
from swarp._physics.packets import across_lanes, lane_agent, lane_is_used, packet_cells
from swarp._physics.records import rounding_of
from swarp._physics.solids import agent_shape

MAX_SELECTED = 8


def nearest(self: Sim, e: int, i: int) -> int:
    """The agent nearest to `i`, or `i` itself if it is alone."""
    p = self.pos[e, i]
    j = argmin(
        wp.length_sq(self.pos[e, j] - p)
        for j in range(self.world.n_agents)
        if j != i and is_alive(self, e, j)
    )
    return wp.where(j < 0, i, j)


def read_agent(self: Sim, e: int, j: int, field: Any) -> Any:
    """Read `field[e, j]`. When SIMD lanes are envs, selecting among a few agents beats a gather."""
    if not self.schedule.across_envs or self.world.n_agents > MAX_SELECTED or differentiating():
        return field[e, j]
    value = field[e, 0]
    for other in unrolled(1, self.world.n_agents):
        theirs = field[e, other]
        if field.width:
            value = vector(
                [wp.where(j == other, theirs[k], value[k]) for k in unrolled(field.width)]
            )
        else:
            value = wp.where(j == other, theirs, value)
    return value


def to_neighbour(self: Sim, e: int, i: int, k: int, field: Any) -> Any:
    """Neighbour `k`'s value of a per-agent `field`, minus agent `i`'s; zero if there is none."""
    j = self.neighbour[e, i, k]
    return read_agent(self, e, wp.where(j < 0, i, j), field) - field[e, i]


def neighbours(self: Sim, e: int, i: int, *fields: Any) -> Any:
    """`to_neighbour` of each of some fields, for each neighbour in turn, nearest first."""
    return [
        to_neighbour(self, e, i, k, field)
        for k in range(self.world.n_neighbours)
        for field in fields
    ]


def crowding(self: Sim, e: int, i: int, margin: real) -> real:
    """A ramp from 0, at a gap of `margin` to the nearest neighbour, to 1 at contact."""
    return ramp(neighbour_gap(self, e, i, 0), margin)


def gap_between(a: Any, b: Any) -> real:
    """The distance between two shapes or, if they overlap, minus the least move that parts them."""
    cores = max(gap_along(a, b, face(a, b, k)) for k in range(4))
    if cores > 0.0:
        cores = min(corner_gap(a, b, k) for k in range(8))
    return cores - rounding_of(a) - rounding_of(b)


def neighbour_gap(self: Sim, e: int, i: int, k: int) -> real:
    """The gap between the outlines of agent `i` and its neighbour `k`; infinite for none."""
    j = self.neighbour[e, i, k]
    other = max(j, 0)
    if self.world.has_shaped_agents:
        gap = gap_between(agent_shape(self, e, i), agent_shape(self, e, other))
        return wp.where(j < 0, wp.inf, gap)
    if self.schedule.fused and not differentiating():
        distance = wp.sqrt(self.neighbour_sq[e, i, k] + TINY)
    else:
        distance = norm(self.pos[e, other] - self.pos[e, i])
    return wp.where(
        j < 0, wp.inf, distance - self.radius[e, i] - read_agent(self, e, other, self.radius)
    )


def range_sq(self: Sim) -> real:
    if self.world.neighbour_range is None:
        return wp.inf
    return self.world.neighbour_range * self.world.neighbour_range


def initial_radius(self: Sim) -> real:
    """The distance that would hold an agent's neighbours if the team were evenly spread."""
    area = 4.0 * self.world.extent[0] * self.world.extent[1]
    wanted = (self.world.n_neighbours + 1) / (2.5 * self.world.n_agents)
    return wp.sqrt(wp.min(area * wanted, range_sq(self)))


def covers(outer: wp.vec4i, inner: wp.vec4i) -> bool:
    return (
        outer[0] <= inner[0]
        and outer[1] <= inner[1]
        and inner[2] <= outer[2]
        and inner[3] <= outer[3]
    )


def nearest_in(self: Sim, e: int, packet: int, points: Any, cells: wp.vec4i) -> Any:
    """The `[k, lane]` squared distances and indices of the nearest agents in `cells`."""
    lanes, count = self.schedule.lanes, self.world.n_neighbours
    best = wp.matrix(range_sq(self), shape=(count, lanes))
    index, own = wp.matrix(-1, shape=(count, lanes)), wp.vector(0.0, length=lanes)
    for lane in range(lanes):
        own[lane] = real(packet * lanes + lane)  # as an int, LLVM would compare it in 64 bits
    for row in range(n_rows(self, cells)):
        for rank in (
            unrolled(self.world.n_agents)
            if self.schedule.across_envs
            else range(run_start(self, e, cells, row), run_stop(self, e, cells, row))
        ):
            j = agent_in(self, e, rank)
            p = self.pos[e, j]
            for lane in range(lanes):
                offset = vector([p[k] - points[k, lane] for k in unrolled(self.world.dims)])
                itself = real(rank) == own[lane] if self.schedule.fused else rank == packet
                distance_sq = wp.where(
                    itself or not is_alive(self, e, j), wp.inf, wp.dot(offset, offset)
                )
                # A branch-free insertion into a sorted list. Ties keep the lower index first.
                carried_sq, carried = distance_sq, j
                for k in unrolled(count) if count <= MAX_SELECTED else range(count):
                    here_sq, here = best[k, lane], index[k, lane]
                    closer = int(distance_sq < here_sq)
                    if self.schedule.grid:
                        closer = closer | (int(distance_sq == here_sq) & int(j < here))
                    best[k, lane] = wp.where(closer, carried_sq, here_sq)
                    index[k, lane] = wp.where(closer, carried, here)
                    carried_sq = wp.where(closer, here_sq, carried_sq)
                    carried = wp.where(closer, here, carried)
    return best, index


def nearest_anywhere(self: Sim, e: int, packet: int) -> Any:
    """Search the whole env. With a grid, the box grows until it covers the furthest one found."""
    lanes, count = self.schedule.lanes, self.world.n_neighbours
    points, guess = across_lanes(self, e, packet, self.pos), initial_radius(self)
    cells = packet_cells(self, points, wp.vector(guess, length=lanes))
    best, index = nearest_in(self, e, packet, points, cells)
    while self.schedule.grid and guess < wp.inf:
        needed = wp.vector(0.0, length=lanes)
        for lane in range(lanes):
            furthest = wp.sqrt(best[count - 1, lane]) * 1.001
            needed[lane] = wp.where(lane_is_used(self, packet, lane), furthest, 0.0)
        if covers(cells, packet_cells(self, points, needed)):
            return best, index
        guess = 2.0 * guess + 1e-6
        wider = packet_cells(self, points, wp.min(needed, wp.vector(guess, length=lanes)))
        cells = wp.vec4i(
            min(cells[0], wider[0]),
            min(cells[1], wider[1]),
            max(cells[2], wider[2]),
            max(cells[3], wider[3]),
        )
        best, index = nearest_in(self, e, packet, points, cells)
    return best, index


def store_neighbour(self: Sim, e: int, i: int, k: int, j: int, distance_sq: real) -> None:
    self.neighbour[e, i, k] = j
    if self.schedule.fused:
        self.neighbour_sq[e, i, k] = distance_sq


def find_neighbours(self: Sim, e: int, packet: int) -> None:
    """Fill `neighbour` for a packet of agents, nearest first and -1 for none."""
    best, index = nearest_anywhere(self, e, packet)
    count = self.world.n_neighbours
    for lane in range(self.schedule.lanes):
        for k in unrolled(count) if count <= MAX_SELECTED else range(count):
            if self.schedule.own_lane:
                store_neighbour(self, e, packet, k, index[k, lane], best[k, lane])
            elif lane_is_used(self, packet, lane):
                i = lane_agent(self, e, packet, lane)
                store_neighbour(self, e, i, k, index[k, lane], best[k, lane])


def list_edges(self: Sim, e: int, i: int, nearest_first: Any) -> None:
    """Count the agents within `edge_range`, and list up to `edge_room` of them at `edge_start`."""
    p, start, room = self.pos[e, i], self.edge_start[e, i], self.edge_room[e, i]
    count = 0
    cells = cells_around(self, p, self.edge_range[e])
    for row in range(n_rows(self, cells)):
        for rank in range(run_start(self, e, cells, row), run_stop(self, e, cells, row)):
            j = agent_in(self, e, rank)
            distance_sq = wp.length_sq(self.pos[e, j] - p)
            both = is_alive(self, e, i) and is_alive(self, e, j)
            if j != i and both and distance_sq < self.edge_range[e] * self.edge_range[e]:
                place = min(count, room)
                while (
                    nearest_first
                    and place > 0
                    and is_nearer(self, e, p, j, self.edges[start + place - 1])
                ):
                    if place < room:
                        self.edges[start + place] = self.edges[start + place - 1]
                    place -= 1
                if place < room:
                    self.edges[start + place] = j
                count += 1
    self.edge_count[e, i] = count


def is_nearer(self: Sim, e: int, p: Any, j: int, other: int) -> bool:
    """Whether agent `j` comes before `other` among the neighbours of `p`."""
    mine, theirs = wp.length_sq(self.pos[e, j] - p), wp.length_sq(self.pos[e, other] - p)
    return mine < theirs or (mine == theirs and j < other)
