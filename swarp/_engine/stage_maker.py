"""Makes the stages of a plan, and checks those that run a scenario's hooks."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from swarp._compiler.translate import Translator
from swarp._core.fields import Field, Role
from swarp._engine.layout import Layout
from swarp._engine.parameters import GEOMETRY, outdates_inertia
from swarp._engine.schedule import GRID_FIELDS
from swarp._engine.stages import Stage


class StageMaker:
    def __init__(self, layout: Layout, translator: Translator) -> None:
        self.layout, self.translator, self.context = layout, translator, translator.context
        self.n = layout.world.n_agents
        self.schedule = self.context.roots["schedule"]

    def stage(self, function: Callable[..., None], n_entities: int, **statics: Any) -> Stage:
        return Stage(self.translator, function, n_entities, statics)

    def discrete(
        self, function: Callable[..., None], n_entities: int, *, simd: bool = True
    ) -> Stage:
        return replace(self.stage(function, n_entities), discrete=True, simd=simd)

    def scratch_copies(self, prefix: str, fields: Sequence[Field]) -> dict[Field, Field]:
        """For each field, a new one like it in scratch."""
        copies = (replace(field, name=prefix + field.name, role=Role.SCRATCH) for field in fields)
        return dict(zip(fields, map(self.context.add, copies), strict=True))

    def pairwise(self, function: Callable[..., None]) -> Stage:
        """A stage that tests a packet of agents against all others, each agent in a vector lane."""
        packets = -(-self.n // self.schedule.lanes)
        return self.discrete(function, packets, simd=self.schedule.across_envs)

    def scalar(self, stage: Stage, entity_mask: str = "") -> Stage:
        """The same stage, not vectorised, and only for the entities of a mask if one is given."""
        return replace(stage, simd=False, entity_mask=entity_mask)

    def split_by_role(self, stage: Stage) -> Stage:
        """A stage that branches on an agent's model or group."""
        world = self.layout.world
        cuts = {*(stop for _, stop in world.kind_runs), *itertools.chain(*world.spans)}
        return replace(stage, cuts=tuple(sorted(cuts - {0, self.n})))

    def observing(self, stage: Stage) -> Stage:
        """Vectorise an observation only in a transposed tile. Elsewhere its stores scatter."""
        return self.split_by_role(stage) if self.schedule.across_envs else self.scalar(stage)

    def elementwise(self, function: Callable[..., None], **statics: Sequence[Any]) -> list[Stage]:
        """A stage over the elements of some fields, or of the first of some pairs of fields."""
        [(name, items)] = statics.items()
        by_count = defaultdict(list)
        for item in items:
            by_count[(item[0] if isinstance(item, tuple) else item).count].append(item)
        counts = sorted(by_count.keys() - {0}, key=lambda count: count == self.n)
        return [self.stage(function, count, **{name: tuple(by_count[count])}) for count in counts]

    def hook(
        self, function: Callable[..., None], n_entities: int, may_write: set[str], **statics: Any
    ) -> Stage:
        """A stage that runs a scenario's hook, checked against what that hook may do."""
        stage = self.stage(function, n_entities, **statics)
        for access in stage.accesses:
            name = access.field.name
            if access.store and name not in may_write:
                raise access.origin.error(f"this hook may not write {name!r}")
            if access.store and name in GEOMETRY and outdates_inertia(set(stage.stores)):
                raise access.origin.error(
                    f"this hook writes {name!r} during a step, so it must also write the body's "
                    "'body_gyration'"
                )
            if n_entities > 1 and name in stage.stores and access.entity != stage.routine.params[1]:
                raise access.origin.error(
                    f"agents run this hook at once and it writes {name!r}, so each may use only "
                    f"its own [e, i] of it: read self.before.{name}, or use update_env"
                )
        return (
            replace(stage, fusion_group=function.__name__) if self.schedule.across_envs else stage
        )

    @cached_property
    def summaries(self) -> set[str]:
        return {name for name, field in self.layout.fields.items() if field.summary}

    def stateless(self, stage: Stage, *, resetting: bool = False) -> Stage:
        """Check that a hook which runs outside a step reads nothing that only a step provides."""
        provided = {"obs", "neighbour", "neighbour_sq", *GRID_FIELDS, *self.summaries}
        for access in stage.accesses:
            name = access.field.name
            if access.field.role in (Role.STATE, Role.PARAM) or access.field.ragged:
                continue
            if name not in provided:
                raise access.origin.error(
                    f"{name!r} exists only during a step, and this also runs at reset"
                )
            if resetting:
                raise access.origin.error(
                    f"{name!r} exists only during a step, or once a reset is done"
                )
        return stage
