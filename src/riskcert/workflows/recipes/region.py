"""The recipe of ``riskcert region``."""

from dataclasses import replace
from typing import Annotated, Any

import numpy as np

from riskcert import formats
from riskcert.certificate import Certificate
from riskcert.errors import FileError
from riskcert.learn.regions import Shape, smallest_region
from riskcert.samples import Samples, as_samples, set_aside
from riskcert.tables import Table
from riskcert.tables.spelling import plain_numbers
from riskcert.tables.table import listed
from riskcert.workflows.recipes.base import Outcome, RecordedSeed, Recount, TableRecipe, option
from riskcert.workflows.rows import coordinates, reading_of

_REBUILT_WITHIN = 1e-5


class RegionRecipe(TableRecipe, frozen=True, kw_only=True, tag="region"):
    """Certify the smallest box, ball or ellipsoid around a table's rows.

    It spans every column that holds numbers. The certificate bounds the probability that a new
    row falls outside. With --target-risk the region leaves outliers out, and is much smaller.

    Example:

    \b
        riskcert region examples/pumps.csv --shape ellipsoid --out envelope
    """

    RESULT = formats.REGION

    shape: Annotated[Shape, option("A ball needs all columns in one unit; the others do not.")] = (
        "box"
    )
    target_risk: (
        Annotated[
            float,
            option("Leave rows outside, up to this probability for a new one.", gt=0, lt=1),
        ]
        | None
    ) = None
    seed: RecordedSeed = 0

    def recount(self, table: Table, saved: Any, certificate: Certificate) -> Recount:
        table = self.as_recorded(table)
        names = saved.columns if saved else self._measured(table)[0].columns
        points = coordinates(table, names, reading_of(table)).numbers()
        return region_recount(
            as_samples(points, groups=self.group_labels(table)), saved, certificate
        )

    def _measured(self, table: Table) -> tuple[Table, list[str]]:
        """Return the columns that make the region, and notes on the others."""
        measured = self.ungrouped(table)
        text = {*self.declared_text(table), *_without_numbers(measured)}
        wordy = [] if self.reading.get("columns") else [c for c in measured.columns if c in text]
        if wordy == measured.columns:
            raise FileError(f"{table.name} has no column of numbers to make a region from.")
        measured, notes = self.without_serial_numbers(measured.drop(wordy))
        notes += [f"Left out, as they hold text or nothing: {listed(wordy)}."] * bool(wordy)
        return measured, [f"The columns are {listed(measured.columns)}.", *notes]

    def _run(self, table: Table) -> Outcome:
        measured, notes = self._measured(table)
        reading = reading_of(table)
        points = coordinates(table, measured.columns, reading)
        as_used = replace(table, frame=table.frame.with_columns(points.frame))
        found = smallest_region(
            self.admitted(points.numbers(), as_used, measured.columns),
            self.shape,
            risk=self.target_risk,
            rng=self.seed,
            beta=self.beta,
        )
        region = replace(found.region, columns=tuple(measured.columns), reading=reading)
        certificate = self.recorded_in(found.certificate, *notes)
        return Outcome(region, certificate, [region, certificate])


def region_recount(samples: Samples, saved: Any, certificate: Certificate | None = None) -> Recount:
    """Return the evidence for the smallest region around ``samples``."""
    if certificate is not None and certificate.budget is not None:
        aside = max(len(samples) - certificate.n, 0)
        counted = set_aside(samples, aside, certificate.settings.get("seed", 0))[1]
        return Recount(("region",), counted, lambda rows: ~saved.contains(rows))

    def rebuilds(support: Samples) -> bool:
        again = smallest_region(
            support.take(support.at_ranks(np.arange(len(support)))), saved.shape, independent=True
        )
        ends = np.array(saved.extent())
        gaps = np.abs(ends - again.region.extent())
        return bool(np.all(gaps <= _REBUILT_WITHIN * np.ptp(ends, axis=0) + 1e-12 * np.abs(ends)))

    return Recount(("region",), samples, lambda rows: ~saved.contains(rows), rebuilds)


def _without_numbers(table: Table) -> list[str]:
    # A column that mixes numbers and words stays, and is refused. So any one row tells which
    # columns are used, and no uncounted row has a say in it.
    return [
        column.name
        for column in table.frame
        if not (column if column.dtype.is_numeric() else plain_numbers(column, ".")).count()
    ]
