"""The last word: no certificate is issued until the user's own definition has judged the result.

Rescaling, tracing, compiled matrices and caches only help to find a result. Here the result that
the user gets is scored on every counted sample, and the scan checks that those add up to n.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from riskcert.certificate import Certificate, Claim, Wording, certify
from riskcert.certificate.display import rows_text
from riskcert.certificate.record import SHARE_THEOREMS
from riskcert.compression.shares import RowsOf
from riskcert.compression.violators import scan
from riskcert.errors import UnsoundError
from riskcert.samples import Samples
from riskcert.samples.batches import Batch, Indices
from riskcert.samples.block import merge_sorted

# Above 0, or NaN, for each row on which the result fails, by the user's own definition.
Judge = Callable[[Batch], ArrayLike]

VOUCHED = Wording(
    "vouched-independent",
    "The user vouches that the rows are independent, however much they may look otherwise.",
)


def certify_result(
    samples: Samples,
    judge: Judge,
    support: Indices,
    claim: Claim,
    *,
    count_failures: bool = False,
) -> tuple[Certificate, Indices]:
    """Return the certificate of a result, and the counted samples on which it fails.

    Args:
        samples: The counted samples, from `admit`. For a claim per row, a method that picks gives
            those of `for_picking`; a hold-out or a `Target` gives them all.
        judge: Scores a batch against the very result that is handed over, with no short cut.
        support: The samples that the method counts.
        claim: The event, the theorem and the share of beta.
        count_failures: Add any other failure to the support, as a hold-out or a run of picks may.
            Otherwise such a failure refutes the method's count, and is refused.
    """
    if samples.admission is None:
        raise TypeError("Counted samples must come from riskcert.samples.admit.")
    if samples.have_shares and claim.theorem in ("holdout", *SHARE_THEOREMS):
        return _certify_shares(samples, judge, claim)
    failures = np.sort(scan(samples, _call_judge, judge).ids)
    if not count_failures and len(missed := np.setdiff1d(failures, support)):
        raise UnsoundError(
            f"The result fails on {samples.unit}s that the search took as met (rows, from 0: "
            f"{rows_text(samples.rows(missed).tolist())}), so it gets no certificate. Either a "
            "row is not judged in the same way every time, or rounding decides: rescale the data "
            "to be near 1, or state a tolerance."
        )
    counted = merge_sorted(failures, support)
    return issue_certificate(samples, claim, len(counted), samples.rows(counted)), failures


def _certify_shares(samples: Samples, judge: Judge, claim: Claim) -> tuple[Certificate, Indices]:
    """Return a certificate from the share of each group's rows that fail, and those groups."""
    rows = RowsOf(samples)
    failed = ~(rows.scores(_call_judge, judge) <= 0)
    theorem = "share-holdout" if claim.theorem == "holdout" else claim.theorem
    claim = replace(claim, theorem=theorem, losses=rows.losses(failed).tolist())
    failures = np.unique(rows.samples_of_rows[failed])
    return issue_certificate(samples, claim, len(failures), np.sort(rows.numbers[failed])), failures


def issue_certificate(samples: Samples, claim: Claim, k: int, support: Indices) -> Certificate:
    """Return the certificate of ``claim``, for a result that has been judged on all ``samples``."""
    if samples.admission == "vouched":
        claim = replace(claim, assumptions=(*claim.assumptions, VOUCHED))
    return certify(
        claim,
        k=k,
        n=len(samples),
        support=support,
        fingerprint=samples.fingerprint,
        unit=samples.unit,
        per=samples.per,
    )


def _call_judge(judge: Judge, batch: Batch) -> ArrayLike:
    return judge(batch)
