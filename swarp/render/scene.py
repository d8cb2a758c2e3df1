"""Draws the world itself: its floor, obstacles, bodies, joints and agents."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

import numpy as np
import pygame

from swarp._world.models import Holonomic
from swarp._world.quadrotor import Quadrotor
from swarp._world.shapes import Shape
from swarp._world.soft import Frame
from swarp.reference import geometry
from swarp.render import raster
from swarp.render.canvas import Canvas
from swarp.render.palette import NAMED, Colour, mix, readable_on
from swarp.render.raster import Array, Rounded
from swarp.render.row import rounded

ROTORS = np.array([[1, 1, 0], [-1, 1, 0], [-1, -1, 0], [1, -1, 0]]) / math.sqrt(2)


def rotation(attitude: Array) -> Array:
    """The matrix of a unit quaternion x, y, z, w. Its columns are the body's axes."""
    x, y, z, w = attitude
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    matrix: Array = np.eye(3) + 2 * w * cross + 2 * cross @ cross
    return matrix


def draw_floor(canvas: Canvas) -> pygame.Rect:
    """Draw the walls and a grid of power-of-two spacing. Returns the rectangle inside the walls."""
    view, surface = canvas.view, canvas.surface
    (left, bottom), (right, top) = view.place(np.array([view.lower, view.upper])).round()
    floor, wall = pygame.Rect(left, top, right - left, bottom - top), round(1.5 * canvas.stroke)
    walled = [(*canvas.row.world.walled, True)[axis] for axis in view.axes]
    if not walled[0]:
        floor.left, floor.width = view.rect.left, view.rect.width
    if not walled[1]:
        floor.top, floor.height = view.rect.top, view.rect.height
    surface.fill(NAMED["wall"], floor.inflate(2 * wall, 2 * wall).clip(view.rect))
    floor = floor.clip(view.rect)
    surface.fill(NAMED["floor"], floor)
    spacing = 2.0 ** math.ceil(math.log2(view.rect.height / view.scale / 8))
    low, high = view.point(floor.bottomleft) / spacing, view.point(floor.topright) / spacing
    for axis in range(2):
        for k in range(math.ceil(low[axis] + 0.1), math.floor(high[axis] - 0.1) + 1):
            x, y = view.place((k * spacing, k * spacing))
            rule = (floor.left, y, floor.width, 1) if axis else (x, floor.top, 1, floor.height)
            surface.fill(NAMED["grid"], rule)
            if axis and view.side and canvas.text_height:
                at, height = (floor.left + 4, y), 0.9 * canvas.text_height
                raster.text(surface, at, f"{k * spacing:g} m", height, NAMED["muted"], "midleft")
    if canvas.row.world.dims == 3 and canvas.text_height:
        words, at = "from the side" if view.side else "from above", (floor.centerx, floor.top + 4)
        raster.text(surface, at, words, canvas.text_height, NAMED["muted"], "midtop")
    return floor


def _draw_solid(canvas: Canvas, shapes: list[Rounded], colour: Colour, edge: Colour) -> None:
    if canvas.view.side:  # every shape spans the whole height, and must not hide what is behind it
        half = canvas.row.world.height / 2
        columns = [(s[0], half, 0.0, raster.half_sizes(s)[0], half, 0.0) for s in shapes]
        canvas.solid(columns, colour, 0.3, 0.0)
    else:
        canvas.solid(shapes, colour, edge=edge)


def _filled(placed: list[Rounded], shapes: Sequence[Shape]) -> list[Rounded]:
    """The `placed` shapes, with each frame replaced by its four sides."""
    result = []
    for (x, y, angle, a, b, rounding), shape in zip(placed, shapes, strict=True):
        c, s = math.cos(angle), math.sin(angle)
        sides = [(-a, 0.0, 0.0, b), (a, 0.0, 0.0, b), (0.0, -b, a, 0.0), (0.0, b, a, 0.0)]
        for u, v, half_x, half_y in sides if isinstance(shape, Frame) else [(0.0, 0.0, a, b)]:
            result.append((x + c * u - s * v, y + s * u + c * v, angle, half_x, half_y, rounding))
    return result


def draw_solids(canvas: Canvas) -> None:
    row, world = canvas.row, canvas.row.world
    if grid := world.wall_grid:
        canvas.field((row.state.wall_cells if grid.per_env else grid.blocked)[::-1], "wall")
    if world.obstacles:
        for shape, own in zip(rounded(geometry.obstacles(row.batch)), world.obstacles, strict=True):
            _draw_solid(canvas, _filled([shape], [own]), "wall", "wall")
    if world.bodies:
        parts = rounded(geometry.parts(row.batch, world))
        for b, (start, stop) in enumerate(itertools.pairwise(world.first_part)):
            filled = _filled(parts[start:stop], world.bodies[b].shapes)
            _draw_solid(canvas, filled, "body", mix("body", "ink", 0.6))
            canvas.grip("body_pos", (b,), 1.5 * world.bodies[b].gyration)


def draw_joints(canvas: Canvas) -> None:
    """Draw a pin at each anchor of an engaged joint, and a line from one to the other."""
    row, world = canvas.row, canvas.row.world
    for j, joint in enumerate(world.joints):
        ends = row.state.joint_anchors[j].reshape(2, 2).copy()
        for end, anchor in zip(ends, (joint.a, joint.b), strict=True):
            if anchor.agent is not None:
                pos, angle = row.state.pos[anchor.agent], row.state.heading[anchor.agent]
            elif anchor.body is not None:
                pos, angle = row.state.body_pos[anchor.body], row.state.body_angle[anchor.body]
            else:
                continue
            c, s = math.cos(angle), math.sin(angle)
            end[:] = end @ [[c, s], [-s, c]] + pos
        alive = all(row.alive[end.agent] for end in (joint.a, joint.b) if end.agent is not None)
        if alive and row.state.joint_engaged[j]:
            canvas.line(ends, "ink", 1.5)
            for end in ends:
                canvas.circle(end, 3 * canvas.stroke / canvas.view.scale, "ink", 1.0)


def _draw_quadrotor(canvas: Canvas, i: int) -> None:
    """Draw four rotors in their true attitude, the front two dark, and a mast along the thrust."""
    state = canvas.row.state
    pos, radius, to_world = state.pos[i], float(state.radius[i]), rotation(state.attitude[i])
    arm = max(float(state.arm[i]), 5 / canvas.view.scale)
    colour = canvas.row.colours[i]
    hubs, dark = pos + arm * ROTORS @ to_world.T, mix(colour, "ink", 0.55)
    if canvas.view.side:
        canvas.line([pos * (1, 1, 0), pos], mix(colour, "floor", 0.6), 0.6)
    canvas.circle(pos, radius, colour, 0.35, 0.0)
    for k in range(2):
        canvas.line(hubs[k::2], dark)
    canvas.line([pos, pos + 1.6 * arm * to_world[:, 2]], dark)
    # A rotor's disc, seen at an angle, is drawn as a capsule perpendicular to its projected normal.
    nx, ny = to_world[canvas.view.axes, 2].tolist()
    blade, facing = 0.55 * arm, math.sqrt(max(1 - nx * nx - ny * ny, 0.0))
    thickness = blade * max(facing, 0.3)
    for k, (x, y) in enumerate(hubs[:, canvas.view.axes].tolist()):
        rotor = (x, y, math.atan2(-nx, ny), blade - thickness, 0.0, thickness)
        front = k in (0, 3) and not canvas.view.side
        canvas.solid([rotor], colour, edge="ink" if front else colour)
    aside = 2.1 * arm * np.array([-1, 1, 1]) / math.sqrt(2)
    canvas.text(pos + aside, str(i), dark, 1.2 * arm)


def draw_agents(canvas: Canvas) -> None:
    state = canvas.row.state
    for i, model in enumerate(canvas.row.world.agents):
        if not canvas.row.alive[i]:
            continue
        pos, colour = state.pos[i], canvas.row.colours[i]
        _, _, angle, a, b, rounding = canvas.row.outlines[i]
        canvas.grip("pos", (i,), rounding, (a, b), angle)
        if isinstance(model, Quadrotor):
            _draw_quadrotor(canvas, i)
            continue
        x, y = pos[canvas.view.axes].tolist()
        dark, half_width = mix(colour, "ink", 0.45), min(a, b) + rounding
        canvas.solid([(x, y, angle, a, b, rounding)], colour, edge=dark)
        if not isinstance(model, Holonomic) and "heading" in model.state:
            ahead = np.array([np.cos(state.heading[i]), np.sin(state.heading[i])])
            front = pos[:2] + (a + rounding - 0.1 * half_width) * ahead
            canvas.arrow(front, 0.7 * half_width * ahead, dark)
        canvas.text(pos, str(i), readable_on(colour), half_width)
