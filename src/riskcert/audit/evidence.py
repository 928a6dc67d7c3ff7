"""Checking the recorded evidence itself, where this release would not repeat the run."""

import numpy as np

from riskcert.certificate import Certificate
from riskcert.compression import scan
from riskcert.errors import RiskcertError
from riskcert.formats.migrations import OWN_WORDS
from riskcert.samples.batches import Indices
from riskcert.samples.numbered import Pool
from riskcert.workflows.recipes.base import Recount


def find_misstatements(certificate: Certificate, recount: Recount, beta: float) -> list[str]:
    """Return how the certificate differs from any that its run, at ``beta``, could have made."""
    samples = recount.samples
    needed = max(recount.least_k, len(_support(certificate, recount)))
    faults = {
        "Its method is not one that the run uses": certificate.kind not in recount.kinds,
        "Its event is not one that riskcert certifies": certificate.event_id == OWN_WORDS,
        "Its beta is not that of the recorded run": certificate.beta != beta,
        f"The run counts {samples.unit}s": certificate.unit != samples.unit,
        f"It counts more {samples.unit}s than the run can": certificate.n > len(samples),
        f"Its support needs more {samples.unit}s than its k": certificate.k < needed,
    }
    return [fault for fault, applies in faults.items() if applies]


def find_uncounted_failures(certificate: Certificate, recount: Recount) -> list[str]:
    """Return a clause if the saved result fails on counted samples that the support omits."""
    samples = recount.samples
    failing = scan(samples, lambda _, rows: recount.score(rows), None).ids
    # Samples that the certificate does not count, such as a pilot, may fail freely.
    omitted = len(np.setdiff1d(failing, _support(certificate, recount)))
    omitted -= len(samples) - certificate.n
    if omitted <= 0:
        return []
    return [f"The saved result fails on {omitted:,} counted {samples.unit}s outside the support"]


def is_rebuilt(certificate: Certificate, recount: Recount) -> bool | None:
    """Return whether the support alone gives the saved result, or None if we cannot tell."""
    if recount.rebuilds is None or len(support := _support(certificate, recount)) == 0:
        return None
    try:
        return recount.rebuilds(Pool(recount.samples, support))
    except RiskcertError:
        return None


def _support(certificate: Certificate, recount: Recount) -> Indices:
    """Return the samples that hold the rows of the support."""
    samples = recount.samples
    ids = np.arange(samples.total)
    owners = np.repeat(ids, samples.sizes(ids))
    return np.unique(owners[np.isin(samples.rows(ids), certificate.support)])
