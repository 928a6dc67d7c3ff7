"""While a command works: progress on standard error, and a prompt end on Ctrl-C."""

import os
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from riskcert.cli.output import INTERRUPTED, note
from riskcert.scenario import progress

_SECONDS_TO_UNWIND = 1.2


@contextmanager
def shown_progress() -> Iterator[None]:
    """Show the library's latest step every few seconds, and let Ctrl-C stop any of them."""
    with progress.shown_progress(note), _ended_by_ctrl_c():
        yield


@contextmanager
def _ended_by_ctrl_c() -> Iterator[None]:
    """End the process if it has not stopped by itself: Python sees no signal in native code."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    heard, told = socket.socketpair()
    told.setblocking(False)
    over = threading.Event()

    def watch() -> None:
        with heard:
            while number := heard.recv(1):
                if number[0] == signal.SIGINT and not over.wait(_SECONDS_TO_UNWIND):
                    note("\nAborted!")
                    os._exit(INTERRUPTED)

    threading.Thread(target=watch, daemon=True).start()
    earlier = signal.set_wakeup_fd(told.fileno(), warn_on_full_buffer=False)
    try:
        yield
    finally:
        signal.set_wakeup_fd(earlier)
        over.set()
        told.close()
