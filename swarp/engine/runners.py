"""Launches the kernels of a build, given the addresses of its fields."""

from __future__ import annotations

import ctypes
import functools
import struct
from collections.abc import Callable, Sequence

import torch
import warp as wp

from swarp.compiler.memory import Slot
from swarp.engine import cuda, team
from swarp.engine.buffers import Batch
from swarp.engine.build import Build

MIN_WORK = 768
"""Agent-substeps that make it worth waking one more thread."""

CHUNK = 8
"""Tiles that go through all the steps of a rollout together."""

PHASE_THREADS = 256

_PAGE = 4096


class Runner:
    """The table of addresses and the scratch memory of one build, for one batch."""

    def __init__(self, build: Build, n_envs: int, device: torch.device) -> None:
        team.survive_forks()
        self.build, self.n_envs, self.device = build, n_envs, device
        self.table = build.module.names["Words"]()
        self._words = (ctypes.c_uint64 * build.memory.n_slots).from_buffer(self.table)
        self._words[Slot.LAST] = self._words[Slot.N_ENVS] = n_envs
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
        start = len(self._words) - len(strides)
        for _ in range(steps):
            self.run(plan)
            for slot, stride in enumerate(strides, start):
                self._words[slot] += stride


def runner_for(build: Build, batch: Batch, work: int) -> Runner:
    """The runner of a build's schedule. `work` is an env's size in agent-substeps."""
    if build.memory.tile:
        return FusedRunner(build, batch.n_envs, work)
    return DeviceRunner(build, batch.n_envs, batch.device)


class FusedRunner(Runner):
    """One launch on the CPU, its envs shared among `torch.get_num_threads()` threads."""

    def __init__(self, build: Build, n_envs: int, work: int) -> None:
        super().__init__(build, n_envs, torch.device("cpu"))
        if build.memory.n_slots > team.MAX_SLOTS:
            raise ValueError(f"a scenario may have {team.MAX_SLOTS // 2} fields at most")
        self._work, self._most_workers = work, max(1, min(n_envs, n_envs * work // MIN_WORK))
        self._stride = -(-build.memory.scratch_bytes * build.memory.tile // _PAGE) * _PAGE + _PAGE
        self._blocks = 0
        self._launches = {
            plan: build.module.launch(kernel, 1, "cpu", self.table)
            for plan, [(kernel, _)] in build.launches.items()
        }
        self._alone = {
            plan: functools.partial(launch.hooks.forward, ctypes.byref(launch.bounds), self._words)
            for plan, launch in self._launches.items()
        }
        self._jobs = {
            plan: team.Job(
                entry=team.address(launch.hooks.forward),
                bounds=ctypes.addressof(launch.bounds),
                table=ctypes.addressof(self._words),
                n_slots=len(self._words),
                scratch_stride=self._stride,
                steps=1,
                chunk=n_envs,
            )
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


class DeviceRunner(Runner):
    """The launches of the block or the phased schedule, on CUDA or the CPU."""

    def __init__(self, build: Build, n_envs: int, device: torch.device) -> None:
        super().__init__(build, n_envs, device)
        block, threads = build.memory.block, PHASE_THREADS
        self.allocate(build.memory.scratch_bytes * n_envs + (block.nbytes if block else 0))
        sizes = {k: n_envs * width for plan in build.launches.values() for k, width in plan}
        if block:
            threads = block.threads if device.type == "cuda" or wp.config.enable_cpu_blocks else 1
            sizes = dict.fromkeys(sizes, -(-n_envs // block.envs) * threads)
        if max(sizes.values()) >= 2**31:
            raise ValueError(f"n_envs={n_envs} needs more than 2**31 threads in one launch")
        self._launches = {
            kernel: build.module.launch(kernel, size, str(device), self.table, threads)
            for kernel, size in sizes.items()
        }

    def run(self, plan: str, stream: wp.Stream | None = None) -> None:
        stream = stream or cuda.current_stream(self.device)
        with cuda.alone(self.device):
            for kernel, _ in self.build.launches[plan]:
                self._launches[kernel].set_param_at_index(0, self.table)
                self._launches[kernel].launch(stream)
