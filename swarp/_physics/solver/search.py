"""Lists the contacts that a mover's present move presses, or nearly does."""

from typing import Any

import warp as wp

from swarp._core.fields import Sim, real, vec, vec2, vec3
from swarp._core.intrinsics import unrolled
from swarp._core.maths import lift, planar
from swarp._physics import colliders
from swarp._physics.colliders import (
    SKIN,
    SPARE,
    collide,
    colliders_of,
    moving_shape,
    note_reach,
    shape_of,
    sweep_of,
)
from swarp._physics.geometry import to_wall
from swarp._physics.manifold import from_core
from swarp._physics.movers import FIXED, is_body, no_move, opened
from swarp._physics.neighbour_grid import (
    agent_in,
    cells_around,
    longest_reach,
    n_rows,
    run_start,
    run_stop,
)
from swarp._physics.obstacle_search import places_near, solid_at
from swarp._physics.records import bound_of, centre_of, rounding_of
from swarp._physics.solver import contacts, joints
from swarp._physics.solver.parting import is_parting
from swarp._physics.solver.rows import Count, Kind, add_row, count, enrol, has_room, next_row
from swarp._physics.wall_grid import column_at, is_blocked, row_at

MARGIN = 0.2
"""A contact is listed if its slack is under this share of its colliders' reaches."""


def add_joint_row(self: Sim, e: int, k: int) -> None:
    first, second = joints.end_of(self, k, 0), joints.end_of(self, k, 1)
    a, b = second if first == FIXED else first, first if second == FIXED else second
    enrol(self, e, a)
    enrol(self, e, b)
    error, _change, slopes = joints.joint_row(self, e, k, (no_move(self), no_move(self)))
    r = add_row(self, e, Kind.JOINT, (a, b), slopes, (-1, -1, k))
    self.row_error[e, r] = error
    self.mover_unsolved[e, a] = int(not is_parting(self, e))


def add_point(self: Sim, e: int, s: int, t: int, touch: Any, point: int) -> None:
    """List the rows of one point of a contact. The normal's goes last, so that it is met first."""
    normal, first, second, _points = touch
    spot = first if point == 0 else second
    movers, friction = contacts.ends(self, e, s, t), colliders.friction_between(self, e, s, t)
    tangents = self.world.dims - 1 if friction > 0.0 else 0
    if not has_room(self, e, tangents + 1):
        return
    last = count(self, e, Count.ROWS) + tangents
    for k in range(tangents):
        along = contacts.tangent(self, e, s, t, spot, normal, k)
        slopes = contacts.slopes(self, e, s, t, spot, along)
        r = add_row(self, e, Kind.FRICTION, movers, slopes, (s, t, point + 2 * k))
        self.row_friction[e, r], self.row_normal[e, r] = friction, last
    slopes = contacts.slopes(self, e, s, t, spot, normal)
    r = add_row(self, e, Kind.NORMAL, movers, slopes, (s, t, point))
    self.row_friction[e, r] = friction if tangents > 0 else 0.0
    least = contacts.least_opening(self, e, s, t, slopes, spot[2], 1.0)
    self.row_target[e, r] = contacts.without_rounding(least, spot)
    if self.world.bounces:
        self.row_bounce[e, r], self.row_gap[e, r] = 1.0, spot[2]
    self.row_error[e, r] = contacts.overlap(self, e, s, t, spot[2])
    if self.row_error[e, r] < 0.0:
        self.mover_overlaps[e, movers[0]] += 1
        self.mover_overlaps[e, movers[1]] += int(movers[1] != movers[0])
        if contacts.is_deep(self, e, s, t, spot[2]):
            self.solver_counts[e, Count.SHORT] = 1


def slack_at(self: Sim, e: int, s: int, t: int, normal: vec, spot: vec3) -> real:
    """How much further than it must a point of contact opens under the present moves."""
    slopes = contacts.slopes(self, e, s, t, spot, normal)
    if self.world.mixed_dims and wp.length_sq(slopes[0]) + wp.length_sq(slopes[1]) < 1e-6:
        return wp.inf  # only a change of height would open it, and neither side flies
    least = contacts.least_opening(self, e, s, t, slopes, spot[2], 1.0)
    return opened(e, contacts.ends(self, e, s, t), slopes, self.mover_move) - least


def is_listed(self: Sim, e: int, a: int, s: int, t: int) -> bool:
    """No pair is met twice in a round, so none is listed already in the first."""
    r = self.mover_first_row[e, a] if count(self, e, Count.ROUND) > 1 else -1
    while r >= 0:
        if self.row_s[e, r] == s and self.row_t[e, r] == t:
            return True
        r = next_row(self, e, a, r)
    return False


def consider(self: Sim, e: int, a: int, mine: int, theirs: int, reach: real) -> None:
    """List the contact of two colliders that are within `reach`, or else have it watched."""
    s, t = min(mine, theirs), max(mine, theirs)
    if is_listed(self, e, a, s, t) or not collide(self, e, s, t):
        return
    normal, first, second, points = contacts.touch(self, e, s, t)
    slack, gap = wp.inf, min(first[2], second[2])
    if is_parting(self, e) and not contacts.overlap(self, e, s, t, gap) < 0.0:
        return
    for point in range(points):
        slack = min(slack, slack_at(self, e, s, t, normal, first if point == 0 else second))
    listed = slack < MARGIN * reach + SKIN or (gap < 0.0 and slack < wp.inf)
    for end in contacts.ends(self, e, s, t):
        if listed:
            enrol(self, e, end)
        else:
            self.mover_watched[e, end] = 1
    for point in range(points if listed else 0):
        add_point(self, e, s, t, (normal, first, second, points), point)
    if slack < 0.0:
        self.mover_unsolved[e, a] = 1


def is_searched(self: Sim, e: int, a: int) -> bool:
    """Whether a mover has already been tested against all others in this round."""
    return self.mover_searched[e, a] == count(self, e, Count.ROUND)


def is_within(shape: Any, p: vec2, distance: real) -> bool:
    return from_core(shape, p)[1] < distance + rounding_of(shape)


def consider_shape(self: Sim, e: int, a: int, s: int, t: int, shape: Any, reach: real) -> None:
    """`consider` a collider, unless it is out of `reach` of the circle around `shape`."""
    if is_within(shape_of(self, e, t), centre_of(shape), bound_of(shape) + reach):
        consider(self, e, a, s, t, reach)


def is_agent_near(self: Sim, e: int, s: int, j: int, shape: Any, reach: real) -> bool:
    room = self.radius[e, j] + reach + self.collider_reach[e, j]
    if contacts.is_ball(self, s) or not contacts.has_outlines(self):
        return wp.length_sq(self.pos[e, j] - self.pos[e, s]) < (room + self.radius[e, s]) ** 2
    return is_within(shape, planar(self.pos[e, j]), room)


def search_agents(self: Sim, e: int, a: int, s: int, shape: Any, reach: real) -> None:
    """The grid's order is not fixed, so the agents found are sorted before they are listed."""
    furthest = bound_of(shape) + reach + 2.0 * SPARE * longest_reach(self, e)
    cells, found = cells_around(self, centre_of(shape), furthest), 0
    for row in range(n_rows(self, cells)):
        for rank in range(run_start(self, e, cells, row), run_stop(self, e, cells, row)):
            j = agent_in(self, e, rank)
            near = int(is_agent_near(self, e, s, j, shape, reach)) & int(
                not is_searched(self, e, j)
            )
            place = found
            while (
                self.schedule.grid and near and place > 0 and self.solver_nearby[e, place - 1] > j
            ):
                self.solver_nearby[e, place] = self.solver_nearby[e, place - 1]
                place -= 1
            self.solver_nearby[e, place] = j
            found += near
    for place in range(found):
        j = self.solver_nearby[e, place]
        consider(self, e, a, s, j, reach + self.collider_reach[e, j])


def search_cells(self: Sim, e: int, a: int, s: int, shape: Any, reach: real) -> None:
    corner = vec2(bound_of(shape) + reach)
    low, high = centre_of(shape) - corner, centre_of(shape) + corner
    for y in range(row_at(self, high), row_at(self, low) + 1):
        for x in range(column_at(self, low), column_at(self, high) + 1):
            if is_blocked(self, e, x, y):
                cell = colliders.first_cell(self) + y * self.world.wall_grid.columns + x
                consider_shape(self, e, a, s, cell, shape, reach)


def search_collider(self: Sim, e: int, a: int, s: int) -> None:
    n, shape, reach = self.world.n_agents, moving_shape(self, e, s), self.collider_reach[e, s]
    search_agents(self, e, a, s, shape, reach)
    for k in range(self.world.n_parts):
        if not is_searched(self, e, n + self.world.part_body[k]):
            consider_shape(self, e, a, s, n + k, shape, reach + self.collider_reach[e, n + k])
    first, stop = places_near(self, centre_of(shape), bound_of(shape) + reach)
    for place in range(first, stop):
        m = solid_at(self, place, stop)
        consider_shape(self, e, a, s, colliders.first_obstacle(self) + m, shape, reach)
    for w in unrolled(2 * self.world.dims):
        if w < 4 or not is_body(self, a):
            centre = self.pos[e, s] if w >= 4 else lift(self, centre_of(shape))
            if to_wall(self, w, centre)[1] < bound_of(shape) + reach:
                consider(self, e, a, s, colliders.first_wall(self) + w, reach)
    if self.world.wall_grid:
        search_cells(self, e, a, s, shape, reach)


def search(self: Sim, e: int, a: int) -> None:
    """List a mover's contacts. The movers that they reach are enrolled, to be searched in turn."""
    self.mover_searched[e, a] = count(self, e, Count.ROUND)
    for s in range(*colliders_of(self, a)):
        search_collider(self, e, a, s)


def needs_search(self: Sim, e: int, a: int) -> bool:
    """Whether a mover's new move may press a contact that is not listed. Its reach follows."""
    needed = self.mover_watched[e, a] != 0
    for s in range(*colliders_of(self, a)):
        if sweep_of(self, e, s) > self.collider_reach[e, s]:
            note_reach(self, e, s)
            needed = True
    return needed
