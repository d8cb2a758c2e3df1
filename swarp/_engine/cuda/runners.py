"""Launches the block and the phased schedule."""

from __future__ import annotations

from collections.abc import Sequence

import warp as wp

from swarp._compiler.memory import Entry
from swarp._engine.buffers import Batch
from swarp._engine.cuda import block_code, phased
from swarp._engine.cuda.block_layout import envs_per_block
from swarp._engine.kernel_source import Build
from swarp._engine.runner import Runner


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
        self._words[Entry.BLOCK_ENVS] = self.envs_per_block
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
        self._words[Entry.STEPS] = steps
        try:
            self.run(plan)
        finally:
            self._words[Entry.STEPS] = 1


class PhasedRunner(Runner):
    """A launch that sends the table to the device, and then the phases or a `graph` of them."""

    def __init__(self, build: Build, batch: Batch, *, graph: bool) -> None:
        super().__init__(build, batch)
        memory, module, queue = build.memory, build.module, self.queue
        table_offset = memory.scratch_bytes * batch.n_envs + block_code.spare_bytes(memory)
        self.allocate(table_offset + -(-memory.n_entries // 2) * 16)
        address = wp.uint64(self._words[Entry.SCRATCH] + table_offset)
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
            for entry, stride in enumerate(strides, start):
                self._words[entry] += stride

    def close(self) -> None:
        self._graphs = {}
