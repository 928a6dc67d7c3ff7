"""A path of designs, from a convex approximation of the chance constraint with a falling margin."""

from collections.abc import Iterator
from typing import Protocol

import numpy as np

from riskcert.scenario.cvx.residuals import Array
from riskcert.scenario.search.design import Design
from riskcert.scenario.solvers.faults import Failure
from riskcert.scenario.target.uncounted import Uncounted

# How far each design's margin lies from the estimate. One step divides the risk by about e.
_STEPS = (6, 1.5, 0.4, -0.4, -1.5, -4, -12)
_STEPS_WITHOUT_BLENDS = (6, 3, 2, 1.5, *np.arange(1.2, -1.3, -0.2), -1.6, -2, -3, -4, -12)
_STEPS_IN_DOUBT = (60, 15)
_RETREATS = (0, 1, 3, 10, 100, 1e4)
_BISECTIONS = 3
_LEAST_TAIL, _LEAST_STEP = 12, 0.02
_FLAT = 1e-7


class Approximation(Protocol):
    """A program whose designs get safer as the margin of each claim rises."""

    first_margins: Array

    def solve(self, margins: Array) -> Design: ...

    def needed_margins(self, design: Design) -> Array: ...


def varying(spread: Array, centre: Array) -> Array:
    """Return a mask of the residuals that differ among scenarios by more than a solver's error."""
    return np.asarray((spread > _FLAT**2 * np.abs(centre)) & (spread > _FLAT * np.median(spread)))


def first_design(approximation: Approximation) -> Design:
    """Return a design with about the right margins, or with lower ones if those cannot be met."""
    for retreat in _RETREATS:
        design = approximation.solve(approximation.first_margins - retreat)
        if design.failure is not Failure.INFEASIBLE:
            break
    return design


def margin_path(
    uncounted: Uncounted, approximation: Approximation, near: Design, blends: bool
) -> Iterator[Design]:
    """Yield designs from safe to bold, around the margins that a design ``near`` them suggests."""
    if near.point is None:
        return
    centre, step = _estimate(uncounted, approximation.needed_margins(near))
    if (better := approximation.solve(centre)).point is not None:
        centre, step = _estimate(uncounted, approximation.needed_margins(better))
    in_doubt = len(uncounted) * uncounted.aims.min() < 8 or (
        len(uncounted) < 5 * uncounted.program.dimension
    )
    steps = (*(_STEPS_IN_DOUBT if in_doubt else ()), *(_STEPS if blends else _STEPS_WITHOUT_BLENDS))
    too_safe, started = None, False
    for steps_up in steps:
        design = approximation.solve(centre + steps_up * step)
        if design.point is None:
            too_safe = steps_up
            continue
        if too_safe is not None and not started and steps_up < _STEPS[0]:
            yield from map(
                uncounted.with_tolerances,
                _towards_infeasible(approximation, centre, step, steps_up, too_safe),
            )
        started = True
        yield uncounted.with_tolerances(design)


def _towards_infeasible(
    approximation: Approximation, centre: Array, step: Array, feasible: float, infeasible: float
) -> list[Design]:
    """Return the safest design that bisection finds, if it finds any."""
    found = []
    for _ in range(_BISECTIONS):
        middle = (feasible + infeasible) / 2
        if (design := approximation.solve(centre + middle * step)).point is None:
            infeasible = middle
        else:
            feasible, found = middle, [design]
    return found


def _estimate(uncounted: Uncounted, needed: Array) -> tuple[Array, Array]:
    """Fit an exponential tail to each claim. Return the margin at its aim, and the scale."""
    ranked = -np.sort(-uncounted.by_sample(np.where(np.isfinite(needed), needed, 0)), axis=0)
    centre, step = np.empty((2, len(uncounted.aims)))
    for claim, allowed in enumerate(uncounted.aims * len(ranked)):
        tail = int(max(1, min(max(_LEAST_TAIL, 1.5 * allowed), len(ranked) / 2)))
        threshold = ranked[tail, claim]
        excess = ranked[:tail, claim] - threshold
        scale = np.median(excess) / np.log(2) or excess.mean() or 1.0
        step[claim] = max(scale, _LEAST_STEP)
        centre[claim] = threshold + step[claim] * np.log(tail / allowed)
    return centre, step
