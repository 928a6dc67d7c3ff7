"""Exact coins and noise from random integers, after Canonne, Kamath and Steinke (2020).

No float appears here: rounding would give some outcomes probability 0, which breaks pure privacy.
"""

import math
from collections.abc import Iterable
from fractions import Fraction
from itertools import chain, count
from random import Random, SystemRandom

from riskcert.samples.splits import Seed, seed_of


def randomness(seed: Seed) -> Random:
    """Return the operating system's generator, or a seeded one, whose draws are not private."""
    return SystemRandom() if seed is None else Random(seed_of(seed))


def exp_coin(x: Fraction, random: Random) -> bool:
    """Return True with probability e^(−x), for x ≥ 0."""
    whole, rest = divmod(x, 1)
    factors = chain((Fraction(1) for _ in range(whole)), [rest])
    return all(_series_coin((part / k for k in count(1)), random) for part in factors)


def eight_over_three_e_coin(random: Random) -> bool:
    """Return True with probability 8/(3e) = 1 − 1/45 + 1/(45·6) − 1/(45·6·7) + …"""
    return _series_coin((Fraction(1, k) for k in chain([45], count(6))), random)


def discrete_laplace(rate: Fraction, random: Random) -> int:
    """Return an integer z with probability proportional to e^(−rate·|z|)."""
    return _geometric(rate, random) - _geometric(rate, random)


def _series_coin(ratios: Iterable[Fraction], random: Random) -> bool:
    """Return True with probability 1 − r₁ + r₁r₂ − …: the chance of an even run of successes."""
    even = True
    for ratio in ratios:
        if random.randrange(ratio.denominator) >= ratio.numerator:
            break
        even = not even
    return even


def _geometric(rate: Fraction, random: Random) -> int:
    """Return g ≥ 0 with probability proportional to e^(−rate·g), in a time free of the rate."""
    steps = rate.denominator
    part = Fraction(random.randrange(steps), steps)
    while not exp_coin(part, random):
        part = Fraction(random.randrange(steps), steps)
    whole = 0
    while exp_coin(Fraction(1), random):
        whole += 1
    return math.floor((whole + part) / rate)
