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

# These rules of thumb only place the designs on a path. Its test is valid for any of them.
# A design's margin is given in steps from the estimate. One step divides the risk by about e.
# The path starts here, at about 1/400 of the target.
_START_STEPS: tuple[float, ...] = (6,)
# With few samples the estimate may be far out, so the start is safer.
_START_STEPS_FEW_SAMPLES = (60, 6)
# With too few to fit a tail, even the size of a step is a guess.
_START_STEPS_NO_TAIL_ESTIMATE = (10_000, 500, 60, 6)
# The samples are few if the target allows fewer violations among them than this,
_FEW_VIOLATIONS = 8
# or if there are fewer than this for each variable.
_FEW_SAMPLES_PER_VARIABLE = 5
# The rest of the path: close together near the estimate, where the test should stop.
_STEPS = (1.3, 0.3, -0.5, -1.5, -4, -12)
# Designs that cannot be blended are filled in until they are this many steps apart.
_LEAST_GAP = 0.2
# By how much the first margins are lowered in turn, until the program is feasible.
_RETREATS = (0, 1, 3, 10, 100, 1e4)
# The solves that are spent on finding the largest feasible margin.
_BISECTIONS = 3
# A design that misses a constraint by more than this share of its terms is solved more precisely.
_ROUGH_ERROR = 1e-14
# The fewest scenarios to which an exponential tail is fitted.
_LEAST_TAIL = 12
# The least size of a step, so that the path still moves where the tail is flat.
_LEAST_STEP = 0.02


class Approximation(Protocol):
    """A program whose designs get safer as the margin of each claim rises.

    Attributes:
        first_margins: A guess that needs no design.
        is_precise: Whether it is solved to the solver's finest accuracy, which takes longer.
    """

    first_margins: Array
    is_precise: bool

    def solve(self, margins: Array) -> Design:
        """Return the best design with one of these ``margins`` for each claim."""

    def needed_margins(self, design: Design) -> Array:
        """Return, for each uncounted row and claim, the margin at which it would be met."""


def find_first_design(approximation: Approximation) -> Design:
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
        self.centre, self._step = _fit_tails(uncounted, approximation.needed_margins(near))

    @cached_property
    def start(self) -> list[Design]:
        """The first designs: so safe that they should pass even if the estimate is poor."""
        uncounted = self._uncounted
        count, steps = len(uncounted), _START_STEPS
        if count < 2 * _LEAST_TAIL:
            steps = _START_STEPS_NO_TAIL_ESTIMATE
        elif (
            count * uncounted.aims.min() < _FEW_VIOLATIONS
            or count < _FEW_SAMPLES_PER_VARIABLE * uncounted.program.dimension
        ):
            steps = _START_STEPS_FEW_SAMPLES
        designs = [design for design in map(self._design_at, steps) if design.point is not None]
        if len(designs) == len(steps):
            return designs
        # The safest margin cannot be met, so bisection looks for the largest that can.
        feasible = next((step for step in (*steps, *_STEPS) if self._design_at(step).point), None)
        if feasible is None:
            return []
        infeasible = min(step for step in self._designs if step > feasible)
        for _ in range(1 if designs else _BISECTIONS):
            if self._design_at(middle := (feasible + infeasible) / 2).point is None:
                infeasible = middle
            else:
                feasible = middle
        return [self._design_at(feasible), *designs]

    def rest(self) -> Iterator[Design]:
        """Yield the designs that follow the `start`, each when it is asked for."""
        last = None
        for step in _STEPS:
            if self._design_at(step).point is not None:
                yield from () if last is None else self._between(last, step)
                yield self._design_at(last := step)

    def _between(self, safe: float, bold: float) -> Iterator[Design]:
        """Yield more designs where the integer variables change, since no blend fills that gap."""
        if safe - bold < _LEAST_GAP * max(1, -safe) or can_blend(
            self._uncounted.program, self._design_at(safe), self._design_at(bold)
        ):
            return
        if self._design_at(middle := (safe + bold) / 2).point is not None:
            yield from self._between(safe, middle)
            yield self._design_at(middle)
            yield from self._between(middle, bold)

    def _design_at(self, step: float) -> Design:
        if step not in self._designs:
            self._designs[step] = self._solve(self.centre + step * self._step)
        return self._designs[step]

    def _solve(self, margins: Array) -> Design:
        if (design := self._approximation.solve(margins)).point is None:
            return design
        design = self._uncounted.with_tolerances(design)
        is_rough = np.any(design.tolerances.error > _ROUGH_ERROR * design.tolerances.size)
        if is_rough and not self._approximation.is_precise:
            # Some constraint leaves no room for a margin, so only accuracy can meet it.
            self._approximation.is_precise = True
            return precise if (precise := self._solve(margins)).point is not None else design
        return design


def _fit_tails(uncounted: Uncounted, needed: Array) -> tuple[Array, Array]:
    """Return each claim's margin at its target, and the size of its step.

    Both come from an exponential tail that is fitted to the ``needed`` margins.
    """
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
