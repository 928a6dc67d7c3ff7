"""Exact coins and noise from random integers, after Canonne, Kamath and Steinke (2020).

No float appears here: rounding would give some outcomes probability 0, which breaks pure privacy.
"""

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
    whole, rest = divmod(x.numerator, x.denominator)
    return all(_small_exp_coin(1, 1, random) for _ in range(whole)) and _small_exp_coin(
        rest, x.denominator, random
    )


def eight_over_three_e_coin(random: Random) -> bool:
    """Return True with probability 8/(3e) = 1 − 1/45 + 1/(45·6) − 1/(45·6·7) + …"""
    return _series_coin(1, chain([45], count(6)), random)


def discrete_laplace(rate: Fraction, random: Random) -> int:
    """Return an integer z with probability proportional to e^(−rate·|z|)."""
    return _geometric(rate, random) - _geometric(rate, random)


def _small_exp_coin(numerator: int, denominator: int, random: Random) -> bool:
    """Return True with probability e^(−x), for x = numerator / denominator ≤ 1."""
    return _series_coin(numerator, count(denominator, denominator), random)


def _series_coin(numerator: int, denominators: Iterable[int], random: Random) -> bool:
    """Return True with probability 1 − r₁ + r₁r₂ − …: the chance of an even run of successes."""
    even = True
    for denominator in denominators:
        if random.randrange(denominator) >= numerator:
            break
        even = not even
    return even


def _geometric(rate: Fraction, random: Random) -> int:
    """Return g ≥ 0 with probability proportional to e^(−rate·g), in a time free of the rate."""
    steps = rate.denominator
    part = random.randrange(steps)
    while not _small_exp_coin(part, steps, random):
        part = random.randrange(steps)
    whole = 0
    while _small_exp_coin(1, 1, random):
        whole += 1
    return (whole * steps + part) // rate.numerator
