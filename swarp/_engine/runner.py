"""Launches the kernels of a build, given the addresses of its fields."""

from __future__ import annotations

import functools
import struct
from collections.abc import Callable, Sequence

import torch

from swarp._compiler.memory import Entry
from swarp._engine.buffers import Batch
from swarp._engine.kernel_source import Build
from swarp._engine.table import Table


class Runner:
    """The table of addresses and the scratch memory of one build, for one batch."""

    def __init__(self, build: Build, batch: Batch) -> None:
        self.build, self.n_envs, self.device = build, batch.n_envs, batch.device
        self.queue, self.table = batch.queue, Table(build.memory.n_entries)
        self._words = self.table.words
        self._words[Entry.LAST] = self._words[Entry.N_ENVS] = batch.n_envs
        self._words[Entry.STEPS] = 1
        self._pack = struct.Struct(f"{build.memory.n_entries - Entry.NUMBERS}Q").pack_into

    def allocate(self, nbytes: int) -> None:
        """Make scratch. Its gradient starts at zero, and each backward run leaves it so."""
        copies = 1 + self.build.memory.gradients
        with torch.inference_mode(False):
            self._scratch = torch.zeros(copies, nbytes, dtype=torch.uint8, device=self.device)
        self._words[Entry.SCRATCH] = self._scratch[0].data_ptr()
        self._words[Entry.SCRATCH_GRAD] = self._scratch[-1].data_ptr()

    def bind(self, addresses: Sequence[int]) -> None:
        """Set the table from `Entry.NUMBERS` on."""
        self._pack(self._words, 8 * Entry.NUMBERS, *addresses)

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
