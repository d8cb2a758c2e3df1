"""Contacts in a world of discs without inertia. `docs/physics.md` gives the equations.

Impulses first share the moves of agents that would meet. Each agent then slides within a
convex cell that no other can enter, so nothing overlaps however hard a crowd pushes. The cell is
drawn twice, so that an agent can follow into room that another has just left.
"""

from typing import Any

import warp as wp

from swarp._core.fields import Sim, real, vec
from swarp._core.intrinsics import unrolled, vector
from swarp._core.maths import TINY, clamp, greater, lesser, lift, norm, planar, shorten
from swarp._physics.candidates import at_start, candidate, separation, travel
from swarp._physics.membership import flies

TOLERANCE = 1e-5
"""Of a substep's travel: less than this beyond a cell's side is rounding error."""

PARALLEL = 1e-6
"""Sides whose squared sine is below this form no corner."""


def coulomb_impulse(relative: vec, normal: vec, excess: real, friction: real) -> vec:
    """The relative move that a contact takes away: `excess` along it, and Coulomb friction."""
    if friction > 0.0:
        sliding = relative - normal * wp.dot(relative, normal)
        return normal * excess + shorten(sliding, friction * excess)
    return normal * excess


def impulse(self: Sim, e: int, i: int, c: int) -> vec:
    """What the impulse from candidate entry `c` adds to an agent's move."""
    j = candidate(self, e, i, c)
    if j < 0:
        return vec(0.0)
    agent = j < self.world.n_agents
    relative, friction = self.move[e, i], self.friction[e, i]
    if agent:
        relative, friction = relative - self.move[e, j], 0.5 * (friction + self.friction[e, j])
    if not (agent or friction > 0.0):
        return vec(0.0)
    normal, gap = at_start(self, e, i, c, j)
    excess = wp.dot(relative, normal) - gap
    if excess <= 0.0:
        return vec(0.0)
    taken = coulomb_impulse(relative, normal, excess, friction)
    if agent:
        return -taken * (self.mass[e, j] / (self.mass[e, i] + self.mass[e, j]))
    return normal * excess - taken  # the cell stops an agent at a shape, which leaves only friction


def grounded(self: Sim, e: int, i: int, v: vec) -> vec:
    """`v`, without its height for an agent that cannot fly."""
    if self.world.mixed_dims and not flies(self, e, i):
        return lift(self, planar(v))
    return v


def side(self: Sim, e: int, i: int, c: int, at: Any, wish: Any) -> tuple[vec, real]:
    """One side of an agent's cell: its outward normal, and the room that it leaves.

    Between two agents it lies midway between where they `wish` to be, but within their gap.
    """
    j = candidate(self, e, i, c)
    if j < 0:
        return vec(0.0), 1.0
    if at is self.pos:
        normal, gap = at_start(self, e, i, c, j)
    else:
        normal, gap = separation(self, e, i, j, at)
    room = greater(gap, -travel(self, e, i))
    if j < self.world.n_agents:
        midway = 0.5 * (gap + wp.dot(normal, wish[e, i] + wish[e, j]))
        room = clamp(midway, 0.0, greater(gap, 0.0))
    if self.world.mixed_dims:
        level = grounded(self, e, i, normal)
        if wp.length_sq(level) < PARALLEL:
            return vec(0.0), 1.0
        return level / norm(level), room / norm(level)
    return normal, room


def most_crossed(self: Sim, e: int, i: int, at: Any, wish: Any, move: vec) -> int:
    """The side that `move` goes furthest beyond, or -1."""
    worst, found = TOLERANCE * travel(self, e, i), (-1)
    for c in range(self.n_candidates[e, i]):
        normal, room = side(self, e, i, c, at, wish)
        beyond = wp.dot(normal, move) - room
        found = wp.where(beyond > worst, c, found)
        worst = greater(worst, beyond)
    return found


def first_crossed(self: Sim, e: int, i: int, at: Any, wish: Any, move: vec) -> int:
    """The side that `move` meets first, or -1. A side with no room counts as touching."""
    soonest, found = real(1.0), (-1)
    for c in range(self.n_candidates[e, i]):
        normal, room = side(self, e, i, c, at, wish)
        toward, room = wp.dot(normal, move), greater(room, 0.0)
        if toward - room > TOLERANCE * travel(self, e, i) and room < soonest * toward:
            soonest, found = room / toward, c
    return found


def slide(self: Sim, e: int, i: int, at: Any, wish: Any, move: vec) -> vec:
    """The part of `move` that stays in an agent's cell."""
    c = most_crossed(self, e, i, at, wish, move)
    if c < 0:
        return move
    first, room = side(self, e, i, c, at, wish)
    along = move - first * (wp.dot(first, move) - room)
    d = most_crossed(self, e, i, at, wish, along)
    if d < 0:
        return along
    second, second_room = side(self, e, i, d, at, wish)
    edge = second - first * wp.dot(first, second)
    corner = along
    if wp.dot(edge, edge) > PARALLEL:
        corner = along - edge * ((wp.dot(second, along) - second_room) / wp.dot(edge, edge))
    corner = shorten(corner, travel(self, e, i))
    b = first_crossed(self, e, i, at, wish, corner)
    if b < 0:
        return corner
    third, third_room = side(self, e, i, b, at, wish)
    return corner * (greater(third_room, 0.0) / wp.dot(third, corner))


def coast(self: Sim, e: int, i: int) -> None:
    """Take the free move, which is the outcome for every agent without candidates."""
    self.moved[e, i] = self.move[e, i]
    self.midway[e, i] = self.pos[e, i] + self.move[e, i]
    self.remaining[e, i] = vec(0.0)


def collide(self: Sim, e: int, i: int) -> None:
    """Take impulses, and move as far as the first cell allows."""
    if self.n_candidates[e, i] > 0:
        impulses = sum(impulse(self, e, i, c) for c in range(self.n_candidates[e, i]))
        wanted = shorten(self.move[e, i] + grounded(self, e, i, impulses), travel(self, e, i))
        moved = slide(self, e, i, self.pos, self.move, wanted)
        self.moved[e, i] = moved
        self.midway[e, i] = self.pos[e, i] + moved
        if agents_near(self, e, i) > 0:
            self.remaining[e, i] = wanted - moved


def within_travel(moved: vec, more: vec, most: real) -> vec:
    """`moved` plus as much of `more` as keeps the total no longer than `most`."""
    used, total = wp.length_sq(moved), wp.length_sq(moved + more)
    if total > greater(used, most * most) * (1.0 + TOLERANCE):
        return moved + more * (greater(most * most - used, 0.0) / (total - used + TINY))
    return moved + more


def agents_near(self: Sim, e: int, i: int) -> int:
    count = self.n_candidates[e, i]
    return sum(int(0 <= candidate(self, e, i, c) < self.world.n_agents) for c in range(count))


def follow(self: Sim, e: int, i: int) -> None:
    """Move on as far as the second cell allows."""
    if self.n_candidates[e, i] > 0 and wp.length_sq(self.remaining[e, i]) > 0.0:
        more = slide(self, e, i, self.midway, self.remaining, self.remaining[e, i])
        self.moved[e, i] = within_travel(self.moved[e, i], more, travel(self, e, i))


def settle(self: Sim, e: int, i: int) -> None:
    """Keep the move within the arena, make it, and correct the velocity."""
    p, move, most = self.pos[e, i], self.moved[e, i], travel(self, e, i)
    r = self.radius[e, i]
    inside = vector(
        [
            clamp(
                move[k],
                lesser(self.world.lower[k] + r - p[k], most),
                greater(self.world.upper[k] - r - p[k], -most),
            )
            for k in unrolled(self.world.dims)
        ]
    )
    self.pos[e, i] = p + inside
    self.vel[e, i] += (inside - self.move[e, i]) / self.world.h
