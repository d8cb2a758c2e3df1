"""The block schedule: one launch, in which each CUDA block takes a few envs through every phase.

A block copies what its envs need into shared memory, waits at a barrier wherever the phased
schedule starts a new launch, and writes its results out in whole cache lines. On the CPU one thread
plays each block, or with `wp.config.enable_cpu_blocks` a fiber plays each of its threads.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from swarp.compiler.memory import Block, Memory, Slot, word
from swarp.engine.schedules import Source, groups, indent, statements, up_to_last_loop
from swarp.engine.stages import REPORTS, Plan, Stage, stages_of
from swarp.fields import Field, Role

THREADS = 128
"""A block's threads, unless one team needs more."""

SHARED_SCALARS = 64
"""Floats of shared memory for each thread. More would leave room for too few blocks."""

MAX_SHARED = 48 * 1024

_CUDA = """
__shared__ __align__(16) char block_bytes[{nbytes}];
#define BLOCK_MEMORY block_bytes
#define BLOCK_FIRST ((blockIdx.y * gridDim.x + blockIdx.x) * {envs}u)
#define BLOCK_BEGIN(tid)
#define BLOCK_READ __ldg
#define BLOCK_WAIT __syncthreads()
#define THREAD threadIdx.x
#define THREADS {threads}
#define UNROLL _Pragma("unroll")
"""

_CPU = """
#define BLOCK_MEMORY ((char*)({memory}))
#define BLOCK_FIRST ((unsigned){first})
#define BLOCK_BEGIN(tid) ((wp::uint64*)t)[{slot:d}] = tid / THREADS * {envs}; \\
    BLOCK_WAIT; if (THREAD == 0) __builtin_memset(BLOCK_MEMORY, -1, {nbytes}); BLOCK_WAIT;
#define BLOCK_READ *
#define BLOCK_WAIT WP_TILE_SYNC()
#define THREAD ((unsigned)WP_TILE_THREAD_IDX)
#define THREADS WP_TILE_BLOCK_DIM
#define UNROLL
"""

_COPIES = """
struct alignas(16) Chunk { int parts[4]; };

// A field on its way in. All are fetched before any is put down, so that their waits overlap.
template <typename Unit, int Units> struct Arrival {
    static constexpr int turns = (Units + THREADS - 1) / THREADS;
    Unit held[turns];
    CUDA_CALLABLE Arrival(const Unit* from, unsigned count) {
        UNROLL for (int k = 0; k < turns; ++k)
            held[k] = THREAD + k * THREADS < count ? BLOCK_READ(from + THREAD + k * THREADS) : 0;
    }
    CUDA_CALLABLE void put(char* to) {
        UNROLL for (int k = 0; k < turns; ++k)
            if (THREAD + k * THREADS < Units) ((Unit*)to)[THREAD + k * THREADS] = held[k];
    }
};

template <typename Unit, int Units>
inline CUDA_CALLABLE void depart(Unit* to, const char* from, unsigned count) {
    constexpr int bytes = Units * sizeof(Unit);
    if (bytes % 16 == 0 && count == Units && (wp::uint64)to % 16 == 0) {
        UNROLL for (int k = 0; k < bytes / 16; k += THREADS)
            if (THREAD + k < bytes / 16) ((Chunk*)to)[THREAD + k] = ((Chunk*)from)[THREAD + k];
    } else {
        _Pragma("nounroll")
        for (unsigned k = THREAD; k < count; k += THREADS) to[k] = ((const Unit*)from)[k];
    }
}
"""


def block_of(
    fields: Mapping[str, Field], stages: Sequence[Stage], n_agents: int, real_size: int, start: int
) -> Block:
    """The blocks for a team, and which fields of `stages` they keep after their `start` bytes."""
    envs = max(1, THREADS // n_agents)
    envs -= envs % 4 * (envs > 16)  # so that most fields are whole 16-byte chunks
    threads = -(-envs * n_agents // 32) * 32
    read = {name for stage in stages for name in stage.loads if not stage.where}
    kept = [
        field
        for field in (fields[name] for stage in stages for name in stage.loads | stage.stores)
        if field.name in read or (field.role is Role.OUTPUT and field.width > 2)
    ]
    kept += [fields[stage.where] for stage in stages if stage.where]
    room = min(MAX_SHARED, start + threads * SHARED_SCALARS * real_size)
    offsets, used = dict[str, int](), -(-start // 16) * 16
    for field in sorted(set(kept), key=lambda f: (f.name != "obs", f.nbytes(real_size), f.name)):
        size = -(-envs * field.nbytes(real_size) // 16) * 16
        if field.name == "final_obs":  # it leaves before a reset changes `obs`
            offsets |= {field.name: offsets["obs"]} if "obs" in offsets else {}
        elif used + size <= room and not field.ragged and field.name not in REPORTS:
            offsets[field.name], used = used, used + size
    return Block(threads, envs, offsets, max(used, 16))


def preambles(memory: Memory) -> tuple[str, str]:
    """The C++ that a module of blocks starts with, for CUDA and for the CPU."""
    assert memory.block is not None
    after_scratch = f"{word(Slot.SCRATCH)} + {memory.scratch_bytes} * {word(Slot.N_ENVS)}"
    sizes = vars(memory.block)
    cpu = _CPU.format(memory=after_scratch, first=word(Slot.FIRST), slot=Slot.FIRST, **sizes)
    return _CUDA.format(**sizes) + _COPIES, cpu + _COPIES


class _Kernel:
    """The statements of one kernel."""

    def __init__(self, source: Source) -> None:
        assert source.memory.block is not None
        self.source, self.memory, self.block = source, source.memory, source.memory.block
        self.native = source.native

    def transfer(self, name: str) -> tuple[str, str, str, str]:
        """A field's template arguments, and a block's share of it: outside, inside, length."""
        field = self.source.fields[name]
        nbytes = field.nbytes(self.memory.real_size)
        units = field.count * (field.width or 1)
        unit = {1: "char", 4: "int", 8: "long long"}[nbytes // units]
        outside = f"({unit}*){self.memory.slot(name)} + (wp::uint64)BLOCK_FIRST * {units}"
        inside = f"BLOCK_MEMORY + {self.block.offsets[name]}"
        return f"<{unit}, {units * self.block.envs}>", outside, inside, f"envs * {units}"

    def arrive(self, names: Iterable[str]) -> str:
        fetches, puts = [], []
        if count := self.memory.n_numbers:
            real = self.memory.real
            fetches = [f"Arrival<{real}, {count}> numbers(({real}*){word(Slot.NUMBERS)}, {count});"]
            puts = ["numbers.put(BLOCK_MEMORY);"]
        for k, (kind, outside, inside, length) in enumerate(map(self.transfer, names)):
            fetches.append(f"Arrival{kind} field{k}({outside}, {length});")
            puts.append(f"field{k}.put({inside});")
        return self.native("arrive", "\n".join([*fetches, *puts, "BLOCK_WAIT;"]), "envs")

    def depart(self, names: Iterable[str]) -> str:
        lines = [
            f"depart{kind}({outside}, {inside}, {length});"
            for kind, outside, inside, length in map(self.transfer, names)
        ]
        return self.native("depart", "\n".join(lines), "envs")

    def depart_final_obs(self) -> str:
        kind, outside, inside, length = self.transfer("final_obs")
        apart = f"{self.memory.slot('final_obs')} != {self.memory.slot('obs')}"
        snippet = f"if ({apart}) depart{kind}({outside}, {inside}, {length}); BLOCK_WAIT;"
        return self.native("depart", snippet, "envs")

    def phases(self, stages: Sequence[Stage], substep: int | str) -> str:
        lines = []
        for group in groups(stages):
            run = [stages[k] for k in group]
            width = max(stage.over for stage in run)
            count = f"({self.block.envs * width} + THREADS - 1) / THREADS"
            body = [f"e = first + k // {width}", f"i = k % {width}"]
            for stage in run:
                period, turn = stage.turn
                due = [f"s % {period} == {turn}"] * (period > 1)
                body.append(statements(stage, substep, width, self.source, due))
            task = self.native("task", "return turn * THREADS + THREAD;", "turn", returns="int")
            lines += [
                f"for turn in range({self.native('turns', f'return {count};', returns='int')}):",
                f"    k = {task}",
                f"    if k < envs * {width}:",
                indent(indent("\n".join(body))),
                self.native("wait", "BLOCK_WAIT;"),
            ]
            if any("final_obs" in s.stores for s in run) and "final_obs" in self.block.offsets:
                lines.append(self.depart_final_obs())
        return "\n".join(lines)


def blocked(plan: Plan, source: Source) -> list[tuple[str, int]]:
    """Define the one kernel that runs `plan`."""
    kernel, fields = _Kernel(source), source.fields
    block, stages = kernel.block, list(stages_of(plan))
    outside = block.offsets.keys() & set(source.memory.external)
    stored = outside & {name for stage in stages for name in stage.stores}
    touched = outside & {name for stage in stages for name in stage.loads} | stored
    left = f"{word(Slot.N_ENVS)} - BLOCK_FIRST"
    body = [
        "tid = wp.tid()",
        kernel.native("begin", "BLOCK_BEGIN(tid)", "tid"),
        f"first = {kernel.native('first', 'return BLOCK_FIRST;', returns='int')}",
        f"envs = min({block.envs}, {kernel.native('left', f'return {left};', returns='int')})",
        kernel.arrive(sorted(name for name in touched if fields[name].role is not Role.OUTPUT)),
    ]
    looped, rest = up_to_last_loop(plan, kernel.phases)
    body += [*looped, kernel.phases(rest, 0), kernel.depart(sorted(stored - {"final_obs"}))]
    return [(source.kernel("block", "\n".join(filter(None, body)), threads=block.threads), 0)]
