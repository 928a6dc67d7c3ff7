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
from riskcert.samples.numbered import Pool
from riskcert.scenario.at_risk.claims import RiskTarget
from riskcert.scenario.cvx.residuals import Point
from riskcert.scenario.cvx.structure import is_whole
from riskcert.scenario.search.design import Design
from riskcert.scenario.search.program import Program

# Between two designs, the path holds 2**_HALVINGS − 1 evenly spaced blends of them.
_HALVINGS = 10


@dataclass(frozen=True)
class Trial:
    """A design, with the counted samples that violate it: at all, and under each claim."""

    design: Design
    violators: Indices
    by_claim: list[Indices]


class Walk:
    """Tests designs in a fixed sequence on the counted samples, until one is over its budget.

    Attributes:
        solved: The trials of the latest path's own designs, without the blends between them.
    """

    def __init__(
        self, program: Program, counted: Samples, claims: list[RiskTarget], budgets: list[int]
    ) -> None:
        self._program, self._counted, self._claims = program, counted, claims
        self._budgets = budgets
        self.solved: list[Trial] = []
        self._known: dict[Point, Trial] = {}

    def along(self, path: Iterable[Design]) -> Trial | None:
        """Return the last design before the first that is over a budget."""
        self.solved = []
        return last_to_pass(
            self._trials(path), lambda trial: list(map(len, trial.by_claim)), self._budgets
        )

    def _trials(self, path: Iterable[Design]) -> Iterator[Trial]:
        stated = self._program.tolerance
        for design in path:
            if design.point not in self._known:  # Paths may share designs.
                judged = design if stated is None else design.within(stated)
                self._known[design.point] = self._trial(judged, self._counted)
            self.solved.append(trial := self._known[design.point])
            if len(self.solved) > 1 and can_blend(self._program, self.solved[-2].design, design):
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
        middle = self._trial(self._blend_halfway(safe.design, bold.design), suspects)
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

    def _blend_halfway(self, first: Design, second: Design) -> Design:
        """Return the mean of two designs, with the wider of their tolerances."""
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


def can_blend(program: Program, first: Design, second: Design) -> bool:
    """Return whether two designs agree in all that is discrete, so that blends are designs too."""
    if program.template.has_integer_recourse:
        return False  # A scenario that two designs meet may not be met between them.
    sets = (constraint for constraint in program.hard if isinstance(constraint, cp.FiniteSet))
    discrete = [
        *(constraint.args[0] for constraint in sets),
        *(v for v in program.variables if is_whole(v)),
    ]
    return all(
        np.allclose(first.point.value(each), second.point.value(each), rtol=1e-12, atol=1e-12)
        for each in discrete
    )
