"""The kernels of one `Raster` in one world."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor

from swarp._core.fields import Field, Role
from swarp._core.options import suggest
from swarp._engine.buffers import Batch, Fresh, Recycled
from swarp._engine.layout import Layout
from swarp._engine.plan import Planner
from swarp._engine.queries.side_kernel import SideKernel
from swarp._engine.schedule import Kind
from swarp._engine.stages import Plan
from swarp._sensors import raster as device
from swarp._sensors.raster import Raster
from swarp.scenario import goal_fields

PIXELS_A_SUBSTEP = 16
"""About how many pixels take as long to draw as one agent takes for a substep."""


@dataclass(frozen=True)
class _Marks:
    radius: float


def image_field(layout: Layout, raster: Raster) -> Field:
    views = layout.world.n_agents if raster.egocentric else 1
    shape = (views, len(raster.channels), raster.size, raster.size)
    return Field("raster_image", Role.OUTPUT, shape=shape)


class Camera:
    """Draws a raster of any state of one layout."""

    def __init__(self, layout: Layout, batch: Batch, kind: Kind, raster: Raster) -> None:
        self.layout, self.raster = layout, raster
        scenario, self._image = layout.scenario, image_field(layout, raster)
        self._images = (Recycled if kind == "fused" else Fresh)(batch, [self._image])
        self._goals = goal_fields(scenario) if raster.goals is None else raster.goals
        lasting = [*layout.persistent, *(f for f in layout.fields.values() if f.uniform)]
        points = {f.name for f in lasting if f.scalar == "real" and f.width in (2, 3)}
        if unknown := set(self._goals) - points:
            name = min(unknown)
            raise ValueError(f"{name!r} is not a state field of points. {suggest(name, points)}")
        self._posed = scenario.goal_body is not None and "goal" in self._goals
        if self._posed and (
            layout.fields["goal"].axes != (2,)
            or scenario.goal_body not in range(layout.world.n_bodies)
        ):
            raise TypeError("goal_body must be a body's index, and `goal` one point of each env")
        self._seen = [
            field.name
            for field in layout.persistent
            if field.name in (*self._goals, "goal_axis") or field.name not in scenario.declared
        ]
        self._tables = batch.tables(layout, layout.tables.keys() - scenario.declared.keys())
        frame = Field("raster_frame", Role.SCRATCH, width=4, shape=self._image.shape[:1])
        fields = [
            *(layout.fields[name] for name in (*self._seen, *self._tables)),
            frame,
            self._image,
        ]
        marks = _Marks(float(getattr(scenario, "goal_radius", layout.world.agents[0].radius)))
        pixels = frame.count * raster.size**2
        self._kernel = SideKernel(
            layout,
            batch,
            "fused" if kind == "fused" else "phased",  # a picture has too many pixels for a block
            fields,
            lambda planner: {"draw": self._plan(planner, frame.count, pixels)},
            math.ceil(pixels / PIXELS_A_SUBSTEP),
            raster=raster,
            marks=marks,
        )

    def _plan(self, planner: Planner, views: int, pixels: int) -> Plan:
        """Paint the channels from back to front, which is their order in a colour picture."""
        world, declared, ego = (
            self.layout.world,
            self.layout.scenario.declared,
            self.raster.egocentric,
        )
        goals = [
            (
                self.layout.fields[name],
                name in declared and declared[name].axes[:1] == ("n_agents",),
            )
            for name in self._goals
            if not (self._posed and name == "goal")
        ]
        channels: list[tuple[int, int, Field | None, bool]] = [
            *((device.GOALS, field.count, field, owned) for field, owned in goals),
            *(
                (device.OWN_GOAL, field.count, field, True)
                for field, owned in goals
                if owned and ego
            ),
            (device.WALLS, world.n_obstacles, None, False),
            (device.BODIES, world.n_parts, None, False),
            (device.AGENTS, world.n_agents, None, True),
            (device.SELF, world.n_agents * ego, None, True),
        ]
        painting = [
            planner.stage(
                device.paint,
                views if ego else count,
                channel=channel,
                count=count,
                points=points,
                owned=owned,
            )
            for channel, count, points, owned in channels
            if count
        ]
        if self._posed:
            axis = self.layout.fields.get("goal_axis")
            painting.insert(0, planner.stage(device.paint_goal_body, views, axis=axis))
        opening = planner.stage(device.aim, views), planner.stage(device.backdrop, pixels)
        return [planner.scalar(stage) for stage in (*opening, *painting)]

    def draw(self, current: Callable[[str], Tensor]) -> Tensor:
        """A new picture of the state whose fields `current` gives."""
        [image], _ = self._images.take()
        state = {name: current(name).contiguous() for name in self._seen}
        self._kernel.run("draw", state | self._tables | {self._image.name: image})
        return image if self.raster.egocentric else image[:, 0]
