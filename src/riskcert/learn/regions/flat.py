"""The affine subspace, or *flat*, that holds the samples.

It is smaller than the whole space where columns are constant or collinear, or rows are few. An
ellipsoid of least volume then exists only within it.
"""

from collections import deque
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from riskcert.arrays import Floats
from riskcert.compression import pick_rounds
from riskcert.errors import InputError
from riskcert.learn.regions.points import as_points
from riskcert.learn.regions.shapes import Ellipsoid
from riskcert.samples import Samples
from riskcert.samples.batches import Batch, Indices

# A column that follows from others to this share of its magnitude differs by rounding alone.
COLLINEAR = 1e-12
# An ellipsoid in d columns may rest on d²/2 points, and Newton's method costs the cube of that.
MAX_FREE_COLUMNS = 100
# Slopes between columns whose sizes differ by more orders of magnitude could overflow.
_MOST_ORDERS_APART = 250


@dataclass(frozen=True)
class Flat:
    """The points whose ``tied`` columns follow from their ``free`` ones, within ``thickness``."""

    origin: Floats
    free: Indices
    tied: Indices
    slopes: Floats
    thickness: Floats

    def residuals(self, points: Floats) -> Floats:
        """Return how far each point's tied columns are from the flat."""
        offsets = points - self.origin
        return offsets[:, self.tied] - offsets[:, self.free] @ self.slopes

    def ellipsoid(self, free_center: Floats, transform: Floats) -> Ellipsoid:
        """Return the ellipsoid in this flat whose free columns have this centre and transform."""
        center = self.origin.copy()
        center[self.free] = free_center
        center[self.tied] -= self.residuals(center[None])[0]
        # The thickness is doubled to leave room for the rounding of this centre.
        return Ellipsoid(
            center=center,
            free=self.free,
            transform=transform,
            slopes=self.slopes,
            thickness=2 * self.thickness,
        )


def smallest_flat(samples: Samples) -> tuple[Flat, Indices]:
    """Return the flat and the samples picked for it. Its scales come from those samples alone."""
    (last,) = deque(
        pick_rounds(samples, _fit_flat, _distance_from_flat, _batch_size, distinct=True), maxlen=1
    )
    assert last.model is not None
    return last.model, last.picked


def _batch_size(picked: int) -> int:
    return max(1, picked)


def _fit_flat(batch: Batch, _: Flat | None) -> Flat | None:
    points = as_points(batch)
    if len(points) == 0:
        return None
    if len((flat := flat_through(points)).free) > MAX_FREE_COLUMNS:
        raise InputError(
            f"An ellipsoid around every sample is limited to {MAX_FREE_COLUMNS} independent "
            "columns. Use a box or a ball, fewer columns, or a target risk."
        )
    return flat


def flat_through(points: Floats) -> Flat:
    """Return the flat that ``points`` span, by a QR factorisation with pivoting."""
    offsets = points - points[0]
    varies = offsets.any(axis=0)
    magnitudes = np.where(varies, np.abs(points).max(axis=0), 1.0)
    if varies.any() and np.ptp(np.log10(magnitudes[varies])) > _MOST_ORDERS_APART:
        raise InputError("The columns differ too much in size for an ellipsoid. Rescale them.")
    triangle, order = linalg.qr(offsets / magnitudes, mode="r", pivoting=True)
    noise = COLLINEAR * np.sqrt(len(points))
    rank = int(np.count_nonzero(np.abs(triangle.diagonal()) > noise))
    slopes = np.linalg.solve(triangle[:rank, :rank], triangle[:rank, rank:])
    slopes = slopes[np.ix_(np.argsort(order[:rank]), np.argsort(order[rank:]))]
    free, tied = np.sort(order[:rank]).astype(np.int64), np.sort(order[rank:]).astype(np.int64)
    slopes = slopes / magnitudes[free, None] * magnitudes[tied]
    return Flat(points[0], free, tied, slopes, 2 * noise * (magnitudes * varies)[tied])


def _distance_from_flat(flat: Flat | None, batch: Batch) -> Floats:
    """Return a score above 0 for each row off the flat. Before the first fit, all rows are."""
    points = as_points(batch)
    if flat is None or len(flat.tied) == 0:
        return np.full(len(points), float(flat is None))
    # A column that was constant so far has no scale, so any departure from it ranks first.
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        shares = np.abs(flat.residuals(points)) / flat.thickness
    return np.asarray(np.fmax.reduce(shares, axis=1, initial=0.0) - 1)
