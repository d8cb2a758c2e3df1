"""Obstacles, bodies' shapes and walls as contacts see them during a substep.

A body's move is its displacement in x and y, and its rotation times its radius of gyration, so that
its mass is the same along all three.
"""

from typing import Any

import warp as wp

from swarp._core.fields import Sim, real, vec2, vec3
from swarp._core.intrinsics import differentiating, vector
from swarp._core.maths import cross, direction, planar
from swarp._physics.geometry import part_pose
from swarp._physics.manifold import from_core


def pose_part(self: Sim, e: int, k: int) -> None:
    at, turn = part_pose(self, e, k)
    self.part_at[e, k] = at
    self.part_turn[e, k] = turn


def part_shape(self: Sim, e: int, k: int) -> Any:
    return vector(
        self.part_at[e, k],
        self.part_turn[e, k],
        self.part_core[e, k],
        self.part_rounding[e, k],
    )


def agent_shape(self: Sim, e: int, i: int) -> Any:
    """An agent's outline in the plane, as a shape record."""
    radius = self.radius[e, i]
    if not self.world.has_shaped_agents:
        return vector(planar(self.pos[e, i]), 1.0, 0.0, 0.0, 0.0, radius)
    outline = self.outline[e, i] * radius
    return vector(self.pos[e, i], direction(self.heading[e, i]), outline[0], outline[1], outline[2])


def obstacle_shape(self: Sim, e: int, m: int) -> Any:
    pose = vector(self.obstacle_pos[e, m], self.obstacle_axis[e, m])
    return vector(pose, self.obstacle_core[e, m], self.obstacle_rounding[e, m])


def filters_meet(
    layer: int, collides_with: int, other_layer: int, other_collides_with: int
) -> bool:
    return (layer & other_collides_with) != 0 and (collides_with & other_layer) != 0


def jacobian_row(self: Sim, e: int, b: int, point: vec2, along: vec2) -> vec3:
    """The row whose dot product with a body's move is how far its `point` goes `along` an axis."""
    return vec3(
        along[0], along[1], cross(point - self.body_pos[e, b], along) / self.body_gyration[e, b]
    )


def find_touch(self: Sim, e: int, k: int, i: int) -> Any:
    p, b = planar(self.pos[e, i]), self.world.part_body[k]
    normal, to_core = from_core(part_shape(self, e, k), p)
    distance = to_core - self.part_rounding[e, k]
    arm = (p - normal * distance - self.body_pos[e, b]) * (1.0 / self.body_gyration[e, b])
    return vector(normal, distance - self.radius[e, i], cross(arm, normal), wp.dot(arm, normal))


def note_touch(self: Sim, e: int, pair: int) -> None:
    n = self.world.n_agents
    self.part_touches.flat[e, pair] = find_touch(self, e, pair // n, pair % n)


def touch(self: Sim, e: int, k: int, i: int) -> tuple[vec3, vec3, real]:
    """Where shape `k` is nearest to agent `i`: its Jacobian rows outward and left, and the gap."""
    if self.schedule.touches and not differentiating():
        found = self.part_touches[e, k, i]
    else:
        found = find_touch(self, e, k, i)
    x, y, gap, turn_outward, turn_left = found[0], found[1], found[2], found[3], found[4]
    return vec3(x, y, turn_outward), vec3(-y, x, turn_left), gap


def sweep(self: Sim, e: int, k: int, move: vec3) -> real:
    """An upper bound on how far any point of shape `k` goes when its body makes `move`."""
    offset, core = self.part_pos[e, k], self.part_core[e, k]
    arm = abs(offset[0]) + abs(offset[1]) + core[0] + core[1] + self.part_rounding[e, k]
    gyration = self.body_gyration[e, self.world.part_body[k]]
    return abs(move[0]) + abs(move[1]) + abs(move[2]) * arm / gyration


def within(offset: vec2, distance: real) -> bool:
    return wp.dot(offset, offset) < distance * distance
