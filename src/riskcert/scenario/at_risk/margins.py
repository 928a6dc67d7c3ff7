"""A path of designs, from a convex approximation of the chance constraint with a falling margin."""

from collections.abc import Iterator
from functools import cached_property
from operator import itemgetter
from typing import Protocol

import numpy as np

from riskcert.scenario.at_risk.master import RELAXED, Integers, Master
from riskcert.scenario.at_risk.uncounted import Uncounted
from riskcert.scenario.cvx.residuals import Array
from riskcert.scenario.cvx.structure import is_whole
from riskcert.scenario.search.design import Design
from riskcert.scenario.search.program import Program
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
_STEPS: tuple[float, ...] = (1.3, 0.3, -0.5, -1.5, -4, -12)
# Designs that cannot be blended are filled in until they are this many steps apart.
_LEAST_GAP = 0.2
# That is done only if their costs differ by this share.
_WORTH_FILLING = 4e-3
# A difference of this many times that share is a leap.
_LEAP = 8
# With more integers than this, a search costs more, and the share grows in proportion.
_FEW_INTEGERS = 40
# No blend reaches from the start to other integers, so a path with integers has these steps too.
_STEPS_BEFORE = (3.5, 2.2)
# Where searches are quick, designs are sorted by risk, until one spends this many allowances.
_MOST_SORTED_SPENDING = 1.6
# Costs that differ by less than this share are the same, up to a solver's error.
_SAME_COST = 1e-7
# The step at which integers are searched for first.
_ANCHOR_STEP = _STEPS[1]
# The relative gap of such a search. The start has only to be safe, so any point will nearly do.
_GAP = 2e-3
_GAP_BEFORE = 0.01
_GAP_AT_START = 0.2
# By how much the first margins are lowered in turn, until the program is feasible.
_RETREATS = (0, 1, 3, 10, 100, 1e4)
# The solves that are spent on finding the largest feasible margin.
_BISECTIONS = 3
# A design that misses a constraint by more than this share of its terms is solved more precisely.
_ROUGH_ERROR = 1e-14
# The fewest scenarios to which an exponential tail is fitted.
_LEAST_TAIL = 12
# With several claims, each margin is averaged over the ranks within this factor of its target.
_WINDOW = 2.5
# The least size of a step, so that the path still moves where the tail is flat.
_LEAST_STEP = 0.02


class Approximation(Protocol):
    """A program whose designs get safer as the margin of each claim rises.

    Attributes:
        first_margins: A guess that needs no design.
        master: What solves it.
    """

    first_margins: Array
    master: Master

    def solve(self, margins: Array, integers: Integers = RELAXED) -> Design:
        """Return the best design with one of these ``margins`` for each claim."""

    def needed_margins(self, design: Design) -> Array:
        """Return, for each uncounted row and claim, the margin at which it would be met."""

    def is_met(self, design: Design, margins: Array) -> bool:
        """Return whether ``design`` has these ``margins``, or very nearly."""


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
        integers: What its solves do with integer variables, if the program has any.
    """

    def __init__(
        self,
        uncounted: Uncounted,
        approximation: Approximation,
        near: Design,
        integers: Integers = RELAXED,
    ) -> None:
        self._uncounted, self._approximation = uncounted, approximation
        self.near, self.integers = near, integers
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
        yield from (design for design in map(self._design_at, _STEPS) if design.point is not None)

    def _design_at(self, step: float) -> Design:
        if step not in self._designs:
            self._designs[step] = self._solve(step, self._choose_integers(step))
        return self._designs[step]

    def _choose_integers(self, step: float) -> Integers:
        return self.integers

    def _solve(self, step: float, integers: Integers) -> Design:
        design = self._approximation.solve(self.centre + step * self._step, integers)
        if design.point is None:
            return design
        design, master = self._uncounted.with_tolerances(design), self._approximation.master
        is_rough = np.any(design.tolerances.error > _ROUGH_ERROR * design.tolerances.size)
        if is_rough and not master.is_precise:
            # Some constraint leaves no room for a margin, so only accuracy can meet it.
            master.is_precise = True
            precise = self._solve(step, Integers(like=design))
            return design if precise.point is None else precise
        return design


class IntegerPath(MarginPath):
    """The same with few searches for integers, between which only the other variables move."""

    @property
    def anchor(self) -> Design:
        """The design nearest to where the test should stop."""
        return self._design_at(_ANCHOR_STEP)

    @property
    def cautious(self) -> Design:
        """A design a step safer than that, with the same integers if they allow it."""
        return self._borrow_or_search(_STEPS[0])

    def rest(self) -> Iterator[Design]:
        # Found first, so that it is the same wherever the test stops. Another path may use it.
        is_reachable = self.cautious.point is not None
        before = _STEPS_BEFORE if self._integer_count <= _FEW_INTEGERS else _STEPS_BEFORE[-1:]
        designs = self._search_at((*before * is_reachable, *_STEPS))
        program, estimate = self._uncounted.program, self._uncounted.estimate_spending
        is_quick = self._integer_count <= _FEW_INTEGERS and not program.template.has_recourse
        if is_quick and is_all_whole(program):
            # A bolder margin may give a safer design by chance, which the test should meet first.
            near = {}
            for design in designs:
                near[design.cost] = estimate(design), design
                if near[design.cost][0] > _MOST_SORTED_SPENDING:
                    break
            yield from (design for _, design in sorted(near.values(), key=itemgetter(0)))
        yield from designs

    def _search_at(self, steps: tuple[float, ...]) -> Iterator[Design]:
        last: tuple[float, Design] | None = None
        for step in steps:
            # The last integers go on as far as this step, since blends can fill that stretch.
            reached = None if last is None else last[1]
            if reached and (kept := self._solve(step, Integers(like=reached))).point is not None:
                yield from [kept] if _differ(reached, kept, _SAME_COST) else []
                reached = kept
            if (design := self._borrow_or_search(step)).point is None:
                continue
            if last and reached and _differ(reached, design, self._worth_filling):
                yield from self._between(last, (step, design))
            if reached is None or _differ(reached, design, _SAME_COST):
                yield design
            last = step, design

    def _borrow_or_search(self, step: float) -> Design:
        """Return a design with the `anchor`'s integers, where those can meet a safer step."""
        if step > _ANCHOR_STEP and step not in self._designs and self.anchor.point is not None:
            design = self._solve(step, Integers(like=self.anchor))
            if design.point is not None:
                self._designs[step] = design
        return self._design_at(step)

    @property
    def _integer_count(self) -> int:
        return sum(each.size for each in self._uncounted.program.variables if is_whole(each))

    @property
    def _worth_filling(self) -> float:
        return _WORTH_FILLING * max(1, self._integer_count / _FEW_INTEGERS)

    def _between(self, safe: tuple[float, Design], bold: tuple[float, Design]) -> Iterator[Design]:
        """Yield more designs where the integer variables change, since no blend fills that gap."""
        middle = (safe[0] + bold[0]) / 2
        # Far from where the test should stop, designs lie further apart, unless costs leap.
        leaps = _differ(safe[1], bold[1], _LEAP * self._worth_filling)
        least = _LEAST_GAP * (1 if leaps else max(1, 3 * middle, -2 * middle))
        if safe[0] - bold[0] < least or not _differ(safe[1], bold[1], self._worth_filling):
            return
        if (design := self._design_at(middle)).point is not None:
            yield from self._between(safe, (middle, design))
            if _differ(safe[1], design, _SAME_COST):
                yield design
            yield from self._between((middle, design), bold)

    def _choose_integers(self, step: float) -> Integers:
        """Return a search that starts from the nearest safer design, which meets this step too."""
        safer = [at for at, design in self._designs.items() if at > step and design.point]
        like = self._designs[min(safer)] if safer else None
        gap = _GAP if step <= _STEPS[0] else _GAP_BEFORE
        return Integers(gap if step <= _STEPS_BEFORE[0] else _GAP_AT_START, like)


def is_all_whole(program: Program) -> bool:
    """Return whether fixing the integers leaves the scenarios' constraints nothing to move."""
    return all(map(is_whole, program.template.variables))


def _differ(first: Design, second: Design, share: float) -> bool:
    return bool(abs(first.cost - second.cost) > share * abs(first.cost))


def _fit_tails(uncounted: Uncounted, needed: Array) -> tuple[Array, Array]:
    """Return each claim's margin at its target, and the size of its step.

    Both come from an exponential tail that is fitted to the ``needed`` margins.
    """
    ranked = -np.sort(-uncounted.by_sample(np.where(np.isfinite(needed), needed, 0)), axis=0)
    centre, step = np.empty((2, len(uncounted.aims)))
    for claim, allowed in enumerate(uncounted.aims * len(ranked)):
        if len(uncounted.aims) > 1 and _FEW_VIOLATIONS <= allowed <= len(ranked) / (2 * _WINDOW):
            centre[claim], step[claim] = _average_over_ranks(ranked[:, claim], allowed)
            continue
        tail = int(max(1, min(max(_LEAST_TAIL, 1.5 * allowed), len(ranked) / 2)))
        threshold = ranked[tail, claim]
        excess = ranked[:tail, claim] - threshold
        scale = np.median(excess) / np.log(2) or excess.mean() or 1.0
        step[claim] = max(scale, _LEAST_STEP)
        centre[claim] = threshold + step[claim] * np.log(tail / allowed)
    return centre, step


def _average_over_ranks(ranked: Array, allowed: float) -> tuple[float, float]:
    """Return a margin and a step that vary less between claims than a single rank's would.

    A path stops at the first claim that has spent its budget, so any scatter makes it costlier.
    """
    ranks = np.arange(int(allowed / _WINDOW), int(allowed * _WINDOW)) + 1
    step = max(float(np.mean(ranked[: ranks[-1]] - ranked[ranks[-1]])), _LEAST_STEP)
    at_target = ranked[ranks - 1] + step * np.log(ranks / allowed)
    return float(np.average(at_target, weights=1 / ranks)), step
