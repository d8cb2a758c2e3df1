"""A planar lidar that turns with its agent."""

import enum
import math
from functools import cached_property
from typing import Any, ClassVar

import warp as wp

from swarp._core.fields import Discrete, Sim, real, vec2
from swarp._core.intrinsics import differentiating, vector
from swarp._core.maths import TINY, from_frame, greater, lesser, planar, simd_hint, to_frame
from swarp._core.options import Options, bounded
from swarp._physics.candidates import first_part, first_wall
from swarp._physics.geometry import part_pose, wall_gap
from swarp._physics.integration import facing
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
from swarp._physics.records import axis_of, bound_of, centre_of, half_x, half_y, rounding_of
from swarp._physics.solids import agent_shape, is_frame, obstacle_shape
from swarp._physics.wall_grid import column_at, first_face, is_blocked, row_at, to_face


class Hit(enum.IntEnum):
    """What a ray ends on."""

    NOTHING = 0
    AGENT = 1
    OBSTACLE = 2
    BODY = 3
    WALL = 4


class Lidar(Options):
    """Rays from an agent's centre. Make one an option of a scenario, and call it in `observe`.

    Rays go anticlockwise. A full circle starts straight ahead; a narrower fan is centred there
    and includes both its edges. A flying agent's rays are level, at its height.

    Attributes:
        fov: the field of view in radians.
        range: what a ray that hits nothing reads.
        sees: rays stop at the solids whose `layer` shares a bit with this.
        walls: whether they stop at the arena's walls, and at those of a wall grid.
    """

    sees_fields: ClassVar[bool] = True

    n_rays: int = bounded(12, least=1, most=1024)
    fov: float = bounded(2 * math.pi, above=0.0, most=2 * math.pi + 1e-6)
    range: float = bounded(0.35, above=0.0)
    sees: int = bounded(-1, least=-(2**31), most=2**31 - 1)
    walls: bool = True

    @cached_property
    def angles(self) -> tuple[float, ...]:
        """Each ray's angle from straight ahead."""
        n = self.n_rays
        if self.fov > 2 * math.pi - 1e-4:
            return tuple(2 * math.pi * k / n for k in range(n))
        return tuple(self.fov * (k - (n - 1) / 2) / max(n - 1, 1) for k in range(n))

    @cached_property
    def cosines(self) -> tuple[float, ...]:
        return tuple(map(math.cos, self.angles))

    @cached_property
    def sines(self) -> tuple[float, ...]:
        return tuple(map(math.sin, self.angles))

    def scan(self: Sim, e: int, i: int) -> Any:
        """Device code: the distance along each ray, as a vector."""
        if differentiating():
            return retrace(self, e, i, ray_hits(self, e, i))
        ranges, _targets = cast_rays(self, e, i)
        return ranges

    def hits(self: Sim, e: int, i: int) -> Discrete:
        """Device code: each ray's `Hit`, as a vector of floats."""
        found, result = ray_hits(self, e, i), wp.vector(0.0, length=self.n_rays)
        for k in range(self.n_rays):
            kind = int(found[k] >= 0) + int(found[k] >= self.world.n_agents)
            result[k] = real(
                kind + int(found[k] >= first_part(self)) + int(found[k] >= first_wall(self))
            )
        return result

    def indices(self: Sim, e: int, i: int) -> Discrete:
        """Device code: which agent, obstacle or body each ray ends on, as floats; else -1."""
        found, result = ray_hits(self, e, i), wp.vector(-1.0, length=self.n_rays)
        for k in range(self.n_rays):
            if found[k] < self.world.n_agents:
                result[k] = real(found[k])
            elif found[k] < first_part(self):
                result[k] = real(found[k] - self.world.n_agents)
            elif self.world.n_parts > 0 and found[k] < first_wall(self):
                result[k] = real(self.world.part_body[found[k] - first_part(self)])
        return result


def ray(self: Sim, k: int, ahead: vec2) -> vec2:
    return from_frame(vec2(simd_hint(self.cosines[k]), self.sines[k]), ahead)


def to_ball(along: real, distance_sq: real, radius: real) -> real:
    """A ray's distance to a ball, from its centre's projection on the ray and squared distance."""
    outside = distance_sq - radius * radius
    chord_sq = along * along - outside
    distance = wp.where(
        lesser(along, chord_sq) < 0.0, wp.inf, along - wp.sqrt(greater(chord_sq, TINY))
    )
    return wp.where(outside < 0.0, 0.0, distance)


def to_shape(shape: Any, p: vec2, toward: vec2, hollow: Any = False) -> real:
    """The distance along a ray to a shape: to its bounding box or, at a corner, to the arc.

    From inside a `hollow` one, it is the distance to where the ray leaves.
    """
    origin, d = to_frame(p - centre_of(shape), axis_of(shape)), to_frame(toward, axis_of(shape))
    # Mirrored, so that the ray goes up and to the right.
    x, y = origin[0] * wp.sign(d[0]), origin[1] * wp.sign(d[1])
    dx, dy = d[0] * wp.sign(d[0]), d[1] * wp.sign(d[1])
    per_x, per_y = 1.0 / greater(dx, 1e-9), 1.0 / greater(dy, 1e-9)
    a, b, r = half_x(shape), half_y(shape), rounding_of(shape)
    enter = greater(greater((-a - r - x) * per_x, (-b - r - y) * per_y), 0.0)
    leave = lesser((a + r - x) * per_x, (b + r - y) * per_y)
    at_x, at_y = x + dx * enter, y + dy * enter
    cx, cy = a * wp.sign(at_x) - x, b * wp.sign(at_y) - y
    arc = to_ball(cx * dx + cy * dy, cx * cx + cy * cy, r)
    distance = wp.where(lesser(lesser(abs(at_x) - a, abs(at_y) - b), r) > 0.0, arc, enter)
    distance = leave if hollow and enter == 0.0 else distance
    return wp.where(enter > leave, wp.inf, distance)


def to_walls(self: Sim, p: vec2, toward: vec2) -> real:
    x = (self.world.arena[0] - p[0] * wp.sign(toward[0])) / greater(abs(toward[0]), 1e-9)
    y = (self.world.arena[1] - p[1] * wp.sign(toward[1])) / greater(abs(toward[1]), 1e-9)
    return greater(lesser(x, y), 0.0)


def grid_wall_hit(self: Sim, e: int, p: vec2, toward: vec2, most: real) -> int:
    """The grid wall a ray hits, or -1: `first_wall` plus 1 from inside one, else plus 2 + face."""
    if is_blocked(self, e, column_at(self, p), row_at(self, p)):
        return first_wall(self) + 1
    face = first_face(self, e, p, toward, most)
    return wp.where(face < 0, -1, first_wall(self) + 2 + face)


def to_grid_wall(self: Sim, wall: int, p: vec2, toward: vec2) -> real:
    if wall == first_wall(self) + 1:
        return 0.0
    return to_face(self, wall - first_wall(self) - 2, p, toward)


def solid_shape(self: Sim, e: int, m: int) -> Any:
    """Solid `m`: an obstacle, or a body's shape at its present pose."""
    if self.world.n_parts == 0 or (self.world.n_obstacles > 0 and m < self.world.n_obstacles):
        return obstacle_shape(self, e, m)
    k = m - self.world.n_obstacles
    at, turn = part_pose(self, e, k)
    return vector(at, turn, self.part_core[e, k], self.part_rounding[e, k])


def solid_layer(self: Sim, e: int, m: int) -> int:
    if self.world.n_parts == 0 or (self.world.n_obstacles > 0 and m < self.world.n_obstacles):
        return self.obstacle_layer[e, m]
    return self.part_layer[e, m - self.world.n_obstacles]


def cast_rays(self: Sim, e: int, i: int) -> Any:
    """Each ray's distance, and what it ends on, numbered as a contact candidate, or -1."""
    ranges, found = wp.vector(self.range, length=self.n_rays), wp.vector(-1, length=self.n_rays)
    origin, ahead = self.pos[e, i], facing(self, e, i)
    p = planar(origin)
    if self.walls and wall_gap(self, p) < self.range:
        for k in range(self.n_rays):
            distance = to_walls(self, p, ray(self, k, ahead))
            found[k] = wp.where(distance < self.range, first_wall(self), -1)
            ranges[k] = lesser(distance, self.range)
    if self.walls and self.world.wall_grid:
        for k in range(self.n_rays):
            wall = grid_wall_hit(self, e, p, ray(self, k, ahead), ranges[k])
            if wall >= 0:
                found[k] = wall
                ranges[k] = to_grid_wall(self, wall, p, ray(self, k, ahead))
    cells = cells_around(self, p, self.range + longest_reach(self, e))
    for row in range(n_rows(self, cells)):
        for rank in range(run_start(self, e, cells, row), run_stop(self, e, cells, row)):
            j = agent_in(self, e, rank)
            offset, r = self.pos[e, j] - origin, self.radius[e, j]
            distance_sq, reach = wp.dot(offset, offset), self.range + r
            if distance_sq < reach * reach and j != i and (layer_of(self, e, j) & self.sees) != 0:
                outline = agent_shape(self, e, j) if self.world.has_shaped_agents else None
                for k in range(self.n_rays):
                    distance = (
                        to_shape(outline, p, ray(self, k, ahead))
                        if self.world.has_shaped_agents
                        else to_ball(wp.dot(planar(offset), ray(self, k, ahead)), distance_sq, r)
                    )
                    nearer = int(distance < ranges[k]) | (
                        int(distance == ranges[k]) & int(j < found[k])
                    )
                    found[k] = wp.where(nearer, j, found[k])
                    ranges[k] = lesser(distance, ranges[k])
    first, stop = places_near(self, p, self.range)
    for place in range(first, stop + self.world.n_parts):
        m = solid_at(self, place, stop)
        shape = solid_shape(self, e, m)
        reach = self.range + bound_of(shape)
        if (
            wp.length_sq(centre_of(shape) - p) < reach * reach
            and (solid_layer(self, e, m) & self.sees) != 0
        ):
            for k in range(self.n_rays):
                distance = to_shape(shape, p, ray(self, k, ahead), is_frame(self, m))
                found[k] = wp.where(distance < ranges[k], self.world.n_agents + m, found[k])
                ranges[k] = lesser(distance, ranges[k])
    return ranges, found


def ray_hits(self: Sim, e: int, i: int) -> Discrete:
    _ranges, found = cast_rays(self, e, i)
    return found


def distance_to(self: Sim, e: int, i: int, j: int, toward: vec2) -> real:
    """The distance along a ray to the candidate `j` that it is known to end on."""
    if j < 0:
        return self.range
    if j < self.world.n_agents:
        if self.world.has_shaped_agents:
            return to_shape(agent_shape(self, e, j), planar(self.pos[e, i]), toward)
        offset = self.pos[e, j] - self.pos[e, i]
        return to_ball(wp.dot(planar(offset), toward), wp.dot(offset, offset), self.radius[e, j])
    if self.world.n_solids > 0 and j < first_wall(self):
        m = j - self.world.n_agents
        return to_shape(solid_shape(self, e, m), planar(self.pos[e, i]), toward, is_frame(self, m))
    if self.world.wall_grid and j > first_wall(self):
        return to_grid_wall(self, j, planar(self.pos[e, i]), toward)
    return to_walls(self, planar(self.pos[e, i]), toward)


def retrace(self: Sim, e: int, i: int, found: Any) -> Any:
    """Recompute the distances to what the rays `found`, in a form whose gradient is exact."""
    ranges, ahead = wp.vector(0.0, length=self.n_rays), facing(self, e, i)
    for k in range(self.n_rays):
        ranges[k] = distance_to(self, e, i, found[k], ray(self, k, ahead))
    return ranges
