"""What a target asks for: one risk for all scenario constraints, or one for each name."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from riskcert.compression.targets import check_target
from riskcert.errors import InputError
from riskcert.samples.batches import Batch
from riskcert.scenario.cvx.residuals import Array
from riskcert.scenario.search.design import Design
from riskcert.scenario.search.program import Program

Target = float | Mapping[str, float]


@dataclass(frozen=True)
class RiskTarget:
    """A target ``risk`` for the constraints of this ``name``, or for all if that is None.

    Attributes:
        columns: Which of a scenario's residuals belong to them, as a mask.
    """

    name: str | None
    risk: float
    columns: Array

    def score(self, program: Program, design: Design, batch: Batch) -> Array:
        """Return one number for each scenario: above 0, or NaN, if it violates this claim."""
        if self.name is None:
            return program.score(design, batch)
        tolerances, table = design.tolerances, program.template.table(design.point, batch)
        met = tolerances.tolerance - tolerances.scale
        return tolerances.scores(np.where(self.columns, table, met))


def sum_of(claims: list[RiskTarget]) -> float:
    """Return the risk of any violation that the ``claims`` allow together."""
    return min(sum(claim.risk for claim in claims), 1.0)


def claims_of(program: Program, target: Target) -> list[RiskTarget]:
    """Return a claim for each risk in ``target``, in its order."""
    every = np.arange(program.template.width)
    if not isinstance(target, Mapping):
        return [RiskTarget(None, check_target("risk", target), every >= 0)]
    if program.template.has_recourse:
        raise InputError(
            "With a recourse, one constraint can be met at the expense of another, so they have "
            "no risks of their own. Give one number as risk."
        )
    names = program.template.names
    if not names:
        raise InputError(
            "A risk for each name needs named constraints: let the callable return a dict, as in "
            '`lambda z: {"lines": [...], "reserve": [...]}`. Or give one number as risk.'
        )
    if set(target) != set(names):
        raise InputError(
            f"risk needs one entry for each named constraint, {list(names)}; got {list(target)}."
        )
    return [
        RiskTarget(name, check_target(f"risk[{name!r}]", risk), np.isin(every, every[names[name]]))
        for name, risk in target.items()
    ]
