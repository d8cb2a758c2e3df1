"""Launches the fused schedule."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Sequence

import torch

from swarp._compiler.warp_internals import bound_entry_point
from swarp._engine.buffers import Batch
from swarp._engine.cpu import threads
from swarp._engine.kernel_source import Build
from swarp._engine.runner import Runner

MIN_WORK = 768
"""Agent-substeps that make it worth waking one more thread."""

CHUNK = 8
"""Tiles that go through all the steps of a rollout together."""

_PAGE = 4096


class FusedRunner(Runner):
    """One launch on the CPU, its envs shared among `torch.get_num_threads()` threads."""

    def __init__(self, build: Build, batch: Batch, work: int) -> None:
        super().__init__(build, batch)
        if build.memory.n_entries > threads.MAX_ENTRIES:
            raise ValueError(f"a scenario may have {threads.MAX_ENTRIES // 3} fields at most")
        n_envs = batch.n_envs
        self._work, self._most_workers = work, max(1, min(n_envs, n_envs * work // MIN_WORK))
        self._stride = -(-build.memory.scratch_bytes * build.memory.tile // _PAGE) * _PAGE + _PAGE
        self._workers_with_scratch = 0
        self._launches = {
            plan: self.table.launch(build.module, kernel, 1, self.queue)
            for plan, [(kernel, _)] in build.launches.items()
        }
        self._alone = {
            plan: bound_entry_point(launch, self._words) for plan, launch in self._launches.items()
        }
        self._jobs = {
            plan: threads.job_of(launch, self._words, chunk=n_envs, scratch_stride=self._stride)
            for plan, launch in self._launches.items()
        }

    def _make_room(self, workers: int) -> None:
        self._workers_with_scratch = max(self._workers_with_scratch, workers)
        self.allocate(self._workers_with_scratch * self._stride)

    def repeat(self, plan: str, steps: int, strides: Sequence[int]) -> None:
        """Each thread takes its envs through every step, so it is woken only once."""
        job, available = threads.Job.from_buffer_copy(self._jobs[plan]), torch.get_num_threads()
        workers = max(1, min(available, self.n_envs, steps * self.n_envs * self._work // MIN_WORK))
        if workers > self._workers_with_scratch:
            self._make_room(workers)
        moves = struct.pack(f"{8 * (len(self._words) - len(strides))}x{len(strides)}Q", *strides)
        job.workers, job.threads, job.chunk = workers, available, CHUNK * self.build.memory.tile
        job.steps, job.strides = steps, threads.address(ctypes.c_char_p(moves))
        threads.run(job)

    def run(self, plan: str) -> None:
        available = torch.get_num_threads()
        workers = min(available, self._most_workers)
        if workers > self._workers_with_scratch:
            self._make_room(workers)
        if workers == 1:
            self._alone[plan]()
        else:
            # Asking OpenMP for fewer threads than torch has would end its spare ones.
            job = self._jobs[plan]
            job.workers, job.threads = workers, available
            threads.run(job)
