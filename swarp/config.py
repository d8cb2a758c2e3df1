"""Frozen descriptions of shapes, agents and the world."""

from __future__ import annotations

import enum
import inspect
from collections.abc import Sequence
from functools import cached_property
from typing import Any, ClassVar

from swarp.options import Options, bounded

MAX_AGENTS = 100_000
MAX_SUBSTEPS = 256


class Solid(Options):
    """Anything that collides. Two solids do if each one's `layer` shares a bit with the other's
    `collides_with`. The arena's walls stop everything."""

    layer: int = bounded(1, least=0, most=2**31 - 1)
    collides_with: int = bounded(-1, least=-(2**31), most=2**31 - 1)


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


Limit = tuple[str, bool]


def signed(option: str) -> Limit:
    """An action in [-option, option]."""
    return option, True


def unsigned(option: str) -> Limit:
    """An action in [0, option]."""
    return option, False


class Dynamics(Solid):
    """An agent: a disc or ball, and the law by which it moves.

    A model gives `actions`, one `signed` or `unsigned` limit a slot, and the device function
    `rates(self, e, i, u, *state)`. Its parameters after `u` name the state fields that it moves,
    and it returns their time derivatives as a list, in that order. Without `vel` among them the
    model is kinematic: its velocity is the rate of `pos`.

    Each float option becomes a field of that name, read as `self.mass[e, i]`.
    """

    sees_fields: ClassVar[bool] = True
    dims: ClassVar[int] = 2
    actions: ClassVar[Any] = ()
    rates: ClassVar[Any]

    radius: float = bounded(0.05, above=0.0)
    mass: float = bounded(1.0, above=0.0)
    max_speed: float = bounded(1.0, above=0.0)
    friction: float = bounded(0.0, least=0.0)

    @cached_property
    def parameters(self) -> dict[str, float | int]:
        """The options that are per-env fields."""
        return {
            name: value
            for name, value in self.options().items()
            if isinstance(value, float) or name in Solid.hints
        }

    @cached_property
    def kind(self) -> tuple[Any, ...]:
        """Equal for agents that run the same compiled code."""
        options = self.options().items()
        return (type(self), *(item for item in options if item[0] not in self.parameters))

    @cached_property
    def state(self) -> tuple[str, ...]:
        """The fields that `rates` moves."""
        return tuple(inspect.signature(self.rates).parameters)[3:]

    @cached_property
    def spans(self) -> tuple[tuple[str, int, int], ...]:
        """Each state field's name, and its start and stop in the packed state vector."""
        widths = {"pos": self.dims, "vel": self.dims, "heading": 1, "spin": 1}
        for name, declaration in self.declared.items():
            widths[name] = declaration.field(name, self, 1, self.dims).width or 1
        spans, start = [], 0
        for name in self.state:
            if name not in widths:
                raise TypeError(
                    f"{type(self).__name__}.rates takes {name!r}, which is none of "
                    f"{', '.join(widths)}: declare it, as in `{name}: PerAgent[real]`"
                )
            spans.append((name, start, start := start + widths[name]))
        return tuple(spans)

    def check(self) -> None:
        name = type(self).__name__
        if not hasattr(self, "rates") or "pos" not in self.state or not self.spans:
            raise TypeError(f"{name} needs a method rates(self, e, i, u, pos, ...)")
        if not self.actions or any(limit not in self.parameters for limit, _ in self.actions):
            raise TypeError(f"{name}.actions must list signed() or unsigned() of float options")


class Integrator(enum.Enum):
    """How agents' free motion is integrated over a substep."""

    EULER = "euler"  # semi-implicit: velocities first, then poses
    RK4 = "rk4"


class WorldConfig(Options):
    """What is in each env, and how time advances.

    Attributes:
        agents: one model an agent.
        half_extent: the arena spans ±half_extent in x and y; give a pair for a rectangle.
        obstacles: fixed shapes. A scenario may move them for each env at reset.
        dt: seconds in a step.
        substeps: physics updates in a step. Contacts are solid at any number.
        n_neighbours: how many nearest agents the field `neighbour[e, i, k]` lists.
        neighbour_range: leaves agents whose centres are further off out of `neighbour`.
    """

    agents: Sequence[Dynamics]
    half_extent: float | tuple[float, float] = bounded(1.0, above=0.0)
    obstacles: Sequence[Shape] = ()
    dt: float = bounded(0.05, above=0.0)
    substeps: int = bounded(1, least=1, most=MAX_SUBSTEPS)
    integrator: Integrator = Integrator.EULER
    n_neighbours: int = bounded(0, least=0, most=64)
    neighbour_range: float | None = bounded(None, above=0.0)

    def check(self) -> None:
        if not 1 <= self.n_agents <= MAX_AGENTS:
            raise ValueError(f"a world has 1 to {MAX_AGENTS} agents, got {self.n_agents}")
        radius = max(agent.radius for agent in self.agents)
        if radius >= min(self.arena):
            raise ValueError(f"an agent of radius {radius} does not fit half_extent={self.arena}")

    @property
    def n_agents(self) -> int:
        return len(self.agents)

    @property
    def n_obstacles(self) -> int:
        return len(self.obstacles)

    @cached_property
    def kinds(self) -> tuple[Dynamics, ...]:
        """One agent of each kind."""
        return tuple({agent.kind: agent for agent in self.agents}.values())

    @property
    def dims(self) -> int:
        """Components of a position."""
        return max(model.dims for model in self.kinds)

    @property
    def act_dim(self) -> int:
        return max(len(model.actions) for model in self.kinds)

    @property
    def arena(self) -> tuple[float, float]:
        """Half extents in x and y."""
        half = self.half_extent
        return half if isinstance(half, tuple) else (half, half)

    @property
    def lower(self) -> tuple[float, ...]:
        """The arena's lowest corner."""
        return (-self.arena[0], -self.arena[1])

    @property
    def upper(self) -> tuple[float, ...]:
        return self.arena

    @property
    def h(self) -> float:
        """Seconds in a substep."""
        return self.dt / self.substeps
