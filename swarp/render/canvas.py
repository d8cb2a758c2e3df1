"""The drawing API that a scenario's `draw` hook receives."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pygame

from swarp._world.shapes import Shape
from swarp.render import raster
from swarp.render.camera import View
from swarp.render.palette import Colour, mix, rgb
from swarp.render.raster import Array, Rounded
from swarp.render.row import Row

MIN_TEXT_HEIGHT = 11  # pixels; smaller text is not drawn
MIN_GRIP = 6.0  # pixels; the least half thickness of what the mouse can take hold of


class Handle(NamedTuple):
    """Something that the viewer can drag: an `element` of the state's `field`, and its pixels."""

    field: str
    element: tuple[int, ...]
    area: Rounded


class Canvas:
    """One view of one env. Points and radii are in metres; widths are in strokes of about 1.5 px.

    A colour is an agent's index, a name such as "goal", "ink", "muted" or "alert", or an RGB
    triple. A world with flying agents also has a side view, which skips marks that have no z.
    """

    def __init__(self, surface: pygame.Surface, view: View, row: Row) -> None:
        self.surface, self.view, self.row = surface, view, row
        self.stroke = max(1.0, view.rect.height / 380)
        self.text_height = max(view.rect.height / 28, 14.0) if view.rect.height >= 160 else 0.0
        self.handles: list[Handle] = []
        self.notes: list[str] = []

    def circle(
        self,
        centre: Any,
        radius: float,
        colour: Colour = "goal",
        fill: float = 0.15,
        width: float = 1.0,
    ) -> None:
        """Draw a circle whose interior has the opacity `fill`."""
        if self.view.shows(centre):
            self.solid([(*self._project(centre), 0.0, 0.0, 0.0, radius)], colour, fill, width)

    def shapes(
        self,
        shapes: Sequence[Shape],
        pos: Any = (0.0, 0.0),
        angle: float = 0.0,
        colour: Colour = "goal",
        fill: float = 0.15,
    ) -> None:
        """Draw the outline of `shapes`, such as a body's `parts`, at the pose `pos`, `angle`."""
        if not self.view.side:
            c, s = math.cos(angle), math.sin(angle)
            centres = np.reshape([shape.pos for shape in shapes], (-1, 2)) @ [[c, s], [-s, c]]
            placed = [
                (x, y, angle + shape.angle, *shape.core, shape.rounding)
                for (x, y), shape in zip((centres + pos).tolist(), shapes, strict=True)
            ]
            self.solid(placed, colour, fill)

    def solid(
        self,
        shapes: Sequence[Rounded],
        colour: Colour,
        fill: float = 1.0,
        width: float = 1.0,
        edge: Colour | None = None,
    ) -> None:
        """Draw a union of rounded rectangles in view coordinates, each at least a stroke thick."""
        placed = [self._in_pixels(shape, self.stroke / 2) for shape in shapes]
        rim = rgb(colour if edge is None else edge)
        raster.solid(self.surface, placed, rgb(colour), float(fill), rim, width * self.stroke)

    def line(self, points: Any, colour: Colour = "muted", width: float = 1.0) -> None:
        """Draw a polyline through `points`."""
        if len(points) > 1 and self.view.shows(points):
            raster.line(self.surface, self.view.pixel(points), rgb(colour), width * self.stroke)

    def arrow(self, start: Any, offset: Any, colour: Colour = "ink") -> None:
        """Draw an arrow from `start` to `start + offset`."""
        if not self.view.shows(offset):
            return
        start = np.asarray(start)[: len(offset)]
        tail, tip = self.view.pixel([start, start + offset])
        length = math.hypot(*(tip - tail))
        if length > 2:
            back = (tail - tip) / length * min(6 * self.stroke, length)
            wing = back[::-1] * (0.45, -0.45)
            raster.line(self.surface, np.array([tail, tip + back]), rgb(colour), 1.3 * self.stroke)
            head = np.array([tip, tip + back + wing, tip + back - wing])
            raster.polygon(self.surface, head, rgb(colour))

    def text(self, at: Any, words: str, colour: Colour = "ink", within: float = math.inf) -> None:
        """Draw text centred on `at`, shrunk to the radius `within`. Illegible text is skipped."""
        fitting_height = 2 * within * self.view.scale * min(0.8, 1.8 / (len(words) or 1))
        height = min(self.text_height, fitting_height)
        if height >= MIN_TEXT_HEIGHT and self.view.shows(at):
            raster.text(self.surface, self.view.pixel(at), words, height, rgb(colour))

    def field(self, values: Any, colour: Colour = "goal") -> None:
        """Shade the arena by a grid `[y, x]` of values from 0 to 1, which starts at -x, -y."""
        if self.view.side:
            return
        levels = np.nan_to_num(np.asarray(values, float)).clip(0, 1)
        if levels.ndim != 2:
            raise ValueError(f"a field has the axes y and x, got the shape {list(levels.shape)}")
        (left, bottom), (right, top) = self.view.place(np.array([self.view.lower, self.view.upper]))
        seen = pygame.Rect(left, top, right - left, bottom - top).clip(self.surface.get_clip())
        rows = (bottom - np.arange(seen.top, seen.bottom) - 0.5) / (bottom - top)
        columns = (np.arange(seen.left, seen.right) + 0.5 - left) / (right - left)
        cells = (levels * 220).astype("<u4") << 24 | int.from_bytes(bytes(rgb(colour)))
        for axis, shares in ((1, columns), (0, rows)):
            cells = cells.take((shares * levels.shape[axis]).astype(int), axis, mode="clip")
        if cells.size:
            self.surface.blit(pygame.image.frombuffer(cells.data, seen.size, "BGRA"), seen)

    def goals(self, field: str, radius: float | None = None, label: str = "") -> None:
        """Mark each point of the state's `field`, and let the viewer drag it.

        A `PerAgent` field's marks take their agents' colours and numbers, and by default their
        radii. With a `radius` of 0 nothing is drawn, for a goal that the hook draws itself.
        """
        points, radii = getattr(self.row.state, field), self.row.state.radius
        declared = self.row.scenario.declared.get(field)
        per_agent = declared is not None and declared.axes[:1] == ("n_agents",)
        for index in np.ndindex(points.shape[:-1]):
            colour: Colour = self.row.colours[index[0]] if per_agent else "goal"
            size = float(radii[index[0] if per_agent else 0] if radius is None else radius)
            if size:
                self._goal_marker(points[index], size, colour)
                words = label or (str(index[0]) if per_agent else "")
                self.text(points[index], words, mix(colour, "ink", 0.3), size)
            self.grip(field, index, size or 2 * float(radii[0]))

    def _goal_marker(self, centre: Array, radius: float, colour: Colour) -> None:
        """Draw a ring with four ticks, which set it apart from an agent and show around one."""
        self.circle(centre, radius, colour)
        if self.view.shows(centre):
            (x, y), half = self._project(centre), 1.5 * self.stroke / self.view.scale
            far = radius + half
            ticks = [
                (x + c * far, y + s * far, 0.0, abs(c) * half, abs(s) * half, 0.0)
                for c, s in ((1, 0), (0, 1), (-1, 0), (0, -1))
            ]
            self.solid(ticks, colour, width=0.0)

    def note(self, words: str) -> None:
        """Add a few words on the task's progress to the HUD."""
        self.notes.append(words)

    def grip(
        self,
        field: str,
        index: tuple[int, ...],
        radius: float,
        core: tuple[float, float] = (0.0, 0.0),
        angle: float = 0.0,
    ) -> None:
        """Let the viewer drag a point of the state from within `radius` of a rectangle around it.

        The rectangle has the half sizes `core`, and is turned by `angle`.
        """
        point = getattr(self.row.state, field)[index]
        if self.view.shows(point):
            area = self._in_pixels((*self._project(point), angle, *core, radius), MIN_GRIP)
            self.handles.append(Handle(field, index, area))

    def _in_pixels(self, shape: Rounded, least: float) -> Rounded:
        """Convert a shape from view coordinates, and grow it to a half thickness of `least`."""
        x, y, angle, a, b, rounding = shape
        scale, (left, top) = self.view.scale, self.view.origin.tolist()
        grown = max(float(rounding) * scale, least - min(a, b) * scale)
        return left + x * scale, top - y * scale, -angle, a * scale, b * scale, grown

    def _project(self, point: Any) -> tuple[float, float]:
        return float(point[self.view.axes[0]]), float(point[self.view.axes[1]])
