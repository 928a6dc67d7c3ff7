"""Columns that name a unit, such as a patient, of which the table holds several rows."""

from math import log

import numpy as np

from riskcert.arrays import Floats
from riskcert.bounds.repeats import FINE_LEVELS
from riskcert.samples.batches import Indices
from riskcert.samples.screen import neighbours
from riskcert.samples.screen.excerpts import Evidence, Excerpt

_NAMES = ("unit", "id", "place")
# With fewer common values, a column called "patient" or "site" is a category.
_FEWEST_UNITS = 5.5
# With more values, a column called "class" is one of a school.
_MOST_LABELS = 100
# How many other rows of the table, on average, must share a row's unit.
_LEAST_COMPANY = 0.1
# The share of a column's variance that lies between units: of many, and of a few.
_BETWEEN_MANY, _BETWEEN_FEW = 0.1, 0.5
# In long runs a smaller share counts, if it adds this much to the variance of the column's mean.
_ADDED_VARIANCE = 0.5
_LOG_CHANCE = log(1e-6)
# The stretches of an excerpt cut some runs short, so they must hold many more.
_RUNS_IN_EXCERPT = 64
# So many pairs of rows should share both unit and time, for it to show that hardly any do.
_PAIRS_EXPECTED = 30


def find_unit(excerpt: Excerpt, total: int, regular: list[int]) -> Evidence | None:
    """Return a column that names units among ``total`` samples. The ``regular`` are too even."""
    columns, values = excerpt.columns, excerpt.values
    named = [j for j, column in enumerate(columns) if column.meaning in _NAMES]
    times = [j for j, column in enumerate(columns) if column.may_be_time]
    repeated = np.flatnonzero(excerpt.levels < 0.8 * len(excerpt.ids))
    if len(repeated) and not times:
        repeated = repeated[(values[repeated, 1:] == values[repeated, :-1]).mean(axis=1) > 0.3]
    candidates = dict.fromkeys(named + sorted([*repeated, *regular], key=times.__contains__))
    return next(filter(None, (_judge(excerpt, j, total, regular, times) for j in candidates)), None)


def _judge(
    excerpt: Excerpt, j: int, total: int, regular: list[int], times: list[int]
) -> Evidence | None:
    column, values = excerpt.columns[j], excerpt.values[j]
    is_label = column.meaning == "label" and excerpt.levels[j] <= _MOST_LABELS
    if (
        column.is_target
        or column.names_subgroups
        or is_label
        or column.kind not in ("number", "text")
    ):
        return None
    rows = np.flatnonzero(~np.isnan(values))
    levels, unit, sizes = np.unique(values[rows], return_inverse=True, return_counts=True)
    # An excerpt shows only its own share of a row's company.
    pairs = int(sizes @ (sizes - 1)) // 2
    if len(levels) < 2 or pairs < 4 or 2 * pairs * total < _LEAST_COMPANY * len(values) ** 2:
        return None
    shared = f"several share each value of {column.title}"
    meaning = column.meaning if (levels % 1 == 0).all() else None
    # A count, such as the size of a family, has many values of which few are common.
    is_named, common = meaning in _NAMES, len(rows) ** 2 / (sizes @ sizes)
    are_several, are_many = is_named and common >= _FEWEST_UNITS, common > FINE_LEVELS
    if are_several and (meaning == "unit" or (meaning == "id" and are_many)):
        return Evidence(f"{shared}, which is named like a unit", column)
    if sizes.mean() >= 2 and (j in regular or (are_several and np.ptp(sizes) == 0)):
        return Evidence(f"equally many share each value of {column.title}", column)
    if any(k != j and _are_crossed(unit, excerpt.values[k, rows], pairs) for k in times):
        return Evidence(f"{shared}, each at another time, as in a panel", column)
    in_runs = np.mean(unit[1:] == unit[:-1]) > 0.3 + 1 / common
    has_runs = in_runs and are_many and len(rows) - len(levels) >= _PAIRS_EXPECTED
    has_runs &= total == len(values) or len(levels) > _RUNS_IN_EXCERPT
    if not (are_several or has_runs or (is_named and in_runs)):
        return None
    tested = np.setdiff1d(np.flatnonzero(excerpt.where("number", "text")), [j, *regular])
    shares = _shares_between(ranks := excerpt.ranks(tested)[:, rows], unit, sizes)
    is_alike = shares >= (_BETWEEN_MANY if are_several or has_runs else _BETWEEN_FEW)
    if has_runs:
        # An excerpt cuts runs short, so a second key of sorting differs a little between them.
        steps = np.diff(ranks)[:, unit[1:] == unit[:-1]]
        is_unsorted = (steps > 0).any(axis=1) & (steps < 0).any(axis=1)
        is_alike |= is_unsorted & (shares * 2 * pairs / len(rows) >= _ADDED_VARIANCE)
    if not is_alike.any():
        return None
    alike = excerpt.columns[tested[(shares * is_alike).argmax()]].title
    return Evidence(f"those with the same value in {column.title} are alike in {alike}", column)


def _are_crossed(unit: Indices, times: Floats, pairs: int) -> bool:
    """Return whether the ``pairs`` of rows of one unit avoid having the same time."""
    _, time, counts = np.unique(times, return_inverse=True, return_counts=True)
    chance = min(1 / len(counts), int(counts @ (counts - 1)) / len(time) ** 2)
    if (expected := min(pairs * chance, len(unit))) < _PAIRS_EXPECTED:
        return False
    return bool(len(unit) - len(np.unique(unit * len(counts) + time)) < 0.01 * expected)


def _shares_between(ranks: Floats, unit: Indices, sizes: Indices) -> Floats:
    """Return the share of each column's variance that jumps between units; 0 if chance may do it.

    The units stand in the order of their values. Beside a rounded measurement, their means move
    smoothly in that order, so each is compared with the mean of the two next to it.
    """
    means = neighbours.means_by(ranks, unit)
    within = ((ranks - means[:, unit]) ** 2).sum(axis=1) / (len(unit) - len(sizes))
    jumps, noise, gain = np.diff(means), 1 / sizes[1:] + 1 / sizes[:-1], 2.0
    if len(sizes) > FINE_LEVELS:
        jumps, noise, gain = np.diff(jumps), noise[1:] + noise[:-1] + 2 / sizes[1:-1], 6.0
    seen = (jumps**2 / noise).mean(axis=1)
    ratio, freedom = seen / (within + 1e-9), min(len(noise) / 2, len(unit) - len(sizes))
    is_sure = neighbours.log_chance_of_variance(ratio, freedom) < _LOG_CHANCE
    between = (seen - within) / (gain * np.mean(1 / noise))
    return np.where(is_sure, between / (np.mean(ranks**2, axis=1) + 1e-9), 0)
