"""Amounts of epsilon as exact fractions, and one fit's budget.

The steps of a fit that read the same rows add up, so each takes a share of the budget.
"""

from decimal import Decimal
from fractions import Fraction
from numbers import Rational, Real
from random import Random

import numpy as np

from riskcert.arrays import Floats
from riskcert.errors import bad_argument
from riskcert.private.coins import discrete_laplace
from riskcert.samples.batches import Indices

Amount = float | Fraction | Decimal | str

# A certificate holds epsilon as a float.
_LEAST = 5e-324  # The least float above 0.
_MOST = 1e307  # Near the greatest.
_MOST_COUNT = 2**53  # Noisy counts are cut to this, so that floats hold them at any epsilon.


def parse_amount(amount: Amount, name: str = "epsilon") -> Fraction:
    """Return ``amount`` as it is written: 0.1 is one tenth, so three of them are exactly 0.3."""
    try:
        # The range comes first, because the fraction of "1e999999999" would take minutes.
        if isinstance(amount, Real | Decimal | str) and _LEAST <= float(amount) <= _MOST:
            if isinstance(amount, Rational):
                return Fraction(int(amount.numerator), int(amount.denominator))
            return Fraction(str(amount))
    except (ValueError, OverflowError):
        pass
    raise bad_argument(name, "a finite number above 0", amount)


def round_down_epsilon(epsilon: Amount) -> Fraction:
    """Return what a draw may spend: no more than a ledger charges, nor than a certificate states.

    The ledger charges the decimal, and the certificate holds the nearest float.
    """
    charged = parse_amount(epsilon)
    return min(charged, Fraction(float(charged)), parse_amount(float(charged)))


def format_amount(amount: Fraction) -> str:
    """Return a decimal if that is exact, and else a fraction."""
    decimal = repr(float(amount))
    return decimal.removesuffix(".0") if Fraction(decimal) == amount else str(amount)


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

    def release_counts(self, counts: Indices, share: Fraction, step: str) -> tuple[Floats, float]:
        """Return counts with discrete Laplace noise, and its scale. A row raises one count by 1."""
        rate = self.take(share, step)
        noisy = (count + discrete_laplace(rate, self.random) for count in counts.ravel().tolist())
        released = np.array([max(-_MOST_COUNT, min(count, _MOST_COUNT)) for count in noisy], float)
        return released.reshape(counts.shape), float(min(1 / rate, Fraction(_MOST_COUNT)))
