"""Marks the agents whose free move a contact may change. Most have none, and skip the solver.

A block of agents is tested against one thing at a time, without branches, so that on a CPU the
loops over the block's lanes vectorise.
"""

from typing import Any

import warp as wp

from swarp.fields import Sim, real, vec, vec2
from swarp.intrinsics import unrolled
from swarp.physics.grid import cells_touching, first_in, next_in
from swarp.physics.manifold import axis_of, centre_of
from swarp.physics.maths import anew, greater, to_frame
from swarp.physics.pairs import reach
from swarp.physics.solids import obstacle_shape, part_shape, sweep


def lane_agent(self: Sim, block: int, lane: int) -> int:
    """The agent in a lane. Lanes past the team's end repeat its last agent."""
    if self.world.n_agents % self.schedule.lanes == 0:
        return block * self.schedule.lanes + lane
    return min(block * self.schedule.lanes + lane, self.world.n_agents - 1)


def across_lanes(self: Sim, e: int, block: int, field: Any) -> Any:
    """A block of agents' vectors, one row an axis.

    Loops over lanes must not pass the rows to a function, which would copy them each time.
    """
    rows = wp.matrix(0.0, shape=(self.world.dims, self.schedule.lanes))
    for lane in range(self.schedule.lanes):
        value = field[e, lane_agent(self, block, lane)]
        for k in unrolled(self.world.dims):
            rows[k, lane] = value[k]
    return rows


def may_meet(offset: vec, touching: real, mine: vec, theirs: vec) -> bool:
    """False if the gap between two agents has room for both their approaches.

    The right-hand side never exceeds distance * gap.
    """
    approach = greater(wp.dot(offset, mine), 0.0) + greater(-wp.dot(offset, theirs), 0.0)
    return approach > 0.5 * (wp.dot(offset, offset) - touching * touching)


def may_hit(shape: Any, p: vec2, move: vec2, radius: real) -> bool:
    """Whether a disc's move crosses the tangent at the nearest point of a shape."""
    local, step = to_frame(p - centre_of(shape), axis_of(shape)), to_frame(move, axis_of(shape))
    x = greater(abs(local[0]) - shape[4], 0.0) * wp.sign(local[0])
    y = greater(abs(local[1]) - shape[5], 0.0) * wp.sign(local[1])
    squared = x * x + y * y
    return (radius + shape[6]) * wp.sqrt(squared) >= squared + x * step[0] + y * step[1]


def crosses_wall(self: Sim, e: int, i: int) -> bool:
    p, r = self.pos[e, i] + self.move[e, i], self.radius[e, i]
    beyond = -wp.inf
    for k in unrolled(self.world.dims):
        beyond = greater(beyond, greater(self.world.lower[k] - p[k], p[k] - self.world.upper[k]))
    return beyond + r > 0.0


def solid(self: Sim, e: int, m: int) -> tuple[Any, real]:
    """An obstacle or a body's shape, and how far it may move."""
    if self.world.n_parts == 0 or (self.world.n_obstacles > 0 and m < self.world.n_obstacles):
        return obstacle_shape(self, e, m), 0.0
    k = m - self.world.n_obstacles
    return part_shape(self, e, k), sweep(self, e, k, self.body_moved[e, self.world.part_body[k]])


def survey(self: Sim, e: int, block: int) -> None:
    """Set `n_partners` to 1 for the agents to solve, and to 0 for the rest."""
    lanes = self.schedule.lanes
    places = across_lanes(self, e, block, self.pos)
    moves = across_lanes(self, e, block, self.move)
    radii, reaches = wp.vector(0.0, length=lanes), wp.vector(0.0, length=lanes)
    deflected, found = wp.vector(0, length=lanes), wp.vector(0, length=lanes)
    for lane in range(lanes):
        i = lane_agent(self, block, lane)
        radii[lane] = self.radius[e, i]
        reaches[lane] = reach(self, e, i)
        # A wall alone needs only a clamp, but sliding along it may lead into something else.
        deflected[lane] = int(crosses_wall(self, e, i))
        found[lane] = deflected[lane] & int(self.world.n_solids > 0 or self.friction[e, i] > 0.0)
    cells = cells_touching(self, e, self.pos[e, block], reaches[0])  # a grid has one lane
    j = first_in(self, e, cells)
    while j < self.world.n_agents:
        p, theirs, r, far = self.pos[e, j], self.move[e, j], self.radius[e, j], reach(self, e, j)
        for lane in range(lanes):
            offset = [p[k] - places[k, lane] for k in unrolled(self.world.dims)]
            mine = [anew(moves[k, lane]) for k in unrolled(self.world.dims)]
            both = reaches[lane] + far
            near = int(wp.dot(offset, offset) < both * both) & int(j != block * lanes + lane)
            meet = int(may_meet(offset, radii[lane] + r, mine, theirs))
            found[lane] = found[lane] | (near & (meet | deflected[lane]))
        j = next_in(self, e, cells, j)
    for m in range(self.world.n_solids):
        shape, swept = solid(self, e, m)
        for lane in range(lanes):
            at, move = (
                vec2(anew(places[0, lane]), places[1, lane]),
                vec2(anew(moves[0, lane]), moves[1, lane]),
            )
            found[lane] = found[lane] | int(may_hit(shape, at, move, radii[lane] + swept))
    for lane in range(lanes):
        if self.world.n_agents % lanes == 0 or block * lanes + lane < self.world.n_agents:
            self.n_partners[e, block * lanes + lane] = found[lane]
