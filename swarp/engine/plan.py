"""The order of phases in a step and in a reset, forwards and backwards."""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from swarp.compiler.context import View
from swarp.compiler.routine import Access, Mode, Routine
from swarp.compiler.translate import Translator
from swarp.engine import phases
from swarp.engine.layout import Layout
from swarp.engine.search import GRID_FIELDS
from swarp.fields import Field, Role
from swarp.physics import bodies, contacts, dynamics, grid, pairs, solids, survey
from swarp.sensors import neighbours

_REPORTS = ("fault",)  # any thread may write these, and no kernel reads them


@dataclass(frozen=True, eq=False)
class Stage:
    """A phase, run for `over` entities of each env."""

    translator: Translator
    function: Callable[..., None]
    over: int
    statics: dict[str, Any]
    mode: Mode = Mode.FORWARD
    restarting: bool = False  # runs only in envs that restart
    only: str = ""  # a scratch field: the phase does nothing for entities where it is 0
    discrete: bool = False  # writes only ints and bools, so it has no adjoint
    simd: bool = True  # worth running for several entities at once in a CPU's vector registers

    @cached_property
    def routine(self) -> Routine:
        return self.translator.function(self.function, self.mode, self=View(), **self.statics)

    @property
    def accesses(self) -> list[Access]:
        return [a for a in self.routine.accesses if a.field.name not in _REPORTS]

    @cached_property
    def loads(self) -> set[str]:
        return self.routine.fields(store=False) | ({"restart"} if self.restarting else set())

    @cached_property
    def stores(self) -> set[str]:
        return self.routine.fields(store=True)

    @cached_property
    def shared(self) -> set[str]:
        """The fields in which it touches more than its own entity's element."""
        own = self.routine.params[1]
        guard = {"restart"} if self.restarting else set()
        return guard | {a.field.name for a in self.accesses if a.entity != own}

    def races_with(self, other: Stage) -> bool:
        """Whether all threads must finish one of the two before any starts the other."""
        if Mode.ADJOINT in (self.mode, other.mode):
            return True
        common = (self.stores & (other.stores | other.loads)) | (other.stores & self.loads)
        common -= set(_REPORTS)
        if self.over == other.over == 1:
            return False
        return bool(common & (self.shared | other.shared) if self.over == other.over else common)


@dataclass(frozen=True)
class Repeat:
    """Stages run once for each of `substeps`."""

    substeps: range
    stages: Sequence[Stage]


Plan = list[Stage | Repeat]


def stages_of(plan: Sequence[Stage | Repeat]) -> Iterator[Stage]:
    """Each stage of a plan, once."""
    for item in plan:
        yield from item.stages if isinstance(item, Repeat) else [item]


class Planner:
    """Builds the plans of one layout."""

    def __init__(self, layout: Layout, translator: Translator) -> None:
        self.layout = layout
        self.translator = translator
        self.context = translator.context
        self.n = layout.world.n_agents
        self.schedule = self.context.roots["schedule"]

    def stage(self, function: Callable[..., None], over: int, **statics: Any) -> Stage:
        return Stage(self.translator, function, over, statics)

    def discrete(self, function: Callable[..., None], over: int, *, simd: bool = True) -> Stage:
        return dataclasses.replace(self.stage(function, over), discrete=True, simd=simd)

    def pairwise(self, function: Callable[..., None]) -> Stage:
        """A search for a block of agents at a time. A small team's vectorises across envs."""
        blocks = -(-self.n // self.schedule.lanes)
        return self.discrete(function, blocks, simd=self.schedule.across_envs)

    def scalar(self, stage: Stage, only: str = "") -> Stage:
        return dataclasses.replace(stage, simd=False, only=only)

    def fill_grid(self, *, reaches: bool = True) -> list[Stage]:
        if not self.schedule.grid:
            return []
        columns, rows = self.schedule.grid
        sorting = [
            (grid.empty_cell, columns * rows),
            (grid.enter_cell, self.n),
            *[(grid.note_reach, self.n)] * reaches,
            (grid.count_row, rows),
            (grid.number_row, rows),
            (grid.take_slot, self.n),
        ]
        return [self.discrete(function, over, simd=False) for function, over in sorting]

    def elementwise(self, function: Callable[..., None], **statics: Sequence[Any]) -> list[Stage]:
        """A stage over the elements of some fields, or of the first of some pairs of fields."""
        [(name, items)] = statics.items()
        by_count = defaultdict(list)
        for item in items:
            by_count[(item[0] if isinstance(item, tuple) else item).count].append(item)
        counts = sorted(by_count.keys() - {0}, key=lambda count: count == self.n)
        return [self.stage(function, count, **{name: tuple(by_count[count])}) for count in counts]

    def hook(self, function: Callable[..., None], over: int, may_write: set[str]) -> Stage:
        """A stage that runs a scenario's hook, checked against what that hook may do."""
        stage = self.stage(function, over)
        for access in stage.accesses:
            name = access.field.name
            if access.store and name not in may_write:
                raise access.origin.error(f"this hook may not write {name!r}")
            if over > 1 and name in stage.stores and access.entity != stage.routine.params[1]:
                raise access.origin.error(
                    f"agents run this hook at once and it writes {name!r}, so each may use only its "
                    f"own [e, i] of it: read self.before.{name}, or use update_env"
                )
        return stage

    def sensing(self, stages: Sequence[Stage]) -> list[Stage]:
        """`stages`, with a fresh grid or neighbour search before each that needs one."""
        result: list[Stage] = []
        fresh: set[str] = set()
        for stage in stages:
            needed = stage.loads - fresh
            if needed & {"neighbour", "slot_agent"} and "slot_agent" not in fresh:
                result += self.fill_grid()
                fresh.add("slot_agent")
            if "neighbour" in needed:
                result.append(self.pairwise(neighbours.find_neighbours))
                fresh.add("neighbour")
            result.append(stage)
            if stage.stores & {"pos", "radius"}:
                fresh.clear()
        return result

    def stateless(self, stage: Stage) -> Stage:
        """Check that a hook which runs outside a step reads nothing that only a step provides."""
        for access in stage.accesses:
            lasting = access.field.role in (Role.STATE, Role.PARAM)
            searched = (
                access.field.name in ("neighbour", *GRID_FIELDS)
                and stage.function is phases.observe
            )
            if not (lasting or searched or access.field.name == "obs"):
                raise access.origin.error(
                    f"{access.field.name!r} exists only during a step, and this also runs at reset"
                )
        return stage

    @cached_property
    def restart(self) -> Stage:
        state = tuple(self.layout.with_role(Role.STATE))
        stage = self.stage(phases.restart, 1, state=state)
        return self.stateless(dataclasses.replace(stage, restarting=True, simd=False))

    @cached_property
    def look(self) -> list[Stage]:
        """Observe, outside the flow of a step."""
        observe = self.scalar(self.stateless(self.hook(phases.observe, self.n, {"obs"})))
        return self.sensing([observe])

    def substep(self) -> list[Stage]:
        world, n = self.layout.world, self.n
        before, after = [], []
        if world.bodies:
            before = [
                self.stage(solids.pose_part, world.n_parts),
                self.stage(bodies.coast_body, world.n_bodies),
                self.scalar(self.stage(bodies.solve_body, world.n_bodies)),
            ]
            after = [self.stage(bodies.settle_body, world.n_bodies)]
        return [
            self.stage(dynamics.drive, n),
            self.stage(contacts.coast, n),
            *before,
            *self.fill_grid(),
            self.pairwise(survey.survey),
            self.scalar(self.discrete(pairs.list_partners, n), only="n_partners"),
            self.scalar(self.stage(contacts.collide, n), only="n_partners"),
            self.scalar(self.stage(contacts.follow, n), only="n_partners"),
            self.stage(contacts.settle, n),
            *after,
        ]

    def unwritten(self, info: Sequence[Field], hooks: Sequence[Stage]) -> list[Field]:
        """The info that must start at zero: all but what is unused, or surely set before any use."""
        result = []
        for field in info:
            uses = [(s, a) for s in hooks for a in s.accesses if a.field.name == field.name]
            if not uses:
                result += [field] * (field.role is Role.OUTPUT)
                continue
            stage, first = uses[0]
            own = first.entity == stage.routine.params[1] and field.shape == (stage.over,)
            if not (first.store and first.certain and (own or not field.shape)):
                result.append(field)
        return result

    @cached_property
    def advance(self) -> Plan:
        """A step, up to the seam between its ending and the reset."""
        declared = [self.layout.fields[name] for name in self.layout.scenario.declared]
        info = [field for field in declared if field.role is not Role.STATE]
        info_names = {field.name for field in info}
        task = info_names | {field.name for field in self.layout.persistent}
        flags = {"succeeded", "ended", "timed_out", "restart"}
        hooks = [
            self.hook(phases.update, self.n, task),
            self.hook(phases.update_env, 1, task),
            dataclasses.replace(self.hook(phases.conclude, 1, flags), discrete=True),
            self.hook(phases.reward, self.n, info_names | {"rewards", "flaw"}),
            self.scalar(self.hook(phases.observe_step, self.n, {"obs", "final_obs"})),
            self.scalar(self.discrete(phases.audit, self.n), only="flaw"),
        ]
        substeps = range(self.context.lookup(("world", "substeps")))
        scripted = any(self.context.lookup(("world", "scripted")))
        steer = (
            self.hook(phases.steer, self.layout.world.n_bodies, {"body_command"})
            if scripted
            else None
        )
        rest: Plan = [
            *self.elementwise(phases.clear, fields=self.unwritten(info, hooks)),
            *self.sensing([steer] if steer else []),
            self.stage(dynamics.obey, self.n),
            *([Repeat(substeps, self.substep())] if len(substeps) > 1 else self.substep()),
            self.discrete(phases.tick, 1),
            *self.sensing([stage for stage in hooks if stage.stores]),
        ]
        # Translating the rest shows which fields are read as they were before the step.
        loads = {name for stage in stages_of(rest) for name in stage.loads}
        remembered = [pair for pair in self.context.remembered.items() if pair[1].name in loads]
        return [*self.elementwise(phases.copy, pairs=remembered), *rest]

    @cached_property
    def forward(self) -> dict[str, Plan]:
        """The plans of `step` and `reset`."""
        after_restart = [dataclasses.replace(stage, restarting=True) for stage in self.look]
        return {
            "step": [*self.advance, self.restart, *after_restart],
            "reset": [self.discrete(phases.choose, 1), self.restart, *self.look],
        }

    def backward(self, name: str) -> Plan:
        """The gradient of `step`, from the state before it, or of `reset`, from the state after.

        It reruns the phases, logging what each overwrites. It then goes through them backwards,
        undoing each and running its adjoint, so memory is needed for one step only.
        """
        plan = self.advance if name == "step" else [self.discrete(phases.choose, 1), *self.look]
        order = list(stages_of(plan))
        redo: Plan = []
        reverse: Plan = []
        read: set[str] = set()
        for item in plan:
            stages = list(stages_of([item]))
            substeps = item.substeps if isinstance(item, Repeat) else range(1)
            read |= {name for stage in stages if not stage.discrete for name in stage.loads}
            later = {name for stage in order[order.index(stages[0]) :] for name in stage.loads}
            forwards: list[Stage] = []
            backwards: list[Stage] = []
            for stage in stages:
                rerun = bool(stage.stores & later)
                logs = self.logs(stage, read, len(substeps)) if rerun else []
                forwards += [*self.elementwise(phases.save, pairs=logs), stage] if rerun else []
                adjoint = [] if stage.discrete else [self.adjoint(stage)]
                backwards[:0] = [*self.elementwise(phases.undo, pairs=logs), *adjoint]
            redo.append(Repeat(substeps, forwards))
            reverse.insert(0, Repeat(substeps[::-1], backwards))
        drawn = [f for f in self.layout.persistent if f.name in self.restart.stores]
        wipes = self.elementwise(phases.clear, fields=[f for f in drawn if f.scalar == "real"])
        cut = [dataclasses.replace(self.adjoint(wipe), restarting=True) for wipe in wipes]
        return [*redo, *cut, *reverse] if name == "step" else [*redo, *reverse, *cut]

    def adjoint(self, stage: Stage) -> Stage:
        return dataclasses.replace(stage, mode=Mode.ADJOINT)

    def logs(self, stage: Stage, read: set[str], substeps: int) -> list[tuple[Field, Field]]:
        """Each field that `stage` overwrites after it was read, with scratch to log it in."""
        result = []
        for name in sorted(stage.stores & read):
            field = self.context.fields[name]
            label, shape = f"log{len(self.context.fields)}_{name}", (substeps, field.count)
            log = dataclasses.replace(field, name=label, role=Role.SCRATCH, shape=shape)
            result.append((field, self.context.add(log)))
        return result
