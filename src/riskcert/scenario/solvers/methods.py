"""The simplex and interior-point methods, with the tie-break: of all optima, the least norm."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import clarabel
import highspy
import numpy as np
from scipy import sparse

from riskcert.scenario.cvx.conic import Conic
from riskcert.scenario.cvx.residuals import Array
from riskcert.scenario.solvers.faults import Failure

# HiGHS's tolerances are absolute, and stop at 1e-10. Larger numbers make them finer.
_SIMPLEX_ZOOM = 2.0**10
_SIMPLEX_TOLERANCE = 1e-9
# The prices at which the norm is added to the cost, until the cost no longer suffers.
_NORM_PRICES = (1e-5, 1e-6, 1e-7, 1e-8)
_LEAST_RESOLVED_PRICE = 1e-9
_NEGLIGIBLE_COST = 1e-8
_NEGLIGIBLE_MOVE = 1e-3


class _Attempt(NamedTuple):
    """The gap and infeasibility that Clarabel aims at, what it may settle for, and its step."""

    gap: float
    infeasibility: float
    enough: float
    step: float = 0.99


# On curved cones feasibility gets worse again as the gap closes, and long steps can stall.
_FINEST, _FINE = _Attempt(1e-12, 1e-12, 1e-9), _Attempt(1e-11, 1e-9, 1e-8)
_USUAL = [_Attempt(1e-8, 1e-8, 1e-7), _Attempt(1e-8, 1e-8, 1e-7, step=0.7)]


@dataclass(frozen=True)
class Optimum:
    """A solution.

    Attributes:
        duals: Exactly 0 on the rows that do not hold ``x`` in place.
        ties_broken: Whether the tie-break chose ``x``, within the solver's precision.
    """

    x: Array
    duals: Array
    ties_broken: bool = False


def simplex(conic: Conic, break_ties: bool) -> Optimum | Failure:
    """Solve a linear program. `Failure.UNBOUNDED` may also mean infeasible."""
    equal = np.arange(len(conic.b)) < conic.equalities
    first = _vertex(conic, conic.q, equal)
    if isinstance(first, Failure) or not break_ties:
        return first
    if np.count_nonzero(first.duals) == len(conic.q):
        return replace(first, ties_broken=True)
    # The optima are exactly the feasible points at which every row with a dual is tight.
    wider, norm = conic.with_norm()
    second = _vertex(wider, norm, np.pad(equal | (first.duals != 0), (0, 2 * len(conic.decision))))
    if isinstance(second, Failure):
        return first
    second = _trimmed(second, conic)
    return Optimum(second.x, np.abs(first.duals) + np.abs(second.duals), ties_broken=True)


def interior_point(conic: Conic, break_ties: bool) -> Optimum | Failure:
    """Solve any conic program."""
    conic = conic.normalised()
    finer = [_FINEST, _FINE] if conic.is_polyhedral else [_FINE]
    attempts = finer + _USUAL if break_ties else _USUAL
    first = _centre(conic, attempts, least_dual=1.0)
    if isinstance(first, Failure) or not break_ties:
        return first
    wider, norm = conic.with_norm()

    def nudged(price: float, weights: Array) -> Optimum | Failure:
        found = _centre(replace(wider, q=wider.q + price * weights), attempts, np.sqrt(price))
        return found if isinstance(found, Failure) else _trimmed(found, conic)

    # A unique optimum meets no new constraint, and moves less as the price falls. Even weights
    # show ties among the smallest variables too.
    for price in (_NORM_PRICES[0], _NORM_PRICES[-1]):
        second = nudged(price, np.sign(norm))
        if isinstance(second, Failure) or np.any(second.duals[first.duals == 0]):
            break
        if _barely_moves(first, second, conic):
            return replace(first, ties_broken=True)
    best = conic.cost(first.x)
    for price in _NORM_PRICES if np.any(conic.q) or conic.P.nnz else (1.0,):
        if isinstance(second := nudged(price, norm), Failure):
            break
        if conic.cost(second.x) - best <= _NEGLIGIBLE_COST * (1 + abs(best)):
            resolved = price * norm[len(conic.q) :].min() >= _LEAST_RESOLVED_PRICE
            return replace(second, ties_broken=bool(resolved))
    return first


def _vertex(conic: Conic, costs: Array, equal: Array) -> Optimum | Failure:
    """Run HiGHS on the dual, whose basis has a row for each variable and not for each scenario."""
    if not conic.A.nnz:
        if np.any(np.where(equal, conic.b != 0, conic.b < 0)):
            return Failure.INFEASIBLE
        return Failure.UNBOUNDED if np.any(costs) else Optimum(0 * costs, 0 * conic.b)
    sizes = np.abs(costs[costs != 0]) if np.any(costs) else np.ones(1)
    middle = max(np.sqrt(sizes.min() * sizes.max()), 1e-8 * sizes.max())
    targets = -costs / np.exp2(np.round(np.log2(middle)))
    rows = conic.A.tocsr()
    highs = highspy.Highs()
    for option, value in {
        "output_flag": False,
        "presolve": "off",
        "solver": "simplex",
        "simplex_scale_strategy": 0,
        "small_matrix_value": 1e-12,
        "primal_feasibility_tolerance": _SIMPLEX_TOLERANCE,
        "dual_feasibility_tolerance": _SIMPLEX_TOLERANCE,
    }.items():
        highs.setOptionValue(option, value)
    highs.addRows(len(costs), targets, targets, 0, [], [], [])
    lower, upper = np.where(equal, -np.inf, 0), np.full(len(equal), np.inf)
    prices = _SIMPLEX_ZOOM * conic.b
    highs.addCols(len(equal), prices, lower, upper, rows.nnz, rows.indptr, rows.indices, rows.data)
    highs.run()
    match highs.getModelStatus().name:
        case "kOptimal":
            solution = highs.getSolution()
            x, duals = np.array(solution.row_dual), np.array(solution.col_value)
            x, duals = snapped(x, _SIMPLEX_TOLERANCE), snapped(duals, _SIMPLEX_TOLERANCE)
            return Optimum(x / _SIMPLEX_ZOOM, duals)
        case "kUnbounded":
            return Failure.INFEASIBLE
        case "kInfeasible" | "kUnboundedOrInfeasible":
            return Failure.UNBOUNDED
    return Failure.INACCURATE


def _centre(conic: Conic, attempts: list[_Attempt], least_dual: float) -> Optimum | Failure:
    """Run Clarabel. A cone counts as active if its dual is above ``least_dual`` times its slack."""
    upper = sparse.triu(conic.P, format="csc") if conic.P.nnz else conic.P
    for gap, infeasibility, enough, step in attempts:
        settings = clarabel.DefaultSettings()
        settings.verbose = False
        settings.max_threads = 1
        settings.max_step_fraction = step
        settings.tol_gap_abs = settings.tol_gap_rel = gap
        settings.tol_feas = infeasibility
        settings.reduced_tol_gap_abs = settings.reduced_tol_gap_rel = enough
        settings.reduced_tol_feas = enough
        solver = clarabel.DefaultSolver(upper, conic.q, conic.A, conic.b, conic.cones, settings)
        solution = solver.solve()
        match str(solution.status).removeprefix("Almost"):
            case "Solved":
                duals = np.array(solution.z)
                gaps = np.bincount(conic.blocks, duals * solution.s)
                active = np.bincount(conic.blocks, duals**2) > least_dual * np.abs(gaps)
                return Optimum(np.array(solution.x), duals * active[conic.blocks])
            case "PrimalInfeasible":
                return Failure.INFEASIBLE
            case "DualInfeasible":
                return Failure.UNBOUNDED
    return Failure.INACCURATE


def _barely_moves(first: Optimum, second: Optimum, conic: Conic) -> bool:
    size = 1 if conic.is_centred else np.abs(second.x[conic.decision]).max()
    return bool(np.abs(second.x - first.x)[conic.decision].max() <= _NEGLIGIBLE_MOVE * size)


def _trimmed(optimum: Optimum, conic: Conic) -> Optimum:
    return Optimum(optimum.x[: len(conic.q)], optimum.duals[: len(conic.b)])


def snapped(values: Array, noise: float) -> Array:
    """Return ``values`` with 0 for those that a solver cannot tell from 0."""
    return np.where(np.abs(values) > noise, values, 0.0)
