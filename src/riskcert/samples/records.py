"""A record in time order, cut into periods that are nearly independent."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from numbers import Integral
from typing import Any

import numpy as np

from riskcert.arrays import Floats
from riskcert.errors import (
    Answer,
    InputError,
    InputQuestion,
    Job,
    Option,
    UnsoundError,
    bad_argument,
)
from riskcert.samples import batches
from riskcert.samples.batches import Batch, Indices, from_arrow, is_a
from riskcert.samples.screen import neighbours
from riskcert.samples.screen.columns import INDEX, as_floats, chosen_columns, parts_of

# A number of rows, or a duration.
Span = int | str | timedelta

# With fewer periods, a random walk often looks independent. With these, a rank correlation that is
# measured as at most 0.25 is below 0.4 by two standard errors.
FEWEST_PERIODS = 200
_CORRELATION_ALLOWED = 0.25
# A period is compared with this many before it, which for days reaches back a week.
_LAGS = 7
_DAY = 86_400
_SECONDS = {"s": 1, "min": 60, "h": 3600, "d": _DAY, "w": 7 * _DAY}
_UNITS = r"(s)(?:ec|econd)?s?|(min)(?:ute)?s?|(h)(?:our)?s?|(d)(?:ay)?s?|(w)(?:eek)?s?"
# The lengths that are tried where the user gives none.
_DURATIONS = "1s 5s 15s 1min 5min 15min 30min 1h 2h 3h 6h 12h 1d 2d 3d 1w 2w 4w".split()  # noqa: SIM905


@dataclass(frozen=True)
class Record:
    """Rows in time order.

    Attributes:
        rows: The rows, without a column that only gave their times.
        order: Where each stood in the user's input.
        seconds: Their times, if they have any.
    """

    rows: Batch
    order: Indices
    seconds: Floats | None

    @classmethod
    def of(cls, data: Batch, time: Any = None) -> "Record":
        """Return ``data`` sorted by ``time``: a column's name, the times, or else its own dates."""
        data, time = from_arrow(data), from_arrow(time)
        data = batches.map_leaves(lambda x: np.asarray(x) if isinstance(x, list) else x, data)
        rows = np.arange(batches.count(data))
        name, seconds = find_times(data, time)
        if name is not None:
            data = batches.map_leaves(lambda leaf: _drop_column(leaf, name), data)
        if seconds is None or (seconds[1:] >= seconds[:-1]).all():
            return cls(data, rows, seconds)
        order = np.argsort(seconds, kind="stable")
        return cls(batches.take(data, order), order, seconds[order])

    def __len__(self) -> int:
        return len(self.order)

    def measured(self, name: str, *spans: Span) -> tuple[Floats, list[float]]:
        """Return each row's distance from the start, and the ``spans``, in the same unit.

        That is seconds if the spans are durations, and else rows. An error calls them ``name``.
        """
        lengths = [_parse_span(name, span) for span in spans]
        units = {is_duration for length, is_duration in lengths if length}
        if len(units) > 1:
            raise InputError(f"Give {name} all as numbers of rows, or all as durations.")
        if units != {True}:
            return np.arange(len(self), dtype=float), [length for length, _ in lengths]
        if self.seconds is None:
            raise InputQuestion(
                "A duration needs times, and the record shows none.",
                Answer(Option("time"), "a column holds the time of each row"),
            )
        # Days, and their parts, start at midnight.
        start = self.seconds[0] // _DAY * _DAY if len(self) else 0
        return self.seconds - start, [length for length, _ in lengths]


@dataclass(frozen=True, repr=False, eq=False)
class Periods:
    """A record's periods, to be used as groups or as one scenario each.

    Attributes:
        rows: The rows that lie in a period, in time order, without the time column.
        groups: For each of those rows, the number of its period.
        kept: Where each of those rows stood in the record.
        length: The length of a period.
        correlation: The largest rank correlation between periods that was found.
    """

    rows: Batch
    groups: Indices
    kept: Indices
    length: Span
    correlation: float

    def __len__(self) -> int:
        return int(self.groups[-1]) + 1

    @property
    def complete(self) -> Indices:
        """The positions in ``rows`` of each period that has the usual number of rows."""
        sizes = np.bincount(self.groups)
        usual = np.bincount(sizes).argmax()
        if (count := np.count_nonzero(sizes == usual)) < max(FEWEST_PERIODS, 0.9 * len(sizes)):
            raise InputError(
                f"Only {count:,} of {len(sizes):,} periods have the same number of rows. Use them "
                "as groups, or bring the record to a regular grid of times."
            )
        return np.flatnonzero(sizes[self.groups] == usual).reshape(count, usual)

    @property
    def scenarios(self) -> Any:
        """One scenario for each complete period: an array of periods by steps, by any columns."""
        complete = self.complete

        def stacked(leaf: Any) -> Any:
            values = batches.dense(leaf)[complete]
            return values[:, :, 0] if values.shape[2:] == (1,) else values

        return batches.map_leaves(stacked, self.rows)

    def __str__(self) -> str:
        return (
            f"{len(self):,} periods of {_describe_span(self.length)}. The largest rank correlation "
            f"between them is {self.correlation:.2f}."
        )

    __repr__ = __str__


def periods(
    record: Batch, length: Span | None = None, *, time: Any = None, gap: Span = 0
) -> Periods:
    """Cut a record into periods, if at least 200 remain and they depend little on one another.

    Args:
        record: An array or a frame, or a tuple such as ``(X, y)``.
        length: A number of rows, or a duration such as ``"6h"``, ``"1d"`` or ``"2w"``. By default,
            the shortest that will do.
        time: The name of the time column, or the times. Numbers count as seconds. By default a
            frame's index or only column of dates, or else the order of the rows.
        gap: How much to leave out after each period, in the same terms as ``length``.

    Raises:
        UnsoundError: If the periods are too few or too dependent. It names a length that will do.

    Examples:
        >>> len(periods(np.random.default_rng(0).normal(size=7200), 24))
        300
    """
    ordered = Record.of(record, time)
    columns = _take_measurements(ordered.rows)
    refusal = ""
    if length is not None:
        if not _parse_span("length", length)[0]:
            raise bad_argument("length", "more than 0", length)
        if isinstance(found := _try_periods(ordered, columns, length, gap), Periods):
            return found
        refusal = f"Periods of {_describe_span(length)} will not do: {found}. "
    failures = []
    for other in _list_lengths(ordered, gap):
        found = _try_periods(ordered, columns, other, gap)
        if isinstance(found, Periods):
            if length is None:
                return found
            raise UnsoundError(f"{refusal}Periods of {_describe_span(other)} will.")
        failures.append(f"{_describe_span(other)}, {found}")
    refusal += f"No length leaves {FEWEST_PERIODS} periods that are nearly independent."
    if not failures:
        raise UnsoundError(f"{refusal} The record is too short.")
    if length is None:
        refusal += f" With the longest, {failures[-1]}."
    raise UnsoundError(
        f"{refusal} Changes from one step to the next, or the errors of a forecast, may do. ",
        Job("track", "riskcert.online.track"),
        " needs no independence.",
    )


def _list_lengths(record: Record, gap: Span) -> Iterator[Span]:
    """Yield the usual lengths that leave enough periods, from the shortest."""
    size, is_duration = _parse_span("gap", gap)
    if record.seconds is not None and len(record) > 1 and (is_duration or not size):
        step, whole = np.median(np.diff(record.seconds)), np.ptp(record.seconds)
        fitting = [
            each
            for each in _DURATIONS
            if 0.99 * step <= _parse_span("", each)[0] <= whole / FEWEST_PERIODS - size
        ]
        if fitting or is_duration:
            yield from fitting
            return
    # 1, 2, 3, 4, 6, 8, 12, 16, 24 and so on.
    rows = sorted(first * 2**power for first in (1, 3) for power in range(40))
    yield from (each for each in rows if (each + size) * FEWEST_PERIODS <= len(record) + size)


def _try_periods(
    record: Record, columns: list[tuple[str, Floats]], length: Span, gap: Span
) -> Periods | str:
    """Return the periods, or why they will not do."""
    kept, starts = _cut(record, length, gap)
    if len(starts) < FEWEST_PERIODS:
        return f"only {len(starts):,} remain, and fewer than {FEWEST_PERIODS} cannot be judged"
    correlation, seen = max(
        (strength, f"the {summary} of {title} {how}")
        for title, values in columns
        for summary, ranks in _rank_summaries(values[kept], starts)
        for strength, how in _find_correlations(ranks)
    )
    if correlation > _CORRELATION_ALLOWED:
        return (
            f"{seen} (rank correlation {correlation:.2f}, where {_CORRELATION_ALLOWED} is allowed)"
        )
    groups = np.repeat(np.arange(len(starts)), np.diff(starts, append=len(kept)))
    return Periods(batches.take(record.rows, kept), groups, record.order[kept], length, correlation)


def _cut(record: Record, length: Span, gap: Span) -> tuple[Indices, Indices]:
    """Return the rows that lie in a period, and where among those each period starts."""
    places, (width, pause) = record.measured("length and gap", length, gap)
    kept = np.flatnonzero(places % (width + pause) < width)
    starts = np.flatnonzero(np.diff(places[kept] // (width + pause), prepend=-1))
    if len(starts) > 2:
        # The record may begin or end inside a period.
        sizes = np.diff(starts, append=len(kept))
        usual = np.median(sizes)
        if sizes[-1] < usual:
            kept, starts = kept[: starts[-1]], starts[:-1]
        if sizes[0] < usual:
            kept, starts = kept[sizes[0] :], starts[1:] - sizes[0]
    return kept, starts


def _rank_summaries(values: Floats, starts: Indices) -> Iterator[tuple[str, Floats]]:
    """Yield the centred ranks of each period's mean, spread and extremes, one after another."""

    def rank(summary: Floats) -> Floats:
        return np.asarray(neighbours.ranked(summary[None], np.zeros(1, bool))[0])

    if are_single_rows := len(starts) == len(values):
        ranks = rank(values)
    else:
        with np.errstate(all="ignore"):
            sums = np.add.reduceat(np.where(np.isnan(values), 0, values), starts)
            ranks = rank(sums / np.add.reduceat(~np.isnan(values), starts, dtype=float))
    yield "mean", ranks
    # Calm and wild stretches show in how far a mean lies from the middle.
    yield "spread", np.abs(ranks) - np.abs(ranks).mean()
    if not are_single_rows:
        yield "largest value", rank(np.fmax.reduceat(values, starts))
        yield "least value", rank(np.fmin.reduceat(values, starts))


def _find_correlations(ranks: Floats) -> Iterator[tuple[float, str]]:
    """Yield the size of the correlation with each earlier period and with time, and its meaning."""
    pairs = [(ranks[:-lag], ranks[lag:]) for lag in range(1, _LAGS + 1)]
    for lag, (before, after) in enumerate([(ranks, np.linspace(-1, 1, len(ranks))), *pairs]):
        size = abs(before @ after) / (np.sqrt((before @ before) * (after @ after)) + 1e-300)
        yield float(size), "depends on earlier periods" if lag else "drifts"


def _take_measurements(rows: Batch) -> list[tuple[str, Floats]]:
    """Return the title and the values of each column but times.

    A column of text only says whether each row has its commonest value.
    """
    columns = []
    for part, numbers in chosen_columns(list(parts_of(rows))) if batches.count(rows) else ():
        for number, values, kind in zip(numbers, *as_floats(part, numbers), strict=True):
            if kind == "text":
                columns.append(
                    (part.title(number), neighbours.ranked(values[None], np.ones(1, bool))[0])
                )
            elif kind == "number":
                columns.append((part.title(number), values))
    if not columns:
        raise InputError("The record holds no measurements.")
    return columns


def find_times(data: Batch, time: Any) -> tuple[str | None, Floats | None]:
    """Return the name of the time column, if it is one, and the times in seconds."""
    first, is_named = np.zeros(1, np.int64), isinstance(time, str)
    if time is None or is_named:
        parts = [part for part in parts_of(data) if part.width == 1]
        if is_named and not (parts := [part for part in parts if part.name == time]):
            raise InputError(f"The record has no column {time!r}.")
    else:
        parts = list(parts_of(time if batches.is_frame(time) else np.asarray(time)))[-1:]
    read = ((part, *as_floats(part, first)) for part in parts if len(part.cells))
    allowed = ("date", "time") if time is None else ("date", "time", "number")
    timed = [(part, values[0]) for part, values, (kind,) in read if kind in allowed]
    if not timed and time is None:
        return None, None
    if not timed or len(timed[0][1]) != batches.count(data):
        raise bad_argument("time", "a date, a time or a number for each row", time)
    (part, seconds), others = timed[0], timed[1:]
    if others and part.name is not INDEX:
        raise InputQuestion(
            f"Both {part.title(0)} and {others[0][0].title(0)} hold times.",
            *(
                Answer(Option("time", each.plain_name), f"{each.title(0)} puts the rows in order")
                for each, _ in timed
            ),
        )
    if not (known := np.isfinite(seconds)).all():
        raise InputError(f"Row {known.argmin()} (from 0) has no time.")
    is_column = part.name is not INDEX and (time is None or is_named)
    return part.name if is_column else None, seconds


def _drop_column(leaf: Any, name: str) -> Any:
    if name not in getattr(leaf, "columns", ()):
        return leaf
    return leaf.drop(columns=name) if is_a(leaf, "pandas", "DataFrame") else leaf.drop(name)


def _parse_span(name: str, span: Span) -> tuple[float, bool]:
    """Return ``span`` in rows or in seconds, and whether it is a duration."""
    if isinstance(span, timedelta) and span >= timedelta(0):
        return span.total_seconds(), True
    if isinstance(span, Integral | str) and re.fullmatch(r"[0-9]{1,15}", str(span)):
        return float(span), False
    if match := re.fullmatch(rf"(\d+(?:\.\d+)?)? ?(?:{_UNITS})", str(span).lower()):
        unit = next(filter(None, match.groups()[1:]))
        return float(match[1] or 1) * _SECONDS[unit], True
    raise bad_argument(name, "in rows, such as 24, or a duration, such as 30min, 6h or 1d", span)


def _describe_span(span: Span) -> str:
    size, is_duration = _parse_span("", span)
    if is_duration:
        return str(span)
    return "1 row" if size == 1 else f"{size:,.0f} rows"
