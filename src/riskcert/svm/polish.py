"""An active-set method that makes a rough solution exact, and the bound on what error is left."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.linalg.lapack import dpotrf, dpotrs

from riskcert.arrays import Floats
from riskcert.errors import SolverError
from riskcert.samples.batches import Indices
from riskcert.samples.block import NO_INDICES
from riskcert.svm.gram import ROUNDING, Gram
from riskcert.svm.hinges import HingeProgram

# These limits bound the time. A solution that they cut short is further off, so more is counted.
_BASE_ROUNDS = 80
_ROWS_PER_ROUND = 50
_MOST_ENTRIES = 2 * 10**8
_MOST_FREE = 5000
_MOST_RELEASED = 100
_MOST_PINNED = 500

# Updates pile up rounding errors, so after this many an optimum is checked on fresh values.
_ROUNDS_PER_REFRESH = 6
# The ridge of `_step`: a share of the trace, plus damping after the first rounds.
_RIDGE = 1e-14
_DAMPING = 0.5
_UNDAMPED_ROUNDS = 2
# One more step is taken if it could shrink the gap by this factor.
_WORTH_A_STEP = 100
# An error in f below this share of the margin counts hardly any more rows.
_CLOSE = 0.01
# Shares of the counted rows that carry no weight: too few to work on, and worth refining for.
_NO_SURPLUS = 0.002
_LARGE_SURPLUS = 0.05
# Extended precision is slow, so it is limited to this many rows and steps.
_MOST_EXTENDED = 100
_REFINEMENTS = 2


@dataclass(frozen=True)
class HingeSolution:
    """A solution of a `HingeProgram`, and how far it can be from the exact one, (w*, b*).

    Attributes:
        coefficients: Each row's dual coefficient.
        intercept: The best one for these coefficients.
        touched: Every row on or inside the exact solution's margin, and perhaps a few more.
        distance: A bound on |w − w*|.
        shift: A bound on |b − b*|.
        violated: Rows that the exact solution certainly violates.
        gain: A bound on how far Σ aᵢ·targetᵢ is higher in the exact solution.
    """

    coefficients: Floats
    intercept: float
    touched: Indices
    distance: float
    shift: float
    violated: Indices
    gain: float

    def slack(self, length: float) -> float:
        """Return a bound on |f(x) − f*(x)| for every x up to this length in feature space."""
        return self.distance * length + self.shift


@dataclass(frozen=True)
class Iterate:
    """Dual coefficients, with the values that they give and the rounding errors of those.

    Attributes:
        coefficients: One for each hinge.
        values: ⟨w, φ(x)⟩ at each row.
        noise: The error of ``values``, per unit of a row's length: for all rows, or for each.
        drift: How far that w is from the one that the coefficients define.
    """

    program: HingeProgram
    gram: Gram
    coefficients: Floats
    values: Floats
    noise: float | Floats
    drift: float

    @classmethod
    def at(cls, program: HingeProgram, gram: Gram, coefficients: Floats) -> Self:
        """Return the iterate for ``coefficients``, with its values computed from scratch."""
        of_rows = program.per_row(coefficients)
        drift = float(gram.rounding @ np.abs(of_rows))
        return cls(program, gram, coefficients, *gram.times(of_rows), drift)

    def moved(self, step: Floats) -> "Iterate":
        """Return the iterate after ``step``. A coefficient at a bound is exactly on it."""
        program, gram = self.program, self.gram
        new = (self.coefficients + step).clip(program.low, program.high)
        for bound in (program.low, program.high):
            np.copyto(new, bound, where=step == bound - self.coefficients)
        change, noise = gram.times(program.per_row(step))
        drift = float(gram.rounding[program.rows] @ (np.abs(new) + np.abs(step)))
        return Iterate(
            program, gram, new, self.values + change, self.noise + noise, self.drift + drift
        )

    def extended(self, rows: Indices) -> "Iterate":
        """Return it with the values at ``rows`` in extended precision, for the RBF kernel."""
        values, noise = self.values.copy(), np.full(len(self.gram), self.noise + self.drift)
        of_rows = self.program.per_row(self.coefficients)
        values[rows], noise[rows] = self.gram.times_extended(of_rows, rows)
        # The last step, to float64, rounds too.
        noise[rows] += np.spacing(np.abs(values[rows]))
        return replace(self, values=values, noise=noise)

    @cached_property
    def bends(self) -> Floats:
        """The intercept at which each hinge bends."""
        return self.program.bends(self.values)

    @cached_property
    def uncertainty(self) -> Floats:
        """The rounding error of each bend."""
        own: Floats = ROUNDING * (np.abs(self.program.targets) + np.abs(self.bends))
        return (self.noise * self.gram.lengths)[self.program.rows] + own

    def solution(self) -> HingeSolution:
        """Return this point, with bounds from the duality gap on how far the exact optimum is."""
        program, lengths = self.program, self.gram.lengths
        longest, most_uncertainty = float(lengths.max()), float(self.uncertainty.max())
        # Each bend is rounded away from its hinge's loss, since a huge price magnifies a last bit.
        padded = np.nextafter(self.bends + program.signs * self.uncertainty, program.signs * np.inf)
        intercept = program.intercept(padded)
        residuals = self.bends - intercept
        imbalance = abs(program.imbalance(self.coefficients))
        gap = (
            program.gap(self.coefficients, residuals, self.uncertainty)
            + 2 * imbalance * most_uncertainty
        )
        # The primal and the dual each lose ½|w − w*|², so |w − w*|² is at most their gap.
        distance = math.sqrt(gap) + imbalance * longest + 2 * self.drift
        if not math.isfinite(distance):
            raise SolverError("The program overflows. Scale the features and targets, or lower C.")

        # Each exact bend is within reach of ours, and the intercept rises with every bend.
        reach = distance * lengths[program.rows] + self.uncertainty
        shift = float(reach.max() + np.abs(padded - self.bends).max())
        if lengths.min() < longest:
            ends = (program.intercept(self.bends + side * reach) for side in (-1, 1))
            shift = max(abs(end - intercept) for end in ends)
        touched = program.rows[~(program.signs * residuals < -(reach + shift))]
        violated = program.rows[program.signs * residuals > reach + shift]
        # At the optimum that sum is the objective plus ½|w|², and both are within reach of ours.
        sizes = np.abs(self.coefficients)
        length = math.sqrt(
            abs(self.coefficients @ self.values[program.rows]) + sizes @ self.uncertainty
        )
        gain = (
            2 * distance * (distance + length)
            + sizes @ self.uncertainty
            + imbalance * abs(intercept)
        )
        of_rows = program.per_row(self.coefficients)
        return HingeSolution(of_rows, intercept, touched, distance, shift, violated, float(gain))


def polish(
    program: HingeProgram,
    gram: Gram,
    start: Floats,
    counted: NDArray[np.bool_] | None = None,
    *,
    margin_only: bool = False,
) -> HingeSolution:
    """Return the solution of ``program`` in float64, by an active-set method from ``start``.

    A close start is kept if it touches only rows that are marked as ``counted`` anyway. With
    ``margin_only``, the solver's error widens no tube or ball, and only adds to the counted rows.
    """
    point = Iterate.at(program, gram, start.clip(program.low, program.high))
    if counted is not None:
        rough = point.solution()
        if rough.slack(gram.lengths.max()) < _CLOSE and counted[rough.touched].all():
            return rough
    entries = fresh_at = 0
    for number in range(_BASE_ROUNDS + len(gram) // _ROWS_PER_ROUND):
        moving = _working_set(point)
        if len(moving) == 0 and number - fresh_at >= _ROUNDS_PER_REFRESH:
            point, fresh_at = Iterate.at(program, gram, point.coefficients), number
            moving = _working_set(point)
        if len(moving) == 0:
            return _tightest_solution(point, margin_only)
        if (entries := entries + len(moving) ** 2) > _MOST_ENTRIES:
            break
        point = point.moved(_step(point, point.bends, moving, damped=number >= _UNDAMPED_ROUNDS))
    return point.solution()


def _tightest_solution(point: Iterate, margin_only: bool) -> HingeSolution:
    """Return the solution with the least duality gap among this point and small perturbations.

    A hinge that a rounding error may violate adds its price to the gap. One that is safely met adds
    only its coefficient. So where prices are far higher, a step aims a little past each bend.
    """
    program, gram, solution = point.program, point.gram, point.solution()
    (free,) = ((program.low < point.coefficients) & (point.coefficients < program.high)).nonzero()
    # The share of the counted rows that carry no weight, and that a smaller slack might spare.
    surplus = np.sum(solution.coefficients[solution.touched] == 0) / max(len(solution.touched), 1)
    if margin_only and surplus < _NO_SURPLUS and solution.slack(gram.lengths.max()) < _CLOSE:
        return solution
    prices, uncertainty = (program.high - program.low)[free], point.uncertainty[free]
    pays = prices @ uncertainty > _WORTH_A_STEP * np.abs(point.coefficients[free]) @ uncertainty
    others = []
    if pays and len(free) <= _MOST_FREE:
        aims = point.bends + 2 * program.signs * point.uncertainty
        others.append(point.moved(_step(point, aims, free, damped=False)).solution())
    is_dense_rbf = gram.kernel.kind == "rbf" and isinstance(gram.points, np.ndarray)
    if is_dense_rbf and surplus > _LARGE_SURPLUS:
        others += _refinements(point, free, solution.intercept)
    return min([solution, *others], key=lambda each: each.distance)


def _refinements(point: Iterate, free: Indices, intercept: float) -> Iterator[HingeSolution]:
    """Yield steps of iterative refinement, with the residuals in extended precision.

    Where f is nearly flat, many rows lie within the slack of the margin. The slack is the root of
    the gap, and only the few hinges at their bends add rounding to that.
    """
    (near,) = (np.abs(point.bends - intercept) <= _WORTH_A_STEP * point.uncertainty).nonzero()
    rows = point.program.rows[np.union1d(near, free)]
    if len(free) and len(rows) <= _MOST_EXTENDED:
        point = point.extended(rows)
        for _ in range(_REFINEMENTS):
            point = point.moved(_step(point, point.bends, free, damped=False)).extended(rows)
            yield point.solution()


def _working_set(point: Iterate) -> Indices:
    """Return the hinges to solve for: the free ones, and the worst of those held at a wrong bound.

    There are none when the conditions of optimality hold to within rounding.
    """
    program, bends, uncertainty = point.program, point.bends, point.uncertainty
    rises = np.where(point.coefficients < program.high, bends - uncertainty, -np.inf)
    falls = np.where(point.coefficients > program.low, bends + uncertainty, np.inf)
    if rises.max() <= falls.min():
        return NO_INDICES
    is_free = np.isfinite(rises - falls)
    (free,) = is_free.nonzero()
    if len(free) == 0:
        return np.array([rises.argmax(), falls.argmin()])
    level = (rises[free].max() + falls[free].min()) / 2
    kkt_violation = np.maximum(rises - level, level - falls)
    (held,) = ((kkt_violation > 0) & ~is_free).nonzero()
    return np.concatenate(
        [_worst(free, kkt_violation, _MOST_FREE), _worst(held, kkt_violation, _MOST_RELEASED)]
    )


def _worst(hinges: Indices, kkt_violation: Floats, count: int) -> Indices:
    if len(hinges) <= count:
        return hinges
    return hinges[np.argpartition(kkt_violation[hinges], -count)[-count:]]


def _step(point: Iterate, bends: Floats, moving: Indices, *, damped: bool) -> Floats:
    """Return a Newton step that levels the ``bends`` of the ``moving`` hinges.

    A tiny ridge lets a flat direction run to a bound. Where that did not finish at once, damping
    in proportion to the residuals lets many coefficients move together.
    """
    program, coefficients = point.program, point.coefficients
    matrix, pull = point.gram.block(program.rows[moving]), bends[moving]
    pull -= pull.sum() / len(pull)
    low, high = (program.low - coefficients)[moving], (program.high - coefficients)[moving]
    ridge = _RIDGE * (matrix.trace() or 1.0)
    if damped:
        ridge += _DAMPING * np.abs(pull).max() / (high - low).max()
    matrix.flat[:: len(moving) + 1] += ridge
    step = np.zeros(len(coefficients))
    step[moving] = _descend(matrix, pull, low, high, program.imbalance(coefficients))
    return step


def _descend(matrix: Floats, pull: Floats, low: Floats, high: Floats, total: float) -> Floats:
    """Return a step s from 0 that lowers ½ sᵀ·matrix·s − pull·s, within bounds and with Σs = total.

    It heads for the minimum, pins each coordinate that meets its bound, and goes on with the rest.
    One factorisation serves throughout: each pin is a rank-one correction of the inverse.
    """
    size = len(pull)
    factor, failed = dpotrf(matrix.T, lower=True, overwrite_a=True, clean=False)
    step, goal = np.zeros(size), dpotrs(factor, pull, lower=True)[0]
    corrections = np.empty((0 if failed else min(size, _MOST_PINNED), size))
    unpinned = np.ones(size, bool)
    normal, level = np.ones(size), total
    for count in range(len(corrections)):
        known = corrections[:count]
        response = dpotrs(factor, normal, lower=True)[0] - (known @ normal) @ known
        if not (curvature := normal @ response) > 0:
            break
        corrections[count] = response / math.sqrt(curvature)
        goal += response * ((level - normal @ goal) / curvature)
        (outside,) = (unpinned & ((goal < low) | (goal > high))).nonzero()
        if len(outside) == 0:
            return np.where(unpinned, goal, step)
        walls = goal.clip(low, high)[outside]
        shares = (walls - step[outside]) / (goal - step)[outside]
        first = shares.argmin()
        step = np.where(unpinned, step + shares[first] * (goal - step), step).clip(low, high)
        pin, level = outside[first], walls[first]
        step[pin], unpinned[pin] = level, False
        normal = np.zeros(size)
        normal[pin] = 1.0
    return step
