"""Plans, compiled into one Warp module."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from swarp.compiler.context import Context
from swarp.compiler.link import Module, link
from swarp.compiler.memory import Block, Memory
from swarp.compiler.routine import Mode
from swarp.engine import blocks, fused, schedules, staging
from swarp.engine.stages import Plan, stages_of
from swarp.fields import Role

TILE = 256
"""Agents that the fused schedule takes through each phase together: their data stays in cache."""

STAGED_TILE = 128
"""The same for a staged tile, which holds a copy of the state."""


@dataclass(frozen=True)
class Build:
    """A module, its memory, and for each of its plans the kernels and their threads an env."""

    module: Module
    memory: Memory
    launches: dict[str, list[tuple[str, int]]]
    loaded: set[str]


def memory_of(
    context: Context,
    real_size: int,
    block: Block | None = None,
    staged: Collection[str] = (),
    *,
    gradients: bool = False,
) -> Memory:
    """The memory of every field that `context` has by now."""
    n = context.roots["world"].n_agents
    tile = -(-STAGED_TILE // (n * staging.WIDTH)) * staging.WIDTH if staged else max(1, TILE // n)
    return Memory(
        context.fields.values(),
        real_size,
        len(context.numbers),
        tile=tile * context.roots["schedule"].fused,
        staged=staged,
        block=block,
        gradients=gradients,
    )


def build(
    context: Context, plans: Mapping[str, Plan], real_size: int, *, gradients: bool = False
) -> Build:
    stages = [stage for plan in plans.values() for stage in stages_of(plan)]
    routines = [stage.routine for stage in stages]
    kind, block = context.roots["schedule"].kind, None
    if kind == "block":  # adjoints find their fields beside their gradients, in global memory
        n, start = context.roots["world"].n_agents, len(context.numbers) * real_size
        block = blocks.block_of(context.fields, [] if gradients else stages, n, real_size, start)
    across = context.roots["schedule"].across_envs
    staged = staging.staged(context.fields, stages) if across else ()
    memory = memory_of(context, real_size, block, staged, gradients=gradients)
    loaded = {name for stage in stages for name in stage.loads}
    loaded |= {stage.only for stage in stages}
    loaded |= {f.name for f in context.fields.values() if f.role not in (Role.OUTPUT, Role.SCRATCH)}
    # The adjoint of a store that may be repeated must clear its gradient, which so needs memory.
    stores = [a for s in stages if s.mode is Mode.ADJOINT for a in s.accesses if a.store]
    declared = context.roots["scenario"].declared
    loaded |= {a.field.name for a in stores if a.field.name in declared}
    source = schedules.Source(memory, context.fields, loaded)
    schedule = {"fused": fused.fused, "block": blocks.blocked, "phased": schedules.phased}[kind]
    launches = {name: schedule(plan, source) for name, plan in plans.items()}
    preambles = blocks.preambles(memory) if block else ("", staging.PREAMBLE * bool(staged))
    vectorised = [stage.routine for stage in stages if staged and staging.is_across(stage)]
    module = link(routines, str(source), memory, context.dims, loaded, preambles, vectorised)
    return Build(module, memory, launches, loaded)
