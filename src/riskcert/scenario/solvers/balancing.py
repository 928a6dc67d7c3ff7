"""Units for a conic program in which its numbers are near 1, whatever the user's were.

Solvers have absolute tolerances, so in small or mixed units they would pass over real violations.
"""

from dataclasses import replace
from typing import Any

import clarabel
import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from riskcert.scenario.cvx.conic import Conic
from riskcert.scenario.cvx.residuals import Array

_SWEEPS = 24
# In powers of two.
_ROUNDING, _TINY, _LARGEST_ENTRY = 43, 6, 6
_OF_LIMIT, _NEVER_ROUNDING = 1e-6, 1e-4
# In balanced units: the slack that a rough solution cannot tell from 0.
_ROUGH_ZERO = 1e-7
_LEAST_GAIN = 2.0**6
# A limit is remote if it is this many times as far as all nearer ones, or this far in any case.
_REMOTE_RATIO, _REMOTE = 1e6, 1e9


def balanced(conic: Conic) -> Conic:
    """Scale the rows and columns of [A b] by the powers of two that fit its entries best."""
    return _rescaled(conic, np.zeros(len(conic.b)))


def remote_rows(conic: Conic) -> list[Array]:
    """Mark the inequalities that lie far beyond the rest, such as x <= 1e20, at each such gap.

    They are mostly idle, and would set the units by which all else is rounded away.
    """
    largest = np.zeros((2, conic.blocks.max(initial=0) + 1))
    np.maximum.at(largest[0], conic.blocks[conic.A.indices], np.abs(conic.A.data))
    np.maximum.at(largest[1], conic.blocks, np.abs(conic.b))
    reach = np.divide(largest[1], largest[0], np.zeros(largest.shape[1]), where=largest[0] > 0)
    ordered = np.unique(reach[reach > 0])
    cuts = [*ordered[1:][ordered[1:] > _REMOTE_RATIO * ordered[:-1]], _REMOTE]
    may_idle = conic.is_inequality & (conic.b > 0)
    marks = [may_idle & (reach[conic.blocks] >= cut) for cut in sorted(cuts)]
    return list({rows.sum(): rows for rows in marks if rows.any()}.values())


def centred(conic: Conic, x: Array, duals: Array) -> Conic | None:
    """Move the origin of a balanced program to a rough solution, and balance it by the slacks.

    Where large terms cancel, as with a column of years, the entries mislead about the units.
    Returns None if they did not.
    """
    tight = (duals != 0) & (np.bincount(conic.blocks)[conic.blocks] == 1)
    moved = replace(
        conic,
        q=conic.q + conic.P @ x,
        b=conic.b - conic.A @ x,
        origin=conic.origin + x * conic.units,
    )
    better = _rescaled(moved, np.where(tight, np.inf, _ROUGH_ZERO))
    gain = np.maximum(better.units / conic.units, conic.units / better.units).max()
    blurs_cost = better.largest_cost > 2 * moved.largest_cost
    return better if gain >= _LEAST_GAIN and not blurs_cost else None


def _rescaled(conic: Conic, noise: Array) -> Conic:
    """Scale by the entries of A, and by those of b that are above ``noise``.

    The rows of one cone share a factor, with two exceptions. CVXPY writes u·v ≥ ‖w‖² as a cone with
    the rows u + v, u − v and 2w: there u may grow by as much as v shrinks. And in y·exp(x/y) ≤ z,
    z may grow by any factor, if x gains y times its logarithm.
    """
    A, b, groups = conic.A, conic.b, conic.blocks.copy()
    first, third = _products(conic), conic.first_rows(clarabel.ExponentialConeT) + 2
    fresh = groups.max(initial=0) + 1 + np.arange(2 * len(first)).reshape(2, -1)
    triples = np.vstack([groups[first], fresh])
    groups[first], groups[first + 1] = fresh
    if len(first):
        turn = _sum_and_difference(first, len(b))
        A, b = (turn @ A).tocsc(), turn @ b
    sizes = np.where(np.abs(b) > noise, b, 0)
    if len(third):
        groups[third] = groups.max() + 1 + np.arange(len(third))
        adrift = third[~_reaches_b(A, sizes, groups)[third]]
        groups[adrift] = groups[adrift - 1]
    row_units, units = _fitted(A, sizes, groups, triples, conic.integers)
    A, b, maps = _scaled(A, row_units, units), b * row_units, [row_units]
    if len(first):
        A, b, maps = (turn @ A).tocsc(), turn @ b, [turn, row_units, turn]
    if len(third):
        logs = np.log(row_units[third] / row_units[third - 1])
        gain = sparse.csr_array((logs, (third - 2, third - 1)), (len(b), len(b)))
        A, b = (A + gain @ A).tocsc(), b + gain @ b
        maps.append(sparse.eye_array(len(b)) + gain)
    P, q = _scaled(conic.P, units, units), conic.q * units
    row_maps = (*conic.row_maps, *maps)
    return replace(conic, P=P, q=q, A=A, b=b, units=conic.units * units, row_maps=row_maps)


def _reaches_b(A: Any, b: Array, groups: Array) -> Array:
    """Mark the rows that columns and groups link to an entry of b. Only those have units."""
    rows, columns = A.nonzero()
    first_column = groups.max() + 1
    size = first_column + A.shape[1]
    links = sparse.coo_array(
        (np.ones(len(rows)), (groups[rows], first_column + columns)), (size, size)
    )
    parts = csgraph.connected_components(links, directed=False)[1][groups]
    return np.isin(parts, parts[b != 0])


def _products(conic: Conic) -> Array:
    """Return the first row of each second-order cone whose first two rows differ only in signs."""
    starts = conic.first_rows(clarabel.SecondOrderConeT)
    starts = starts[np.bincount(conic.blocks)[conic.blocks[starts]] > 2]
    if len(starts) == 0:
        return starts
    sizes = abs(conic.A.tocsr())
    differences: Array = abs(sizes[starts] - sizes[starts + 1]).sum(axis=1)
    return np.asarray(starts[differences == 0])


def _sum_and_difference(first: Array, rows: int) -> Any:
    """Return the matrix, its own inverse, that turns two rows into their sum and difference."""
    diagonal, beside = np.ones(rows), np.zeros(rows - 1)
    diagonal[first], diagonal[first + 1], beside[first] = np.sqrt(0.5) * np.array([1, -1, 1])
    return sparse.diags_array([beside, diagonal, beside], offsets=[-1, 0, 1], format="csr")


def _fitted(
    A: Any, b: Array, groups: Array, triples: Array, integers: Array
) -> tuple[Array, Array]:
    """Return factors for the rows and the columns, by least squares on the logarithms.

    The rows of a group share a factor. ``triples`` holds the groups of w, u and v, as three rows.
    The ``integers`` keep their unit, so their entries are fitted as those of b are.
    """
    given, shape = np.flatnonzero(b), (groups.max(initial=0) + 1, A.shape[1] + 1)
    group = groups[np.concatenate([A.indices, given])]
    column = np.repeat(np.arange(shape[1]), np.append(np.diff(A.indptr), len(given)))
    logs = np.log2(np.abs(np.concatenate([A.data, b[given]])))
    kept = np.ones(len(logs), bool)
    kept[: A.nnz] = _below_largest(logs[: A.nnz], group[: A.nnz]) < _ROUNDING
    # Beside a column of timestamps squared, a 1 is tiny too, but it is no rounding error.
    kept[: A.nnz] |= np.abs(A.data) > np.maximum(_OF_LIMIT * np.abs(b[A.indices]), _NEVER_ROUNDING)
    if len(integers):
        column[np.isin(column, integers)] = A.shape[1]
        order = np.argsort(column, kind="stable")
        kept = order[kept[order]]
    group, column, logs = group[kept], column[kept], logs[kept]
    down, across = _least_squares(logs, group, column, shape, triples)
    scaled = logs + down[group] + across[column]
    if scaled.max(initial=0) > _LARGEST_ENTRY:
        # Leave out what is tiny for its row and its column, such as the tails of a bell curve.
        kept = (_below_largest(logs, group) < _TINY) | (_below_high(logs, column) < _TINY)
        # Linear rows may rightly mix units in b, so there the first fit has a say.
        kept |= (column == A.shape[1]) & (np.bincount(groups)[group] == 1) & (scaled > -_TINY)
        down, across = _least_squares(logs[kept], group[kept], column[kept], shape, triples)
    across[integers] = across[-1]
    down = np.round(down + across[-1])
    down[triples[2]] = 2 * down[triples[0]] - down[triples[1]]
    return np.exp2(down)[groups], np.exp2(np.round(across[:-1] - across[-1]))


def _least_squares(
    logs: Array, group: Array, column: Array, shape: tuple[int, int], triples: Array
) -> tuple[Array, Array]:
    """Return a number for each group and each column, whose sums best cancel ``logs``."""
    counts = np.bincount(column, minlength=shape[1])
    pattern = sparse.csc_array((np.ones(len(group)), group, np.append(0, np.cumsum(counts))), shape)
    transposed, across = pattern.T, np.zeros(shape[1])
    group_logs, column_logs = (
        np.bincount(group, logs, shape[0]),
        np.bincount(column, logs, shape[1]),
    )
    group_counts = np.maximum(np.bincount(group, minlength=shape[0]), 1)
    rule = np.array([[-2], [1], [1]])  # The logarithms of a triple's factors must obey it.
    give = rule / group_counts[triples]
    for _ in range(_SWEEPS * (4 if triples.size else 1)):
        down = -(group_logs + pattern @ across) / group_counts
        if triples.size:
            down[triples] -= give * (rule * down[triples]).sum(axis=0) / (rule * give).sum(axis=0)
        across = -(column_logs + transposed @ down) / np.maximum(counts, 1)
    return down, across


def _below_largest(logs: Array, group: Array) -> Array:
    largest = np.full(group.max(initial=0) + 1, -np.inf)
    np.maximum.at(largest, group, logs)
    return np.asarray(largest[group] - logs)


def _below_high(logs: Array, column: Array) -> Array:
    """Compare with the ninth decile of each column, which a few hard constraints do not move."""
    counts = np.bincount(column)
    deciles = np.cumsum(counts) - 1 - counts // 10
    return np.asarray(logs[np.lexsort((logs, column))][deciles[column]] - logs)


def _scaled(matrix: Any, rows: Array, columns: Array) -> Any:
    data = matrix.data * rows[matrix.indices] * np.repeat(columns, np.diff(matrix.indptr))
    return sparse.csc_array((data, matrix.indices, matrix.indptr), matrix.shape)
