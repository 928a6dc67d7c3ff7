"""What solving a scenario program returns."""

import copy
import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from riskcert.certificate import Certificate, Claim, Estimate, Rows, Wording
from riskcert.certificate.display import rounded
from riskcert.compression import scan
from riskcert.compression.last_word import Judge, certify_result
from riskcert.compression.results import CertifiedResult, Portable
from riskcert.errors import InputError
from riskcert.samples import Samples, admit, as_samples, batches
from riskcert.samples.batches import Batch, Indices
from riskcert.samples.block import NO_INDICES
from riskcert.samples.numbered import Pool
from riskcert.scenario.cvx.residuals import Array
from riskcert.scenario.cvx.template import Label, constraint_text
from riskcert.scenario.recourse.template import RecourseTemplate
from riskcert.scenario.recourse.values import Recourse
from riskcert.scenario.search.design import Design
from riskcert.scenario.search.discarding import Evidence
from riskcert.scenario.search.picks import Score
from riskcert.scenario.search.program import Program
from riskcert.scenario.validation import (
    Shapes,
    Validation,
    refuse_broadcasting,
    shapes_of,
    with_failures,
)

_EVENTS = {
    "sample": Wording("violates-design", "a new scenario violates this design"),
    "group": Wording("violates-design", "a new group holds a scenario that violates this design"),
}
_ROWS_RECORDED, _LINE_LENGTH = 20, 200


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
    _duals: Values
    _model: tuple[Any, ...]
    _with_failures: Portable

    @property
    def program(self) -> list[str]:
        """The objective and the hard constraints, each as a short line of text."""
        return [
            textwrap.shorten(str(part), _LINE_LENGTH, placeholder=" ...") for part in self._model
        ]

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
    scenarios: Batch, groups: ArrayLike | None = None, n_jobs: int | None = None
) -> Samples:
    """Number the user's scenarios. A list of numbers, or of like arrays, becomes an array."""
    samples = as_samples(batches.map_leaves(_stacked, scenarios), groups=groups, n_jobs=n_jobs)
    if len(samples) == 0:
        raise InputError("There are no scenarios.")
    return samples


def admit_scenarios(
    scenarios: Batch, groups: ArrayLike | None, n_jobs: int | None, independent: bool
) -> Samples:
    """Return the user's scenarios as samples that may be counted."""
    return admit(as_scenarios(scenarios, groups, n_jobs), independent=independent)


def _stacked(leaf: Any) -> Any:
    if not isinstance(leaf, list):
        return leaf
    try:
        array = np.asarray(leaf)
    except ValueError:
        return leaf
    return array if array.dtype.kind in "biufc" else leaf


def result_of(
    program: Program,
    design: Design,
    fields: Mapping[str, Any],
    given: Indices = NO_INDICES,
    impossible: Indices = NO_INDICES,
) -> Result:
    """Return ``design`` with its certified ``fields``. The solver was ``given`` these rows."""
    template, certificate = program.template, program.worded(fields["certificate"])
    rows, columns = design.binding if len(given) else (NO_INDICES, NO_INDICES)
    binding = {
        template.labels[at]: Rows(given[rows[columns == at]]) for at in np.unique(columns).tolist()
    }
    by_name: dict[str, set[int]] = {}
    for (name, _), bound in binding.items():
        by_name.setdefault(constraint_text(name), set()).update(bound)
    recorded = {name: sorted(bound)[:_ROWS_RECORDED] for name, bound in by_name.items()}
    stated = certificate.settings["tolerance"]
    judged_by = design if stated is None else design.within(stated)
    return Result(
        **{
            **fields,
            "certificate": replace(
                certificate, details={**certificate.details, "binding": recorded}
            ),
        },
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


def certified_fields(
    evidence: Evidence, samples: Samples, score: Score, settings: Mapping[str, Any], **claim: Any
) -> dict[str, Any]:
    """Return the certificate that ``evidence`` earns, and the other fields of a `Certified`.

    ``settings`` holds the stated ``tolerance``; ``claim`` goes to `certify_result`.
    """
    return judged(evidence, samples, score, settings, **claim)[0]()


def judged(
    evidence: Evidence,
    samples: Samples,
    score: Score,
    settings: Mapping[str, Any],
    *,
    exact: Score | None = None,
    can_be_exact: bool = True,
    meets_all: bool = False,
    **claim: Any,
) -> tuple[Callable[[], dict[str, Any]], Indices]:
    """Give the last word to the exact test, in which any residual above 0 is a violation.

    Args:
        exact: A quicker form of ``score`` for that test.
        can_be_exact: False if the model shows that rounding alone fails it.
        meets_all: The counted samples were measured as met, so they fail by rounding at most.

    Returns:
        What makes the `certified_fields`; and the uncounted samples that fail the exact test. If
        there are any, the claim is about violations beyond the tolerance, and says so.
    """
    design, stated, counted = evidence.last.design, settings["tolerance"], evidence.counted
    judge = partial(score, design if stated is None else design.within(stated))
    # Two digits, so that rounding errors, which vary with the data's layout, do not show.
    tolerance = float(rounded(design.tolerances.tolerance.max(), 2)) if stated is None else stated
    event, is_exact = _EVENTS[samples.unit], can_be_exact and not stated

    def certify(
        judge: Judge, support: Indices, count_failures: bool = False, **more: Any
    ) -> tuple[Certificate, Indices]:
        return certify_result(
            samples,
            judge,
            support,
            Claim(
                method="scenario-picks" if evidence.by_picks else "scenario-support",
                kind="scenario",
                tolerance=tolerance,
                settings=settings,
                details={"path": evidence.last.path} if evidence.last.by_picks else {},
                **claim | more,
            ),
            count_failures=count_failures,
        )

    def fields(certificate: Certificate, violated: Indices) -> dict[str, Any]:
        rows = Rows(samples.rows(violated))
        return {
            "certificate": certificate,
            "violated": rows,
            "_score": Portable(judge),
            "_shapes": shapes_of(samples),
        }

    def beyond_tolerance(missed: Indices) -> dict[str, Any]:
        beyond = Wording(event.id, f"{event} by more than {tolerance:g}")
        certificate, violated = certify(judge, counted, event=beyond)
        if len(missed) and not certificate.counts_failures:
            # The sample that chose this wording is counted, so that one theorem covers both.
            rows = Rows(np.append(certificate.support, samples.rows(missed[:1])))
            certificate = certificate.recomputed(k=certificate.k + 1, support=rows)
        return fields(certificate, violated)

    missed = NO_INDICES
    if is_exact or exact:
        strictly = partial(exact or score, design.within(0))
        certificate, failures = certify(strictly, counted, count_failures=True, event=event)
        if is_exact and not len(missed := np.setdiff1d(failures, counted)):
            violated = NO_INDICES
            if len(failures) and not meets_all:
                violated = scan(Pool(samples, failures), _called, judge).ids
            return partial(fields, certificate, violated), missed
    return partial(beyond_tolerance, missed), missed


def _called(judge: Callable[[Batch], Array], batch: Batch) -> Array:
    return judge(batch)
