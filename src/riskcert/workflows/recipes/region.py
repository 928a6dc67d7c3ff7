"""The recipe of ``riskcert region``."""

import math
from dataclasses import replace
from typing import Annotated, Any

import numpy as np

from riskcert import formats
from riskcert.certificate import Certificate
from riskcert.compression.targets import check_target
from riskcert.errors import FileError
from riskcert.fields import About
from riskcert.fields.shared import Probability, Seed
from riskcert.learn.regions import Shape, smallest_region
from riskcert.learn.regions.points import as_points
from riskcert.learn.regions.smallest import largest_k_of
from riskcert.samples import Samples, as_samples, seed_of, set_aside
from riskcert.tables import Table
from riskcert.tables.spelling import plain_numbers
from riskcert.tables.table import listed
from riskcert.workflows.recipes.base import CertifiedOutcome, TableRecipe
from riskcert.workflows.recount import (
    COMPRESSIONS,
    LAST_DIGITS,
    THRESHOLDS,
    Recount,
)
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
        samples = as_samples(points, groups=self.group_labels(table), per=self.per)
        asked: dict[str, Any] = {"shape": self.shape, "risk": self.target_risk, "seed": self.seed}
        return region_recount(samples, saved, certificate, **asked)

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
    samples: Samples,
    saved: Saved | None,
    certificate: Certificate,
    *,
    shape: Any,
    risk: Any = None,
    seed: Any = None,
    expected_k: int | None = None,
) -> Recount:
    """Return the evidence for the region that `smallest_region` makes with these options."""
    found = Recount(("region",), samples, None, seed=seed_of(seed), guesses_k=[expected_k])
    columns = as_points(samples.take(samples.ids()[:1])).shape[1]
    if risk is None:
        largest = largest_k_of(shape, columns) or math.inf
        found = replace(found, theorems=COMPRESSIONS, least_largest_k=largest)
    else:
        # Releases choose the pilot's size in their own ways, and its size decides its rows.
        pilot = min(max(len(samples) - certificate.n, 0), len(samples) - 1)
        counted, target = set_aside(samples, pilot, found.seed)[1], check_target("risk", risk)
        found = replace(found, samples=counted, theorems=THRESHOLDS, target=target)
    if not isinstance(saved, SavedRegion):
        return found
    region = saved.result
    if region.shape != shape or region.shape not in certificate.event:
        raise FileError(f"The saved {region.shape} is not the shape that was asked for and named.")

    def rebuilds(support: Samples) -> bool:
        again = smallest_region(support.take(support.ids()), shape, independent=True)
        ends = np.array(region.extent())
        gaps = np.abs(ends - again.region.extent())
        return bool(np.all(gaps <= _REBUILT_WITHIN * np.ptp(ends, axis=0) + 1e-12 * np.abs(ends)))

    found = replace(found, score=region.distance, rounding=LAST_DIGITS)
    return replace(found, rebuilds=rebuilds) if risk is None else found


def _columns_without_numbers(table: Table) -> list[str]:
    # A column that mixes numbers and words stays, and is refused. So any one row tells which
    # columns are used, and no uncounted row has a say in it.
    return [
        column.name
        for column in table.frame
        if not (column if column.dtype.is_numeric() else plain_numbers(column, ".")).count()
    ]
