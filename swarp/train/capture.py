"""Captures a function that works on fixed tensors as a CUDA graph, and replays it."""

from __future__ import annotations

from collections.abc import Callable

import torch

from swarp._compiler.module import collector_paused

WARM_UP = 2
"""Eager calls before the capture, in which libraries create their handles and Adam its state."""


class Captured:
    """Each call runs `work` once: as a graph if on CUDA and `wanted`, and otherwise eagerly."""

    def __init__(self, work: Callable[[], None], device: torch.device, wanted: bool = True) -> None:
        self._work, self._calls = work, 0
        self._stream = torch.cuda.Stream(device) if wanted and device.type == "cuda" else None
        self.graph: torch.cuda.CUDAGraph | None = None

    def __call__(self) -> None:
        if self._stream is None:
            return self._work()
        if self._calls < WARM_UP:
            self._calls += 1
            self._stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self._stream):
                self._work()
            return torch.cuda.current_stream().wait_stream(self._stream)
        if self.graph is None:
            graph = torch.cuda.CUDAGraph()
            mode = "thread_local"  # NCCL's watchdog thread polls its events during the capture
            capture = torch.cuda.graph(graph, stream=self._stream, capture_error_mode=mode)
            with collector_paused(), capture:  # freeing an earlier run's graph would break this one
                self._work()
            self.graph = graph
        return self.graph.replay()
