"""A two-stage program. Its design, and the tie-break, are the first stage's alone."""

from dataclasses import dataclass, replace
from typing import Any, Self

import cvxpy as cp
import numpy as np

from riskcert.certificate import Certificate, Wording
from riskcert.samples import batches
from riskcert.samples.batches import Batch
from riskcert.scenario.cvx.residuals import Array, Point, finite_part
from riskcert.scenario.cvx.template import Piece
from riskcert.scenario.recourse.template import RecourseTemplate
from riskcert.scenario.search.design import Design
from riskcert.scenario.search.program import Program
from riskcert.scenario.search.subproblem import Subproblem
from riskcert.scenario.search.tolerances import PERTURBATION, Tolerances
from riskcert.scenario.solvers.backends import solve_compiled
from riskcert.scenario.solvers.faults import Failure
from riskcert.scenario.solvers.solution import Solution

_EVENTS = {
    "sample": Wording("no-recourse", "a new scenario comes for which no recourse exists"),
    "group": Wording("no-recourse", "a new group holds a scenario for which no recourse exists"),
    "row": Wording("no-recourse", "a random scenario of a new group has no recourse"),
}
# An operator who must act before all of a scenario is known may fail far more often.
FORESIGHT = "chosen once the whole scenario is known"
# The default tolerance is the largest of: shares of the usual and of the largest terms in the
# constraints that bind, which follow the accuracy of a simplex and of an interior-point method...
_IF_LINEAR = (1e-10, 1e-12)
_IF_CURVED = (1e-8, 1e-9)
# ...this multiple of the solver's measured error...
_OF_ERROR = 2
# ...and this share of the largest terms in any constraint, which covers their rounding.
_ROUNDING = 2e-14
# A constraint counts as binding within this share of its terms.
_NEARLY_BINDING = 0.1
# Leaving a scenario out of the support takes a solve, so it is tried only on so many.
_MOST_TRIED = 24
# It stays out if the decision moves by less than this share of its largest entry.
_SAME_DECISION = 1e-6


class RecourseSubproblem(Subproblem):
    """Solves for a few scenarios with all their second-stage variables."""

    program: "RecourseProgram"

    def solve(
        self,
        batch: Batch,
        break_ties: bool = True,
        margins: Array | None = None,
        near: Design | None = None,
    ) -> Design:
        if margins is not None:  # No shortfall is below 0, so none can have a margin.
            return Design.missing(Failure.INFEASIBLE)
        design = super().solve(batch, break_ties, near=near)
        if break_ties and self.program.has_unique_optimum and self.program.penalty is None:
            design = self._with_fewer_duals(design, batch)
        return _force_first_pick(design, batch)

    def fit(self, batch: Batch, previous: Design | None, final: bool = False) -> Design:
        # Picks are counted whatever their duals, so no time is spent on making those fewer.
        return self.prepare_for_picking(_force_first_pick(super().solve(batch), batch), final)

    def measure(
        self, point: Point, pieces: list[Piece], paid: Array, dual_sizes: Array, **outcome: Any
    ) -> Design:
        design = super().measure(point, [], paid, dual_sizes, **outcome)
        if not pieces:
            return design
        stage = self.program.template.stage_of(pieces, len(paid))
        # From cold, so that the tolerance depends on no other scenario.
        values, shortfalls = self.program.template.solved(point, stage, cold=True)
        with np.errstate(all="ignore"):
            here = stage.residuals(stage.at(point, values))
            moved = (point.perturbed(PERTURBATION), values), (point, values * (1 + PERTURBATION))
            changes = [finite_part(stage.residuals(stage.at(*each)) - here) for each in moved]
            terms = np.abs(changes).max(axis=0) / PERTURBATION
        binding = np.where(here >= -_NEARLY_BINDING * terms, terms, 0)
        binding = binding if binding.any() else terms
        size, error = (
            _median_of_positive(binding.max(axis=1)),
            finite_part(shortfalls - paid).max(initial=0),
        )
        is_linear = self.program.template.is_polyhedral and self.program.is_linear
        of_usual, of_largest = _IF_LINEAR if is_linear else _IF_CURVED
        # Another scenario's recourse may lie on any limit, such as a cost's in far larger units.
        rounding = _ROUNDING * _median_of_positive(terms.max(axis=1))
        tolerance = max(
            of_usual * _median_of_positive(binding), of_largest * size, _OF_ERROR * error, rounding
        )
        measured = tolerance, size or 1.0, error, size
        dual_sizes = np.maximum(dual_sizes, shortfalls > tolerance)
        rows = np.flatnonzero(dual_sizes)
        return replace(
            design,
            tolerances=Tolerances(*np.array(measured)[:, None]).at_most(self.program.tolerance),
            dual_sizes=dual_sizes,
            binding=(rows, 0 * rows),
        )

    def _with_fewer_duals(self, design: Design, batch: Batch) -> Design:
        """Return ``design`` with no duals on scenarios that the decision does not depend on.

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
        if self.program.solver == cp.SCIP and not problem.is_mixed_integer():
            return solve_compiled(
                problem, self.program.variables, self.program.hard, None, break_ties
            )
        return super()._solve(problem, break_ties)


@dataclass(frozen=True, kw_only=True, eq=False)
class RecourseProgram(Program):
    """A scenario's one residual is its shortfall: by how much its best recourse fails."""

    template_class = RecourseTemplate
    subproblem_class = RecourseSubproblem
    template: RecourseTemplate

    def is_unchanged_on(self, some: Batch) -> bool:
        return False  # Its matrices and bases came from scenarios, so none is kept.

    def made_from(self, batch: Batch) -> Self:
        """Return this program, remembering no scenario but those of ``batch``."""
        return replace(self, template=self.template.made_from(batch))


def word_for_recourse(certificate: Certificate) -> Certificate:
    """Return ``certificate`` with its event in the terms of a two-stage program."""
    event, tolerance = _EVENTS[certificate.case], certificate.tolerance
    within = f", and to within {tolerance:g}" if tolerance else ""
    return certificate.recomputed(event=Wording(event.id, f"{event} ({FORESIGHT}{within})"))


def _force_first_pick(design: Design, batch: Batch) -> Design:
    """A tolerance is measured on picked scenarios. With none yet, the worst counts as violated."""
    return design if batches.count(batch) else design.tightened()


def _median_of_positive(sizes: Array) -> float:
    """Return the lower median of the ``sizes`` that are not 0, which no outlier raises."""
    sizes = np.sort(sizes[sizes > 0])
    return float(sizes[(len(sizes) - 1) // 2]) if len(sizes) else 0.0
