"""The recipe of ``riskcert track``."""

import re
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np
import polars as pl
from msgspec import Meta

from riskcert import formats
from riskcert.arrays import Floats, Mask
from riskcert.certificate.tracking import Side, TrackingCertificate
from riskcert.errors import Answer, FileError, InputError, InputQuestion, Option, Part, join_parts
from riskcert.fields import About
from riskcert.fields.shared import Count, Force, OutFolder, Probability, TableFile, Time
from riskcert.formats.files import to_plain, write_json
from riskcert.online import Tracked, Tracker
from riskcert.online.logs import SPARE_SLACK, Log, Row, RowError
from riskcert.online.tracker import DEFAULT_SLACK, DEFAULT_WAIT
from riskcert.samples.records import find_times
from riskcert.tables import Table, write_csv
from riskcert.tables.options import Options
from riskcert.tables.spelling import date_formats, to_seconds
from riskcert.tables.table import fold_labels
from riskcert.workflows.folders import reserved
from riskcert.workflows.outcome import Listing, Outcome
from riskcert.workflows.recipes.labelled import label_of
from riskcert.workflows.rows import labels_of, unused_name
from riskcert.workflows.running import FrontEnd, Recipe, load_table

# These decide the limits. A certificate records them, and a state is only continued with the same.
_SETTINGS = (
    *("target", "prediction", "target_risk", "side", "slack", "delay", "wait"),
    *("label", "only_class"),
)
# So many of the last rows without a truth are printed with their limits: a day of half hours.
_AWAITED_SHOWN = 48
# What programs write for yes and no, which one export spells as words and the next as numbers.
_AS_NUMBERS = {"true": "1", "false": "0"}


class TrackRecipe(Recipe, frozen=True, kw_only=True, tag="track"):
    """Give each row of a record in time limits, from the rows before it.

    In any T rows in a row, at most `target_risk` of T plus `slack` fall outside, whatever the
    record does. A row whose truth is empty gets its limits too, so add one for the next case. With
    `state`, each run goes on from the last: rows that come again are counted once, and may bring
    truths that were missing.
    """

    EXAMPLES = ("riskcert track load.csv --target load --prediction forecast --out limits",)
    FILES = (formats.TRACKING_CERTIFICATE.file, "limits.csv", "limits.png")

    table: TableFile = ""
    target: Annotated[
        str, About("Column of the series", "What came, or any score.", "column", first=True)
    ]
    prediction: Annotated[
        str | None,
        About(
            "Column of forecasts",
            "What was expected beforehand.",
            "column",
            first=True,
            otherwise="the limits follow the series itself",
        ),
    ] = None
    target_risk: Annotated[
        Probability,
        About("Share that may fall outside", "In the long run.", "number", "RISK", first=True),
    ] = 0.05
    side: Annotated[Side, About("Limits", "Both limits, or one.", "choice", first=True)] = "both"
    time: Time = None
    slack: Annotated[
        int, Meta(ge=1), About("Slack", "How many more may fall outside in any stretch.", "count")
    ] = DEFAULT_SLACK
    delay: Annotated[
        Count, About("Delay", "How many further rows come before a truth is known.", "count")
    ] = 0
    wait: Annotated[
        Count,
        About("Wait", "After so many rows, a missing truth is charged as a failure.", "count"),
    ] = DEFAULT_WAIT
    label: Annotated[
        str | None, About("Column of classes", "Each row's class, for `only_class`.", "column")
    ] = None
    only_class: Annotated[
        str | None,
        About("Class", "Count only rows with this `label`, as for a miss rate.", "class"),
    ] = None
    state: Annotated[
        str | None, About("State", "Go on from this file, and keep it up to date.", "out file")
    ] = None
    reading: Options = Options()
    out: OutFolder = None
    force: Force = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.label is None) != (self.only_class is None):
            raise InputError("Give ", Option("label"), " and ", Option("only_class"), " together.")

    def perform(self, front: FrontEnd) -> Outcome:
        table = load_table(self.table, self.reading.given(), self.named_columns(), front)
        with ExitStack() as held:
            log, date_format, continues = self._new_log(), None, False
            if self.state is not None:
                state = Path(self.state)
                held.enter_context(reserved(state.parent, [state.name], True, "state"))
                if continues := state.exists():
                    log, date_format = self._read_state(state)
                    table = self._with_empty_columns(table)
            times, date_format = self._times(table, date_format)
            tracked = self._extend(log, table, times)
            if self.state is not None:
                # If the other files then cannot be written, the same run can simply be repeated.
                own = {"settings": self._settings(), "date_format": date_format}
                write_json(self.state, {**log.to_dict(), **own})
        recipe = {"name": "track", **self._settings(), "time": self.time, "reading": table.options}
        settings = to_plain({"recipe": recipe, "continues": continues})
        if advice := _advise_on_slack(tracked):
            front.remark(join_parts(advice, front.spell))
        return _to_outcome(table, tracked, replace(tracked.certificate, settings=settings))

    def replay(self, table: Table) -> Tracked:
        """Return the limits that ``table`` gets as a whole record, with no earlier state."""
        alone = msgspec.structs.replace(self, state=None)
        times, _ = alone._times(table, None)
        return alone._extend(self._new_log(), table, times)

    def _settings(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _SETTINGS}

    def _new_log(self) -> Log:
        for_class = self.label is not None
        options: dict[str, Any] = {"slack": self.slack, "side": self.side, "wait": self.wait}
        return Log(Tracker(self.target_risk, for_class=for_class, **options), self.delay)

    def _read_state(self, state: Path) -> tuple[Log, str | None]:
        """Return the log so far, and the format in which its dates were read."""
        content = formats.TRACKER.read(state)
        with formats.TRACKER.reading(state):
            earlier = {name: content["settings"][name] for name in _SETTINGS}
            date_format = msgspec.convert(content.get("date_format"), str | None)
        for name, value in self._settings().items():
            if earlier[name] != value:
                used = (
                    ("no ", Option(name))
                    if earlier[name] is None
                    else (Option(name, earlier[name]),)
                )
                raise InputError(f"{state} has used ", *used, ", which cannot change now.")
        return Log.from_dict(content, state), date_format

    def _with_empty_columns(self, table: Table) -> Table:
        """Return ``table`` with its named columns, even if the reader left one out as empty.

        A later batch may hold nothing but the cases to come, which have no truth or label yet.
        """
        if self.reading.columns:
            return table
        absent = [name for name in table.file_columns if name not in table.columns]
        blanks = [pl.Series(name, [None] * len(table), pl.Float64) for name in absent]
        whole = replace(table, frame=table.frame.hstack(blanks))
        excluded = set(map(whole.find, self.reading.exclude))
        kept = {*table.columns, *(set(map(whole.find, self.named_columns())) - excluded)}
        return (
            whole.select(name for name in table.file_columns if name in kept) if absent else table
        )

    def _extend(self, log: Log, table: Table, times: Floats) -> Tracked:
        """Return the limits of the table's last rows: all but those that ``log`` has forgotten."""
        if self.prediction is not None and table.find(self.prediction) == table.find(self.target):
            raise InputError("The forecast and the series must be different columns.")
        truths = table.numbers([self.target], allow_missing=True)[:, 0]
        forecasts, in_class = np.zeros(len(table)), np.ones(len(table), bool)
        if self.prediction is not None:
            forecasts = table.numbers([self.prediction], allow_missing=True)[:, 0]
        if self.label is not None:
            in_class, is_labelled = self._mark_class(table, self.label)
            truths[~is_labelled] = np.nan
        columns = times, forecasts, truths, in_class
        try:
            rows = log.extend(list(map(Row, *(column.tolist() for column in columns))))
        except RowError as error:
            place = f"{table.name}, {table.place(error.row)}: "
            raise FileError(place, *error.parts, " Nothing was counted.") from error
        return Tracked.of(rows, log.catch_up())

    def _mark_class(self, table: Table, label: str) -> tuple[Mask, Mask]:
        """Return which rows may be of the class, and which have a label yet."""
        cells = table.label_column(label)
        is_labelled = cells.is_not_null().to_numpy()
        labels = labels_of(table.without_rows(~is_labelled), label)
        in_class, word = ~is_labelled, str(self.only_class)
        # A later batch may well hold no row of the class. The first must, against a misspelling.
        is_continued = self.state is not None and Path(self.state).exists()
        is_alike = _fold(labels) == _fold(pl.Series([word]))[0]
        if is_alike.any() and labels.filter(is_alike).n_unique() == 1:
            in_class[is_labelled] = is_alike.to_numpy()
        elif is_alike.any() or not is_continued:
            in_class[is_labelled] = (labels == label_of(word, labels.unique().to_list())).to_numpy()
        return in_class, is_labelled

    def _times(self, table: Table, date_format: str | None) -> tuple[Floats, str | None]:
        """Return each row's time, and the format of dates that later batches should try first."""
        name, seconds = find_times(table.frame, self.time and table.find(self.time))
        if seconds is not None:
            if self.state is None or name is None or table.frame[name].dtype != pl.String:
                return seconds, date_format
            chosen = _choose_date_format(table, table.frame[name], date_format)
            read = to_seconds(table.frame[name], chosen)
            assert read is not None
            return read.to_numpy(), chosen or date_format
        if self.state is not None:
            raise InputQuestion(
                f"{table.name} shows no times, so a row that is sent again would count twice.",
                Answer(Option("time"), "a column holds each row's time, or a number that rises"),
            )
        return np.arange(len(table), dtype=float), None


def _choose_date_format(table: Table, times: pl.Series, earlier: str | None) -> str | None:
    """Return how to read the dates: as ``earlier`` batches were, lest a row get a second time."""
    distances = date_formats(times)
    if earlier in distances:
        return earlier
    likeliest = [name for name, far in distances.items() if far == min(distances.values())]
    # Formats that put the day, the month and the year in the same order agree on the dates' order.
    if len({re.sub("[bB]", "m", name).lower() for name in likeliest}) > 1:
        raise table.cell_error(
            times,
            times.is_not_null(),
            "does not show which number is the day. Write it as in 2024-01-31, or send several "
            "days at first. Nothing was counted.",
        )
    return next(iter(likeliest), None)


def _fold(labels: pl.Series) -> pl.Series:
    """Return the labels in one spelling, whichever way this batch was written and read."""
    return fold_labels(labels.cast(str).str.replace(r"^(-?\d+)\.0*$", "$1")).replace(_AS_NUMBERS)


def _advise_on_slack(tracked: Tracked) -> tuple[Part, ...]:
    """Return why the last of the cases to come got no limit, if they are too many for the slack."""
    is_known, slack = ~np.isnan(tracked.truth), tracked.certificate.slack
    coming = len(is_known) - 1 - max(np.flatnonzero(is_known), default=-1)
    has_limit = np.isfinite([tracked.low[-1], tracked.high[-1]]).any()
    if has_limit or 2 * coming < slack or not tracked.certificate.pending:
        return ()
    return (
        f"The last {coming:,} rows wait for their truths, and a slack of {slack:,} cannot cover "
        "them all, so some got no limit. Start again with ",
        Option("slack", int(coming) + SPARE_SLACK),
        " or more.",
    )


def _to_outcome(table: Table, tracked: Tracked, certificate: TrackingCertificate) -> Outcome:
    def save_plot(path: Path) -> None:
        from riskcert.plots import save_figure

        save_figure(tracked.plot(), path)

    first, is_known = len(table) - len(tracked.truth), ~np.isnan(tracked.truth)
    added = {
        "low": pl.Series(tracked.low).replace(-np.inf, None),
        "high": pl.Series(tracked.high).replace(np.inf, None),
        "failed": pl.Series(tracked.failed).set(pl.Series(~is_known), None),
    }
    named = (cells.alias(unused_name(name, table.columns)) for name, cells in added.items())
    rows = table.frame[first:].with_columns(named)
    # The rows after the last truth are the cases to come, whose limits are wanted now.
    coming = range(max(np.flatnonzero(is_known), default=-1) + 1, len(is_known))[-_AWAITED_SHOWN:]
    cells = [
        [table.place(first + at), repr(float(tracked.low[at])), repr(float(tracked.high[at]))]
        for at in coming
    ]
    lines = "\n".join(f"The limits for {place} are {low} and {high}." for place, low, high in cells)
    listing = Listing("Limits for the cases to come", "", ["row", "low", "high"], cells)
    return Outcome(
        sentence=certificate.sentence(),
        tables=[listing] if cells else [],
        paragraphs=[certificate, lines] if cells else [certificate],
        figures={
            **{name: cells.to_list() for name, cells in added.items()},
            "certificate": certificate.to_dict(),
        },
        rows=rows,
        writers=[certificate.save, partial(write_csv, rows), save_plot],
    )
