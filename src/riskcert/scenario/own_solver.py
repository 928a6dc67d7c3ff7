"""Scenario programs for the user's own solver: non-convex, local, or heuristic."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any, Never

import numpy as np
from numpy.typing import ArrayLike

from riskcert.certificate import Wording
from riskcert.certificate.record import Per
from riskcert.compression import require_rowwise
from riskcert.errors import LearnerError, UnsoundError, bad_argument
from riskcert.samples import Samples, Seed, batches, seed_of
from riskcert.samples.batches import Batch, Indices
from riskcert.samples.numbered import probe
from riskcert.samples.splits import for_picking
from riskcert.scenario.claim import start_claim
from riskcert.scenario.cvx.residuals import Array, finite_part
from riskcert.scenario.last_word import LastWord
from riskcert.scenario.options import Options
from riskcert.scenario.results import Certified, admit_scenarios, with_drawn_rows
from riskcert.scenario.search.design import Design
from riskcert.scenario.search.discarding import Rounds, check_discard, discard_in_rounds
from riskcert.scenario.search.outcome import Solved
from riskcert.scenario.search.picks import run_picks
from riskcert.scenario.search.tolerances import measured_tolerances
from riskcert.scenario.solvers.faults import Failure

_ASSUMPTION = Wording(
    "blind-solver",
    "The solver and the residuals use no counted scenario but those that they are given.",
)
# Two runs of the solver must give residuals that agree to this share of their size.
_SAME_RESIDUALS = 1e-9


@dataclass(frozen=True)
class _OwnSolver:
    """The user's two functions as a learner for the loop of picks."""

    solver: Callable[[Batch], Any]
    residuals: Callable[[Any, Batch], ArrayLike]
    tolerance: float | None

    def solve(self, batch: Batch) -> Any:
        """Return the solver's design, which a later call can no longer write to."""
        return _copy_design(self.solver(batches.copied(batch)))

    def fit(self, batch: Batch, previous: Design | None, final: bool = False) -> Design:
        point = self.solve(batch)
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
        returned = self.residuals(_copy_design(point), batches.copied(batch))
        table, rows = np.asarray(returned, float).copy(), batches.count(batch)
        if table.shape[:1] != (rows,) or table.size == 0:
            raise LearnerError(
                f"residuals must return an array whose first axis is the scenario; for {rows} "
                f"scenarios it had shape {table.shape}."
            )
        return table.reshape(rows, -1)


def _copy_design(design: Any) -> Any:
    """Return a copy of ``design``, or the design itself if Python cannot copy it."""
    keys = {id(key): key for key in design} if isinstance(design, Mapping) else {}
    try:
        return deepcopy(design, keys)  # The user looks values up by their own keys.
    except (TypeError, RuntimeError):  # It holds a solver's handle, or a tensor's graph.
        return design


class _OwnRounds(Rounds[Never]):
    """Each round is a fresh run of picks, whose solver is then tested for being deterministic."""

    def __init__(self, own: _OwnSolver) -> None:
        self._own, self.score = own, own.score

    def solve(self, samples: Samples, earlier: Indices) -> Solved:
        own = self._own
        solved, others = run_picks(own, samples), probe(samples)
        design = solved.design
        require_rowwise(own.table, design.point, samples)
        table, again = own.table(design.point, others), own.solve(samples.take(solved.ids))
        size = np.abs(finite_part(table)).max(axis=0)
        if again is None or np.any(
            np.abs(own.table(again, others) - table) > _SAME_RESIDUALS * size
        ):
            raise UnsoundError(
                "The solver gave two different designs for the same scenarios. Seed it anew in "
                "every call, and keep no state between calls."
            )
        design.tolerances.require_accurate(own.tolerance, table, table)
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
    per: Per = "group",
    n_jobs: int | None = None,
    independent: bool = False,
    rng: Seed = 0,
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
    options = Options(beta=beta, tolerance=tolerance, discard=discard, expected_k=expected_k)
    given, seed = admit_scenarios(scenarios, groups, n_jobs, independent, per), seed_of(rng)
    samples = for_picking(given, seed)
    own = _OwnSolver(solver, residuals, options.tolerance)
    evidence = discard_in_rounds(samples, _OwnRounds(own), check_discard(options.discard, samples))
    settings = {"tolerance": options.tolerance, "discard": options.discard}
    claim = replace(
        start_claim(samples, evidence.last, options.beta, settings),
        expected_k=options.expected_k,
        assumptions=[_ASSUMPTION],
    )
    last_word = LastWord(claim, samples, evidence.counted, own.score, options.tolerance)
    return with_drawn_rows(last_word.certify(evidence.last.design), given, seed)
