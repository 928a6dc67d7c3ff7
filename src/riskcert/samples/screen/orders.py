"""The orders in which rows are compared with their neighbours, and what may explain an order."""

import numpy as np

from riskcert.arrays import Floats, Mask
from riskcert.bounds.repeats import FINE_LEVELS
from riskcert.samples.screen import neighbours
from riskcert.samples.screen.excerpts import ERROR, Excerpt

# The least effects that count. Sorting explains much: within their classes, standard tables reach a
# rank correlation of 0.56. It explains nothing in time, and little in a model's errors.
_CORRELATION = {"runs": 0.6, "file": 0.4, "time": 0.3, "errors": 0.2}
_DRIFT = {"runs": 0.3, "file": 0.25, "time": 0.15, "errors": 0.1}
_SIZES_IN_FILE, _SIZES_IN_TIME = 0.08, 0.02
# A value is large or small if it lies in the outer sixth of its column.
_OUTER = 1 / 6
_BLOCKS = 16
# A category may stand in so many stretches, as in sorted files one below the other.
_STRETCHES_OF_A_CLASS = 12


def is_sorted(values: Floats, breaks: Mask | None = None) -> bool:
    """Return whether a column only rises, or only falls, within runs, but for a few restarts."""
    steps = np.diff(values) if breaks is None else np.diff(values)[~breaks]
    fewer, more = sorted([int(np.count_nonzero(steps > 0)), int(np.count_nonzero(steps < 0))])
    return more > 0 and fewer <= min(more // 10, FINE_LEVELS)


def find_dependence(excerpt: Excerpt, counters: list[int], in_time: bool = False) -> str | None:
    """Return a dependence in the rows' order that no sorting explains."""
    judged = excerpt.where("number", "text") & [not each.may_be_time for each in excerpt.columns]
    fine = judged & excerpt.where("number") & (excerpt.levels > FINE_LEVELS)
    # Where the least value is also the median, it counts as low.
    median = np.fmax(excerpt.quantile(0.5), np.nextafter(excerpt.ascending[:, :1], np.inf))
    flagged, is_even = neighbours.quick_look(np.less(excerpt.means, median, order="C"))
    if (is_even := is_even & fine).any():
        title = excerpt.columns[is_even.argmax()].title
        return f"any few in a row cover the range of {title} too evenly, as Sobol points do"
    flagged[counters] = fine[counters] = False
    # Tables are commonly sorted by their categories, so those count only where there is no more.
    tested = np.flatnonzero(flagged & (fine if fine.any() and not in_time else judged))
    sizes = _sizes(excerpt, fine, _SIZES_IN_TIME if in_time else _SIZES_IN_FILE)
    if not len(tested) and not sizes:
        return None
    keys, breaks = _sort_keys(excerpt, flagged & (not in_time))
    order, sizes = "time" if in_time else "runs" if keys else "file", None if keys else sizes
    if not len(tested):
        return sizes
    order = "errors" if excerpt.columns[-1].title == ERROR else order
    ranks, titles = excerpt.ranks(tested), [excerpt.columns[j].title for j in tested]
    if breaks.mean() > 0.75:
        # The rows are sorted by a measurement, which leaves no runs to compare within.
        moving = neighbours.beside_sorted(excerpt.means[tested], excerpt.means[keys[0]])
        return _within_runs(ranks * moving[:, None], np.zeros_like(breaks), titles, order)
    seen = _within_runs(ranks, breaks, titles, order)
    # Where a year or a month stands in order, a step in level is one in time, and no unseen label.
    dated = any(map(is_sorted, excerpt.values[[each.may_be_time for each in excerpt.columns]]))
    if seen and order == "file" and not dated and (steps := neighbours.unseen_classes(ranks)).any():
        return _within_runs(ranks, steps, titles, "runs")
    return seen or sizes


def _within_runs(ranks: Floats, breaks: Mask, titles: list[str], order: str) -> str | None:
    centred, place, length = neighbours.within_runs(ranks, breaks)
    centred *= length >= neighbours.SHORTEST_RUN
    alike = neighbours.correlations(centred[:, :-1] * ~breaks, centred[:, 1:] * ~breaks)
    if abs(alike[j := abs(alike).argmax()]) >= _CORRELATION[order]:
        return f"each depends on the one before it in {titles[j]} (rank correlation {alike[j]:.2f})"
    # Within the many runs of a rounded measurement, rows may be sorted by its lost digits.
    shares = neighbours.drift(centred, place * 8 // length, _DRIFT[order])
    if shares[j := shares.argmax()] and breaks.sum() < FINE_LEVELS:
        return f"{titles[j]} drifts ({shares[j]:.0%} of its ranks' variance lies between stretches)"
    return None


def _sizes(excerpt: Excerpt, fine: Mask, least: float) -> str | None:
    """Return whether large and small values come in stretches, as in the returns of shares."""
    values = excerpt.means
    far = (values < excerpt.quantile(_OUTER)) | (values > excerpt.quantile(1 - _OUTER))
    sizes = far[fine].view(np.uint8).sum(axis=0, dtype=np.uint8)[None]
    block = np.arange(sizes.size) * _BLOCKS // sizes.size
    (share,) = neighbours.drift(sizes - sizes.mean(), block, least)
    return (
        f"calm and wild stretches alternate ({share:.0%} of the variance in size)"
        if share
        else None
    )


def by_class(excerpt: Excerpt) -> Excerpt:
    """Return the rows class by class if the classes take turns in a cycle, or else as they are."""
    for j, column in enumerate(excerpt.columns):
        if (
            column.is_target
            and column.kind == "text"
            and 1 < (count := excerpt.levels[j]) < len(excerpt.ids) / 2
        ):
            labels = excerpt.values[j]
            if np.mean(labels[count:] == labels[:-count]) > 0.9 > np.mean(np.diff(labels) == 0):
                return excerpt.in_order(labels.argsort(kind="stable"))
    return excerpt


def _sort_keys(excerpt: Excerpt, candidates: Mask) -> tuple[list[int], Mask]:
    """Return the columns that the rows are sorted by, coarsest first, and where runs end."""
    values, breaks = excerpt.means, np.zeros(len(excerpt.ids) - 1, bool)
    changes = (values[:, 1:] != values[:, :-1]) & ~np.isnan(np.fmax(values[:, 1:], values[:, :-1]))
    keys: list[int] = []
    for j in sorted(np.flatnonzero(candidates).tolist(), key=lambda j: changes[j].sum()):
        column, count, levels = excerpt.columns[j], np.sum(changes[j] & ~breaks), excerpt.levels[j]
        if not count or (column.kind == "number" and column.meaning == "clock"):
            continue
        most = min(_STRETCHES_OF_A_CLASS * levels, len(breaks) / neighbours.SHORTEST_RUN)
        is_category = column.kind == "text" or levels <= FINE_LEVELS
        is_gathered = is_category and count < min(max(most, levels), 0.6 * len(breaks))
        if is_gathered or (column.kind != "text" and is_sorted(values[j], breaks)):
            keys, breaks = [*keys, j], breaks | changes[j]
    return keys, breaks
