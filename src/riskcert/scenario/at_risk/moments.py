"""Designs under which each constraint holds at its mean plus some standard deviations."""

import numpy as np
from scipy import sparse

from riskcert.scenario.at_risk.affine import FeatureRows
from riskcert.scenario.at_risk.master import RELAXED, Integers, Master, Restriction
from riskcert.scenario.at_risk.uncounted import Uncounted, is_certain
from riskcert.scenario.cvx.residuals import Array
from riskcert.scenario.cvx.structure import is_whole
from riskcert.scenario.search.design import Design
from riskcert.scenario.solvers.faults import Failure

# These rules of thumb only shape designs. The test of a path is valid for any of them.
# The first solve gets the sparsest constraints, with this many coefficients in all.
_FIRST_COEFFICIENTS = 20_000
# A constraint within this many standard deviations of failing is added along with those that fail.
_NEARLY_ACTIVE = 1.0
# A search for integers is repeated, with more cuts, at most so often...
_MOST_SEARCHES = 3
# ...and only if its design misses a constraint by this many standard deviations.
_CLOSE_ENOUGH = 0.04
# The share of the terms by which a solver may miss a constraint.
_SOLVER_ERROR = 1e-7


class Moments:
    """The approximation mean + margin × standard deviation <= 0, for each constraint.

    That is a cone, unless the deviation is the same for every design. A search for integers gets
    the cones' tangents at earlier designs in their place (outer approximation).
    """

    def __init__(self, uncounted: Uncounted, rows: FeatureRows, master: Master) -> None:
        self._uncounted, self._rows, self.master = uncounted, rows, master
        counts = np.count_nonzero(rows.deviations, axis=(1, 2)) + np.count_nonzero(rows.mean, 1)
        order = np.argsort(counts, kind="stable")
        self._in_program = np.zeros(len(counts), bool)
        self._in_program[order[np.cumsum(counts[order]) <= _FIRST_COEFFICIENTS]] = True
        sizes = [each.size for each in rows.variables]
        self._is_whole = np.array([is_whole(each) for each in rows.variables])
        binary = [each.attributes["boolean"] is True for each in rows.variables]
        self._is_binary = np.repeat(binary, sizes)
        # Each tangent is a lower bound on the deviation of one column.
        self._tangents: dict[tuple[int, bytes], Array] = {}
        # A normal tail beyond m standard deviations is at most exp(−m²/2).
        self.first_margins = np.sqrt(-2 * np.log(uncounted.aims))

    def solve(self, margins: Array, integers: Integers = RELAXED) -> Design:
        """Return the best design with these margins, or a good one if it searches for integers."""
        sigmas = margins[self._rows.claim_of]
        if integers.gap is None or not self._rows.is_cone.any():
            return self._generate(sigmas, integers)
        if (relaxed := self._generate(sigmas, RELAXED)).point is None:
            return relaxed
        near = relaxed
        for _ in range(_MOST_SEARCHES):
            cuts = self._make_cuts(sigmas, near)
            if (near := self._generate(sigmas, integers, cuts)).point is None:
                break
            exact = near if self._is_whole.all() else self._generate(sigmas, Integers(like=near))
            is_close = abs(exact.cost - near.cost) <= integers.gap * abs(near.cost)
            if exact.point is not None:
                near = exact
                if is_close and self.is_met(exact, margins):
                    break
        return near

    def is_met(self, design: Design, margins: Array) -> bool:
        """Return whether ``design`` has these margins, or very nearly."""
        mean, deviation = self._moments(design)
        excess = mean + (margins[self._rows.claim_of] - _CLOSE_ENOUGH) * deviation
        terms = np.abs(self._rows.mean) @ np.abs(self._rows.flat(design.point))
        return bool(np.all(excess <= _SOLVER_ERROR * terms.max()))

    def needed_margins(self, design: Design) -> Array:
        """Return the margin at which each uncounted row would be met, by designs near this one."""
        mean, deviation = self._moments(design)
        varies = ~is_certain(self._rows.table, design.point)
        scale = np.where(varies, deviation, 1)
        scores, at_mean = (
            self._uncounted.worst(np.where(varies, table / scale, -np.inf), self._rows.claim_of)
            for table in (self._rows.table(design.point), mean[None])
        )
        with np.errstate(invalid="ignore"):
            return np.asarray(scores - at_mean)

    def _generate(self, sigmas: Array, integers: Integers, cuts: Array | None = None) -> Design:
        """Return the design that constraint generation ends with."""
        if integers.gap is not None:  # A search costs too much to repeat for a missing row.
            self._in_program |= ~self._rows.is_cone
        while True:
            design = self.master.solve(self._restrict(sigmas, cuts), integers)
            if design.point is None:
                if design.failure is Failure.INFEASIBLE or self._in_program.all():
                    return design
                self._in_program[:] = True
                continue
            if self._uncounted.program.is_mixed_integer:
                self._add_tangents(design)
            mean, deviation = self._moments(design)
            is_complete = not np.any((mean + sigmas * deviation > 0) & ~self._in_program)
            if not is_complete:
                self._in_program |= mean + (sigmas + _NEARLY_ACTIVE) * deviation > 0
            if is_complete or cuts is not None:
                return design

    def _moments(self, design: Design) -> tuple[Array, Array]:
        """Return the mean and the standard deviation of each residual at ``design``."""
        x = self._rows.flat(design.point)
        return self._rows.mean @ x, np.linalg.norm(self._rows.deviations @ x, axis=1)

    def _add_tangents(self, design: Design) -> None:
        rows = self._rows
        vectors = rows.deviations @ rows.flat(design.point)
        for column in np.flatnonzero(rows.is_cone).tolist():
            # Where the design has cancelled the deviation, its longest axis stands in.
            vector, axes = vectors[column], rows.deviations[column]
            vector = vector if vector.any() else axes[:, np.abs(axes).sum(axis=0).argmax()]
            unit = vector / np.linalg.norm(vector)
            self._tangents.setdefault((column, (unit.round(2) + 0.0).tobytes()), unit @ axes)

    def _make_cuts(self, sigmas: Array, near: Design) -> Array:
        """Return rows that stand for the cones: their tangents, and a model of each ``near``.

        A tangent misses how the deviation grows as a binary variable flips. That growth is about
        a square, which is linear for 0 and 1. The model adds it, so it is close but not a bound.
        """
        rows, columns = self._rows, [column for column, _ in self._tangents]
        slopes, x = [*self._tangents.values()], rows.flat(near.point)
        at = np.flatnonzero(self._is_binary) + 1
        for column in np.flatnonzero(rows.deviations[:, :, at].any(axis=(1, 2))).tolist():
            axes = rows.deviations[column]
            if size := np.linalg.norm(axes @ x):
                slope = axes @ x @ axes / size
                growth = (np.square(axes).sum(axis=0) - slope**2)[at] / (2 * size)
                slope[0] += growth @ x[at] ** 2
                slope[at] += growth * (1 - 2 * x[at])
                columns, slopes = [*columns, column], [*slopes, slope]
        return np.asarray(rows.mean[columns] + np.maximum(sigmas, 0)[columns, None] * slopes)

    def _restrict(self, sigmas: Array, cuts: Array | None) -> Restriction:
        rows, linear = self._rows, self._in_program & ~self._rows.is_cone
        shifted, cones = rows.mean[linear], None
        shifted[:, 0] += sigmas[linear] * np.linalg.norm(rows.deviations[linear, :, 0], axis=1)
        weights = np.maximum(sigmas, 0)
        if cuts is not None:
            shifted = np.vstack([shifted, cuts])
        elif np.any(chosen := self._in_program & rows.is_cone):
            scaled = rows.deviations[chosen] * weights[chosen, None, None]
            cones = np.concatenate([-rows.mean[chosen, None], scaled], axis=1)
        return Restriction(
            rows.variables, rows.in_variables(sparse.csr_array(shifted)), cones=cones
        )
