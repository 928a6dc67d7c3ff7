"""Random splits that a sorted file cannot bias."""

from numbers import Integral

import numpy as np

from riskcert.errors import bad_argument
from riskcert.samples.batches import Indices
from riskcert.samples.numbered import Samples

Seed = int | np.random.Generator | np.random.RandomState | None


def seed_of(rng: Seed) -> int:
    """Return the whole number that a certificate records for ``rng``. None means 0."""
    if rng is None:
        return 0
    if isinstance(rng, np.random.Generator | np.random.RandomState):
        return int.from_bytes(rng.bytes(4))
    if not isinstance(rng, Integral) or rng < 0:
        raise bad_argument("the seed", "a whole number from 0, or a NumPy generator", rng)
    return int(rng)


def share_of(samples: Samples, share: float) -> int:
    """Return how many samples make up ``share``, rounded down, and never all of them."""
    # The small addend keeps 0.29 * 100, which is a hair under 29 in floats, from giving 28.
    return max(0, min(int(share * len(samples) + 1e-9), len(samples) - 1))


def set_aside(samples: Samples, count: int, seed: int) -> tuple[Indices, Samples]:
    """Return ``count`` samples drawn at random, in random order, and the rest.

    A fixed seed picks fixed positions, which is no random split of a sorted file. So the seed is
    mixed with the fingerprint. Nothing but a split may depend on the fingerprint.
    """
    generator = np.random.default_rng([seed, int(samples.fingerprint, 16), len(samples)])
    ids = samples.at_ranks(generator.choice(len(samples), count, replace=False))
    return ids, samples.without(ids)
