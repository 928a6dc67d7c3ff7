"""Progress on standard error, from what the library logs."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar

from riskcert.process import SharedChange

# Work that ends sooner than this shows no progress at all.
_SECONDS_BETWEEN_LINES = 2.0


class _Display:
    """Shows a step of one piece of work now and then."""

    def __init__(self, show: Callable[[str], None]) -> None:
        self._show = show
        self._started = self._shown = time.monotonic()

    def offer(self, record: logging.LogRecord) -> None:
        if (now := time.monotonic()) - self._shown >= _SECONDS_BETWEEN_LINES:
            self._shown = now
            self._show(f"[{now - self._started:.0f} s] {record.getMessage()}")


_display: ContextVar[_Display | None] = ContextVar("display", default=None)


class _Steps(logging.Handler):
    """Gives steps to their thread's display, and passes on what the user's logging asks for."""

    def __init__(self, passed_from: int) -> None:
        super().__init__()
        self._passed_from = passed_from

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= self._passed_from:
            logging.root.handle(record)
        elif display := _display.get():
            display.offer(record)


@contextmanager
def _listen_to_steps() -> Iterator[None]:
    logger = logging.getLogger("riskcert")
    if logger.level or logger.isEnabledFor(logging.INFO):
        yield
        return
    propagates = logger.propagate
    handler = _Steps(logger.getEffectiveLevel() if propagates else logging.CRITICAL)
    logger.propagate = False
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        if logger.getEffectiveLevel() == logging.INFO:  # Else the user has set another since.
            logger.setLevel(logging.NOTSET)
        logger.removeHandler(handler)
        logger.propagate = propagates


_listening = SharedChange(_listen_to_steps)


def _on_standard_error(text: str) -> None:
    with suppress(OSError, ValueError, AttributeError):
        sys.stderr.write(f"riskcert {text}\n")


@contextmanager
def shown_progress(show: Callable[[str], None] = _on_standard_error) -> Iterator[None]:
    """Show the library's latest step every few seconds, so that quick work stays quiet.

    Where the logger ``riskcert`` has a level of its own, or logs its steps already, that decides.
    """
    token = _display.set(_display.get() or _Display(show))
    try:
        with _listening:
            yield
    finally:
        _display.reset(token)
