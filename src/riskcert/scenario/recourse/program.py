"""A two-stage program as a learner. Its design, and the tie-break, are the first stage's alone."""

import copy
from dataclasses import replace
from functools import partial
from typing import Any, Self

import cvxpy as cp
import numpy as np

from riskcert.certificate import Certificate, Wording
from riskcert.samples import batches
from riskcert.samples.batches import Batch
from riskcert.scenario.cvx.residuals import Array, Point, finite_part
from riskcert.scenario.cvx.template import Piece
from riskcert.scenario.recourse.cuts import by_cuts
from riskcert.scenario.recourse.template import RecourseTemplate
from riskcert.scenario.search.design import Design
from riskcert.scenario.search.program import Program
from riskcert.scenario.search.scoring import score
from riskcert.scenario.search.tolerances import Tolerances
from riskcert.scenario.solvers.backends import solve_compiled
from riskcert.scenario.solvers.faults import Failure
from riskcert.scenario.solvers.solution import Solution

_EVENTS = {
    "sample": Wording("no-recourse", "a new scenario comes for which no recourse exists"),
    "group": Wording("no-recourse", "a new group holds a scenario for which no recourse exists"),
}
# The default tolerance, as shares of the usual and the largest terms in constraints that bind.
_IF_LINEAR, _IF_CURVED, _OF_ERROR = (1e-10, 1e-12), (1e-8, 1e-9), 2
_MOST_TRIED, _SAME_DECISION = 24, 1e-6
_PERTURBATION, _NEARLY_BINDING, _ROUNDING = 1e-6, 0.1, 2e-14


class RecourseProgram(Program):
    """Solves for a few scenarios with all their variables, or by cuts; scores by shortfalls."""

    template_class = RecourseTemplate
    template: RecourseTemplate
    own_search = staticmethod(by_cuts)

    def is_unchanged_on(self, some: Batch) -> bool:
        return False  # Its matrices and bases came from scenarios, so none is kept.

    def made_from(self, batch: Batch) -> Self:
        """Return this program, remembering no scenario but those of ``batch``."""
        fresh = copy.copy(self)
        fresh.template = self.template.made_from(batch)
        fresh.score = partial(score, fresh.template)
        return fresh

    def solve(
        self,
        batch: Batch,
        break_ties: bool = True,
        margins: Array | None = None,
        near: Design | None = None,
    ) -> Design:
        if margins is not None:  # No shortfall is below 0.
            return Design.missing(Failure.INFEASIBLE)
        design = super().solve(batch, break_ties, near=near)
        if break_ties and self.has_unique_optimum and self.penalty is None:
            design = self._with_fewer_duals(design, batch)
        return _taking_one(design, batch)

    def fit(self, batch: Batch, previous: Design | None) -> Design:
        # Picks are counted whatever their duals.
        return self.for_picking(_taking_one(super().solve(batch), batch), previous)

    def design(
        self, point: Point, pieces: list[Piece], paid: Array, dual_sizes: Array, **outcome: Any
    ) -> Design:
        design = super().design(point, [], paid, dual_sizes, **outcome)
        if not pieces:
            return design
        stage = self.template.stage_of(pieces, len(paid))
        # From cold, so that the tolerance depends on no other scenario.
        values, shortfalls = self.template.solved(point, stage, cold=True)
        with np.errstate(all="ignore"):
            here = stage.residuals(stage.at(point, values))
            moved = (point.perturbed(_PERTURBATION), values), (point, values * (1 + _PERTURBATION))
            changes = [finite_part(stage.residuals(stage.at(*each)) - here) for each in moved]
            terms = np.abs(changes).max(axis=0) / _PERTURBATION
        binding = np.where(here >= -_NEARLY_BINDING * terms, terms, 0)
        binding = binding if binding.any() else terms
        size, error = _middle(binding.max(axis=1)), finite_part(shortfalls - paid).max(initial=0)
        is_linear = self.template.is_polyhedral and self.is_linear
        of_usual, of_largest = _IF_LINEAR if is_linear else _IF_CURVED
        # Another scenario's recourse may lie on any limit, such as a cost's in far larger units.
        rounding = _ROUNDING * _middle(terms.max(axis=1))
        tolerance = max(of_usual * _middle(binding), of_largest * size, _OF_ERROR * error, rounding)
        measured = tolerance, size or 1.0, error, size
        dual_sizes = np.maximum(dual_sizes, shortfalls > tolerance)
        rows = np.flatnonzero(dual_sizes)
        return replace(
            design,
            tolerances=Tolerances(*np.array(measured)[:, None]).at_most(self.tolerance),
            dual_sizes=dual_sizes,
            binding=(rows, 0 * rows),
        )

    def _with_fewer_duals(self, design: Design, batch: Batch) -> Design:
        """Take the duals from each scenario without which the others give the same decision.

        A limit such as a closed depot's binds in all scenarios, and gives each of them a dual.
        """
        if not design.ties_broken or design.dual_sizes is None:
            return design
        sizes = design.dual_sizes.copy()
        if np.count_nonzero(sizes) > _MOST_TRIED:
            return design
        for row in np.argsort(sizes)[len(sizes) - np.count_nonzero(sizes) : -1]:
            others = np.setdiff1d(np.flatnonzero(sizes), row)
            if super().solve(batches.take(batch, others)).has_decision_of(design, _SAME_DECISION):
                sizes[row] = 0
        return replace(design, dual_sizes=sizes)

    def _solve(self, problem: cp.Problem, break_ties: bool = False) -> Solution:
        # With no scenario there may be no integer, and CVXPY then fails to read SCIP's duals.
        if self.solver == cp.SCIP and not problem.is_mixed_integer():
            return solve_compiled(problem, self.variables, self.hard, None, break_ties)
        return super()._solve(problem, break_ties)

    def worded(self, certificate: Certificate) -> Certificate:
        event, tolerance = _EVENTS[certificate.unit], certificate.tolerance
        within = f" (to within {tolerance:g})" if tolerance else ""
        return certificate.recomputed(event=Wording(event.id, f"{event}{within}"))


def _taking_one(design: Design, batch: Batch) -> Design:
    """Only a scenario shows the units of a tolerance. So with none so far, the worst is taken."""
    return design if batches.count(batch) else design.tightened()


def _middle(sizes: Array) -> float:
    """Return the lower median of the ``sizes`` that are not 0, which no outlier raises."""
    sizes = np.sort(sizes[sizes > 0])
    return float(sizes[(len(sizes) - 1) // 2]) if len(sizes) else 0.0
