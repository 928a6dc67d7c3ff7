"""The scenarios that are set aside to shape designs. A path may depend on nothing else."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import special

from riskcert.compression import scan
from riskcert.samples import batches
from riskcert.samples.numbered import Pool
from riskcert.scenario.at_risk.claims import RiskTarget
from riskcert.scenario.cvx.residuals import Array, Point, direction, finite_part, generic_point
from riskcert.scenario.cvx.template import Built
from riskcert.scenario.search.design import Design
from riskcert.scenario.search.program import Program
from riskcert.scenario.search.tolerances import PERTURBATION, measured_tolerances

# An outlier lies this many widths of the central range beyond that range.
_OUTLYING = 5
# The range is estimated from so many scenarios.
_ROWS_FOR_RANGE = 500
# So many outliers are tested for whether any design could meet them.
_OUTLIERS_TRIED = 8
# A rate of violations is smoothed over this many standard deviations of a residual.
_SMOOTHING = 0.2
# Tolerances are measured on so many scenarios.
_ROWS_FOR_TOLERANCES = 128
# A residual may be rounding below this share of its size, and a solver's error below the next.
_ROUNDING = 1e-13
_SOLVER_ERROR = 1e-7
# A solver's error in an entry: as a share of its variable's largest entry, and of the design's.
_OF_OWN = 1e-6
_OF_LARGEST = 1e-10


class Uncounted:
    """A program with its uncounted scenarios.

    Attributes:
        pool: The scenarios as samples.
        batch: Their rows, less gross outliers, which would decide every mean.
        aims: For each claim, the share of the counted samples that a design may violate.
        claim_of: For each of a scenario's residuals, the number of its claim.
    """

    def __init__(self, program: Program, pool: Pool, claims: list[RiskTarget], aims: Array) -> None:
        self.program, self.pool, self.claims, self.aims = program, pool, claims, aims
        self.claim_of = np.argmax([claim.columns for claim in claims], axis=0)

    def __len__(self) -> int:
        return len(self.pool)

    @property
    def has_undefined(self) -> bool:
        """Whether some residual is not a finite number."""
        return not np.isfinite(self._generic_table).all()

    @cached_property
    def _generic_table(self) -> Array:
        point = generic_point(self.program.variables)
        return self.program.template.table(point, self.pool.held.batch)

    @cached_property
    def kept(self) -> Array:
        """A mask of the rows that are no gross outliers, and whose residuals are defined."""
        table = self._generic_table
        share = float(np.clip(self.aims.max(), 0.02, 0.25))
        low, high = np.quantile(
            finite_part(table[:: 1 + len(table) // _ROWS_FOR_RANGE]), [share, 1 - share], axis=0
        )
        reach = np.where(high > low, _OUTLYING * (high - low), np.inf)
        kept = ((table >= low - reach) & (table <= high + reach)).all(axis=1)
        if np.mean(~kept) <= self.aims.min() / 2:
            return np.asarray(kept)
        # So many may be more than the target allows, and a design has to meet them if it can.
        some = batches.take(self.pool.held.batch, np.flatnonzero(~kept)[:_OUTLIERS_TRIED])
        return np.asarray(
            kept | (kept.mean() < 0.5 or not self.program.subproblem.is_infeasible(some))
        )

    @cached_property
    def batch(self) -> batches.Batch:
        return batches.take(self.pool.held.batch, np.flatnonzero(self.kept))

    def table(self, point: Point) -> Array:
        """Return the residuals of `batch`."""
        return self.built.table(point)

    def worst(self, scaled: Array, claim_of: Array) -> Array:
        """Return the largest entry of a table for each row, and for the columns of each claim."""
        if len(self.claims) == 1:
            return np.asarray(scaled.max(axis=1, keepdims=True))
        claims = range(len(self.claims))
        return np.column_stack([scaled[:, claim_of == claim].max(axis=1) for claim in claims])

    def by_sample(self, scores: Array) -> Array:
        """Turn the scores of `batch` into those of samples. An outlier scores as the worst row."""
        full = np.tile(scores.max(axis=0), (len(self.kept), 1))
        full[self.kept] = scores
        edges = self.pool.held.edges
        return full if edges is None else np.maximum.reduceat(full, edges[:-1])

    def estimate_spending(self, design: Design) -> float:
        """Return a smoothed share of the allowance that ``design`` spends, by its worst claim."""
        table = finite_part(self.table(design.point))
        spread = table.std(axis=0)
        scaled = np.divide(table, spread, np.full(table.shape, -np.inf), where=spread > 0)
        rates = special.expit(self.worst(scaled, self.claim_of) / _SMOOTHING).mean(axis=0)
        return float(np.max(rates / self.aims))

    def looks_safe(self, design: Design, share: float = 1.0) -> bool:
        """Return whether ``design`` violates at most this ``share`` of what the targets allow."""
        violators = scan(self.pool, self.program.score, design, 1).violators
        return bool(violators <= share * self.aims.min() * len(self))

    @cached_property
    def _some(self) -> Built:
        count = batches.count(self.batch)
        rows = np.arange(0, count, 1 + count // _ROWS_FOR_TOLERANCES)
        return Built(self.program.template, batches.take(self.batch, rows))

    @cached_property
    def built(self) -> Built:
        """The constraints of `batch`."""
        return Built(self.program.template, self.batch)

    def with_tolerances(self, design: Design) -> Design:
        """Return a ``design`` that was solved for no scenario, with tolerances to judge it by.

        It violates scenarios on purpose. So a residual counts as the solver's error only in a
        constraint that no scenario moves, and only if it is tiny.
        """
        point = design.point

        def table(at: Point) -> Array:
            return finite_part(self._some.table(at))

        here = table(point)
        terms = (table(point.perturbed(PERTURBATION)) - here) / PERTURBATION
        error = here.max(axis=0, initial=0)
        is_tiny = error <= _SOLVER_ERROR * np.abs(terms).max(axis=0)
        if error[is_tiny].any():
            is_tiny &= is_certain(table, point)
        measured = measured_tolerances(here - here.max(axis=0) + error * is_tiny, terms)
        # Where no scenario comes within the tolerance, any violation at all can be counted.
        is_needed = (np.abs(here) < measured.tolerance).any(axis=0)
        measured = replace(measured, tolerance=measured.tolerance * is_needed)
        return replace(design, tolerances=measured.at_most(self.program.tolerance))


def is_certain(table: Callable[[Point], Array], point: Point) -> Array:
    """Return a mask of the residuals that vary by no more than a solver's error makes them."""
    sizes = {key: np.abs(value).max() for key, value in point.variables.items()}
    least = _OF_LARGEST * max(sizes.values())
    beside = {
        key: value + max(_OF_OWN * sizes[key], least) * direction(value)
        for key, value in point.variables.items()
    }
    here = table(point)
    noise = np.ptp(table(Point(beside, point.parameters)) - here, axis=0)
    return np.asarray(np.ptp(here, axis=0) <= noise + _ROUNDING * np.abs(here[0]))
