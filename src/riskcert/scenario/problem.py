"""Solve a CVXPY scenario program, and certify its design."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from riskcert.certificate.mean_risk import MeanRiskCertificate
from riskcert.certificate.record import Per
from riskcert.errors import InputError, Option
from riskcert.samples import Seed, admit, seed_of
from riskcert.samples.batches import Batch
from riskcert.samples.numbered import probe
from riskcert.scenario.allowances import Target
from riskcert.scenario.certified import solve_and_certify
from riskcert.scenario.cvx.calls import ScenarioConstraints
from riskcert.scenario.cvx.stated import HardConstraints, Objective
from riskcert.scenario.driver import Driver
from riskcert.scenario.model import Model
from riskcert.scenario.objectives import SampleObjective
from riskcert.scenario.options import Options
from riskcert.scenario.own_rows import FixedNumbers
from riskcert.scenario.results import Result, as_scenarios, with_drawn_rows
from riskcert.scenario.soundness import draw_rows

if TYPE_CHECKING:
    from riskcert.scenario.mean_risk import Run


def solve(
    objective: Objective | SampleObjective,
    scenario_constraints: ScenarioConstraints,
    scenarios: Batch,
    constraints: HardConstraints = (),
    beta: float = 0.01,
    *,
    risk: Target | None = None,
    mean_risk: Target | None = None,
    solver: str | None = None,
    solver_options: Mapping[str, Any] | None = None,
    time_limit: float | None = None,
    tolerance: float | None = None,
    penalty: float | None = None,
    discard: int = 0,
    two_sided: bool = False,
    expected_k: int | None = None,
    groups: ArrayLike | None = None,
    per: Per = "group",
    n_jobs: int | None = None,
    independent: bool = False,
    objective_share: float | None = None,
    rng: Seed = 0,
) -> Result:
    """Find the best design that meets every scenario, and bound its risk on a new one.

    Afterwards each variable's ``value`` holds the design. For a convex program without ``risk``,
    each hard constraint's ``dual_value`` holds its price. An error leaves neither there.
    ``result.prices`` has the prices of every constraint, for any program.

    Args:
        objective: ``cp.Minimize(...)`` or ``cp.Maximize(...)``. Or a function from a batch to one,
            or to ``(objective, constraints)``. It gets scenarios that are not counted.
        scenario_constraints: Maps a batch of scenarios to constraints whose first axis is the
            scenario, or to constraints for each scenario in turn. A dict gives them names. A
            variable that it makes is a recourse: it is chosen once its scenario is known.
        scenarios: Independent draws along the first axis: an array, a list or a data frame, a
            tuple or dict of those, or any source that `riskcert.compression.as_samples` takes.
        constraints: Hard constraints, which use no scenario. A dict gives them names.
        beta: The probability that the certificate is wrong.
        risk: A target: a number, `each` of one, or either for each name. The result is then the
            cheapest design that can be certified at it, and may violate some of the scenarios.
        mean_risk: A target of the same form for the share of a closed loop's steps that fail. It
            is an average over draws, with no ``beta``, and no bound for one design.
        solver: A CVXPY solver's name. By default HiGHS, DAQP, Clarabel or SCIP, as the program
            needs. With any other solver, every scenario that it saw is counted.
        solver_options: For that solver; by default HiGHS's for a linear program, else Clarabel's.
            If one could loosen the accuracy, every scenario that the solver saw is counted.
        time_limit: Seconds for the whole run. A run that it stops raises, with no certificate.
            Under ``risk`` it returns the best design that has passed by then, if there is one.
        tolerance: The largest residual that is no violation. By default each constraint gets its
            own, at the precision of the solver, and the certificate records the largest.
        penalty: Lets scenarios be violated, at this price for each unit of each one's slack.
        discard: How many scenarios to give up for a better objective.
        two_sided: Also bound the risk from below, which assumes no atoms and no degeneracy.
        expected_k: A guess of ``k``, made without these scenarios. A good one tightens the bound.
        groups: One label for each row, if whole groups are the independent samples.
        per: With groups, ``"row"`` bounds the risk on a random scenario of a new group. A plain
            solve then meets one drawn scenario of each group, and ``risk`` uses them all.
        n_jobs: How many joblib workers score the scenarios.
        independent: Vouch for rows that look dependent, which are otherwise refused.
        objective_share: The share of the scenarios that an objective over a batch gets. By default
            a quarter, up to 2,000.
        rng: Seeds the choice of those, of each group's drawn scenario, and under ``risk`` of the
            ones that shape the design.

    Raises:
        InputError: The model or the data is not of an allowed kind.
        UnsoundError: No theorem covers the model: its rows are coupled, for example.
        SolverError: The program is infeasible or unbounded, or was not solved accurately. An
            infeasible one raises a `ConflictError`, which names constraints that cannot all hold.

    Examples:
        >>> import cvxpy as cp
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
        mean_risk=mean_risk,
        solver=solver,
        solver_options=solver_options,
        time_limit=time_limit,
        tolerance=tolerance,
        penalty=penalty,
        discard=discard,
        two_sided=two_sided,
        expected_k=expected_k,
        groups=groups,
        per=per,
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
        >>> import cvxpy as cp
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
        constraints: HardConstraints = (),
    ) -> None:
        self._model = Model(objective, scenario_constraints, constraints)
        self._last: tuple[Result, FixedNumbers] | None = None
        self._solves = 0
        self._run: Run | None = None

    @property
    def certificate(self) -> MeanRiskCertificate:
        """The one certificate of all steps under ``mean_risk``, with those that had no design."""
        if self._run is None or self._run.certificate is None:
            raise InputError("No step has been taken with ", Option("mean_risk"), " yet.")
        return self._run.certificate

    def solve(
        self,
        scenarios: Batch,
        beta: float = 0.01,
        *,
        risk: Target | None = None,
        mean_risk: Target | None = None,
        solver: str | None = None,
        solver_options: Mapping[str, Any] | None = None,
        time_limit: float | None = None,
        tolerance: float | None = None,
        penalty: float | None = None,
        discard: int = 0,
        two_sided: bool = False,
        expected_k: int | None = None,
        groups: ArrayLike | None = None,
        per: Per = "group",
        n_jobs: int | None = None,
        independent: bool = False,
        objective_share: float | None = None,
        rng: Seed = 0,
    ) -> Result:
        """Find and certify the best design for ``scenarios``, as `riskcert.scenario.solve` does."""
        if risk is not None and mean_risk is not None:
            raise InputError("Give ", Option("risk"), " or ", Option("mean_risk"), ", not both.")
        has_target = risk is not None or mean_risk is not None
        if has_target and (discard or two_sided or (penalty, expected_k) != (None, None)):
            raise InputError(
                Option("mean_risk" if risk is None else "risk"),
                " chooses by itself what to give up, and claims the target alone. Leave out a "
                "penalty, ",
                Option("discard"),
                ", ",
                Option("two_sided"),
                " and ",
                Option("expected_k"),
                ".",
            )
        options = Options(
            beta=beta,
            solver=solver,
            solver_options=solver_options,
            time_limit=time_limit,
            tolerance=tolerance,
            penalty=penalty,
            discard=discard,
            expected_k=expected_k,
            two_sided=two_sided,
        )
        samples = as_scenarios(scenarios, groups, n_jobs, per)
        # A simulator gives each step draws of its own, since the last ones shaped the parameters.
        samples = samples.for_stream(self._solves) if self._solves else samples
        samples, seed = admit(samples, independent=independent), seed_of(rng)
        self._solves += 1
        sampled = self._model.sample_objective(samples, objective_share, seed)
        # Under a target, the routes keep the time themselves: a run that it ends has a result.
        timed, comparison = options if risk is None else replace(options, time_limit=None), None
        with self._model.open_program(probe(samples), timed, sampled) as program:
            parameters = FixedNumbers(program.parameters.values())
            if self._last and self._last[0].certificate.fingerprint == samples.fingerprint:
                # A parameter that was set from the last design depends on these very scenarios.
                parameters.refuse_design(self._last[0].design.values(), self._last[1])
            if mean_risk is not None:
                from riskcert.scenario.mean_risk import Run

                self._run = self._run or Run()
                result = self._run.take_step(program, samples, mean_risk, seed)
            elif risk is None:
                driver = Driver(
                    program.with_penalty(options.penalty), draw_rows(program, samples, seed)
                )
                result = solve_and_certify(driver, options, uses_largest_k=True)
                result = with_drawn_rows(result, samples, seed)
            else:
                from riskcert.scenario.at_risk import TargetResult, design_for_risk

                result, comparison = design_for_risk(program, samples, risk, options, seed)
        result = result if sampled is None else sampled.add_report(result)
        result = result if comparison is None else TargetResult.of(result, comparison)
        self._last = (result, parameters) if program.parameters else None
        result.assign()
        return result
