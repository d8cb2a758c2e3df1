"""Devices, streams and graphs: what differs between launching on CUDA and on the CPU."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator, Sequence

import torch
import warp as wp

from swarp._compiler.module import building, start
from swarp._core import torch_internals

LEAST_CAPABILITY = (7, 5)
"""That of a Turing card, the oldest that Warp compiles for."""


def obstacle(device: torch.device) -> str | None:
    """Why Warp cannot run on a GPU that torch sees, or None if it can."""
    if torch.version.hip:
        return "this torch is built for ROCm, and Warp runs only on NVIDIA's GPUs"
    if (capability := torch.cuda.get_device_capability(device)) < LEAST_CAPABILITY:
        name = torch.cuda.get_device_name(device)
        return (
            f"the {name} has compute capability {capability[0]}.{capability[1]}, "
            "and Warp needs 7.5 (Turing) or later"
        )
    with torch.cuda.device(device):
        start(expect_gpu=True)
    if device.index < wp.get_cuda_device_count():
        return None
    driver, toolkit = wp.get_cuda_driver_version(), wp.get_cuda_toolkit_version()
    if driver and toolkit and driver[0] < toolkit[0]:
        return (
            f"the NVIDIA driver supports CUDA {driver[0]}.{driver[1]}, and this build of Warp "
            f"needs CUDA {toolkit[0]} (the one on PyPI needs driver R580 or later)"
        )
    return "Warp finds no CUDA driver, or was built without CUDA"


class Queue:
    """Runs launches in order. This one is the CPU's, where each has finished when it returns."""

    multiprocessors = 1

    def __init__(self, device: torch.device) -> None:
        self.device = device

    def selected(self) -> contextlib.AbstractContextManager[object]:
        """A scope for any call of Warp's that concerns the device."""
        return contextlib.nullcontext()

    def is_selected(self) -> bool:
        """Whether the device is torch's current one, so that `selected` would change nothing."""
        return True

    def block_size(self, threads: int) -> int:
        """How many threads will play a block that is meant for `threads`."""
        return threads if wp.config.enable_cpu_blocks else 1

    def launch(self, launch: wp.Launch) -> None:
        with building():  # on the CPU a capture takes in every thread's launches
            launch.launch()

    def capturing(self) -> bool:
        """Whether the caller is recording a graph of their own."""
        return False

    def wait(self) -> None:
        """Return once all that is queued has run."""

    def capture(self, launches: Sequence[wp.Launch]) -> wp.Graph:
        """Record launches without running them."""
        return self._record(launches, None)

    def _record(self, launches: Sequence[wp.Launch], stream: wp.Stream | None) -> wp.Graph:
        # Relaxed: the garbage collector may free another env's graph in the middle of this.
        scope = wp.ScopedCapture(
            str(self.device), stream, force_module_load=False, capture_mode=wp.CaptureMode.RELAXED
        )
        with building(), scope as captured:
            for launch in launches:
                launch.launch(stream)
        graph: wp.Graph = captured.graph
        return graph

    def replay(self, graph: wp.Graph) -> None:
        with building():
            wp.capture_launch(graph)


class CudaQueue(Queue):
    """Torch's current stream on one GPU.

    Warp makes a GPU's context current and leaves it so, which would change torch's current device.
    Every call of Warp's is therefore made with that GPU selected through torch.
    """

    def __init__(self, device: torch.device) -> None:
        super().__init__(device)
        self.multiprocessors = torch.cuda.get_device_properties(device).multi_processor_count
        self._index = device.index
        self._current_device, self._current_stream = torch_internals.cuda_state_readers()
        self._wrapped = functools.cache(lambda handle: wp.Stream(str(device), cuda_stream=handle))

    def selected(self) -> contextlib.AbstractContextManager[object]:
        return torch.cuda.device(self.device)

    def is_selected(self) -> bool:
        return self._current_device() == self._index

    def block_size(self, threads: int) -> int:
        return threads

    def launch(self, launch: wp.Launch) -> None:
        if self.is_selected():
            launch.launch(self._wrapped(self._current_stream(self._index)))
        else:
            with self._stream() as stream:
                launch.launch(stream)

    @contextlib.contextmanager
    def _stream(self) -> Iterator[wp.Stream]:
        with self.selected():
            yield self._wrapped(self._current_stream(self._index))

    def capturing(self) -> bool:
        with self.selected():
            return torch.cuda.is_current_stream_capturing()

    def wait(self) -> None:
        if not self.capturing():
            torch.cuda.current_stream(self.device).synchronize()

    @functools.cached_property
    def _capture_stream(self) -> torch.cuda.Stream:
        return torch.cuda.Stream(self.device)

    def capture(self, launches: Sequence[wp.Launch]) -> wp.Graph:
        with self.selected():
            return self._record(launches, self._wrapped(self._capture_stream.cuda_stream))

    def replay(self, graph: wp.Graph) -> None:
        with self._stream() as stream:
            wp.capture_launch(graph, stream)


@functools.cache
def queue_of(device: torch.device) -> Queue:
    """The one queue of a device. Starts Warp if need be."""
    queue = CudaQueue(device) if device.type == "cuda" else Queue(device)
    with queue.selected():
        start(expect_gpu=device.type == "cuda" or torch.cuda.is_available())
    return queue
