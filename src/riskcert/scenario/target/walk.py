"""Testing a path of designs on the counted scenarios, from safe to bold (Learn then Test)."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields, replace
from functools import partial

import cvxpy as cp
import numpy as np

from riskcert.compression import scan
from riskcert.compression.targets import last_to_pass
from riskcert.samples import Samples
from riskcert.samples.batches import Indices
from riskcert.samples.pool import Pool
from riskcert.scenario.cvx.residuals import Point
from riskcert.scenario.search.design import Design
from riskcert.scenario.search.learner import ProgramLearner
from riskcert.scenario.target.claims import Claim

# Between two designs, the path holds 2**_HALVINGS − 1 evenly spaced blends of them.
_HALVINGS = 10


@dataclass(frozen=True)
class Trial:
    """A design, with the counted samples that violate it: at all, and under each claim."""

    design: Design
    violators: Indices
    by_claim: list[Indices]


class Walk:
    """One test in fixed sequence.

    Attributes:
        solved: The trials so far, without those of blends.
    """

    def __init__(
        self, program: ProgramLearner, counted: Samples, claims: list[Claim], budgets: list[int]
    ) -> None:
        self._program, self._counted, self._claims = program, counted, claims
        self._budgets, self._discrete = budgets, discrete_variables(program)
        self.solved: list[Trial] = []

    def along(self, path: Iterable[Design]) -> Trial | None:
        """Return the last design before the first that is over a budget."""
        return last_to_pass(
            self._trials(path), lambda trial: list(map(len, trial.by_claim)), self._budgets
        )

    def _trials(self, path: Iterable[Design]) -> Iterator[Trial]:
        stated = self._program.tolerance
        for design in path:
            trial = self._trial(design if stated is None else design.within(stated), self._counted)
            self.solved.append(trial)
            if len(self.solved) > 1 and self._can_blend(self.solved[-2].design, design):
                yield from self._between(self.solved[-2], trial, _HALVINGS)
            yield trial

    def _between(self, safe: Trial, bold: Trial, halvings: int) -> Iterator[Trial]:
        """Yield the blends in order, except those that pass for certain.

        The constraints are convex, so a scenario that two designs meet is met by their blends.
        This is no bisection: violators need not be nested, and no blend that fails is skipped.
        """
        either = map(np.union1d, safe.by_claim, bold.by_claim)
        if halvings == 0 or np.all(np.less_equal(list(map(len, either)), self._budgets)):
            return
        suspects = Pool(self._counted, np.union1d(safe.violators, bold.violators))
        middle = self._trial(self._midway(safe.design, bold.design), suspects)
        yield from self._between(safe, middle, halvings - 1)
        yield middle
        yield from self._between(middle, bold, halvings - 1)

    def _trial(self, design: Design, suspects: Samples) -> Trial:
        violators = scan(suspects, self._program.score, design).ids
        if len(self._claims) == 1 or len(violators) == 0:
            return Trial(design, violators, [violators] * len(self._claims))
        pool, scores = Pool(suspects, violators), (claim.score for claim in self._claims)
        by_claim = [scan(pool, partial(score, self._program), design).ids for score in scores]
        return Trial(design, violators, by_claim)

    def _can_blend(self, first: Design, second: Design) -> bool:
        return all(
            np.array_equal(first.point.value(variable), second.point.value(variable))
            for variable in self._discrete
        )

    def _midway(self, first: Design, second: Design) -> Design:
        values = {
            key: np.asarray((value + second.point.variables[key]) / 2)
            for key, value in first.point.variables.items()
        }
        point = Point(values, first.point.parameters)
        with np.errstate(all="ignore"):
            cost = float(np.asarray(point.value(self._program.objective.expr)).item())
        wider = {
            each.name: np.maximum(*(getattr(end.tolerances, each.name) for end in (first, second)))
            for each in fields(first.tolerances)
        }
        return Design(point, replace(first.tolerances, **wider), cost=cost, objective=cost)


def discrete_variables(program: ProgramLearner) -> list[cp.Variable]:
    """Return the variables in which two designs must agree for their blends to be designs too."""
    in_sets = {
        variable.id
        for constraint in program.hard
        if isinstance(constraint, cp.FiniteSet)
        for variable in constraint.variables()
    }
    return [
        each
        for each in program.variables
        if each.id in in_sets or each.attributes["integer"] or each.attributes["boolean"]
    ]
