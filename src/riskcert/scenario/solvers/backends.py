"""Handing a small CVXPY problem to a solver. The solution is left in its variables."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import product
from typing import Any

import cvxpy as cp
import numpy as np

from riskcert.errors import InputError, SolverError, bad_argument
from riskcert.scenario.cvx.conic import Compiled, Conic
from riskcert.scenario.cvx.residuals import anywhere
from riskcert.scenario.solvers.balancing import balanced, centred
from riskcert.scenario.solvers.faults import Failure
from riskcert.scenario.solvers.methods import Optimum, interior_point, simplex, snapped

# In balanced units: how far out an unbounded program is followed, to see which scenarios stop it.
_FAR = 1e6
_MOST_SLACKS_FOR_SIMPLEX = 1500
_PRECISION = 1e-9
_INTERIOR_ZERO = 1e-10
_MOST_CENTRINGS = 3
_ROUGH_MISS = 1e-8
_LEAST_VISIBLE_SLOPE = 1e-2
_TIGHT_OPTIONS: dict[str, dict[str, Any]] = {
    cp.HIGHS: {"mip_rel_gap": 1e-6, "mip_abs_gap": 0.0, "mip_feasibility_tolerance": _PRECISION},
    cp.OSQP: {"eps_abs": _PRECISION, "eps_rel": _PRECISION, "max_iter": 200_000},
    cp.SCS: {"eps_abs": _PRECISION, "eps_rel": _PRECISION},
}


@dataclass(frozen=True)
class Status:
    """Why there is no optimum, if there is none; and whether the variables hold a point."""

    failure: Failure | None
    has_point: bool = False
    ties_broken: bool = False


def check_solver(solver: str | None) -> str | None:
    """Return CVXPY's name for an installed ``solver``."""
    if solver is None:
        return None
    name = str(solver).upper()
    if name not in (cp.HIGHS, cp.CLARABEL) and name not in cp.installed_solvers():
        raise bad_argument("solver", f"None or one of {', '.join(cp.installed_solvers())}", solver)
    return name


def solve_convex(
    problem: cp.Problem, variables: list[cp.Variable], solver: str | None, break_ties: bool
) -> Status:
    """Solve in balanced units. An unbounded problem gives a point far along its way out."""
    with _as_our_errors():
        compiled = Compiled(problem, variables)
        methods = _methods(compiled.conic, solver)
        for conic, method in product((balanced(compiled.conic), compiled.conic), methods):
            found = method(conic, break_ties)
            if found is not Failure.INACCURATE:
                break
        if break_ties and methods == [interior_point] and isinstance(found, Optimum):
            conic, found = _refined(conic, found)
            if not found.ties_broken and conic.is_polyhedral:
                conic, found = _or_as_given(conic, found, compiled.conic)
        failure = found if isinstance(found, Failure) else None
        if failure is Failure.UNBOUNDED:
            found = method(conic.boxed(_FAR), False)
        if isinstance(found, Failure):
            return Status(found if found is Failure.INFEASIBLE else failure)
        x = found.x + conic.origin / conic.units
        x = snapped(x, _INTERIOR_ZERO) if method is interior_point else x
        compiled.unpack(x * conic.units, found.duals[: len(conic.b)])
    return Status(failure, has_point=True, ties_broken=found.ties_broken)


def solve_by_name(problem: cp.Problem, solver: str) -> Status:
    """Solve through CVXPY's own interface to ``solver``."""
    problem = _with_visible_cost(problem)
    with _as_our_errors():
        problem.solve(solver, warm_start=False, ignore_dpp=True, **_TIGHT_OPTIONS.get(solver, {}))
    if problem.status == cp.settings.INFEASIBLE_OR_UNBOUNDED and problem.objective.variables():
        feasibility = solve_by_name(cp.Problem(cp.Minimize(0), problem.constraints), solver)
        return Status(feasibility.failure or Failure.UNBOUNDED)
    for failure in (Failure.INFEASIBLE, Failure.UNBOUNDED):
        if failure.value in problem.status:
            return Status(failure)
    if problem.status != cp.OPTIMAL:
        return Status(Failure.INACCURATE)
    for variable in problem.variables():
        if isinstance(variable.value, np.ndarray | float):
            variable.save_value(snapped(np.asarray(variable.value), _PRECISION))
    return Status(None, has_point=True)


def _with_visible_cost(problem: cp.Problem) -> cp.Problem:
    """Enlarge an objective so small that a solver would take any design for the best."""
    cost, point = problem.objective.expr, anywhere(problem.objective.variables())
    with np.errstate(all="ignore"):
        slope = np.abs(point.perturbed(0.5).value(cost) - point.value(cost)).item()
    if not 0 < slope < _LEAST_VISIBLE_SLOPE:
        return problem
    return cp.Problem(type(problem.objective)(cost / slope), problem.constraints)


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


def _methods(conic: Conic, solver: str | None) -> list[Callable[[Conic, bool], Optimum | Failure]]:
    """Return the methods to try, the most suitable first."""
    if not all(np.isfinite(part).all() for part in (conic.q, conic.A.data, conic.b)):
        raise InputError("The objective or a constraint evaluates to NaN or infinity.")
    if solver == cp.CLARABEL or conic.P.nnz or not conic.is_polyhedral:
        return [interior_point]
    if solver is None and len(conic.q) - len(conic.decision) > _MOST_SLACKS_FOR_SIMPLEX:
        return [interior_point, simplex]
    return [simplex, interior_point]


@contextmanager
def _as_our_errors() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Every status that CVXPY warns about is handled.
        try:
            yield
        except cp.SolverError as error:
            raise SolverError(f"CVXPY could not solve the program: {error}") from error
