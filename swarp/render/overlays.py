"""Optional marks that explain what agents do and sense."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch

from swarp._core.options import suggest
from swarp._sensors.lidar import Lidar
from swarp._world.action_space import ActionSpace
from swarp._world.models import Holonomic
from swarp.reference import geometry, lidar, sensors
from swarp.reference.dynamics import facing
from swarp.render import raster
from swarp.render.canvas import Canvas
from swarp.render.contacts import contact_points
from swarp.render.palette import NAMED, mix, rgb
from swarp.render.raster import Array
from swarp.render.row import Row

OVERLAYS = ("hud", "actions", "velocities", "trails", "lidar", "neighbours", "contacts")
LOOKAHEAD = 0.25  # a velocity's arrow is this many seconds of travel


def check_overlays(names: Iterable[str] | str) -> set[str]:
    """Validate one overlay name, several, or "all", and return the set of overlays to draw."""
    chosen = {names} if isinstance(names, str) else set(names)
    if unknown := chosen - {*OVERLAYS, "all"}:
        name = unknown.pop()
        raise ValueError(f"unknown overlay {name!r}. {suggest(str(name), (*OVERLAYS, 'all'))}")
    return set(OVERLAYS) if "all" in chosen else chosen


def draw_trails(canvas: Canvas, positions: Iterable[Array]) -> None:
    for i, path in enumerate(np.stack(list(positions), 1)):
        canvas.line(path, mix(canvas.row.colours[i], "floor", 0.45))


def draw_velocities(canvas: Canvas) -> None:
    state = canvas.row.state
    for i, (pos, vel) in enumerate(zip(state.pos, state.vel, strict=True)):
        _arrow_from_rim(canvas, i, pos, vel * LOOKAHEAD, mix(canvas.row.colours[i], "ink", 0.15))


def _to_rim(row: Row, i: int, outward: Array) -> float:
    """The distance from an agent's centre to its outline, along a unit vector."""
    _, _, angle, a, b, rounding = row.outlines[i]
    if not a + b:
        return rounding
    c, s = np.cos(angle), np.sin(angle)
    x, y = abs(outward @ [[c, -s], [s, c]])
    if x * b >= y * (a + rounding):  # through the front or the back
        return float((a + rounding) / max(x, 1e-9))
    if y * a >= x * (b + rounding):  # through a side
        return float((b + rounding) / y)
    return float(x * a + y * b + np.sqrt(max(rounding**2 - (x * b - y * a) ** 2, 0.0)))


def _arrow_from_rim(canvas: Canvas, i: int, pos: Array, offset: Array, colour: Any) -> None:
    outward = offset / max(float(np.linalg.norm(offset)), 1e-9)
    canvas.arrow(pos[: len(offset)] + outward * _to_rim(canvas.row, i, outward), offset, colour)


def draw_actions(canvas: Canvas, space: ActionSpace, actions: Array) -> None:
    """Draw a holonomic agent's action as an arrow, and any other as a bar for each slot."""
    row, unit = canvas.row, round(3 * canvas.stroke)
    for i, model in enumerate(row.world.agents):
        if not (row.world.slots[i] and model.actions and row.alive[i]):
            continue
        limits = [getattr(row.state, name)[i] for name, _ in model.actions]
        shares = space.efforts(actions[i], i, limits)
        pos, radius = row.state.pos[i], row.state.radius[i]
        if isinstance(model, Holonomic):
            _arrow_from_rim(canvas, i, pos, shares * 2.5 * radius, "ink")
            continue
        x, y = canvas.view.pixel(pos)
        x += 1.8 * radius * canvas.view.scale + unit
        for k, share in enumerate(shares.tolist()):
            at = x + (unit + 1) * k
            for height, colour in ((4.0, mix("muted", "floor", 0.7)), (4 * share, NAMED["ink"])):
                half = unit * height / 2
                bar = (at, y - half, 0.0, unit / 2, abs(half), 0.0)
                raster.solid(canvas.surface, [bar], colour, 1.0, colour, 0.0)


def lidar_ends(row: Row, sensor: Lidar) -> tuple[Array, Array]:
    """Where each ray ends `[A, R, D]`, and whether it hit anything `[A, R]`."""
    s = row.batch
    distance, hit_index = lidar.scan(s, row.world, sensor)
    angles = geometry.unit_at(s.pos.new_tensor(sensor.angles))
    rays = geometry.rotate(angles, facing(s, row.world)[:, :, None]) * distance[..., None]
    ends = lidar.origins(s, row.world, sensor)[:, :, None] + torch.nn.functional.pad(
        rays, (0, row.world.dims - 2)
    )
    return ends[0].numpy(), (hit_index[0] >= 0).numpy()


def draw_lidar(canvas: Canvas) -> None:
    row = canvas.row
    for sensor in row.scenario.options().values():
        if isinstance(sensor, Lidar):
            ends, hits = lidar_ends(row, sensor)
            starts = lidar.origins(row.batch, row.world, sensor)[0].numpy()
            for (i, k), hit in np.ndenumerate(hits):
                if not row.alive[i]:
                    continue
                colour, end = row.colours[i], ends[i, k]
                canvas.line([starts[i], end], mix(colour, "floor", 0.1 if hit else 0.6), 0.6)
                if hit:
                    canvas.circle(end, 2 * canvas.stroke / canvas.view.scale, colour, 1.0)


def draw_neighbours(canvas: Canvas) -> None:
    """Draw a line to each nearest neighbour. The half next to the observer has its colour."""
    row, pos = canvas.row, canvas.row.state.pos
    if row.world.n_neighbours:
        table = sensors.neighbours(row.batch, row.world)[0].numpy()
        pairs = [(i, j) for (i, _), j in np.ndenumerate(table) if j >= 0 and row.alive[i]]
        for i, j in pairs:
            canvas.line([pos[i], pos[j]], mix("muted", "floor", 0.65), 0.6)
        for i, j in pairs:
            canvas.line([pos[i], (pos[i] + pos[j]) / 2], mix(row.colours[i], "floor", 0.2))


def draw_contacts(canvas: Canvas) -> None:
    for x, y in canvas.view.pixel(contact_points(canvas.row)).tolist():
        dot = (x, y, 0.0, 0.0, 0.0, 3.5 * canvas.stroke)
        raster.solid(canvas.surface, [dot], rgb("alert"), 1.0, rgb("floor"), 0.8 * canvas.stroke)
