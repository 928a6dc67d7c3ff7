"""The region for a target risk: proportions from a pilot, and the size from an order statistic.

No one estimate of the proportions gives the least volume on every kind of data, so cross-validation
within the pilot chooses among a few. Each bounds the influence of an outlier. No claim depends on
that choice.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import chdtri

from riskcert import bounds
from riskcert.arrays import Floats, Mask
from riskcert.certificate import risk_text
from riskcert.compression.targets import Target, budget_for
from riskcert.errors import TargetError
from riskcert.learn.regions.flat import Flat, flat_through
from riskcert.learn.regions.points import as_points, squared_lengths
from riskcert.learn.regions.shapes import Ball, Box, Region
from riskcert.learn.regions.weights import Frame
from riskcert.samples import Samples, set_aside
from riskcert.samples.batches import Indices
from riskcert.samples.splits import share_of

# Fits a frame to standardised points, given the share of them that may lie outside.
FitFrame = Callable[[Floats, float], Frame]
# Fits a frame to points with weights: `_ball_frame` or `_ellipsoid_frame`.
FitWeighted = Callable[..., Frame]

# The shares of the samples, from 20% to 80%, among which the pilot's is chosen.
_SHARES = np.arange(4, 17) / 20
# This bounds the time and the memory that the proportions take.
_LARGEST_PILOT = 20_000
# The region grows by this share, so that rounding cannot push out the row that sets its size.
_WIDENING = 1e-6
_FOLDS = 4
# The first estimate varies least, so another must be narrower by this share to replace it.
_LEAST_GAIN = 0.003
# How many iterations `_huber_weights`, `_boundary_weights` and `_peeled_box` take.
_HUBER_STEPS = 4
_BOUNDARY_STEPS = 24
_PEELING_STEPS = 24
# A floor for variances and a cap for standardised values, so that nothing overflows.
_LEAST_VARIANCE = 1e-14
_FARTHEST = 1e100


def region_at_risk(
    samples: Samples, shape: str, columns: int, risk: float, beta: float, seed: int
) -> tuple[Region, Samples, Target]:
    """Return the region, the counted samples, and the target that set its size."""
    size = _choose_pilot_size(samples, shape, columns, risk, beta)
    pilot, counted = set_aside(samples, size, seed)
    target = Target(risk, beta, counted_share=1 - _SHARES[0], of=_plural(samples))
    budget = target.budget(len(counted))
    unscaled = _estimate_proportions(
        as_points(samples.take(pilot)), shape, _share_outside(samples, pilot, budget)
    )
    distance = target.threshold(counted, type(unscaled).distance, unscaled)
    with np.errstate(over="ignore"):
        region = unscaled.scaled((1 + distance + _WIDENING) * (1 + _WIDENING))
    if not np.isfinite(distance) or not np.isfinite(region.extent()).all():
        raise TargetError(
            f"No {shape} was found for a risk of {risk_text(risk)}: a column that is constant, or "
            f"follows from others, in the {size:,} {_plural(samples)} that set its proportions is "
            "not so in too many others. Bring more, leave that column out, or use a ball."
        )
    return region, counted, target


def _choose_pilot_size(samples: Samples, shape: str, columns: int, risk: float, beta: float) -> int:
    """Return the size that would give the least volume on Gaussian samples. It reads no sample.

    A larger pilot estimates the proportions better. But it leaves fewer samples to count, and the
    order statistic must then be more cautious.
    """
    # How many parameters the pilot estimates. A box's count more, as they rest on the tails alone.
    parameters = {"box": 10 * columns, "ball": columns, "ellipsoid": columns * (columns + 3) / 2}
    least = bounds.holdout_sample_size(0, risk, beta)

    def log_volume(size: int) -> float:
        if (n := len(samples) - size) < least:
            return np.inf
        # The squared radius that leaves the allowed share of a standard Gaussian outside.
        level = chdtri(columns, (budget_for(n, risk, beta) + 1) / (n + 1))
        return float(parameters[shape] / max(size - columns, 1) + columns * np.log(level))

    sizes = {min(max(share_of(samples, share), 1), _LARGEST_PILOT) for share in _SHARES}
    return min(sorted(sizes), key=log_volume)


def _share_outside(samples: Samples, pilot: Indices, budget: int) -> float:
    """Return about which share of the rows will lie outside. One row may take a whole group out."""
    of_samples = (budget + 1) / (len(samples) - len(pilot) + 1)
    return of_samples if samples.have_shares else of_samples / float(samples.sizes(pilot).mean())


def _plural(samples: Samples) -> str:
    return f"{samples.unit}s"


@dataclass(frozen=True)
class _BoxFrame(Frame):
    """A frame in which a box is a cube.

    After the linear map, the upper faces are 1 + ``asymmetry`` from the centre and the lower ones
    1 − ``asymmetry``. `place` then rescales each side, so that every face is at distance 1.
    """

    asymmetry: Floats

    def place(self, points: Floats) -> Floats:
        placed = super().place(points)
        return placed / (1 + np.sign(placed) * self.asymmetry)


@dataclass(frozen=True, kw_only=True, eq=False)
class _AnchoredBox(Box):
    """A box that grows from ``anchor``, so that a face in a long tail moves further."""

    anchor: Floats

    def _reaches(self) -> tuple[Floats, Floats]:
        return self.anchor - self.low, self.high - self.anchor


def _estimate_proportions(points: Floats, shape: str, outside: float) -> Region:
    """Return a region that is small once it is scaled to leave out a share ``outside``."""
    middle = np.quantile(points, 0.5, axis=0, method="lower")
    spread = _spread(points)
    if shape == "ball":
        scale = max(float(spread.max()), 1 / _FARTHEST)
        frame = _cross_validate_frames(
            _weighted_estimates(_ball_frame), _standardise(points, middle, scale), outside
        )
        return Ball(center=middle + scale * frame.center, radius=scale)
    flat = _pilot_flat(points, spread > 0, shape)
    free, center, frame = flat.free, middle.copy(), Frame(np.empty(0), np.empty((0, 0)))
    if len(free):
        standard = _standardise(points[:, free], middle[free], spread[free])
        if shape == "box":
            frame = _cross_validate_frames(
                [_symmetric_box, _quantile_box, _peeled_box], standard, outside, np.inf
            )
        else:
            frame = _cross_validate_frames(_weighted_estimates(_ellipsoid_frame), standard, outside)
    center[free] += spread[free] * frame.center
    if shape == "ellipsoid":
        return flat.ellipsoid(center[free], frame.transform / spread[free, None])
    reach, asymmetry = np.zeros((2, len(center)))
    if isinstance(frame, _BoxFrame):
        reach[free], asymmetry[free] = spread[free] / frame.transform.diagonal(), frame.asymmetry
    low, high = center - (1 - asymmetry) * reach, center + (1 + asymmetry) * reach
    return _AnchoredBox(low=low, high=high, anchor=center)


def _spread(points: Floats) -> Floats:
    """Return the width of the middle of each column, or of all of it if the middle is one value."""
    width = np.ptp(np.quantile(points, [0.1, 0.9], axis=0), axis=0)
    return np.asarray(np.where(width > 0, width, np.ptp(points, axis=0)))


def _standardise(points: Floats, middle: Floats, scale: Floats | float) -> Floats:
    with np.errstate(over="ignore"):
        return np.asarray(np.clip((points - middle) / scale, -_FARTHEST, _FARTHEST))


def _pilot_flat(points: Floats, varies: Mask, shape: str) -> Flat:
    """Return the affine subspace of the pilot. With few rows, only constant columns count."""
    if shape == "ellipsoid" and len(points) > 2 * np.count_nonzero(varies):
        # Beside a far outlier, all the other rows would look like rounding errors.
        offsets = np.abs(points - np.median(points, axis=0))
        near = points[(offsets <= 1e6 * _spread(points)).all(axis=1)]
        if len(near) > len(points) / 2:
            return flat_through(near)
    free, tied = np.flatnonzero(varies), np.flatnonzero(varies == 0)
    return Flat(points[0], free, tied, np.zeros((len(free), len(tied))), np.zeros(len(tied)))


def _cross_validate_frames(
    estimates: Sequence[FitFrame], points: Floats, outside: float, norm: float = 2
) -> Frame:
    """Return the frame of the estimate that needs the least volume to hold held-out points."""

    def log_size(estimate: FitFrame) -> float:
        """Return the log of the radius that holds the held-out points, in a frame of volume 1."""
        sizes = []
        for fold in np.array_split(np.arange(len(points)), _FOLDS):
            frame = estimate(np.delete(points, fold, axis=0), outside)
            unit = np.exp(-np.linalg.slogdet(np.atleast_2d(frame.transform))[1] / points.shape[1])
            sizes.append(unit * np.linalg.norm(frame.place(points[fold]), norm, axis=1))
        # One quantile is noisy, so it is averaged over shares around the target.
        levels = 1 - np.minimum(outside * np.linspace(0.5, 1.5, 21), 1)
        return float(np.log(np.quantile(np.concatenate(sizes), levels) + 1 / _FARTHEST).mean())

    if len(points) < 5 * _FOLDS:
        return estimates[0](points, outside)
    penalties = _LEAST_GAIN * np.sign(np.arange(len(estimates)))
    return estimates[int(np.argmin(penalties + list(map(log_size, estimates))))](points, outside)


def _weighted_estimates(fit_weighted: FitWeighted) -> list[FitFrame]:
    """Return estimates for light tails, for heavy tails, and for samples that are not elliptic."""

    def estimate(weigh: Callable[..., Floats], points: Floats, outside: float) -> Frame:
        return fit_weighted(points, weigh(fit_weighted, points, outside), shrink=True)

    heavy = partial(_huber_weights, clipped=0.75)
    return [partial(estimate, weigh) for weigh in (_huber_weights, heavy, _boundary_weights)]


def _huber_weights(
    fit_weighted: FitWeighted, points: Floats, outside: float, clipped: float = 0.0
) -> Floats:
    """Return the weights of Huber's M-estimator, which pulls the outermost points in."""
    clipped = min(max(clipped, outside / 2, 3 / len(points)), 0.75)
    levels = squared_lengths(points)
    for _ in range(_HUBER_STEPS):
        limit = np.quantile(levels, 1 - clipped, method="lower") or 1.0
        weights: Floats = 1 / np.maximum(levels / limit, 1)
        weights /= weights.sum()
        levels = fit_weighted(points, weights).levels(points)
    return weights


def _boundary_weights(fit_weighted: FitWeighted, points: Floats, outside: float) -> Floats:
    """Move the weight, by Frank-Wolfe steps, onto the points near the boundary, which decide it."""
    weights = _huber_weights(fit_weighted, points, outside)
    ends = [max(1 - 2 * outside, 0), max(1 - max(outside / 2, 3 / len(points)), 0)]
    for step in range(_BOUNDARY_STEPS):
        levels = fit_weighted(points, weights).levels(points)
        inner, outer = np.sort(np.quantile(levels, ends, method="lower"))
        near = (inner <= levels) & (levels <= outer)
        # The usual step of 1 / (step + 2), damped so that the first does not discard the start.
        weights += (near / near.sum() - weights) / (step + 8)
    return weights


def _ball_frame(points: Floats, weights: Floats, shrink: bool = False) -> Frame:
    """Return the frame of a weighted mean. A ball has no variances to ``shrink``."""
    return Frame(weights @ points, np.array(1.0))


def _ellipsoid_frame(points: Floats, weights: Floats, shrink: bool = False) -> Frame:
    """Return the frame of a weighted covariance.

    To ``shrink``, each principal variance is measured on rows that did not choose its direction,
    and these are smoothed by isotonic regression. That undoes the spread that sampling adds.
    """
    center = weights @ points
    rows = (points - center) * np.sqrt(weights)[:, None]
    scales = np.sqrt(np.maximum(squared_lengths(rows.T), _LEAST_VARIANCE))
    rows /= scales
    whole = rows.T @ rows
    variances, axes = np.linalg.eigh(whole)
    if shrink:
        held_out_variances = np.zeros(len(center))
        for fold in np.array_split(rows, 10):
            held_out_variances += squared_lengths(
                (fold @ np.linalg.eigh(whole - fold.T @ fold)[1]).T
            )
        variances = isotonic_regression(held_out_variances).x
    return Frame(center, axes / scales[:, None] / np.sqrt(np.maximum(variances, _LEAST_VARIANCE)))


def _box_frame(low: Floats, high: Floats, points: Floats) -> Frame:
    """Return a box as a frame. A column in which it has no width keeps its whole range."""
    low, high = np.where(high > low, [low, high], [points.min(axis=0), points.max(axis=0)])
    reach = np.where(high > low, high - low, 1.0) / 2
    inner_low, inner_high = np.quantile(points, [0.2, 0.8], axis=0)
    # Each face will move in proportion to its distance from the bulk of the points.
    below, above = np.maximum([inner_low - low, high - inner_high], reach / 20)
    asymmetry = (above - below) / (above + below)
    return _BoxFrame((low + high) / 2 - asymmetry * reach, np.diag(1 / reach), asymmetry)


def _tail_quantiles(points: Floats, tail: float) -> Floats:
    tail = min(max(tail, 3 / len(points)), 0.25)
    return np.quantile(points, [tail, 1 - tail], axis=0, method="nearest")


def _symmetric_box(points: Floats, outside: float) -> Frame:
    """Return the box of the winsorised means and standard deviations."""
    inside = np.clip(points, *_tail_quantiles(points, outside / 10))
    mean, deviation = inside.mean(axis=0), inside.std(axis=0)
    return _box_frame(mean - 3 * deviation, mean + 3 * deviation, points)


def _quantile_box(points: Floats, outside: float) -> Frame:
    """Return the box that cuts an equal share off each tail of each column."""
    low, high = _tail_quantiles(points, outside / (2 * points.shape[1]))
    return _box_frame(low, high, points)


def _peeled_box(points: Floats, outside: float) -> Frame:
    """Return the box left by peeling points off the face where that saves most volume (PRIM)."""
    allowed, kept = int(outside * len(points)), points
    # One gap between points is mostly chance, so a face is judged by a deeper cut than is made.
    step, depth = max(1, allowed // _PEELING_STEPS), max(1, allowed // 2)
    while len(points) - len(kept) + step <= allowed and len(kept) > 2 * depth + 1:
        ranks = [0, depth, -1 - depth, -1]
        low, above, below, high = np.partition(kept, ranks, axis=0)[ranks]
        width_left = np.array([high - above, below - low]) / np.where(high > low, high - low, 1)
        side, column = np.unravel_index(
            np.where(width_left > 0, width_left, 2).argmin(), width_left.shape
        )
        coordinates = kept[:, column] if side else -kept[:, column]
        kept = np.delete(kept, np.argpartition(coordinates, -step)[-step:], axis=0)
    return _box_frame(kept.min(axis=0), kept.max(axis=0), points)
