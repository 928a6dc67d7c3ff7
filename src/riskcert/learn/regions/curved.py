"""The smallest ball and the smallest ellipsoid, and the samples that decide them.

The theorem is about the exact optimum, which no solver returns. A point's *level* is its squared
distance from the centre, in the solver's `Frame`. The duality gap gives two levels between which
the exact boundary must run. The certified region is the outer one, which contains the exact region.
Every sample beyond the inner one is counted, up to the most that the optimum can need.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import sqrt

import numpy as np

from riskcert.arrays import Floats
from riskcert.compression import pick_rounds, scan
from riskcert.errors import SolverError
from riskcert.learn.regions.flat import COLLINEAR, Flat, smallest_flat
from riskcert.learn.regions.points import as_points, squared_lengths
from riskcert.learn.regions.shapes import Ball, Ellipsoid
from riskcert.learn.regions.weights import PRECISION, Frame, frame_of, optimal_weights
from riskcert.samples import Samples
from riskcert.samples.batches import Batch, Indices, count
from riskcert.samples.block import NO_INDICES

_EPSILON = float(np.finfo(float).eps)
# A floor for lengths, so that identical points cause no division by 0.
_SMALLEST_SIZE = 1e-300
# Picks only speed up the search here, and are not counted. So a round may take many.
_PICKS_PER_ROUND = 1024
# An ellipsoid this thick, relative to its coordinates, is far from being taken for flat.
_CLEARLY_THICK = 1e5 * COLLINEAR


@dataclass(frozen=True)
class _DualSolution:
    """A solution for the picked rows. The duality gap is ``top`` − ``mean``.

    Attributes:
        frame: The frame of the dual weights.
        mean: The weighted mean of the rows' levels, which is the dual objective.
        top: A level that none of the rows exceeds.
    """

    frame: Frame
    mean: float
    top: float


def smallest_ball(samples: Samples) -> tuple[Ball, Indices]:
    """Return a ball that holds the exact smallest one, and the samples to count."""
    solved = _solve(samples, as_points, NO_INDICES, whiten=False)
    # The exact centre is within this distance of ours.
    error = sqrt(solved.top - solved.mean)
    inner, outer = max(sqrt(solved.mean) - error, 0), sqrt(solved.top) + error
    center = solved.frame.center
    support = _find_samples_beyond(samples, as_points, solved.frame, inner**2, most=len(center) + 1)
    return Ball(center=center, radius=outer / float(solved.frame.transform)), support


def smallest_ellipsoid(samples: Samples) -> tuple[Ellipsoid, Indices]:
    """Return an ellipsoid that holds the exact one of least volume, and the samples to count."""
    flat, spanning = smallest_flat(samples)
    rank, coordinates = len(flat.free), partial(_free_columns, flat)
    if rank == 0:
        return flat.ellipsoid(np.empty(0), np.empty((0, 0))), spanning
    solved = _solve(samples, coordinates, spanning, whiten=True)
    # Each eigenvalue λ of the exact moment matrix, relative to ours, has λ − 1 − ln λ <= gap.
    gap = solved.top - solved.mean
    inner = (rank + 1) * (1 - sqrt(2 * gap)) - 1
    outer = (rank + 1) * (1 + sqrt(2 * gap) + gap) - 1
    ellipsoid = flat.ellipsoid(solved.frame.center, solved.frame.transform / sqrt(outer))
    counted = NO_INDICES if _is_clearly_thick(ellipsoid) else spanning
    most = rank * (rank + 3) // 2
    support = _find_samples_beyond(samples.without(counted), coordinates, solved.frame, inner, most)
    return ellipsoid, np.union1d(counted, support)


def _free_columns(flat: Flat, batch: Batch) -> Floats:
    points = as_points(batch)
    return points[:, flat.free] if len(flat.tied) else points


def _is_clearly_thick(ellipsoid: Ellipsoid) -> bool:
    """Return whether any samples that give this ellipsoid would also give the same flat.

    If so, the samples that were picked to find the flat need not be counted.
    """
    magnitudes = np.abs(ellipsoid.extent()).max(axis=0)[ellipsoid.free]
    thinnest = 1 / np.linalg.norm(ellipsoid.transform * magnitudes[:, None], 2)
    return bool(thinnest > _CLEARLY_THICK and not ellipsoid.thickness.any())


def _solve(
    samples: Samples, coordinates: Callable[[Batch], Floats], given: Indices, whiten: bool
) -> _DualSolution:
    """Return a solution whose ``top`` no sample exceeds. The ``given`` ones join every fit."""
    start = [coordinates(samples.take(given))] if len(given) else []

    def fit(batch: Batch, _: _DualSolution | None) -> _DualSolution | None:
        parts = [*start, coordinates(batch)] if count(batch) else start
        return _solve_in_memory(np.vstack(parts), whiten) if parts else None

    def batch_size(picked: int) -> int:
        return _PICKS_PER_ROUND if picked or len(given) else 1

    rounds = pick_rounds(
        samples, fit, partial(_excess_level, coordinates), batch_size, distinct=True
    )
    (last,) = deque(rounds, maxlen=1)
    assert last.model is not None
    return last.model


def _solve_in_memory(points: Floats, whiten: bool) -> _DualSolution:
    """Return the solution for ``points``, with its gap widened by what rounding may hide."""
    try:
        initial = frame_of(points, np.full(len(points), 1 / len(points)), whiten)
        if not whiten:
            size = np.abs(points - initial.center).max()
            size = max(size, _EPSILON * np.abs(initial.center).max(), _SMALLEST_SIZE)
            initial = Frame(initial.center, np.array(1 / size))
        scaled = initial.place(points)
        support, weights = optimal_weights(scaled, whiten)
        frame = frame_of(points[support], weights, whiten)
    except np.linalg.LinAlgError as error:
        raise SolverError(
            "The samples span too many orders of magnitude for this shape. Use a box."
        ) from error
    frame = frame if whiten else Frame(frame.center, initial.transform)
    levels = frame.levels(points)
    # How far rounding can move a point, or the centre, in the frame.
    shift = 2 * _EPSILON * np.dot(np.abs(points).max(axis=0), np.abs(frame.transform))
    rounding = sqrt(squared_lengths(shift[None])[0]) + PRECISION * sqrt(levels.max())
    mean = max(sqrt(weights @ levels[support]) - rounding, 0) ** 2
    return _DualSolution(frame, mean, (sqrt(levels.max()) + max(rounding, _EPSILON)) ** 2)


def _excess_level(
    coordinates: Callable[[Batch], Floats], solved: _DualSolution | None, batch: Batch
) -> Floats:
    if solved is None:
        return np.ones(count(batch))
    return solved.frame.levels(coordinates(batch)) - solved.top


def _find_samples_beyond(
    samples: Samples, coordinates: Callable[[Batch], Floats], frame: Frame, level: float, most: int
) -> Indices:
    """Return the samples at ``level`` or beyond, without copies, and no more than ``most``.

    However many lie on the boundary, some ``most`` of them give the same region (Carathéodory).
    """
    just_inside = _DualSolution(frame, level, level - _SMALLEST_SIZE)
    return scan(samples, partial(_excess_level, coordinates), just_inside, most, distinct=True).ids
