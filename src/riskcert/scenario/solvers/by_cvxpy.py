"""The adaptor for the solvers that CVXPY calls: SCIP, and any that the user names."""

import math
import signal
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from importlib.util import find_spec
from itertools import pairwise
from typing import Any

import clarabel
import cvxpy as cp
import numpy as np

from riskcert.errors import InputError, RiskcertError, SolverError, bad_argument
from riskcert.process import warnings_ignored
from riskcert.samples.batches import dense
from riskcert.scenario.cvx.conic import Conic, choose_backend, compile_for, dual_values
from riskcert.scenario.cvx.residuals import generic_point, snap_to_zero
from riskcert.scenario.cvx.stated import INFEASIBLE_OR_UNBOUNDED, value_of
from riskcert.scenario.solvers import limits
from riskcert.scenario.solvers.faults import Failure
from riskcert.scenario.solvers.highs import own_scheduler
from riskcert.scenario.solvers.solution import Solution

# What these solvers are asked for, since their defaults of 1e-3 to 1e-6 would hide violations.
_PRECISION = 1e-9
_TIGHT_OPTIONS: dict[str, dict[str, Any]] = {
    cp.SCIP: {"numerics/feastol": _PRECISION},
    cp.OSQP: {"eps_abs": _PRECISION, "eps_rel": _PRECISION, "max_iter": 200_000},
    cp.SCS: {"eps_abs": _PRECISION, "eps_rel": _PRECISION},
}
_TIME_LIMIT_OPTIONS = {
    cp.HIGHS: "time_limit",
    cp.OSQP: "time_limit",
    cp.SCS: "time_limit_secs",
    cp.SCIP: "limits/time",
    cp.GUROBI: "TimeLimit",
}
# A program's class chooses between HiGHS and SCIP, so SCIP takes HiGHS's names for the gap too.
_SCIP_NAMES = {"mip_rel_gap": "limits/gap", "mip_abs_gap": "limits/absgap"}
# An objective with a smaller slope is scaled up, since the solvers' gaps are absolute.
_LEAST_VISIBLE_SLOPE = 1e-2


def check_solver(solver: str | None) -> str | None:
    """Return CVXPY's name for an installed ``solver``."""
    if solver is None:
        return None
    name = str(solver).upper()
    if name not in (cp.HIGHS, cp.CLARABEL) and name not in cp.installed_solvers():
        raise bad_argument("solver", f"None or one of {', '.join(cp.installed_solvers())}", solver)
    return name


def require_scip() -> str:
    """Return the name of the solver for nonlinear integer programs, if it is installed."""
    if find_spec("pyscipopt") is None:
        raise InputError(
            "HiGHS takes integer variables in linear programs only. Install SCIP with `pip install "
            "riskcert[scip]`, name another solver, or bring your own to rc.scenario.solve_with."
        )
    return str(cp.SCIP)


def solve_by_name(problem: cp.Problem, hard: list[cp.Constraint], solver: str) -> Solution:
    """Solve through CVXPY's own interface to ``solver``, and leave the optimum in the variables."""
    problem, factor = _enlarge_cost(problem)
    try:
        status = _run(problem, solver, _TIGHT_OPTIONS.get(solver, {}))
    except (KeyError, TypeError, ValueError) as error:
        if not limits.user_options():
            raise
        raise InputError(f"{solver} does not take these solver_options: {error}") from error
    if status == INFEASIBLE_OR_UNBOUNDED and problem.objective.variables():
        feasibility = solve_by_name(cp.Problem(cp.Minimize(0), problem.constraints), [], solver)
        return Solution.failed(feasibility.failure or Failure.UNBOUNDED)
    for failure in (Failure.INFEASIBLE, Failure.UNBOUNDED):
        if failure.value in status:
            return Solution.failed(failure)
    if status != cp.OPTIMAL:
        limits.refuse_if_stopped(status)
        return Solution.failed(Failure.INACCURATE)
    for variable in problem.variables():
        if isinstance(variable.value, np.ndarray | float):
            variable.save_value(snap_to_zero(np.asarray(variable.value), _PRECISION))
    x = np.concatenate([dense(value_of(each)) for each in problem.variables()], axis=None)
    return replace(Solution.optimal(x, np.empty(0)), hard_duals=dual_values(hard, factor))


def find_optimal_value(problem: cp.Problem) -> float:
    """Return the optimal value at CVXPY's default accuracy, or NaN if the solver fails."""
    try:
        with as_our_errors():
            if not problem.is_lp():
                return float(problem.solve(canon_backend=choose_backend(problem)))
        with limits.limited({}, math.inf):
            _run(problem, cp.HIGHS, {})
        return float(problem.value)
    except RiskcertError:
        return np.nan


def solve_by_scip(conic: Conic) -> Solution:
    """Solve a program with integer columns, a linear cost and second-order cones."""
    if not all(isinstance(cone, clarabel.SecondOrderConeT) for cone in conic.cones[2:]):
        raise InputError(
            "A recourse with integer variables goes to SCIP, to which CVXPY passes only linear "
            "constraints and second-order cones: no exp, log, power cone or matrix inequality. "
            "Write a piecewise linear bound in its place, or use rc.scenario.solve_with."
        )
    x = cp.Variable(len(conic.q), integer=(conic.integers,))
    slack, edges = conic.b - conic.A @ x, np.cumsum([0, *(cone.dim for cone in conic.cones)])
    constraints = [slack[: edges[1]] == 0] if edges[1] else []
    constraints += [slack[edges[1] : edges[2]] >= 0]
    constraints += [
        cp.SOC(slack[start], slack[start + 1 : end]) for start, end in pairwise(edges[2:])
    ]
    status = _run(cp.Problem(cp.Minimize(conic.q @ x), constraints), cp.SCIP, {})
    if status != cp.OPTIMAL or (found := x.value) is None:
        return Solution.failed(Failure.INACCURATE)
    found[conic.integers] = np.round(found[conic.integers])
    return Solution.optimal(found, 0 * conic.b)


@contextmanager
def as_our_errors() -> Iterator[None]:
    """Silence CVXPY's warnings, and raise its failures as ours."""
    with warnings_ignored():  # Every status that CVXPY warns about is handled.
        try:
            yield
        except cp.SolverError as error:
            raise SolverError(f"CVXPY could not solve the program: {error}") from error


def _run(problem: cp.Problem, solver: str, defaults: dict[str, Any]) -> str:
    """Solve within the user's limits, and return CVXPY's status. A stop at the gap is optimal.

    These are the steps of ``problem.solve``, which would hide why the solver stopped.
    """
    renamed = _SCIP_NAMES if solver == cp.SCIP else {}
    given = {renamed.get(name, name): value for name, value in limits.user_options().items()}
    options = defaults | given
    is_verbose = bool(options.pop("verbose", False))
    with as_our_errors():
        data, chain, inverse = compile_for(problem, solver, options)
        if np.isfinite(left := limits.seconds_left()) and solver in _TIME_LIMIT_OPTIONS:
            options[_TIME_LIMIT_OPTIONS[solver]] = left
        with own_scheduler() if solver == cp.HIGHS else nullcontext():
            found = chain.solve_via_data(problem, data, False, is_verbose, options)
        if (reason := _read_reason(solver, found)) in ("userinterrupt", "interrupted"):
            # The solver caught the signal, so the process's own handler has not seen it yet.
            signal.raise_signal(signal.SIGINT)
            raise KeyboardInterrupt
        limits.seconds_left()
        try:
            problem.unpack_results(found, chain, inverse)
        except AssertionError as error:
            if "PerspectiveAtom" not in {atom.__name__ for atom in problem.atoms()}:
                raise
            raise InputError(
                f"With {solver}, CVXPY evaluates cp.perspective at a scale of 0. Give it "
                "f_recession=, or leave the solver to us."
            ) from error
    return str(cp.OPTIMAL if reason == "gaplimit" else problem.status)


def _read_reason(solver: str, found: Any) -> str | None:
    """Return the solver's own word for why it stopped, if it is one that catches Ctrl-C."""
    match solver:
        case cp.SCIP:
            return str(found["scip_status"])
        case cp.SCS:
            return str(found["info"]["status"])
        case cp.OSQP:
            return str(found.info.status)
    return None


def _enlarge_cost(problem: cp.Problem) -> tuple[cp.Problem, float]:
    """Return ``problem`` with a cost that a solver can tell from 0, and what it was divided by."""
    cost, point = problem.objective.expr, generic_point(problem.objective.variables())
    with np.errstate(all="ignore"):
        slope = np.abs(point.perturbed(0.5).value(cost) - point.value(cost)).item()
    if not 0 < slope < _LEAST_VISIBLE_SLOPE:
        return problem, 1.0
    return cp.Problem(type(problem.objective)(cost / slope), problem.constraints), slope
