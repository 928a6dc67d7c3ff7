"""Fewer scenarios for the same decision, where more rows are tight than the optimum needs.

Rows hold an optimum in place if their duals balance the cost. So a scenario can go if the other
tight rows can take over its duals, which one small linear program decides. This only proposes a
support: the program is then solved again on it, from cold.
"""

import numpy as np
from scipy import sparse
from scipy.linalg import qr

from riskcert.samples.batches import Indices
from riskcert.scenario.cvx.conic import Conic
from riskcert.scenario.cvx.residuals import Array, snap_to_zero
from riskcert.scenario.search.rows import NOBODY
from riskcert.scenario.solvers import highs
from riskcert.scenario.solvers.added_rows import Added
from riskcert.scenario.solvers.solution import Solution

# A hard row is tight within this share of its terms.
_TIGHT = 1e-9
# A dual or a pivot below this share of the largest counts as 0.
_ZERO = 1e-9
# Under a penalty a scenario's duals are capped by the price. If more scenarios than this carry
# duals, the cap is why, and trying to drop each would be wasted.
_MOST_TRIED_WITH_SLACK = 16
# Larger matrices of tight rows are not given a dense QR decomposition.
_MOST_NUMBERS_DECOMPOSED = 2 * 10**6


def fewest_owners(
    fixed: Conic, found: Solution, rows: Added, owners: Indices, price: float | None
) -> Array:
    """Return other optimal duals for the tight ``rows``, nonzero on as few scenarios as it can.

    ``owners`` holds each row's scenario.

    Where slack has a ``price``, the duals of one owner add up to no more than that.
    """
    x, hard_duals = found.x[: len(fixed.q)], found.duals[: len(fixed.b)]
    is_equality = np.arange(len(fixed.b)) < fixed.equalities
    is_tight = fixed.b - fixed.A @ x <= _TIGHT * (abs(fixed.A) @ np.abs(x))
    hard = is_equality | (fixed.is_inequality & (is_tight | (hard_duals != 0)))
    duals = np.append(rows.duals, hard_duals[hard])
    is_free = np.pad(is_equality[hard], (len(owners), 0))
    if len(duals) <= len(x) and np.all((duals != 0) | is_free):
        return rows.duals  # Not degenerate.
    normals, lengths = _equilibrate(sparse.vstack([rows.A, fixed.A.tocsr()[hard]], format="csr"))
    duals *= lengths
    unit = highs.cost_unit(duals)
    everyone = np.pad(owners, (0, hard.sum()), constant_values=NOBODY)
    needed = np.append(everyone[(duals != 0) & _mark_irreplaceable(normals)], NOBODY)
    if np.isin(everyone[duals != 0], needed).all():
        return rows.duals
    capacities = None if price is None else lengths * price / unit
    shares = _drop_greedily(normals, duals / unit, is_free, everyone, needed, capacities)
    return (shares * unit / lengths)[: len(owners)]


def _equilibrate(normals: sparse.csr_array) -> tuple[sparse.csr_array, Array]:
    """Give each used column, and then each row, a largest entry of 1. Return the rows' sizes."""
    normals.eliminate_zeros()
    lengths = np.ones(normals.shape[0])
    rows = np.repeat(np.arange(len(lengths)), np.diff(normals.indptr))
    for places in (rows, normals.indices, rows):
        largest = np.zeros(max(normals.shape))
        np.maximum.at(largest, places, np.abs(normals.data))
        largest = np.maximum(largest, 1e-12 * largest.max(initial=0) or 1.0)
        normals.data /= largest[places]
        if places is rows:
            lengths *= largest[: len(lengths)]
    return normals[:, np.unique(normals.indices)], lengths


def _mark_irreplaceable(normals: sparse.csr_array) -> Array:
    """Mark the rows that the others do not span: those with a leverage of 1."""
    if normals.shape[0] * normals.shape[1] > _MOST_NUMBERS_DECOMPOSED:
        # A bound spans its own column. So a wide program, whose variables mostly lie on their
        # bounds, is judged on the other columns. The bounds themselves are left unmarked.
        is_bound, marked = np.diff(normals.indptr) == 1, np.zeros(normals.shape[0], bool)
        if is_bound.any():
            free = np.setdiff1d(np.arange(normals.shape[1]), normals[is_bound].indices)
            marked[~is_bound] = _mark_by_leverage(normals[~is_bound][:, free])
        return marked
    return _mark_by_leverage(normals)


def _mark_by_leverage(normals: sparse.csr_array) -> Array:
    if not 0 < normals.shape[0] * normals.shape[1] <= _MOST_NUMBERS_DECOMPOSED:
        return np.zeros(normals.shape[0], bool)
    basis, triangle, _ = qr(normals.toarray(), mode="economic", pivoting=True)
    spanning = np.abs(np.diagonal(triangle)) > _ZERO * abs(triangle[0, 0])
    return np.asarray(np.square(basis[:, spanning]).sum(axis=1) > 1 - 1e-8)


def _drop_greedily(
    normals: sparse.csr_array,
    duals: Array,
    is_free: Array,
    owners: Indices,
    needed: Indices,
    capacities: Array | None,
) -> Array:
    """Return duals after dropping each scenario in turn whose duals the others can take over."""
    target, count = duals @ normals, len(duals)
    is_optional = ~np.isin(owners, needed)
    bounds = np.where(is_free, -np.inf, 0), np.full(count, np.inf)
    model = highs.Model(
        is_optional.astype(float),
        bounds,
        normals.T,
        (target, target),
        own_options=True,
        presolve="off",
    )
    if capacities is not None:
        owned = np.flatnonzero(owners != NOBODY)
        places = np.unique(owners[owned], return_inverse=True)[1], owned
        sums = sparse.csr_array((1 / capacities[owned], places))
        ends = np.zeros(sums.shape[0]), np.maximum(sums @ duals[: sums.shape[1]], 1)
        model.add_rows(sums, ends)

    def solve() -> Array | None:
        return None if model.run() else snap_to_zero(model.values(), _ZERO)

    def allow(columns: Indices, most: float) -> None:
        model.set_bounds(columns, (np.zeros(len(columns)), np.full(len(columns), most)))

    if (best := solve()) is None:
        return duals
    optional, which, sizes = np.unique(owners[is_optional], return_inverse=True, return_counts=True)
    loads = np.bincount(which, best[is_optional])
    if capacities is not None and np.count_nonzero(loads) > _MOST_TRIED_WITH_SLACK:
        return best
    for owner in optional[np.lexsort((loads, sizes))].tolist():
        allow(columns := np.flatnonzero(owners == owner), 0.0)
        if best[columns].any():
            if (found := solve()) is None:
                allow(columns, np.inf)
            else:
                best = found
    return best
