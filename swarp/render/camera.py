"""Where the world lands in a picture."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pygame

from swarp._world.world import WorldConfig
from swarp.render.raster import Array

ABOVE, SIDE = (0, 1), (0, 2)
MARGIN = 0.02
ZOOMS = (0.5, 40.0)


@dataclass
class Camera:
    """The magnification, and how far in metres the view's centre is from the arena's."""

    zoom: float = 1.0
    shift: Array = field(default_factory=lambda: np.zeros(3))


class View:
    """The projection along one axis onto a rectangle of pixels. At zoom 1 the arena just fits."""

    def __init__(
        self, world: WorldConfig, rect: pygame.Rect, axes: tuple[int, int], camera: Camera
    ) -> None:
        self.rect, self.axes, self.side = rect, list(axes), axes == SIDE
        self.zoom = camera.zoom
        self.lower = np.array(world.lower)[self.axes]
        self.upper = np.array(world.upper)[self.axes]
        room = np.array(rect.size) - 2 * MARGIN * rect.height
        self.scale = float(camera.zoom * min(room / (self.upper - self.lower)))
        self._stretch = np.array([self.scale, -self.scale])
        centre = (self.lower + self.upper) / 2 + camera.shift[self.axes]
        self.origin = np.array(rect.topleft) + np.array(rect.size) / 2 - centre * self._stretch

    def shows(self, points: Any) -> bool:
        """Whether points have the coordinates that this view needs."""
        return bool(np.shape(points)[-1] > self.axes[1])

    def pixel(self, points: Any) -> Array:
        """Where points of the world are drawn."""
        return self.place(np.asarray(points)[..., self.axes])

    def place(self, flat: Any) -> Array:
        """The same for points that have only this view's two coordinates."""
        result: Array = flat * self._stretch + self.origin
        return result

    def point(self, pixel: Any) -> Array:
        """The inverse of `place`."""
        result: Array = (pixel - self.origin) / self._stretch
        return result
