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

# Sweeps of alternating least squares. The factors become powers of two, so a rough fit does.
_SWEEPS = 24
# An entry this many bits below the largest of its row is rounding error: a float has 53 bits, and
# about ten may be lost in making it.
_ROUNDING_BITS = 43
# Such an entry is real all the same if it is above this share of its row's right-hand side,
_REAL_SHARE_OF_LIMIT = 1e-6
# and above this in absolute size.
_LEAST_REAL_ENTRY = 1e-4
# A fit that leaves an entry above 2**6 was pulled away by tiny entries, and is made again.
_LARGEST_ENTRY_BITS = 6
# That second fit leaves out entries this many bits below both their row and their column.
_TINY_BITS = 6
# In balanced units, the slack that a rough solution cannot tell from 0: ten times Clarabel's
# default tolerance.
_ROUGH_ZERO = 1e-7
# New units are worth another solve if some column's unit changes by this factor. A rule of thumb.
_LEAST_GAIN = 2.0**6
# A limit is remote if it is this many times as far from the origin as all nearer ones,
_REMOTE_RATIO = 1e6
# or this far in any case. Beside such a limit, a tolerance of 1e-9 would hide terms of size 1.
_REMOTE = 1e9


def balance(conic: Conic) -> Conic:
    """Return ``conic`` with its rows and columns scaled so that the entries of [A b] are near 1.

    The factors are powers of two, which round nothing.
    """
    return _rescale(conic, np.zeros(len(conic.b)))


def find_remote_rows(conic: Conic) -> list[Array]:
    """Return masks of the inequalities that lie far beyond the rest, such as x <= 1e20.

    There is one mask for each large gap between the limits, the largest mask first. Such rows are
    seldom active, but they would set units in which all else is rounded away.
    """
    largest = np.zeros((2, conic.blocks.max(initial=0) + 1))
    np.maximum.at(largest[0], conic.blocks[conic.A.indices], np.abs(conic.A.data))
    np.maximum.at(largest[1], conic.blocks, np.abs(conic.b))
    reach = np.divide(largest[1], largest[0], np.zeros(largest.shape[1]), where=largest[0] > 0)
    ordered = np.unique(reach[reach > 0])
    cuts = [*ordered[1:][ordered[1:] > _REMOTE_RATIO * ordered[:-1]], _REMOTE]
    may_be_inactive = conic.is_inequality & (conic.b > 0)
    marks = [may_be_inactive & (reach[conic.blocks] >= cut) for cut in sorted(cuts)]
    return list({rows.sum(): rows for rows in marks if rows.any()}.values())


def recentre(conic: Conic, x: Array, duals: Array) -> Conic | None:
    """Return a balanced program with its origin at a rough solution, rescaled by the slacks there.

    Where large terms cancel, as with a column of years, the entries mislead about the units, and
    the slacks do not. Returns None if the new units are hardly different, or inflate the cost.
    """
    tight = (duals != 0) & (np.bincount(conic.blocks)[conic.blocks] == 1)
    moved = replace(
        conic,
        q=conic.q + conic.P @ x,
        b=conic.b - conic.A @ x,
        origin=conic.origin + x * conic.units,
    )
    better = _rescale(moved, np.where(tight, np.inf, _ROUGH_ZERO))
    gain = np.maximum(better.units / conic.units, conic.units / better.units).max()
    inflates_cost = better.largest_cost > 2 * moved.largest_cost
    return better if gain >= _LEAST_GAIN and not inflates_cost else None


def _rescale(conic: Conic, noise: Array) -> Conic:
    """Return ``conic`` scaled to fit the entries of A, and those of b that are above ``noise``.

    The rows of one cone share a factor, with two exceptions. CVXPY writes u·v ≥ ‖w‖² as a cone with
    the rows u + v, u − v and 2w: there u may grow by as much as v shrinks. And in y·exp(x/y) ≤ z,
    z may grow by any factor, if x gains y times its logarithm.
    """
    A, b, groups = conic.A, conic.b, conic.blocks.copy()
    first, third = _find_rotated_cones(conic), conic.first_rows(clarabel.ExponentialConeT) + 2
    # Turn each rotated cone's rows u + v and u − v into u and v, with a group for each.
    fresh = groups.max(initial=0) + 1 + np.arange(2 * len(first)).reshape(2, -1)
    triples = np.vstack([groups[first], fresh])
    groups[first], groups[first + 1] = fresh
    if len(first):
        rotation = _sum_and_difference(first, len(b))
        A, b = (rotation @ A).tocsc(), rotation @ b
    sizes = np.where(np.abs(b) > noise, b, 0)
    if len(third):
        # An exponential cone's z gets a group of its own, if anything fixes its scale.
        groups[third] = groups.max() + 1 + np.arange(len(third))
        unlinked = third[~_is_linked_to_b(A, sizes, groups)[third]]
        groups[unlinked] = groups[unlinked - 1]
    row_units, units = _fit_factors(A, sizes, groups, triples, conic.integers)
    A, b, maps = _scale_matrix(A, row_units, units), b * row_units, [row_units]
    if len(first):
        A, b, maps = (rotation @ A).tocsc(), rotation @ b, [rotation, row_units, rotation]
    if len(third):
        # Add to x its multiple of y, so that the scaled rows describe the same cone.
        logs = np.log(row_units[third] / row_units[third - 1])
        gain = sparse.csr_array((logs, (third - 2, third - 1)), (len(b), len(b)))
        A, b = (A + gain @ A).tocsc(), b + gain @ b
        maps.append(sparse.eye_array(len(b)) + gain)
    P, q = _scale_matrix(conic.P, units, units), conic.q * units
    row_maps = (*conic.row_maps, *maps)
    return replace(conic, P=P, q=q, A=A, b=b, units=conic.units * units, row_maps=row_maps)


def _is_linked_to_b(A: Any, b: Array, groups: Array) -> Array:
    """Return a mask of the rows that shared columns and groups connect to a nonzero entry of b.

    The other rows are homogeneous, so nothing fixes their scale.
    """
    rows, columns = A.nonzero()
    first_column = groups.max() + 1
    size = first_column + A.shape[1]
    links = sparse.coo_array(
        (np.ones(len(rows)), (groups[rows], first_column + columns)), (size, size)
    )
    parts = csgraph.connected_components(links, directed=False)[1][groups]
    return np.isin(parts, parts[b != 0])


def _find_rotated_cones(conic: Conic) -> Array:
    """Return the first row of each second-order cone that stands for u·v ≥ ‖w‖².

    Its first two rows, u + v and u − v, differ only in their signs.
    """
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


def _fit_factors(
    A: Any, b: Array, groups: Array, triples: Array, integers: Array
) -> tuple[Array, Array]:
    """Return factors for the rows and the columns, by least squares on the logarithms.

    The rows of a group share a factor. ``triples`` holds the groups of w, u and v, as three rows.
    The ``integers`` keep their unit, so their entries are fitted as those of b are.
    """
    # List the nonzero entries of [A b], with b as the last column.
    given, shape = np.flatnonzero(b), (groups.max(initial=0) + 1, A.shape[1] + 1)
    group = groups[np.concatenate([A.indices, given])]
    column = np.repeat(np.arange(shape[1]), np.append(np.diff(A.indptr), len(given)))
    logs = np.log2(np.abs(np.concatenate([A.data, b[given]])))
    kept = np.ones(len(logs), bool)
    kept[: A.nnz] = _gap_to_group_maximum(logs[: A.nnz], group[: A.nnz]) < _ROUNDING_BITS
    # Beside a column of timestamps squared, a 1 is tiny too, but it is no rounding error.
    kept[: A.nnz] |= np.abs(A.data) > np.maximum(
        _REAL_SHARE_OF_LIMIT * np.abs(b[A.indices]), _LEAST_REAL_ENTRY
    )
    if len(integers):
        column[np.isin(column, integers)] = A.shape[1]
        order = np.argsort(column, kind="stable")
        kept = order[kept[order]]
    group, column, logs = group[kept], column[kept], logs[kept]
    group_shifts, column_shifts = _fit_log_factors(logs, group, column, shape, triples)
    scaled = logs + group_shifts[group] + column_shifts[column]
    if scaled.max(initial=0) > _LARGEST_ENTRY_BITS:
        # Fit again without what is tiny for its row and its column, as a bell curve's tails are.
        kept = (_gap_to_group_maximum(logs, group) < _TINY_BITS) | (
            _gap_to_column_decile(logs, column) < _TINY_BITS
        )
        # Linear rows may have b in different units, so keep an entry of b that the first fit did
        # not leave tiny.
        kept |= (column == A.shape[1]) & (np.bincount(groups)[group] == 1) & (scaled > -_TINY_BITS)
        group_shifts, column_shifts = _fit_log_factors(
            logs[kept], group[kept], column[kept], shape, triples
        )
    # The column of b cannot be scaled, so its shift moves into the rows.
    column_shifts[integers] = column_shifts[-1]
    group_shifts = np.round(group_shifts + column_shifts[-1])
    group_shifts[triples[2]] = 2 * group_shifts[triples[0]] - group_shifts[triples[1]]
    return np.exp2(group_shifts)[groups], np.exp2(np.round(column_shifts[:-1] - column_shifts[-1]))


def _fit_log_factors(
    logs: Array, group: Array, column: Array, shape: tuple[int, int], triples: Array
) -> tuple[Array, Array]:
    """Return a number for each group and each column, whose sums best cancel ``logs``."""
    counts = np.bincount(column, minlength=shape[1])
    pattern = sparse.csc_array((np.ones(len(group)), group, np.append(0, np.cumsum(counts))), shape)
    transposed, column_shifts = pattern.T, np.zeros(shape[1])
    group_logs, column_logs = (
        np.bincount(group, logs, shape[0]),
        np.bincount(column, logs, shape[1]),
    )
    group_counts = np.maximum(np.bincount(group, minlength=shape[0]), 1)
    rule = np.array([[-2], [1], [1]])  # In u·v ≥ ‖w‖², the shifts must have u + v − 2w = 0.
    correction = rule / group_counts[triples]
    for _ in range(_SWEEPS * (4 if triples.size else 1)):
        group_shifts = -(group_logs + pattern @ column_shifts) / group_counts
        if triples.size:
            group_shifts[triples] -= (
                correction
                * (rule * group_shifts[triples]).sum(axis=0)
                / (rule * correction).sum(axis=0)
            )
        column_shifts = -(column_logs + transposed @ group_shifts) / np.maximum(counts, 1)
    return group_shifts, column_shifts


def _gap_to_group_maximum(logs: Array, group: Array) -> Array:
    """Return how far each of the ``logs`` is below the largest of its group."""
    largest = np.full(group.max(initial=0) + 1, -np.inf)
    np.maximum.at(largest, group, logs)
    return np.asarray(largest[group] - logs)


def _gap_to_column_decile(logs: Array, column: Array) -> Array:
    """Return how far each of the ``logs`` is below the ninth decile of its column.

    Unlike the maximum, the decile is not moved by a few hard constraints in other units.
    """
    counts = np.bincount(column)
    deciles = np.cumsum(counts) - 1 - counts // 10
    return np.asarray(logs[np.lexsort((logs, column))][deciles[column]] - logs)


def _scale_matrix(matrix: Any, rows: Array, columns: Array) -> Any:
    data = matrix.data * rows[matrix.indices] * np.repeat(columns, np.diff(matrix.indptr))
    return sparse.csc_array((data, matrix.indices, matrix.indptr), matrix.shape)
