"""Solving a small program in balanced units, by the method that suits it."""

from collections.abc import Callable
from dataclasses import replace
from itertools import product
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse
from scipy.sparse.linalg import factorized

from riskcert.errors import InputError
from riskcert.scenario.cvx.conic import Compiled, Conic
from riskcert.scenario.cvx.residuals import Array, snapped
from riskcert.scenario.solvers import limits
from riskcert.scenario.solvers.balancing import balanced, centred, remote_rows
from riskcert.scenario.solvers.by_cvxpy import as_our_errors
from riskcert.scenario.solvers.faults import Failure
from riskcert.scenario.solvers.methods import branch_and_bound, interior_point, simplex
from riskcert.scenario.solvers.solution import Solution

Method = Callable[[Conic, bool], Solution]

# In balanced units: how far out an unbounded program is followed, to see which scenarios stop it.
_FAR, _NEARER = 1e6, 1e3
_MOST_SLACKS_FOR_SIMPLEX = 1500
_PRECISION = 1e-9
_INTERIOR_ZERO = 1e-10
_MOST_CENTRINGS = 3
_DAMPING, _LARGEST_POLISH = 1e-10, 1e-6


def solve_compiled(
    problem: cp.Problem,
    variables: list[cp.Variable],
    hard: list[cp.Constraint],
    solver: str | None,
    break_ties: bool,
) -> Solution:
    """Solve by `solve_conic`, and leave the solution in the variables.

    The ``hard`` constraints' duals are returned. The others are left in balanced units.
    """
    with as_our_errors():
        compiled = Compiled(problem, variables)
        found = solve_conic(compiled.conic, solver, break_ties)
        if not found.has_point:
            return found
        hard_duals = compiled.duals(hard, found.x, found.prices) if break_ties else {}
        compiled.unpack(found.x, found.balanced_duals)
    return replace(found, hard_duals=hard_duals)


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
    """Try each method in balanced units, and then in the given ones, until one has an answer."""
    methods = _methods(given, solver)
    for conic, method in product((balanced(given), given), methods):
        found = method(conic, break_ties)
        failure = found.failure
        if failure is Failure.UNBOUNDED:
            found = method(conic.boxed(_FAR), False)
            if found.failure is Failure.INACCURATE:  # So far out, rounding may be too large.
                found = method(conic.boxed(_NEARER), False)
        if found.failure is Failure.INFEASIBLE:
            failure = Failure.INFEASIBLE if _is_infeasible(conic, method) else Failure.INACCURATE
        if failure is not Failure.INACCURATE:
            break
    if found.failure:
        return Solution.failed(failure or found.failure)
    if break_ties and methods == [interior_point] and not failure:
        conic, found = _refined(conic, found)
        if conic.is_polyhedral:
            found = _polished(conic, found)
    x = found.x + conic.origin / conic.units
    x = snapped(x, _INTERIOR_ZERO) if method is interior_point else x
    balanced_duals = found.duals[: len(conic.b)]
    duals, prices = conic.unscaled(balanced_duals), conic.unscaled(found.prices[: len(conic.b)])
    return Solution(x * conic.units, duals, balanced_duals, prices, failure, found.ties_broken)


def _is_infeasible(conic: Conic, method: Method) -> bool:
    """Ask again with no cost: on nearly dependent columns, a cost can mislead the solver."""
    if not conic.largest_cost:
        return True
    return method(replace(conic, P=0 * conic.P, q=0 * conic.q), False).failure is not None


def _refined(conic: Conic, found: Solution) -> tuple[Conic, Solution]:
    """Solve again in the units that the solution shows, while they are better."""
    for _ in range(_MOST_CENTRINGS):
        if (better := centred(conic, found.x, found.duals)) is None:
            break
        again = interior_point(better, True)
        if again.failure or (found.ties_broken and not again.ties_broken):
            break
        conic, found = better, again
    return conic, found


def _polished(conic: Conic, found: Solution) -> Solution:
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
