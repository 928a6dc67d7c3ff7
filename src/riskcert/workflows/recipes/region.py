"""The recipe of ``riskcert region``."""

from dataclasses import replace
from typing import Annotated

import numpy as np

from riskcert import formats
from riskcert.arrays import Mask
from riskcert.certificate import Certificate
from riskcert.errors import FileError
from riskcert.fields import About
from riskcert.fields.shared import Probability, Seed
from riskcert.learn.regions import Region, Shape, smallest_region
from riskcert.samples import Samples, as_samples, set_aside
from riskcert.samples.batches import Batch
from riskcert.tables import Table
from riskcert.tables.spelling import plain_numbers
from riskcert.tables.table import listed
from riskcert.workflows.recipes.base import CertifiedOutcome, Recount, TableRecipe
from riskcert.workflows.rows import coordinates, reading_of
from riskcert.workflows.saved import Saved, SavedRegion

# A region counts as rebuilt if its ends agree to this share of its width.
_REBUILT_WITHIN = 1e-5


class RegionRecipe(TableRecipe, frozen=True, kw_only=True, tag="region"):
    """Certify the smallest box, ball or ellipsoid around a table's rows.

    It spans every column that holds numbers. The certificate bounds the probability that a new
    row falls outside. With `target_risk` the region leaves outliers out, and is much smaller.
    """

    EXAMPLES = ("riskcert region examples/pumps.csv --shape ellipsoid --out envelope",)
    RESULT = formats.REGION
    FILES = (formats.CERTIFICATE.file, RESULT.file)

    shape: Annotated[
        Shape,
        About(
            "Shape",
            "A ball needs all columns in one unit; the others do not.",
            "choice",
            first=True,
        ),
    ] = "box"
    target_risk: Annotated[
        Probability | None,
        About(
            "Share that may fall outside",
            "Leave rows outside, up to this probability for a new one.",
            "number",
            "RISK",
            first=True,
        ),
    ] = None
    seed: Seed = 0

    def recount(self, table: Table, saved: Saved | None, certificate: Certificate) -> Recount:
        table = self.as_recorded(table)
        if isinstance(saved, SavedRegion):
            names = list(saved.result.names)
        else:
            names = self._choose_columns(table)[0].columns
        points = coordinates(table, names, reading_of(table)).numbers()
        return region_recount(
            as_samples(points, groups=self.group_labels(table), per=self.per), saved, certificate
        )

    def _choose_columns(self, table: Table) -> tuple[Table, list[str]]:
        """Return the columns that make the region, and notes on the others."""
        measured = self.without_group(table)
        text = {*self.declared_text(table), *_columns_without_numbers(measured)}
        wordy = [] if self.reading.columns else [c for c in measured.columns if c in text]
        if wordy == measured.columns:
            raise FileError(f"{table.name} has no column of numbers to make a region from.")
        measured, notes = self.without_serial_numbers(measured.drop(wordy))
        if wordy:
            notes.append(f"Left out, as they hold text or nothing: {listed(wordy)}.")
        return measured, [f"The columns are {listed(measured.columns)}.", *notes]

    def _run(self, table: Table) -> CertifiedOutcome:
        measured, notes = self._choose_columns(table)
        reading = reading_of(table)
        points = coordinates(table, measured.columns, reading)
        as_used = replace(table, frame=table.frame.with_columns(points.frame))
        found = smallest_region(
            self.admit(points.numbers(), as_used, measured.columns),
            self.shape,
            risk=self.target_risk,
            rng=self.seed,
            beta=self.beta,
        )
        region = replace(found.region, columns=tuple(measured.columns), reading=reading)
        certificate = self.recorded_in(found.certificate, *notes)
        return CertifiedOutcome.of(SavedRegion(region), certificate, [region, certificate])


def region_recount(
    samples: Samples, saved: Saved | None, certificate: Certificate | None = None
) -> Recount:
    """Return the evidence for the smallest region around ``samples``."""

    def region() -> Region:
        assert isinstance(saved, SavedRegion), "Without the saved region, no row is judged."
        return saved.result

    def is_outside(rows: Batch) -> Mask:
        return ~region().contains(rows)

    def rebuilds(support: Samples) -> bool:
        rows = support.take(support.at_ranks(np.arange(len(support))))
        again = smallest_region(rows, region().shape, independent=True)  # type: ignore[arg-type]
        ends = np.array(region().extent())
        gaps = np.abs(ends - again.region.extent())
        return bool(np.all(gaps <= _REBUILT_WITHIN * np.ptp(ends, axis=0) + 1e-12 * np.abs(ends)))

    if certificate is None or not certificate.meets_target:
        return Recount(("region",), samples, is_outside, rebuilds)
    aside = max(len(samples) - certificate.n, 0)
    counted = set_aside(samples, aside, certificate.settings.get("seed", 0))[1]
    return Recount(("region",), counted, is_outside)


def _columns_without_numbers(table: Table) -> list[str]:
    # A column that mixes numbers and words stays, and is refused. So any one row tells which
    # columns are used, and no uncounted row has a say in it.
    return [
        column.name
        for column in table.frame
        if not (column if column.dtype.is_numeric() else plain_numbers(column, ".")).count()
    ]
