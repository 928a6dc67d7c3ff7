"""Dependence between neighbouring rows, and drift, by rank statistics.

Each test needs both a large effect and overwhelming significance. Where rows fall into runs, such
as the classes of a sorted table, each run is judged about its own mean.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from riskcert.arrays import Floats, Mask
from riskcert.samples.batches import Indices

# Records have 0.9 and more; within a class, standard tables have less than 0.6.
_STRONG = 0.75
_STRONG_WITHIN_UNITS = 0.5
_STANDARD_ERRORS = 5.0
_EIGHTHS = 8
# Drift is a share of a column's variance, with a least chi-square: on a line, or between eighths.
_TREND, _WANDERING = (0.15, 40.0), (0.35, 60.0)
# Runs of 2, 3 or 4 rows show in every second, third or fourth pair only.
_STRIDES = (1, 2, 3, 4)
_SHORTEST_RUN = 8
_MOST_UNSEEN_CLASSES = 6


@dataclass(frozen=True)
class Dependence:
    """What a test saw in one ``column``, and how strongly."""

    kind: Literal["neighbours", "drift", "units"]
    column: int
    strength: float


def suspects(values: Floats) -> Indices:
    """Return the columns that deserve `dependence`, by a quick look at signs about the median."""
    length = values.shape[1]
    some = np.sort(values[:, :: max(1, length // 60) | 1])
    median = some[:, [some.shape[1] // 2]]
    if np.isnan(median).any():
        median = np.take_along_axis(some, (~np.isnan(some)).sum(axis=1, keepdims=True) // 2, 1)
    signs = ((values > median).view(np.int8) - (values < median).view(np.int8)).astype(np.float32)
    signs -= signs.mean(axis=1, keepdims=True)
    variance = np.einsum("ij,ij->i", signs, signs) / length + 1e-12
    lag = np.einsum("ij,ij->i", signs[:, 1:], signs[:, :-1]) / length / variance
    eighths = signs[:, : length // _EIGHTHS * _EIGHTHS].reshape(len(signs), _EIGHTHS, -1).mean(2)
    between = (eighths**2).mean(axis=1) / variance
    return np.flatnonzero((lag > max(0.2, 2.5 / length**0.5)) | (between > max(0.07, 25 / length)))


def ranked(values: Floats, are_words: Mask) -> Floats:
    """Return centred ranks, with missing cells at 0. Words become: the commonest, or another."""
    ranks = np.zeros_like(values)
    for row, column, is_words in zip(ranks, values, are_words, strict=True):
        if not (present := ~np.isnan(column)).any():
            continue
        _, level, counts = np.unique(column[present], return_inverse=True, return_counts=True)
        scores = np.cumsum(counts) - counts / 2
        row[present] = level == counts.argmax() if is_words else scores[level]
        row[present] -= row[present].mean()
    return ranks


def correlations(before: Floats, after: Floats) -> tuple[Floats, Mask]:
    """Return each row's correlation, and whether it is significant by a self-normalised sum."""
    products = before * after
    total = products.sum(axis=1)
    scale = np.sqrt((before**2).sum(axis=1) * (after**2).sum(axis=1))
    return total / (scale + 1e-300), total > _STANDARD_ERRORS * np.sqrt((products**2).sum(axis=1))


def about_class_means(ranks: Floats, labels: Floats) -> Floats:
    """Return ``ranks`` less the mean of each row's class."""
    members = labels == np.unique(labels)[:, None]
    centred: Floats = ranks - (ranks @ members.T / np.maximum(members.sum(axis=1), 1)) @ members
    return centred


def dependence(ranks: Floats, breaks: Mask) -> Dependence | None:
    """Return the strongest dependence within runs. ``breaks`` marks the pairs that lie in two."""
    starts, lengths, means = _runs(ranks, breaks)
    counted = np.repeat(lengths >= _SHORTEST_RUN, lengths)
    centred = (ranks - np.repeat(means, lengths, axis=1)) * counted
    centred[np.abs(centred) < 1e-6] = 0
    # With a few levels, a pattern such as 0, 0, 1, 1 would pass for runs of two.
    are_fine = np.count_nonzero(np.diff(np.sort(ranks)), axis=1) > len(breaks) // 8
    for stride in _STRIDES:
        pairs = np.flatnonzero(~breaks[::stride]) * stride
        strength, is_sure = correlations(centred[:, pairs], centred[:, pairs + 1])
        is_sure &= are_fine | (stride == 1)
        if found := _strongest("neighbours", strength, is_sure & (strength >= _STRONG)):
            return found
    # Within the many runs of a rounded measurement, rows may be sorted by its lost digits.
    if len(starts) > 2 * _MOST_UNSEEN_CLASSES:
        return None
    place = np.arange(ranks.shape[1]) - np.repeat(starts, lengths)
    along = (place + 0.5) / np.repeat(lengths, lengths)
    line, eighths = along[None] - 0.5, (along * _EIGHTHS).astype(int) == np.c_[:_EIGHTHS]
    for shapes, (least, chi_square) in [(line * counted, _TREND), (eighths * counted, _WANDERING)]:
        fitted = (centred @ shapes.T) ** 2 / np.maximum((shapes**2).sum(axis=1), 1)
        share = fitted.sum(axis=1) / ((centred**2).sum(axis=1) + 1e-300)
        # One or two stray cells can lie at one end by chance.
        spread = (centred**2).sum(axis=1) ** 2 >= _SHORTEST_RUN * 2 * (centred**4).sum(axis=1)
        is_large = spread & (share >= least) & (share * counted.sum() >= chi_square)
        if found := _strongest("drift", share, is_large):
            return found
    return None


def alike_within_units(ranks: Floats, breaks: Mask) -> Dependence | None:
    """Return the column, if any, that is alike within each run and jumps from one to the next.

    In a table that is sorted by a rounded measurement, the runs' means move smoothly instead.
    """
    pairs = np.flatnonzero(~breaks)
    strength, is_sure = correlations(ranks[:, pairs], ranks[:, pairs + 1])
    _, lengths, means = _runs(ranks, breaks)
    weights = 1 / (1 / lengths[1:] + 1 / lengths[:-1])
    noise = np.mean((ranks[:, pairs + 1] - ranks[:, pairs]) ** 2, axis=1) / 2
    jumps = (np.diff(means) ** 2 @ weights - noise * len(weights)) / (2 * weights.sum())
    is_rough = jumps >= 0.3 * np.mean(ranks**2, axis=1)
    return _strongest("units", strength, is_sure & is_rough & (strength >= _STRONG_WITHIN_UNITS))


def beside_sorted(values: Floats, ranks: Floats, key: Floats) -> Dependence | None:
    """Return a column that moves as a record does, though the rows are sorted by ``key``.

    Beside a sorted measurement a column is some function of it, plus noise. Where the noise shows,
    the column turns at two rows in three. Where it does not, its steps grow with those of the key.
    A record beside a meter reading, or an irregular clock, does neither.
    """
    steps, gaps = np.diff(values), np.abs(np.diff(key))
    too_few_turns = 2 / 3 - np.mean(steps[:, 1:] * steps[:, :-1] < 0, axis=1)
    growing = np.nan_to_num(np.sign(np.diff(np.abs(steps))) * np.sign(np.diff(gaps))).mean(axis=1)
    strength, is_sure = correlations(ranks[:, :-1], ranks[:, 1:])
    # A step of 0 is no turn. Nor does it tell a sorted column from a record.
    ties = np.mean(~(np.abs(steps) > 0), axis=1)
    margin = too_few_turns - 2 * ties - growing - 0.05
    is_sure &= (margin > _STANDARD_ERRORS / np.sqrt(len(key))) & (np.mean(gaps > 0) > 0.95)
    is_sure &= np.minimum(np.mean(steps > 0, axis=1), np.mean(steps < 0, axis=1)) > 0.2
    return _strongest("neighbours", strength, is_sure & (strength >= _STRONG))


def unseen_classes(ranks: Floats) -> Mask | None:
    """Return the breaks between a few sharp steps, as in a table sorted by a label that it lacks.

    Steps are found by binary segmentation. By the Bayesian information criterion, they must
    describe the rows clearly better than any sum of slow cosines, which is what drift looks like.
    """
    from scipy.fft import dct

    width, length = ranks.shape
    scaled = ranks / (np.sqrt((ranks**2).sum(axis=1, keepdims=True)) + 1e-300)

    def criterion(explained: Floats, each: float) -> Floats:
        fit = length * np.log(np.maximum(1 - explained, 1e-9)).sum(axis=0)
        return np.asarray(fit + np.log(length) * each * np.arange(1, explained.shape[1] + 1))

    cosines = np.cumsum(dct(scaled, norm="ortho")[:, 1 : length // 4] ** 2, axis=1)
    breaks, cuts, explained = np.zeros(length - 1, bool), [], []
    for _ in range(_MOST_UNSEEN_CLASSES - 1):
        starts, lengths, means = _runs(scaled, breaks)
        sums = np.cumsum(scaled - np.repeat(means, lengths, axis=1), axis=1)[:, :-1]
        left = (np.arange(length) - np.repeat(starts, lengths) + 1)[:-1]
        right = np.repeat(lengths, lengths)[:-1] - left
        gains = (sums**2).sum(axis=0) * (1 / left + 1 / np.maximum(right, 1))
        cuts.append(int(np.argmax(gains * (np.minimum(left, right) >= _SHORTEST_RUN))))
        breaks[cuts[-1]] = True
        _, lengths, means = _runs(scaled, breaks)
        explained.append(means**2 @ lengths)
    steps = criterion(np.transpose(explained), width + 0.5)
    if steps.min() > criterion(cosines, width).min() - 4:
        return None
    breaks[cuts[steps.argmin() + 1 :]] = False
    return breaks


def _runs(ranks: Floats, breaks: Mask) -> tuple[Indices, Indices, Floats]:
    starts = np.append(0, np.flatnonzero(breaks) + 1)
    lengths = np.diff(starts, append=ranks.shape[1])
    return starts, lengths, np.add.reduceat(ranks, starts, axis=1) / lengths


def _strongest(
    kind: Literal["neighbours", "drift", "units"], strength: Floats, found: Mask
) -> Dependence | None:
    if not found.any():
        return None
    column = int(np.argmax(np.where(found, strength, -1)))
    return Dependence(kind, column, float(strength[column]))
