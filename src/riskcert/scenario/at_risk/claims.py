"""The claims that a path tests: one for all scenario constraints, for each name, or each entry."""

from dataclasses import dataclass

import numpy as np

from riskcert.samples.batches import Batch
from riskcert.scenario.allowances import Allowance
from riskcert.scenario.cvx.residuals import Array
from riskcert.scenario.search.design import Design
from riskcert.scenario.search.program import Program


@dataclass(frozen=True)
class RiskTarget:
    """One claim of an ``allowance``.

    Attributes:
        columns: Which of a scenario's residuals belong to it, as a mask.
    """

    allowance: Allowance
    columns: Array

    @property
    def name(self) -> str | int | None:
        """That of its constraints, or None if it is about all."""
        return self.allowance.name

    @property
    def risk(self) -> float:
        """The target."""
        return self.allowance.risk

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


def claims_of(program: Program, allowances: list[Allowance]) -> list[RiskTarget]:
    """Return the claims that the ``allowances`` make, in their order."""
    every = np.arange(program.template.width)
    return [
        RiskTarget(each, (every >= columns.start) & (every < columns.stop))
        for each in allowances
        for columns in each.list_claims()
    ]
