"""The one way in for samples that a certificate will count."""

import copy

import numpy as np
from numpy.typing import ArrayLike

from riskcert.errors import InputError, bad_argument
from riskcert.samples.batches import Batch
from riskcert.samples.numbered import Samples
from riskcert.samples.screen.excerpts import Source
from riskcert.samples.screen.refusal import refuse_dependent
from riskcert.samples.sources import as_samples


def admit(
    data: Batch,
    *,
    groups: ArrayLike | None = None,
    n_jobs: int | None = None,
    independent: bool = False,
    source: Source | None = None,
) -> Samples:
    """Number ``data`` as `as_samples` does, screen the samples, and mark them as fit to count.

    Args:
        independent: The user vouches for rows that look dependent. The certificate records that.
        source: The table behind ``data``, whose names, dates and lines the screen then uses.
    """
    if not isinstance(independent, bool | np.bool_):
        raise bad_argument("independent", "True or False", independent)
    samples = as_samples(data, groups=groups, n_jobs=n_jobs)
    if samples.admission is not None:
        return samples
    if len(samples) == 0:
        raise InputError("There are no samples.")
    if not independent:
        refuse_dependent(samples, source)
    admitted = copy.copy(samples)
    admitted.admission = "vouched" if independent else "screened"
    return admitted
