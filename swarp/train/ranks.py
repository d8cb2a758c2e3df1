"""The processes of a run: one, or those that torchrun started."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from swarp.settings import Settings

T = TypeVar("T")


class Ranks:
    """This process's rank, and the collective operations between the ranks."""

    def __init__(self, device: torch.device) -> None:
        self.device, self.distributed = device, dist.is_available() and dist.is_initialized()
        self.rank = dist.get_rank() if self.distributed else 0
        self.count = dist.get_world_size() if self.distributed else 1

    def shard(self, total: int) -> range:
        """This rank's share of `range(total)`."""
        return range(total * self.rank // self.count, total * (self.rank + 1) // self.count)

    def average(self, *tensors: Tensor) -> None:
        """Replace each tensor with its mean over the ranks."""
        if self.distributed:
            for tensor in tensors:
                dist.all_reduce(tensor)
                tensor /= self.count

    def gather(self, value: T) -> list[T]:
        """Every rank's `value`."""
        values = [value] * self.count
        if self.distributed:
            dist.all_gather_object(values, value)
        return values

    def on_first(self, work: Callable[[], T]) -> T:
        """Run `work` on the first rank only. Every rank returns its result, or raises its error."""
        if not self.distributed:
            return work()
        outcome: list[Any] = [None, None]
        if self.rank == 0:
            try:
                outcome[0] = work()
            except Exception as error:
                outcome[1] = error
        dist.broadcast_object_list(outcome)
        if outcome[1] is not None:
            raise outcome[1]
        result: T = outcome[0]
        return result


@contextlib.contextmanager
def ranks_on(device: str | None) -> Iterator[Ranks]:
    """Join torchrun's other processes, if there are any, each on its own GPU."""
    chosen = Settings(device=device).torch_device
    launched = "LOCAL_RANK" in os.environ and not dist.is_initialized()
    with contextlib.ExitStack() as stack:
        if chosen.type == "cuda":
            if launched and device in (None, "cuda"):
                chosen = Settings(device=f"cuda:{os.environ['LOCAL_RANK']}").torch_device
            stack.enter_context(torch.cuda.device(chosen))
        if launched:
            dist.init_process_group("cpu:gloo,cuda:nccl" if chosen.type == "cuda" else "gloo")
            stack.callback(dist.destroy_process_group)
        yield Ranks(chosen)
