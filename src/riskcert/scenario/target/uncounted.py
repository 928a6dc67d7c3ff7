"""The scenarios that are set aside to shape designs. A path may depend on nothing else."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from riskcert.samples import batches
from riskcert.samples.pool import Pool
from riskcert.scenario.cvx.residuals import Array, Point, anywhere, finite_part
from riskcert.scenario.search.design import Design
from riskcert.scenario.search.learner import ProgramLearner
from riskcert.scenario.search.tolerances import measured_tolerances
from riskcert.scenario.target.claims import Claim

# An outlier lies this many widths of the central range beyond that range.
_OUTLYING = 5
_ROWS_FOR_TOLERANCES = 128
_PERTURBATION, _MOVE = 1e-6, 1e-3
_CANCELLED, _ROUNDING, _SOLVER_ERROR = 1e-3, 1e-13, 1e-7


class Uncounted:
    """A program with its uncounted scenarios.

    Attributes:
        pool: The scenarios as samples.
        batch: Their rows, less gross outliers, which would decide every mean.
        aims: For each claim, the share of the counted samples that a design may violate.
        claim_of: For each of a scenario's residuals, the number of its claim.
    """

    def __init__(
        self, program: ProgramLearner, pool: Pool, claims: list[Claim], aims: Array
    ) -> None:
        self.program, self.pool, self.claims, self.aims = program, pool, claims, aims
        self.claim_of = np.argmax([claim.columns for claim in claims], axis=0)

    def __len__(self) -> int:
        return len(self.pool)

    @cached_property
    def kept(self) -> Array:
        """A mask of the rows that are no gross outliers."""
        table = self.program.template.table(anywhere(self.program.variables), self.pool.held.batch)
        table, share = finite_part(table), float(np.clip(self.aims.max(), 0.02, 0.25))
        low, high = np.quantile(table[:1000], [share, 1 - share], axis=0)
        reach = np.where(high > low, _OUTLYING * (high - low), np.inf)
        kept = ((table >= low - reach) & (table <= high + reach)).all(axis=1)
        # More than the target allows are no outliers: a design has to reckon with them.
        return np.asarray(kept | (np.mean(~kept) > self.aims.min() / 2))

    @cached_property
    def batch(self) -> batches.Batch:
        return batches.take(self.pool.held.batch, np.flatnonzero(self.kept))

    def table(self, point: Point) -> Array:
        """Return the residuals of `batch`."""
        return self.program.template.table(point, self.batch)

    def worst(self, scaled: Array) -> Array:
        """Return the largest entry of a table for each of its rows and each claim."""
        if len(self.claims) == 1:
            return np.asarray(scaled.max(axis=1, keepdims=True))
        return np.column_stack([scaled[:, claim.columns].max(axis=1) for claim in self.claims])

    def by_sample(self, scores: Array) -> Array:
        """Turn the scores of `batch` into those of samples. An outlier scores as the worst row."""
        full = np.tile(scores.max(axis=0), (len(self.kept), 1))
        full[self.kept] = scores
        edges = self.pool.held.edges
        return full if edges is None else np.maximum.reduceat(full, edges[:-1])

    def with_tolerances(self, design: Design) -> Design:
        """Return a ``design`` that was solved for no scenario, with tolerances to judge it by.

        It violates scenarios on purpose. So a residual counts as the solver's error only in a
        constraint that no scenario moves, and only if it is tiny.
        """
        template, point = self.program.template, design.point
        batch = batches.take(self.batch, slice(_ROWS_FOR_TOLERANCES))
        here, ahead, away = (
            finite_part(template.table(at, batch))
            for at in (point, point.perturbed(_PERTURBATION), point.moved(_MOVE))
        )
        terms = (ahead - here) / _PERTURBATION
        size = np.abs(terms).max(axis=0)
        fixed = np.ptp(here, axis=0) <= _CANCELLED * np.ptp(away, axis=0) + _ROUNDING * size
        error = np.clip(here.max(axis=0), 0, None)
        error = np.where(fixed & (error <= _SOLVER_ERROR * size), error, 0)
        measured = measured_tolerances(here - here.max(axis=0) + error, terms)
        return replace(design, tolerances=measured.at_most(self.program.tolerance))
