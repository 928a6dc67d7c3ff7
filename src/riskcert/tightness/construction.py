"""The preferent compression on which the compression bound fails as often as beta allows."""

import logging
import sys
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike, NDArray

from riskcert import bounds
from riskcert.arrays import Floats
from riskcert.errors import bad_argument
from riskcert.samples import Seed, seed_of
from riskcert.tightness.law import compute_size_law
from riskcert.tightness.simulation import count_sizes

_log = logging.getLogger(__name__)

MAX_N = 200_000  # The exact law takes seconds at this size.


class Construction:
    """Construction 5: keep the smallest samples for as long as each is under its threshold.

    Threshold k lies ``eta`` above the bound for size k. So for uniform samples on [0, 1], every
    compression of fewer than ``n`` samples breaks the bound, and as ``eta`` falls to 0 that happens
    with probability ``beta``. Call it on samples to get the row numbers that it keeps.

    Args:
        n: The size of a dataset, from 1 to 200,000.
        beta: The probability that the bound is wrong.
        eta: How far the thresholds lie above the bound, from 0.
        expected_k: Build on the weighted bound with this guess.

    Attributes:
        risks: The bound for each size from 0 to ``n``.
        thresholds: ``min(risks[k] + eta, 1)`` for each size below ``n``.

    Examples:
        >>> round(Construction(10, 0.05, 1e-5).failure_probability(), 6)
        0.049902
    """

    def __init__(self, n: int, beta: float, eta: float, *, expected_k: int | None = None) -> None:
        self.n = bounds.check_count("n", n, least=1)
        if self.n > MAX_N:
            raise bad_argument("n", f"at most the limit of {MAX_N:,}", n)
        if not isinstance(eta, int | float | Real) or not 0 <= eta <= sys.float_info.max:
            raise bad_argument("eta", "a finite number from 0", eta)
        self.beta, self.eta = bounds.check_beta(beta), float(eta)
        self.expected_k = bounds.check_expected_k(expected_k)
        self.risks: Floats = bounds.compression(
            np.arange(self.n + 1), self.n, self.beta, expected_k=self.expected_k
        )
        self.thresholds = np.minimum(self.risks[:-1] + self.eta, 1.0)
        self._law: Floats | None = None

    def __repr__(self) -> str:
        guess = "" if self.expected_k is None else f", expected_k={self.expected_k}"
        return f"Construction(n={self.n}, beta={self.beta}, eta={self.eta}{guess})"

    def __call__(self, samples: ArrayLike) -> NDArray[np.intp]:
        """Return the row numbers kept from any number of samples, smallest sample first."""
        values = _check_samples(samples)
        smallest = np.argsort(values, kind="stable")[: self.n]
        passed = values[smallest] <= self.thresholds[: len(smallest)]
        return smallest[np.logical_and.accumulate(passed)]

    def change_probability(self, samples: ArrayLike) -> float:
        """Return the probability that a new uniform sample changes the compression of these."""
        kept = _check_samples(samples)[self(samples)]
        if len(kept) < self.n:
            return float(self.thresholds[len(kept)])
        # A full compression changes only when its largest sample is pushed out.
        return max(float(kept[-1]), 0.0)

    def size_distribution(self) -> Floats:
        """Return P(size = k) for k = 0..n, on datasets of n uniform samples."""
        if self._law is None:
            self._law = compute_size_law(self.thresholds)
        return self._law.copy()

    def failure_probability(self) -> float:
        """Return the probability that the bound fails: P(size < n), or 0 if ``eta`` is 0."""
        return self.failures(self.size_distribution())

    def failures(self, by_size: ArrayLike) -> float:
        """Return how much of the counts or probabilities for k = 0..n breaks the bound."""
        # At eta = 0 the probability of change meets the bound, and never exceeds it (Remark 6).
        return float(np.sum(np.asarray(by_size)[:-1])) if self.eta > 0 else 0.0

    def simulate(
        self, datasets: int, rng: Seed = 0, *, n_jobs: int | None = -1
    ) -> NDArray[np.int64]:
        """Return how many random datasets of n uniform samples compress to each size k = 0..n.

        Args:
            datasets: How many to draw. ``datasets`` × n may be up to 1e12.
            rng: The seed. The counts do not depend on the workers.
            n_jobs: How many workers of joblib's active backend run; by default one for each core.
        """
        total = np.zeros(self.n + 1, dtype=np.int64)
        for counts in count_sizes(self.thresholds, datasets, seed_of(rng), n_jobs):
            total += counts
            _log.info("Simulating at eta = %g: %.0f%%", self.eta, 100 * total.sum() / datasets)
        return total


def _check_samples(samples: ArrayLike) -> Floats:
    allowed = "one number each, none of them NaN"
    try:
        values = np.asarray(samples, dtype=float)
    except (TypeError, ValueError) as error:
        raise bad_argument("the samples", allowed, samples) from error
    if values.ndim == 0 or values.size != len(values) or np.isnan(values).any():
        raise bad_argument("the samples", allowed, samples)
    return values.ravel()
