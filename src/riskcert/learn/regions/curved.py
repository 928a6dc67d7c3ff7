"""The smallest ball and the smallest ellipsoid, and the samples that decide them.

The theorem speaks of the exact optimum, which no solver returns. The duality gap says between which
two levels the exact boundary runs. So the certified region is the outer level, which holds the
exact one, and every sample beyond the inner level is counted, up to the most that can be needed.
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
_SMALLEST_SIZE = 1e-300
_FIRST_PICKS = 1024
_CLEARLY_THICK = 1e5 * COLLINEAR


@dataclass(frozen=True)
class _Solved:
    """A frame, the weighted mean level in it, and a level that no picked row exceeds."""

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
    support = _beyond(samples, as_points, solved.frame, inner**2, most=len(center) + 1)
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
    counted = NO_INDICES if _needs_no_flat(ellipsoid) else spanning
    most = rank * (rank + 3) // 2
    support = _beyond(samples.without(counted), coordinates, solved.frame, inner, most)
    return ellipsoid, np.union1d(counted, support)


def _free_columns(flat: Flat, batch: Batch) -> Floats:
    points = as_points(batch)
    return points[:, flat.free] if len(flat.tied) else points


def _needs_no_flat(ellipsoid: Ellipsoid) -> bool:
    """Whether every set of samples with this ellipsoid has the same flat, whichever are picked."""
    magnitudes = np.abs(ellipsoid.extent()).max(axis=0)[ellipsoid.free]
    thinnest = 1 / np.linalg.norm(ellipsoid.transform * magnitudes[:, None], 2)
    return bool(thinnest > _CLEARLY_THICK and not ellipsoid.thickness.any())


def _solve(
    samples: Samples, coordinates: Callable[[Batch], Floats], given: Indices, whiten: bool
) -> _Solved:
    """Return a solution whose ``top`` no sample exceeds. The ``given`` ones join every fit."""
    start = [coordinates(samples.take(given))] if len(given) else []

    def fit(batch: Batch, _: _Solved | None) -> _Solved | None:
        parts = [*start, coordinates(batch)] if count(batch) else start
        return _solve_small(np.vstack(parts), whiten) if parts else None

    def batch_size(picked: int) -> int:
        return _FIRST_PICKS if picked or len(given) else 1

    rounds = pick_rounds(samples, fit, partial(_above_top, coordinates), batch_size, distinct=True)
    (last,) = deque(rounds, maxlen=1)
    assert last.model is not None
    return last.model


def _solve_small(points: Floats, whiten: bool) -> _Solved:
    try:
        outset = frame_of(points, np.full(len(points), 1 / len(points)), whiten)
        if not whiten:
            size = np.abs(points - outset.center).max()
            size = max(size, _EPSILON * np.abs(outset.center).max(), _SMALLEST_SIZE)
            outset = Frame(outset.center, np.array(1 / size))
        scaled = outset.place(points)
        carrying, weights = optimal_weights(scaled, whiten)
        frame = frame_of(points[carrying], weights, whiten)
    except np.linalg.LinAlgError as error:
        raise SolverError(
            "The samples span too many orders of magnitude for this shape. Use a box."
        ) from error
    frame = frame if whiten else Frame(frame.center, outset.transform)
    levels = frame.levels(points)
    # How far rounding can move a point, or the centre, in the frame.
    shift = 2 * _EPSILON * np.dot(np.abs(points).max(axis=0), np.abs(frame.transform))
    blur = sqrt(squared_lengths(shift[None])[0]) + PRECISION * sqrt(levels.max())
    mean = max(sqrt(weights @ levels[carrying]) - blur, 0) ** 2
    return _Solved(frame, mean, (sqrt(levels.max()) + max(blur, _EPSILON)) ** 2)


def _above_top(
    coordinates: Callable[[Batch], Floats], solved: _Solved | None, batch: Batch
) -> Floats:
    if solved is None:
        return np.ones(count(batch))
    return solved.frame.levels(coordinates(batch)) - solved.top


def _beyond(
    samples: Samples, coordinates: Callable[[Batch], Floats], frame: Frame, level: float, most: int
) -> Indices:
    """Return the samples at ``level`` or beyond, one of each kind, and no more than ``most``.

    However many lie on the boundary, some ``most`` of them give the same region (Carathéodory).
    """
    just_inside = _Solved(frame, level, level - _SMALLEST_SIZE)
    return scan(samples, partial(_above_top, coordinates), just_inside, most, distinct=True).ids
