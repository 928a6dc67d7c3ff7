"""The simplex and interior-point methods, with the tie-break: of all optima, the least norm."""

from dataclasses import dataclass, replace
from threading import Event
from typing import Any, NamedTuple

import clarabel
import numpy as np
from scipy import sparse

from riskcert.scenario.cvx.conic import Conic
from riskcert.scenario.cvx.residuals import Array, snapped
from riskcert.scenario.solvers import highs, limits
from riskcert.scenario.solvers.faults import Failure, unknown_option

# HiGHS's tolerances are absolute, and stop at 1e-10. Larger numbers make them finer.
_SIMPLEX_ZOOM = 2.0**10
_SIMPLEX_TOLERANCE = 1e-9
# The prices at which the norm is added to the cost, until the cost no longer suffers.
_NORM_PRICES = (1e-5, 1e-6, 1e-7, 1e-8)
_LEAST_RESOLVED_PRICE = 1e-9
_NEGLIGIBLE_COST = 1e-8
_NEGLIGIBLE_MOVE = 1e-3
_COST_OVER_NORM = 100
# With more entries than this, one run of Clarabel may outlast a user's patience with Ctrl-C.
_QUICK_ENTRIES = 20_000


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
        prices: The duals of the cost alone, without the tie-break's.
        ties_broken: Whether the tie-break chose ``x``, within the solver's precision.
    """

    x: Array
    duals: Array
    prices: Array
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
    # The cost's duals outweigh the norm's, which may be negative on the rows that were held tight.
    priced = first.duals != 0
    weight = _COST_OVER_NORM * np.abs(second.duals[priced] / first.duals[priced]).max(initial=0)
    duals = first.duals + second.duals / max(weight, 1)
    return Optimum(second.x, duals, first.prices, ties_broken=True)


def interior_point(conic: Conic, break_ties: bool) -> Optimum | Failure:
    """Solve any conic program."""
    size, found = conic.largest_cost or 1.0, _interior_point(conic.normalised(), break_ties)
    if isinstance(found, Failure):
        return found
    return replace(found, duals=size * found.duals, prices=size * found.prices)


def _interior_point(conic: Conic, break_ties: bool) -> Optimum | Failure:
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
            return replace(second, prices=first.prices, ties_broken=bool(resolved))
    return first


def _vertex(conic: Conic, costs: Array, equal: Array) -> Optimum | Failure:
    """Run HiGHS on the dual, whose basis has a row for each variable and not for each scenario."""
    if not conic.A.nnz:
        if np.any(np.where(equal, conic.b != 0, conic.b < 0)):
            return Failure.INFEASIBLE
        return Failure.UNBOUNDED if np.any(costs) else Optimum(0 * costs, 0 * conic.b, 0 * conic.b)
    unit, rows = highs.cost_unit(costs), conic.A.tocsr()
    targets = -costs / unit
    model = highs.model(
        presolve="off",
        solver="simplex",
        simplex_scale_strategy=0,
        dual_feasibility_tolerance=_SIMPLEX_TOLERANCE,
    )
    model.addRows(len(costs), targets, targets, 0, [], [], [])
    lower, upper = np.where(equal, -np.inf, 0), np.full(len(equal), np.inf)
    prices = _SIMPLEX_ZOOM * conic.b
    model.addCols(len(equal), prices, lower, upper, rows.nnz, rows.indptr, rows.indices, rows.data)
    match highs.run(model):
        case "kOptimal":
            solution = model.getSolution()
            x, duals = np.array(solution.row_dual), np.array(solution.col_value)
            x, duals = snapped(x, _SIMPLEX_TOLERANCE), snapped(duals, _SIMPLEX_TOLERANCE)
            return Optimum(x / _SIMPLEX_ZOOM, unit * duals, unit * duals)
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
        solution = _run_clarabel(upper, conic, settings)
        match str(solution.status).removeprefix("Almost"):
            case "Solved":
                duals = np.array(solution.z)
                gaps = np.bincount(conic.blocks, duals * solution.s)
                active = np.bincount(conic.blocks, duals**2) > least_dual * np.abs(gaps)
                return Optimum(np.array(solution.x), duals * active[conic.blocks], duals)
            case "PrimalInfeasible":
                return Failure.INFEASIBLE
            case "DualInfeasible":
                return Failure.UNBOUNDED
    if least_dual == 1:
        limits.refuse_if_stopped(solution.status)
    return Failure.INACCURATE


def _run_clarabel(upper: Any, conic: Conic, settings: Any) -> Any:
    settings.time_limit = limits.seconds_left()
    for name, value in limits.user_options().items():
        try:
            setattr(settings, name, value)
        except (AttributeError, TypeError, OverflowError) as error:
            raise unknown_option("Clarabel", name, value) from error
    stop, long = Event(), conic.A.nnz + upper.nnz > _QUICK_ENTRIES

    def solve() -> Any:
        solver = clarabel.DefaultSolver(upper, conic.q, conic.A, conic.b, conic.cones, settings)
        if long:
            solver.set_termination_callback(lambda _: stop.is_set())
        return solver.solve()

    solution = limits.interruptible(solve, stop.set, long=long)
    limits.seconds_left()
    return solution


def _barely_moves(first: Optimum, second: Optimum, conic: Conic) -> bool:
    size = 1 if conic.is_centred else np.abs(second.x[conic.decision]).max()
    return bool(np.abs(second.x - first.x)[conic.decision].max() <= _NEGLIGIBLE_MOVE * size)


def _trimmed(optimum: Optimum, conic: Conic) -> Optimum:
    rows = len(conic.b)
    return Optimum(optimum.x[: len(conic.q)], optimum.duals[:rows], optimum.prices[:rows])


def branch_and_bound(conic: Conic, break_ties: bool) -> Optimum | Failure:
    """Solve a linear program with integer columns. It has no duals and no tie-break."""
    program = highs.LinearProgram(conic)
    if isinstance(found := program.solve_whole(conic.integers), Failure):
        return found
    x = snapped(found, _SIMPLEX_TOLERANCE / _SIMPLEX_ZOOM)
    return Optimum(x, 0 * conic.b, 0 * conic.b)
