"""Timing functions that all benchmarks share."""

from __future__ import annotations

import math
import platform
import statistics
import time
from collections.abc import Callable

import torch

REPEATS = 5


def synchronize(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.synchronize(device)


def hardware(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    kind = f"{platform.machine()} CPU ({torch.backends.cpu.get_cpu_capability()})"
    return f"{kind}, {torch.get_num_threads()} threads"


def median_seconds(
    call: Callable[[], float | None], device: torch.device, seconds: float = 0.5
) -> float:
    """Seconds that a call takes once warm: the median of `REPEATS` runs of at least `seconds`.

    `call` may return a number of seconds to exclude. The device is synchronised only after each
    batch of calls, so that its queue stays full.
    """

    def repeat(batch: int) -> float:
        calls, excluded, start = 0, 0.0, time.perf_counter()
        while not calls or time.perf_counter() - start < seconds:
            for _ in range(batch):
                excluded += call() or 0.0
            synchronize(device)
            calls += batch
        return (time.perf_counter() - start - excluded) / calls

    batch = max(1, math.ceil(seconds / repeat(1) / 8))
    return statistics.median(repeat(batch) for _ in range(REPEATS))


def copy_bandwidth(device: torch.device) -> float:
    """Bytes read and written in a second by a copy far larger than any cache."""
    source, target = torch.zeros(2, 2**27, device=device)

    def copy() -> None:
        target.copy_(source)

    return 2 * int(source.nbytes) / median_seconds(copy, device, 0.1)
