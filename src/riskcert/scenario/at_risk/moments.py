"""Designs under which each constraint holds at its mean plus some standard deviations."""

import cvxpy as cp
import numpy as np

from riskcert.scenario.at_risk.affine import ResidualMatrices
from riskcert.scenario.at_risk.uncounted import Uncounted, is_certain
from riskcert.scenario.cvx.residuals import Array
from riskcert.scenario.search.design import Design
from riskcert.scenario.solvers.faults import Failure

# These rules of thumb affect only speed.
# The first solve gets the sparsest constraints, with this many coefficients in all.
_FIRST_COEFFICIENTS = 20_000
# A constraint within this many standard deviations of failing is added along with those that fail.
_NEARLY_ACTIVE = 1.0


class Moments:
    """The approximation mean + margin × standard deviation <= 0, for each constraint.

    Attributes:
        is_linear: Whether no standard deviation depends on the design.
    """

    def __init__(self, uncounted: Uncounted, rows: ResidualMatrices) -> None:
        self._uncounted, self._rows = uncounted, rows
        self._is_cone = rows.deviations[:, :, 1:].any(axis=(1, 2))
        self.is_linear = not self._is_cone.any()
        counts = np.count_nonzero(rows.deviations, axis=(1, 2)) + np.count_nonzero(rows.mean, 1)
        order = np.argsort(counts, kind="stable")
        self._in_program = np.zeros(len(counts), bool)
        self._in_program[order[np.cumsum(counts[order]) <= _FIRST_COEFFICIENTS]] = True
        self.is_precise = False
        # A normal tail beyond m standard deviations is at most exp(−m²/2).
        self.first_margins = np.sqrt(-2 * np.log(uncounted.aims))

    def solve(self, margins: Array) -> Design:
        """Return the best design with these margins, by constraint generation."""
        sigmas = margins[self._uncounted.claim_of]
        while True:
            design = self._uncounted.program.subproblem.solve_under(
                self._constraints(sigmas), self.is_precise
            )
            if design.point is None:
                if design.failure is Failure.INFEASIBLE or self._in_program.all():
                    return design
                self._in_program[:] = True
                continue
            mean, deviation = self._moments(design)
            if not np.any((mean + sigmas * deviation > 0) & ~self._in_program):
                return design
            self._in_program |= mean + (sigmas + _NEARLY_ACTIVE) * deviation > 0

    def needed_margins(self, design: Design) -> Array:
        """Return the margin at which each uncounted row would be met, by designs near this one."""
        mean, deviation = self._moments(design)
        varies = ~is_certain(self._rows.table, design.point)
        scale = np.where(varies, deviation, 1)
        scores, at_mean = (
            self._uncounted.worst(np.where(varies, table / scale, -np.inf))
            for table in (self._rows.table(design.point), mean[None])
        )
        with np.errstate(invalid="ignore"):
            return np.asarray(scores - at_mean)

    def _moments(self, design: Design) -> tuple[Array, Array]:
        """Return the mean and the standard deviation of each residual at ``design``."""
        x = self._rows.flat(design.point)
        return self._rows.mean @ x, np.linalg.norm(self._rows.deviations @ x, axis=1)

    def _constraints(self, sigmas: Array) -> list[cp.Constraint]:
        rows, constraints = self._rows, []
        if np.any(linear := self._in_program & ~self._is_cone):
            shifted = rows.mean[linear]
            shifted[:, 0] += sigmas[linear] * np.linalg.norm(rows.deviations[linear, :, 0], axis=1)
            constraints.append(rows.expression(shifted) <= 0)
        if np.any(cones := self._in_program & self._is_cone):
            scaled = rows.deviations[cones] * np.maximum(sigmas[cones], 0)[:, None, None]
            stacked = rows.expression(scaled.reshape(-1, scaled.shape[2]))
            vectors = cp.reshape(stacked, scaled.shape[:2], order="C")
            constraints.append(cp.SOC(rows.expression(-rows.mean[cones]), vectors, axis=1))
        return constraints
