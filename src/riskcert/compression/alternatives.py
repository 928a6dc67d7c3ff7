"""Trying declared alternatives with beta shared, so that any of them may be chosen afterwards."""

import logging
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TypeVar

from riskcert.compression.results import CertifiedResult
from riskcert.samples.workers import run_each

Setting = TypeVar("Setting")
Attempted = TypeVar("Attempted", bound=CertifiedResult)
ErrorTypes = type[Exception] | tuple[type[Exception], ...]

_log = logging.getLogger(__name__)


def try_each(
    attempt: Callable[[Setting], Attempted],
    declared: Sequence[Setting],
    *,
    passing_over: ErrorTypes = (),
    n_jobs: int | None = None,
) -> Iterator[tuple[Setting, Attempted]]:
    """Yield each setting with its result, whose certificate holds together with all the others.

    Every declared setting pays its share, also one that fails or that the caller never asks for.

    Args:
        attempt: Makes a result at full beta.
        declared: The settings, fixed before the counted samples were seen.
        passing_over: A setting that raises one of these is skipped. If all do, the last is raised.
        n_jobs: How many joblib workers make attempts.
    """
    failures = []
    made = run_each(partial(_attempt_or_error, attempt, passing_over), declared, n_jobs)
    for number, (setting, result) in enumerate(zip(declared, made, strict=True), 1):
        _log.info("tried %d of %d declared alternatives", number, len(declared))
        if isinstance(result, Exception):
            failures.append(result)
        else:
            yield setting, result._with_certificate(result.certificate.among(len(declared)))
    if len(failures) == len(declared):
        raise failures[-1]


def _attempt_or_error(
    attempt: Callable[[Setting], Attempted], passing_over: ErrorTypes, setting: Setting
) -> Attempted | Exception:
    try:
        return attempt(setting)
    except passing_over as error:
        return error
