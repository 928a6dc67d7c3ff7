"""The simplex and interior-point methods, with the tie-break: of all optima, the least norm."""

from dataclasses import replace

import numpy as np

from riskcert.scenario.cvx.conic import Conic
from riskcert.scenario.cvx.residuals import Array, snap_to_zero
from riskcert.scenario.solvers import highs, interior
from riskcert.scenario.solvers.bounds import Bounds
from riskcert.scenario.solvers.faults import Failure
from riskcert.scenario.solvers.interior import Accuracy
from riskcert.scenario.solvers.solution import Solution

# HiGHS's tolerances are absolute, and cannot be set below 1e-10. Scaling the right-hand side up by
# this power of two makes them a thousand times finer.
_SIMPLEX_SCALE = 2.0**10
# The feasibility tolerance that HiGHS is given. A smaller value or dual counts as 0.
_SIMPLEX_TOLERANCE = 1e-9
# The interior-point method breaks ties by adding a small multiple of the norm to the cost. These
# multiples are tried in turn, until one leaves the cost optimal.
_NORM_PRICES = (1e-5, 1e-6, 1e-7, 1e-8)
# A smaller cost on a column is lost in Clarabel's gap, which is 1e-11 or 1e-12, and breaks no tie.
_LEAST_RESOLVED_PRICE = 1e-9
# The relative rise in cost that still counts as optimal: Clarabel's default gap.
_NEGLIGIBLE_COST = 1e-8
# An optimum that the norm moves by less than this share is taken to be unique.
_NEGLIGIBLE_MOVE = 1e-3
# The cost's duals are made this many times the norm's, so that their sums stay positive.
_COST_OVER_NORM = 100
# The accuracies that are tried in turn. The finest is for polyhedral programs only, since on
# nonlinear cones feasibility gets worse again as the gap closes.
_FINEST = Accuracy(1e-12, 1e-12, 1e-9)
_FINE = Accuracy(1e-11, 1e-9, 1e-8)
# Clarabel's defaults, and then the same with shorter steps, since long ones can stall.
_USUAL = [Accuracy(1e-8, 1e-8, 1e-7), Accuracy(1e-8, 1e-8, 1e-7, step=0.7)]
# With more decisions, the dual's basis is the larger one: a hundred times slower at 50,000.
_MOST_DECISIONS_FOR_DUAL = 2000
# What a failure of a linear program's dual says of the program itself.
_PRIMAL_FAILURE = {Failure.UNBOUNDED: Failure.INFEASIBLE, Failure.INFEASIBLE: Failure.UNBOUNDED}


def simplex(conic: Conic, break_ties: bool) -> Solution:
    """Solve a linear program. `Failure.UNBOUNDED` may also mean infeasible."""
    equal = np.arange(len(conic.b)) < conic.equalities
    first = _find_vertex(conic, conic.q, equal)
    if first.failure or not break_ties:
        return first
    if np.count_nonzero(first.duals) == len(conic.q):  # These rows fix a single point.
        return replace(first, ties_broken=True)
    # The optima are exactly the feasible points at which every row with a dual is tight.
    wider, norm = conic.with_norm()
    tight = np.pad(equal | (first.duals != 0), (0, 2 * len(conic.decision)))
    if (second := _drop_norm(_find_vertex(wider, norm, tight), conic)).failure:
        return first
    # The cost's duals outweigh the norm's, which may be negative on the rows that were held tight.
    priced = first.duals != 0
    weight = _COST_OVER_NORM * np.abs(second.duals[priced] / first.duals[priced]).max(initial=0)
    duals = first.duals + second.duals / max(weight, 1)
    return Solution.optimal(second.x, duals, first.prices, ties_broken=True)


def interior_point(conic: Conic, break_ties: bool) -> Solution:
    """Solve any conic program."""
    size, found = conic.largest_cost or 1.0, _solve_normalised(conic.normalised(), break_ties)
    duals = size * found.duals
    return replace(found, duals=duals, balanced_duals=duals, prices=size * found.prices)


def branch_and_bound(conic: Conic, break_ties: bool) -> Solution:
    """Solve a linear program with integer columns. It has no duals and no tie-break."""
    if isinstance(x := highs.LinearProgram(conic).solve_whole(conic.integers), Failure):
        return Solution.failed(x)
    return Solution.optimal(snap_to_zero(x, _SIMPLEX_TOLERANCE / _SIMPLEX_SCALE), 0 * conic.b)


def _solve_normalised(conic: Conic, break_ties: bool) -> Solution:
    """Solve a program whose largest cost is 1, and break ties by pricing the norm."""
    finer = [_FINEST, _FINE] if conic.is_polyhedral else [_FINE]
    accuracies = finer + _USUAL if break_ties else _USUAL
    first = interior.solve(conic, accuracies)
    if first.failure or not break_ties:
        return first
    wider, norm = conic.with_norm()

    def solve_with_norm(price: float, weights: Array) -> Solution:
        priced = replace(wider, q=wider.q + price * weights)
        return _drop_norm(interior.solve(priced, accuracies, np.sqrt(price)), conic)

    # First test whether the optimum is unique. If so, pricing the norm makes no new row active,
    # and barely moves it. Equal weights are used, so that ties among small variables show too.
    for price in (_NORM_PRICES[0], _NORM_PRICES[-1]):
        second = solve_with_norm(price, np.sign(norm))
        if second.failure or np.any(second.duals[first.duals == 0]):
            break
        if _barely_moves(first, second, conic):
            return replace(first, ties_broken=True)
    # There are ties. Take the highest price on the norm that leaves the cost optimal.
    best = conic.cost(first.x)
    for price in _NORM_PRICES if np.any(conic.q) or conic.P.nnz else (1.0,):
        if (second := solve_with_norm(price, norm)).failure:
            break
        if conic.cost(second.x) - best <= _NEGLIGIBLE_COST * (1 + abs(best)):
            resolved = price * norm[len(conic.q) :].min() >= _LEAST_RESOLVED_PRICE
            return replace(second, prices=first.prices, ties_broken=bool(resolved))
    return first


def _find_vertex(conic: Conic, costs: Array, equal: Array) -> Solution:
    """Return an optimal vertex for these ``costs``, with the rows marked ``equal`` held tight.

    HiGHS solves the dual, whose basis has a row for each variable and not for each scenario.
    """
    if not conic.A.nnz:
        if np.any(np.where(equal, conic.b != 0, conic.b < 0)):
            return Solution.failed(Failure.INFEASIBLE)
        if np.any(costs):
            return Solution.failed(Failure.UNBOUNDED)
        return Solution.optimal(0 * costs, 0 * conic.b)
    unit = highs.cost_unit(costs)
    if len(conic.decision) > _MOST_DECISIONS_FOR_DUAL:
        return _find_vertex_of_wide(conic, costs, equal, unit)
    dual = highs.Model(
        _SIMPLEX_SCALE * conic.b,
        (np.where(equal, -np.inf, 0), np.full(len(equal), np.inf)),
        conic.A.tocsr().T,
        (-costs / unit, -costs / unit),
        presolve="off",
        solver="simplex",
        simplex_scale_strategy=0,
        dual_feasibility_tolerance=_SIMPLEX_TOLERANCE,
    )
    if failure := dual.run(if_unsure=Failure.INFEASIBLE):
        return Solution.failed(_PRIMAL_FAILURE.get(failure, failure))
    x = snap_to_zero(dual.row_duals(), _SIMPLEX_TOLERANCE) / _SIMPLEX_SCALE
    return Solution.optimal(x, unit * snap_to_zero(dual.values(), _SIMPLEX_TOLERANCE))


def _find_vertex_of_wide(conic: Conic, costs: Array, equal: Array, unit: float) -> Solution:
    """Return what `_find_vertex` does, from the program itself, in which a bound is no row."""
    rows, b = conic.A.tocsr(), _SIMPLEX_SCALE * conic.b
    bounds = Bounds(rows, b, equal, np.full(len(costs), np.inf))
    kept = bounds.others
    primal = highs.Model(
        costs / unit,
        (bounds.lower, bounds.upper),
        rows[kept],
        (np.where(equal, b, -np.inf)[kept], b[kept]),
        solver="simplex",
        dual_feasibility_tolerance=_SIMPLEX_TOLERANCE,
    )
    if failure := primal.run():
        return Solution.failed(failure)
    duals = (
        -snap_to_zero(d, _SIMPLEX_TOLERANCE) for d in (primal.column_duals(), primal.row_duals())
    )
    x = snap_to_zero(primal.values(), _SIMPLEX_TOLERANCE) / _SIMPLEX_SCALE
    return Solution.optimal(x, unit * bounds.duals(*duals))


def _barely_moves(first: Solution, second: Solution, conic: Conic) -> bool:
    size = 1 if conic.is_centred else np.abs(second.x[conic.decision]).max()
    return bool(np.abs(second.x - first.x)[conic.decision].max() <= _NEGLIGIBLE_MOVE * size)


def _drop_norm(found: Solution, conic: Conic) -> Solution:
    """Return ``found`` without the columns and rows that `Conic.with_norm` added to ``conic``."""
    if found.failure:
        return found
    rows = len(conic.b)
    return Solution.optimal(found.x[: len(conic.q)], found.duals[:rows], found.prices[:rows])
