"""A path of designs, from a convex approximation of the chance constraint with a falling margin."""

from collections.abc import Iterator
from functools import cached_property
from typing import Protocol

import numpy as np

from riskcert.scenario.at_risk.uncounted import Uncounted
from riskcert.scenario.at_risk.walk import can_blend
from riskcert.scenario.cvx.residuals import Array
from riskcert.scenario.search.design import Design
from riskcert.scenario.solvers.faults import Failure

# How far each design's margin lies from the estimate. One step divides the risk by about e.
_SAFE_STEPS: tuple[float, ...] = (6,)
_SAFE_STEPS_IN_DOUBT, _SAFE_STEPS_IN_THE_DARK = (60, 6), (10_000, 500, 60, 6)
_STEPS = (1.3, 0.3, -0.5, -1.5, -4, -12)
_LEAST_GAP = 0.2
_RETREATS = (0, 1, 3, 10, 100, 1e4)
_BISECTIONS, _ROUGH = 3, 1e-14
_LEAST_TAIL, _LEAST_STEP = 12, 0.02


class Approximation(Protocol):
    """A program whose designs get safer as the margin of each claim rises.

    Attributes:
        first_margins: A guess that needs no design.
        is_precise: Whether it is solved to the solver's finest accuracy, which takes longer.
    """

    first_margins: Array
    is_precise: bool

    def solve(self, margins: Array) -> Design: ...

    def needed_margins(self, design: Design) -> Array: ...


def first_design(approximation: Approximation) -> Design:
    """Return a design with about the right margins, or with lower ones if those cannot be met."""
    for retreat in _RETREATS:
        design = approximation.solve(approximation.first_margins - retreat)
        if design.failure is not Failure.INFEASIBLE:
            break
    return design


class MarginPath:
    """Designs from safe to bold, around the margins that a design ``near`` them suggests.

    Attributes:
        near: That design.
        centre: The margins at which the designs should just spend their budgets.
    """

    def __init__(self, uncounted: Uncounted, approximation: Approximation, near: Design) -> None:
        self._uncounted, self._approximation = uncounted, approximation
        self.near = near
        self._designs: dict[float, Design] = {}
        self.centre, self._step = _estimate(uncounted, approximation.needed_margins(near))

    @cached_property
    def start(self) -> list[Design]:
        """Designs so safe that the test should begin well, whatever the estimates are worth."""
        uncounted = self._uncounted
        count, steps = len(uncounted), _SAFE_STEPS
        if count < 2 * _LEAST_TAIL:
            steps = _SAFE_STEPS_IN_THE_DARK
        elif count * uncounted.aims.min() < 8 or count < 5 * uncounted.program.dimension:
            steps = _SAFE_STEPS_IN_DOUBT
        designs = [design for design in map(self._at, steps) if design.point is not None]
        if len(designs) == len(steps):
            return designs
        # The safest margin cannot be met, so bisection looks for the largest that can.
        feasible = next((step for step in (*steps, *_STEPS) if self._at(step).point), None)
        if feasible is None:
            return []
        infeasible = min(step for step in self._designs if step > feasible)
        for _ in range(1 if designs else _BISECTIONS):
            if self._at(middle := (feasible + infeasible) / 2).point is None:
                infeasible = middle
            else:
                feasible = middle
        return [self._at(feasible), *designs]

    def rest(self) -> Iterator[Design]:
        """Yield the designs that follow the `start`, each when it is asked for."""
        last = None
        for step in _STEPS:
            if self._at(step).point is not None:
                yield from () if last is None else self._between(last, step)
                yield self._at(last := step)

    def _between(self, safe: float, bold: float) -> Iterator[Design]:
        """Yield more designs where the integer variables change, since no blend fills that gap."""
        if safe - bold < _LEAST_GAP * max(1, -safe) or can_blend(
            self._uncounted.program, self._at(safe), self._at(bold)
        ):
            return
        if self._at(middle := (safe + bold) / 2).point is not None:
            yield from self._between(safe, middle)
            yield self._at(middle)
            yield from self._between(middle, bold)

    def _at(self, step: float) -> Design:
        if step not in self._designs:
            self._designs[step] = self._solved(self.centre + step * self._step)
        return self._designs[step]

    def _solved(self, margins: Array) -> Design:
        if (design := self._approximation.solve(margins)).point is None:
            return design
        design = self._uncounted.with_tolerances(design)
        is_rough = np.any(design.tolerances.error > _ROUGH * design.tolerances.size)
        if is_rough and not self._approximation.is_precise:
            # Some constraint leaves no room for a margin, so only accuracy can meet it.
            self._approximation.is_precise = True
            return precise if (precise := self._solved(margins)).point is not None else design
        return design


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
