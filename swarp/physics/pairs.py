"""What each agent could touch within a step, found once when the step begins.

Partners are numbered agents first, then obstacles, then walls (two an axis).
"""

from typing import Any

import warp as wp

from swarp.fields import Sim, real, vec
from swarp.intrinsics import unrolled
from swarp.physics.geometry import obstacle_distance, obstacle_gap
from swarp.physics.maths import TINY, lift

CAPACITY = 20
"""Partners listed for an agent. One that has more is checked against everything instead."""


def first_wall(self: Sim) -> int:
    return self.world.n_agents + self.world.n_obstacles


def reach(self: Sim, e: int, i: int) -> real:
    """How far from its centre an agent can touch something within a step."""
    return self.radius[e, i] + self.max_speed[e, i] * self.world.dt


def wall(self: Sim, w: int, p: vec) -> tuple[vec, real]:
    """The direction and distance from `p` to wall `w`."""
    normal, distance = vec(0.0), 0.0
    for k in unrolled(self.world.dims):
        if w // 2 == k:
            side = wp.where(w % 2 == 0, -1.0, 1.0)
            normal = [side if axis == k else 0.0 for axis in unrolled(self.world.dims)]
            distance = wp.where(w % 2 == 0, p[k] - self.world.lower[k], self.world.upper[k] - p[k])
    return normal, distance


def separation(self: Sim, e: int, i: int, j: int, at: Any) -> tuple[vec, real]:
    """The direction from agent `i` to partner `j` and the gap, with agents at the field `at`."""
    p = at[e, i]
    if j < self.world.n_agents:
        offset = at[e, j] - p
        squared = wp.dot(offset, offset)
        touching = self.radius[e, i] + self.radius[e, j]
        if squared > TINY:
            distance = wp.sqrt(squared)
            return offset / distance, distance - touching
        return lift(self, [wp.where(i < j, 1.0, -1.0), 0.0]), -touching
    if self.world.n_obstacles > 0 and j < first_wall(self):
        outward, distance = obstacle_distance(self, e, j - self.world.n_agents, p)
        return lift(self, -outward), distance - self.radius[e, i]
    normal, distance = wall(self, j - first_wall(self), p)
    return normal, distance - self.radius[e, i]


def filtered_in(self: Sim, e: int, i: int, layer: int, collides_with: int) -> bool:
    """Whether the collision filters let agent `i` touch a solid."""
    return (self.layer[e, i] & collides_with) != 0 and (self.collides_with[e, i] & layer) != 0


def near_agent(self: Sim, e: int, i: int, j: int, at: Any) -> bool:
    both = reach(self, e, i) + reach(self, e, j)
    if wp.length_sq(at[e, j] - at[e, i]) < both * both and j != i:
        return filtered_in(self, e, i, self.layer[e, j], self.collides_with[e, j])
    return False


def near_fixed(self: Sim, e: int, i: int, j: int, at: Any) -> bool:
    if self.world.n_obstacles > 0 and j < first_wall(self):
        m = j - self.world.n_agents
        if obstacle_gap(self, e, m, at[e, i]) < reach(self, e, i):
            return filtered_in(self, e, i, self.obstacle_layer[e, m], self.obstacle_collides_with[e, m])
        return False
    _normal, distance = wall(self, j - first_wall(self), at[e, i])
    return distance < reach(self, e, i)


def note(self: Sim, e: int, i: int, count: int, j: int) -> int:
    """Add `j` to a list of `count` partners, and return the new count."""
    if count < self.partners.shape[1]:
        self.partners[e, i, count] = j
    return count + 1


def list_partners(self: Sim, e: int, i: int, count: int) -> None:
    """Complete a list that holds `count` agents.

    An agent with nothing near but frictionless walls gets no list: a clamp deals with those.
    """
    for j in range(self.world.n_agents, self.world.n_agents + self.world.n_obstacles):
        if near_fixed(self, e, i, j, self.pos):
            count = note(self, e, i, count, j)
    if count > 0 or self.friction[e, i] > 0.0:
        for w in unrolled(2 * self.world.dims):
            if near_fixed(self, e, i, first_wall(self) + w, self.pos):
                count = note(self, e, i, count, first_wall(self) + w)
    everything = first_wall(self) + 2 * self.world.dims
    self.n_partners[e, i] = wp.where(count > CAPACITY, everything, count)


def lane_agent(self: Sim, block: int, lane: int) -> int:
    """The agent in a SIMD lane. Lanes past the team's end repeat its last agent."""
    return min(block * self.schedule.lanes + lane, self.world.n_agents - 1)


def lane_positions(self: Sim, e: int, block: int) -> Any:
    """The positions of a block of agents, one row an axis, so that loops over lanes vectorise."""
    rows = wp.matrix(0.0, shape=(self.world.dims, self.schedule.lanes))
    for lane in range(self.schedule.lanes):
        p = self.pos[e, lane_agent(self, block, lane)]
        for k in unrolled(self.world.dims):
            rows[k, lane] = p[k]
    return rows


def lane_distance_sq(self: Sim, rows: Any, lane: int, p: vec) -> real:
    return wp.length_sq([p[k] - rows[k, lane] for k in unrolled(self.world.dims)])


def find_partners(self: Sim, e: int, block: int) -> None:
    """List the partners of a block of agents, by testing all pairs."""
    lanes = self.schedule.lanes
    rows = lane_positions(self, e, block)
    reaches = wp.vector(0.0, length=lanes)
    for lane in range(lanes):
        reaches[lane] = reach(self, e, lane_agent(self, block, lane))
    # The first and last agent in reach, which for most is only the agent itself.
    first = wp.vector(self.world.n_agents, length=lanes)
    last = wp.vector(-1, length=lanes)
    for j in range(self.world.n_agents):
        p, theirs = self.pos[e, j], reach(self, e, j)
        for lane in range(lanes):
            both = reaches[lane] + theirs
            distance_sq = lane_distance_sq(self, rows, lane, p)
            near = wp.where(j == block * lanes + lane, wp.inf, distance_sq) < both * both
            first[lane] = wp.where(near, min(first[lane], j), first[lane])
            last[lane] = wp.where(near, j, last[lane])
    for lane in range(min(lanes, self.world.n_agents - block * lanes)):
        i, count = block * lanes + lane, int(0)
        for j in range(first[lane], last[lane] + 1):
            if near_agent(self, e, i, j, self.pos):
                count = note(self, e, i, count, j)
        list_partners(self, e, i, count)


def partner(self: Sim, e: int, i: int, c: int) -> int:
    """Entry `c` of an agent's `n_partners`, or -1 for one to skip."""
    if self.partners.shape[1] == CAPACITY and self.n_partners[e, i] > CAPACITY:
        if c < self.world.n_agents:
            return wp.where(near_agent(self, e, i, c, self.before.pos), c, -1)
        return wp.where(near_fixed(self, e, i, c, self.before.pos), c, -1)
    return self.partners[e, i, c]
