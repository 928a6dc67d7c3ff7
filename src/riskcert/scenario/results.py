"""What solving a scenario program returns."""

import copy
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from riskcert.certificate import Certificate, Estimate, Rows
from riskcert.certificate.display import BINDING_ROWS_RECORDED
from riskcert.certificate.record import Per
from riskcert.compression.results import CertifiedResult, Portable
from riskcert.compression.shares import RowsOf
from riskcert.compression.violators import Score, scan
from riskcert.errors import InputError
from riskcert.samples import Samples, admit, as_samples, batches
from riskcert.samples.batches import Batch, Indices
from riskcert.samples.block import NO_INDICES
from riskcert.scenario.cvx.residuals import Array
from riskcert.scenario.cvx.template import Label, constraint_text
from riskcert.scenario.prices import Prices, Pricing
from riskcert.scenario.recourse.program import word_for_recourse
from riskcert.scenario.recourse.template import RecourseTemplate
from riskcert.scenario.recourse.values import Recourse
from riskcert.scenario.search.design import Design
from riskcert.scenario.search.program import Program
from riskcert.scenario.validation import (
    Shapes,
    Validation,
    refuse_broadcasting,
    shapes_of,
    with_failures,
)

# `Result.program` shortens each line to so many characters.
_LINE_LENGTH = 200

Judged = TypeVar("Judged", bound="Certified")


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Certified(CertifiedResult):
    """A design with its certificate.

    Attributes:
        design: The decision.
        certificate: The bound on the probability that a new scenario violates it.
        violated: The given scenarios that it violates: those discarded, or paid for.
    """

    design: Any
    certificate: Certificate
    violated: Rows
    _score: Portable
    _shapes: Shapes
    # The residual that the certificate's event allows; 0 if it allows none.
    _event_tolerance: float = 0.0

    def validate(
        self,
        scenarios: Batch,
        beta: float = 0.01,
        *,
        groups: ArrayLike | None = None,
        n_jobs: int | None = None,
    ) -> Estimate:
        """Count how many fresh ``scenarios`` violate the design, with an exact interval."""
        return super().validate(scenarios, beta, groups=groups, n_jobs=n_jobs)

    def _scores(self, batch: Batch) -> Any:
        return self._score(batch)

    def _samples(self, data: Any, groups: ArrayLike | None, n_jobs: int | None) -> Samples:
        samples = as_scenarios(data, groups, n_jobs)
        refuse_broadcasting(self._shapes, shapes_of(samples))
        return samples

    def __repr__(self) -> str:
        return str(self.certificate)


class Values(Mapping[Any, Array]):
    """The value of each variable. A pickled copy still answers to the user's own variables."""

    def __init__(self, variables: Sequence[Any], by_id: Mapping[int, Array]) -> None:
        self._variables, self._by_id = variables, by_id

    def __getitem__(self, variable: Any) -> Array:
        return self._by_id[getattr(variable, "id", variable)]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._variables)

    def __len__(self) -> int:
        return len(self._variables)

    def __repr__(self) -> str:
        return repr({variable.name(): value for variable, value in self.items()})


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Result(Certified):
    """The solution of a CVXPY scenario program.

    Attributes:
        design: The value of each variable: ``result.design[x]``.
        objective: The optimal value, with the penalty on slack if there is one.
        cost: The value of the objective as it was given, without that penalty.
        binding: For each (constraint's name or number, entry of it) that binds, the rows of the
            support in which it does, or in which it is violated at a price.
        impossible: The given-up scenarios that no design could meet.
        objective_rows: If the objective is a function of a batch, the rows that it was given.
        counted_cost: Its value on the counted scenarios, which ``cost`` may flatter.
    """

    objective: float
    cost: float
    binding: Mapping[Label, Rows] = field(default_factory=dict)
    impossible: Rows = field(default_factory=Rows)
    objective_rows: Rows = field(default_factory=Rows)
    counted_cost: float | None = None
    _recourse: Portable | None = None
    _pricing: Pricing = field(default_factory=lambda: Pricing(None))
    _duals: Values
    _model: tuple[Any, ...]
    _with_failures: Portable

    @property
    def program(self) -> list[str]:
        """The objective and the hard constraints, each as a short line of text."""
        return [
            textwrap.shorten(str(part), _LINE_LENGTH, placeholder=" ...") for part in self._model
        ]

    @property
    def prices(self) -> Prices:
        """The price of each entry of each constraint, summed over the scenarios.

        The first reading may solve the program once more.
        """
        return self._pricing()

    def recourse(self, scenarios: Batch) -> Recourse:
        """Solve the second stage of a batch of ``scenarios`` under this design."""
        if self._recourse is None:
            raise InputError("This program has no recourse: its callable makes no variable.")
        samples = self._samples(scenarios, None, None)
        found: Recourse = self._recourse(samples.take(np.arange(len(samples))))
        return found

    def assign(self) -> None:
        """Put the design in each variable's ``value``, and the duals in each ``dual_value``."""
        for variable, value in (*self.design.items(), *self._duals.items()):
            variable.save_value(copy.copy(value))

    def validate(
        self,
        scenarios: Batch,
        beta: float = 0.01,
        *,
        groups: ArrayLike | None = None,
        n_jobs: int | None = None,
    ) -> Validation:
        """Count how many fresh ``scenarios`` violate the design, and each of its constraints."""
        estimate = super().validate(scenarios, beta, groups=groups, n_jobs=n_jobs)
        found: Validation = self._with_failures(
            estimate, partial(as_scenarios, scenarios, groups, n_jobs)
        )
        return found

    def __repr__(self) -> str:
        return f"Objective: {self.objective:.8g}\n{self.certificate}"


def as_scenarios(
    scenarios: Batch, groups: ArrayLike | None = None, n_jobs: int | None = None, per: Per = "group"
) -> Samples:
    """Number the user's scenarios. A list of numbers, or of like arrays, becomes an array."""
    stacked = batches.map_leaves(_stack_list, scenarios)
    samples = as_samples(stacked, groups=groups, per=per, n_jobs=n_jobs)
    if len(samples) == 0:
        raise InputError("There are no scenarios.")
    return samples


def admit_scenarios(
    scenarios: Batch,
    groups: ArrayLike | None,
    n_jobs: int | None,
    independent: bool,
    per: Per = "group",
) -> Samples:
    """Return the user's scenarios as samples that may be counted."""
    return admit(as_scenarios(scenarios, groups, n_jobs, per), independent=independent)


def with_drawn_rows(result: Judged, samples: Samples, seed: int) -> Judged:
    """Return a ``result`` that saw only the drawn rows of ``samples``, with all it fails."""
    if not samples.have_shares:
        return result
    settings = {**result.certificate.settings, "rng": seed}
    return replace(
        result,
        certificate=replace(result.certificate, settings=settings),
        violated=Rows(failing_rows(samples, type(result)._scores, result)),
    )


def failing_rows(samples: Samples, score: Score, model: object) -> Indices:
    """Return the rows that fail, ascending. Unless claims are per row, a group fails as a whole."""
    if not samples.have_shares:
        return np.sort(samples.rows(scan(samples, score, model).ids))
    rows = RowsOf(samples)
    return np.sort(rows.numbers[~(rows.scores(score, model) <= 0)])


def _stack_list(leaf: Any) -> Any:
    if not isinstance(leaf, list):
        return leaf
    try:
        array = np.asarray(leaf)
    except ValueError:
        return leaf
    return array if array.dtype.kind in "biufc" else leaf


def build_result(
    program: Program,
    design: Design,
    certified: Certified,
    given: Indices = NO_INDICES,
    impossible: Indices = NO_INDICES,
) -> Result:
    """Return the ``certified`` design in the user's own variables and constraints.

    Args:
        given: The rows of the scenarios that ``design.binding`` is about.
        impossible: The rows of the given-up scenarios that no design meets.
    """
    template, certificate = program.template, certified.certificate
    if template.has_recourse:
        certificate = word_for_recourse(certificate)
    rows, columns = design.binding if len(given) else (NO_INDICES, NO_INDICES)
    order = np.argsort(columns, kind="stable")
    bound_columns, starts = np.unique(columns[order], return_index=True)
    by_column = zip(bound_columns.tolist(), np.split(given[rows[order]], starts[1:]), strict=False)
    binding = {template.labels[at]: Rows(bound) for at, bound in by_column}
    by_name: dict[str, set[int]] = {}
    for (name, _), bound in binding.items():
        by_name.setdefault(constraint_text(name), set()).update(bound)
    recorded = {name: sorted(bound)[:BINDING_ROWS_RECORDED] for name, bound in by_name.items()}
    stated = certificate.settings["tolerance"]
    judged_by = design if stated is None else design.within(stated)
    return Result(
        certificate=replace(certificate, details={**certificate.details, "binding": recorded}),
        violated=certified.violated,
        _score=certified._score,
        _shapes=certified._shapes,
        _event_tolerance=certified._event_tolerance,
        design=Values(program.variables, design.point.variables),
        objective=design.objective,
        cost=design.cost,
        binding=binding,
        impossible=Rows(impossible),
        _duals=Values(
            [each for each in program.dual_variables if each.id in design.duals], design.duals
        ),
        _model=(program.objective, *program.hard),
        _with_failures=Portable(partial(with_failures, template, judged_by)),
        _recourse=Portable(partial(Recourse, template, judged_by))
        if isinstance(template, RecourseTemplate)
        else None,
    )
