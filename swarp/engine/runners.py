"""Launches the kernels of a build, given the addresses of its fields."""

from __future__ import annotations

import ctypes
import functools
import struct
from collections.abc import Callable, Sequence

import torch
import warp as wp

from swarp.compiler.memory import Slot
from swarp.engine import block_code, phased, team
from swarp.engine.block_layout import envs_per_block
from swarp.engine.buffers import Batch
from swarp.engine.build import Build
from swarp.engine.table import Table

MIN_WORK = 768
"""Agent-substeps that make it worth waking one more thread."""

CHUNK = 8
"""Tiles that go through all the steps of a rollout together."""

_PAGE = 4096


class Runner:
    """The table of addresses and the scratch memory of one build, for one batch."""

    def __init__(self, build: Build, batch: Batch) -> None:
        team.survive_forks()
        self.build, self.n_envs, self.device = build, batch.n_envs, batch.device
        self.queue, self.table = batch.queue, Table(build.memory.n_slots)
        self._words = self.table.words
        self._words[Slot.LAST] = self._words[Slot.N_ENVS] = batch.n_envs
        self._words[Slot.STEPS] = 1
        self._pack = struct.Struct(f"{build.memory.n_slots - Slot.NUMBERS}Q").pack_into

    def allocate(self, nbytes: int) -> None:
        """Make scratch. Its gradient starts at zero, and each backward run leaves it so."""
        copies = 1 + self.build.memory.gradients
        with torch.inference_mode(False):
            self._scratch = torch.zeros(copies, nbytes, dtype=torch.uint8, device=self.device)
        self._words[Slot.SCRATCH] = self._scratch[0].data_ptr()
        self._words[Slot.SCRATCH_GRAD] = self._scratch[-1].data_ptr()

    def bind(self, addresses: Sequence[int]) -> None:
        """Set the table from `Slot.NUMBERS` on."""
        self._pack(self._words, 8 * Slot.NUMBERS, *addresses)

    def binder(self, count: int) -> Callable[..., None]:
        """A function that sets the table's last `count` entries to its arguments."""
        offset = 8 * (len(self._words) - count)
        return functools.partial(struct.Struct(f"{count}Q").pack_into, self._words, offset)

    def run(self, plan: str) -> None:
        """Run a plan on what is bound."""
        raise NotImplementedError

    def repeat(self, plan: str, steps: int, strides: Sequence[int]) -> None:
        """Run a plan `steps` times, moving the table's last entries on by `strides` bytes."""
        raise NotImplementedError

    def close(self) -> None:
        """Free what can be made again."""


def runner_for(build: Build, batch: Batch, work: int, *, graph: bool = False) -> Runner:
    """The runner of a build's schedule. `work` is an env's size in agent-substeps."""
    if build.memory.tile:
        return FusedRunner(build, batch, work)
    if build.memory.block:
        return BlockRunner(build, batch)
    return PhasedRunner(build, batch, graph=graph)


class FusedRunner(Runner):
    """One launch on the CPU, its envs shared among `torch.get_num_threads()` threads."""

    def __init__(self, build: Build, batch: Batch, work: int) -> None:
        super().__init__(build, batch)
        if build.memory.n_slots > team.MAX_SLOTS:
            raise ValueError(f"a scenario may have {team.MAX_SLOTS // 3} fields at most")
        n_envs = batch.n_envs
        self._work, self._most_workers = work, max(1, min(n_envs, n_envs * work // MIN_WORK))
        self._stride = -(-build.memory.scratch_bytes * build.memory.tile // _PAGE) * _PAGE + _PAGE
        self._blocks = 0
        self._launches = {
            plan: self.table.launch(build.module, kernel, 1, self.queue)
            for plan, [(kernel, _)] in build.launches.items()
        }
        self._alone = {
            plan: functools.partial(launch.hooks.forward, ctypes.byref(launch.bounds), self._words)
            for plan, launch in self._launches.items()
        }
        self._jobs = {
            plan: team.job_of(launch, self._words, chunk=n_envs, scratch_stride=self._stride)
            for plan, launch in self._launches.items()
        }

    def _make_room(self, workers: int) -> None:
        self._blocks = max(self._blocks, workers)
        self.allocate(self._blocks * self._stride)

    def repeat(self, plan: str, steps: int, strides: Sequence[int]) -> None:
        """Each thread takes its envs through every step, so it is woken only once."""
        job, threads = team.Job.from_buffer_copy(self._jobs[plan]), torch.get_num_threads()
        workers = max(1, min(threads, self.n_envs, steps * self.n_envs * self._work // MIN_WORK))
        if workers > self._blocks:
            self._make_room(workers)
        moves = struct.pack(f"{8 * (len(self._words) - len(strides))}x{len(strides)}Q", *strides)
        job.workers, job.threads, job.chunk = workers, threads, CHUNK * self.build.memory.tile
        job.steps, job.strides = steps, team.address(ctypes.c_char_p(moves))
        team.run(job)

    def run(self, plan: str) -> None:
        threads = torch.get_num_threads()
        workers = min(threads, self._most_workers)
        if workers > self._blocks:
            self._make_room(workers)
        if workers == 1:
            self._alone[plan]()
        else:
            # Asking OpenMP for a smaller team than torch's would end its spare threads.
            job = self._jobs[plan]
            job.workers, job.threads = workers, threads
            team.run(job)


def _check_threads(n_envs: int, threads: int) -> int:
    if threads >= 2**31:
        raise ValueError(f"n_envs={n_envs} needs more than 2**31 threads in one launch")
    return threads


class BlockRunner(Runner):
    """The block schedule's one launch, on CUDA or the CPU."""

    def __init__(self, build: Build, batch: Batch) -> None:
        super().__init__(build, batch)
        memory, block, n_envs = build.memory, build.memory.block, batch.n_envs
        assert block is not None
        self.allocate(memory.scratch_bytes * n_envs + block_code.spare_bytes(memory))
        self.envs_per_block = envs_per_block(block, n_envs, self.queue.multiprocessors)
        self._words[Slot.BLOCK_ENVS] = self.envs_per_block
        threads = self.queue.block_size(block.threads)
        size = _check_threads(n_envs, -(-n_envs // self.envs_per_block) * threads)
        self._launches = {
            plan: self.table.launch(build.module, kernel, size, self.queue, threads)
            for plan, [(kernel, _)] in build.launches.items()
        }

    def run(self, plan: str) -> None:
        self.queue.launch(self._launches[plan])

    def repeat(self, plan: str, steps: int, strides: Sequence[int]) -> None:
        """The kernel loops over the steps, and finds each one's rows by itself."""
        self._words[Slot.STEPS] = steps
        try:
            self.run(plan)
        finally:
            self._words[Slot.STEPS] = 1


class PhasedRunner(Runner):
    """A launch that sends the table to the device, and then the phases or a `graph` of them."""

    def __init__(self, build: Build, batch: Batch, *, graph: bool) -> None:
        super().__init__(build, batch)
        memory, module, queue = build.memory, build.module, self.queue
        table_offset = memory.scratch_bytes * batch.n_envs + block_code.spare_bytes(memory)
        self.allocate(table_offset + -(-memory.n_slots // 2) * 16)
        address = wp.uint64(self._words[Slot.SCRATCH] + table_offset)
        threads = queue.block_size(phased.THREADS)
        self._send_table = self.table.launch(module, build.table_kernel, 1, queue, threads, address)
        sizes = {
            kernel: _check_threads(batch.n_envs, batch.n_envs * (width or threads))
            for plan in build.launches.values()
            for kernel, width in plan
        }
        with queue.selected():
            launches = {
                kernel: module.launch(kernel, size, str(self.device), [address], threads)
                for kernel, size in sizes.items()
            }
        self._launches = {
            name: [launches[kernel] for kernel, _ in plan] for name, plan in build.launches.items()
        }
        self._wants_graph = graph
        self._graphs: dict[str, wp.Graph] = {}

    def run(self, plan: str) -> None:
        self.queue.launch(self._send_table)
        if self._wants_graph and not self.queue.capturing():
            if plan not in self._graphs:
                self._graphs[plan] = self.queue.capture(self._launches[plan])
            self.queue.replay(self._graphs[plan])
        else:
            for launch in self._launches[plan]:
                self.queue.launch(launch)

    def repeat(self, plan: str, steps: int, strides: Sequence[int]) -> None:
        start = len(self._words) - len(strides)
        for _ in range(steps):
            self.run(plan)
            for slot, stride in enumerate(strides, start):
                self._words[slot] += stride

    def close(self) -> None:
        self._graphs = {}
