"""Short cuts that change the whole process, and so are taken only where riskcert owns it."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_is_ours = False


def take_over() -> None:
    """Declare that no user's code runs in this process, as when the command line starts."""
    global _is_ours
    _is_ours = True


def is_ours() -> bool:
    """Return whether `take_over` was called."""
    return _is_ours


@contextmanager
def without_collector() -> Iterator[None]:
    """Spare the garbage collector's passes over imports, which take a quarter of a short run."""
    if not _is_ours:
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
