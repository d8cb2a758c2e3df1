"""The plans that compute gradients.

Each reruns its forward phases, logging what they overwrite. It then goes through them backwards,
undoing each and running its adjoint, so memory is needed for one step only.
"""

from __future__ import annotations

from dataclasses import replace

from swarp._compiler.routine import Mode
from swarp._core.fields import Field, Role
from swarp._engine import phases, reset_phases
from swarp._engine.plan import Planner
from swarp._engine.stages import Plan, Repeat, Stage, stages_of


def _logs(planner: Planner, names: set[str], substeps: int) -> list[tuple[Field, Field]]:
    """Each field, with new scratch to log it in."""
    context, result = planner.context, []
    for name in sorted(names):
        field = context.fields[name]
        label, shape = f"log{len(context.fields)}_{name}", (substeps, field.count)
        result.append(
            (field, context.add(replace(field, name=label, role=Role.SCRATCH, shape=shape)))
        )
    return result


def _adjoint(stage: Stage) -> list[Stage]:
    """A stage's adjoint. It may load more fields, since it recomputes what the stage caches."""
    if stage.discrete:
        return []
    if stage.reverse:
        return [replace(each, turn=stage.turn) for each in stage.reverse()]
    return [replace(stage, mode=Mode.ADJOINT)]


def _adjoint_loads(stage: Stage) -> set[str]:
    """The fields whose values a stage's adjoint needs. It fills a workspace anew."""
    accesses = (access for each in _adjoint(stage) for access in each.accesses)
    return {a.field.name for a in accesses if not (a.store or a.field.workspace)}


def backward(planner: Planner, name: str) -> Plan:
    """The gradient of "step", from the state before it, or of "reset", from the state after."""
    marking = planner.discrete(reset_phases.mark_resets, 1)
    plan = planner.advance if name == "step" else [marking, *planner.observing_now]
    # The forward pass has reported its faults, so nothing is rerun for those.
    plan = [item for item in plan if getattr(item, "function", None) is not phases.report_faults]
    redo: Plan = []
    reverse: Plan = []
    read: set[str] = set()
    for place, item in enumerate(plan):
        stages = list(stages_of([item]))
        substeps = item.substeps if isinstance(item, Repeat) else range(1)
        read |= {name for stage in stages for name in _adjoint_loads(stage)}
        later = {
            name
            for stage in stages_of(plan[place if isinstance(item, Repeat) else place + 1 :])
            for name in stage.loads | _adjoint_loads(stage)
        }
        later.add("restart")  # it says where gradients are cut
        later.discard("agent_fault")
        forwards: list[Stage] = []
        backwards: list[Stage] = []
        for stage in stages:
            rerun = bool(stage.stores & later)
            logs = _logs(planner, stage.stores & read, len(substeps)) if rerun else []
            save, undo = (
                [replace(each, turn=stage.turn) for each in planner.elementwise(phase, pairs=logs)]
                for phase in (phases.save, phases.undo)
            )
            forwards += [*save, stage] if rerun else []
            backwards[:0] = [*undo, *_adjoint(stage)]
        redo.append(Repeat(substeps, forwards))
        reverse.insert(0, Repeat(substeps[::-1], backwards))
    drawn = [
        f
        for f in planner.layout.persistent
        if f.name in planner.reset.stores and f.scalar == "real"
    ]
    wipes = planner.elementwise(phases.clear, fields=drawn)
    cut = [replace(wipe, mode=Mode.ADJOINT, env_mask="restart") for wipe in wipes]
    return [*redo, *cut, *reverse] if name == "step" else [*redo, *reverse, *cut]
