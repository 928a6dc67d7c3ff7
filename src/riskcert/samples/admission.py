"""The one way in for samples that a certificate will count."""

import copy

import numpy as np
from numpy.typing import ArrayLike

from riskcert.errors import InputError, bad_argument
from riskcert.samples.batches import Batch
from riskcert.samples.numbered import Samples
from riskcert.samples.sources import as_samples


def admit(
    data: Batch,
    *,
    groups: ArrayLike | None = None,
    n_jobs: int | None = None,
    independent: bool = False,
) -> Samples:
    """Number ``data`` as `as_samples` does, and mark the samples as fit to be counted.

    Args:
        independent: The user vouches for rows that look dependent. The certificate records that.
    """
    if not isinstance(independent, bool | np.bool_):
        raise bad_argument("independent", "True or False", independent)
    samples = as_samples(data, groups=groups, n_jobs=n_jobs)
    if samples.admission is not None:
        return samples
    if len(samples) == 0:
        raise InputError("There are no samples.")
    admitted = copy.copy(samples)
    admitted.admission = "vouched" if independent else "screened"
    return admitted
