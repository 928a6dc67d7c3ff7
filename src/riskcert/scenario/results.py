"""What solving a scenario program returns."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from riskcert.certificate import Certificate, Estimate, Rows, Wording
from riskcert.certificate.display import rounded
from riskcert.compression.last_word import certify_result
from riskcert.compression.results import CertifiedResult, Portable
from riskcert.errors import InputError
from riskcert.samples import Samples, admit, as_samples, batches
from riskcert.samples.batches import Batch
from riskcert.scenario.cvx.residuals import Array
from riskcert.scenario.search.design import Design
from riskcert.scenario.search.discarding import Evidence

_EVENTS = {
    "sample": Wording("violates-design", "a new scenario violates this design"),
    "group": Wording("violates-design", "a new group holds a scenario that violates this design"),
}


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
        return as_scenarios(data, groups, n_jobs)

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
    """

    objective: float
    cost: float

    def assign(self) -> None:
        """Put the design in the ``value`` of each variable."""
        for variable, value in self.design.items():
            variable.save_value(value.copy())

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


def certified_fields(
    evidence: Evidence,
    samples: Samples,
    score: Callable[[Design, Batch], Array],
    settings: Mapping[str, Any],
    **claim: Any,
) -> dict[str, Any]:
    """Return the certificate that ``evidence`` earns, and the other fields of a `Certified`.

    ``settings`` holds the stated ``tolerance``; ``claim`` goes to `certify_result`.
    """
    design, stated = evidence.last.design, settings["tolerance"]
    judged = design if stated is None else design.within(stated)
    judge = partial(score, judged)
    certificate, violated = certify_result(
        samples,
        judge,
        evidence.counted,
        event=_EVENTS[samples.unit],
        method="scenario-picks" if evidence.by_picks else "scenario-support",
        kind="scenario",
        # Two digits, so that rounding errors, which vary with the data's layout, do not show.
        tolerance=float(rounded(design.tolerances.tolerance.max(), 2))
        if stated is None
        else stated,
        settings=settings,
        details={"path": evidence.last.path} if evidence.last.by_picks else {},
        **claim,
    )
    return {
        "certificate": certificate,
        "violated": Rows(samples.rows(violated)),
        "_score": Portable(judge),
    }
