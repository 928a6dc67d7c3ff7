"""Testing a path of designs on the counted scenarios, from safe to bold (Learn then Test)."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from itertools import takewhile
from operator import attrgetter

import cvxpy as cp
import numpy as np

from riskcert.compression import scan
from riskcert.compression.shares import RowsOf
from riskcert.compression.targets import Target
from riskcert.samples import Samples
from riskcert.samples.batches import Batch, Indices
from riskcert.samples.numbered import Pool
from riskcert.scenario.at_risk.claims import RiskTarget, sum_of
from riskcert.scenario.cvx.residuals import Array, Point
from riskcert.scenario.cvx.structure import is_whole
from riskcert.scenario.results import failing_rows
from riskcert.scenario.search.design import Design
from riskcert.scenario.search.margins import measure_clearance
from riskcert.scenario.search.picks import Score
from riskcert.scenario.search.program import Program
from riskcert.scenario.search.scoring import parts

# Between two designs, the path holds 2**_HALVINGS − 1 evenly spaced blends of them.
_HALVINGS = 10
# Bets can do worse on smaller shares, so with them no blend is skipped, and there are fewer.
_HALVINGS_FOR_BETS = 4


@dataclass(frozen=True)
class Trial:
    """A design, with the counted samples that violate it: at all, and under each claim.

    Attributes:
        rate: The share of the counted samples that violate it; per row, the groups' mean share.
        rates: The same for each claim.
        passes: Whether it passes the test of every claim.
    """

    design: Design
    violators: Indices
    by_claim: list[Indices]
    rate: float
    rates: list[float]
    passes: bool


class Walk:
    """Tests designs in a fixed sequence on the counted samples, until one is over its budget.

    Attributes:
        solved: The trials of the latest path's own designs, without the blends between them.
        met_undefined: Whether some scenario's residual was not a number.
    """

    def __init__(
        self,
        program: Program,
        counted: Samples,
        claims: list[RiskTarget],
        beta: float,
        shares: int,
        budgets: list[int],
    ) -> None:
        self._program, self._counted, self._claims = program, counted, claims
        self._beta, self._shares, self._budgets = beta, shares, budgets
        self.solved: list[Trial] = []
        self.met_undefined = False
        self._known: dict[Point, Trial] = {}

    def along(
        self, path: Iterable[Design], looks_safe: Callable[[Design], bool] | None = None
    ) -> Iterator[Trial]:
        """Yield the designs that pass, up to the first that does not. Each of them has the claim.

        The caller may stop at any time. A design that ``looks_safe`` waits for the next, so that
        one pass over the counted samples tests them both.
        """
        self.solved = []
        return takewhile(attrgetter("passes"), self._trials(path, looks_safe))

    def measure(self, design: Design) -> Trial:
        """Return the trial of a design that is on no path. It earns no claim, even if it passes."""
        stated = self._program.tolerance
        return self._trial(design if stated is None else design.within(stated), self._counted)

    def _trials(
        self, path: Iterable[Design], looks_safe: Callable[[Design], bool] | None
    ) -> Iterator[Trial]:
        stated = self._program.tolerance
        for designs in _gather(path, looks_safe):
            designs = [each if stated is None else each.within(stated) for each in designs]
            new = [design for design in designs if design.point not in self._known]
            suspects = self._counted
            if len(new) > 1:
                judged = [self._as_judged(design) for design in new]
                suspects = Pool(
                    suspects, scan(suspects, partial(_worst, self._program), judged).ids
                )
            for design in designs:
                if design.point not in self._known:  # Paths may share designs.
                    self._known[design.point] = self._trial(design, suspects)
                self.solved.append(trial := self._known[design.point])
                if len(self.solved) > 1 and can_blend(
                    self._program, self.solved[-2].design, design
                ):
                    halvings = _HALVINGS_FOR_BETS if self._counted.have_shares else _HALVINGS
                    yield from self._between(self.solved[-2], trial, halvings, self._counted)
                yield trial

    def _as_judged(self, design: Design) -> Design:
        """Return ``design`` with the limit that the last word will hold its residuals to."""
        if np.any(design.tolerances.tolerance):
            return design
        return design.within(-measure_clearance(self._program.template, design))

    def _between(self, safe: Trial, bold: Trial, halvings: int, held: Samples) -> Iterator[Trial]:
        """Yield the blends in order, except those that pass for certain.

        The constraints are convex, so a scenario that two designs meet is met by their blends.
        This is no bisection: violators need not be nested, and no blend that fails is skipped.
        """
        either = map(np.union1d, safe.by_claim, bold.by_claim)
        if halvings == 0 or (not self._counted.have_shares and self._is_within_budgets(either)):
            return
        suspects = Pool(held, np.union1d(safe.violators, bold.violators))
        middle = self._trial(self._blend_halfway(safe.design, bold.design), suspects)
        yield from self._between(safe, middle, halvings - 1, suspects)
        yield middle
        yield from self._between(middle, bold, halvings - 1, suspects)

    def _trial(self, design: Design, suspects: Samples) -> Trial:
        judged = self._as_judged(design)
        found = scan(suspects, self._program.score, judged)
        violators, self.met_undefined = found.ids, self.met_undefined or found.undefined > 0
        by_claim, n = [violators] * len(self._claims), len(self._counted)
        scores: list[Score] = [partial(claim.score, self._program) for claim in self._claims]
        if len(scores) > 1 and len(violators):
            by_claim = self._split_by_claim(Pool(suspects, violators), judged)
        if not self._counted.have_shares:
            rates, passes = [len(each) / n for each in by_claim], self._is_within_budgets(by_claim)
            return Trial(design, violators, by_claim, len(violators) / n, rates, passes)
        tests = [(score, claim.risk) for score, claim in zip(scores, self._claims, strict=True)]
        if len(tests) > 1:  # The certificate also claims the sum of the targets.
            tests.append((self._program.score, sum_of(self._claims)))
        means, met = zip(*(self._bet(judged, suspects, *test) for test in tests), strict=True)
        return Trial(design, violators, by_claim, means[-1], list(means[: len(scores)]), all(met))

    def _split_by_claim(self, violators: Pool, design: Design) -> list[Indices]:
        held, template = violators.held, self._program.template
        tables = (template.table(design.point, part) for part in parts(held.batch, template.width))
        fails = np.vstack([~(np.isfinite(t) & (t <= design.tolerances.tolerance)) for t in tables])
        if held.edges is not None:
            fails = np.logical_or.reduceat(fails, held.edges[:-1])
        return [held.ids[fails[:, claim.columns].any(axis=1)] for claim in self._claims]

    def _is_within_budgets(self, by_claim: Iterable[Indices]) -> bool:
        return all(len(each) <= most for each, most in zip(by_claim, self._budgets, strict=True))

    def _bet(
        self, design: Design, suspects: Samples, score: Score, risk: float
    ) -> tuple[float, bool]:
        """Return the groups' mean share of rows that fail, and whether the shares meet ``risk``."""
        failed = np.isin(self._rows.numbers, failing_rows(suspects, score, design))
        target = Target(risk, self._beta, self._shares)
        return self._rows.losses(failed).mean(), risk == 1 or target.is_met(self._rows, failed)

    @cached_property
    def _rows(self) -> RowsOf:
        return RowsOf(self._counted)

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


def _gather(
    path: Iterable[Design], looks_safe: Callable[[Design], bool] | None
) -> Iterator[list[Design]]:
    """Yield the ``path`` in runs, each of which ends with a design that does not look safe."""
    run = []
    for design in path:
        run.append(design)
        if looks_safe is None or not looks_safe(design):
            yield run
            run = []
    yield run


def _worst(program: Program, designs: list[Design], batch: Batch) -> Array:
    return np.asarray(np.max([program.score(design, batch) for design in designs], axis=0))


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
