"""What each agent could touch within a step, found once when the step begins.

Partners are numbered agents first, then obstacles, then walls (two an axis).
"""

from typing import Any

import warp as wp

from swarp.fields import Sim, real, vec
from swarp.intrinsics import unrolled
from swarp.physics.geometry import obstacle_distance, obstacle_gap
from swarp.physics.maths import TINY, greater, lift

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


def may_meet(self: Sim, offset: vec, touching: real, mine: vec, theirs: vec) -> bool:
    """Whether two agents in reach may change each other's moves, `mine` and `theirs`.

    With one substep, they do not if the gap has room for both approaches. The right-hand side
    never exceeds distance * gap.
    """
    if self.world.substeps > 1:
        return True
    approach = greater(wp.dot(offset, mine), 0.0) + greater(-wp.dot(offset, theirs), 0.0)
    return approach > 0.5 * (wp.dot(offset, offset) - touching * touching)


def crosses_wall(self: Sim, e: int, i: int) -> bool:
    p, r = self.pos[e, i] + self.move[e, i], self.radius[e, i]
    beyond = -wp.inf
    for k in unrolled(self.world.dims):
        beyond = greater(beyond, greater(self.world.lower[k] - p[k], p[k] - self.world.upper[k]))
    return beyond + r > 0.0


def lane_agent(self: Sim, block: int, lane: int) -> int:
    """The agent in a SIMD lane. Lanes past the team's end repeat its last agent."""
    if self.world.n_agents % self.schedule.lanes == 0:
        return block * self.schedule.lanes + lane
    return min(block * self.schedule.lanes + lane, self.world.n_agents - 1)


def across_lanes(self: Sim, e: int, block: int, field: Any) -> Any:
    """A block of agents' vectors, one row an axis, so that loops over lanes vectorise.

    Those loops must not pass the rows to a function, which would copy them each time.
    """
    rows = wp.matrix(0.0, shape=(self.world.dims, self.schedule.lanes))
    for lane in range(self.schedule.lanes):
        value = field[e, lane_agent(self, block, lane)]
        for k in unrolled(self.world.dims):
            rows[k, lane] = value[k]
    return rows


def survey(self: Sim, e: int, block: int) -> None:
    """Mark the agents of a block that another may disturb, by testing all pairs."""
    lanes = self.schedule.lanes
    places = across_lanes(self, e, block, self.pos)
    known = self.move if self.world.substeps == 1 else self.pos  # unused with more substeps
    moves = across_lanes(self, e, block, known)
    radii, reaches = wp.vector(0.0, length=lanes), wp.vector(0.0, length=lanes)
    deflected, found = wp.vector(0, length=lanes), wp.vector(0, length=lanes)
    for lane in range(lanes):
        i = lane_agent(self, block, lane)
        radii[lane] = self.radius[e, i]
        reaches[lane] = reach(self, e, i)
        deflected[lane] = int(self.world.substeps == 1 and crosses_wall(self, e, i))
    for j in range(self.world.n_agents):
        p, theirs, r, far = self.pos[e, j], known[e, j], self.radius[e, j], reach(self, e, j)
        for lane in range(lanes):
            offset = [p[k] - places[k, lane] for k in unrolled(self.world.dims)]
            mine = [moves[k, lane] for k in unrolled(self.world.dims)]
            both = reaches[lane] + far
            near = int(wp.dot(offset, offset) < both * both) & int(j != block * lanes + lane)
            meet = int(may_meet(self, offset, radii[lane] + r, mine, theirs))
            found[lane] = found[lane] | (near & (meet | deflected[lane]))
    for lane in range(lanes):
        if self.world.n_agents % lanes == 0 or block * lanes + lane < self.world.n_agents:
            self.n_partners[e, block * lanes + lane] = found[lane]


def note(self: Sim, e: int, i: int, count: int, j: int) -> int:
    """Add `j` to a list of `count` partners, and return the new count."""
    if count < self.partners.shape[1]:
        self.partners[e, i, count] = j
    return count + 1


def list_partners(self: Sim, e: int, i: int) -> None:
    """List all that is in reach of an agent, unless it moves freely or a clamp will do."""
    n, walls = self.world.n_agents, 2 * self.world.dims
    if self.n_partners[e, i] == 0 and self.friction[e, i] == 0.0:
        if self.world.n_obstacles == 0:
            return
        if not any(near_fixed(self, e, i, n + m, self.pos) for m in range(self.world.n_obstacles)):
            return
    count = 0
    for j in range(self.world.n_agents):
        if near_agent(self, e, i, j, self.pos):
            count = note(self, e, i, count, j)
    for j in range(self.world.n_agents, self.world.n_agents + self.world.n_obstacles):
        if near_fixed(self, e, i, j, self.pos):
            count = note(self, e, i, count, j)
    for w in unrolled(2 * self.world.dims):
        if near_fixed(self, e, i, first_wall(self) + w, self.pos):
            count = note(self, e, i, count, first_wall(self) + w)
    self.n_partners[e, i] = wp.where(count > CAPACITY, first_wall(self) + walls, count)


def partner(self: Sim, e: int, i: int, c: int) -> int:
    """Entry `c` of an agent's `n_partners`, or -1 for one to skip."""
    if self.partners.shape[1] == CAPACITY and self.n_partners[e, i] > CAPACITY:
        if c < self.world.n_agents:
            return wp.where(near_agent(self, e, i, c, self.before.pos), c, -1)
        return wp.where(near_fixed(self, e, i, c, self.before.pos), c, -1)
    return self.partners[e, i, c]
