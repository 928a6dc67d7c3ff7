"""Changes to the whole process that our work needs, made so that other threads are not harmed.

Saving a setting, changing it and putting it back goes wrong in two threads: the second saves what
the first has changed, and puts that back for good. So the process is only changed through these.
"""

import random
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from contextvars import ContextVar

import numpy as np


class SharedChange:
    """A context that the first thread to arrive enters, and the last one to leave exits."""

    def __init__(self, change: Callable[[], AbstractContextManager[object]]) -> None:
        self._change, self._undo = change, ExitStack()
        self._lock, self._users = threading.Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if self._users == 0:
                self._undo.enter_context(self._change())
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if self._users == 0:
                self._undo.close()


_ignored: ContextVar[tuple[type[Warning], ...]] = ContextVar("ignored warnings", default=())


class _MatchingIgnored(type):
    def __subclasscheck__(cls, category: type) -> bool:
        return issubclass(category, _ignored.get())


class _IgnoredInThisThread(Warning, metaclass=_MatchingIgnored):
    """The category of our filter. It matches what the thread that warns has asked to ignore."""


@contextmanager
def _filter_removed() -> Iterator[None]:
    try:
        yield
    finally:
        with suppress(ValueError):  # Another thread's `catch_warnings` may have dropped it.
            warnings.filters.remove(("ignore", None, _IgnoredInThisThread, None, 0))  # type: ignore[attr-defined]


_filter_in_use = SharedChange(_filter_removed)


@contextmanager
def warnings_ignored(category: type[Warning] = Warning) -> Iterator[None]:
    """Ignore warnings in this thread alone, which `warnings.catch_warnings` cannot."""
    token = _ignored.set((*_ignored.get(), category))
    try:
        with _filter_in_use:
            warnings.simplefilter("ignore", _IgnoredInThisThread)
            yield
    finally:
        _ignored.reset(token)


_generators_lock = threading.RLock()


@contextmanager
def global_generators_borrowed() -> Iterator[None]:
    """Have Python's, NumPy's and PyTorch's global generators, and then leave them as they were.

    All threads share those generators, so threads take turns here.
    """
    with _generators_lock, ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
        if torch := sys.modules.get("torch"):
            devices = torch.cuda.device_count() if torch.cuda.is_initialized() else 0
            stack.enter_context(torch.random.fork_rng(range(devices)))
        yield


def seed_global_generators(seed: int) -> None:
    """Seed the generators that the caller has borrowed."""
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(seed)
        if torch.cuda.is_initialized():
            torch.cuda.manual_seed_all(seed)
