"""Hiding what other people's code prints, logs or warns while it holds private rows.

The streams and the loggers are the whole process's. So they are wrapped in gates while any thread
is silenced, and a gate is shut only for that thread and for the threads that it starts.
"""

import io
import logging
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any, TextIO
from weakref import WeakSet

import numpy as np

from riskcert.process import SharedChange, warnings_ignored

_in_silence = ContextVar("in silence", default=False)
# A pool's thread lives on, and may be handed rows again. So it is silenced whenever any thread is.
_started_in_silence: WeakSet[threading.Thread] = WeakSet()


@contextmanager
def silenced() -> Iterator[None]:
    """Hide what this thread, and any that it starts, prints, logs or warns through Python."""
    token = _in_silence.set(True)
    try:
        with _gates, warnings_ignored(), np.errstate(all="ignore"):
            yield
    finally:
        _in_silence.reset(token)


def _is_silenced() -> bool:
    return _in_silence.get() or threading.current_thread() in _started_in_silence


def _open_sink() -> TextIO:
    """Return a stream that takes any text, so that no row's text makes printing it fail."""
    return io.TextIOWrapper(io.BytesIO(), "utf-8", "replace")


class _GatedStream:
    """Stands for a stream, and in a silenced thread for one that leads nowhere."""

    def __init__(self, stream: TextIO) -> None:
        self.__stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(_open_sink() if _is_silenced() else self.__stream, name)


@contextmanager
def _install_gates() -> Iterator[None]:
    handle, start = logging.Logger.handle, threading.Thread.start

    def handle_unless_silenced(logger: logging.Logger, record: logging.LogRecord) -> None:
        if not _is_silenced():
            handle(logger, record)

    def start_in_same_silence(thread: threading.Thread) -> None:
        if _is_silenced():
            _started_in_silence.add(thread)
        start(thread)

    with ExitStack() as undo:
        undo.enter_context(_replaced(logging.Logger, "handle", handle_unless_silenced))
        undo.enter_context(_replaced(threading.Thread, "start", start_in_same_silence))
        for name in ("stdout", "stderr"):
            if (stream := getattr(sys, name)) is not None:
                undo.enter_context(_replaced(sys, name, _GatedStream(stream)))
        yield


@contextmanager
def _replaced(owner: object, name: str, gate: object) -> Iterator[None]:
    found = getattr(owner, name)
    setattr(owner, name, gate)
    try:
        yield
    finally:
        # Another thread may have put its own in place since. A gate that it puts back is open.
        if getattr(owner, name) is gate:
            setattr(owner, name, found)


_gates = SharedChange(_install_gates)
