"""The exact sampler: a candidate with probability proportional to e^(−rate · errors).

Candidates come in branches. A branch is a list of parts, each an array with the errors of its
options, and a candidate takes one option from every part and adds their errors. So a billion trees
are a thousand branches (the root) of two parts (the sides), and are never listed.

A proposal rounds each weight e^(−x) up to (3/8)^⌊x⌋, an integer after scaling, and exact coins
accept it with the ratio of the two.
"""

import math
from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import accumulate, pairwise
from operator import mul
from random import Random
from typing import Any

import numpy as np
from numpy.typing import NDArray

from riskcert.private.coins import eight_over_three_e_coin, exp_coin

# Integers of any width, or Python's own where a count passes 64 bits.
ErrorCounts = NDArray[Any]
# From the number of a branch to the errors of each of its parts.
BranchErrors = Callable[[int], Sequence[ErrorCounts]]

# A branch of this many counts is tallied within the cache.
_BRANCH = 2**16


@dataclass(frozen=True)
class _Tally:
    """One part: its fewest errors, its number of options in each bucket, and its weight."""

    least: int
    counts: list[int]
    weight: int


class _Buckets:
    """Gaps to the fewest errors, bucketed by ⌊rate · gap⌋. The last bucket has no end."""

    def __init__(self, rate: Fraction, depth: int) -> None:
        self.rate = rate
        self.starts = [-(-b * rate.denominator // rate.numerator) for b in range(depth + 1)]
        self.weights = [3**bucket * 8 ** (depth - bucket) for bucket in range(depth + 1)]

    def find(self, gap: int) -> int:
        return bisect_right(self.starts, gap) - 1

    def tally(self, errors: ErrorCounts) -> _Tally:
        least, most = int(errors.min()), int(errors.max())
        starts = [least + start for start in self.starts[: self.find(most - least) + 1]]
        # Errors within the last bucket need no order, and narrow integers sort faster.
        narrow = np.promote_types(np.min_scalar_type(most), np.uint32)
        ordered = errors.astype(narrow)
        ordered.clip(np.array(least, narrow), np.array(starts[-1], narrow), out=ordered)
        ordered.sort()
        below = ordered.searchsorted(np.array(starts, narrow)).tolist()
        counts = [stop - start for start, stop in pairwise([*below, len(errors)])]
        return _Tally(least, counts, sum(map(mul, counts, self.weights)))

    def propose(self, errors: ErrorCounts, tally: _Tally, random: Random) -> int:
        bucket = _draw_weighted(list(accumulate(map(mul, tally.counts, self.weights))), random)
        members = errors >= tally.least + self.starts[bucket]
        if bucket + 1 < len(tally.counts):
            members &= errors < tally.least + self.starts[bucket + 1]
        return int(np.flatnonzero(members)[random.randrange(tally.counts[bucket])])

    def accepts(self, gap: int, random: Random) -> bool:
        """Return True with probability e^(−rate · gap) / (3/8)^bucket."""
        bucket = self.find(gap)
        return exp_coin(self.rate * gap - bucket, random) and all(
            eight_over_three_e_coin(random) for _ in range(bucket)
        )


def draw(
    parts_of: BranchErrors, branches: int, class_size: int, rate: Fraction, random: Random
) -> tuple[int, list[int]]:
    """Return a branch, and the option taken from each of its parts.

    Args:
        parts_of: Gives a branch's parts, as flat integer arrays. Every branch has equally many.
        branches: The number of branches.
        class_size: The number of candidates. It sets the speed only.
        rate: What one error costs.
        random: The source of integers.
    """
    buckets = _Buckets(rate, class_size.bit_length())
    tallies = [[buckets.tally(part) for part in parts_of(branch)] for branch in range(branches)]
    fewest = [sum(tally.least for tally in parts) for parts in tallies]
    best = min(fewest)
    cumulative = list(
        accumulate(
            buckets.weights[buckets.find(errors - best)] * math.prod(part.weight for part in parts)
            for errors, parts in zip(fewest, tallies, strict=True)
        )
    )
    while True:
        branch = _draw_weighted(cumulative, random)
        options, gaps = [], [fewest[branch] - best]
        for errors, tally in zip(parts_of(branch), tallies[branch], strict=True):
            options.append(buckets.propose(errors, tally, random))
            gaps.append(int(errors[options[-1]]) - tally.least)
        if all(buckets.accepts(gap, random) for gap in gaps):
            return branch, options


def draw_index(errors: ErrorCounts, rate: Fraction, random: Random) -> int:
    """Return index i with probability proportional to exp(−rate · errors[i])."""
    runs = [[errors[start : start + _BRANCH]] for start in range(0, len(errors), _BRANCH)]
    run, (option,) = draw(runs.__getitem__, len(runs), len(errors), rate, random)
    return run * _BRANCH + option


def _draw_weighted(cumulative: list[int], random: Random) -> int:
    return bisect_right(cumulative, random.randrange(cumulative[-1]))
