"""Launches, streams and graphs: what differs between a schedule on CUDA and on the CPU."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable
from typing import Any

import torch
import warp as wp
from warp._src import context

from swarp.compiler.link import building


@functools.cache
def _wrapped(device: torch.device, handle: int) -> wp.Stream:
    return wp.Stream(str(device), cuda_stream=handle)


@functools.cache
def _capture_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)


def stream_finder(device: torch.device) -> Callable[[], int]:
    """A function that gives the handle of torch's current stream, where all our work goes."""
    if device.type != "cuda":
        return int
    return functools.partial(torch._C._cuda_getCurrentRawStream, device.index)


def launcher(launch: Any, table: Any) -> Callable[[int], None]:
    """A function that queues a `wp.Launch` on a stream, with what `table` holds at that moment."""
    if launch.device.is_cpu:

        def run(stream: int) -> None:
            with building():  # a capture takes in every thread's launches
                launch.set_param_at_index(0, table)
                launch.launch()

        return run
    # `Launch.launch` would copy the table and look up the stream, which is most of a small step.
    runtime: Any = context.runtime
    launch.params_addr[1] = ctypes.addressof(table)
    queue = functools.partial(
        runtime.core.wp_cuda_launch_kernel,
        *(launch.device.context, launch.hooks.forward, launch.bounds.size, 0, launch.block_dim),
        *(0, 1, launch.hooks.forward_smem_bytes, launch.params_addr),
    )

    def run_on_cuda(stream: int) -> None:
        if queue(stream, None):
            error = runtime.get_error_string()
            raise RuntimeError(f"cannot launch {launch.kernel.key} on {launch.device}: {error}")

    return run_on_cuda


def capturing(device: torch.device) -> bool:
    """Whether the caller is recording a graph of their own."""
    return device.type == "cuda" and torch.cuda.is_current_stream_capturing()


def capture(device: torch.device, launches: Callable[[int], None]) -> wp.Graph:
    """Record `launches(stream)` without running them."""
    stream = None
    if device.type == "cuda":
        stream = _wrapped(device, _capture_stream(device).cuda_stream)
    # Relaxed: the garbage collector may free another env's graph in the middle of this.
    scope = wp.ScopedCapture(
        str(device), stream, force_module_load=False, capture_mode=wp.CaptureMode.RELAXED
    )
    with building(), scope as captured:
        launches(stream.cuda_stream if stream else 0)
    graph: wp.Graph = captured.graph
    return graph


def replay(device: torch.device, graph: wp.Graph) -> None:
    """Queue a graph on torch's current stream."""
    if device.type == "cuda":
        wp.capture_launch(graph, _wrapped(device, stream_finder(device)()))
        return
    with building():
        wp.capture_launch(graph)
