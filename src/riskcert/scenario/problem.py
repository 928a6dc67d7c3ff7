"""Solve a CVXPY scenario program, and certify its design."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import cvxpy as cp
from numpy.typing import ArrayLike

from riskcert.bounds.checks import check_tolerance
from riskcert.errors import InputError, bad_argument
from riskcert.samples import Samples, Seed, batches
from riskcert.samples.batches import Batch
from riskcert.samples.numbered import probe
from riskcert.scenario.certified import certified_design, working_on
from riskcert.scenario.cvx.calls import ScenarioConstraints, TrialCalls
from riskcert.scenario.cvx.stated import Objective, checked_objective, constraint_list
from riskcert.scenario.objectives import SampledObjective, SampleObjective
from riskcert.scenario.own_rows import FixedNumbers
from riskcert.scenario.recourse.program import RecourseProgram
from riskcert.scenario.results import Result, admit_scenarios
from riskcert.scenario.search.program import Program
from riskcert.scenario.solvers import limits


def solve(
    objective: Objective | SampleObjective,
    scenario_constraints: ScenarioConstraints,
    scenarios: Batch,
    constraints: Iterable[cp.Constraint] = (),
    beta: float = 0.01,
    *,
    risk: float | Mapping[str, float] | None = None,
    solver: str | None = None,
    solver_options: Mapping[str, Any] | None = None,
    time_limit: float | None = None,
    tolerance: float | None = None,
    penalty: float | None = None,
    discard: int = 0,
    two_sided: bool = False,
    expected_k: int | None = None,
    groups: ArrayLike | None = None,
    n_jobs: int | None = None,
    independent: bool = False,
    objective_share: float | None = None,
    rng: Seed = 0,
) -> Result:
    """Find the best design that meets every scenario, and bound its risk on a new one.

    Afterwards each variable's ``value`` holds the design. For a convex program without ``risk``,
    each hard constraint's ``dual_value`` holds its price. An error leaves neither there.

    Args:
        objective: ``cp.Minimize(...)`` or ``cp.Maximize(...)``. Or a function from a batch to one,
            or to ``(objective, constraints)``. It gets scenarios that are not counted.
        scenario_constraints: Maps a batch of scenarios to constraints whose first axis is the
            scenario, or to constraints for each scenario in turn. A dict gives them names. A
            variable that it makes is a recourse: it is chosen once its scenario is known.
        scenarios: Independent draws along the first axis: an array, a list or a data frame, a
            tuple or dict of those, or any source that `riskcert.compression.as_samples` takes.
        constraints: Hard constraints, which use no scenario.
        beta: The probability that the certificate is wrong.
        risk: A target, or one for each name. The result is then the cheapest design that can be
            certified at it, and may violate some of the scenarios.
        solver: A CVXPY solver's name. By default HiGHS, DAQP, Clarabel or SCIP, as the program
            needs. With any other solver, every scenario that it saw is counted.
        solver_options: For that solver; by default HiGHS's for a linear program, else Clarabel's.
            If one could loosen the accuracy, every scenario that the solver saw is counted.
        time_limit: Seconds for the whole run. A run that it stops raises, with no certificate.
        tolerance: The largest residual that is no violation. By default each constraint gets its
            own, at the precision of the solver, and the certificate records the largest.
        penalty: Lets scenarios be violated, at this price for each unit of each one's slack.
        discard: How many scenarios to give up for a better objective.
        two_sided: Also bound the risk from below, which assumes no atoms and no degeneracy.
        expected_k: A guess of ``k``, made without these scenarios. A good one tightens the bound.
        groups: One label for each row, if whole groups are the independent samples.
        n_jobs: How many joblib workers score the scenarios.
        independent: Vouch for rows that look dependent, which are otherwise refused.
        objective_share: The share of the scenarios that an objective over a batch gets. By default
            a quarter, up to 2,000.
        rng: Seeds the choice of those, and under ``risk`` of the ones that shape the design.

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
        risk=risk,
        solver=solver,
        solver_options=solver_options,
        time_limit=time_limit,
        tolerance=tolerance,
        penalty=penalty,
        discard=discard,
        two_sided=two_sided,
        expected_k=expected_k,
        groups=groups,
        n_jobs=n_jobs,
        independent=independent,
        objective_share=objective_share,
        rng=rng,
    )


class Problem:
    """A scenario program that is compiled once, and solved for new scenarios and parameters.

    Nothing that one set of scenarios gave shapes the next design. The parameters must not depend on
    the scenarios, so a controller draws fresh ones at each step. For the arguments, see `solve`.

    Examples:
        >>> stock, spare = cp.Variable(), cp.Parameter(name="spare")
        >>> problem = Problem(cp.Minimize(stock), lambda z: [stock >= z + spare])
        >>> spare.value = 1
        >>> problem.solve([3, 9, 4]).objective
        10.0
        >>> spare.value = 2
        >>> problem.solve([5, 1, 2]).certificate.settings["parameters"]
        {'spare': 2}
    """

    def __init__(
        self,
        objective: Objective | SampleObjective,
        scenario_constraints: ScenarioConstraints,
        constraints: Iterable[cp.Constraint] = (),
    ) -> None:
        if not callable(scenario_constraints):
            raise bad_argument(
                "scenario_constraints", "a callable on a batch", scenario_constraints
            )
        self._model = (
            objective if callable(objective) else checked_objective(objective),
            scenario_constraints,
            constraint_list(constraints),
        )
        self._compiled: tuple[Any, Program] | None = None
        self._last: tuple[Result, FixedNumbers] | None = None

    def solve(
        self,
        scenarios: Batch,
        beta: float = 0.01,
        *,
        risk: float | Mapping[str, float] | None = None,
        solver: str | None = None,
        solver_options: Mapping[str, Any] | None = None,
        time_limit: float | None = None,
        tolerance: float | None = None,
        penalty: float | None = None,
        discard: int = 0,
        two_sided: bool = False,
        expected_k: int | None = None,
        groups: ArrayLike | None = None,
        n_jobs: int | None = None,
        independent: bool = False,
        objective_share: float | None = None,
        rng: Seed = 0,
    ) -> Result:
        """Find and certify the best design for ``scenarios``, as `riskcert.scenario.solve` does."""
        if risk is not None and (discard or two_sided or (penalty, expected_k) != (None, None)):
            raise InputError(
                "risk= chooses by itself what to give up, and claims the target alone. Leave out "
                "penalty=, discard=, two_sided= and expected_k=."
            )
        samples = admit_scenarios(scenarios, groups, n_jobs, independent)
        sampled = self._sampled(samples, objective_share, rng)
        with self._working(
            probe(samples), solver, solver_options, time_limit, tolerance, sampled
        ) as program:
            parameters = FixedNumbers(program.parameters.values())
            if self._last and self._last[0].certificate.fingerprint == samples.fingerprint:
                parameters.refuse_design(self._last[0].design.values(), self._last[1])
            if risk is None:
                result = certified_design(
                    program.with_penalty(penalty),
                    samples,
                    beta,
                    discard,
                    expected_k,
                    two_sided,
                    uses_largest_k=True,
                )
            else:
                from riskcert.scenario.at_risk import design_for_risk

                result = design_for_risk(program, samples, risk, beta, rng)
        result = result if sampled is None else sampled.reported(result)
        self._last = (result, parameters) if program.parameters else None
        result.assign()
        return result

    def _sampled(self, samples: Samples, share: float | None, rng: Seed) -> SampledObjective | None:
        """Set samples aside for the objective, if it is a function of a batch."""
        if callable(objective := self._model[0]):
            return SampledObjective(objective, samples, share, rng)
        if share is not None:
            raise InputError("objective_share= needs an objective that is a function of a batch.")
        return None

    @contextmanager
    def _working(
        self,
        some: Batch,
        solver: str | None,
        solver_options: Mapping[str, Any] | None,
        time_limit: float | None,
        tolerance: float | None,
        sampled: SampledObjective | None = None,
    ) -> Iterator[Program]:
        """Give the program, checked on ``some`` scenarios, to work on within the user's limits."""
        options, seconds = limits.checked(solver_options, time_limit)
        tolerance = None if tolerance is None else check_tolerance(tolerance)
        key = solver, options, tolerance, batches.map_leaves(_layout, some)
        program = (
            self._compiled[1].refreshed() if self._compiled and self._compiled[0] == key else None
        )
        if program is None or not program.is_unchanged_on(some):
            objective, uncertain, hard = self._model
            if sampled is not None:
                objective, hard = sampled.stated.objective, [*hard, *sampled.stated.constraints]
            trial = TrialCalls(uncertain, some)
            kind = RecourseProgram if trial.makes_variables else Program
            program = kind(objective, trial, hard, some, solver, tolerance, options)
        if sampled is None:
            self._compiled = key, program
        else:
            program = sampled.adopted_by(program, self._model[2])
        with working_on(program, seconds):
            yield program


def _layout(leaf: Any) -> list[Any]:
    kinds = getattr(leaf, "dtypes", getattr(leaf, "dtype", None))
    return [type(leaf), getattr(leaf, "shape", ())[1:], batches.column_names(leaf), str(kinds)]
