"""Compiles plans into one Warp module for the chosen schedule, and makes its runner."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

from swarp._compiler.context import Context
from swarp._compiler.memory import Block, Memory
from swarp._compiler.module import build_module
from swarp._compiler.routine import Mode
from swarp._core.fields import Role
from swarp._engine.buffers import Batch
from swarp._engine.cpu import fused, threads, transpose
from swarp._engine.cpu.runner import FusedRunner
from swarp._engine.cuda import block_code, block_layout, blocks, phased
from swarp._engine.cuda.runners import BlockRunner, PhasedRunner
from swarp._engine.kernel_source import Build, Source
from swarp._engine.runner import Runner
from swarp._engine.stages import Plan, Rounds, Stage, stages_of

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
    if transposed:  # whole vectors of envs
        tile = -(-TRANSPOSED_TILE // (n * transpose.WIDTH)) * transpose.WIDTH
    else:
        tile = max(1, TILE // n) if context.roots["schedule"].fused else 0
    return Memory(
        context.fields.values(),
        real_size,
        len(context.numbers),
        tile=tile,
        transposed=transposed,
        block=block,
        gradients=gradients,
        overwritten=overwritten,
    )


def _block_of(context: Context, plans: Sequence[Plan], real_size: int, gradients: bool) -> Block:
    n, plain = context.roots["world"].n_agents, memory_of(context, real_size, gradients=gradients)
    header = 8 * plain.n_entries + plain.n_numbers * real_size  # the table and the live numbers
    if gradients:
        return block_layout.backward_block(n, header)
    return block_layout.forward_block(context.fields, plans, n, real_size, header)


def _loaded(context: Context, plans: Collection[Plan], stages: Sequence[Stage]) -> set[str]:
    """The fields whose values or gradients something reads. Stores to others can be dropped."""
    loaded = {name for stage in stages for name in stage.loads | {stage.entity_mask}}
    loaded |= {item.again.name for plan in plans for item in plan if isinstance(item, Rounds)}
    loaded |= {f.name for f in context.fields.values() if f.role not in (Role.OUTPUT, Role.SCRATCH)}
    loaded |= {f.name for f in context.fields.values() if f.gradient_of}
    # The adjoint of a hook's store clears its gradient, since the hook may have stored twice.
    stored = {a.field.name for s in stages if s.mode is Mode.ADJOINT for a in s.accesses if a.store}
    return loaded | stored.intersection(context.roots["scenario"].declared)


def build(
    context: Context, plans: Mapping[str, Plan], real_size: int, *, gradients: bool = False
) -> Build:
    stages = [stage for plan in plans.values() for stage in stages_of(plan)]
    routines = [stage.routine for stage in stages]  # translating them completes `context`
    kind, across = context.roots["schedule"].kind, context.roots["schedule"].across_envs
    block = _block_of(context, [*plans.values()], real_size, gradients) if kind == "block" else None
    transposed = transpose.fields_to_transpose(context.fields, stages) if across else ()
    rerun = [stage for stage in stages if gradients and stage.mode is Mode.FORWARD]
    overwritten = {name for stage in rerun for name in stage.stores}
    memory = memory_of(
        context, real_size, block, transposed, gradients=gradients, overwritten=overwritten
    )
    loaded = _loaded(context, plans.values(), stages)
    source = Source(memory, context.fields, loaded)
    schedule = {"fused": fused.fused, "block": blocks.blocked, "phased": phased.phased}[kind]
    launches = {name: schedule(plan, source) for name, plan in plans.items()}
    table_kernel = phased.table_kernel(source) if kind == "phased" else ""
    if kind == "fused":
        preambles = "", transpose.PREAMBLE if transposed else ""
    else:
        preambles = block_code.block_preambles(memory) if block else phased.preambles(memory)
    vectorised = [stage.routine for stage in stages if transposed and transpose.is_across(stage)]
    module = build_module(context, routines, str(source), memory, loaded, preambles, vectorised)
    return Build(module, memory, launches, loaded, table_kernel)


def runner_for(build: Build, batch: Batch, work: int, *, graph: bool = False) -> Runner:
    """The runner of a build's schedule. `work` is an env's size in agent-substeps."""
    threads.survive_forks()
    if build.memory.tile:
        return FusedRunner(build, batch, work)
    if build.memory.block:
        return BlockRunner(build, batch)
    return PhasedRunner(build, batch, graph=graph)
