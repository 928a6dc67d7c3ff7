"""Solves that need not be optimal: integers within a budget of work, or relaxed, or fixed."""

from dataclasses import replace
from functools import partial
from typing import Any

import clarabel
import numpy as np
from scipy import sparse

from riskcert.scenario.cvx.conic import Conic
from riskcert.scenario.cvx.residuals import Array
from riskcert.scenario.solvers import highs
from riskcert.scenario.solvers.backends import solve_conic
from riskcert.scenario.solvers.balancing import balance, find_remote_rows
from riskcert.scenario.solvers.big_m import solve_with_small_ms
from riskcert.scenario.solvers.faults import Failure
from riskcert.scenario.solvers.solution import Solution

# A limit on nodes, unlike one on time, gives the same point on every machine.
_MOST_NODES = 300
# These save time on small programs. The caller fixes the integers, and solves again for the rest.
_OPTIONS: dict[str, Any] = {
    "mip_feasibility_tolerance": 1e-6,
    "primal_feasibility_tolerance": 1e-7,
    "mip_max_nodes": _MOST_NODES,
    "mip_allow_restart": False,
    "mip_detect_symmetry": False,
    "mip_heuristic_run_feasibility_jump": False,
}


def find_integers(conic: Conic, gap: float, start: Array | None) -> Array | Failure:
    """Return values for the integer columns of a linear program, within a relative ``gap``.

    The search may end sooner, for lack of work. ``start`` holds earlier values of those columns.
    """
    found = solve_with_small_ms(conic, partial(_search, gap, start))
    return found.failure or np.round(found.x[conic.integers])


def _search(gap: float, start: Array | None, given: Conic) -> Solution:
    if len(given.integers) == 0:
        return solve_conic(given, None, False)
    remote = find_remote_rows(given)
    conic = balance(given.without(remote[-1]) if remote else given)
    far, equal = np.full(len(conic.q), np.inf), np.arange(len(conic.b)) < conic.equalities
    sides = np.where(equal, conic.b, -np.inf), conic.b
    costs = conic.q / highs.cost_unit(conic.q)
    search = highs.Model(costs, (-far, far), conic.A.tocsr(), sides, mip_rel_gap=gap, **_OPTIONS)
    search.set_integer(conic.integers, True)
    if start is not None:
        search.start_from(conic.integers, start)
    failure = search.run(long=True)
    if failure and not (failure is Failure.INACCURATE and search.has_incumbent):
        return Solution.failed(failure)
    return Solution.optimal(search.values() * conic.units, 0 * conic.b)


def with_cones(conic: Conic, rows: Any, limits: Array, count: int) -> Conic:
    """Return ``conic`` with ``limits - rows @ x`` in ``count`` second-order cones of one size."""
    size = len(limits) // count
    blocks = conic.blocks.max(initial=-1) + 1 + np.repeat(np.arange(count), size)
    return replace(
        conic.with_rows(rows, limits),
        cones=[*conic.cones, *(clarabel.SecondOrderConeT(size) for _ in range(count))],
        blocks=np.append(conic.blocks, blocks),
    )


def with_free_columns(conic: Conic, count: int) -> Conic:
    """Return ``conic`` with ``count`` more columns, which have no cost and are in no row."""
    wider = conic.with_slacks(count, 0.0)
    return replace(
        wider, A=wider.A[: len(conic.b)], b=conic.b, cones=conic.cones, blocks=conic.blocks
    )


def with_integers_at(conic: Conic, values: Array | None) -> Conic:
    """Return the convex program in which the integer columns have these ``values``, or any."""
    convex, count = replace(conic, integers=conic.integers[:0]), len(conic.integers)
    if values is None:
        return convex
    chosen = sparse.eye_array(len(conic.q), format="csr")[conic.integers]
    return replace(
        convex,
        A=sparse.vstack([chosen, conic.A.tocsr()]).tocsc(),
        b=np.append(values, conic.b),
        cones=[clarabel.ZeroConeT(conic.equalities + count), *conic.cones[1:]],
        blocks=np.append(np.arange(count), conic.blocks + count),
        equalities=conic.equalities + count,
    )
