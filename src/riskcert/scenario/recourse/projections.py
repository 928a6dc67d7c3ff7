"""Recourses for many scenarios at once, by projections.

A scenario that is met with room to spare needs no optimum: any recourse shows that its shortfall
is 0. The Douglas-Rachford method finds one in a few steps, and each step is one matrix product for
all scenarios. It starts from the centre of the mean scenario's recourses, which also gives each row
its unit. The few scenarios that it leaves are the tight and the violated ones.
"""

from typing import Self

import numpy as np
from scipy import linalg, sparse

from riskcert.samples.batches import Indices
from riskcert.scenario.cvx.conic import Conic
from riskcert.scenario.cvx.residuals import Array
from riskcert.scenario.recourse.simplex import typical_size
from riskcert.scenario.solvers import interior
from riskcert.scenario.solvers.limits import limited, seconds_left

# Every recourse is checked, so the constants here are rules of thumb, which affect only speed.
# The centre need not be exact.
_ACCURACY = interior.Accuracy(1e-8, 1e-8, 1e-6)
# A row with less slack at the centre, as a share of a typical limit, is an equality in effect.
_NO_SLACK = 1e-6
# Limits beyond this many typical ones are lowered to that when the centre is sought.
_FARTHEST = 1e4
# The steps aim at this share of the centre's slack, and so end once they are near their aim.
_MARGIN = 0.05
# They are given up after this many, or when so many in a row have served no scenario.
_MOST_STEPS = 30
_IDLE_STEPS = 3
# This share of its diagonal is added to a Gram matrix, which unused variables make singular.
_RIDGE = 1e-10


class Projections:
    """Finds a y with ``A @ y <= limits``, for many columns of ``limits``.

    Args:
        slack: Each row's slack at the centre. A row with none is solved as an equality.
        units: A scale for each entry of y.
    """

    def __init__(self, A: Array, slack: Array, units: Array) -> None:
        self._A, self._is_loose = sparse.csr_array(A), slack > 0
        self._weights = 1 / slack[self._is_loose, None]
        tight, loose = A[~self._is_loose] * units, self._weights * A[self._is_loose]
        sizes = _or_one(np.abs(tight).max(axis=1))
        # y is `meeting` times the equalities' limits, plus `free` times some u.
        meeting = units[:, None] * np.linalg.pinv(tight / sizes[:, None]) / sizes
        free = units[:, None] * linalg.null_space(tight / sizes[:, None])
        self._to_y, moves = np.hstack([free, meeting]), loose @ free
        gram = moves.T @ moves
        gram[np.diag_indices_from(gram)] += _RIDGE * _or_one(gram.diagonal())
        # The steps keep a margin, so single precision is enough for them.
        self._fit = np.linalg.solve(gram, moves.T).astype(np.float32)
        self._moves, self._taken = moves.astype(np.float32), loose @ meeting

    @classmethod
    def around(cls, A: Array, limits: Array) -> Self | None:
        """Return projections for limits like these, or None if no y meets them."""
        units = 1 / _or_one(np.abs(A).max(axis=0))
        sizes = _or_one(np.abs(A * units).max(axis=1))
        slack = _find_central_slack(A * units / sizes[:, None], limits / sizes)
        return None if slack is None else cls(A, sizes * slack, units)

    def find(self, limits: Array, leeway: float) -> tuple[Indices, Array]:
        """Return the columns that were met to within ``leeway``, and a y for each, as a column."""
        tight, room = limits[~self._is_loose], limits[self._is_loose]
        room *= self._weights
        room -= self._taken @ tight
        y = self._to_y @ np.vstack(
            [_reflect(self._moves, self._fit, room.astype(np.float32)), tight]
        )
        excess = self._A @ y
        excess -= limits
        columns = np.flatnonzero(excess.max(axis=0) <= leeway)
        return columns, y.take(columns, axis=1)


def _find_central_slack(A: Array, limits: Array) -> Array | None:
    """Return each row's slack deep inside ``A @ y <= limits``, or None if no y meets them.

    With no cost, an interior-point method ends where every row that can have slack has some.
    """
    size = typical_size(limits)
    b = np.minimum(limits / size, _FARTHEST)
    with limited({}, seconds_left()):  # Options are the first stage's.
        found = interior.solve(Conic.of_inequalities(sparse.csc_array(A), b), [_ACCURACY])
    if found.failure:
        return None
    slack = b - A @ found.x
    return np.where(slack > _NO_SLACK, size * slack, 0)


def _reflect(moves: Array, fit: Array, room: Array) -> Array:
    """Return a u for each column of ``room``, which has ``moves @ u < room`` if one was found.

    ``fit`` gives the u whose ``moves @ u`` is nearest to a vector.
    """
    columns, aim, idle = np.arange(room.shape[1]), np.ones_like(room), 0
    found = u = fit @ (room - aim)
    for _ in range(_MOST_STEPS):
        slack = room - moves @ u
        is_unmet = ~(slack.min(axis=0, initial=1) > _MARGIN / 10)
        idle = idle + 1 if is_unmet.all() else 0
        if not is_unmet.any() or idle == _IDLE_STEPS:
            break
        columns, room, aim, slack = (a.compress(is_unmet, -1) for a in (columns, room, aim, slack))
        aim += np.maximum(2 * slack - aim, _MARGIN) - slack
        found[:, columns] = u = fit @ (room - aim)
    return np.asarray(found)


def _or_one(sizes: Array) -> Array:
    return np.where(sizes > 0, sizes, 1)
