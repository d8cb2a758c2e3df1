"""Frozen descriptions of shapes and rigid bodies."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from swarp._core.options import Options, bounded


def area_and_moment(x: Any, y: Any, a: Any, b: Any, r: Any) -> tuple[Any, Any]:
    """Of a rectangle of half sizes `a` and `b`, grown by `r`, at (x, y) from the moment's axis.

    It takes floats or tensors, and is device code too.
    """
    area = 4.0 * a * b + 4.0 * r * (a + b) + math.pi * r * r
    core = 4.0 * a * b * (a * a + b * b) / 3.0
    strips = 4.0 * r * ((a + b) * r * r + (a * a * a + b * b * b)) / 3.0
    strips += 4.0 * r * a * b * (a + b + 2.0 * r)
    corners = math.pi * r * r * (a * a + b * b + r * r / 2.0) + 8.0 * (a + b) * r * r * r / 3.0
    return area, core + strips + corners + area * (x * x + y * y)


class Solid(Options):
    """Anything that collides. Two solids collide if each one's `layer` shares a bit with the
    other's `collides_with`. The arena's walls stop everything. They bounce with the larger of
    their `restitution`s."""

    layer: int = bounded(1, least=0, most=2**31 - 1)
    collides_with: int = bounded(-1, least=-(2**31), most=2**31 - 1)
    restitution: float = bounded(0.0, least=0.0, most=1.0)


class Shape(Solid):
    """A rectangle `core` (half sizes) grown by `rounding`, at `pos` and turned by `angle`."""

    pos: tuple[float, float] = (0.0, 0.0)
    angle: float = 0.0

    @property
    def core(self) -> tuple[float, float]:
        return (0.0, 0.0)

    @property
    def rounding(self) -> float:
        return 0.0

    @property
    def bound(self) -> float:
        """The distance from its centre to its furthest point."""
        return math.hypot(*self.core) + self.rounding

    @property
    def area(self) -> float:
        return float(area_and_moment(0.0, 0.0, *self.core, self.rounding)[0])

    @property
    def polar_moment(self) -> float:
        """The integral over its area of the squared distance from its centre."""
        return float(area_and_moment(0.0, 0.0, *self.core, self.rounding)[1])


class Circle(Shape):
    """A disc."""

    radius: float = bounded(above=0.0)

    @property
    def rounding(self) -> float:
        return self.radius


class Box(Shape):
    """A rectangle of full width and height `size`."""

    size: tuple[float, float] = bounded(above=0.0)

    @property
    def core(self) -> tuple[float, float]:
        return (self.size[0] / 2, self.size[1] / 2)


class Capsule(Shape):
    """All points within `radius` of a segment along x. A radius of 0 makes a thin wall."""

    length: float = bounded(above=0.0)
    radius: float = bounded(least=0.0)

    @property
    def core(self) -> tuple[float, float]:
        return (self.length / 2, 0.0)

    @property
    def rounding(self) -> float:
        return self.radius


class Body(Options):
    """A planar rigid body made of `shapes`, which are placed in a frame of your choice.

    Attributes:
        mass: the total mass. It is split among the shapes by area.
        pos: where its centroid is when an episode starts, unless the scenario moves it.
        angle: the rotation of its frame when an episode starts.
        friction: its Coulomb coefficient against what it touches.
        table_friction: its Coulomb coefficient against the ground.
        drag: the rate in 1/s at which its velocity and spin decay.
        max_speed: a brake holds its speed to this, with spin counted at the radius of gyration.
        scripted: its velocity comes from the scenario's `steer`. It still collides, with its mass.
        restitution: the share of an impact's speed with which it rebounds.
        inertia: its moment of inertia about its centroid. By default it follows from the areas.
        centre: its centroid, in the shapes' frame. By default it is the centre of their area.
    """

    shapes: Sequence[Shape]
    mass: float = bounded(1.0, above=0.0)
    pos: tuple[float, float] = (0.0, 0.0)
    angle: float = 0.0
    friction: float = bounded(0.0, least=0.0)
    table_friction: float = bounded(0.0, least=0.0)
    drag: float = bounded(0.0, least=0.0)
    max_speed: float = bounded(1000.0, above=0.0)
    scripted: bool = False
    restitution: float = bounded(0.0, least=0.0, most=1.0)
    inertia: float | None = bounded(None, above=0.0)
    centre: tuple[float, float] | None = None

    def check(self) -> None:
        if not self.shapes or (self.area == 0 and None in (self.inertia, self.centre)):
            raise ValueError(f"a body needs shapes with some area, got {self.shapes}")
        if any(shape.restitution for shape in self.shapes):
            raise ValueError("give restitution to the Body, and not to its shapes")
        moment = sum(area_and_moment(*s.pos, *s.core, s.rounding)[1] for s in self.parts)
        if self.area:
            self.derive("inertia", self.mass * moment / self.area)

    @cached_property
    def area(self) -> float:
        return sum(shape.area for shape in self.shapes)

    @cached_property
    def centroid(self) -> tuple[float, float]:
        """The centre of mass, in the frame in which its shapes are given."""
        if self.centre is not None:
            return self.centre
        x, y = (sum(s.area * s.pos[k] for s in self.shapes) / self.area for k in range(2))
        return x, y

    @cached_property
    def parts(self) -> tuple[Shape, ...]:
        """Its shapes, with their positions relative to its centroid."""
        x, y = self.centroid
        return tuple(s.replace(pos=(s.pos[0] - x, s.pos[1] - y)) for s in self.shapes)

    @cached_property
    def gyration(self) -> float:
        """The radius of gyration."""
        assert self.inertia is not None
        return math.sqrt(self.inertia / self.mass)


def occupancy(half_extent: float, *discs: tuple[int, float]) -> float:
    """The share of the square of ±`half_extent` that `discs`, each (count, radius), would cover.

    A scenario's `check` uses it to refuse a crowd for which resets would find no room.
    """
    area = math.pi * sum(count * radius**2 for count, radius in discs)
    return area / (2 * half_extent) ** 2 if half_extent > 0 else math.inf
