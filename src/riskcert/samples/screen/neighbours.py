"""Dependence between neighbouring rows and between blocks of rows, by rank statistics.

Each test needs both a large effect and overwhelming significance. Where rows fall into runs, such
as the classes of a sorted table, each run is judged about its own mean.
"""

from math import log

import numpy as np

from riskcert.arrays import Floats, Mask
from riskcert.samples.batches import Indices

SHORTEST_RUN = 8
_STANDARD_ERRORS = 5.0
_LOG_CHANCE = log(1e-8)
_MOST_UNSEEN_CLASSES = 6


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


def means_by(ranks: Floats, codes: Indices) -> Floats:
    """Return the mean of each column for each code."""
    sums = np.array([np.bincount(codes, column) for column in ranks]).reshape(-1, codes.max() + 1)
    return np.asarray(sums / np.maximum(np.bincount(codes), 1))


def log_chance_of_variance(ratio: Floats, freedom: float) -> Floats:
    """Return Chernoff's bound on the log of the chance of a variance so far from what is due."""
    return np.asarray(-freedom / 2 * (ratio - 1 - np.log(ratio + 1e-300)))


def quick_look(is_low: Mask) -> tuple[Mask, Mask]:
    """Return which columns deserve ranks, and in which all blocks hold about as many low values."""
    # The flags of eight rows make one word, and so are counted at once.
    words = is_low[:, : is_low.shape[1] // 8 * 8].view(np.uint64)
    counts, count = np.bitwise_count(words).astype(np.float32), words.shape[1]
    share = counts.sum(axis=1) / (8 * count)
    variance = share * (1 - share) + 1e-12
    both = np.bitwise_count(words & (words >> np.uint64(8))).sum(axis=1) / (7 * count)
    # The variance of the blocks, as a multiple of what chance gives. Dependence raises it.
    ratio = (np.einsum("ij,ij->i", counts, counts) / count - 64 * share**2) / (8 * variance)
    is_suspect = abs(both - share**2) / variance > max(0.13, 1.3 / count**0.5)
    is_suspect |= ratio > max(1.6, 1 + 6 / count**0.5)
    # Whole numbers can agree more closely than a normal law allows.
    ratio += 0.25 / (8 * variance)
    return is_suspect, (ratio < 0.6) & (log_chance_of_variance(ratio, count - 1) < _LOG_CHANCE)


def correlations(before: Floats, after: Floats) -> Floats:
    """Return each row's correlation, or 0 where a self-normalised sum finds it insignificant."""
    products = before * after
    total = products.sum(axis=1)
    scale = np.sqrt((before**2).sum(axis=1) * (after**2).sum(axis=1)) + 1e-300
    return np.where(total**2 > _STANDARD_ERRORS**2 * (products**2).sum(axis=1), total / scale, 0)


def drift(centred: Floats, block: Indices, least: float) -> Floats:
    """Return the share of each column's variance between blocks, or 0 if it is small or unsure."""
    sizes, squares = np.bincount(block), centred**2
    total = squares.sum(axis=1) + 1e-300
    share: Floats = means_by(centred, block) ** 2 @ sizes / total
    if not (share := share * (share >= least)).any():
        return share
    ratio = np.maximum(share * len(block) / (len(sizes) - 1), 1)
    # A few stray cells can lie in one block by chance.
    is_spread = total**2 >= 2 * SHORTEST_RUN * (squares**2).sum(axis=1)
    is_sure = log_chance_of_variance(ratio, len(sizes) - 1) < _LOG_CHANCE
    return np.where(is_spread & is_sure, share, 0)


def beside_sorted(values: Floats, key: Floats) -> Mask:
    """Return which columns move as a record does, though the rows are sorted by ``key``.

    Beside a sorted measurement a column is some function of it, plus noise. Where the noise shows,
    the column turns at two rows in three. Where it does not, its steps grow with those of the key.
    A record beside a meter reading, or an irregular clock, does neither.
    """
    steps, gaps = np.diff(values), np.abs(np.diff(key))
    too_few_turns = 2 / 3 - np.mean(steps[:, 1:] * steps[:, :-1] < 0, axis=1)
    growing = np.nan_to_num(np.sign(np.diff(np.abs(steps))) * np.sign(np.diff(gaps))).mean(axis=1)
    # A step of 0 is no turn. Nor does it tell a sorted column from a record.
    margin = too_few_turns - 2 * np.mean(~(np.abs(steps) > 0), axis=1) - growing - 0.05
    is_sure = (margin > _STANDARD_ERRORS / np.sqrt(len(key))) & (np.mean(gaps > 0) > 0.95)
    return np.asarray(is_sure & (np.minimum((steps > 0).mean(1), (steps < 0).mean(1)) > 0.2))


def unseen_classes(ranks: Floats) -> Mask:
    """Return the breaks at a few sharp steps, as in a table that is sorted by a label it lacks.

    Binary segmentation proposes the steps. They are sharp if the rows next to them show them.
    """
    breaks, explained, shown = np.zeros(ranks.shape[1] - 1, bool), 0.0, 0.0
    for _ in range(_MOST_UNSEEN_CLASSES - 1):
        centred, place, length = within_runs(ranks, breaks)
        left, right = place + 1, length - place - 1
        sums, weights = np.cumsum(centred, axis=1), 1 / left + 1 / np.maximum(right, 1)
        gains = (sums**2).sum(axis=0) * weights * (np.minimum(left, right) >= SHORTEST_RUN)
        if not gains[cut := int(gains.argmax())]:
            break
        near = max(SHORTEST_RUN, min(left[cut], right[cut]) // 4)
        before, after = ranks[:, cut + 1 - near : cut + 1 + near].reshape(-1, 2, near).mean(2).T
        breaks[cut], explained = True, explained + gains[cut]
        shown += (before - after) @ sums[:, cut]
    return np.asarray(breaks & (shown > 0.7 * explained > 0.15 * np.sum(ranks**2)))


def within_runs(ranks: Floats, breaks: Mask) -> tuple[Floats, Indices, Indices]:
    """Return ``ranks`` less the mean of their run, each row's place in it, and its length."""
    run = np.append(0, np.cumsum(breaks))
    centred, place = ranks - means_by(ranks, run)[:, run], np.arange(len(run))
    return centred * (abs(centred) > 1e-6), place - run.searchsorted(run), np.bincount(run)[run]
