"""The C++ by which the threads of a block wait for each other, vote, and move memory together.

On the CPU one thread plays a whole block or, with `wp.config.enable_cpu_blocks`, a fiber plays
each of its threads.
"""

from __future__ import annotations

from swarp._compiler.memory import Entry, Memory, word
from swarp._compiler.module import Preambles
from swarp._compiler.warp_internals import FIBER_BARRIER, FIBER_COUNT, FIBER_INDEX

_VOTE_BYTES = 16

_CUDA_THREADS = """
#define THREAD threadIdx.x
#define THREADS {threads}
#define BLOCK_INDEX(tid) (blockIdx.y * gridDim.x + blockIdx.x)
#define BLOCK_WAIT __syncthreads()
#define BLOCK_ANY(vote) __syncthreads_or(vote)
#define BLOCK_READ __ldg
#define UNROLL _Pragma("unroll")
"""

_CPU_THREADS = """
#define THREAD ((unsigned){index})
#define THREADS {count}
#define BLOCK_INDEX(tid) (tid / THREADS)
#define BLOCK_WAIT do {{ {barrier}; asm volatile("" ::: "memory"); }} while (0)
#define BLOCK_ANY(vote) [&](volatile int* any) {{ \\
    BLOCK_WAIT; *any = 0; BLOCK_WAIT; if (vote) *any = 1; BLOCK_WAIT; return *any; \\
}}((int*)({spare}))
#define BLOCK_READ *
#define UNROLL
"""

# A block's memory starts with a copy of the table, which is all that its code then reads.
_CUDA_MEMORY = """
__shared__ __align__(16) char block_bytes[{nbytes}];
#undef WORD
#define WORD(k) ((wp::uint64*)block_bytes)[k]
#define BLOCK_MEMORY block_bytes
#define BLOCK_FIRST (BLOCK_INDEX(0) * (unsigned)((const wp::uint64*)block_bytes)[{envs:d}])
#define BLOCK_BEGIN(tid)
"""

# A GPU's shared memory starts as garbage, so here it starts as NaNs.
_CPU_MEMORY = """
#define BLOCK_MEMORY ((char*)t)
#define BLOCK_FIRST ((unsigned)WORD({first:d}))
#define BLOCK_BEGIN(tid) ((wp::uint64*)t)[{first:d}] = BLOCK_INDEX(tid) * WORD({envs:d}); \\
    t = {spare} + {votes}; \\
    BLOCK_WAIT; if (THREAD == 0) __builtin_memset(BLOCK_MEMORY, -1, {nbytes}); BLOCK_WAIT;
"""

_TRANSFERS = """
// A field on its way in. All are fetched before any is put down, so that their waits overlap.
template <typename Unit, int Units> struct SharedLoad {
    static constexpr int turns = (Units + THREADS - 1) / THREADS;
    Unit held[turns];
    CUDA_CALLABLE SharedLoad(const Unit* from, unsigned count) {
        UNROLL for (int k = 0; k < turns; ++k)
            held[k] = THREAD + k * THREADS < count ? BLOCK_READ(from + THREAD + k * THREADS) : 0;
    }
    CUDA_CALLABLE void put(char* to) {
        UNROLL for (int k = 0; k < turns; ++k)
            if (THREAD + k * THREADS < Units) ((Unit*)to)[THREAD + k * THREADS] = held[k];
    }
};

// Neighbouring threads store neighbouring chunks, so a warp's store fills whole cache lines.
template <typename Unit, int Units>
inline CUDA_CALLABLE void store_shared(Unit* to, const char* from, unsigned count) {
    constexpr unsigned per_chunk = sizeof(Chunk) / sizeof(Unit);
    const unsigned chunks = (wp::uint64)to % sizeof(Chunk) == 0 ? count / per_chunk : 0;
    _Pragma("unroll 1") for (unsigned k = THREAD; k < chunks; k += THREADS)
        ((Chunk*)to)[k] = ((const Chunk*)from)[k];
    _Pragma("unroll 1") for (unsigned k = chunks * per_chunk + THREAD; k < count; k += THREADS)
        to[k] = ((const Unit*)from)[k];
}
"""


def spare_memory(memory: Memory) -> str:
    """C++ for the address of the `spare_bytes` that follow all envs' scratch."""
    return f"{word(Entry.SCRATCH)} + {memory.scratch_bytes} * {word(Entry.N_ENVS)}"


def spare_bytes(memory: Memory) -> int:
    """Room for what the CPU has no hardware for: a block's shared memory, and its votes."""
    return _VOTE_BYTES + (memory.block.nbytes if memory.block else 0)


def thread_preambles(threads: int, spare: str = "") -> Preambles:
    """The macros for blocks of `threads`. Votes need the address of some `spare` memory."""
    cpu = _CPU_THREADS.format(
        spare=spare, index=FIBER_INDEX, count=FIBER_COUNT, barrier=FIBER_BARRIER
    )
    return _CUDA_THREADS.format(threads=threads), cpu


def block_preambles(memory: Memory) -> Preambles:
    """The macros for blocks that keep fields in shared memory."""
    assert memory.block is not None
    spare = spare_memory(memory)
    cuda, cpu = thread_preambles(memory.block.threads, spare)
    common = {"nbytes": memory.block.nbytes, "envs": Entry.BLOCK_ENVS}
    cuda += _CUDA_MEMORY.format(**common)
    cpu += _CPU_MEMORY.format(spare=spare, votes=_VOTE_BYTES, first=Entry.FIRST, **common)
    return cuda + _TRANSFERS, cpu + _TRANSFERS
