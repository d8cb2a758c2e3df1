"""The frozen description of a world."""

from __future__ import annotations

import enum
import itertools
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Literal

import numpy as np

from swarp._core.options import Options, bounded
from swarp._world.dynamics import Dynamics
from swarp._world.groups import MAX_GROUPS, Channel, Choice, Group
from swarp._world.joints import Joint, Linkage
from swarp._world.shapes import Body, Shape
from swarp._world.soft import Frame, Soft, SoftBody, check_law

MAX_AGENTS = 100_000
MAX_SHAPES = 10_000
MAX_SUBSTEPS = 256
MAX_GRID_SIDE = 2048
MAX_RUNS = 4

FAR = 1e6
"""Where the walls are, in metres, along an axis that has none."""

RIGID_SUBSTEPS = 16
"""The default where things turn or bounce. Contacts take a turn for a straight move, so the overlap
that an impact leaves grows with the square of a substep's length."""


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
        wall_grid: walls on a grid, which then sets the arena's size.
        height: with flying agents, the arena spans 0 to `height` in z, and so does every shape.
        gravity: in m/s², along -z.
        dt: seconds in a step.
        substeps: physics updates in a step. By default 16 where things turn or bounce, else 1.
        n_neighbours: how many nearest agents the field `neighbour[e, i, k]` lists.
        neighbour_range: leaves agents whose centres are further off out of `neighbour`.
        search: how nearby agents are found. Results are the same; "auto" picks the faster.
        groups: sets of agents, in order, with their own observations, actions and rewards.
        channel: lets agents talk.
        alive_mask: adds the state `alive[e, i]`, by which agents leave and join in an episode.
        joints: between agents, bodies and the world.
        planar_gravity: an acceleration in the plane, of bodies and of agents with inertia.
        contact_forces: gives `contact_force` also to a world of discs without inertia, which has
            none otherwise. It then takes the solver, and steps more slowly.
        walls: whether the arena has walls; give a pair for x and for y. Without them,
            `half_extent` is only where agents start, and what a picture shows.
        soft: makes contacts and hinges springs, in place of rigid ones.
        discrete_actions: for each group, the integers of its own discrete action, which replace
            `action_bins`. The first is the most significant. Slots that none sets are 0.
    """

    agents: Sequence[Dynamics]
    half_extent: float | tuple[float, float] = bounded(1.0, above=0.0)
    obstacles: Sequence[Shape] = ()
    bodies: Sequence[Body] = ()
    wall_grid: WallGrid | None = None
    height: float = bounded(2.0, above=0.0)
    gravity: float = bounded(9.81, least=0.0)
    dt: float = bounded(0.05, above=0.0)
    substeps: int | None = bounded(None, least=1, most=MAX_SUBSTEPS)
    integrator: Integrator = Integrator.EULER
    n_neighbours: int = bounded(0, least=0, most=64)
    neighbour_range: float | None = bounded(None, above=0.0)
    search: Literal["auto", "all_pairs", "grid"] = "auto"
    groups: Sequence[Group] = ()
    channel: Channel | None = None
    alive_mask: bool = False
    joints: Sequence[Joint] = ()
    planar_gravity: tuple[float, float] | None = None
    contact_forces: bool = False
    walls: bool | tuple[bool, bool] = True
    soft: Soft | None = None
    discrete_actions: Sequence[Sequence[Choice]] = ()

    def __repr__(self) -> str:
        """Leaves out optional features that are unused. Snapshots compare options by this text."""
        unused = {"groups", "channel", "alive_mask", "joints", "planar_gravity", "contact_forces"}
        unused |= {"soft", "discrete_actions"}
        shown = (f"{k}={v!r}" for k, v in self.options().items() if v or k not in unused)
        return f"{type(self).__qualname__}({', '.join(shown)})"

    def check(self) -> None:
        if not 1 <= self.n_agents <= MAX_AGENTS:
            raise ValueError(f"a world has 1 to {MAX_AGENTS} agents, got {self.n_agents}")
        self.derive("substeps", RIGID_SUBSTEPS if self.has_rigid_motion else 1)
        radius = max(agent.radius for agent in self.agents)
        if radius >= min(self.arena):
            raise ValueError(f"an agent of radius {radius} does not fit half_extent={self.arena}")
        if self.dims == 3 and 2 * radius >= self.height:
            raise ValueError(f"an agent of radius {radius} does not fit height={self.height}")
        if self.n_solids > MAX_SHAPES:
            raise ValueError(f"a world has at most {MAX_SHAPES} shapes, got {self.n_solids}")
        reach = max(agent.radius + agent.max_speed * self.h for agent in self.agents)
        if self.wall_grid and reach > self.wall_grid.cell:
            raise ValueError(
                f"an agent's radius and one substep's travel come to {reach:g}, over a cell of "
                f"{self.wall_grid.cell}: use larger cells or more substeps"
            )
        if self.dims == 3 and (self.joints or self.planar_gravity or self.has_shaped_agents):
            raise ValueError(
                "joints, planar_gravity and agents' shapes need a world without flying agents"
            )
        for mover in self.linkage.movers:
            if mover < self.n_agents and not self.agents[mover].max_speed:
                raise ValueError(f"agent {mover} never moves: anchor its joint in the world")
        if self.wall_grid and not all(self.walled):
            raise ValueError("a wall grid needs the arena's walls around it")
        self._check_groups()
        self._check_discrete_actions()
        check_law(self)

    def _check_discrete_actions(self) -> None:
        if not self.discrete_actions:
            return
        if len(self.discrete_actions) != len(self.spans):
            raise ValueError(f"discrete_actions needs one entry for each of {self.group_names}")
        for name, span, own in zip(
            self.group_names, self.spans, self.discrete_actions, strict=True
        ):
            width = min(self.slots[span[0] : span[1]], default=None)
            slots = [k for choice in own for k in range(choice.slot, choice.stop)]
            if width and not (slots and max(slots) < width and len(set(slots)) == len(slots)):
                raise ValueError(
                    f"the choices of {name!r} must set some of its {width} slots, and none twice: "
                    f"they set {slots}"
                )

    def _check_groups(self) -> None:
        names = self.group_names
        if len(set(names)) != len(names) or len(names) > MAX_GROUPS:
            raise ValueError(f"groups need names of their own, {MAX_GROUPS} at most: got {names}")
        if self.spans[-1][2] != self.n_agents:
            raise ValueError(f"the groups have {self.spans[-1][2]} agents, not {self.n_agents}")
        if self.channel and not any(self.speaking):
            raise ValueError("the world has a channel, and no group that speaks")
        for name, (first, scripted, _) in zip(names, self.spans, strict=True):
            if first < scripted and not any(self.slots[first:scripted]):
                raise ValueError(f"the group {name!r} can neither move nor speak")
        if not any(self.slots):
            raise ValueError("every agent is scripted: leave one to take actions")

    @property
    def group_names(self) -> tuple[str, ...]:
        return tuple(group.name for group in self.groups) or ("agents",)

    @cached_property
    def spans(self) -> tuple[tuple[int, int, int], ...]:
        """For each group: its first agent, its first scripted agent, and one past its last."""
        spans, stop = [], 0
        for group in self.groups:
            stop += group.size
            spans.append((stop - group.size, stop - group.scripted, stop))
        return tuple(spans) or ((0, self.n_agents, self.n_agents),)

    @cached_property
    def speaking(self) -> list[bool]:
        """Whether each agent's action ends in a message."""
        speaks = [group.speaks for group in self.groups for _ in range(group.size)]
        return [bool(self.channel) and each for each in speaks or [True] * self.n_agents]

    @cached_property
    def _widths(self) -> list[int]:
        size = self.channel.size if self.channel else 0
        pairs = zip(self.agents, self.speaking, strict=True)
        return [len(agent.actions) + (size if speaks else 0) for agent, speaks in pairs]

    @cached_property
    def slots(self) -> list[int]:
        """How many slots of its row of the actions each agent uses; none if it is scripted."""
        return [
            self._widths[i] if i < scripted else 0
            for first, scripted, stop in self.spans
            for i in range(first, stop)
        ]

    def choices(self, bins: int) -> list[tuple[int, ...]]:
        """For each agent, how many values each integer of a discrete action can take."""
        if self.discrete_actions:
            return [
                tuple(choice.count for choice in own) if i < scripted else ()
                for (first, scripted, stop), own in zip(
                    self.spans, self.discrete_actions, strict=True
                )
                for i in range(first, stop)
            ]
        size = self.channel.size if self.channel and self.channel.discrete else 0
        return [
            (bins,) * (used - size) + (size,) if used and size and speaks else (bins,) * used
            for used, speaks in zip(self.slots, self.speaking, strict=True)
        ]

    @cached_property
    def linkage(self) -> Linkage:
        return Linkage(self.joints, self.n_agents, self.n_bodies)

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

    @property
    def most_parts(self) -> int:
        return max(len(body.shapes) for body in self.bodies)

    @cached_property
    def part_body(self) -> tuple[int, ...]:
        """The body that each of those shapes belongs to."""
        return tuple(b for b, body in enumerate(self.bodies) for _ in body.shapes)

    @property
    def n_parts(self) -> int:
        return len(self.part_body)

    @property
    def n_solids(self) -> int:
        """The number of obstacles plus that of the bodies' shapes."""
        return self.n_obstacles + self.n_parts

    @property
    def n_tiles(self) -> int:
        """How many blocked cells of a wall grid one agent could touch."""
        return 8 if self.wall_grid else 0

    @cached_property
    def scripted(self) -> tuple[int, ...]:
        return tuple(int(body.scripted) for body in self.bodies)

    @property
    def has_inertia(self) -> bool:
        """Whether any agent keeps its velocity from one substep to the next."""
        return any("vel" in model.state for model in self.kinds)

    @cached_property
    def has_shaped_agents(self) -> bool:
        return any(agent.shape for agent in self.agents)

    @cached_property
    def has_corners(self) -> bool:
        """Whether something that moves is not round."""
        parts = (shape for body in self.bodies for shape in body.shapes)
        return self.has_shaped_agents or any(any(shape.core) for shape in parts)

    @cached_property
    def corners_meet(self) -> bool:
        """Whether a body that is not round has an obstacle or another body that is not either."""
        angular = sum(any(any(shape.core) for shape in body.shapes) for body in self.bodies)
        return angular > 0 and (angular > 1 or any(any(shape.core) for shape in self.obstacles))

    @cached_property
    def hollow(self) -> tuple[int, ...]:
        """Whether each obstacle, and after those each of the bodies' shapes, is a `Frame`."""
        parts = [shape for body in self.bodies for shape in body.shapes]
        return tuple(int(isinstance(shape, Frame)) for shape in (*self.obstacles, *parts))

    @cached_property
    def has_frames(self) -> bool:
        return any(self.hollow)

    @cached_property
    def free(self) -> tuple[tuple[int, ...], ...]:
        """Whether each body slides, and then whether each turns."""
        flags = [(b.slides, b.turns) if isinstance(b, SoftBody) else (1, 1) for b in self.bodies]
        return tuple(tuple(map(int, each)) for each in zip(*flags, strict=True))

    @cached_property
    def has_turning_agents(self) -> bool:
        """Whether a contact or a joint may turn some agent."""
        if self.soft:
            return False
        return self.has_shaped_agents or any(m < self.n_agents for m in self.linkage.movers)

    @cached_property
    def bounces(self) -> bool:
        kinds = self.agents, self.obstacles, self.bodies
        return any(each.restitution for kind in kinds for each in kind)

    @property
    def has_rigid_motion(self) -> bool:
        """Whether anything turns under a force, or bounces."""
        return bool(self.bodies or self.has_turning_agents or self.bounces)

    @cached_property
    def uses_solver(self) -> bool:
        """Whether contacts are rigid and forces matter. If none do, moves are only projected."""
        grips = any(agent.wheeled and agent.friction for agent in self.agents)
        rigid = self.has_inertia or self.has_rigid_motion or grips or self.contact_forces
        return rigid and not self.soft

    @property
    def n_movers(self) -> int:
        """The number of agents plus that of bodies."""
        return self.n_agents + self.n_bodies

    @property
    def freedoms(self) -> int:
        """The numbers of a move in the solver: x, y and, if any mover needs it, z or a turn."""
        return 3 if self.bodies or self.has_turning_agents else self.dims

    @property
    def mixed_dims(self) -> bool:
        """Whether some agents fly and others do not."""
        return any(model.dims != self.dims for model in self.kinds)

    @cached_property
    def kinds(self) -> tuple[Dynamics, ...]:
        """One agent of each kind."""
        return tuple({agent.kind: agent for agent in self.agents}.values())

    @cached_property
    def kind_runs(self) -> tuple[tuple[int, int], ...]:
        """The kind's index and the stop of each run of like agents; empty if over `MAX_RUNS`."""
        kinds = [model.kind for model in self.kinds]
        runs, stop = [], 0
        for kind, run in itertools.groupby(agent.kind for agent in self.agents):
            stop += len(list(run))
            runs.append((kinds.index(kind), stop))
        return tuple(runs) if len(runs) <= MAX_RUNS else ()

    @property
    def dims(self) -> int:
        """How many components a position has: 2, or 3 if any agent flies."""
        return max(model.dims for model in self.kinds)

    @cached_property
    def act_dim(self) -> int:
        return max(self._widths)

    @property
    def extent(self) -> tuple[float, float]:
        """The arena's half extents in x and y."""
        if grid := self.wall_grid:
            return grid.columns * grid.cell / 2, grid.rows * grid.cell / 2
        half = self.half_extent
        return half if isinstance(half, tuple) else (half, half)

    @property
    def walled(self) -> tuple[bool, bool]:
        return self.walls if isinstance(self.walls, tuple) else (self.walls, self.walls)

    @property
    def arena(self) -> tuple[float, float]:
        """How far the walls are from the centre, in x and y."""
        x, y = (half if wall else FAR for half, wall in zip(self.extent, self.walled, strict=True))
        return x, y

    @property
    def lower(self) -> tuple[float, ...]:
        """The arena's lowest corner."""
        return (-self.arena[0], -self.arena[1], 0.0)[: self.dims]

    @property
    def upper(self) -> tuple[float, ...]:
        return (*self.arena, self.height)[: self.dims]

    @property
    def n_substeps(self) -> int:
        assert self.substeps is not None
        return self.substeps

    @property
    def h(self) -> float:
        """Seconds in a substep."""
        return self.dt / self.n_substeps
