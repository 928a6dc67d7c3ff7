"""Scenario programs for the user's own solver: non-convex, local, or heuristic."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any, Never

import numpy as np
from numpy.typing import ArrayLike

from riskcert.certificate import Wording, risk_text
from riskcert.certificate.record import Per
from riskcert.compression import require_rowwise
from riskcert.compression.targets import budget_for, check_target
from riskcert.errors import (
    InputError,
    LearnerError,
    Option,
    TargetError,
    UnsoundError,
    bad_argument,
)
from riskcert.samples import Samples, Seed, batches, seed_of
from riskcert.samples.batches import Batch, Indices
from riskcert.samples.numbered import probe
from riskcert.samples.splits import for_picking
from riskcert.scenario.claim import start_claim
from riskcert.scenario.cvx.residuals import Array, finite_part
from riskcert.scenario.last_word import LastWord
from riskcert.scenario.options import Options
from riskcert.scenario.own_rounding import measure_terms
from riskcert.scenario.own_rows import FixedNumbers
from riskcert.scenario.results import Certified, admit_scenarios, with_drawn_rows
from riskcert.scenario.search.budgeted import spend_budget
from riskcert.scenario.search.design import Design
from riskcert.scenario.search.discarding import Rounds, check_discard, discard_in_rounds
from riskcert.scenario.search.margins import REORDERING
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

    def measure_clearance(self, point: Any, picks: Batch) -> Array:
        """Return how far another order of summation can move each residual."""
        if batches.count(picks) == 0:
            return np.zeros(1)
        return REORDERING * measure_terms(lambda moved: self.table(moved, picks), point)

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
        return _checked(self._own, samples, run_picks(self._own, samples))


def _refuse_design_from_data(own: _OwnSolver, samples: Samples) -> None:
    """Refuse a solver whose design for no scenarios holds numbers from any row of ``samples``."""
    point = own.solve(samples.take(np.arange(0)))
    parts = point.values() if isinstance(point, Mapping) else point
    parts = parts if isinstance(point, Mapping | list | tuple) else [point]
    arrays = [np.asarray(part) for part in parts if isinstance(part, float | np.ndarray)]
    if not (arrays := [each for each in arrays if each.dtype.kind == "f"]):
        return
    try:
        FixedNumbers(arrays).refuse_rows_of(samples)
    except UnsoundError as error:
        raise UnsoundError(
            "Given no scenarios, the solver returned a design with numbers from them, so a "
            "certificate could be false. Let it read the batch that it is given, and no other."
        ) from error


def _checked(own: _OwnSolver, samples: Samples, solved: Solved) -> Solved:
    """Return ``solved``, or refuse coupled rows and a solver that is random or inaccurate."""
    design, others = solved.design, probe(samples)
    require_rowwise(own.table, design.point, samples)
    table, again = own.table(design.point, others), own.solve(samples.take(solved.ids))
    size = np.abs(finite_part(table)).max(axis=0)
    if again is None or np.any(np.abs(own.table(again, others) - table) > _SAME_RESIDUALS * size):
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
    risk: float | None = None,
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
        risk: A target. Scenarios are then given up for as long as it allows, and the last design
            is returned. There, None from the solver may also mean that no design meets the batch.
    """
    for name, function in {"solver": solver, "residuals": residuals}.items():
        if not callable(function):
            raise bad_argument(name, "a callable", function)
    options = Options(beta=beta, tolerance=tolerance, discard=discard, expected_k=expected_k)
    given, seed = admit_scenarios(scenarios, groups, n_jobs, independent, per), seed_of(rng)
    samples = for_picking(given, seed)
    own = _OwnSolver(solver, residuals, options.tolerance)
    if risk is not None:
        certified = _solve_at_risk(own, samples, options, check_target("risk", risk))
        _refuse_design_from_data(own, given)
        return with_drawn_rows(certified, given, seed)
    evidence = discard_in_rounds(samples, _OwnRounds(own), check_discard(options.discard, samples))
    _refuse_design_from_data(own, given)
    settings = {"tolerance": options.tolerance, "discard": options.discard}
    claim = replace(
        start_claim(samples, evidence.last, options.beta, settings),
        expected_k=options.expected_k,
        assumptions=[_ASSUMPTION],
    )
    design = evidence.last.design
    clearance = own.measure_clearance(design.point, samples.take(evidence.last.ids))
    last_word = LastWord(
        claim,
        samples,
        evidence.counted,
        own.score,
        options.tolerance,
        clearance=lambda _: clearance,
    )
    design = design.within(design.tolerances.tolerance + clearance)
    return with_drawn_rows(last_word.certify(design), given, seed)


def _solve_at_risk(own: _OwnSolver, samples: Samples, options: Options, risk: float) -> Certified:
    """Return the last design within the budget of picks that ``risk`` allows."""
    if options.discard or options.expected_k is not None:
        reason = " chooses by itself what to give up, and claims the target alone. Leave out "
        raise InputError(
            Option("risk"), reason, Option("discard"), " and ", Option("expected_k"), "."
        )
    of = "groups" if samples.unit == "group" else "scenarios"
    budget = budget_for(len(samples), risk, options.beta, of=of)
    if (evidence := spend_budget(own, samples, budget)) is None:
        raise TargetError(
            f"A risk of {risk_text(risk)} lets the solver be given {budget:,} of these "
            f"{len(samples):,} {of}, and with those it found no design that meets the others. "
            "Bring more, ask for a higher risk, or bound the variables so that fewer are needed."
        )
    design = _checked(own, samples, evidence.last).design
    settings = {"tolerance": options.tolerance, "discard": 0, "risk": risk}
    claim = replace(
        start_claim(samples, evidence.last, options.beta, settings),
        theorem="pick-budget",
        budget=budget,
        assumptions=[_ASSUMPTION],
        details={},
    )
    # The event lies within the one that the scans swept, whatever the other samples show.
    clearance = own.measure_clearance(design.point, samples.take(evidence.last.ids))
    design = design.within(design.tolerances.tolerance + clearance)
    is_exact = not np.any(design.tolerances.tolerance)
    last_word = LastWord(claim, samples, evidence.counted, own.score, options.tolerance, is_exact)
    return last_word.certify(design)
