"""What the user may tell or do to a running solver: options, a time limit, and Ctrl-C."""

import logging
import math
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from numbers import Real
from threading import Event, Thread
from typing import Any, TypeVar

from riskcert.errors import SolverError, bad_argument

T = TypeVar("T")

# The solvers' own names for a time limit, which here is one for the whole run.
_TIME_LIMIT_NAMES = {"time_limit", "time_limit_secs", "TimeLimit", "limits/time"}
# The options that cannot make a solver's optimum less accurate.
_ACCURACY_KEEPING_OPTIONS = {
    *("verbose", "output_flag", "log_to_console", "log_file", "threads", "max_threads"),
    *("presolve", "presolve_enable", "max_iter", "simplex_iteration_limit", "random_seed"),
}
# How often a long solve is checked on, so that Ctrl-C ends it within the two seconds promised.
_SECONDS_TO_WAIT = 0.5

_deadline: ContextVar[float] = ContextVar("deadline", default=math.inf)
_options: ContextVar[Mapping[str, Any] | None] = ContextVar("options", default=None)
_log = logging.getLogger(__name__)


class StoppedError(SolverError):
    """A limit that the user set has ended the run."""


def checked(options: Any, time_limit: Any) -> tuple[dict[str, Any], float]:
    """Return the solver's options without any time limit, and the shortest limit given."""
    options = {} if options is None else options
    if not isinstance(options, Mapping) or not all(isinstance(name, str) for name in options):
        raise bad_argument("solver_options", "a dict of the solver's options by name", options)
    limits = [value for name, value in options.items() if name in _TIME_LIMIT_NAMES]
    limits.append(math.inf if time_limit is None else time_limit)
    for limit in limits:
        if isinstance(limit, bool) or not (isinstance(limit, Real) and float(limit) > 0):
            raise bad_argument("time_limit", "a positive number of seconds, or None", limit)
    return {name: value for name, value in options.items() if name not in _TIME_LIMIT_NAMES}, min(
        limits
    )


def keep_accuracy(options: Mapping[str, Any]) -> bool:
    """Return whether none of the ``options`` could make a solver less accurate."""
    return _ACCURACY_KEEPING_OPTIONS.issuperset(options)


@contextmanager
def limited(options: Mapping[str, Any], seconds: float) -> Iterator[None]:
    """Give every solver that is called inside these ``options``, and these ``seconds`` in all."""
    given, until = _options.set(options), _deadline.set(time.monotonic() + seconds)
    try:
        yield
    finally:
        _options.reset(given)
        _deadline.reset(until)


def user_options() -> Mapping[str, Any]:
    """Return the options that the user gave for this run."""
    return _options.get() or {}


def seconds_left() -> float:
    """Return the time that is left, and end the run if there is none."""
    if (left := _deadline.get() - time.monotonic()) <= 0:
        raise StoppedError(
            "The time limit was reached. What a run has found when the clock stops it depends on "
            "the machine, so it gets no certificate. Allow more time; with integer variables, a "
            'looser solver_options={"mip_rel_gap": 0.01} ends sooner and can be certified.'
        )
    return left


def refuse_if_stopped(status: object) -> None:
    """After a solve that gave no answer, end the run if the user's limits may be the cause."""
    seconds_left()
    if options := user_options():
        raise StoppedError(
            f"With solver_options={options}, the solver stopped short of an optimum ({status})."
        )


def run_interruptibly(work: Callable[[], T], cancel: Callable[[], object], *, long: bool) -> T:
    """Return ``work()``, and call ``cancel`` on Ctrl-C or at the time limit.

    Work that may be ``long`` runs in a thread, since Python sees no Ctrl-C in native code.
    """
    if not long:
        return work()
    done = Event()
    outcome: list[Any] = []

    def run() -> None:
        try:
            outcome.append(work())
        except BaseException as error:
            outcome.append(error)
        done.set()

    try:
        Thread(target=run, daemon=True).start()
        while not done.wait(_SECONDS_TO_WAIT):
            seconds_left()
            _log.info("the solver is at work")
    except BaseException:
        cancel()
        done.wait(_SECONDS_TO_WAIT)
        raise
    if isinstance(outcome[0], BaseException):
        raise outcome[0]
    result: T = outcome[0]
    return result
