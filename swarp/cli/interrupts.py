"""Ctrl-C for commands, whose main thread may spend many seconds in a compiler or a kernel."""

from __future__ import annotations

import contextlib
import os
import signal
import socket
import threading
from collections.abc import Iterator

from rich.console import Console

EXIT_STATUS = 130
GRACE = 1.0
"""Seconds for Python to notice the signal and unwind by itself."""


@contextlib.contextmanager
def interruptible() -> Iterator[None]:
    """End the process on Ctrl-C, even in native code. Our files are replaced atomically."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    noticed, (reader, writer) = threading.Event(), socket.socketpair()

    def notice(*_: object) -> None:
        noticed.set()
        raise KeyboardInterrupt

    def watch() -> None:
        while signals := reader.recv(64):
            if signal.SIGINT in signals and not noticed.wait(GRACE):
                Console().show_cursor()
                os._exit(EXIT_STATUS)

    writer.setblocking(False)
    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    handler, wakeup = signal.signal(signal.SIGINT, notice), signal.set_wakeup_fd(writer.fileno())
    try:
        yield
    except KeyboardInterrupt:
        raise SystemExit(EXIT_STATUS) from None
    finally:
        signal.set_wakeup_fd(wakeup)
        signal.signal(signal.SIGINT, handler)
        writer.shutdown(socket.SHUT_WR)
        watcher.join()
        reader.close()
        writer.close()
