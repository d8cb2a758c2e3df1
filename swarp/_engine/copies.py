"""Copies many tensors in one launch, as a differentiable step does to save its state."""

from __future__ import annotations

import functools
import struct
from collections.abc import Sequence

import torch

from swarp._compiler.memory import Entry, word
from swarp._compiler.module import Module, building
from swarp._engine.cpu import threads
from swarp._engine.cuda import block_code
from swarp._engine.queue import Queue
from swarp._engine.table import Table

Copy = tuple[int, int, int]
"""A target's address, a source's, and the bytes to copy."""

MAX_COPIES = 128
"""In one launch, whose argument must stay within 4 KiB."""

PART = 2**15
"""Bytes of the longest copy that one block takes."""

THREADS = 256

MIN_BYTES = 2**17
"""What makes it worth waking one more of the CPU's threads."""

# After the usual entries come the count of copies and then the copies. Each is cut into the same
# number of parts, and the range from FIRST to LAST counts through every copy's first part, then
# every copy's second, and so on. A GPU has a block for each, and a CPU thread takes a range.
_COUNT = len(Entry)
_SNIPPET = f"""
const wp::uint64 count = {word(_COUNT)}, parts = {word(Entry.N_ENVS)} / count;
const wp::uint64 first = {word(Entry.FIRST)} + BLOCK_INDEX(tid);
for (wp::uint64 unit = first; unit < {word(Entry.LAST)}; unit += {word(Entry.BLOCK_ENVS)}) {{
    const int copy = {_COUNT + 1} + 3 * (unit % count);
    const wp::uint64 size = WORD(copy + 2), share = (size / parts / 16 + 1) * 16;
    const wp::uint64 start = unit / count * share;
    const wp::uint64 length = start < size ? wp::min(share, size - start) : 0;
    copy_bytes(WORD(copy), WORD(copy + 1), start, length, THREAD, THREADS);
}}
"""
_ENTRIES = _COUNT + 1 + 3 * MAX_COPIES
_SOURCE = f"""
import warp as wp

Words = wp.types.vector({_ENTRIES}, wp.uint64)

@wp.func_native({_SNIPPET!r})
def copy_parts(t: wp.uint64, tid: int): ...

@wp.kernel(grid_stride=False, launch_bounds={THREADS})
def copy_all(words: Words):
    copy_parts(wp.address_of(words), wp.tid())
"""


@functools.cache
def module() -> Module:
    return Module(_SOURCE, {}, block_code.thread_preambles(THREADS))


class Copier:
    """Queues copies on one device. No target may overlap a source or another target."""

    def __init__(self, queue: Queue) -> None:
        self._queue, self._table = queue, Table(_ENTRIES)
        self._threads = queue.block_size(THREADS)
        with building():
            self._launch = self._table.launch(module(), "copy_all", 1, queue, self._threads)
        self._job = threads.job_of(self._launch, self._table.words) if self._threads == 1 else None

    def __call__(self, copies: Sequence[Copy]) -> None:
        for start in range(0, len(copies), MAX_COPIES):
            self._run(copies[start : start + MAX_COPIES])

    def _run(self, copies: Sequence[Copy]) -> None:
        words, numbers = self._table.words, [number for copy in copies for number in copy]
        sizes = numbers[2::3]
        units = len(copies) * (max(sizes) // PART + 1)
        struct.pack_into(f"{1 + len(numbers)}Q", words, 8 * _COUNT, len(copies), *numbers)
        words[Entry.N_ENVS] = words[Entry.LAST] = units
        if job := self._job:
            words[Entry.BLOCK_ENVS], job.chunk, job.threads = 1, units, torch.get_num_threads()
            job.workers = min(job.threads, sum(sizes) // MIN_BYTES + 1)
            threads.run(job)
        else:
            words[Entry.BLOCK_ENVS] = units
            self._launch.set_dim(units * self._threads)
            self._queue.launch(self._launch)
