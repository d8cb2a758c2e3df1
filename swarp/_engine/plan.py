"""The order of phases in a step and in a reset."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from swarp._compiler.translate import Translator
from swarp._core.fields import Field, Role
from swarp._engine import discrete_actions, phases, reset_phases
from swarp._engine.layout import RESULTS, Layout
from swarp._engine.resets import ResetPlanner
from swarp._engine.soft_plan import SoftPlanner
from swarp._engine.stages import REPORTS, Plan, Repeat, Stage
from swarp._physics import integration, messages
from swarp._sensors import neighbours


class Planner(SoftPlanner):
    """Builds the plans of one layout, whose groups observe `obs_dims` numbers."""

    def __init__(
        self, layout: Layout, translator: Translator, obs_dims: Sequence[int] = ()
    ) -> None:
        super().__init__(layout, translator)
        self.views = tuple(zip(layout.hooks("observe"), obs_dims, strict=False))

    @cached_property
    def summarizing(self) -> list[Stage]:
        stage = self.stateless(self.hook(phases.summarize, 1, self.summaries))
        fields = [self.layout.fields[name] for name in sorted(self.summaries)]
        return [*self.elementwise(phases.clear, fields=self.needing_zeros(fields, [stage])), stage]

    def with_searches(self, stages: Sequence[Stage]) -> list[Stage]:
        """`stages`, with a fresh grid, neighbour search or summary before each that needs one."""
        result: list[Stage] = []
        fresh: set[str] = set()

        def add(stage: Stage) -> None:
            if (stage.loads - fresh) & self.summaries:
                fresh.update(self.summaries)
                for each in self.summarizing:
                    add(each)
            needed = stage.loads - fresh
            if needed & {"neighbour", "sorted_agent"} and "sorted_agent" not in fresh:
                result.extend(self.fill_grid())
                fresh.add("sorted_agent")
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

    @cached_property
    def reset(self) -> ResetPlanner:
        return ResetPlanner(self)

    @cached_property
    def observing_now(self) -> list[Stage]:
        """The stages that observe the present state, as after a reset."""
        observe = self.hook(phases.observe, self.n, {"obs"}, views=self.views)
        return self.with_searches([self.scalar(self.stateless(observe))])

    def needing_zeros(self, info: Sequence[Field], hooks: Sequence[Stage]) -> list[Field]:
        """The info that must start at zero: all but what is unused or surely set before use."""
        result = []
        for field in info:
            uses = [(s, a) for s in hooks for a in s.accesses if a.field.name == field.name]
            if not uses:
                if field.role is Role.OUTPUT or field.summary:
                    result.append(field)
                continue
            stage, first = uses[0]
            own = first.entity == stage.routine.params[1] and field.shape == (stage.n_entities,)
            if not (first.store and first.certain and (own or not field.shape)):
                result.append(field)
        return result

    def decoding(self) -> list[Stage]:
        """The stage that turns discrete choices into actions, if there are any."""
        if "choice" not in self.context.fields:
            return []
        stage = self.split_by_role(self.discrete(discrete_actions.decode, self.n))
        return [replace(stage, fusion_group="decode")]

    def commanding(self) -> list[Stage]:
        """The stages that turn actions into commands and messages, and zero the mean forces."""
        functions = [integration.clamp_action]
        if any(model.has_control for model in self.layout.world.kinds):
            functions.append(integration.control)
        if self.layout.world.channel:
            functions.append(messages.speak)
        stages = [self.split_by_role(self.stage(function, self.n)) for function in functions]
        return [*self.clearing("contact_force", "body_contact_force"), *stages, *self.damping()]

    def clearing(self, *names: str) -> list[Stage]:
        """The stages that zero those of the solver's fields that the world has."""
        fields = [self.layout.fields[name] for name in names if name in self.layout.fields]
        return self.elementwise(
            phases.clear, fields=fields if self.layout.world.uses_solver else []
        )

    def checking_ranges(self, written: set[str]) -> list[Stage]:
        """The stages that check the parameters among the fields that a step's hooks write."""
        checks = reset_phases.range_checks(reset_phases.check_range_in_step, self.layout, written)
        return [
            replace(self.stage(function, n_entities, **arguments), discrete=True, simd=False)
            for function, n_entities, arguments in checks
        ]

    def frame(self) -> tuple[list[Stage], list[Stage], list[Stage]]:
        """One frame's stages: those before its substeps, those of a substep, and those after."""
        declared = [self.layout.fields[name] for name in self.layout.scenario.declared]
        info = [f for f in declared if f.role in (Role.OUTPUT, Role.SCRATCH) and not f.summary]
        info_names = {field.name for field in info}
        task = info_names | {field.name for field in self.layout.persistent}
        flags = {"succeeded", "ended", "timed_out", "restart"}
        paid = info_names | {"rewards", "agent_fault", "alive_after"}
        hooks = [
            self.split_by_role(self.hook(phases.update, self.n, task)),
            self.hook(phases.update_env, 1, task),
            replace(self.hook(phases.check_done, 1, flags), discrete=True),
            self.split_by_role(
                self.hook(phases.reward, self.n, paid, hooks=self.layout.hooks("reward"))
            ),
        ]
        for stage in hooks[:2]:
            for access in stage.accesses:
                if (name := access.field.name) in RESULTS:
                    raise access.origin.error(f"{name!r} is not known until after this hook")
        opening = self.elementwise(phases.clear, fields=self.needing_zeros(info, hooks))
        if any(self.context.lookup(("world", "scripted"))):
            opening.append(self.hook(phases.steer, self.layout.world.n_bodies, {"body_command"}))
        if "scripted_action" in self.layout.fields:
            scripts = self.layout.hooks("script")
            memory = {field.name for field in declared if field.role is Role.STATE}
            script = self.hook(phases.script, self.n, {"scripted_action", *memory}, hooks=scripts)
            opening.append(self.split_by_role(script))
        opening += self.commanding()
        substep = self.substep()
        closing = [*self.parting(), self.discrete(phases.count_step, 1)]
        closing += [stage for stage in hooks if stage.stores]
        closing += self.checking_ranges(hooks[0].stores | hooks[1].stores)
        # Translating the rest shows which fields are read as they were before the frame.
        loads = {name for stage in (*opening, *substep, *closing) for name in stage.loads}
        remembered = [pair for pair in self.context.remembered.items() if pair[1].name in loads]
        opening = self.with_searches([*self.elementwise(phases.copy, pairs=remembered), *opening])
        return opening, substep, closing

    def skip_frames(self, frames: int, substeps: int, parts: Sequence[list[Stage]]) -> Plan:
        """Frame skipping. An env that ends early is copied aside, and copied back at the end.

        It plays on meanwhile, so that no phase has to test for it.
        """
        opening, substep, closing = parts
        stored = {name for part in parts for stage in part for name in stage.stores}
        kept = [self.context.fields[name] for name in sorted(stored - {"rewards", *REPORTS})]
        kept = [f for f in kept if f.role is not Role.SCRATCH or f.name == "restart"]
        pairs = list(self.scratch_copies("aside_", kept).items())
        closing = [
            *closing,
            self.stage(phases.sum_frame_reward, self.n),
            self.discrete(phases.mark_stopped, 1),
            *(replace(s, env_mask="stopping") for s in self.elementwise(phases.copy, pairs=pairs)),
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
            *(replace(s, env_mask="stopped") for s in self.elementwise(phases.copy, pairs=back)),
            *self.elementwise(phases.copy, pairs=[(fields["reward_sum"], fields["rewards"])]),
        ]

    @cached_property
    def advance(self) -> Plan:
        """A whole step but for its auto-reset."""
        substeps = self.context.lookup(("world", "substeps"))
        frames = self.context.lookup(("kernel_settings", "frame_skip"))
        decode = [*self.clearing("unconverged"), *self.decoding()]
        opening, substep, closing = self.frame()
        observe = self.observing(
            self.hook(
                phases.observe_step, self.n, {"obs", "final_obs", "agent_fault"}, views=self.views
            )
        )
        report = self.scalar(self.discrete(phases.report_faults, self.n), "agent_fault")
        if frames > 1:
            closing = [*self.with_searches(closing), report]
            loop = self.skip_frames(frames, substeps, [opening, substep, closing])
            return [*decode, *loop, *self.with_searches([observe]), report]
        physics: Plan = [Repeat(range(substeps), substep)] if substeps > 1 else [*substep]
        return [*decode, *opening, *physics, *self.with_searches([*closing, observe]), report]

    @cached_property
    def forward(self) -> dict[str, Plan]:
        """The plans of `step` and `reset`."""
        after_restart = [replace(stage, env_mask="restart") for stage in self.observing_now]
        return {
            "step": [*self.advance, *self.reset.plan, *after_restart],
            "reset": [
                self.discrete(reset_phases.mark_resets, 1),
                *self.reset.plan,
                *self.observing_now,
            ],
        }
