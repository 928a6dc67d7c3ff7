"""A linear second stage as columns of residuals, one for each feasibility cut that is known.

A scenario's shortfall is the largest of its cuts, and each of those is additive in the scenario. So
the paths for one stage apply, with cuts added as the designs show a need for them.
"""

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np

from riskcert.samples import batches
from riskcert.scenario.at_risk.affine import FeatureRows, whiten
from riskcert.scenario.at_risk.margins import Approximation
from riskcert.scenario.at_risk.master import RELAXED, Integers
from riskcert.scenario.at_risk.uncounted import Uncounted
from riskcert.scenario.cvx.linear import entries
from riskcert.scenario.cvx.residuals import Array, snap_to_zero
from riskcert.scenario.recourse.bases import FixedRecourse
from riskcert.scenario.recourse.cuts import read_limits
from riskcert.scenario.recourse.program import RecourseProgram
from riskcert.scenario.recourse.simplex import Basis
from riskcert.scenario.search.design import Design

# These rules of thumb only shape designs. The test of a path is valid for any of them.
# Cuts come from scenarios this many times as far from their mean, so that safe designs show some.
_STRETCH = 1.5
# The most cuts that one design adds, and the most that there are in all.
_NEW_CUTS = 30
_MOST_CUTS = 600
# A search for cuts ends after this many solves of a second stage that give no new one.
_PATIENCE = 60
# The most rounds of cuts for one design, and the most if each round searches for integers.
_MOST_ROUNDS = 25
_MOST_SEARCHES = 4
# A design's tolerance is measured on those of so many scenarios that it meets.
_ROWS_FOR_TOLERANCE = 6
# A number below this share of its terms is rounding.
_ROUNDING = 1e-10


class UncountedStages(Uncounted):
    """Uncounted scenarios whose second stages differ only in their right-hand sides.

    Attributes:
        limits: Those sides for a first stage of 0, with a row for each scenario.
    """

    program: RecourseProgram
    fixed: FixedRecourse
    limits: Array

    @classmethod
    def of(cls, program: RecourseProgram, given: Uncounted) -> Self | None:
        """Return the ``given`` scenarios in this form, or None if they do not have it."""
        program = program.made_from(batch := given.pool.held.batch)
        template, fixed = program.template, program.template.fixed
        if fixed is None or template.has_integer_recourse or not template.variables:
            return None
        if (limits := read_limits(template, fixed, batch)) is None:
            return None
        made = cls(program, given.pool, given.claims, given.aims)
        made.fixed, made.limits = fixed, limits.T
        return made

    @cached_property
    def _generic_table(self) -> Array:
        return self.limits

    def with_tolerances(self, design: Design) -> Design:
        template, some = self.program.template, batches.take(self.batch, slice(_ROWS_FOR_TOLERANCE))
        shortfalls = template.solved(design.point, template.stage(some), cold=True)[1]
        met = np.flatnonzero(shortfalls <= _ROUNDING * np.abs(self.limits[0]).max())
        pieces, zeros = template.pieces(batches.take(some, met)), np.zeros(len(met))
        measured = self.program.subproblem.measure(design.point, pieces, zeros, zeros)
        return replace(design, tolerances=measured.tolerances)


class Cuts:
    """The dual vectors that the uncounted scenarios have given so far."""

    def __init__(self, uncounted: UncountedStages) -> None:
        self._fixed, self._variables = uncounted.fixed, uncounted.program.template.variables
        limits, slopes = uncounted.limits[uncounted.kept], uncounted.fixed.first_stage
        self._slopes = np.pad(slopes, ((0, limits.shape[1] - len(slopes)), (0, 0)))
        self._mean = limits.mean(axis=0)
        self._features = whiten(limits[:, np.ptp(limits, axis=0) > 0])
        self._loadings = self._features.T @ (limits - self._mean) / len(limits)
        self._stretched = self._mean + _STRETCH * (limits - self._mean)
        self._duals: dict[bytes, Array] = {}
        self._bases: list[Basis] = []
        self._add_at(np.zeros(slopes.shape[1]))

    def __len__(self) -> int:
        return len(self._duals)

    def copy(self) -> Self:
        """Return cuts that go on from these, and that nothing done to these will change."""
        other = copy(self)
        other._duals, other._bases = dict(self._duals), []
        return other

    def as_rows(self) -> FeatureRows:
        """Return a column for each cut."""
        duals = np.array([*self._duals.values()])
        slopes = duals @ self._slopes
        slopes[np.abs(slopes) <= _ROUNDING * (duals @ np.abs(self._slopes))] = 0
        mean = np.column_stack([-duals @ self._mean, slopes])
        deviations = np.zeros((len(duals), len(self._loadings), mean.shape[1]))
        deviations[:, :, 0] = -duals @ self._loadings.T
        owners = np.arange(len(duals)), np.zeros(len(duals), int)
        return FeatureRows(self._variables, *owners, self._features, mean, deviations)

    def add_for(self, design: Design) -> bool:
        """Add the cuts of scenarios that ``design`` fails, and return whether any is new."""
        return self._add_at(entries(design.point, self._variables))

    def _add_at(self, x: Array) -> bool:
        limits, before = self._stretched - self._slopes @ x, len(self)
        # Scenarios that are far from the mean come first, as the likeliest to give a new cut.
        order = np.argsort(-np.linalg.norm(self._features, axis=1), kind="stable")
        waited = 0
        for _, found, duals in self._fixed.bunches(limits[order].T, self._bases):
            duals, waited = snap_to_zero(duals, _ROUNDING).clip(0), waited + 1
            # A cut that holds no variable marks scenarios that no design meets.
            moves = np.abs(duals @ self._slopes) > _ROUNDING * (duals @ np.abs(self._slopes))
            key = (duals.round(9) + 0.0).tobytes()
            if found[-1].max() > 0 and moves.any() and key not in self._duals:
                self._duals[key], waited = duals, 0
            if len(self) >= min(before + _NEW_CUTS, _MOST_CUTS) or waited > _PATIENCE + len(
                self._bases
            ):
                break
        return len(self) > before


class WithCuts:
    """An approximation that is made anew, by ``make``, whenever a design shows further ``cuts``."""

    def __init__(self, cuts: Cuts, make: Callable[[FeatureRows], Approximation]) -> None:
        self._cuts, self._make, self._inner = cuts, make, make(cuts.as_rows())
        self.first_margins, self.master = self._inner.first_margins, self._inner.master

    def solve(self, margins: Array, integers: Integers = RELAXED) -> Design:
        """Return a design that meets these margins in the cuts that it gives."""
        for _ in range(_MOST_ROUNDS if integers.gap is None else _MOST_SEARCHES):
            design = self._inner.solve(margins, integers)
            if design.point is None or not self._cuts.add_for(design):
                break
            self._inner = self._make(self._cuts.as_rows())
            self._inner.needed_margins(design)
            if self._inner.is_met(design, margins):
                break
        return design

    def needed_margins(self, design: Design) -> Array:
        """Return the margin at which each uncounted row would meet the known cuts."""
        return self._inner.needed_margins(design)

    def is_met(self, design: Design, margins: Array) -> bool:
        """Return whether ``design`` has these margins in the known cuts, or very nearly."""
        return self._inner.is_met(design, margins)
