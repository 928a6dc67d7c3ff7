"""One fit's privacy budget. The steps that read the same rows add up, so each takes a share."""

from fractions import Fraction
from random import Random

import numpy as np

from riskcert.arrays import Floats
from riskcert.private.coins import discrete_laplace
from riskcert.samples.batches import Indices

# Released counts are cut to this, so that floats hold them at any epsilon.
_LARGEST = 2**53


class Budget:
    """What the steps of a fit may cost for each choosing row, in all.

    Attributes:
        rate: Epsilon, divided by the rows of a group and by 2 under replace-one.
        spent: The share that each kind of step has taken.
    """

    def __init__(self, rate: Fraction, random: Random) -> None:
        self.rate, self.random = rate, random
        self.spent: dict[str, Fraction] = {}

    @property
    def left(self) -> Fraction:
        """The share that no step has taken."""
        return 1 - sum(self.spent.values(), Fraction(0))

    def take(self, share: Fraction, step: str) -> Fraction:
        """Return the rate for a draw whose scores a row raises by between 0 and 1."""
        if not 0 < share <= self.left:
            raise RuntimeError(f"{step} asks for {share} of the budget, and {self.left} is left.")
        self.spent[step] = self.spent.get(step, Fraction(0)) + share
        return self.rate * share

    def noisy(self, counts: Indices, share: Fraction, step: str) -> tuple[Floats, float]:
        """Release counts of which a row raises one by 1. Also return the scale of their noise."""
        rate = self.take(share, step)
        noisy = (count + discrete_laplace(rate, self.random) for count in counts.ravel().tolist())
        released = np.array([max(-_LARGEST, min(count, _LARGEST)) for count in noisy], float)
        return released.reshape(counts.shape), float(min(1 / rate, Fraction(_LARGEST)))
