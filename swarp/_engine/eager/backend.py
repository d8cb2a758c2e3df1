"""The backend that runs every hook as Python, one env and one agent at a time."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from types import MethodType
from typing import Any

import numpy as np
import torch
from torch import Tensor

from swarp._compiler.context import Context, Method, Number, View, follow
from swarp._compiler.values import Static, width
from swarp._core.errors import Fault
from swarp._core.fields import Field, Role
from swarp._engine import phases, reset_phases
from swarp._engine.backend import Backend, Tensors
from swarp._engine.buffers import Batch
from swarp._engine.eager.functions import Interpreter
from swarp._engine.eager.numbers import Vector, numbers_of
from swarp._engine.layout import Layout
from swarp._engine.observations import Slices, named_parts
from swarp._engine.plan import Planner
from swarp._engine.program import roots
from swarp._engine.queries.side_kernel import SideKernel
from swarp._engine.stages import Plan, Repeat
from swarp._sensors.neighbours import find_neighbours

SHARED_SCRATCH = ("command", "body_command", "scripted_action", "agent_fault", "neighbour")
"""The scratch that passes between the hooks and the physics."""

_CPU = torch.device("cpu")


class _Elements:
    """A field as a hook indexes it."""

    def __init__(self, field: Field, run: _Run) -> None:
        self.field, self.run = field, run

    def __getattr__(self, name: str) -> Any:
        if name == "flat":
            return _Elements(dataclasses.replace(self.field, shape=(self.field.count,)), self.run)
        return getattr(self.field, name)

    def __repr__(self) -> str:
        return f"{self.field.name}: {self.array!r}"

    def __len__(self) -> int:
        return len(self.array)

    def __bool__(self) -> bool:
        return True

    @property
    def array(self) -> np.ndarray[Any, Any]:
        return self.run.arrays[self.field.name].reshape(-1, *self.field.axes)

    @property
    def zero(self) -> Any:
        return Vector([0.0] * self.field.width) if self.field.width else False

    def _checked(self, index: Any) -> tuple[int, ...]:
        indices = index if isinstance(index, tuple) else (index,)
        if len(indices) != 1 + len(self.field.shape):
            raise TypeError(f"{self.field.name!r} takes {1 + len(self.field.shape)} indices")
        return tuple(int(k) if isinstance(k, bool) else k for k in indices)

    def __getitem__(self, index: Any) -> Any:
        value = self.array[self._checked(index)].tolist()
        return Vector(value) if self.field.width else value

    def __setitem__(self, index: Any, value: Any) -> None:
        numbers, size = numbers_of(value), self.field.width or 1
        if len(numbers) != size:
            raise ValueError(f"{self.field.name!r} holds {size} numbers, not {len(numbers)}")
        self.array[self._checked(index)] = numbers if self.field.width else numbers[0]
        self.run.stored.add(self.field.name)


class _ElementsOrOption(float):
    """A field that, without an index, is the scenario's option of the same name."""

    elements: _Elements

    def __getattr__(self, name: str) -> Any:
        return getattr(self.elements, name)

    def __getitem__(self, index: Any) -> Any:
        return self.elements[index]

    def __setitem__(self, index: Any, value: Any) -> None:
        self.elements[index] = value


class _Self:
    """The `self` of device code, which finds names as the compiler does."""

    def __init__(self, view: View, run: _Run) -> None:
        vars(self).update(_view=view, _run=run)

    def __getattr__(self, name: str) -> Any:
        vars(self)[name] = self._run.plain(self._run.context.attribute(self._view, name))
        return vars(self)[name]

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError("assign to a local, or to one whole element of a field")

    def __repr__(self) -> str:
        return repr(follow(self._run.context.roots, self._view.path))

    def past(self, cls: type) -> _Self:
        """`super()`."""
        return _Self(dataclasses.replace(self._view, after=cls), self._run)


def _physics_plans(planner: Planner) -> dict[str, Plan]:
    substeps = Repeat(range(planner.layout.world.n_substeps), planner.substep())
    move: Plan = [*planner.decoding(), *planner.commanding(), substeps, *planner.parting()]
    plans = {"move": move}
    if planner.layout.world.n_neighbours:
        plans["neighbours"] = [*planner.fill_grid(), planner.pairwise(find_neighbours)]
    return plans


class _Run:
    """One call's fields, as CPU tensors and as the arrays that share their memory."""

    def __init__(self, backend: PythonBackend, given: Mapping[str, Tensor], n_envs: int) -> None:
        layout, self.backend, self.n_envs = backend.layout, backend, n_envs
        host = roots(layout, "phased", auto_reset=False)
        host["schedule"] = dataclasses.replace(host["schedule"], grid=())
        self.context = Context(host, layout.fields, layout.world.dims)
        batch = Batch(backend.batch.n_envs, backend.batch.dtype, _CPU)
        self.tensors = {name: value.detach().to(_CPU, copy=True) for name, value in given.items()}
        self.tensors |= batch.tables(layout, layout.tables)
        self.tensors |= {f"starts_{name}": rows.cpu() for name, rows in backend.catalogue.items()}
        for name in layout.fields.keys() - self.tensors.keys():
            self.tensors[name] = batch.zeros(layout.fields[name])
        self.arrays = {name: tensor.numpy() for name, tensor in self.tensors.items()}
        self.self = _Self(View(), self)
        self.stored, self.earlier = {"pos"}, set[str]()  # the writes since and before `refresh`
        self.envs: Iterable[int] = range(n_envs)

    def plain(self, value: Any) -> Any:
        """What the compiler knows a name as, for Python."""
        match value:
            case Field() if (option := self.context.option_named_like(value)) is not None:
                both = _ElementsOrOption(self.plain(option))
                both.elements = _Elements(value, self)
                return both
            case Field():
                return _Elements(value, self)
            case Number(index):
                return follow(self.context.roots, list(self.context.numbers)[index])
            case Method(function, owner):
                return MethodType(function, _Self(owner, self))
            case View():
                return _Self(value, self)
            case tuple() | list():
                return (tuple if isinstance(value, tuple) else list)(map(self.plain, value))
        return value

    def phase(self, function: Callable[..., None], n_entities: int, *more: Any) -> None:
        call = self.backend.interpreter.callee(function)
        with np.errstate(all="ignore"):
            for e, i in itertools.product(self.envs, range(n_entities)):
                call(self.self, e, i, *more)

    def phases(self, phases: Iterable[reset_phases.Phase]) -> None:
        for function, n_entities, arguments in phases:
            self.phase(function, n_entities, *map(self.plain, arguments.values()))

    def hook(self, function: Callable[..., None], n_entities: int, *more: Any) -> None:
        self.refresh()
        self.phase(function, n_entities, *more)

    def refresh(self) -> None:
        """Find the neighbours and the summaries again, if the state has changed."""
        layout = self.backend.layout
        if self.stored & self.backend.buffers.keys():
            if layout.world.n_neighbours:
                self.backend.physics.run("neighbours", self.tensors)
            for field in layout.fields.values():
                if field.summary:
                    self.tensors[field.name].zero_()
            self.phase(phases.summarize, 1)
        self.earlier |= self.stored
        self.stored = set()


class PythonBackend(Backend):
    """Takes the phases of `plan.py` in the same order, and compiles only those of the physics."""

    def __init__(self, layout: Layout, batch: Batch, catalogue: Tensors) -> None:
        super().__init__(layout, batch, catalogue)
        self._drawn = {field.name for field in layout.with_role(Role.STATE)}
        self.configure(layout)

    def configure(self, layout: Layout) -> None:
        super().configure(layout)
        self.interpreter = Interpreter(layout.world.dims)
        fields = [
            dataclasses.replace(field, role=Role.PARAM) if name in SHARED_SCRATCH else field
            for name, field in layout.fields.items()
        ]
        batch = Batch(self.batch.n_envs, self.batch.dtype, _CPU)
        self.physics = SideKernel(layout, batch, "fused", fields, _physics_plans, work=1)
        self.checks = self.physics.checks

    @cached_property
    def _first_observations(self) -> list[Static]:
        """What the first agent of each group observes after a reset."""
        run, views = _Run(self, self.buffers, 1), []
        self._reset(run)
        run.refresh()
        observe = self.interpreter.callee(phases.named_observation)
        for hook, span in zip(self.layout.hooks("observe"), self.layout.world.spans, strict=True):
            with np.errstate(all="ignore"):
                views.append(Static(observe(run.self, 0, span[0], hook)))
        return views

    @cached_property
    def obs_dims(self) -> tuple[int, ...]:  # type: ignore[override]
        return tuple(map(width, self._first_observations))

    @cached_property
    def obs_slices(self) -> tuple[Slices, ...]:  # type: ignore[override]
        return tuple(dict(named_parts(view)) for view in self._first_observations)

    def drawn(self) -> set[str]:
        return set(self._drawn)

    def pure(
        self, plan: str, state: Mapping[str, Tensor], given: Tensor
    ) -> tuple[Tensors, Tensors]:
        if torch.is_grad_enabled() and any(each.requires_grad for each in (given, *state.values())):
            raise RuntimeError("backend='python' has no gradients: use the default backend")
        layout, n = self.layout, self.layout.world.n_agents
        inputs = {layout.input.name if plan == "step" else "mask": given}
        run = _Run(self, {name: state[name] for name in self.buffers} | inputs, self.batch.n_envs)
        if plan == "step":
            self._advance(run)
        else:
            run.envs = given.nonzero().flatten().tolist()
            self._reset(run)
            run.envs = range(run.n_envs)
        self._observe(run, n)
        self._report_nans(run)
        names = ["obs", *(f.name for f in layout.with_role(Role.OUTPUT) if plan == "step")]
        device = self.batch.device
        changed = {name: run.tensors[name].to(device) for name in self.buffers}
        return changed, {name: run.tensors[name].to(device) for name in names}

    def _advance(self, run: _Run) -> None:
        layout, world, n = self.layout, self.layout.world, self.layout.world.n_agents
        run.refresh()
        run.arrays |= {f"before_{name}": array.copy() for name, array in run.arrays.items()}
        if any(world.scripted):
            run.hook(phases.steer, world.n_bodies)
        if "scripted_action" in layout.fields:
            run.hook(phases.script, n, layout.hooks("script"))
        self.physics.run("move", run.tensors)
        run.stored.add("pos")
        run.phase(phases.count_step, 1)
        run.hook(phases.update, n)
        run.hook(phases.update_env, 1)
        run.hook(phases.check_done, 1)
        run.hook(phases.reward, n, layout.hooks("reward"))
        written = run.stored | run.earlier
        run.phases(reset_phases.range_checks(reset_phases.check_range, layout, written))
        run.phase(phases.report_faults, n)

    def _reset(self, run: _Run) -> None:
        layout, n = self.layout, self.layout.world.n_agents
        for field in layout.with_role(Role.STATE):
            run.tensors[field.name][list(run.envs)] = 0
        run.phase(reset_phases.begin_episode, 1)
        run.phase(reset_phases.begin_agent, n)
        run.phase(reset_phases.begin_body, layout.world.n_bodies)
        earlier, run.stored = run.stored, set()
        run.phase(reset_phases.reset_env, 1)
        run.phase(reset_phases.reset_agent, n)
        if layout.starts:
            run.phase(reset_phases.pick_start, 1)
        for pair in layout.starts:
            run.phase(reset_phases.take_start, pair[0].count, [run.plain(pair)])
        run.phases(reset_phases.validating(layout, run.stored))
        run.stored |= earlier
        self._drawn |= run.stored & self.buffers.keys()

    def _observe(self, run: _Run, n: int) -> None:
        field = run.context.add(Field("obs", Role.OUTPUT, "real", self.obs_dim, (n,)))
        run.tensors["obs"] = torch.zeros(run.n_envs, *field.axes, dtype=self.batch.dtype)
        run.arrays["obs"] = run.tensors["obs"].numpy()
        run.hook(
            phases.observe, n, tuple(zip(self.layout.hooks("observe"), self.obs_dims, strict=True))
        )

    def _report_nans(self, run: _Run) -> None:
        for name in self.layout.scenario.declared.keys() & self.buffers.keys():
            flawed = run.tensors[name].isnan().reshape(run.n_envs, -1).any(1)
            run.tensors["fault"][flawed] = Fault.STATE
