"""Random splits that a sorted file cannot bias."""

from numbers import Integral

import numpy as np

from riskcert.errors import bad_argument
from riskcert.samples.batches import Indices
from riskcert.samples.numbered import Grouped, Samples

# Each kind of draw has a stream of its own. A split's is named by the number of samples.
_ROW_DRAWS = 2**63
_BETTING_ORDER = 2**63 + 1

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
    generator = _generator(samples, seed, stream=len(samples))
    ids = samples.at_ranks(generator.choice(samples.ranks_to_split(count), count, replace=False))
    return ids, samples.without(ids)


def for_picking(samples: Samples, seed: int) -> Samples:
    """Return the samples that a method may pick from, or count a support among.

    For a claim about a random row of a new group, that is one row of each group, drawn like a
    split. Such rows are independent draws of that very case, and the method never sees the others.
    Any other samples are returned as they are.
    """
    if not samples.have_shares:
        return samples
    assert isinstance(samples, Grouped)
    every = np.arange(samples.total)
    rows, sizes = samples.rows(every), samples.sizes(every)
    places = _generator(samples, seed, _ROW_DRAWS).integers(sizes)
    return samples.only(rows[np.cumsum(sizes) - sizes + places], are_single_rows=True)


def betting_order(samples: Samples) -> Indices:
    """Return the numbers of all the whole data's samples in one random order, drawn like a split.

    Every part of the data gets the same order, so the tests along a path and the certificate agree.
    """
    return _generator(samples, 0, _BETTING_ORDER).permutation(samples.total)


def _generator(samples: Samples, seed: int, stream: int) -> np.random.Generator:
    return np.random.default_rng([seed, int(samples.fingerprint, 16), stream])
