"""The orders in which rows are compared with their neighbours, and what may explain an order."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from riskcert.arrays import Floats, Mask
from riskcert.bounds.repeats import FINE_LEVELS
from riskcert.samples.batches import Indices
from riskcert.samples.screen import neighbours
from riskcert.samples.screen.excerpts import Column, Excerpt
from riskcert.samples.screen.neighbours import Dependence

_MOST_SORT_KEYS = 4
_STRETCHES_OF_A_CLASS = 12
_AS_IN_A_RECORD = 0.9
_SERIES_TRIED = 3
_SHORTEST_SERIES = 24


@dataclass(frozen=True)
class Finding:
    """A dependence among the columns of an excerpt, and the column that marks its ``runs``."""

    seen: Dependence
    runs: Column | None = None


def is_sorted(values: Floats, breaks: Mask | None = None) -> bool:
    """Return whether a column only rises, or only falls, within runs, but for a few restarts."""
    steps = np.diff(values) if breaks is None else np.diff(values)[~breaks]
    fewer, more = sorted([int(np.count_nonzero(steps > 0)), int(np.count_nonzero(steps < 0))])
    return more > 0 and fewer <= min(more // 10, FINE_LEVELS)


def in_given_order(excerpt: Excerpt, counters: Collection[int]) -> Finding | None:
    """Look for dependence that no sorting by a label or by a measurement explains."""
    flagged = neighbours.suspects(excerpt.means)
    tested = flagged[excerpt.where("number", "text")[flagged]]
    if not len(tested):
        return None
    ranks, breaks = _ranks(excerpt, tested), np.zeros(len(excerpt.ids) - 1, bool)
    candidates = [j for j in flagged.tolist() if j not in counters]
    keys = list(islice(_sort_keys(excerpt, candidates), _MOST_SORT_KEYS))
    for key, breaks in keys:
        column, runs, others = excerpt.columns[key], breaks.sum() + 1, tested != key
        if runs > 0.75 * len(breaks):
            if key != keys[0][0] or column.kind != "number":
                return None
            numbers = excerpt.where("number")[tested]
            values = excerpt.means[tested[numbers]]
            seen = neighbours.beside_sorted(values, ranks[numbers], excerpt.means[key])
            return _finding(seen, tested[numbers])
        # Where rows are sorted by several measurements, those jump between runs as units do.
        may_jump = column.kind == "number" and any(
            j != key and excerpt.columns[j].kind == "number" for j, _ in keys
        )
        may_be_units = column.meaning == "unit" or (
            runs > FINE_LEVELS and column.meaning != "label" and not may_jump
        )
        if may_be_units and (seen := neighbours.alike_within_units(ranks[others], breaks)):
            return _finding(seen, tested[others], column)
    seen = neighbours.dependence(ranks, breaks)
    labelled = [j for j, c in enumerate(excerpt.columns) if c.is_target and c.kind == "text"]
    if seen and labelled and len(np.unique(labels := excerpt.values[labelled[0]])) <= FINE_LEVELS:
        # Classes may stand in stretches, as in two sorted files one below the other.
        is_stretched = _changes(labels).sum() < _STRETCHES_OF_A_CLASS * len(np.unique(labels))
        if is_stretched or seen.strength < _AS_IN_A_RECORD:
            seen = neighbours.dependence(neighbours.about_class_means(ranks, labels), breaks)
    elif seen and not breaks.any() and (classes := neighbours.unseen_classes(ranks)) is not None:
        seen = neighbours.dependence(ranks, classes)
    return _finding(seen, tested)


def in_time_order(excerpt: Excerpt, time: int) -> Finding | None:
    """Look for any dependence in time: of the whole, or of each of several series in one table."""
    # Rows of one time stand in the order of their keys, since the file's order may be a sorting.
    order = np.lexsort((excerpt.keys, excerpt.values[time]))
    excerpt = excerpt.in_order(order[~np.isnan(excerpt.values[time, order])])
    for key in [None, *_series_keys(excerpt)]:
        each, breaks = excerpt, np.zeros(len(excerpt.ids) - 1, bool)
        if key is not None:
            each = excerpt.in_order(np.argsort(excerpt.values[key], kind="stable"))
            breaks = _changes(each.values[key])
        flagged = neighbours.suspects(each.means)
        tested = flagged[each.where("number", "text")[flagged]]
        if len(tested) and (seen := neighbours.dependence(_ranks(each, tested), breaks)):
            return _finding(seen, tested)
    return None


def _series_keys(excerpt: Excerpt) -> Iterator[int]:
    """Yield the first few columns that may say which series a row belongs to."""
    named = (j for j, c in enumerate(excerpt.columns) if c.kind == "text" or c.meaning == "unit")
    for j in islice(named, _SERIES_TRIED):
        if 1 < len(np.unique(excerpt.values[j])) <= len(excerpt.ids) // _SHORTEST_SERIES:
            yield j


def _sort_keys(excerpt: Excerpt, candidates: list[int]) -> Iterator[tuple[int, Mask]]:
    """Yield each column that the rows are sorted by, with the breaks between the runs so far."""
    breaks = np.zeros(len(excerpt.ids) - 1, bool)
    while (key := _next_key(excerpt, candidates, breaks)) is not None:
        breaks = breaks | _changes(excerpt.means[key])
        yield key, breaks


def _next_key(excerpt: Excerpt, candidates: list[int], breaks: Mask) -> int | None:
    """Return the coarsest column by which the rows of each run are sorted or gathered."""
    changes = {j: _changes(excerpt.means[j]) & ~breaks for j in candidates}
    for j in sorted(candidates, key=lambda j: np.count_nonzero(changes[j])):
        column, values = excerpt.columns[j], excerpt.means[j]
        if not changes[j].any() or (column.kind == "number" and column.meaning == "clock"):
            continue
        if column.kind != "text" and is_sorted(values, breaks):
            return j
        if changes[j].mean() < 0.6 and _is_gathered(values, changes[j], breaks):
            return j
    return None


def _is_gathered(values: Floats, changes: Mask, breaks: Mask) -> bool:
    """Whether equal values stand together, within each run."""
    starts = np.append(0, np.flatnonzero(changes | breaks) + 1)
    run = np.append(0, np.cumsum(breaks))[starts]
    return len(np.unique(run + 1j * np.nan_to_num(values[starts], nan=np.pi))) == len(starts)


def _changes(values: Floats) -> Mask:
    missing = np.isnan(values)
    changes: Mask = (values[1:] != values[:-1]) & ~(missing[1:] & missing[:-1])
    return changes


def _ranks(excerpt: Excerpt, tested: Indices) -> Floats:
    return neighbours.ranked(excerpt.means[tested], excerpt.where("text")[tested])


def _finding(
    seen: Dependence | None, tested: Indices, runs: Column | None = None
) -> Finding | None:
    return Finding(replace(seen, column=int(tested[seen.column])), runs) if seen else None
