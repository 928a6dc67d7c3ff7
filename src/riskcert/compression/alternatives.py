"""Trying declared alternatives with beta shared, so that any of them may be chosen afterwards."""

import logging
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TypeVar

from riskcert.compression.results import CertifiedResult
from riskcert.samples.workers import run_each

Setting = TypeVar("Setting")
Made = TypeVar("Made", bound=CertifiedResult)
Errors = type[Exception] | tuple[type[Exception], ...]

_log = logging.getLogger(__name__)


def try_each(
    attempt: Callable[[Setting], Made],
    declared: Sequence[Setting],
    *,
    passing_over: Errors = (),
    n_jobs: int | None = None,
) -> Iterator[tuple[Setting, Made]]:
    """Yield each setting with its result, whose certificate holds together with all the others.

    Every declared setting pays its share, also one that fails or that the caller never asks for.

    Args:
        attempt: Makes a result at full beta.
        declared: The settings, fixed before the counted samples were seen.
        passing_over: The errors that only cost a setting its place, unless all end in one.
        n_jobs: How many joblib workers make attempts.
    """
    failures = []
    made = run_each(partial(_attempted, attempt, passing_over), declared, n_jobs)
    for number, (setting, result) in enumerate(zip(declared, made, strict=True), 1):
        _log.info("tried %d of %d declared alternatives", number, len(declared))
        if isinstance(result, Exception):
            failures.append(result)
        else:
            yield setting, result._with_certificate(result.certificate.among(len(declared)))
    if len(failures) == len(declared):
        raise failures[-1]


def _attempted(
    attempt: Callable[[Setting], Made], passing_over: Errors, setting: Setting
) -> Made | Exception:
    try:
        return attempt(setting)
    except passing_over as error:
        return error
