"""Limits for a whole record at once: the very ones that it would have got case by case."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from riskcert import bounds
from riskcert.arrays import Floats, Mask
from riskcert.certificate.tracking import Side, TrackingCertificate
from riskcert.errors import InputError, bad_argument
from riskcert.online.logs import Log, Row
from riskcert.online.tracker import DEFAULT_SLACK, DEFAULT_WAIT, Tracker
from riskcert.samples.batches import is_a

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False, eq=False)
class Tracked:
    """A record with its limits.

    Attributes:
        truth: The record.
        low: Each row's lower limit, from earlier rows alone. It is −∞ where there is none.
        high: Each row's upper limit, or ∞.
        failed: Whether each row fell outside.
        in_class: Whether each row counts. All do, unless the claim is about a class.
        certificate: The claim about every stretch of the record.
        tracker: The state after the last row, with which to go on case by case.
    """

    truth: Floats
    low: Floats
    high: Floats
    failed: Mask
    in_class: Mask
    certificate: TrackingCertificate
    tracker: Tracker

    @classmethod
    def of(cls, rows: Sequence[Row], tracker: Tracker) -> Self:
        """Return the record of ``rows``, which ``tracker`` has given their limits."""
        truth, low, high = np.array([(row.truth, row.low, row.high) for row in rows]).T
        failed = np.array([row.failed for row in rows])
        in_class = np.array([row.in_class for row in rows])
        return cls(truth, low, high, failed, in_class, tracker.certificate, tracker)

    def plot(self) -> "Figure":
        """Draw the record within its limits, and the running count of failures."""
        from riskcert.plots.tracking import plot_tracking

        allowed = self.certificate.risk * np.cumsum(self.in_class) + self.certificate.slack
        return plot_tracking(self.truth, self.low, self.high, self.failed, allowed)

    def __repr__(self) -> str:
        return str(self.certificate)


def track(
    truth: ArrayLike,
    forecast: ArrayLike | None = None,
    *,
    risk: float = 0.05,
    slack: int = DEFAULT_SLACK,
    side: Side = "both",
    delay: int = 0,
    wait: int | None = None,
    times: Any = None,
    in_class: ArrayLike | None = None,
) -> Tracked:
    """Return limits for each row of a record, from earlier rows alone, and their certificate.

    In any T rows in a row, at most ``risk * T + slack`` fall outside. Nothing is assumed.

    Args:
        truth: The record, in order of time: a series, or any score. NaN is a truth that never came.
        forecast: What was expected of each row beforehand. With NaN, a row gets no limit.
        risk: The share of rows that may fall outside, in the long run.
        slack: How many more may do so in any stretch. It must exceed ``delay``.
        side: ``"upper"`` or ``"lower"`` gives that limit alone.
        delay: How many further rows get their limits before a row's truth is known.
        wait: After how many rows a missing truth is charged as a failure. By default 100, or
            ``delay`` if that is more.
        times: Each row's time. They are checked to rise, and let the ``tracker`` go on by time.
        in_class: Count only the marked rows, as for the miss rate of a class.

    Examples:
        >>> losses = np.random.default_rng(0).standard_t(4, 2000)
        >>> tracked = track(losses, risk=0.01, side="upper")
        >>> bool(tracked.failed.sum() <= 0.01 * 2000 + 20)
        True
    """
    truths = _as_column("truth", truth, None)
    if times is None:
        _require_oldest_first(truth)
    rows, delay = len(truths), bounds.check_count("delay", delay)
    forecasts = np.zeros(rows) if forecast is None else _as_column("forecast", forecast, rows)
    are_counted = np.ones(rows, bool) if in_class is None else _as_marks(in_class, rows)
    tracker = Tracker(
        risk,
        slack=slack,
        side=side,
        wait=max(DEFAULT_WAIT, delay) if wait is None else wait,
        for_class=in_class is not None,
    )
    stamps = range(rows) if times is None else list(times)
    if len(stamps) != rows:
        raise InputError(f"There are {rows:,} truths, but {len(stamps):,} times.")
    record = list(map(Row, stamps, forecasts.tolist(), truths.tolist(), are_counted.tolist()))
    log = Log(tracker, delay)
    for number, row in enumerate(record):
        try:
            log.add(row)
        except InputError as error:
            raise InputError(f"Row {number} (from 0): ", *error.parts) from error
    return Tracked.of(record, log.catch_up())


def _require_oldest_first(truth: object) -> None:
    """Refuse a pandas series whose dates run backwards: its limits would come from the future."""
    index: Any = getattr(truth, "index", None)
    is_dated = is_a(index, "pandas", "DatetimeIndex") or is_a(index, "pandas", "PeriodIndex")
    if is_dated and not index.is_monotonic_increasing:
        raise InputError("The dates in the index of truth do not rise. Put the oldest row first.")


def _as_column(name: str, values: ArrayLike, rows: int | None) -> Floats:
    try:
        column = np.ma.filled(np.ma.array(values, np.float64, copy=True), np.nan)
    except (TypeError, ValueError) as error:
        raise bad_argument(name, "one number for each row", values) from error
    if column.shape[1:] not in ((), (1,)) or column.ndim == 0 or len(column) == 0:
        raise bad_argument(name, "one number for each row", values)
    if rows not in (None, len(column)):
        raise InputError(f"There are {rows:,} truths, but {name} has {len(column):,} rows.")
    return np.asarray(column).ravel()


def _as_marks(in_class: ArrayLike, rows: int) -> Mask:
    marks = _as_column("in_class", in_class, rows)
    if not np.isin(marks, (0, 1)).all():
        raise bad_argument("in_class", "True or False for each row", in_class)
    return np.asarray(marks == 1)
