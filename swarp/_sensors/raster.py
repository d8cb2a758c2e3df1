"""Pictures of the world from above, drawn on the device."""

import math
from collections.abc import Sequence
from typing import Any, Literal

import warp as wp

from swarp._core.fields import Sim, real, vec2
from swarp._core.intrinsics import unrolled, vector
from swarp._core.maths import clamp, from_frame, greater, lesser, planar, to_frame
from swarp._core.options import Options, bounded
from swarp._physics.geometry import shape_distance, wall_gap
from swarp._physics.integration import facing
from swarp._physics.membership import is_alive
from swarp._physics.obstacle_search import places_near, solid_at
from swarp._physics.records import (
    axis_of,
    bound_of,
    centre_of,
    core_of,
    half_x,
    half_y,
    rounding_of,
)
from swarp._physics.solids import agent_shape, is_frame, obstacle_shape
from swarp._physics.wall_grid import column_at, is_blocked, row_at
from swarp._sensors.lidar import solid_shape

CHANNELS = ("walls", "bodies", "goals", "agents", "own_goal", "self")
WALLS, BODIES, GOALS, AGENTS, OWN_GOAL, SELF = range(6)
SOLIDS, TEAM, OWN = (WALLS, BODIES), (AGENTS, SELF), (OWN_GOAL, SELF)

COLOURS = (
    (0.25, 0.25, 0.25),
    (0.95, 0.6, 0.1),
    (0.65, 0.9, 0.65),
    (0.2, 0.4, 0.9),
    (0.0, 0.6, 0.2),
    (0.9, 0.1, 0.1),
)

MIN_HALF_WIDTH = 0.71
"""The least half thickness drawn, in pixels. Every point is this close to some pixel's centre."""


class Raster(Options):
    """A square picture from above, which `env.raster` takes.

    Attributes:
        size: its width and height in pixels.
        view: "egocentric" is a picture for each agent, centred on it and facing to the right.
            "global" is one picture of the whole arena.
        extent: half its side in metres; by default 0.5, or for a global view the arena's.
        mode: "channels" has a 1 where each of `channels` covers a pixel. "rgb" colours them.
        goals: the fields of points to mark; by default goal, goals, target and targets.
    """

    size: int = bounded(32, least=1, most=4096)
    view: Literal["egocentric", "global"] = "egocentric"
    extent: float | None = bounded(None, above=0.0)
    mode: Literal["channels", "rgb"] = "channels"
    goals: Sequence[str] | None = None

    @property
    def egocentric(self) -> bool:
        return self.view == "egocentric"

    @property
    def channels(self) -> tuple[str, ...]:
        """The name of each channel."""
        if self.mode == "rgb":
            return "red", "green", "blue"
        return CHANNELS if self.egocentric else CHANNELS[:OWN_GOAL]


def pixel_size(self: Sim) -> real:
    if self.raster.extent is not None:
        return self.raster.extent * (2.0 / self.raster.size)
    if self.raster.egocentric:
        return 1.0 / self.raster.size
    return greater(self.world.extent[0], self.world.extent[1]) * (2.0 / self.raster.size)


def aim(self: Sim, e: int, v: int) -> None:
    """Store the frame of view `v`: its centre, and the world direction of the picture's right."""
    if self.raster.egocentric:
        self.raster_frame[e, v] = [planar(self.pos[e, v]), facing(self, e, v)]
    else:
        self.raster_frame[e, v] = [0.0, 0.0, 1.0, 0.0]


def pixel_centre(self: Sim, frame: Any, x: int, y: int) -> vec2:
    """The centre of a pixel, in the world."""
    size = self.raster.size
    local = vec2(real(2 * x + 1 - size), real(size - 2 * y - 1)) * (0.5 * pixel_size(self))
    return centre_of(frame) + from_frame(local, axis_of(frame))


def backdrop(self: Sim, e: int, k: int) -> None:
    """Clear one pixel to the floor, or to a wall of the arena or of its grid."""
    size = self.raster.size
    v, y, x = k // (size * size), k // size % size, k % size
    p = pixel_centre(self, self.raster_frame[e, v], x, y)
    wall = int(wall_gap(self, p) < 0.0)
    if self.world.wall_grid:
        wall = wall | int(is_blocked(self, e, column_at(self, p), row_at(self, p)))
    for c in unrolled(len(self.raster.channels)):
        if self.raster.mode == "rgb":
            self.raster_image[e, v, c, y, x] = wp.where(wall, COLOURS[WALLS][c], 1.0)
        else:
            self.raster_image[e, v, c, y, x] = real(wall) if c == WALLS else 0.0


def pixels_before(self: Sim, offset: real) -> int:
    """How many pixel centres lie before `offset`, which is in pixels from the picture's middle."""
    return int(clamp(offset + 0.5 * (self.raster.size + 1), 0.0, real(self.raster.size)))


def draw_shape(self: Sim, e: int, v: int, shape: Any, channel: Any, hollow: Any) -> None:
    """Paint a shape. Threads that paint one pixel in one phase all give it the same value."""
    frame, pixel = self.raster_frame[e, v], pixel_size(self)
    half_width = 0.0 if hollow else lesser(half_x(shape), half_y(shape))
    grown = greater(MIN_HALF_WIDTH * pixel - half_width - rounding_of(shape), 0.0)
    at = to_frame(centre_of(shape) - centre_of(frame), axis_of(frame)) / pixel
    reach, core = (bound_of(shape) + grown) / pixel + 0.01, core_of(shape)
    if not greater(abs(at[0]), abs(at[1])) - reach < 0.5 * self.raster.size:
        return
    for y in range(pixels_before(self, -at[1] - reach), pixels_before(self, reach - at[1])):
        for x in range(pixels_before(self, at[0] - reach), pixels_before(self, at[0] + reach)):
            p = pixel_centre(self, frame, x, y)
            _normal, distance = shape_distance(
                p, centre_of(shape), axis_of(shape), core, rounding_of(shape)
            )
            if (abs(distance) if hollow else distance) <= grown:
                if self.raster.mode == "rgb":
                    for c in unrolled(3):
                        self.raster_image[e, v, c, y, x] = COLOURS[channel][c]
                else:
                    self.raster_image[e, v, channel, y, x] = 1.0


def disc(centre: Any, radius: real) -> Any:
    return vector(planar(centre), 1.0, 0.0, 0.0, 0.0, radius)


def shape_of(self: Sim, e: int, j: int, channel: Any, points: Any) -> Any:
    """The `j`-th shape of a channel."""
    if channel in SOLIDS:
        return solid_shape(self, e, j if channel == WALLS else j + self.world.n_obstacles)
    if channel in TEAM:
        away = 0.0 if is_alive(self, e, j) else 1e9  # out of every picture
        if self.world.has_shaped_agents:
            return agent_shape(self, e, j) + vector(away, away, 0.0, 0.0, 0.0, 0.0, 0.0)
        return disc(planar(self.pos[e, j]) + vec2(away), self.radius[e, j])
    return disc(points.flat[e, j], self.marks.radius)


def draw_one(self: Sim, e: int, v: int, j: int, channel: Any, points: Any) -> None:
    solid = j if channel == WALLS else j + self.world.n_obstacles
    hollow = channel in SOLIDS and is_frame(self, solid)
    draw_shape(self, e, v, shape_of(self, e, j, channel, points), channel, hollow)


def paint(self: Sim, e: int, k: int, channel: Any, count: Any, points: Any, owned: Any) -> None:
    """Paint a channel of `count` shapes: all into egocentric view `k`, or shape `k` globally.

    If they are `owned`, each agent has an equal number, and its own go in another channel.
    """
    if not self.raster.egocentric:
        draw_one(self, e, 0, k, channel, points)
        return
    if channel == WALLS:
        furthest = (self.raster.size * math.sqrt(0.5) + MIN_HALF_WIDTH) * pixel_size(self)
        first, stop = places_near(self, centre_of(self.raster_frame[e, k]), furthest)
        for place in range(first, stop):
            m = solid_at(self, place, stop)
            draw_shape(self, e, k, obstacle_shape(self, e, m), channel, is_frame(self, m))
        return
    per_agent = count // self.world.n_agents
    if channel in OWN:
        for j in range(k * per_agent, (k + 1) * per_agent):
            draw_one(self, e, k, j, channel, points)
        return
    for j in range(count):
        if not (owned and k * per_agent <= j < (k + 1) * per_agent):
            draw_one(self, e, k, j, channel, points)
