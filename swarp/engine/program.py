"""A scenario compiled for one structure, dtype and schedule, shared by the envs that match."""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from swarp.compiler.context import Context, View, follow
from swarp.compiler.link import Module, building, link
from swarp.compiler.memory import Memory
from swarp.compiler.routine import Mode
from swarp.compiler.translate import Translator
from swarp.engine import phases, schedules
from swarp.engine.layout import Layout
from swarp.engine.plan import Plan, Planner, stages_of
from swarp.fields import Field, Role

MAX_LANES = 16
"""Agents that the fused schedule tests against another at once: one AVX-512 register."""


import os
TILE = int(os.environ.get("TILE",128))
"""Agents that the fused schedule takes through each phase together: their data stays in cache."""


@dataclass(frozen=True)
class Schedule:
    """What device code knows of how it is run, as `self.schedule`."""

    fused: bool
    lanes: int
    auto_reset: float  # a float, so that one compiled kernel serves both settings


def roots(layout: Layout, *, fused: bool, auto_reset: bool) -> dict[str, Any]:
    """The host objects that device code can see."""
    lanes = MAX_LANES if fused and layout.world.n_agents > MAX_LANES // 2 else 1
    schedule = Schedule(fused, lanes, float(auto_reset))
    return {"scenario": layout.scenario, "world": layout.world, "schedule": schedule}


@dataclass(frozen=True)
class Build:
    """A module, its memory, and for each of its plans the kernels and their threads an env."""

    module: Module
    memory: Memory
    launches: dict[str, list[tuple[str, int]]]
    loaded: set[str]


class Program:
    """Holds the forward build, and makes each backward build when it is first needed."""

    def __init__(self, layout: Layout, host: Mapping[str, Any], real_size: int) -> None:
        self.real_size, self.n_agents = real_size, layout.world.n_agents
        self.fused: bool = host["schedule"].fused
        self.context = Context(host, layout.fields, layout.world.dims)
        translator = Translator(self.context)

        observation = translator.function(phases.observation, Mode.FORWARD, self=View())
        probe = link([observation], "", self._memory(gradients=False), self.context.dims, set())
        self.obs_dim = probe.returned_width(observation)
        for name in ("obs", "final_obs"):
            self.context.add(Field(name, Role.OUTPUT, "real", self.obs_dim, (layout.world.n_agents,)))

        self._planner = Planner(layout, translator, host["schedule"].lanes)
        plans = self._planner.forward
        self.stores = {
            name: {field for stage in stages_of(plan) for field in stage.stores}
            for name, plan in plans.items()
        }
        self.forward = self._build(plans, gradients=False)
        self._backward: dict[str, Build] = {}

    def _memory(self, *, gradients: bool) -> Memory:
        fields = self.context.fields.values()
        tile = max(1, TILE // self.n_agents) if self.fused else None
        return Memory(fields, self.real_size, len(self.context.numbers), tile=tile, gradients=gradients)

    def _build(self, plans: Mapping[str, Plan], *, gradients: bool) -> Build:
        stages = [stage for plan in plans.values() for stage in stages_of(plan)]
        routines = [stage.routine for stage in stages]
        memory = self._memory(gradients=gradients)
        source = schedules.Source(memory)
        launches = {
            name: [(schedules.fused(plan, source), 0)] if self.fused else schedules.phased(plan, source)
            for name, plan in plans.items()
        }
        loaded = {name for stage in stages for name in stage.loads}
        loaded |= {f.name for f in self.context.fields.values() if f.role is not Role.OUTPUT}
        restart = memory.accessor("_restarting", self.context.fields["restart"], "load", sink=False)
        module = link(routines, f"{restart}\n_restarting.native_func = 'restarting'\n\n{source}", memory, self.context.dims, loaded)
        return Build(module, memory, launches, loaded)

    def backward(self, plan: str) -> Build:
        """The build whose one plan is the gradient of `plan`."""
        with building():
            if plan not in self._backward:
                plans = {plan: self._planner.backward(plan)}
                self._backward[plan] = self._build(plans, gradients=True)
        return self._backward[plan]

    def numbers(self, host: Mapping[str, Any]) -> list[float]:
        """The live numbers, in the order in which kernels load them."""
        return [float(follow(host, path)) for path in self.context.numbers]


_programs: defaultdict[Any, list[Program]] = defaultdict(list)


def program_for(layout: Layout, host: Mapping[str, Any], real_size: int) -> Program:
    """A program that fits, made now unless an earlier env had the same structure."""
    schedule = dataclasses.replace(host["schedule"], auto_reset=0.0)
    key = (type(layout.scenario), real_size, schedule, tuple(layout.fields.values()))
    with building():
        for program in _programs[key]:
            if program.context.changed(host) is None:
                return program
        _programs[key].append(program := Program(layout, host, real_size))
    return program
