"""Handing a small program to a solver, as a conic form or as a CVXPY problem."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any, Self

import cvxpy as cp
import numpy as np
from scipy import sparse
from scipy.sparse.linalg import factorized

from riskcert.errors import InputError, SolverError, bad_argument
from riskcert.scenario.cvx.conic import Compiled, Conic, dual_values
from riskcert.scenario.cvx.residuals import Array, anywhere, snapped
from riskcert.scenario.solvers import limits
from riskcert.scenario.solvers.balancing import balanced, centred, remote_rows
from riskcert.scenario.solvers.faults import Failure
from riskcert.scenario.solvers.methods import Optimum, branch_and_bound, interior_point, simplex

Method = Callable[[Conic, bool], Optimum | Failure]

# In balanced units: how far out an unbounded program is followed, to see which scenarios stop it.
_FAR, _NEARER = 1e6, 1e3
_MOST_SLACKS_FOR_SIMPLEX = 1500
_PRECISION = 1e-9
_INTERIOR_ZERO = 1e-10
_MOST_CENTRINGS = 3
_ROUGH_MISS = 1e-8
_DAMPING, _LARGEST_POLISH = 1e-10, 1e-6
_LEAST_VISIBLE_SLOPE = 1e-2
_TIGHT_OPTIONS: dict[str, dict[str, Any]] = {
    cp.SCIP: {"numerics/feastol": _PRECISION},
    cp.OSQP: {"eps_abs": _PRECISION, "eps_rel": _PRECISION, "max_iter": 200_000},
    cp.SCS: {"eps_abs": _PRECISION, "eps_rel": _PRECISION},
}
_CLOCKS = {
    **dict.fromkeys([cp.HIGHS, cp.OSQP], "time_limit"),
    **{cp.SCS: "time_limit_secs", cp.SCIP: "limits/time", cp.GUROBI: "TimeLimit"},
}


@dataclass(frozen=True)
class Solution:
    """What became of a conic program, in its own units.

    Attributes:
        x: The optimum; if it is unbounded, a point far along its way out; else empty.
        duals: Exactly 0 on the rows that do not hold ``x`` in place, the tie-break included.
        strengths: Those duals in balanced units, so that different rows compare.
        prices: The duals of the cost alone.
    """

    x: Array
    duals: Array
    strengths: Array
    prices: Array
    failure: Failure | None = None
    ties_broken: bool = False

    @classmethod
    def failed(cls, failure: Failure) -> Self:
        """Return a solution with no point."""
        return cls(np.empty(0), np.empty(0), np.empty(0), np.empty(0), failure)


@dataclass(frozen=True)
class Status:
    """Why there is no optimum, if there is none; whether the variables hold a point; and duals."""

    failure: Failure | None
    has_point: bool = False
    ties_broken: bool = False
    duals: dict[int, Any] = field(default_factory=dict)


def check_solver(solver: str | None) -> str | None:
    """Return CVXPY's name for an installed ``solver``."""
    if solver is None:
        return None
    name = str(solver).upper()
    if name not in (cp.HIGHS, cp.CLARABEL) and name not in cp.installed_solvers():
        raise bad_argument("solver", f"None or one of {', '.join(cp.installed_solvers())}", solver)
    return name


def solve_compiled(
    problem: cp.Problem,
    variables: list[cp.Variable],
    hard: list[cp.Constraint],
    solver: str | None,
    break_ties: bool,
) -> Status:
    """Solve by `solve_conic`, and leave the solution in the variables.

    The ``hard`` constraints' duals are returned. The others are left in balanced units.
    """
    with as_our_errors():
        compiled = Compiled(problem, variables)
        found = solve_conic(compiled.conic, solver, break_ties)
        if len(found.x) == 0:
            return Status(found.failure)
        duals = compiled.duals(hard, found.x, found.prices) if break_ties else {}
        compiled.unpack(found.x, found.strengths)
    return Status(found.failure, True, found.ties_broken, duals)


def solve_conic(conic: Conic, solver: str | None, break_ties: bool) -> Solution:
    """Solve in balanced units. Remote limits are left out for as long as the optimum meets them."""
    if not all(np.isfinite(part).all() for part in (conic.q, conic.A.data, conic.b)):
        raise InputError("The objective or a constraint evaluates to NaN or infinity.")
    needed = None
    for remote in remote_rows(conic):
        found = _solve(conic.without(remote), solver, break_ties)
        if not found.failure and np.all((conic.A @ found.x <= conic.b)[remote]):
            return replace(found, x=on_bounds(conic.A.tocsr(), conic.b, found.x, found.duals))
        if found.failure is Failure.INFEASIBLE:
            return found
        is_telling = break_ties and found.failure is not Failure.INACCURATE
        needed = remote if is_telling and not len(conic.integers) else None
    found = _solve(conic, solver, break_ties)
    if found.failure:
        return found
    # The optimum without them broke one, so one of them must hold this one in place.
    if needed is not None and not found.duals[needed].any():
        return Solution.failed(Failure.INACCURATE)
    return replace(found, x=on_bounds(conic.A.tocsr(), conic.b, found.x, found.duals))


def on_bounds(A: Any, b: Array, x: Array, duals: Array) -> Array:
    """Put exactly on its bound each variable that a row with one entry holds there."""
    rows = np.flatnonzero((np.diff(A.indptr) == 1) & (duals != 0))
    columns, bounds = A.indices[A.indptr[rows]], b[rows] / A.data[A.indptr[rows]]
    near = np.abs(x[columns] - bounds) <= _PRECISION * np.abs(bounds)
    x = x.copy()
    x[columns[near]] = bounds[near]
    return x


def _solve(given: Conic, solver: str | None, break_ties: bool) -> Solution:
    methods = _methods(given, solver)
    for conic, method in product((balanced(given), given), methods):
        found = method(conic, break_ties)
        failure = found if isinstance(found, Failure) else None
        if failure is Failure.UNBOUNDED:
            found = method(conic.boxed(_FAR), False)
            if found is Failure.INACCURATE:  # So far out, rounding may pass the solver's tolerance.
                found = method(conic.boxed(_NEARER), False)
        if found is Failure.INFEASIBLE and not _is_infeasible(conic, method):
            found = failure = Failure.INACCURATE
        if failure is not Failure.INACCURATE:
            break
    if isinstance(found, Failure):
        return Solution.failed(found if found is Failure.INFEASIBLE else failure or found)
    if break_ties and methods == [interior_point] and not failure:
        conic, found = _refined(conic, found)
        if not found.ties_broken and conic.is_polyhedral:
            conic, found = _or_as_given(conic, found, given)
        if conic.is_polyhedral:
            found = _polished(conic, found)
    x = found.x + conic.origin / conic.units
    x = snapped(x, _INTERIOR_ZERO) if method is interior_point else x
    strengths, prices = found.duals[: len(conic.b)], found.prices[: len(conic.b)]
    duals, prices = conic.unscaled(strengths), conic.unscaled(prices)
    return Solution(x * conic.units, duals, strengths, prices, failure, found.ties_broken)


def _is_infeasible(conic: Conic, method: Method) -> bool:
    """Ask again with no cost: on nearly dependent columns, a cost can mislead the solver."""
    if not conic.largest_cost:
        return True
    return not isinstance(method(replace(conic, P=0 * conic.P, q=0 * conic.q), False), Optimum)


def solve_by_name(problem: cp.Problem, hard: list[cp.Constraint], solver: str) -> Status:
    """Solve through CVXPY's own interface to ``solver``."""
    problem, factor = _with_visible_cost(problem)
    options = {**_TIGHT_OPTIONS.get(solver, {}), **limits.user_options()}
    if solver in _CLOCKS and np.isfinite(left := limits.seconds_left()):
        options[_CLOCKS[solver]] = left
    try:
        with as_our_errors():
            problem.solve(solver, warm_start=False, ignore_dpp=True, **options)
    except (KeyError, TypeError, ValueError) as error:
        if not limits.user_options():
            raise
        raise InputError(f"{solver} does not take these solver_options: {error}") from error
    finally:
        limits.seconds_left()
    if problem.status == cp.settings.INFEASIBLE_OR_UNBOUNDED and problem.objective.variables():
        feasibility = solve_by_name(cp.Problem(cp.Minimize(0), problem.constraints), [], solver)
        return Status(feasibility.failure or Failure.UNBOUNDED)
    for failure in (Failure.INFEASIBLE, Failure.UNBOUNDED):
        if failure.value in problem.status:
            return Status(failure)
    if problem.status != cp.OPTIMAL:
        limits.refuse_if_stopped(problem.status)
        return Status(Failure.INACCURATE)
    for variable in problem.variables():
        if isinstance(variable.value, np.ndarray | float):
            variable.save_value(snapped(np.asarray(variable.value), _PRECISION))
    return Status(None, has_point=True, duals=dual_values(hard, factor))


def _with_visible_cost(problem: cp.Problem) -> tuple[cp.Problem, float]:
    """Enlarge an objective so small that a solver would take any design for the best."""
    cost, point = problem.objective.expr, anywhere(problem.objective.variables())
    with np.errstate(all="ignore"):
        slope = np.abs(point.perturbed(0.5).value(cost) - point.value(cost)).item()
    if not 0 < slope < _LEAST_VISIBLE_SLOPE:
        return problem, 1.0
    return cp.Problem(type(problem.objective)(cost / slope), problem.constraints), slope


def _refined(conic: Conic, found: Optimum) -> tuple[Conic, Optimum]:
    """Solve again in the units that the solution shows, while they are better."""
    for _ in range(_MOST_CENTRINGS):
        if (better := centred(conic, found.x, found.duals)) is None:
            break
        again = interior_point(better, True)
        if isinstance(again, Failure) or (found.ties_broken and not again.ties_broken):
            break
        conic, found = better, again
    return conic, found


def _polished(conic: Conic, found: Optimum) -> Optimum:
    """Project an interior point onto the rows that hold it, if it then misses the rest no more."""
    is_equality = np.arange(len(conic.b)) < conic.equalities
    holding = is_equality | (found.duals != 0)
    rows, x = conic.A.tocsr()[holding], found.x

    def miss(x: Array) -> float:
        missed = conic.A @ x - conic.b
        return float(np.where(is_equality, np.abs(missed), missed).max(initial=0))

    if rows.nnz:
        damping = _DAMPING * abs(rows).max() ** 2 * sparse.eye_array(len(x))
        solve = factorized((rows.T @ rows + damping).tocsc())
        for _ in range(3):
            x = x + solve(rows.T @ (conic.b[holding] - rows @ x))
    is_near = np.abs(x - found.x).max() <= _LARGEST_POLISH
    return replace(found, x=x) if is_near and miss(x) <= max(miss(found.x), 1e-14) else found


def _or_as_given(conic: Conic, found: Optimum, given: Conic) -> tuple[Conic, Optimum]:
    """Prefer the solution in the user's units if it is feasible and cheaper.

    Balancing inflates the cost of a variable that these rows barely touch, which hides the rest.
    """
    if isinstance(other := interior_point(given, True), Failure):
        return conic, found
    x = (other.x - conic.origin) / conic.units
    missed = conic.A @ x - conic.b
    feasible = np.append(missed, -missed[: conic.equalities]).max(initial=0) <= _ROUGH_MISS
    return (given, other) if feasible and conic.cost(x) < conic.cost(found.x) else (conic, found)


def _methods(conic: Conic, solver: str | None) -> list[Method]:
    """Return the methods to try, the most suitable first."""
    if len(conic.integers):
        return [branch_and_bound]
    if solver == cp.CLARABEL or conic.P.nnz or not conic.is_polyhedral:
        return [interior_point]
    if limits.user_options():  # They are HiGHS's.
        return [simplex]
    if solver is None and len(conic.q) - len(conic.decision) > _MOST_SLACKS_FOR_SIMPLEX:
        return [interior_point, simplex]
    return [simplex, interior_point]


@contextmanager
def as_our_errors() -> Iterator[None]:
    """Silence CVXPY's warnings, and raise its failures as ours."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Every status that CVXPY warns about is handled.
        try:
            yield
        except cp.SolverError as error:
            raise SolverError(f"CVXPY could not solve the program: {error}") from error
