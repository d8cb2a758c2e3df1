"""For the projection: what an agent could touch in a substep, and how far off each is.

Candidates are numbered agents first, then obstacles, bodies' shapes, the eight cells around its own
on a wall grid, and the arena's walls (two an axis).
"""

from typing import Any

import warp as wp

from swarp._core.fields import Sim, real, vec
from swarp._core.intrinsics import differentiating, unrolled, vector
from swarp._core.maths import lift, planar
from swarp._physics.geometry import between_agents, obstacle_distance, obstacle_gap, to_wall
from swarp._physics.membership import layer_of
from swarp._physics.neighbour_grid import (
    agent_in,
    cells_around,
    longest_reach,
    n_rows,
    run_start,
    run_stop,
)
from swarp._physics.obstacle_search import places_near, solid_at
from swarp._physics.solids import filters_meet
from swarp._physics.wall_grid import column_at, row_at, side_distance

CAPACITY = 20
"""The most candidates listed for an agent. One with more is checked against everything."""


def first_part(self: Sim) -> int:
    return self.world.n_agents + self.world.n_obstacles


def first_grid_wall(self: Sim) -> int:
    return self.world.n_agents + self.world.n_solids


def first_wall(self: Sim) -> int:
    return self.world.n_agents + self.world.n_solids + self.world.n_tiles


def travel(self: Sim, e: int, i: int) -> real:
    """The furthest that an agent moves in a substep."""
    return self.max_speed[e, i] * self.world.h


def reach(self: Sim, e: int, i: int) -> real:
    """How far from its centre an agent can touch something within a substep."""
    return self.radius[e, i] + travel(self, e, i)


def separation(self: Sim, e: int, i: int, j: int, at: Any) -> tuple[vec, real]:
    """The direction from agent `i` to candidate `j` and the gap, with agents' positions in `at`."""
    p = at[e, i]
    if j < self.world.n_agents:
        return between_agents(self, e, i, j, at)
    if self.world.n_obstacles > 0 and j < first_part(self):
        outward, distance = obstacle_distance(self, e, j - self.world.n_agents, p)
        return lift(self, -outward), distance - self.radius[e, i]
    if self.world.wall_grid and j < first_wall(self):
        x, y = column_at(self, self.pos[e, i]), row_at(self, self.pos[e, i])
        outward, distance = side_distance(self, e, x, y, j - first_grid_wall(self), planar(p))
        return lift(self, -outward), distance - self.radius[e, i]
    normal, distance = to_wall(self, j - first_wall(self), p)
    return normal, distance - self.radius[e, i]


def filtered_in(self: Sim, e: int, i: int, j: int) -> bool:
    """Whether the collision filters let agent `i` touch candidate `j`."""
    layer, mask = layer_of(self, e, i), self.collides_with[e, i]
    if j < self.world.n_agents:
        return filters_meet(layer, mask, layer_of(self, e, j), self.collides_with[e, j])
    if self.world.n_obstacles > 0 and j < first_part(self):
        m = j - self.world.n_agents
        return filters_meet(
            layer, mask, self.obstacle_layer[e, m], self.obstacle_collides_with[e, m]
        )
    return True


def near_agent(self: Sim, e: int, i: int, j: int) -> bool:
    both = reach(self, e, i) + reach(self, e, j)
    close = wp.length_sq(self.pos[e, j] - self.pos[e, i]) < both * both
    return close and j != i and filtered_in(self, e, i, j)


def near_solid(self: Sim, e: int, i: int, j: int) -> bool:
    if self.world.n_obstacles > 0 and j < first_part(self):  # the common case, without a normal
        gap = obstacle_gap(self, e, j - self.world.n_agents, self.pos[e, i]) - self.radius[e, i]
    else:
        _normal, gap = separation(self, e, i, j, self.pos)
    return gap < travel(self, e, i) and filtered_in(self, e, i, j)


def near_wall(self: Sim, e: int, i: int, w: int) -> bool:
    _normal, distance = to_wall(self, w, self.pos[e, i])
    return distance < reach(self, e, i)


def add_candidate(self: Sim, e: int, i: int, count: int, j: int) -> int:
    """Insert `j` in a sorted list of `count` candidates, and return the new count."""
    if count < self.contact_candidates.shape[1]:
        place = count
        if self.schedule.grid:
            while place > 0 and self.contact_candidates[e, i, place - 1] > j:
                self.contact_candidates[e, i, place] = self.contact_candidates[e, i, place - 1]
                place -= 1
        self.contact_candidates[e, i, place] = j
    return count + 1


def list_candidates(self: Sim, e: int, i: int) -> None:
    """List the candidates of an agent that the broadphase marked, unless a wall clamp will do."""
    if self.n_candidates[e, i] == 0:
        return
    count = 0
    cells = cells_around(self, self.pos[e, i], reach(self, e, i) + longest_reach(self, e))
    for row in range(n_rows(self, cells)):
        for rank in range(run_start(self, e, cells, row), run_stop(self, e, cells, row)):
            j = agent_in(self, e, rank)
            if near_agent(self, e, i, j):
                count = add_candidate(self, e, i, count, j)
    first, stop = places_near(self, self.pos[e, i], reach(self, e, i))
    for place in range(first, stop + self.world.n_tiles):
        solid = self.world.n_agents + solid_at(self, place, stop)
        if near_solid(self, e, i, solid):
            count = add_candidate(self, e, i, count, solid)
    if count > 0 or self.friction[e, i] > 0.0:
        for w in unrolled(2 * self.world.dims):
            if near_wall(self, e, i, w):
                count = add_candidate(self, e, i, count, first_wall(self) + w)
    self.n_candidates[e, i] = wp.where(
        count > CAPACITY, first_wall(self) + 2 * self.world.dims, count
    )
    if self.schedule.fused and count <= CAPACITY:
        for c in range(count):
            normal, gap = separation(self, e, i, self.contact_candidates[e, i, c], self.pos)
            self.candidate_sides[e, i, c] = [normal, gap]


def unlisted_candidate(self: Sim, e: int, i: int, j: int) -> int:
    if j < self.world.n_agents:
        return wp.where(near_agent(self, e, i, j), j, -1)
    return wp.where(near_solid(self, e, i, j), j, -1)


def is_listed(self: Sim, e: int, i: int) -> bool:
    return self.contact_candidates.shape[1] < CAPACITY or self.n_candidates[e, i] <= CAPACITY


def at_start(self: Sim, e: int, i: int, c: int, j: int) -> tuple[vec, real]:
    """The `separation` from candidate `j`, which is entry `c`, before any agent moves."""
    if self.schedule.fused and not differentiating() and is_listed(self, e, i):
        cached = self.candidate_sides[e, i, c]
        return vector([cached[k] for k in unrolled(self.world.dims)]), cached[self.world.dims]
    normal, gap = separation(self, e, i, j, self.pos)
    return normal, gap


def candidate(self: Sim, e: int, i: int, c: int) -> int:
    """Entry `c` of an agent's `n_candidates`, or -1 for one to skip."""
    if not is_listed(self, e, i):
        return unlisted_candidate(self, e, i, c)
    return self.contact_candidates[e, i, c]
