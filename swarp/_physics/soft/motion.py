"""Hinges' forces, and the motion of agents and bodies under all the forces of a substep."""

from typing import Any

import warp as wp

from swarp._core.fields import Sim, real, vec2, vec3
from swarp._core.intrinsics import unrolled, vector
from swarp._core.maths import (
    clamp,
    cross,
    direction,
    from_frame,
    ground_drag,
    limit,
    planar,
    simd_hint,
)
from swarp._physics.membership import is_alive
from swarp._physics.soft.contacts import is_dense
from swarp._physics.soft.springs import pull


def _anchor(self: Sim, e: int, mover: Any, at: vec2) -> tuple[vec2, vec2]:
    """The centre of what a hinge holds, and the anchor's offset from it."""
    if mover < 0:
        return at, vec2(0.0)
    if mover < self.world.n_agents:
        return planar(self.pos[e, mover]), vec2(0.0)
    b = mover - self.world.n_agents
    return planar(self.body_pos[e, b]), from_frame(at, direction(self.body_angle[e, b]))


def _hinge(self: Sim, e: int, j: Any) -> tuple[vec3, vec3]:
    """The force and torque of hinge `j` on each of its ends."""
    ends, anchors = self.world.linkage.ends[j], self.joint_anchors[e, j]
    a, a_arm = _anchor(self, e, ends[0], planar(anchors))
    b, b_arm = _anchor(self, e, ends[1], planar(anchors[2:]))
    holds = real(self.joint_engaged[e, j])
    for end in ends:
        if 0 <= end < self.world.n_agents:
            holds *= real(is_alive(self, e, end))
    force = pull(self, (b + b_arm) - (a + a_arm)) * holds
    return vector(force, cross(a_arm, force)), vector(-force, cross(force, b_arm))


def pull_hinges(self: Sim, e: int, i: int) -> None:
    ends = self.world.linkage.ends
    loads = [_hinge(self, e, j) for j in unrolled(len(ends))]
    for mover in unrolled(self.world.n_movers):
        own = [loads[j][k] for j in unrolled(len(ends)) for k in unrolled(2) if ends[j][k] == mover]
        self.mover_pull[e, mover] = sum(own, vec3(0.0))


def _if_near(near: int, load: Any) -> Any:
    """A collider that was not marked has no load stored."""
    return vector([wp.where(near > 0, load[k], 0.0) for k in unrolled(len(load))])


def _components(load: vec3) -> vec3:
    return vector([simd_hint(load[k]) for k in unrolled(3)])


def force_on_agent(self: Sim, e: int, i: int) -> vec2:
    force = _if_near(self.agent_near[e, i], self.agent_push[e, i])
    return force + planar(self.mover_pull[e, i]) if self.world.joints else force


def _within_walls(self: Sim, p: vec2) -> vec2:
    arena, walled = self.world.arena, self.world.walled
    return vector([clamp(p[k], -arena[k], arena[k]) if walled[k] else p[k] for k in unrolled(2)])


def move_agent(self: Sim, e: int, i: int) -> None:
    self.pos[e, i] = _within_walls(self, planar(self.pos[e, i]) + planar(self.move[e, i]))


def damp_body(self: Sim, e: int, b: int) -> None:
    kept = 1.0 - self.body_damping[e, b]
    self.body_vel[e, b] = planar(self.body_vel[e, b]) * kept
    self.body_spin[e, b] *= kept


def _load_on_body(self: Sim, e: int, b: int) -> vec3:
    first, stop, load = self.world.first_part[b], self.world.first_part[b + 1], vec3(0.0)
    for turn in unrolled(self.world.most_parts):
        k = min(first + turn, stop - 1)
        own = _if_near(self.part_near[e, k], self.part_push[e, k])
        if is_dense(self):
            own += _components(self.part_carried[e, k])
        load += _if_near(int(first + turn < stop), own)
    if not self.world.joints:
        return load
    return load + _components(self.mover_pull[e, self.world.n_agents + b])


def move_body(self: Sim, e: int, b: int) -> None:
    world, h, gyration = self.world, self.world.h, self.body_gyration[e, b]
    vel, spin, drag = planar(self.body_vel[e, b]), self.body_spin[e, b], self.body_drag[e, b]
    load = _load_on_body(self, e, b) * (1.0 / self.body_mass[e, b])
    friction = self.body_table_friction[e, b] * world.gravity
    gain = planar(load) + ground_drag(vel, friction, h) - vel * drag
    if world.planar_gravity:
        gain += vector(world.planar_gravity)
    twist = load[2] / (gyration * gyration) - spin * drag
    twist -= clamp(spin / h, -friction / gyration, friction / gyration)
    new_vel = limit(vel + gain * h, self.body_max_speed[e, b]) * real(world.free[0][b])
    new_spin = (spin + twist * h) * real(world.free[1][b])
    self.body_vel[e, b], self.body_spin[e, b] = new_vel, new_spin
    if not world.soft.position_first:
        vel, spin = new_vel, new_spin
    self.body_pos[e, b] = _within_walls(self, planar(self.body_pos[e, b]) + vel * h)
    self.body_angle[e, b] += spin * h
