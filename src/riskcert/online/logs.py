"""A record that arrives in batches, whose truths may be delayed, and whose rows may come again."""

import copy
import math
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any, Self

import msgspec

from riskcert import bounds, formats
from riskcert.errors import InputError, Option, Part
from riskcert.formats.files import to_plain
from riskcert.online.tracker import Tracker

# With this much more slack than delay, an ordinary run of failures leaves no case without a limit.
SPARE_SLACK = 40
# So many of the latest rows are kept, by which to recognise a batch that overlaps the last.
_RECENT_ROWS = 1_000
_NOT_LATER = (
    "its time is not later than that of the row before. Put the oldest row first. If the clocks "
    "were put back, write the times in UTC or with their offsets, as in 02:00+01:00."
)


class Row(msgspec.Struct, array_like=True):
    """One case, with its limits once it has them. A truth of NaN is not known yet."""

    time: Any
    forecast: float
    truth: float
    in_class: bool = True
    low: float = -math.inf
    high: float = math.inf

    @property
    def is_awaited(self) -> bool:
        """Whether it may count, and lacks its truth."""
        return self.in_class and math.isnan(self.truth)

    @property
    def failed(self) -> bool:
        """Whether it counts, and fell outside its limits."""
        return self.in_class and (self.truth < self.low or self.truth > self.high)


class RowError(InputError):
    """One ``row`` of a batch, from 0, cannot be taken. The caller knows what to call it."""

    def __init__(self, *parts: Part, row: int = 0) -> None:
        super().__init__(*parts)
        self.row = row


class Log:
    """Feeds rows to a ``tracker``, which learns each truth ``delay`` rows after its own."""

    def __init__(self, tracker: Tracker, delay: int = 0) -> None:
        self.tracker, self.delay = tracker, bounds.check_count("delay", delay)
        stated = tracker.certificate
        if delay >= stated.slack or delay > stated.wait:
            short = Option("slack", stated.slack)
            raise InputError(
                f"With a delay of {delay:,}, that many cases wait for their truths, and ",
                short if delay >= stated.slack else Option("wait", stated.wait),
                f" is too little for them. Raise it to about {delay + SPARE_SLACK:,}.",
            )
        self._recent: deque[Row] = deque(maxlen=max(_RECENT_ROWS, stated.wait + 1))

    def extend(self, rows: Sequence[Row]) -> list[Row]:
        """Give each new row its limits, and return them with the recent rows that came again.

        A row that came before may now bring its truth. Rows older than the recent ones are left
        out, if the batch goes on to those. Times must be numbers that rise.

        Raises:
            RowError: If a time repeats with other values, or runs backwards. Nothing has changed.
        """
        for number in range(1, len(rows)):
            if not rows[number].time > rows[number - 1].time:
                raise RowError(_NOT_LATER, row=number)
        again = list(self._match_recent(rows))
        for place, row in again:
            known = self._recent[place]
            if known.is_awaited and not row.is_awaited:
                known.truth, known.in_class = row.truth, row.in_class
                if place < len(self._recent) - self.delay:
                    _observe(self.tracker, known)
        returned = [self._recent[place] for place, _ in again]
        new = [row for row in rows if not self._recent or row.time > self._recent[-1].time]
        for row in new:
            self.add(row)
        return returned + new

    def add(self, row: Row) -> None:
        """Give one new row its limits."""
        row.low, row.high = self.tracker.limits(row.forecast, time=row.time)
        self._recent.append(row)
        if len(self._recent) > self.delay:
            _observe(self.tracker, self._recent[-1 - self.delay])

    def catch_up(self) -> Tracker:
        """Return a copy of the tracker that also knows the last truths, which are still delayed."""
        tracker = copy.deepcopy(self.tracker)
        for row in list(self._recent)[max(len(self._recent) - self.delay, 0) :]:
            _observe(tracker, row)
        return tracker

    def to_dict(self) -> dict[str, Any]:
        """Return the tracker's state, and the recent rows. JSON gets null for NaN and infinity."""
        return {**self.tracker.to_dict(), "delay": self.delay, "recent": to_plain([*self._recent])}

    @classmethod
    def from_dict(cls, content: dict[str, Any], source: object) -> Self:
        """Return the log of which `to_dict` gave ``content``."""
        with formats.TRACKER.reading(source):
            log = cls(Tracker.from_dict(content, source), content["delay"])
            blank = msgspec.structs.astuple(Row(None, math.nan, math.nan))
            for cells in content["recent"]:
                filled = [b if cell is None else cell for cell, b in zip(cells, blank, strict=True)]
                log._recent.append(msgspec.convert(filled, Row))
        return log

    def _match_recent(self, rows: Sequence[Row]) -> Iterator[tuple[int, Row]]:
        """Yield the rows that came before, each with its place among the recent ones."""
        if not self._recent:
            return
        places = {row.time: place for place, row in enumerate(self._recent)}
        first, last = self._recent[0].time, self._recent[-1].time
        has_forgotten = len(self._recent) == self._recent.maxlen
        goes_on = has_forgotten and any(row.time in places for row in rows)
        for number, row in enumerate(rows):
            if row.time > last or (row.time < first and goes_on):
                continue
            if (place := places.get(row.time)) is None:
                raise RowError("its time lies before that of the last row so far.", row=number)
            if not _agree(self._recent[place], row):
                raise RowError("its time came before, with other values.", row=number)
            yield place, row


def _agree(known: Row, row: Row) -> bool:
    """Return whether ``row`` is ``known`` again, though either may lack its truth."""
    if known.in_class != row.in_class and not (known.is_awaited or row.is_awaited):
        return False
    has_same_truth = math.isnan(known.truth) or math.isnan(row.truth) or known.truth == row.truth
    has_forecast = math.isfinite(known.forecast) or math.isfinite(row.forecast)
    return has_same_truth and (known.forecast == row.forecast or not has_forecast)


def _observe(tracker: Tracker, row: Row) -> None:
    tracker.observe(row.truth, time=row.time, in_class=row.in_class)
