"""Solve a CVXPY scenario program, and certify its design."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

import cvxpy as cp
from numpy.typing import ArrayLike

from riskcert import bounds
from riskcert.certificate import Wording
from riskcert.errors import InputError, bad_argument
from riskcert.samples import Samples
from riskcert.samples.batches import Batch
from riskcert.samples.pool import probe
from riskcert.samples.workers import one_thread
from riskcert.scenario.cvx.template import ScenarioConstraints
from riskcert.scenario.results import (
    Result,
    Values,
    admit_scenarios,
    certified_fields,
)
from riskcert.scenario.search.design import Design
from riskcert.scenario.search.discarding import Evidence, check_discard, discard_in_rounds
from riskcert.scenario.search.exactness import ASSUMPTION, obstacle_to_lower_bound
from riskcert.scenario.search.learner import Objective, ProgramLearner
from riskcert.scenario.search.picks import Solved, by_picks
from riskcert.scenario.search.support import UnconfirmedError, optimum
from riskcert.scenario.soundness import require_sound

_FIXED_MODEL = Wording(
    "fixed-model", "The model and its settings were fixed without looking at these scenarios."
)


def solve(
    objective: Objective,
    scenario_constraints: ScenarioConstraints,
    scenarios: Batch,
    constraints: Iterable[cp.Constraint] = (),
    beta: float = 0.01,
    *,
    solver: str | None = None,
    tolerance: float | None = None,
    penalty: float | None = None,
    discard: int = 0,
    two_sided: bool = False,
    expected_k: int | None = None,
    groups: ArrayLike | None = None,
    n_jobs: int | None = None,
    independent: bool = False,
) -> Result:
    """Find the best design that meets every scenario, and bound its risk on a new one.

    Afterwards each variable's ``value`` holds the design. An error leaves no design there.

    Args:
        objective: ``cp.Minimize(...)`` or ``cp.Maximize(...)``.
        scenario_constraints: Maps a batch of scenarios to constraints whose first axis is the
            scenario, or to constraints for each scenario in turn.
        scenarios: Independent draws along the first axis: an array, a list or a data frame, a
            tuple or dict of those, or any source that `riskcert.compression.as_samples` takes.
        constraints: Hard constraints, which use no scenario.
        beta: The probability that the certificate is wrong.
        solver: A CVXPY solver's name. By default, HiGHS for linear and mixed-integer programs and
            Clarabel for the rest. With any other solver, every scenario that it saw is counted.
        tolerance: The largest residual that is no violation. By default each constraint gets its
            own, at the precision of the solver, and the certificate records the largest.
        penalty: Lets scenarios be violated, at this price for each unit of each one's slack.
        discard: How many scenarios to give up for a better objective.
        two_sided: Also bound the risk from below, which assumes no atoms and no degeneracy.
        expected_k: A guess of ``k``, made without these scenarios. A good one tightens the bound.
        groups: One label for each row, if whole groups are the independent samples.
        n_jobs: How many joblib workers score the scenarios.
        independent: Vouch for rows that look dependent, which are otherwise refused.

    Raises:
        InputError: The model or the data is not of an allowed kind.
        UnsoundError: No theorem covers the model: its rows are coupled, for example.
        SolverError: The program is infeasible or unbounded, or was not solved accurately.

    Examples:
        >>> x = cp.Variable(2)
        >>> demand = [[3, 2], [9, 3], [4, 7], [5, 4]]
        >>> result = solve(cp.Minimize(cp.sum(x)), lambda z: [x >= z], demand)
        >>> x.value, result.certificate.support
        (array([9., 7.]), [1, 2])
    """
    return Problem(objective, scenario_constraints, constraints).solve(
        scenarios,
        beta,
        solver=solver,
        tolerance=tolerance,
        penalty=penalty,
        discard=discard,
        two_sided=two_sided,
        expected_k=expected_k,
        groups=groups,
        n_jobs=n_jobs,
        independent=independent,
    )


class Problem:
    """A scenario program, to be solved many times with new scenarios and parameters."""

    def __init__(
        self,
        objective: Objective,
        scenario_constraints: ScenarioConstraints,
        constraints: Iterable[cp.Constraint] = (),
    ) -> None:
        self._model = objective, scenario_constraints, constraints

    def solve(
        self,
        scenarios: Batch,
        beta: float = 0.01,
        *,
        solver: str | None = None,
        tolerance: float | None = None,
        penalty: float | None = None,
        discard: int = 0,
        two_sided: bool = False,
        expected_k: int | None = None,
        groups: ArrayLike | None = None,
        n_jobs: int | None = None,
        independent: bool = False,
    ) -> Result:
        """Find and certify the best design for ``scenarios``, as `solve` does."""
        samples = admit_scenarios(scenarios, groups, n_jobs, independent)
        program = ProgramLearner(*self._model, probe(samples), solver, tolerance)
        with working_on(program):
            result = certified_design(
                program.with_penalty(penalty), samples, beta, discard, expected_k, two_sided
            )
        result.assign()
        return result


@contextmanager
def working_on(program: ProgramLearner) -> Iterator[None]:
    """Use one BLAS thread, and leave no uncertified design in the user's variables."""
    try:
        with one_thread():
            yield
    finally:
        program.clear()


def certified_design(
    program: ProgramLearner,
    samples: Samples,
    beta: float,
    discard: int = 0,
    expected_k: int | None = None,
    two_sided: bool = False,
) -> Result:
    """Solve and certify a program that is already checked."""
    beta, expected_k = bounds.check_beta(beta), bounds.check_expected_k(expected_k)
    discard = check_discard(discard, samples)
    if discard and program.penalty is not None:
        raise InputError("Give penalty= or discard=, not both.")
    if two_sided and expected_k is not None:
        raise bad_argument("expected_k", "None for a two-sided interval", expected_k)
    evidence = discard_in_rounds(samples, partial(best_design, program), program, discard)
    design = evidence.last.design
    require_sound(program, samples, evidence.last)

    notes = _notes(program, evidence)
    obstacle = obstacle_to_lower_bound(program, samples, evidence) if two_sided else None
    if obstacle:
        notes.append(f"There is no lower bound, because {obstacle}.")
    interval = two_sided and not obstacle
    settings = {
        "solver": program.solver,
        "tolerance": program.tolerance,
        "penalty": program.penalty,
        "discard": discard,
        "two_sided": bool(two_sided),
    }
    fields = certified_fields(
        evidence,
        samples,
        program.score,
        settings,
        beta=beta,
        expected_k=expected_k,
        theorem="two-sided-compression" if interval else "preferent-compression",
        assumptions=[_FIXED_MODEL, *([ASSUMPTION] if interval else [])],
        notes=notes,
    )
    return Result(
        design=Values(program.variables, design.point.variables),
        objective=design.objective,
        cost=design.cost,
        **fields,
    )


def best_design(
    program: ProgramLearner, samples: Samples, previous: Design | None = None
) -> Solved:
    """Return the best design that meets ``samples``, as yet with no certificate."""
    if program.has_unique_optimum:
        with suppress(UnconfirmedError):
            return optimum(program, samples, previous)
    return by_picks(program, samples, distinct=program.penalty is None)


def _notes(program: ProgramLearner, evidence: Evidence) -> list[str]:
    if not evidence.by_picks:
        return []
    if program.is_mixed_integer:
        reason = "the program has integer variables"
    elif program.has_unique_optimum:
        reason = "no smaller subset gave the same decision at the solver's precision"
    else:
        reason = f"{program.solver} breaks ties in its own way"
    return [f"k counts every scenario that the solver was given, because {reason}."]
