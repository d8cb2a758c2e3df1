"""Plans, compiled into one Warp module."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from swarp.compiler.context import Context
from swarp.compiler.link import Module, link
from swarp.compiler.memory import Block, Memory
from swarp.compiler.routine import Mode
from swarp.engine import block_code, block_layout, blocks, fused, phased, schedules, staging
from swarp.engine.stages import Plan, Rounds, stages_of
from swarp.fields import Role

TILE = 256
"""Agents that the fused schedule takes through each phase together: their data stays in cache."""

STAGED_TILE = 128
"""The same for a staged tile, which holds a copy of the state."""


@dataclass(frozen=True)
class Build:
    """A module, its memory, and for each of its plans the kernels and their threads an env.

    `table_kernel` is the phased schedule's kernel that puts the table in device memory.
    """

    module: Module
    memory: Memory
    launches: dict[str, list[tuple[str, int]]]
    loaded: set[str]
    table_kernel: str = ""


def memory_of(
    context: Context,
    real_size: int,
    block: Block | None = None,
    staged: Collection[str] = (),
    *,
    gradients: bool = False,
    overwritten: Collection[str] = (),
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
        overwritten=overwritten,
    )


def build(
    context: Context, plans: Mapping[str, Plan], real_size: int, *, gradients: bool = False
) -> Build:
    stages = [stage for plan in plans.values() for stage in stages_of(plan)]
    routines = [stage.routine for stage in stages]
    kind, block = context.roots["schedule"].kind, None
    if kind == "block":
        plain, n = (
            memory_of(context, real_size, gradients=gradients),
            context.roots["world"].n_agents,
        )
        header = 8 * plain.n_slots + plain.n_numbers * real_size
        if gradients:
            block = block_layout.backward_block(n, header)
        else:
            block = block_layout.forward_block(
                context.fields, [*plans.values()], n, real_size, header
            )
    across = context.roots["schedule"].across_envs
    staged = staging.staged(context.fields, stages) if across else ()
    rerun = [stage for stage in stages if gradients and stage.mode is Mode.FORWARD]
    overwritten = {name for stage in rerun for name in stage.stores}
    memory = memory_of(
        context, real_size, block, staged, gradients=gradients, overwritten=overwritten
    )
    loaded = {name for stage in stages for name in stage.loads}
    loaded |= {stage.only for stage in stages}
    loaded |= {x.again.name for plan in plans.values() for x in plan if isinstance(x, Rounds)}
    loaded |= {f.name for f in context.fields.values() if f.role not in (Role.OUTPUT, Role.SCRATCH)}
    # The adjoint of a store that may be repeated must clear its gradient, which so needs memory.
    stores = [a for s in stages if s.mode is Mode.ADJOINT for a in s.accesses if a.store]
    declared = context.roots["scenario"].declared
    loaded |= {a.field.name for a in stores if a.field.name in declared}
    source = schedules.Source(memory, context.fields, loaded)
    schedule = {"fused": fused.fused, "block": blocks.blocked, "phased": phased.phased}[kind]
    launches = {name: schedule(plan, source) for name, plan in plans.items()}
    table_kernel = phased.table_kernel(source) if kind == "phased" else ""
    if kind == "fused":
        preambles = "", staging.PREAMBLE if staged else ""
    else:
        preambles = block_code.block_preambles(memory) if block else phased.preambles(memory)
    vectorised = [stage.routine for stage in stages if staged and staging.is_across(stage)]
    module = link(routines, str(source), memory, context.dims, loaded, preambles, vectorised)
    return Build(module, memory, launches, loaded, table_kernel)
