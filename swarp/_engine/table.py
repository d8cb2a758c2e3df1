"""The table of addresses that is a kernel's argument, as the host holds it."""

from __future__ import annotations

import ctypes
import functools
from typing import Any

import warp as wp

from swarp._compiler.module import Module
from swarp._engine.queue import Queue


@functools.cache
def _structure(n_entries: int) -> Any:
    return type(
        "Words", (ctypes.Structure,), {"_fields_": [("words", ctypes.c_uint64 * n_entries)]}
    )


class Table:
    """Launches read `words` in place as they are queued, so it may change between any two."""

    def __init__(self, n_entries: int) -> None:
        self._argument = _structure(n_entries)()
        self.words = self._argument.words

    def launch(
        self, module: Module, kernel: str, size: int, queue: Queue, threads: int = 1, *more: Any
    ) -> wp.Launch:
        """A launch of `size` threads in blocks of `threads`, given this table and `more`."""
        arguments = [module.names["Words"](), *more]
        with queue.selected():
            launch = module.launch(kernel, size, str(queue.device), arguments, threads)
        launch.set_param_at_index_from_ctype(0, self._argument)
        return launch
