"""Frozen descriptions of agents and the world."""

from __future__ import annotations

import enum
import inspect
import itertools
from collections.abc import Sequence
from functools import cached_property
from typing import Any, ClassVar, Literal

import numpy as np

from swarp.fields import Sim, vec2
from swarp.options import Options, bounded
from swarp.physics.maths import direction
from swarp.shapes import Body, Shape, Solid

MAX_AGENTS = 100_000
MAX_SHAPES = 10_000
MAX_SUBSTEPS = 256
MAX_GRID_SIDE = 2048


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

    def begin(self: Sim, e: int, i: int) -> None:
        """Device code: set the state that does not start an episode at zero."""

    def constrain(self: Sim, e: int, i: int, name: Any, value: Any) -> Any:
        """Device code: the value to keep for the state field `name` after a substep."""
        return value

    def facing(self: Sim, e: int, i: int) -> vec2:
        """Device code: the unit vector in the plane along which sensors look ahead."""
        return direction(self.heading[e, i])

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


class WallGrid(Options):
    """Square cells that fill the arena, each a wall or free. Walls stop every agent.

    Attributes:
        blocked: `[rows, columns]` bools, the top row first.
        cell: a cell's side in metres.
        per_env: give each env a copy to change, as the field `wall_cells[e, y, x]`.
    """

    blocked: Any
    cell: float = bounded(0.4, above=0.0)
    per_env: bool = False

    def check(self) -> None:
        blocked = np.array(self.blocked)
        if blocked.dtype.kind not in "biu" or blocked.ndim != 2:
            raise ValueError(f"blocked must be rows of bools, got {blocked.dtype} {blocked.shape}")
        if not 1 <= min(blocked.shape) <= max(blocked.shape) <= MAX_GRID_SIDE:
            raise ValueError(f"a grid has 1 to {MAX_GRID_SIDE} cells a side, got {blocked.shape}")
        object.__setattr__(self, "blocked", blocked != 0)

    @property
    def rows(self) -> int:
        return len(self.blocked)

    @property
    def columns(self) -> int:
        return len(self.blocked[0])


class WorldConfig(Options):
    """What is in each env, and how time advances.

    Attributes:
        agents: one model an agent.
        half_extent: the arena spans ±half_extent in x and y; give a pair for a rectangle.
        obstacles: fixed shapes. A scenario may move them for each env at reset.
        bodies: movable rigid bodies.
        wall_grid: walls on a grid, which then sets the arena's size. It rules out bodies.
        height: with flying agents, the arena spans 0 to `height` in z, and so does every shape.
        gravity: in m/s², along -z.
        dt: seconds in a step.
        substeps: physics updates in a step. Contacts are solid at any number.
        n_neighbours: how many nearest agents the field `neighbour[e, i, k]` lists.
        neighbour_range: leaves agents whose centres are further off out of `neighbour`.
        search: how nearby agents are found. Results are the same; "auto" picks the faster.
    """

    agents: Sequence[Dynamics]
    half_extent: float | tuple[float, float] = bounded(1.0, above=0.0)
    obstacles: Sequence[Shape] = ()
    bodies: Sequence[Body] = ()
    wall_grid: WallGrid | None = None
    height: float = bounded(2.0, above=0.0)
    gravity: float = bounded(9.81, least=0.0)
    dt: float = bounded(0.05, above=0.0)
    substeps: int = bounded(1, least=1, most=MAX_SUBSTEPS)
    integrator: Integrator = Integrator.EULER
    n_neighbours: int = bounded(0, least=0, most=64)
    neighbour_range: float | None = bounded(None, above=0.0)
    search: Literal["auto", "all_pairs", "grid"] = "auto"

    def check(self) -> None:
        if not 1 <= self.n_agents <= MAX_AGENTS:
            raise ValueError(f"a world has 1 to {MAX_AGENTS} agents, got {self.n_agents}")
        radius = max(agent.radius for agent in self.agents)
        if radius >= min(self.arena):
            raise ValueError(f"an agent of radius {radius} does not fit half_extent={self.arena}")
        if self.dims == 3 and 2 * radius >= self.height:
            raise ValueError(f"an agent of radius {radius} does not fit height={self.height}")
        if self.n_solids > MAX_SHAPES:
            raise ValueError(f"a world has at most {MAX_SHAPES} shapes, got {self.n_solids}")
        if self.wall_grid and self.bodies:
            raise ValueError(
                "bodies do not collide with a wall_grid: use obstacles for their walls"
            )
        reach = max(agent.radius + agent.max_speed * self.h for agent in self.agents)
        if self.wall_grid and reach > self.wall_grid.cell:
            raise ValueError(
                f"an agent's radius and one substep's travel come to {reach:g}, over a cell of "
                f"{self.wall_grid.cell}: use larger cells or more substeps"
            )

    @property
    def n_agents(self) -> int:
        return len(self.agents)

    @property
    def n_obstacles(self) -> int:
        return len(self.obstacles)

    @property
    def n_bodies(self) -> int:
        return len(self.bodies)

    @cached_property
    def first_part(self) -> tuple[int, ...]:
        """Where each body's shapes start among those of all bodies, and where they all end."""
        return (0, *itertools.accumulate(len(body.shapes) for body in self.bodies))

    @cached_property
    def part_body(self) -> tuple[int, ...]:
        """The body that each of those shapes belongs to."""
        return tuple(b for b, body in enumerate(self.bodies) for _ in body.shapes)

    @property
    def n_parts(self) -> int:
        return len(self.part_body)

    @property
    def n_solids(self) -> int:
        """Obstacles and bodies' shapes together."""
        return self.n_obstacles + self.n_parts

    @property
    def n_tiles(self) -> int:
        """The cells of a wall grid that one agent could touch."""
        return 8 if self.wall_grid else 0

    @cached_property
    def scripted(self) -> tuple[int, ...]:
        return tuple(int(body.scripted) for body in self.bodies)

    @property
    def has_inertia(self) -> bool:
        """Whether any agent keeps its velocity from one substep to the next."""
        return any("vel" in model.state for model in self.kinds)

    @property
    def mixed_dims(self) -> bool:
        """Whether some agents fly and others do not."""
        return any(model.dims != self.dims for model in self.kinds)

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
        if grid := self.wall_grid:
            return grid.columns * grid.cell / 2, grid.rows * grid.cell / 2
        half = self.half_extent
        return half if isinstance(half, tuple) else (half, half)

    @property
    def lower(self) -> tuple[float, ...]:
        """The arena's lowest corner."""
        return (-self.arena[0], -self.arena[1], 0.0)[: self.dims]

    @property
    def upper(self) -> tuple[float, ...]:
        return (*self.arena, self.height)[: self.dims]

    @property
    def h(self) -> float:
        """Seconds in a substep."""
        return self.dt / self.substeps
