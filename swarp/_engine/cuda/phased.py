"""The phased schedule: a thread for each (env, entity), and a launch wherever all must wait.

Its kernels find their table in device memory, where a first small kernel puts it. A graph of them
thus holds no address but the table's, and can write into other tensors at each replay.
"""

from __future__ import annotations

from collections.abc import Sequence

from swarp._compiler.memory import Memory
from swarp._compiler.module import Preambles
from swarp._engine.cuda import block_code
from swarp._engine.cuda.blocks import BlockPhases
from swarp._engine.kernel_source import Source, fusable_runs, indent, statements
from swarp._engine.stages import Plan, Repeat, Rounds, Stage

THREADS = 256

# Saying that the table is read-only lets the compiler load each entry once.
_READ_ONLY_TABLE = """
static __device__ __forceinline__ wp::uint64 table_entry(wp::uint64 address) {
    wp::uint64 entry;
    asm("ld.global.nc.u64 %0, [%1];" : "=l"(entry) : "l"(address));
    return entry;
}
#undef WORD
#define WORD(k) table_entry(t + 8 * (k))
"""


def preambles(memory: Memory) -> Preambles:
    cuda, cpu = block_code.thread_preambles(THREADS, block_code.spare_memory(memory))
    return cuda + _READ_ONLY_TABLE, cpu


def table_kernel(source: Source) -> str:
    """Define the kernel that stores its `words` at the address `table`."""
    stores = [f"((wp::uint64*)table)[{k}] = words[{k}];" for k in range(source.memory.n_entries)]
    head = "def NAME(words: Words, table: Table)"
    store = source.define("store_table", f"@wp.func_native({' '.join(stores)!r})\n{head}: ...")
    return source.define("bind", f"@wp.kernel\n{head}:\n    {store}(words, table)")


def _kernel(source: Source, stem: str, lines: Sequence[str]) -> str:
    head = f"@wp.kernel(grid_stride=False, launch_bounds=({THREADS}, 1))\ndef NAME(_t: Table):"
    return source.define(stem, "\n".join([head, *map(indent, lines)]))


def _phases(steps: Sequence[tuple[Stage, int]], source: Source) -> list[tuple[str, int]]:
    """The launches that run each stage for its substep."""
    launches = []
    for group in fusable_runs([stage for stage, _ in steps]):
        width = max(steps[k][0].n_entities for k in group)
        env = source.native("env", f"return (unsigned)thread / {width};", "thread", returns="int")
        lines = ["thread = wp.tid()", f"e = {env}", f"i = thread - e * {width}"]
        lines += [statements(*steps[k], width, source) for k in group]
        launches.append((_kernel(source, "phase", lines), width))
    return launches


def _rounds(item: Rounds, source: Source) -> tuple[str, int]:
    """A launch cannot be repeated until a test passes, so here one block takes each env."""
    phases = BlockPhases(source, capacity=1)
    gather, wanted = phases.vote(source.fields[item.stages[0].env_mask])
    env = source.native("env", "return BLOCK_INDEX(tid);", "tid", returns="int")
    lines = ["tid = wp.tid()", f"first = {env}", "envs = 1", gather, f"if {wanted}:"]
    return _kernel(source, "rounds", [*lines, indent(phases.rounds(item))]), 0


def phased(plan: Plan, source: Source) -> list[tuple[str, int]]:
    """Define the kernels that run `plan`.

    Returns each launch's kernel and its threads an env, or 0 for a block an env.
    """
    launches: list[tuple[str, int]] = []
    if source.memory.gradients:
        [n] = source.fields["pos"].shape
        copy = source.copy_in("0", "envs", "thread", f"(wp::uint64)envs * {n}", "envs", "thread")
        lines = ["thread = wp.tid()", f"envs = {source.n_envs()}", copy]
        launches.append((_kernel(source, "copy_in", lines), n))
    pending: list[tuple[Stage, int]] = []
    for item in plan:
        if isinstance(item, Rounds):
            launches += [*_phases(pending, source), _rounds(item, source)]
            pending = []
        elif isinstance(item, Repeat):
            due = ((stage, s) for s in item.substeps for stage in item.stages)
            pending += [(stage, s) for stage, s in due if s % stage.turn[0] == stage.turn[1]]
        else:
            pending.append((item, 0))
    return [*launches, *_phases(pending, source)]
