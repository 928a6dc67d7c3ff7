"""An objective that is a function of a batch, such as a mean cost or a CVaR.

Every row behind such an objective shapes the design. So it gets a random share of the samples, and
those are not counted. They stay among the scenarios that the design has to meet.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from numbers import Real
from typing import Any, TypeAlias

import cvxpy as cp
import numpy as np

from riskcert.certificate import Rows
from riskcert.errors import InputError, RiskcertError, bad_argument
from riskcert.samples import Samples, Seed, batches, seed_of, set_aside
from riskcert.samples.batches import Batch
from riskcert.samples.splits import share_of
from riskcert.scenario.cvx.calls import View, forms_of
from riskcert.scenario.cvx.leaves import Snapshot
from riskcert.scenario.cvx.residuals import Point
from riskcert.scenario.cvx.stated import Objective, constraint_list, count_freedom
from riskcert.scenario.cvx.template import common_constants
from riskcert.scenario.recourse.blocks import with_values
from riskcert.scenario.results import Result, Values
from riskcert.scenario.search.program import Program
from riskcert.scenario.solvers.by_cvxpy import find_optimal_value

SampleObjective: TypeAlias = Callable[
    [Any], Objective | cp.Problem | tuple[Objective, Iterable[cp.Constraint]]
]

# By default the objective gets this share of the samples...
DEFAULT_SHARE = 0.25
# ...and at most so many: beyond that a mean gains little, and each of them is in every solve.
MOST_SAMPLES = 2000
# Its value on the counted samples is taken from at most so many numbers...
_MOST_NUMBERS = 2 * 10**7
# ...and, if it has variables for each sample, from a solve for at most so many of those.
_MOST_SOLVED = 10**5
_RETURNS = "cp.Minimize(...) or cp.Maximize(...), alone or as (objective, constraints)"


class SampledObjective:
    """The user's ``function`` on the samples that are set aside for it.

    Attributes:
        stated: Its objective, with any constraints that it returned.
        rows: The rows that it is given, from 0.
    """

    def __init__(
        self, function: SampleObjective, samples: Samples, share: float | None, rng: Seed
    ) -> None:
        if share is not None and not (isinstance(share, Real) and 0 < share < 1):
            raise bad_argument("objective_share", "a share between 0 and 1, or None", share)
        count = share_of(samples, share or DEFAULT_SHARE)
        count = count if share else min(count, MOST_SAMPLES)
        if count == 0:
            raise InputError(
                f"Of {len(samples):,} scenarios, none would be left for the objective. Bring more, "
                "or raise objective_share."
            )
        self._function, self._share, self._seed = function, share, seed_of(rng)
        aside, self._counted = set_aside(samples, count, self._seed)
        self._aside = np.sort(aside)
        self.rows = samples.rows(self._aside)
        self._batch = batch = samples.take(self._aside)
        # Variables and numbers that calls on other rows share are the model's, not the data's. The
        # function may keep what it sees, so it sees no counted row, and all of its own rows last.
        half = (batches.count(batch) + 1) // 2
        self._view, first = self._first_call(batches.take(batch, slice(half)))
        second = self._call(self._view, batches.take(batch, slice(-half, None)))
        self._constants = common_constants([first], [second])
        self.stated = self._call(self._view, batch)
        lasting = {each.id for each in second.variables()}
        self._inner = {each.id for each in self.stated.variables()} - lasting

    def mark_uncounted(self, program: Program, hard: list[cp.Constraint]) -> Program:
        """Return ``program`` with a record of what in it came from the objective's samples.

        It was read from `stated`, and from the user's other ``hard`` constraints.
        """
        given = cp.Problem(cp.Minimize(0), hard)
        return replace(
            program,
            constants=[*self._constants, *(each.value for each in given.constants())],
            dimension=max(1, sum(map(count_freedom, self._decisions(program.variables)))),
            uncounted=self._aside,
        )

    def add_report(self, result: Result) -> Result:
        """Return ``result`` with the objective's rows, and its value on the counted ones."""
        certificate, decisions = result.certificate, self._decisions(result.design)
        values = {each.id: result.design[each] for each in decisions}
        with np.errstate(all="ignore"), self._counted_rows_forgotten():
            cost, count = self._counted_cost(Point(values, {}), result.violated)
        note = (
            f"The objective was given {len(self._aside):,} {certificate.unit}s, which are not "
            f"counted. It is {result.cost:.6g} on those, and {cost:.6g} on {count:,} others."
        )
        certificate = replace(
            certificate,
            notes=(*certificate.notes, note),
            settings={**certificate.settings, "objective_share": self._share, "rng": self._seed},
            details={**certificate.details, "counted_cost": cost if np.isfinite(cost) else None},
        )
        return replace(
            result,
            certificate=certificate,
            design=Values(decisions, values),
            objective_rows=Rows(self.rows),
            counted_cost=cost,
        )

    @contextmanager
    def _counted_rows_forgotten(self) -> Iterator[None]:
        """Afterwards, put back what the function kept of its own rows, for the next design."""
        parameters = Snapshot(self.stated.parameters())
        try:
            yield
            self._call(self._view, self._batch)
        finally:
            parameters.restore()

    def _decisions(self, variables: Iterable[cp.Variable]) -> list[cp.Variable]:
        return [each for each in variables if each.id not in self._inner]

    def _counted_cost(self, point: Point, violated: Rows) -> tuple[float, int]:
        """Return the objective at ``point``, and on how many counted samples it was taken."""
        counted, aside = self._counted, len(self._aside)
        first = counted.take(counted.at_ranks(np.arange(1)))
        most = _MOST_NUMBERS // (batches.count(first) * batches.numbers_per_row(first))
        if self._inner:
            size = sum(each.size for each in self.stated.variables() if each.id in self._inner)
            most = min(most, _MOST_SOLVED * aside // size)
        ids = np.sort(set_aside(counted, min(len(counted), max(most, aside)), self._seed)[0])
        cost = _least_cost(self._call(self._view, counted.take(ids)), point)
        if np.isinf(cost) and self._inner:  # A scenario that is given up may have no second stage.
            owners = np.repeat(ids, counted.sizes(ids))
            if len(met := np.setdiff1d(ids, owners[np.isin(counted.rows(ids), violated)])):
                return _least_cost(self._call(self._view, counted.take(met)), point), len(met)
        return cost, len(ids)

    def _first_call(self, batch: Batch) -> tuple[View, cp.Problem]:
        """Find the form in which the function takes a batch."""
        errors = []
        for view in forms_of(batch):
            try:
                return view, self._call(view, batch)
            except InputError as error:
                errors.append(error)
        raise errors[0]

    def _call(self, view: View, batch: Batch) -> cp.Problem:
        try:
            with np.errstate(all="ignore"):
                returned = self._function(view(batches.copied(batch)))
        except RiskcertError:
            raise
        except Exception as error:
            raise InputError(
                f"On {batches.count(batch):,} scenarios the objective raised "
                f"{type(error).__name__}: {error}"
            ) from error
        match returned:
            case cp.Problem():
                return returned
            case cp.Minimize() | cp.Maximize():
                return cp.Problem(returned)
            case (cp.Minimize() | cp.Maximize() as objective, constraints):
                return cp.Problem(objective, constraint_list(constraints))
        raise bad_argument("What the objective returns", _RETURNS, returned)


def _least_cost(stated: cp.Problem, point: Point) -> float:
    """Return the objective at ``point``, with the variables that it leaves open at their best."""
    open_ = {each.id for each in stated.objective.variables()} - set(point.variables)
    if not open_:
        return float(np.asarray(point.value(stated.objective.expr)).item())
    own = [
        (each, {v.id for v in each.variables()} - set(point.variables))
        for each in stated.constraints
    ]
    # A limit that shares no variable with the cost, such as a CVaR's, need not hold on these rows.
    while more := set().union(*(ids for _, ids in own if ids & open_)) - open_:
        open_ |= more
    problem = cp.Problem(
        type(stated.objective)(with_values(stated.objective.expr, point)),
        [with_values(each, point) for each, ids in own if ids & open_],
    )
    return find_optimal_value(problem)
