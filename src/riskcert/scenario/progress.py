"""Progress on standard error, from what the library logs."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

# Work that ends sooner than this shows no progress at all.
_SECONDS_BETWEEN_LINES = 2.0


class _Occasional(logging.Handler):
    """Shows a step now and then, and passes on the records that the user's logging asks for."""

    def __init__(self, show: Callable[[str], None], passed_from: int) -> None:
        super().__init__()
        self._show, self._passed_from = show, passed_from
        self._started = self._shown = time.monotonic()

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= self._passed_from:
            logging.root.handle(record)
        elif (now := time.monotonic()) - self._shown >= _SECONDS_BETWEEN_LINES:
            self._shown = now
            self._show(f"[{now - self._started:.0f} s] {record.getMessage()}")


def _on_standard_error(text: str) -> None:
    with suppress(OSError, ValueError, AttributeError):
        sys.stderr.write(f"riskcert {text}\n")


@contextmanager
def shown_progress(show: Callable[[str], None] = _on_standard_error) -> Iterator[None]:
    """Show the library's latest step every few seconds, so that quick work stays quiet.

    Where the logger ``riskcert`` has a level of its own, or logs its steps already, that decides.
    """
    logger = logging.getLogger("riskcert")
    if logger.level or logger.isEnabledFor(logging.INFO):
        yield
        return
    propagates = logger.propagate
    handler = _Occasional(show, logger.getEffectiveLevel() if propagates else logging.CRITICAL)
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    logger.propagate = False
    try:
        yield
    finally:
        logger.propagate = propagates
        logger.removeHandler(handler)
        logger.setLevel(logging.NOTSET)
