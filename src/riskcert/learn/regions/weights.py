"""The dual of the smallest ball and of the smallest ellipsoid: a weight on each point.

Weights that add up to 1 give a frame: their mean, and for an ellipsoid the map that makes their
covariance the identity. A point's level is its squared length in that frame. The weights are
optimal when no level is above the weighted mean level, and the excess bounds their error.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from riskcert.arrays import Floats
from riskcert.learn.regions.points import squared_lengths
from riskcert.samples.batches import Indices

# The relative duality gap at which a solve stops: a few dozen units in the last place.
PRECISION = 1e-14
# These two bound the time. A solve that they cut short has a wider gap, so more is counted.
_NEWTON_STEPS = 60
_WORKING_SETS = 200
# The usual share of the way to the boundary that an interior-point step may go.
_TOWARDS_BOUNDARY = 0.995
# A point stays in the working set if its level is at least this share of the highest.
_KEPT_LEVEL = 0.98


@dataclass(frozen=True)
class Frame:
    """Coordinates in which a region is a ball around 0. ``transform`` is a matrix or a number."""

    center: Floats
    transform: Floats

    def place(self, points: Floats) -> Floats:
        """Return ``points`` in these coordinates."""
        return np.asarray(np.dot(points - self.center, self.transform))

    def levels(self, points: Floats) -> Floats:
        """Return the squared length of each of ``points`` in these coordinates."""
        with np.errstate(over="ignore", invalid="ignore"):
            return squared_lengths(self.place(points))


def frame_of(points: Floats, weights: Floats, whiten: bool) -> Frame:
    """Return the frame of these weights. ``whiten`` is true for an ellipsoid, not for a ball."""
    center = points[0] + weights @ (points - points[0])
    if not whiten:
        return Frame(center, np.array(1.0))
    triangle = np.linalg.qr((points - center) * np.sqrt(weights)[:, None], mode="r")
    return Frame(center, np.linalg.inv(triangle))


def optimal_weights(points: Floats, whiten: bool) -> tuple[Indices, Floats]:
    """Return the points that carry weight, and their weights. ``points`` have a size of about 1.

    Newton's method costs the cube of the number of points, so it sees a working set only.
    """
    set_size = max(32, points.shape[1] * 4 if whiten else 0)
    working = np.argsort(-squared_lengths(points), kind="stable")[:set_size]
    if whiten:
        # The working set must span the space, or its covariance has no inverse.
        lifted = np.vstack([points.T, np.ones(len(points))])
        spanning = linalg.qr(lifted, mode="r", pivoting=True)[1][: len(lifted)]
        working = np.union1d(working, spanning)
    for _ in range(_WORKING_SETS):
        solved, weights = working, _interior_point(points[working], whiten)
        levels = frame_of(points[solved], weights, whiten).levels(points)
        top = levels[solved].max()
        outside = np.flatnonzero(levels > top * (1 + PRECISION))
        if len(outside) == 0:
            break
        kept = solved[levels[solved] >= _KEPT_LEVEL * top]
        worst = outside[
            np.argsort(-levels[outside], kind="stable")[: max(set_size, len(kept) // 2)]
        ]
        working = np.concatenate([kept, worst])
    return solved, weights


def _interior_point(points: Floats, whiten: bool) -> Floats:
    """Return the optimal weights, by Mehrotra's predictor-corrector method.

    At the optimum, ``level + slack`` is the same for every point, and ``weight × slack`` is 0.
    """
    weights = best = np.full(len(points), 1 / len(points))
    least_excess = np.inf
    for number in range(_NEWTON_STEPS):
        placed = frame_of(points, weights, whiten).place(points)
        levels = squared_lengths(placed)
        if number == 0:
            slacks = 1.1 * levels.max() - levels
        excess = levels.max() - weights @ levels
        if excess < least_excess:
            best, least_excess = weights, excess
        if min(excess, 100 * weights @ slacks) <= PRECISION * levels.max():
            break
        products = placed @ placed.T
        curvature = products * (2 + products) if whiten else 2 * products
        weights, slacks = _newton_step(curvature, levels, weights, slacks)
    return best


def _newton_step(
    curvature: Floats, levels: Floats, weights: Floats, slacks: Floats
) -> tuple[Floats, Floats]:
    """Return the weights and slacks after one predictor step and its corrector."""
    # Adding a constant to every entry changes no step that keeps the sum of the weights. With the
    # ridge, it keeps the matrix definite where more points lie on the boundary than are needed.
    scale = curvature.diagonal().max()
    curvature += scale / len(levels)
    curvature[np.diag_indices_from(curvature)] += slacks / weights + 1e-12 * scale
    factor = linalg.cho_factor(curvature, overwrite_a=True, check_finite=False)
    response_to_ones = linalg.cho_solve(factor, np.ones(len(levels)), check_finite=False)

    def solve_for(products: Floats) -> tuple[Floats, Floats, float]:
        """Return the moves that aim at these values of weight × slack, and a safe step length."""
        residual = levels - weights @ levels + products / weights
        move = linalg.cho_solve(factor, residual, check_finite=False)
        move -= response_to_ones * move.sum() / response_to_ones.sum()
        slack_move = (products - slacks * move) / weights - slacks
        shrinking = max((-move / weights).max(), (-slack_move / slacks).max())
        return move, slack_move, _TOWARDS_BOUNDARY / max(shrinking, _TOWARDS_BOUNDARY)

    gap = float(weights @ slacks)
    move, slack_move, length = solve_for(np.zeros(len(levels)))
    gap_ratio = float((weights + length * move) @ (slacks + length * slack_move) / gap)
    move, slack_move, length = solve_for(
        max(gap_ratio**2, 1e-3) * gap / len(levels) - move * slack_move
    )
    weights = weights + length * move
    return weights / weights.sum(), slacks + length * slack_move
