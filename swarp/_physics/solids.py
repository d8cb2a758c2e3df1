"""The shape records of agents, obstacles and bodies' shapes, as a substep begins."""

from typing import Any

from swarp._core.fields import Sim, real, vec3
from swarp._core.intrinsics import vector
from swarp._core.maths import direction, planar
from swarp._physics.geometry import part_pose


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


def is_frame(self: Sim, m: int) -> bool:
    """Whether solid `m`, an obstacle or after those a body's shape, is only an outline."""
    return self.world.has_frames and self.world.hollow[m] == 1


def filters_meet(
    layer: int, collides_with: int, other_layer: int, other_collides_with: int
) -> bool:
    return (layer & other_collides_with) != 0 and (collides_with & other_layer) != 0


def sweep(self: Sim, e: int, k: int, move: vec3) -> real:
    """An upper bound on how far any point of shape `k` goes when its body makes `move`."""
    offset, core = self.part_pos[e, k], self.part_core[e, k]
    arm = abs(offset[0]) + abs(offset[1]) + core[0] + core[1] + self.part_rounding[e, k]
    gyration = self.body_gyration[e, self.world.part_body[k]]
    return abs(move[0]) + abs(move[1]) + abs(move[2]) * arm / gyration
