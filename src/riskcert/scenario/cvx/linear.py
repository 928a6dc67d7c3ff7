"""Reading constraints as linear inequalities, without compiling them.

``cp.abs``, ``cp.maximum`` and the infinity norm are the largest of a few affine branches, so each
branch becomes a row, just as if the user had written the inequalities out.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from riskcert.samples.batches import Indices
from riskcert.scenario.cvx.branches import (
    NO_VALUES,
    BranchReader,
    NotLinearError,
    concatenate_branches,
    sources_of,
)
from riskcert.scenario.cvx.residuals import Array, Point, generic_point, residuals_of
from riskcert.scenario.cvx.template import Piece

# The step of a finite difference. It is so long that the offset's rounding error vanishes from the
# slope, and a power of two, so that dividing by it is exact.
LONG_STEP = 2.0**100
# Rows are compared with their constraints at a generic point times each of these. Far out, each
# side of a kink shows, whatever the offsets are.
_TEST_SCALES = (1.0, 2.0**40, -(2.0**40))
# They may differ by this share of their terms, which allows for terms that cancel.
_AGREEMENT = 1e-7


@dataclass(frozen=True)
class Inequalities:
    """Rows ``slopes @ v + offsets <= 0``, where v holds the entries of all variables in C order.

    Attributes:
        stored: The slopes, of which row i has row ``sources[i]``.
        places: ``places[i, j]`` is the number of the row for branch j of scenario i.
        blocks: For each constraint of one scenario, how many branches and how many entries it has.
    """

    stored: Any
    sources: Indices
    offsets: Array
    places: Indices
    blocks: list[tuple[int, int]]

    @cached_property
    def slopes(self) -> Any:
        """A sparse row for each of the ``offsets``, or None if they were not asked for."""
        is_own = self.stored is None or np.array_equal(
            self.sources, np.arange(self.stored.shape[0])
        )
        return self.stored if is_own else self.stored[self.sources]

    @property
    def components(self) -> Indices:
        """For each branch of a scenario, the column of the residuals that it belongs to."""
        starts = np.cumsum([0, *(size for _, size in self.blocks)])
        parts = zip(starts, self.blocks, strict=False)
        return np.concatenate([np.tile(at + np.arange(size), count) for at, (count, size) in parts])


def entries(point: Point, variables: list[cp.Variable]) -> Array:
    """Return the values of the ``variables`` as one vector."""
    return np.concatenate([point.variables[each.id] for each in variables], axis=None)


def inequalities(
    pieces: list[Piece],
    rows: int,
    variables: list[cp.Variable],
    *,
    with_slopes: bool = True,
    origin: Point = NO_VALUES,
) -> Inequalities:
    """Return the constraints of ``rows`` scenarios as rows, at the parameters' present values.

    Without slopes, the offsets may be taken at another ``origin`` than 0.

    Raises `NotLinearError` unless they are piecewise linear, with the same sizes in every scenario.
    """
    reader = BranchReader(variables, with_slopes, origin)
    with np.errstate(all="ignore"):
        parts = [reader.residual(piece.constraint) for piece in pieces]
    starts = np.cumsum([0, *(part.offsets.size for part in parts)])
    places = [start + part.places for start, part in zip(starts, parts, strict=False)]
    shapes = [(len(each), each.shape[1]) for each in places]
    if isinstance(pieces[0].rows, slice):
        blocks = [(count, size // rows) for count, size in shapes]
        by_row = (each.reshape(len(each), rows, -1).swapaxes(0, 1) for each in places)
        table = np.hstack([each.reshape(rows, -1) for each in by_row])
    else:
        blocks = shapes[: len(shapes) // rows]
        if shapes != blocks * rows:
            raise NotLinearError
        table = np.arange(starts[-1]).reshape(rows, -1)
    joined = concatenate_branches(parts)
    stored = joined.stored
    if stored is None and with_slopes:
        stored = sparse.csr_array((starts[-1], reader.width))
    read = Inequalities(stored, sources_of(joined), joined.offsets[0], table, blocks)
    if with_slopes and not _agrees(pieces, variables, read, places):
        raise NotLinearError
    return read


def _agrees(
    pieces: list[Piece],
    variables: list[cp.Variable],
    read: Inequalities,
    places: list[Indices],
) -> bool:
    """Return whether the rows at each piece's ``places`` are neither looser nor tighter than it.

    The last word would notice a row that is too loose. One that is too tight only costs more.
    """
    start, has_kinks = generic_point(variables), any(len(each) > 1 for each in places)
    constraints, stored = [piece.constraint for piece in pieces], read.stored.tocsr()
    # SciPy's own `abs` first sorts every row, which takes longer than reading them did.
    sizes = sparse.csr_array((np.abs(stored.data), stored.indices, stored.indptr), stored.shape)
    for scale in _TEST_SCALES if has_kinks else _TEST_SCALES[1:2]:
        point = Point({key: scale * value for key, value in start.variables.items()}, {})
        v, given = entries(point, variables), residuals_of(point, constraints)
        with np.errstate(all="ignore"):
            values = (read.stored @ v)[read.sources] + read.offsets
            terms = (sizes @ np.abs(v))[read.sources] + np.abs(read.offsets)
            for at, residual in zip(places, given, strict=True):
                gaps = np.abs(values[at].max(axis=0) - residual.ravel())
                if np.any(gaps > _AGREEMENT * terms[at].max(axis=0)):
                    return False
    return True


def read_inequalities(
    pieces: list[Piece], rows: int, variables: list[cp.Variable], *, with_slopes: bool = True
) -> Inequalities | None:
    """Return the `inequalities` of constraints, or None if they are of another kind."""
    try:
        return inequalities(pieces, rows, variables, with_slopes=with_slopes)
    except NotLinearError:
        return None
