"""Scenario programs for the user's own solver: non-convex, local, or heuristic."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from riskcert import bounds
from riskcert.bounds.checks import check_tolerance
from riskcert.certificate import Wording
from riskcert.compression import require_rowwise
from riskcert.errors import LearnerError, UnsoundError, bad_argument
from riskcert.samples import Samples, batches
from riskcert.samples.batches import Batch
from riskcert.samples.numbered import probe
from riskcert.scenario.cvx.residuals import Array, finite_part
from riskcert.scenario.results import Certified, admit_scenarios, certified_fields
from riskcert.scenario.search.design import Design
from riskcert.scenario.search.discarding import Rounds, check_discard, discard_in_rounds
from riskcert.scenario.search.picks import Solved, by_picks
from riskcert.scenario.search.tolerances import measured_tolerances
from riskcert.scenario.solvers.faults import Failure

_ASSUMPTION = Wording(
    "blind-solver",
    "The solver and the residuals use no counted scenario but those that they are given.",
)


@dataclass(frozen=True)
class _OwnSolver:
    solver: Callable[[Batch], Any]
    residuals: Callable[[Any, Batch], ArrayLike]
    tolerance: float | None

    def fit(self, batch: Batch, previous: Design | None) -> Design:
        point = self.solver(batch)
        if point is None:
            return Design.missing(Failure.UNBOUNDED)
        table = self.table(point, batch) if batches.count(batch) else np.empty(0)
        design = Design(point, measured_tolerances(table, table))
        return design if self.tolerance is None else design.within(self.tolerance)

    def score(self, design: Design, batch: Batch) -> Array:
        if design.point is None or batches.count(batch) == 0:
            return np.ones(batches.count(batch))
        return design.tolerances.scores(self.table(design.point, batch))

    def table(self, point: Any, batch: Batch) -> Array:
        table, rows = np.asarray(self.residuals(point, batch), float), batches.count(batch)
        if table.shape[:1] != (rows,) or table.size == 0:
            raise LearnerError(
                f"residuals must return an array whose first axis is the scenario; for {rows} "
                f"scenarios it had shape {table.shape}."
            )
        return table.reshape(rows, -1)

    def solve(self, samples: Samples) -> Solved:
        solved, others = by_picks(self, samples), probe(samples)
        design = solved.design
        require_rowwise(self.table, design.point, samples)
        table, again = self.table(design.point, others), self.solver(samples.take(solved.ids))
        size = np.abs(finite_part(table)).max(axis=0)
        if again is None or np.any(np.abs(self.table(again, others) - table) > 1e-9 * size):
            raise UnsoundError(
                "The solver gave two different designs for the same scenarios. Seed it anew in "
                "every call, and keep no state between calls."
            )
        design.tolerances.require_accurate(self.tolerance, table, table)
        return solved


def solve_with(
    solver: Callable[[Batch], Any],
    residuals: Callable[[Any, Batch], ArrayLike],
    scenarios: Batch,
    beta: float = 0.01,
    *,
    tolerance: float | None = None,
    discard: int = 0,
    expected_k: int | None = None,
    groups: ArrayLike | None = None,
    n_jobs: int | None = None,
    independent: bool = False,
) -> Certified:
    """Certify the design of any deterministic solver, by the number of scenarios that it is given.

    The design need not be optimal. The other arguments are those of `solve`.

    Args:
        solver: Returns a design that meets a batch of scenarios, or None while they are too few
            to bound the program. At first the batch is empty.
        residuals: ``residuals(design, batch)`` returns one number, or one array, for each
            scenario: above 0, or NaN, where a constraint fails.
    """
    for name, function in {"solver": solver, "residuals": residuals}.items():
        if not callable(function):
            raise bad_argument(name, "a callable", function)
    beta, expected_k = bounds.check_beta(beta), bounds.check_expected_k(expected_k)
    samples = admit_scenarios(scenarios, groups, n_jobs, independent)
    learner = _OwnSolver(
        solver, residuals, None if tolerance is None else check_tolerance(tolerance)
    )
    settings = {
        "tolerance": learner.tolerance,
        "discard": (budget := check_discard(discard, samples)),
    }
    evidence = discard_in_rounds(samples, Rounds(learner.solve, learner.score), budget)
    claim = {"beta": beta, "expected_k": expected_k, "assumptions": [_ASSUMPTION]}
    fields = certified_fields(evidence, samples, learner.score, settings, **claim)
    return Certified(design=evidence.last.design.point, **fields)
