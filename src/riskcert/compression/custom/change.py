"""The probability of change of a user's own compression: measured, and certified."""

from collections.abc import Iterable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from riskcert import bounds
from riskcert.certificate import Claim, Estimate, Wording
from riskcert.compression.custom.counterexamples import TRIES, search
from riskcert.compression.custom.multisets import BoundCompression, Compress, RowList
from riskcert.compression.last_word import certify_result
from riskcert.compression.results import ValidatingCertificate
from riskcert.errors import UnsoundError, bad_argument
from riskcert.samples import admit, batches
from riskcert.samples.batches import Batch
from riskcert.samples.splits import Seed

_EVENT = Wording("changes-compression", "a new sample changes the compression")
_PREFERENCE = Wording(
    "preference",
    "The user's assumption: the compression {quality}does not depend on row order. {found} That is "
    "no proof.",
)
_FIXED = Wording("fixed-compression", "The compression was fixed before these samples were seen.")


def change_probability(
    compress: Compress, samples: Batch, fresh: Batch, *, beta: float = 0.01
) -> Estimate:
    """Estimate how likely a new sample, added to the compression of ``samples``, is to change it.

    Args:
        compress: Maps a batch of samples to the row numbers that it keeps.
        samples: The data that is compressed.
        fresh: Independent samples from the same distribution, in the same kind of container.
        beta: The probability that the interval misses.
    """
    bounds.check_beta(beta)
    samples, fresh = batches.map_leaves(batches.from_arrow, (samples, fresh))
    n, tries = batches.count(samples), batches.count(fresh)
    bounds.check_count("the number of fresh samples", tries, least=1)
    kept = np.array(BoundCompression(compress, samples).kept(range(n)), np.int64)
    changes = _mark_changing(compress, batches.take(samples, kept), fresh)
    return Estimate.of(_EVENT, int(changes.sum()), tries, beta)


def certify_compression(
    compress: Compress,
    samples: Batch,
    *,
    beta: float = 0.01,
    preferent: bool = True,
    expected_k: int | None = None,
    tries: int = TRIES,
    independent: bool = False,
    rng: Seed = 0,
) -> ValidatingCertificate:
    """Bound the probability that a new sample changes the compression of ``samples``.

    Args:
        compress: Maps a batch of samples to the row numbers that it keeps.
        samples: Independent samples, which had no part in the making of ``compress``.
        beta: The probability that the certificate is wrong.
        preferent: True assumes preference, unless a search refutes it. False takes the looser bound
            for any compression, which needs each dropped sample to leave the kept ones unchanged.
        expected_k: A guess of the compression's size, made before seeing ``samples``.
        tries: The effort of the search.
        independent: Vouch for rows that look dependent, which are otherwise refused.
        rng: The seed of the search.

    Raises:
        UnsoundError: With the counterexample, or the dropped row that changes the compression.
    """
    bounds.check_beta(beta)
    if expected_k is not None and not preferent:
        raise bad_argument("expected_k", "None unless the compression is preferent", expected_k)
    samples = batches.map_leaves(batches.from_arrow, samples)
    n = batches.count(samples)
    bounds.check_count("the number of samples", n, least=1)
    counted = admit(samples, independent=independent)
    found = search(compress, samples, tries=tries, rng=rng, preference=preferent)
    if found.counterexample is not None:
        looser = "\nThe looser bound of preferent=False may still apply."
        raise UnsoundError(f"{found}{looser if found.counterexample.kind == 'preference' else ''}")

    # Either theorem needs this, and unlike the search it covers every row.
    compression = BoundCompression(compress, samples)
    kept = compression.kept(range(n))
    if changing := _find_changing_rows(compression, kept, sorted(set(range(n)) - set(kept))):
        raise UnsoundError(
            f"The compression drops row {changing[0]}, yet changes when that row is added to the "
            f"{len(kept)} that it keeps ({len(changing)} rows do so). No compression bound applies."
        )
    quality = "is preferent and " if preferent else ""
    support = np.array(kept, np.int64)
    judge = partial(_mark_changing, compress, batches.take(samples, support))
    certificate, _ = certify_result(
        counted,
        judge,
        support,
        Claim(
            beta=beta,
            event=_EVENT,
            method="user's compression",
            theorem="preferent-compression" if preferent else "any-compression",
            expected_k=expected_k,
            assumptions=[_PREFERENCE.filled(quality=quality, found=found), _FIXED],
        ),
    )
    return ValidatingCertificate.of(certificate, judge)


def _mark_changing(compress: Compress, held: Batch, fresh: Batch) -> NDArray[np.bool_]:
    """Mark the ``fresh`` rows that would change the compression, which holds ``held``."""
    k = batches.count(held)
    compression = BoundCompression(compress, batches.concatenate([held, fresh]))
    rows = np.arange(k, k + batches.count(fresh))
    return np.isin(rows, _find_changing_rows(compression, tuple(range(k)), rows.tolist()))


def _find_changing_rows(
    compression: BoundCompression, kept: RowList, rows: Iterable[int]
) -> list[int]:
    """Return those of ``rows`` that change the compression when added to ``kept``, each alone."""
    changes: dict[int, bool] = {}
    found = []
    for row in rows:
        key = compression.keys[row]
        if key not in changes:
            changes[key] = not compression.keeps((*kept, row), kept)
        if changes[key]:
            found.append(row)
    return found
