"""Solve a CVXPY scenario program, and certify its design."""

from collections.abc import Iterable

import cvxpy as cp
from numpy.typing import ArrayLike

from riskcert.samples.batches import Batch
from riskcert.samples.pool import probe
from riskcert.scenario.certified import certified_design, working_on
from riskcert.scenario.cvx.template import ScenarioConstraints
from riskcert.scenario.results import (
    Result,
    admit_scenarios,
)
from riskcert.scenario.search.learner import Objective, ProgramLearner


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
