"""Agents and bodies as the solver sees them, and the phases that come before and after it.

A mover is an agent, or `n_agents` plus a body. Its move is its displacement over a substep in x and
y, and then its rise if it flies, or else its turn times its radius of gyration. Its mass is thus
the same along all three.
"""

from typing import Any

import warp as wp

from swarp._core.fields import Sim, real, vec2
from swarp._core.intrinsics import unrolled, vector
from swarp._core.maths import TINY, clamp, greater, lesser, lift, limit, norm, planar, simd_hint
from swarp._physics.membership import flies, is_kind

FIXED = -1
"""The mover of all that cannot move."""

DRIFT = 1e-4
"""The most metres by which a disc is put back in the arena at once, after a solve's error."""

LEEWAY = 1.001
"""How far past `max_speed` a push may take an agent whose action is a velocity.

It is often told to go at just that speed, and its brake would then leave the solver a tie.
"""


def no_move(self: Sim) -> Any:
    return wp.vector(0.0, length=self.world.freedoms)


def as_move(self: Sim, shift: Any, turn: real) -> Any:
    """An agent's move, from its displacement and its turn times its radius of gyration."""
    return vector(shift, [turn for _ in unrolled(self.world.freedoms - self.world.dims)])


def shift_of(self: Sim, move: Any) -> Any:
    """The displacement in an agent's move."""
    return vector([simd_hint(move[k]) for k in unrolled(self.world.dims)])


def is_body(self: Sim, a: int) -> bool:
    return self.world.n_bodies > 0 and a >= self.world.n_agents


def agent_gyration(self: Sim, e: int, i: int) -> real:
    return self.outline[e, i][3] * self.radius[e, i] if self.world.has_turning_agents else 1.0


def pose_of(self: Sim, e: int, a: int) -> tuple[vec2, real, real]:
    """A mover's position in the plane, its angle and its radius of gyration."""
    if is_body(self, a):
        b = a - self.world.n_agents
        return self.body_pos[e, b], self.body_angle[e, b], self.body_gyration[e, b]
    return planar(self.pos[e, a]), self.heading[e, a], agent_gyration(self, e, a)


def share_within(v: Any, radius: real) -> real:
    """The factor that takes `v` to the nearest point of a ball, which may have no size."""
    squared = wp.dot(v, v) + TINY
    return radius / wp.sqrt(squared) if squared > radius * radius else 1.0


def masked(self: Sim, move: Any, third: real) -> Any:
    """A move whose third number is kept if `third` is 1, and dropped if it is 0."""
    return vector(move[0], move[1], [move[2] * third for _ in unrolled(self.world.freedoms - 2)])


def ball(y: Any, radius: real) -> tuple[real, Any]:
    """The factor that takes `y` into a ball and, if it lies outside, its direction."""
    size = norm(y)
    outside = size >= radius
    return radius / size if outside else 1.0, y * (1.0 / size if outside else 0.0)


def along_ball(self: Sim, x: Any, found: Any, third: real) -> Any:
    """The derivative of the projection that `ball` has `found`, applied to `x`."""
    scale, outward = found
    return (masked(self, x, third) - outward * wp.dot(outward, x)) * scale


# A mover's laws are five numbers. Its hold is a force of bounded size that keeps its move at a
# target: a servo, wheels or a table's friction. Its brake keeps its move within a ball.


def mass_of(laws: Any) -> real:
    return laws[0]


def hold_of(laws: Any) -> tuple[real, real]:
    """The hold's greatest impulse, and whether it acts on a move's third number."""
    return laws[1], laws[2]


def brake_of(laws: Any) -> tuple[real, real]:
    """The longest move that the brake allows, and whether the third number counts."""
    return laws[3], laws[4]


def body_laws(self: Sim, e: int, b: int) -> Any:
    h, mass = self.world.h, self.body_mass[e, b]
    friction = self.body_table_friction[e, b] * mass * self.world.gravity
    return vector(mass, friction * h * h, 1.0, self.body_max_speed[e, b] * h, 1.0)


def laws_of(self: Sim, e: int, a: int) -> tuple[Any, Any]:
    """A mover's laws, and its hold's target."""
    if is_body(self, a):
        return body_laws(self, e, a - self.world.n_agents), no_move(self)
    h, mass, max_speed = self.world.h, self.mass[e, a], self.max_speed[e, a]
    force, turns, target, longest = 0.0, 0.0, no_move(self), max_speed * h
    for kind, model in enumerate(self.world.kinds):
        if (model.is_servo or "vel" not in model.state) and is_kind(self, e, a, kind):
            longest = max_speed * h * LEEWAY
        if model.is_servo and is_kind(self, e, a, kind):
            wanted = limit(planar(self.command[e, a]), max_speed)
            force, target = self.max_force[e, a], as_move(self, lift(self, wanted * h), 0.0)
        elif model.wheeled and is_kind(self, e, a, kind):
            force, turns = self.friction[e, a] * mass * self.world.gravity, 1.0
            target = self.mover_free[e, a]
    return vector(mass, force * h * h, turns, longest, real(self.world.dims == 3)), target


def after_hold(self: Sim, free: Any, laws: Any, target: Any) -> tuple[Any, real]:
    """The move that `free` becomes under a mover's hold, and the share of its slip that is held."""
    most, turns = hold_of(laws)
    slip = masked(self, free - target, turns)
    share = share_within(slip, most / mass_of(laws))
    return free - slip * share, share


def after_brake(self: Sim, move: Any, laws: Any) -> Any:
    longest, third = brake_of(laws)
    share = share_within(masked(self, move, third), longest)
    return vector([move[k] * (share if k < 2 or third > 0.0 else 1.0) for k in unrolled(len(move))])


def opened(e: int, ends: Any, slopes: Any, moves: Any) -> real:
    """How far the moves in the field `moves` open a row that has these two movers and slopes."""
    return wp.dot(slopes[0], moves[e, ends[0]]) + wp.dot(slopes[1], moves[e, ends[1]])


def begin_move(self: Sim, e: int, a: int, free: Any, lone: Any) -> None:
    """Note a mover's move under its inertia alone, and its outcome if it meets nothing."""
    self.mover_free[e, a] = free
    self.mover_lone[e, a] = lone
    self.mover_move[e, a] = lone
    self.mover_nudge[e, a] = no_move(self)
    self.mover_pressure[e, a] = no_move(self)


def coast_body(self: Sim, e: int, b: int) -> None:
    h, a, laws = self.world.h, self.world.n_agents + b, body_laws(self, e, b)
    per_velocity = vector(h, h, h * self.body_gyration[e, b])
    velocity = vector(self.body_vel[e, b], self.body_spin[e, b])
    if self.world.bounces:
        self.mover_prior[e, a] = wp.cw_mul(velocity, per_velocity)
    if self.world.planar_gravity:
        velocity = velocity + vector(self.world.planar_gravity, 0.0) * h
    free = wp.cw_mul(velocity, per_velocity) * (1.0 / (1.0 + self.body_drag[e, b] * h))
    if max(self.world.scripted) == 1 and self.world.scripted[b] == 1:
        free = after_brake(self, wp.cw_mul(self.body_command[e, b], per_velocity), laws)
    held, _share = after_hold(self, free, laws, no_move(self))
    begin_move(self, e, a, free, after_brake(self, held, laws))


def mean_force(self: Sim, impulse: Any) -> Any:
    """What a substep's impulse adds to the mean force over a step."""
    return impulse * (1.0 / (self.world.h * self.world.dt))


def inward_nudge(self: Sim, e: int, i: int) -> Any:
    """An agent's nudge, as far as that does not take it into the arena's walls."""
    nudge, radius = self.mover_nudge[e, i], self.radius[e, i]
    after = self.pos[e, i] + shift_of(self, self.mover_move[e, i])
    level = 0.0 if self.world.has_shaped_agents else DRIFT
    drift = [level, level, level * real(flies(self, e, i))]
    shift = [
        clamp(
            nudge[k],
            lesser(self.world.lower[k] + radius - after[k], drift[k]),
            greater(self.world.upper[k] - radius - after[k], -drift[k]),
        )
        for k in unrolled(self.world.dims)
    ]
    return as_move(self, vector(shift), nudge[self.world.freedoms - 1])


def settle_agent(self: Sim, e: int, i: int) -> None:
    """Make an agent's move. What the solver added to it changes the velocity, unlike the nudge."""
    move, lone = self.mover_move[e, i], self.mover_lone[e, i]
    made, gained = move + inward_nudge(self, e, i), (move - lone) * (1.0 / self.world.h)
    self.pos[e, i] += shift_of(self, made)
    self.vel[e, i] += shift_of(self, gained)
    self.contact_force[e, i] += mean_force(self, shift_of(self, self.mover_pressure[e, i]))
    if self.world.has_turning_agents:
        gyration = agent_gyration(self, e, i)
        self.heading[e, i] += made[2] / gyration
        self.spin[e, i] += gained[2] / gyration


def shift_body(self: Sim, e: int, b: int, move: Any) -> None:
    self.body_pos[e, b] += planar(move)
    self.body_angle[e, b] += move[2] / self.body_gyration[e, b]


def settle_body(self: Sim, e: int, b: int) -> None:
    a, gyration = self.world.n_agents + b, self.body_gyration[e, b]
    move = self.mover_move[e, a]
    shift_body(self, e, b, move + self.mover_nudge[e, a])
    self.body_vel[e, b] = planar(move) / self.world.h
    self.body_spin[e, b] = move[2] / (gyration * self.world.h)
    self.body_contact_force[e, b] += mean_force(self, planar(self.mover_pressure[e, a]))
