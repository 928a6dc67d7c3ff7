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
from riskcert.compression.violators import scan
from riskcert.errors import UnsoundError
from riskcert.samples import Samples
from riskcert.samples.batches import Batch, Indices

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
        samples: The counted samples, from `admit`.
        judge: Scores a batch against the very result that is handed over, with no short cut.
        support: The samples that the method counts.
        claim: The event, the theorem and the share of beta.
        count_failures: Add any other failure to the support, as a hold-out or a run of picks may.
            Otherwise such a failure refutes the method's count, and is refused.
    """
    if samples.admission is None:
        raise TypeError("Counted samples must come from riskcert.samples.admit.")
    failures = np.sort(scan(samples, _call_judge, judge).ids)
    if not count_failures and len(missed := np.setdiff1d(failures, support)):
        raise UnsoundError(
            f"The result fails on {samples.unit}s that the search took as met (rows, from 0: "
            f"{rows_text(samples.rows(missed).tolist())}), so it gets no certificate. Either a "
            "row is not judged in the same way every time, or rounding decides: rescale the data "
            "to be near 1, or state a tolerance."
        )
    counted = np.union1d(support, failures).astype(np.int64)
    if samples.admission == "vouched":
        claim = replace(claim, assumptions=(*claim.assumptions, VOUCHED))
    certificate = certify(
        claim,
        k=len(counted),
        n=len(samples),
        support=samples.rows(counted),
        fingerprint=samples.fingerprint,
        unit=samples.unit,
    )
    return certificate, failures


def _call_judge(judge: Judge, batch: Batch) -> ArrayLike:
    return judge(batch)
