"""The helpers that a scenario's hooks may call. They work only in device code."""

from swarp._core.intrinsics import argmax, argmin, unrolled, vector
from swarp._core.maths import (
    clamp,
    cross,
    direction,
    from_frame,
    left,
    lift,
    limit,
    norm,
    planar,
    ramp,
    rotate,
    to_frame,
)
from swarp._physics.geometry import (
    body_distance,
    body_gap,
    clearance,
    obstacle_distance,
    obstacle_gap,
    wall_gap,
)
from swarp._physics.integration import facing
from swarp._physics.membership import in_group, is_alive
from swarp._physics.messages import heard, hears
from swarp._physics.overlap import box_overlap
from swarp._physics.random import (
    normal,
    normal2,
    uniform,
    uniform2,
    uniform_angle,
    uniform_box,
    uniform_int,
)
from swarp._physics.solver.joints import engage
from swarp._physics.spawn import apart, clear_of_shapes, sample, scatter
from swarp._physics.terms import mean, progress
from swarp._physics.wall_grid import cell_centre, column_at, is_wall, row_at, tile_gap
from swarp._sensors.neighbours import crowding, nearest, neighbour_gap, neighbours, to_neighbour
from swarp._sensors.odometry import accelerometer, gyro

__all__ = [
    "accelerometer",
    "apart",
    "argmax",
    "argmin",
    "body_distance",
    "body_gap",
    "box_overlap",
    "cell_centre",
    "clamp",
    "clear_of_shapes",
    "clearance",
    "column_at",
    "cross",
    "crowding",
    "direction",
    "engage",
    "facing",
    "from_frame",
    "gyro",
    "heard",
    "hears",
    "in_group",
    "is_alive",
    "is_wall",
    "left",
    "lift",
    "limit",
    "mean",
    "nearest",
    "neighbour_gap",
    "neighbours",
    "norm",
    "normal",
    "normal2",
    "obstacle_distance",
    "obstacle_gap",
    "planar",
    "progress",
    "ramp",
    "rotate",
    "row_at",
    "sample",
    "scatter",
    "tile_gap",
    "to_frame",
    "to_neighbour",
    "uniform",
    "uniform2",
    "uniform_angle",
    "uniform_box",
    "uniform_int",
    "unrolled",
    "vector",
    "wall_gap",
]
