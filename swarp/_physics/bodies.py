"""Rigid bodies over one substep. `docs/physics.md` gives the equations.

Two bodies exchange an impulse. Each then finds the move that best balances its own inertia against
the agents that it meets, each with its mass, and against fixed shapes. Agents go next and take
the bodies as moving walls, so they lose the momentum that the bodies gained.
"""

from typing import Any

import warp as wp

from swarp._core.fields import Sim, real, vec3
from swarp._core.intrinsics import unrolled, vector
from swarp._core.maths import TINY, greater, lesser, limit, norm, planar
from swarp._physics.bumps import bumps, parts_may_meet
from swarp._physics.records import gap_of, normal_of, point_of
from swarp._physics.solids import jacobian_row, sweep, touch
from swarp._physics.springs import (
    TRAPPED,
    against_fixed,
    agent_may_meet,
    balance,
    effort,
    first_fixed,
    fixed_may_meet,
    no_spring,
    springs,
)

SKIN = 5e-4
"""How far, in metres, a move may take a body into a fixed shape before it is cut short."""

GIVE = 0.5
"""The most that an agent is counted on to give way in a substep, as a share of its radius."""

TURN = 0.1
"""The most radians that a pressed body turns in a substep: contacts see turns as straight."""

ROUNDS = 3
"""Newton steps. The last one has friction, from the forces that the others found."""


def coast_body(self: Sim, e: int, b: int) -> None:
    """Note how a body would move if it touched nothing."""
    velocity = vector(self.body_vel[e, b], self.body_spin[e, b])
    if self.world.planar_gravity:
        velocity = velocity + vector(self.world.planar_gravity, 0.0) * self.world.h
    velocity = velocity / (1.0 + self.body_drag[e, b] * self.world.h)
    if max(self.world.scripted) == 1 and self.world.scripted[b] == 1:
        velocity = self.body_command[e, b]
    scaled = vec3(velocity[0], velocity[1], velocity[2] * self.body_gyration[e, b])
    self.body_move[e, b] = limit(scaled, self.body_max_speed[e, b]) * self.world.h


def share_until(toward: real, room: real) -> real:
    """The share of a move that goes no further than `room` in some direction."""
    return greater(room, 0.0) / toward if toward > greater(room, 0.0) + 1e-9 else 1.0


def clear_of_agent(self: Sim, e: int, b: int, k: int, i: int, move: vec3) -> real:
    j, _t, gap = touch(self, e, k, i)
    r = self.radius[e, i]
    leaving = wp.dot(planar(j), planar(self.move[e, i])) * real(gap > -TRAPPED * r)
    return share_until(wp.dot(j, move), gap + greater(GIVE * r, leaving))


def clear_of_fixed(self: Sim, e: int, b: int, k: int, m: int, move: vec3) -> real:
    found = against_fixed(self, e, k, m)
    normal = normal_of(found)
    one = wp.dot(jacobian_row(self, e, b, point_of(found, 0), normal), move)
    two = wp.dot(jacobian_row(self, e, b, point_of(found, 1), normal), move)
    return lesser(
        share_until(one, gap_of(found, 0) + SKIN), share_until(two, gap_of(found, 1) + SKIN)
    )


def clear_share(self: Sim, e: int, b: int, k: int, move: vec3) -> real:
    """The share of `move` that keeps shape `k` out of things, if the Newton steps fall short."""
    swept = sweep(self, e, k, move)
    agents = min(
        clear_of_agent(self, e, b, k, i, move)
        for i in range(self.world.n_agents)
        if agent_may_meet(self, e, k, i, swept)
    )
    fixed = min(
        clear_of_fixed(self, e, b, k, m, move)
        for m in range(first_fixed(self, e, k, swept), 4 + self.world.n_obstacles)
        if fixed_may_meet(self, e, k, m, swept)
    )
    return lesser(lesser(1.0, agents), fixed)


def safe_share(self: Sim, e: int, b: int, move: vec3) -> real:
    """The share of a pressed body's move that it may make."""
    first, last = self.world.first_part[b], self.world.first_part[b + 1]
    turning = share_until(abs(move[2]), TURN * self.body_gyration[e, b])
    return lesser(turning, min(clear_share(self, e, b, k, move) for k in range(first, last)))


def bumped(self: Sim, e: int, b: int) -> vec3:
    """A body's free move, after its impulses with other bodies."""
    if self.world.n_bodies == 1:
        return self.body_move[e, b]
    first, last = self.world.first_part[b], self.world.first_part[b + 1]
    return self.body_move[e, b] + sum(bumps(self, e, b, k) for k in range(first, last))


def braked(self: Sim, e: int, b: int, move: vec3, pressed: Any) -> vec3:
    """`move` after table friction, and within the body's top speed."""
    h = self.world.h
    braking = self.body_table_friction[e, b] * self.world.gravity * h * h
    kept = greater(1.0 - braking * norm(move) / (effort(move, pressed) + TINY), 0.0)
    return limit(move * kept, self.body_max_speed[e, b] * h)


def is_jointed(self: Sim, b: int) -> bool:
    return max(self.world.linkage.holds_body) == 1 and self.world.linkage.holds_body[b] == 1


def may_meet(self: Sim, e: int, k: int) -> bool:
    """Whether the free move of shape `k` could bring it to anything."""
    swept = sweep(self, e, k, self.body_move[e, self.world.part_body[k]])
    count = int(first_fixed(self, e, k, swept) == 0)
    for i in range(self.world.n_agents):
        count += int(agent_may_meet(self, e, k, i, swept))
    for m in range(self.world.n_obstacles):
        count += int(fixed_may_meet(self, e, k, 4 + m, swept))
    if self.world.n_bodies > 1:
        for other in range(self.world.n_parts):
            count += int(parts_may_meet(self, e, k, other))
    return count > 0


def broadphase_part(self: Sim, e: int, k: int) -> None:
    self.part_near[e, k] = int(may_meet(self, e, k))


def slide_body(self: Sim, e: int, b: int) -> None:
    """Take the free move, which is the outcome unless the body is `body_near` something."""
    first = self.world.first_part[b]
    count, near = self.world.first_part[b + 1] - first, 0
    for k in range(self.world.most_parts):
        near += self.part_near[e, first + min(k, count - 1)]
    self.body_near[e, b] = wp.where(is_jointed(self, b), 0, near)
    if not is_jointed(self, b):
        self.body_moved[e, b] = braked(self, e, b, self.body_move[e, b], no_spring())


def solve_body(self: Sim, e: int, b: int) -> None:
    """Find the move of a body that is near something."""
    if self.body_near[e, b] == 0:
        return
    free = bumped(self, e, b)
    move, pressed = free, springs(self, e, b, free, 0.0)
    touching = pressed[0] + pressed[3] > 0.0
    if touching:
        move = balance(free, pressed)
        for count in unrolled(2, ROUNDS + 1):
            pressed = springs(self, e, b, move, real(count == ROUNDS))
            move = balance(free, pressed)
    if touching or self.world.n_bodies > 1:
        move = braked(self, e, b, move, pressed)
        if touching:
            move = move * safe_share(self, e, b, move)
        self.body_moved[e, b] = move


def settle_body(self: Sim, e: int, b: int) -> None:
    move = self.body_moved[e, b]
    turn = move[2] / self.body_gyration[e, b]
    self.body_pos[e, b] += planar(move)
    self.body_angle[e, b] += turn
    self.body_vel[e, b] = planar(move) / self.world.h
    self.body_spin[e, b] = turn / self.world.h
