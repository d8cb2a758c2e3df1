"""Compiles plans into one Warp module for the chosen schedule, and makes its runner."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from swarp._compiler.context import Context
from swarp._compiler.memory import Block, Memory
from swarp._compiler.module import build_module
from swarp._compiler.routine import Mode
from swarp._core.fields import Role
from swarp._engine import kernel_source
from swarp._engine.buffers import Batch
from swarp._engine.cpu import fused, threads, transpose
from swarp._engine.cpu.runner import FusedRunner
from swarp._engine.cuda import block_code, block_layout, blocks, phased
from swarp._engine.cuda.runners import BlockRunner, PhasedRunner
from swarp._engine.kernel_source import Build
from swarp._engine.runner import Runner
from swarp._engine.stages import Plan, Rounds, stages_of

TILE = 256
"""Agents that the fused schedule takes through each phase together: their data stays in cache."""

TRANSPOSED_TILE = 128
"""The same for a transposed tile, which holds a copy of the state."""


def memory_of(
    context: Context,
    real_size: int,
    block: Block | None = None,
    transposed: Collection[str] = (),
    *,
    gradients: bool = False,
    overwritten: Collection[str] = (),
) -> Memory:
    """The memory of every field that `context` has by now."""
    n = context.roots["world"].n_agents
    tile = (
        -(-TRANSPOSED_TILE // (n * transpose.WIDTH)) * transpose.WIDTH
        if transposed
        else max(1, TILE // n)
    )
    return Memory(
        context.fields.values(),
        real_size,
        len(context.numbers),
        tile=tile * context.roots["schedule"].fused,
        transposed=transposed,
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
        header = 8 * plain.n_entries + plain.n_numbers * real_size
        if gradients:
            block = block_layout.backward_block(n, header)
        else:
            block = block_layout.forward_block(
                context.fields, [*plans.values()], n, real_size, header
            )
    across = context.roots["schedule"].across_envs
    transposed = transpose.fields_to_transpose(context.fields, stages) if across else ()
    rerun = [stage for stage in stages if gradients and stage.mode is Mode.FORWARD]
    overwritten = {name for stage in rerun for name in stage.stores}
    memory = memory_of(
        context, real_size, block, transposed, gradients=gradients, overwritten=overwritten
    )
    loaded = {name for stage in stages for name in stage.loads}
    loaded |= {stage.entity_mask for stage in stages}
    loaded |= {x.again.name for plan in plans.values() for x in plan if isinstance(x, Rounds)}
    loaded |= {f.name for f in context.fields.values() if f.role not in (Role.OUTPUT, Role.SCRATCH)}
    # The adjoint of a store that may be repeated must clear its gradient, which so needs memory.
    stores = [a for s in stages if s.mode is Mode.ADJOINT for a in s.accesses if a.store]
    declared = context.roots["scenario"].declared
    loaded |= {a.field.name for a in stores if a.field.name in declared}
    source = kernel_source.Source(memory, context.fields, loaded)
    schedule = {"fused": fused.fused, "block": blocks.blocked, "phased": phased.phased}[kind]
    launches = {name: schedule(plan, source) for name, plan in plans.items()}
    table_kernel = phased.table_kernel(source) if kind == "phased" else ""
    if kind == "fused":
        preambles = "", transpose.PREAMBLE if transposed else ""
    else:
        preambles = block_code.block_preambles(memory) if block else phased.preambles(memory)
    vectorised = [stage.routine for stage in stages if transposed and transpose.is_across(stage)]
    optimise = context.lookup(("kernel_settings", "optimise"))
    module = build_module(
        routines,
        str(source),
        memory,
        context.dims,
        loaded,
        preambles,
        vectorised,
        optimise=optimise,
    )
    return Build(module, memory, launches, loaded, table_kernel)


def runner_for(build: Build, batch: Batch, work: int, *, graph: bool = False) -> Runner:
    """The runner of a build's schedule. `work` is an env's size in agent-substeps."""
    threads.survive_forks()
    if build.memory.tile:
        return FusedRunner(build, batch, work)
    if build.memory.block:
        return BlockRunner(build, batch)
    return PhasedRunner(build, batch, graph=graph)
