"""The secret hold-out: which rows choose, which test the choice, and the bound that they earn."""

import math
from collections.abc import Hashable
from fractions import Fraction
from hashlib import shake_128
from random import Random

import numpy as np
from numpy.typing import NDArray

from riskcert import bounds
from riskcert.private.coins import discrete_laplace
from riskcert.samples.batches import Indices

# A row's role. A coin, read as 0 or 1, gives one of the first two.
CHOOSING = 0
HELD_OUT = 1
UNUSED = 2

_PAGE = 2**10  # So many rows share one call of the hash, so a block needs only its own pages.
_COINS_AT_ONCE = 2**20  # They take 8 MB.


class SecretSplit:
    """Each row's role, from one secret key and the row's number.

    So a retried task sees the same coins. The key must not outlive the fit: whoever has it knows
    who was held out.
    """

    def __init__(
        self, holdout: float, groups: list[Hashable] | None, max_rows: int, random: Random
    ) -> None:
        self._key = random.randbytes(32)
        self._threshold = np.uint64(int(holdout * 2**64))
        self._planned = None if groups is None else self._assign_groups(groups, max_rows)

    def assign_roles(self, rows: Indices) -> NDArray[np.int8]:
        """Return the role of each of these ascending row numbers."""
        return self._toss_coins(rows) if self._planned is None else self._planned[rows]

    def count_choosing(self, total: int) -> int:
        """Return how many of the first ``total`` rows choose. That takes no look at them."""
        starts = range(0, total, _COINS_AT_ONCE)
        runs = (np.arange(start, min(start + _COINS_AT_ONCE, total)) for start in starts)
        return sum(int(np.count_nonzero(self.assign_roles(rows) == CHOOSING)) for rows in runs)

    def _toss_coins(self, numbers: Indices) -> NDArray[np.int8]:
        if self._threshold == 0:
            return np.full(len(numbers), CHOOSING, np.int8)
        return (self._draw_words(b"coins", numbers) < self._threshold).view(np.int8)

    def _draw_words(self, purpose: bytes, numbers: Indices) -> NDArray[np.uint64]:
        if len(numbers) == 0:
            return np.empty(0, np.uint64)
        pages = range(int(numbers[0]) // _PAGE, int(numbers[-1]) // _PAGE + 1)
        stream = (shake_128(self._key + purpose + page.to_bytes(8)) for page in pages)
        words = np.frombuffer(b"".join(page.digest(8 * _PAGE) for page in stream), "<u8")
        return words[numbers - pages[0] * _PAGE]

    def _assign_groups(self, groups: list[Hashable], max_rows: int) -> NDArray[np.int8]:
        """Return each row's role. A group tosses one coin: ``max_rows`` choose, or one tests."""
        numbers: dict[Hashable, int] = {None: 0}
        group = np.array([numbers.setdefault(label, len(numbers)) for label in groups], np.int64)
        rows = np.arange(len(group))
        shuffled = np.lexsort((self._draw_words(b"order", rows), group))
        rank = np.empty_like(rows)
        rank[shuffled] = rows - np.searchsorted(group[shuffled], group[shuffled])
        roles = self._toss_coins(np.arange(len(numbers)))[group]
        roles[(rank >= np.where(roles == HELD_OUT, 1, max_rows)) | (group == 0)] = UNUSED
        return roles


def private_risk(wrong: int, right: int, rate: Fraction, beta: float, random: Random) -> float:
    """Return a bound on the error rate from held-out counts, with noise at ``rate`` on each.

    Each noisy count is shifted so that it is on the unsafe side with probability at most beta/4.
    The hold-out bound rises with wrong answers and falls with right ones, and gets beta/2.
    """
    shift = noise_tail(rate, beta / 4)
    wrong += discrete_laplace(rate, random) + shift
    right += discrete_laplace(rate, random) - shift
    return _bound_rate(wrong, right, beta / 2)


def private_class_risks(
    wrong: list[int], right: list[int], unknown: int, rate: Fraction, beta: float, random: Random
) -> tuple[float, list[float]]:
    """Return bounds on the error rate of all rows and of each class. They share ``beta``.

    A row is in one count only. The counts share beta/2 for their noise, and the bounds the rest.
    """
    shift = noise_tail(rate, beta / 2 / (2 * len(wrong) + 1))
    *wrong, unknown = (
        max(n + discrete_laplace(rate, random) + shift, 0) for n in [*wrong, unknown]
    )
    right = [max(n + discrete_laplace(rate, random) - shift, 0) for n in right]
    level = beta / 2 / (len(wrong) + 1)
    each = [_bound_rate(*counts, level) for counts in zip(wrong, right, strict=True)]
    return _bound_rate(sum(wrong) + unknown, sum(right), level), each


def _bound_rate(wrong: int, right: int, level: float) -> float:
    wrong = max(wrong, 0)
    right = min(right, bounds.MAX_COUNT - wrong)
    return float(bounds.holdout(wrong, wrong + right, level)) if right > 0 else 1.0


def noise_tail(rate: Fraction, level: float) -> int:
    """Return the least s with P(noise > s) = e^(−rate·(s+1)) / (1 + e^(−rate)) ≤ ``level``."""
    exponent = -math.log(level) - math.log1p(math.exp(-rate))
    return math.floor(Fraction(exponent * (1 + 1e-12)) / rate)
