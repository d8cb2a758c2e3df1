"""Every field of a scenario and its world, and the values that parameters start with."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from swarp._core.fields import Field, Role, Scalar
from swarp._core.options import suggest
from swarp._engine.misspellings import check_hook_names
from swarp._world.action_space import ActionMode, ActionSpace
from swarp._world.joints import Anchor
from swarp._world.obstacle_index import index_obstacles
from swarp._world.shapes import Shape
from swarp._world.soft import SoftBody
from swarp._world.world import WorldConfig
from swarp.scenario import Scenario

RESULTS = ("obs", "rewards", "ended", "timed_out", "succeeded", "final_obs", "alive_after")
"""The engine's outputs. The others are its `info`."""

BOOKKEEPING = (
    "steps",
    "max_steps",
    "episode",
    "fault",
    "seed",
    "env_index",
    "episode_key",
    "start_index",
)


@dataclass(frozen=True)
class KernelSettings:
    """The settings that shape the kernels. `Settings` describes them."""

    action_mode: ActionMode = "continuous"
    action_bins: int = 3
    frame_skip: int = 1
    optimise: bool = True
    info_keys: Sequence[str] | None = None
    adds_noise: bool = True  # to observations; a torch hook that rewrites them does so itself
    starts: Sequence[str] = ()  # the fields that a catalogue sets
    shared_obstacles: bool = False  # they are stored once and indexed, and nothing writes them
    ends_on_success: float = 1.0  # a float, so that one compiled kernel serves both settings
    n_starts: float = 0.0  # a float, so that one compiled kernel serves catalogues of any length


class Layout:
    """A scenario, its world and their fields. The observation's width is found when compiling.

    Attributes:
        parameters: for each field that the world describes, its value in one env.
        tables: the values of each field that all envs share.
        obstacle_fields: the names of the obstacles' parameters.
        obstacle_tables: those names and their index's if the obstacles are shared, else none.
        starts: each field that the catalogue of start states sets, with its own in the catalogue.
    """

    def __init__(self, scenario: Scenario, kernel_settings: KernelSettings) -> None:
        world = scenario.world()
        name = type(scenario).__name__
        if not isinstance(world, WorldConfig):
            raise TypeError(f"{name}.world() must return a WorldConfig, got {world!r}")
        if scenario.n_agents not in (world.n_agents, sum(map(bool, world.slots))):
            raise ValueError(
                f"{name} has n_agents={scenario.n_agents} but a world of {world.n_agents}"
            )
        self.scenario, self.world, self.kernel_settings = scenario, world, kernel_settings
        self.action_space = ActionSpace(
            world, kernel_settings.action_mode, kernel_settings.action_bins
        )
        self.fields: dict[str, Field] = {}
        self.parameters: dict[str, list[Any]] = {}
        self.tables: dict[str, np.ndarray[Any, Any]] = {}
        self._add_bookkeeping()
        self._add_agents()
        self._add_obstacles()
        self.obstacle_tables = set(self.tables)
        self._add_bodies()
        self._add_wall_grid()
        self._add_groups()
        self._add_joints()
        self._add_settings()
        for label, declaration in scenario.declared.items():
            if label in self.fields or label in RESULTS or hasattr(Scenario, label):
                raise TypeError(f"{name} cannot declare {label!r}: the engine uses that name")
            self.fields[label] = declaration.field(label, scenario, world.n_agents, world.dims)
        self._fill_tables()
        for field in self.with_role(Role.OUTPUT):
            wanted = kernel_settings.info_keys is None or field.name in (
                *RESULTS,
                *kernel_settings.info_keys,
            )
            self.fields[field.name] = field if wanted else replace(field, role=Role.SCRATCH)
        self.starts = tuple(map(self._add_catalogue, kernel_settings.starts))

    def _add(
        self, role: Role, names: str, *shape: int, scalar: Scalar = "real", width: int = 0
    ) -> None:
        for name in names.split():
            self.fields[name] = Field(name, role, scalar, width, shape)

    def _add_parameter(self, name: str, values: list[Any]) -> None:
        width = len(values[0]) if isinstance(values[0], tuple) else 0
        scalar: Scalar = "int32" if all(isinstance(value, int) for value in values) else "real"
        self._add(Role.PARAM, name, len(values), scalar=scalar, width=width)
        self.parameters[name] = values

    def _add_bookkeeping(self) -> None:
        self._add(Role.STATE, "steps", scalar="int32")
        self._add(Role.PARAM, "max_steps episode fault", scalar="int32")
        self._add(Role.PARAM, "seed env_index episode_key", scalar="int64")
        self._add(Role.INPUT, "mask", scalar="bool")
        self._add(Role.SCRATCH, "restart", scalar="bool")
        self._add(Role.OUTPUT, "ended timed_out succeeded", scalar="bool")

    def _add_agents(self) -> None:
        world, n = self.world, self.world.n_agents
        self._add(Role.INPUT, "action", n, width=world.act_dim)
        self._add(Role.SCRATCH, "command", n, width=world.act_dim)
        self._add(Role.OUTPUT, "rewards", n)
        self._add(Role.STATE, "pos vel", n, width=world.dims)
        self._add(Role.STATE, "heading", n)
        if world.uses_solver:
            self._add(Role.STATE, "contact_force", n, width=world.dims)
            self._add(Role.OUTPUT, "unconverged", scalar="bool")
        if world.has_turning_agents or any("spin" in model.state for model in world.kinds):
            self._add(Role.STATE, "spin", n)
        for model in world.kinds:
            for name, declaration in model.declared.items():
                self.fields[name] = declaration.field(name, model, n, model.dims)
        for name in dict.fromkeys(name for model in world.kinds for name in model.parameters):
            if name != "restitution" or world.bounces:
                values = [agent.parameters.get(name, 0.0) for agent in world.agents]
                self._add_parameter(name, values)
        if world.has_turning_agents:
            self._add_parameter("outline", [agent.outline for agent in world.agents])
        if len(world.kinds) > 1:
            kinds = [model.kind for model in world.kinds]
            self._add_parameter("kind", [kinds.index(agent.kind) for agent in world.agents])

        self._add(Role.SCRATCH, "agent_fault", n, scalar="int32")
        if world.n_neighbours:
            shape, known = (n, world.n_neighbours), (-1, n - 1)
            self.fields["neighbour"] = Field(
                "neighbour", Role.SCRATCH, "int32", 0, shape, bounds=known
            )

    def _add_shapes(self, prefix: str, shapes: Sequence[Shape]) -> None:
        if shapes:
            axes = [(math.cos(shape.angle), math.sin(shape.angle)) for shape in shapes]
            self._add_parameter(f"{prefix}_axis", axes)
            for name in ("pos", "core", "rounding", "layer", "collides_with"):
                self._add_parameter(f"{prefix}_{name}", [getattr(shape, name) for shape in shapes])

    def _add_obstacles(self) -> None:
        obstacles, others = self.world.obstacles, set(self.parameters)
        self._add_shapes("obstacle", obstacles)
        if obstacles and self.world.bounces:
            self._add_parameter("obstacle_restitution", [shape.restitution for shape in obstacles])
        self.obstacle_fields = [name for name in self.parameters if name not in others]
        if not self.kernel_settings.shared_obstacles:
            return
        for name in self.obstacle_fields:
            field = self.fields[name]
            self.fields[name] = replace(field, role=Role.INPUT, ragged=True, uniform=True)
            self.tables[name] = np.array([self.parameters.pop(name)])
        for part, table in index_obstacles(obstacles)._asdict().items():
            name, width = f"obstacle_index_{part}", table.shape[1] if table.ndim > 1 else 0
            scalar: Scalar = "real" if table.dtype.kind == "f" else "int32"
            self.fields[name] = Field(name, Role.INPUT, scalar, width, ragged=True)
            self.tables[name] = table

    def _add_bodies(self) -> None:
        if not (bodies := self.world.bodies):
            return
        self._add_shapes("part", [part for body in bodies for part in body.parts])
        for name in ("mass", "gyration", "friction", "table_friction", "drag", "max_speed"):
            self._add_parameter(f"body_{name}", [getattr(body, name) for body in bodies])
        if self.world.bounces:
            self._add_parameter("body_restitution", [body.restitution for body in bodies])
        self._add_parameter("body_start", [(*body.pos, body.angle) for body in bodies])
        if any(isinstance(body, SoftBody) for body in bodies):
            self._add_parameter("body_damping", [getattr(body, "damping", 0.0) for body in bodies])
        self._add(Role.STATE, "body_pos body_vel", len(bodies), width=2)
        if self.world.uses_solver:
            self._add(Role.STATE, "body_contact_force", len(bodies), width=2)
        self._add(Role.STATE, "body_angle body_spin", len(bodies))
        self._add(Role.SCRATCH, "body_command", len(bodies), width=3)

    def _add_wall_grid(self) -> None:
        if (grid := self.world.wall_grid) and grid.per_env:
            self._add(Role.PARAM, "wall_cells", grid.rows, grid.columns, scalar="bool")
            self.parameters["wall_cells"] = grid.blocked.tolist()
        elif grid:
            self.fields["wall_cells"] = Field("wall_cells", Role.INPUT, "bool", ragged=True)
            self.tables["wall_cells"] = grid.blocked.reshape(-1)

    def _add_groups(self) -> None:
        world, n = self.world, self.world.n_agents
        if world.channel:
            self._add(Role.STATE, "message", n, width=world.channel.size)
        if world.alive_mask:
            self._add(Role.STATE, "alive", n, scalar="bool")
            self._add(Role.OUTPUT, "alive_after", n, scalar="bool")
        if any(group.scripted for group in world.groups):
            self._add(Role.SCRATCH, "scripted_action", n, width=world.act_dim)
        owner = type(self.scenario)
        for group, hook in zip(world.groups, self.hooks("script"), strict=False):
            if group.scripted and not hasattr(owner, hook):
                raise TypeError(f"{owner.__name__} needs the hook script or script_{group.name}")
        check_hook_names(owner, [group.name for group in world.groups])

    def hooks(self, name: str) -> tuple[str, ...]:
        """For each group, the scenario's method that serves as the hook `name`."""
        own = (f"{name}_{group.name}" for group in self.world.groups)
        return tuple(n if hasattr(type(self.scenario), n) else name for n in own) or (name,)

    def _add_joints(self) -> None:
        if not (joints := self.world.joints):
            return

        def point(anchor: Anchor) -> tuple[float, float]:
            x, y = (0.0, 0.0) if anchor.body is None else self.world.bodies[anchor.body].centroid
            return anchor.at[0] - x, anchor.at[1] - y

        self._add_parameter("joint_anchors", [point(joint.a) + point(joint.b) for joint in joints])
        self._add_parameter("joint_rest", [joint.rest for joint in joints])
        self._add(Role.STATE, "joint_engaged", len(joints), scalar="bool")

    def _fill_tables(self) -> None:
        given, owner = self.scenario.table_values(), type(self.scenario).__name__
        names = {name for name in self.scenario.declared if self.fields[name].ragged}
        if given.keys() != names:
            raise TypeError(f"{owner}.table_values must give {sorted(names)}, got {sorted(given)}")
        for name, values in given.items():
            table, axes = np.asarray(values), self.fields[name].axes
            if table.shape[1:] != axes or not table.ndim or not 0 < table.size < 2**31:
                raise ValueError(
                    f"the table {name!r} must have some rows of shape {list(axes)}, and under "
                    f"2**31 numbers: got {list(table.shape)}"
                )
            self.tables[name] = table

    def _add_settings(self) -> None:
        n = self.world.n_agents
        if not self.action_space.continuous:
            self.fields["action"] = replace(self.fields["action"], role=Role.SCRATCH)
            self._add(Role.INPUT, "choice", *self.action_space.shape, scalar="int64")
        if self.kernel_settings.frame_skip > 1:
            self._add(Role.SCRATCH, "stopping stopped", scalar="bool")
            self._add(Role.SCRATCH, "reward_sum", n)
        if self.kernel_settings.starts:
            self._add(Role.STATE, "start_index", scalar="int32")

    def _add_catalogue(self, name: str) -> tuple[Field, Field]:
        valid = [
            f.name for f in self.with_role(Role.STATE, Role.PARAM) if f.name not in BOOKKEEPING
        ]
        if name not in valid:
            raise ValueError(f"starts cannot set {name!r}. {suggest(name, valid)}")
        field = self.fields[name]
        catalogue = replace(field, name=f"starts_{name}", role=Role.INPUT, shape=(), ragged=True)
        self.fields[catalogue.name] = catalogue
        return field, catalogue

    @property
    def input(self) -> Field:
        """What the caller gives to a step."""
        return self.fields.get("choice", self.fields["action"])

    def with_role(self, *roles: Role) -> list[Field]:
        """The fields that have one of `roles`."""
        return [field for field in self.fields.values() if field.role in roles]

    @cached_property
    def persistent(self) -> list[Field]:
        """The fields that last from step to step."""
        return self.with_role(Role.STATE, Role.PARAM)

    @cached_property
    def info(self) -> list[Field]:
        """The scenario's own outputs."""
        return [field for field in self.with_role(Role.OUTPUT) if field.name not in RESULTS]
