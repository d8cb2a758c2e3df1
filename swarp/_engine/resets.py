"""Plans a reset: on one thread for the CPU, and shared among an env's threads for a GPU.

A scenario's `reset(e, i)` is written as if agents took turns. They can all run it at once if each
writes only its own elements, and sees the others' only through `apart`. They then repeat it, each
against the points that the agents before it drafted in the last round, until no draft changes.
Agent `k` is final after `k + 1` rounds at the latest, so the outcome is exactly that of taking
turns. Few agents get in each other's way, so a few rounds settle a team of any size.
"""

from __future__ import annotations

import ast
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from swarp._compiler.builder import ENTITY
from swarp._compiler.context import Context, View
from swarp._compiler.routine import Routine
from swarp._compiler.translate import Call, Translator
from swarp._core.fields import Field, Role, Scalar
from swarp._core.maths import report
from swarp._engine import phases, reset_phases
from swarp._engine.stage_maker import StageMaker
from swarp._engine.stages import Plan, Rounds, Stage
from swarp._physics import spacing
from swarp._physics.spacing import Discs
from swarp._physics.spawn import apart

INDEX_FROM = 64
"""The length from which `apart` finds points through an index, in a world that has a grid."""


def _query(arguments: Mapping[str, Any]) -> tuple[Discs, dict[str, Any]]:
    """The discs of a call of `apart`, and its other arguments."""
    others = dict(arguments)
    points, radii = (getattr(each, "value", each) for each in map(others.pop, ("points", "radii")))
    return Discs(points, radii), others | {"self": View()}


class _InTurn(Translator):
    """Compiles one thread's reset, in which `apart` keeps some `indexes` up to date."""

    def __init__(self, context: Context, indexes: Mapping[Discs, spacing.Index]) -> None:
        super().__init__(context)
        self.indexes = indexes

    def replace_call(self, function: Callable[..., Any], arguments: Mapping[str, Any]) -> Call:
        if function is apart:
            discs, others = _query(arguments)
            if discs in self.indexes:
                return spacing.apart_in_turn, others | {"index": self.indexes[discs]}
        return function, arguments

    def replace_store(self, field: Field, caller: Any) -> Call | None:
        indexes = tuple(index for discs, index in self.indexes.items() if field in discs.fields)
        if not indexes or caller is spacing.store_indexed:
            return None
        return spacing.store_indexed, {"self": View(), "field": field, "indexes": indexes}


class _AtOnce(Translator):
    """Compiles an agent's reset for all agents to run at once, against each other's `drafts`."""

    def __init__(self, context: Context, drafts: Mapping[Discs, spacing.Drafts]) -> None:
        super().__init__(context)
        self.drafts = drafts

    def replace_call(self, function: Callable[..., Any], arguments: Mapping[str, Any]) -> Call:
        agent = {"agent": ENTITY}
        if function is apart:
            discs, others = _query(arguments)
            return spacing.apart_at_once, others | agent | {"drafts": self.drafts[discs]}
        if function is report:
            return reset_phases.note_fault, {**arguments, **agent}
        return function, arguments


def _apart_calls(stage: Stage) -> list[Routine]:
    return [each for each in stage.routine.closure(set()) if each.function is apart]


def _queried(stage: Stage) -> list[Discs]:
    """The discs that a stage passes to `apart`."""
    return list(dict.fromkeys(_query(each.statics)[0] for each in _apart_calls(stage)))


class ResetPlanner:
    """The stages that begin the next episode of each env that is marked in `restart`."""

    def __init__(self, maker: StageMaker) -> None:
        self.maker, self.context, self.n = maker, maker.context, maker.n
        layout, stage = maker.layout, maker.stage
        self.opening = [
            *maker.elementwise(phases.clear, fields=layout.with_role(Role.STATE)),
            stage(reset_phases.begin_episode, 1),
            stage(reset_phases.begin_agent, self.n),
        ]
        if layout.world.bodies:
            self.opening.append(stage(reset_phases.begin_body, layout.world.n_bodies))
        self.env_hook = maker.stateless(stage(reset_phases.reset_env, 1), resetting=True)
        self.agent_hook = maker.stateless(stage(reset_phases.reset_agent, self.n), resetting=True)
        self.closing = maker.elementwise(reset_phases.take_start, pairs=layout.starts)
        if layout.starts:
            self.closing.insert(0, stage(reset_phases.pick_start, 1))
        setting = self.env_hook, self.agent_hook, *self.closing
        written = {name for each in setting for name in each.stores}
        for function, n_entities, arguments in reset_phases.validating(layout, written):
            self.closing.append(maker.scalar(stage(function, n_entities, **arguments)))
        self.stages = [*self.opening, self.env_hook, self.agent_hook, *self.closing]

    @property
    def stores(self) -> set[str]:
        """The fields that a reset may set."""
        return {name for stage in self.stages for name in stage.stores}

    @cached_property
    def plan(self) -> Plan:
        if self.maker.schedule.fused:
            return _where_restarting([self.in_turn(self.stages)])
        if not self.agents_are_independent():
            hooks: Plan = [self.in_turn([self.env_hook, self.agent_hook])]
        elif self.env_hook.stores:
            hooks = [self.in_turn([self.env_hook]), *self.at_once()]
        else:
            hooks = self.at_once()
        return _where_restarting([*self.opening, *hooks, *self.closing])

    def scratch(self, name: str, scalar: Scalar, *shape: int) -> Field:
        return self.context.add(Field(name, Role.SCRATCH, scalar, shape=shape))

    def index_of(self, discs: Discs) -> spacing.Index | None:
        """An index for the discs, if they are enough to need one."""
        whole = all(self.context.fields[field.name] == field for field in discs.fields)
        if not (self.maker.schedule.grid and whole and discs.points.count >= INDEX_FROM):
            return None
        stem = "_".join(["_index", *(field.name for field in discs.fields)])
        return spacing.Index(
            discs,
            head=self.scratch(f"{stem}_head", "int32", math.prod(self.maker.schedule.grid)),
            tail=self.scratch(f"{stem}_tail", "int32", discs.points.count),
            widest=self.scratch(f"{stem}_widest", "real"),
            size=self.scratch(f"{stem}_size", "int32"),
        )

    def in_turn(self, stages: Sequence[Stage]) -> Stage:
        """One stage in which an env's one thread runs all of `stages`."""
        found = {discs: self.index_of(discs) for stage in stages for discs in _queried(stage)}
        indexes = {discs: index for discs, index in found.items() if index}
        calls = [
            (stage.function, stage.n_entities, tuple(stage.statics.values())) for stage in stages
        ]
        translator = self.maker.translator
        if indexes:
            translator = _InTurn(self.context, indexes)
            calls.insert(0, (spacing.mark_stale, 1, (tuple(indexes.values()),)))
        return Stage(translator, reset_phases.in_turn, 1, {"phases": tuple(calls)}, simd=False)

    def agents_are_independent(self) -> bool:
        """Whether each agent's reset sees what the others write only through `apart`."""
        hook, queries = self.agent_hook, _apart_calls(self.agent_hook)
        through_apart = {access.origin for each in queries for access in each.accesses}
        for access in hook.accesses:
            field = access.field
            if field.name in hook.stores:
                own = access.entity == hook.routine.params[1] or access.origin in through_apart
                if not own or field != self.context.fields[field.name] or field.shape[0] != self.n:
                    return False
        # A draft could keep a loop from ever ending, and the answers from drafts are not final.
        trees = [each.tree for each in hook.routine.closure(set())] if queries else []
        return not any(isinstance(node, ast.While) for tree in trees for node in ast.walk(tree))

    def at_once(self) -> Plan:
        """The stages in which all of an env's agents reset together."""
        maker, queried = self.maker, _queried(self.agent_hook)
        stored = dict.fromkeys(a.field for a in self.agent_hook.accesses if a.store)
        contested = [f for f in stored if any(f in discs.fields for discs in queried)]
        drafted = maker.scratch_copies("_draft_", contested)
        kept = maker.scratch_copies("_kept_", list(stored) if contested else [])
        drafts = {}
        for discs in queried:
            earlier = discs.renamed(drafted)
            later = discs.renamed(kept)
            drafts[discs] = spacing.Drafts(earlier, discs, later, self.index_of(earlier))

        def indexing(*, fixed: bool) -> list[Stage]:
            indexes = [d.index for d in drafts.values() if d.index and d.fixed == fixed]
            return [
                *(maker.stage(spacing.empty_cell, i.head.count, index=i) for i in indexes),
                *(maker.stage(spacing.insert, i.tail.count, index=i) for i in indexes),
            ]

        hook = Stage(_AtOnce(self.context, drafts), reset_phases.draft_agent, self.n, {})
        report_faults = maker.stage(phases.report_faults, self.n)
        if not contested:
            return [*indexing(fixed=True), hook, report_faults]
        changed, pairs = self.scratch("_draft_changed", "bool", self.n), tuple(drafted.items())
        one_round = [
            *indexing(fixed=False),
            *maker.elementwise(phases.copy, pairs=[pair[::-1] for pair in kept.items()]),
            hook,
            maker.stage(reset_phases.publish_drafts, self.n, pairs=pairs),
        ]
        return [
            *maker.elementwise(phases.copy, pairs=list(kept.items())),
            maker.stage(reset_phases.begin_drafts, self.n, pairs=pairs),
            *indexing(fixed=True),
            Rounds(one_round, again=changed, most=self.n),
            report_faults,
        ]


def _where_restarting(plan: Sequence[Any]) -> list[Any]:
    return [
        replace(item, stages=_where_restarting(item.stages))
        if isinstance(item, Rounds)
        else replace(item, env_mask="restart")
        for item in plan
    ]
