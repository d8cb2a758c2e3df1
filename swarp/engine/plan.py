"""The order of phases in a step and in a reset."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from swarp.compiler.translate import Translator
from swarp.engine import choices, phases, reset_phases
from swarp.engine.layout import RESULTS, Layout
from swarp.engine.resets import ResetPlanner
from swarp.engine.search import GRID_FIELDS
from swarp.engine.stages import REPORTS, Plan, Repeat, Stage
from swarp.fields import Field, Role
from swarp.physics import (
    bodies,
    contacts,
    dynamics,
    grid,
    joints,
    links,
    messages,
    pairs,
    solids,
    survey,
)
from swarp.sensors import neighbours


class Planner:
    """Builds the plans of one layout, whose groups observe `obs_dims` numbers."""

    def __init__(
        self, layout: Layout, translator: Translator, obs_dims: Sequence[int] = ()
    ) -> None:
        self.layout = layout
        self.views = tuple(zip(layout.hooks("observe"), obs_dims, strict=False))
        self.translator = translator
        self.context = translator.context
        self.n = layout.world.n_agents
        self.schedule = self.context.roots["schedule"]

    def stage(self, function: Callable[..., None], over: int, **statics: Any) -> Stage:
        return Stage(self.translator, function, over, statics)

    def discrete(self, function: Callable[..., None], over: int, *, simd: bool = True) -> Stage:
        return replace(self.stage(function, over), discrete=True, simd=simd)

    def pairwise(self, function: Callable[..., None]) -> Stage:
        """A search for a block of agents at a time. A small team's vectorises across envs."""
        blocks = -(-self.n // self.schedule.lanes)
        return self.discrete(function, blocks, simd=self.schedule.across_envs)

    def scalar(self, stage: Stage, only: str = "") -> Stage:
        return replace(stage, simd=False, only=only)

    def by_role(self, stage: Stage) -> Stage:
        """A stage that branches on an agent's model or group."""
        world = self.layout.world
        cuts = {*(stop for _, stop in world.kind_runs), *itertools.chain(*world.spans)}
        return replace(stage, cuts=tuple(sorted(cuts - {0, self.n})))

    def observing(self, stage: Stage) -> Stage:
        """Wide rows make a vectorised loop scatter its stores, unless the tile is staged."""
        return self.by_role(stage) if self.schedule.across_envs else self.scalar(stage)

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

    def hook(
        self, function: Callable[..., None], over: int, may_write: set[str], **statics: Any
    ) -> Stage:
        """A stage that runs a scenario's hook, checked against what that hook may do."""
        stage = self.stage(function, over, **statics)
        for access in stage.accesses:
            name = access.field.name
            if access.store and name not in may_write:
                raise access.origin.error(f"this hook may not write {name!r}")
            if over > 1 and name in stage.stores and access.entity != stage.routine.params[1]:
                raise access.origin.error(
                    f"agents run this hook at once and it writes {name!r}, so each may use only "
                    f"its own [e, i] of it: read self.before.{name}, or use update_env"
                )
        return replace(stage, apart=function.__name__) if self.schedule.across_envs else stage

    @cached_property
    def summaries(self) -> set[str]:
        return {name for name, field in self.layout.fields.items() if field.summary}

    @cached_property
    def summarizing(self) -> list[Stage]:
        stage = self.stateless(self.hook(phases.summarize, 1, self.summaries))
        fields = [self.layout.fields[name] for name in sorted(self.summaries)]
        return [*self.elementwise(phases.clear, fields=self.unwritten(fields, [stage])), stage]

    def sensing(self, stages: Sequence[Stage]) -> list[Stage]:
        """`stages`, with a fresh grid, neighbour search or summary before each that needs one."""
        result: list[Stage] = []
        fresh: set[str] = set()

        def add(stage: Stage) -> None:
            if (stage.loads - fresh) & self.summaries:
                fresh.update(self.summaries)
                for each in self.summarizing:
                    add(each)
            needed = stage.loads - fresh
            if needed & {"neighbour", "slot_agent"} and "slot_agent" not in fresh:
                result.extend(self.fill_grid())
                fresh.add("slot_agent")
            if "neighbour" in needed:
                result.append(self.pairwise(neighbours.find_neighbours))
                fresh.add("neighbour")
            result.append(stage)
            if stage.stores & {"pos", "radius", "alive"}:
                fresh.clear()
            elif (
                fresh & self.summaries
                and stage.stores & self.summarizing[-1].loads - self.summaries
            ):
                fresh.difference_update(self.summaries)

        for stage in stages:
            add(stage)
        return result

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

    @cached_property
    def reset(self) -> ResetPlanner:
        return ResetPlanner(self)

    @cached_property
    def look(self) -> list[Stage]:
        """Observe, outside the flow of a step."""
        observe = self.hook(phases.observe, self.n, {"obs"}, views=self.views)
        return self.sensing([self.scalar(self.stateless(observe))])

    def joint_solver(self) -> list[Stage]:
        linkage = self.layout.world.linkage
        n, rows = linkage.n_links, linkage.n_rows
        solve = [
            self.stage(joints.measure_row, rows),
            self.discrete(joints.solve_rows, 1),
            self.stage(joints.tighten_row, rows),
            self.stage(joints.pull_link, n),
        ]
        smooth, rough = (self.stage(joints.press_link, n, rubbing=r) for r in (False, True))
        stages = [
            self.stage(links.free_link, n),
            self.stage(joints.aim_row, rows),
            *[smooth, *solve] * (joints.ROUNDS - 1),
            rough,
            *solve,
            self.stage(links.limit_link, n),
            self.stage(links.slow_link, n),
            self.stage(joints.limit_row, rows),
            self.stage(links.move_link, n),
        ]
        return [self.scalar(stage) for stage in stages]

    def substep(self) -> list[Stage]:
        world, n = self.layout.world, self.n
        free, solving, after = [self.by_role(self.stage(dynamics.drive, self.n))], [], []
        if world.bodies:
            free[:0] = [
                self.stage(solids.pose_part, world.n_parts),
                self.stage(bodies.coast_body, world.n_bodies),
            ]
            if self.schedule.touches:
                free.append(self.discrete(solids.note_touch, world.n_parts * n))
            if not all(world.linkage.holds_body):
                solving = [
                    self.discrete(
                        bodies.survey_part, world.n_parts, simd=self.schedule.across_envs
                    ),
                    self.stage(bodies.slide_body, world.n_bodies),
                    self.scalar(self.stage(bodies.solve_body, world.n_bodies), only="body_near"),
                ]
            after = [self.stage(bodies.settle_body, world.n_bodies)]
        if world.joints:
            posing = self.scalar(self.stage(links.pose_link, world.linkage.n_links))
            free = [posing, *free, *self.joint_solver()]
        return [
            *free,
            self.stage(contacts.coast, n),
            *solving,
            *self.fill_grid(),
            self.pairwise(survey.survey),
            *([self.discrete(survey.survey_tiles, n)] if world.wall_grid else []),
            self.scalar(self.discrete(pairs.list_partners, n), only="n_partners"),
            self.scalar(self.stage(contacts.collide, n), only="n_partners"),
            self.scalar(self.stage(contacts.follow, n), only="n_partners"),
            self.stage(contacts.settle, n),
            *after,
        ]

    def unwritten(self, info: Sequence[Field], hooks: Sequence[Stage]) -> list[Field]:
        """The info that must start at zero: all but what is unused or surely set before use."""
        result = []
        for field in info:
            uses = [(s, a) for s in hooks for a in s.accesses if a.field.name == field.name]
            if not uses:
                result += [field] * (field.role is Role.OUTPUT or field.summary)
                continue
            stage, first = uses[0]
            own = first.entity == stage.routine.params[1] and field.shape == (stage.over,)
            if not (first.store and first.certain and (own or not field.shape)):
                result.append(field)
        return result

    def frame(self) -> tuple[list[Stage], list[Stage], list[Stage]]:
        """What comes before the substeps of one frame, each substep, and what comes after."""
        declared = [self.layout.fields[name] for name in self.layout.scenario.declared]
        info = [field for field in declared if field.role is not Role.STATE and not field.summary]
        info_names = {field.name for field in info}
        task = info_names | {field.name for field in self.layout.persistent}
        flags = {"succeeded", "ended", "timed_out", "restart"}
        paid = {"rewards", "flaw", "alive_after"}
        hooks = [
            self.by_role(self.hook(phases.update, self.n, task)),
            self.hook(phases.update_env, 1, task),
            replace(self.hook(phases.conclude, 1, flags), discrete=True),
            self.by_role(
                self.hook(
                    phases.reward, self.n, info_names | paid, hooks=self.layout.hooks("reward")
                )
            ),
        ]
        for stage in hooks[:2]:
            for access in stage.accesses:
                if (name := access.field.name) in RESULTS:
                    raise access.origin.error(f"{name!r} is not known until after this hook")
        steering = []
        if any(self.context.lookup(("world", "scripted"))):
            steering = [self.hook(phases.steer, self.layout.world.n_bodies, {"body_command"})]
        if "scripted_action" in self.layout.fields:
            scripts = self.layout.hooks("script")
            steering += [
                self.by_role(self.hook(phases.script, self.n, {"scripted_action"}, hooks=scripts))
            ]
        opening = [
            *self.elementwise(phases.clear, fields=self.unwritten(info, hooks)),
            *steering,
            self.by_role(self.stage(dynamics.obey, self.n)),
            *(
                [self.by_role(self.stage(messages.speak, self.n))]
                if self.layout.world.channel
                else []
            ),
        ]
        substep, closing = (
            self.substep(),
            [self.discrete(phases.tick, 1), *(s for s in hooks if s.stores)],
        )
        # Translating the rest shows which fields are read as they were before the frame.
        loads = {name for stage in (*opening, *substep, *closing) for name in stage.loads}
        remembered = [pair for pair in self.context.remembered.items() if pair[1].name in loads]
        return (
            self.sensing([*self.elementwise(phases.copy, pairs=remembered), *opening]),
            substep,
            closing,
        )

    def skipping(self, frames: int, substeps: int, parts: Sequence[list[Stage]]) -> Plan:
        """Several frames as one. An env that ends is set aside, so no phase has to skip it."""
        opening, substep, closing = parts
        stored = {name for part in parts for stage in part for name in stage.stores}
        kept = [self.context.fields[name] for name in sorted(stored - {"rewards", *REPORTS})]
        kept = [
            field for field in kept if field.role is not Role.SCRATCH or field.name == "restart"
        ]
        pairs = [
            (f, self.context.add(replace(f, name=f"aside_{f.name}", role=Role.SCRATCH)))
            for f in kept
        ]
        closing = [
            *closing,
            self.stage(phases.tally, self.n),
            self.discrete(phases.stop, 1),
            *(replace(s, where="stopping") for s in self.elementwise(phases.copy, pairs=pairs)),
        ]
        loop = [
            *(replace(stage, turn=(substeps, 0)) for stage in opening),
            *substep,
            *(replace(stage, turn=(substeps, substeps - 1)) for stage in closing),
        ]
        fields, back = self.context.fields, [pair[::-1] for pair in pairs]
        return [
            *self.elementwise(phases.clear, fields=[fields["stopped"], fields["reward_sum"]]),
            Repeat(range(frames * substeps), loop),
            *(replace(s, where="stopped") for s in self.elementwise(phases.copy, pairs=back)),
            *self.elementwise(phases.copy, pairs=[(fields["reward_sum"], fields["rewards"])]),
        ]

    @cached_property
    def advance(self) -> Plan:
        """A step, up to the seam between its ending and the reset."""
        substeps = self.context.lookup(("world", "substeps"))
        frames = self.context.lookup(("interface", "frame_skip"))
        decode = (
            [replace(self.by_role(self.discrete(choices.decode, self.n)), apart="decode")]
            if "choice" in self.context.fields
            else []
        )
        opening, substep, closing = self.frame()
        observe = self.observing(
            self.hook(phases.observe_step, self.n, {"obs", "final_obs"}, views=self.views)
        )
        audit = self.scalar(self.discrete(phases.audit, self.n), only="flaw")
        if frames > 1:
            loop = self.skipping(
                frames, substeps, [opening, substep, [*self.sensing(closing), audit]]
            )
            return [*decode, *loop, *self.sensing([observe])]
        physics: Plan = [Repeat(range(substeps), substep)] if substeps > 1 else [*substep]
        return [*decode, *opening, *physics, *self.sensing([*closing, observe]), audit]

    @cached_property
    def forward(self) -> dict[str, Plan]:
        """The plans of `step` and `reset`."""
        after_restart = [replace(stage, where="restart") for stage in self.look]
        return {
            "step": [*self.advance, *self.reset.plan, *after_restart],
            "reset": [self.discrete(reset_phases.mark_resets, 1), *self.reset.plan, *self.look],
        }
