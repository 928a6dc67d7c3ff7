"""Solving a small program in balanced units, by the method that suits it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse
from scipy.sparse.linalg import factorized

from riskcert.errors import InputError
from riskcert.scenario.cvx.conic import Compiled, Conic
from riskcert.scenario.cvx.residuals import Array, snap_to_zero
from riskcert.scenario.solvers import limits
from riskcert.scenario.solvers.balancing import balance, find_remote_rows, recentre
from riskcert.scenario.solvers.big_m import solve_with_small_ms
from riskcert.scenario.solvers.by_cvxpy import as_our_errors
from riskcert.scenario.solvers.faults import Failure
from riskcert.scenario.solvers.methods import branch_and_bound, interior_point, simplex
from riskcert.scenario.solvers.solution import Solution

Method = Callable[[Conic, bool], Solution]

# In balanced units, the box in which an unbounded program is solved. Its distant optimum shows
# which scenarios would bound the program.
_BOX_RADIUS = 1e6
# The box that is tried if rounding spoils the solve in that one.
_SMALLER_BOX_RADIUS = 1e3
# With more auxiliary columns, the interior-point method is tried first. A rule of thumb for speed.
_MOST_SLACKS_FOR_SIMPLEX = 1500
# A variable within this share of an active bound is put on it: the solvers' feasibility tolerance.
_PRECISION = 1e-9
# In balanced units, an interior point's entry below this is 0: 100 times its finest tolerance.
_INTERIOR_ZERO = 1e-10
# How often a program is solved again in better units. Each time costs a full solve.
_MOST_CENTRINGS = 3
# Integers are searched again if the constant cancels all but one part in so many of the cost.
_CANCELLED = 100
# The ridge in `_polish`, relative to the squared entries, since active rows may be dependent.
_DAMPING = 1e-10
# The steps of iterative refinement that remove the bias of that ridge.
_POLISH_STEPS = 3
# Up to this many products, the columns' Gram matrix is quick to factor, however dense it is.
_MOST_GRAM_ENTRIES = 10**6
# In balanced units, a longer move than this is no correction of the solver's error.
_LARGEST_POLISH = 1e-6
# In balanced units, a row that is missed by this little is met, up to rounding.
_ROUNDING = 1e-14


def solve_compiled(
    problem: cp.Problem,
    variables: list[cp.Variable],
    hard: list[cp.Constraint],
    solver: str | None,
    break_ties: bool,
) -> Solution:
    """Solve by `solve_conic`, and leave the solution in the variables.

    The solution holds the ``hard`` constraints' duals in the user's units. The dual values that
    are left in the problem's constraints are in balanced units.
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
    for remote in find_remote_rows(conic):
        found = _solve(conic.without(remote), solver, break_ties)
        if not found.failure and np.all((conic.A @ found.x <= conic.b)[remote]):
            return replace(found, x=snap_to_bounds(conic.A.tocsr(), conic.b, found.x, found.duals))
        if found.failure is Failure.INFEASIBLE:
            return found
        is_conclusive = break_ties and found.failure is not Failure.INACCURATE
        needed = remote if is_conclusive and not len(conic.integers) else None
    found = _solve(conic, solver, break_ties)
    if found.failure:
        return found
    # The optimum without the remote limits broke one of them. So one must be active now, and if
    # none has a dual, the solver has lost accuracy.
    if needed is not None and not found.duals[needed].any():
        return Solution.failed(Failure.INACCURATE)
    return replace(found, x=snap_to_bounds(conic.A.tocsr(), conic.b, found.x, found.duals))


def snap_to_bounds(A: Any, b: Array, x: Array, duals: Array) -> Array:
    """Return ``x`` with each variable that has an active bound put exactly on that bound."""
    rows = np.flatnonzero((np.diff(A.indptr) == 1) & (duals != 0))
    columns, bounds = A.indices[A.indptr[rows]], b[rows] / A.data[A.indptr[rows]]
    near = np.abs(x[columns] - bounds) <= _PRECISION * np.abs(bounds)
    x = x.copy()
    x[columns[near]] = bounds[near]
    return x


def _solve(given: Conic, solver: str | None, break_ties: bool) -> Solution:
    if len(given.integers):
        return _solve_for_integers(given, solver)
    return _try_methods(given, solver, break_ties)


def _solve_for_integers(conic: Conic, solver: str | None) -> Solution:
    """Solve, and again around that solution if the objective's constant cancels most of its cost.

    The solver's gap is a share of the cost without the constant. For ``x - 1e5``, it would be 0.1.
    """
    solve = partial(solve_with_small_ms, solve=lambda safer: _try_methods(safer, solver, False))
    found = solve(conic)
    if found.failure or abs(cost := conic.cost(found.x)) <= _CANCELLED * abs(cost + conic.constant):
        return found
    shift = np.where((conic.q != 0) & (np.abs(found.x) > 1), found.x, 0).round()
    if not shift.any():
        return found
    again = solve(replace(conic, b=conic.b - conic.A @ shift))
    return replace(again, x=again.x + shift) if again.has_point else again


def _try_methods(given: Conic, solver: str | None, break_ties: bool) -> Solution:
    """Try each method in balanced units, and then in the given ones, until one has an answer."""
    methods = _choose_methods(given, solver)
    for conic, method in product((balance(given), given), methods):
        found = method(conic, break_ties)
        failure = found.failure
        if failure is Failure.UNBOUNDED:
            found = method(conic.boxed(_BOX_RADIUS), False)
            if found.failure:  # So far out, rounding may even pass for infeasibility.
                found = method(conic.boxed(_SMALLER_BOX_RADIUS), False)
        if found.failure is Failure.INFEASIBLE:
            failure = Failure.INFEASIBLE if _is_infeasible(conic, method) else Failure.INACCURATE
        if failure is not Failure.INACCURATE:
            break
    if found.failure:
        return Solution.failed(failure or found.failure)
    if break_ties and methods == [interior_point] and not failure:
        conic, found = _solve_recentred(conic, found)
        if conic.is_polyhedral:
            found = _polish(conic, found)
    x = found.x + conic.origin / conic.units
    x = snap_to_zero(x, _INTERIOR_ZERO) if method is interior_point else x
    balanced_duals = found.duals[: len(conic.b)]
    duals, prices = conic.unscaled(balanced_duals), conic.unscaled(found.prices[: len(conic.b)])
    return Solution(x * conic.units, duals, balanced_duals, prices, failure, found.ties_broken)


def _is_infeasible(conic: Conic, method: Method) -> bool:
    """Return whether ``method`` finds no point even without the cost.

    Where columns are nearly dependent, a cost can make a solver report infeasibility wrongly.
    """
    if not conic.largest_cost:
        return True
    return method(replace(conic, P=0 * conic.P, q=0 * conic.q), False).failure is not None


def _solve_recentred(conic: Conic, found: Solution) -> tuple[Conic, Solution]:
    """Return the program centred on its solution and solved again, while its units improve."""
    for _ in range(_MOST_CENTRINGS):
        if (better := recentre(conic, found.x, found.duals)) is None:
            break
        again = interior_point(better, True)
        if again.failure or (found.ties_broken and not again.ties_broken):
            break
        conic, found = better, again
    return conic, found


def _polish(conic: Conic, found: Solution) -> Solution:
    """Return an interior point projected onto its active rows, unless it then misses more."""
    is_equality = np.arange(len(conic.b)) < conic.equalities
    holding = is_equality | (found.duals != 0)
    rows, x = conic.A.tocsr()[holding], found.x

    def largest_miss(x: Array) -> float:
        missed = conic.A @ x - conic.b
        return float(np.where(is_equality, np.abs(missed), missed).max(initial=0))

    if rows.nnz:
        step_for = _least_squares(rows, _DAMPING * abs(rows).max() ** 2)
        for _ in range(_POLISH_STEPS):
            x = x + step_for(conic.b[holding] - rows @ x)
    is_near = np.abs(x - found.x).max() <= _LARGEST_POLISH
    return (
        replace(found, x=x)
        if is_near and largest_miss(x) <= max(largest_miss(found.x), _ROUNDING)
        else found
    )


def _least_squares(rows: Any, damping: float) -> Callable[[Array], Array]:
    """Return the function from what the ``rows`` miss to the damped step that makes up for it.

    Either Gram matrix gives that step. One long row fills the columns' matrix, so a wide program
    takes the rows' if it is the sparser.
    """
    height, width = rows.shape
    by_rows, by_columns = np.diff(rows.indptr), np.bincount(rows.indices)
    if np.square(by_rows, dtype=float).sum() > max(_MOST_GRAM_ENTRIES, by_columns @ by_columns):
        solve = factorized((rows @ rows.T + damping * sparse.eye_array(height)).tocsc())
        return lambda missed: rows.T @ solve(missed)
    solve = factorized((rows.T @ rows + damping * sparse.eye_array(width)).tocsc())
    return lambda missed: solve(rows.T @ missed)


def _choose_methods(conic: Conic, solver: str | None) -> list[Method]:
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
