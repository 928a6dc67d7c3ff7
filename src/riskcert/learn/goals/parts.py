"""One target, met apart in each subgroup or class, as one certificate."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from riskcert.certificate import Certificate, Claim, Rows, certify
from riskcert.certificate.record import WORST_PART
from riskcert.compression.shares import RowsOf
from riskcert.samples import Samples
from riskcert.samples.block import NO_INDICES, merge_sorted

# Of the settings, these say which rows a claim is about.
_SCOPE = ("class", "subgroup")


def as_part(certificate: Certificate, **scope: object) -> Certificate:
    """Return ``certificate`` without the notes and settings of the run, which the whole holds."""
    kept = {name: certificate.settings[name] for name in _SCOPE if name in certificate.settings}
    return replace(certificate, notes=(), parts=(), settings=kept | scope)


def certify_worst_part(claim: Claim, parts: Sequence[Certificate], counted: Samples) -> Certificate:
    """Return ``claim`` with the largest bound among the ``parts`` that have its event.

    It only sums those up, and spends no beta. The parts have had the last word already.
    """
    claim = replace(claim, theorem=WORST_PART, parts=parts, method=parts[0].method)
    unsupported = certify(
        claim,
        k=0,
        n=len(counted),
        support=[],
        fingerprint=counted.fingerprint,
        unit=counted.unit,
        per=counted.per,
    )
    rows_of_parts = np.concatenate([part.support for part in unsupported.summed_parts])
    support = merge_sorted(NO_INDICES, rows_of_parts)
    k = len(support)
    if counted.unit == "group":
        rows = RowsOf(counted)
        k = len(np.unique(rows.samples_of_rows[np.isin(rows.numbers, support)]))
    return replace(
        unsupported,
        k=k,
        support=Rows(support),
        assumptions=parts[0].assumptions,
        assumption_ids=parts[0].assumption_ids,
    )
