"""A scenario compiled for one structure, dtype and schedule, shared by the envs that match."""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

from swarp._compiler.context import TABLE_ROWS, Context, follow
from swarp._compiler.module import building
from swarp._compiler.translate import Translator
from swarp._core.fields import Field, Role
from swarp._engine.backward import backward
from swarp._engine.build import build
from swarp._engine.kernel_source import Build
from swarp._engine.layout import Layout
from swarp._engine.observations import observations
from swarp._engine.parameters import followers
from swarp._engine.plan import Planner
from swarp._engine.schedule import Kind, Schedule
from swarp._engine.stages import stages_of


def roots(
    layout: Layout, kind: Kind, *, auto_reset: bool, transposing: bool = True
) -> dict[str, Any]:
    """The host objects that device code can see."""
    schedule = Schedule.of(layout.world, kind, auto_reset=auto_reset, transposing=transposing)
    return {
        "scenario": layout.scenario,
        "world": layout.world,
        "schedule": schedule,
        "kernel_settings": layout.kernel_settings,
        TABLE_ROWS: SimpleNamespace(**{name: len(rows) for name, rows in layout.tables.items()}),
    }


def translator_for(layout: Layout, host: Mapping[str, Any]) -> Translator:
    fields = layout.fields | host["schedule"].fields(layout.fields)
    return Translator(Context(host, fields, layout.world.dims))


class Program:
    """Holds the forward build, and makes each backward build when it is first needed."""

    def __init__(self, layout: Layout, host: Mapping[str, Any], real_size: int) -> None:
        self.real_size = real_size
        translator = translator_for(layout, host)
        self.context = translator.context
        self.obs_dims, self.obs_slices = zip(*observations(layout, translator), strict=True)
        for name in ("obs", "final_obs"):
            self.context.add(
                Field(name, Role.OUTPUT, "real", max(self.obs_dims), (layout.world.n_agents,))
            )

        self._planner = Planner(layout, translator, self.obs_dims)
        plans = self._planner.forward
        self.stores = {
            name: {field for stage in stages_of(plan) for field in stage.stores}
            for name, plan in plans.items()
        }
        self.forward = build(self.context, plans, real_size)
        self._backward: dict[str, Build] = {}

    def backward(self, plan: str) -> Build:
        """The build whose one plan is the gradient of `plan`."""
        with building():
            if plan not in self._backward:
                plans = {plan: backward(self._planner, plan)}
                made = build(self.context, plans, self.real_size, gradients=True)
                # Envs hold only the live numbers of the forward build.
                if late := list(self.context.numbers)[self.forward.memory.n_numbers :]:
                    raise RuntimeError(f"only the gradient reads {late}, which is a bug in swarp")
                self._backward[plan] = made
        return self._backward[plan]


def live_numbers(context: Context, host: Mapping[str, Any]) -> list[float]:
    """The live numbers, in the order in which kernels load them."""
    return [float(follow(host, path)) for path in context.numbers]


_programs: defaultdict[Any, list[Program]] = defaultdict(list)


def program_for(layout: Layout, host: Mapping[str, Any], real_size: int) -> Program:
    """An earlier env's program if it has the same structure, or else a new one."""
    schedule = dataclasses.replace(host["schedule"], auto_reset=0.0)
    world, fields = layout.world, tuple(layout.fields.values())
    structure = fields, world.groups, world.linkage.movers, followers(world), world.has_corners
    key = (type(layout.scenario), real_size, schedule, *structure)
    with building():
        for program in _programs[key]:
            if program.context.changed(host) is None and not program.context.names.changed():
                return program
        _programs[key].append(program := Program(layout, host, real_size))
    return program
