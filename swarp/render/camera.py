"""The projection from world coordinates to pixels."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pygame

from swarp._world.world import WorldConfig
from swarp.render.raster import Array

Axes = tuple[int, int]  # the world axes that point right and up in a view
ABOVE, SIDE = (0, 1), (0, 2)
MARGIN = 0.02
ZOOM_RANGE = (0.5, 40.0)


@dataclass
class Camera:
    """The zoom factor, and the offset (m) of the view's centre from the arena's centre."""

    zoom: float = 1.0
    shift: Array = field(default_factory=lambda: np.zeros(3))


class View:
    """An orthographic projection onto a rectangle of pixels. At zoom 1 the arena just fits."""

    def __init__(self, world: WorldConfig, rect: pygame.Rect, axes: Axes, camera: Camera) -> None:
        self.rect, self.axes, self.side = rect, list(axes), axes == SIDE
        self.zoom = camera.zoom
        self.lower = np.array([-world.extent[0], -world.extent[1], 0.0])[self.axes]
        self.upper = np.array([*world.extent, world.height])[self.axes]
        room = np.array(rect.size) - 2 * MARGIN * rect.height
        self.scale = float(camera.zoom * min(room / (self.upper - self.lower)))
        self._stretch = np.array([self.scale, -self.scale])
        centre = (self.lower + self.upper) / 2 + camera.shift[self.axes]
        self.origin = np.array(rect.topleft) + np.array(rect.size) / 2 - centre * self._stretch

    def shows(self, points: Any) -> bool:
        """Whether points have the coordinates that this view needs."""
        return bool(np.shape(points)[-1] > self.axes[1])

    def pixel(self, points: Any) -> Array:
        """Convert world points to pixel coordinates."""
        return self.place(np.asarray(points)[..., self.axes])

    def place(self, flat: Any) -> Array:
        """Like `pixel`, for points that have only this view's two coordinates."""
        result: Array = flat * self._stretch + self.origin
        return result

    def point(self, pixel: Any) -> Array:
        """The inverse of `place`."""
        result: Array = (pixel - self.origin) / self._stretch
        return result
