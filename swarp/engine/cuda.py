"""Streams and graphs: what differs between running a schedule on CUDA and on the CPU."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable

import torch
import warp as wp

from swarp.compiler.link import building


@functools.cache
def _wrapped(device: torch.device, handle: int) -> wp.Stream:
    return wp.Stream(str(device), cuda_stream=handle)


@functools.cache
def _capture_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)


def current_stream(device: torch.device) -> wp.Stream | None:
    """Torch's current stream, on which all our work is queued; None on the CPU."""
    if device.type != "cuda":
        return None
    return _wrapped(device, torch.cuda.current_stream(device).cuda_stream)


def capturing(device: torch.device) -> bool:
    """Whether the caller is recording a graph of their own."""
    return device.type == "cuda" and torch.cuda.is_current_stream_capturing()


def capture(device: torch.device, launches: Callable[[wp.Stream | None], None]) -> wp.Graph:
    """Record `launches(stream)` without running them."""
    stream = None
    if device.type == "cuda":
        stream = _wrapped(device, _capture_stream(device).cuda_stream)
    # Relaxed: the garbage collector may free another env's graph in the middle of this.
    scope = wp.ScopedCapture(
        str(device), stream, force_module_load=False, capture_mode=wp.CaptureMode.RELAXED
    )
    with building(), scope as captured:
        launches(stream)
    graph: wp.Graph = captured.graph
    return graph


def alone(device: torch.device) -> contextlib.AbstractContextManager[None]:
    """On the CPU a capture takes in every thread's launches, so they wait until it ends."""
    return building() if device.type == "cpu" else contextlib.nullcontext()


def replay(device: torch.device, graph: wp.Graph) -> None:
    """Queue a graph on torch's current stream."""
    with alone(device):
        wp.capture_launch(graph, current_stream(device))
