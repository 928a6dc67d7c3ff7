"""What a search returns, and the record of a whole solve."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum

import numpy as np

from riskcert.samples import Samples
from riskcert.samples.batches import Indices
from riskcert.scenario.cvx.residuals import Array
from riskcert.scenario.search.design import Design
from riskcert.scenario.solvers.faults import LinearRows


@dataclass(frozen=True)
class Solved:
    """A design that was solved for the samples ``ids`` alone, and that no other sample violates.

    Attributes:
        by_picks: Whether ``ids`` are picks under the rules of Pick-to-Learn, and not a support.
        path: How many were picked, and how many violated, in each round.
        with_margins: Solves once more for the same samples, with each residual tightened by a
            margin. None if the search cannot do that.
        held: Inequalities that give the design in place of those samples, if the search had any.
    """

    design: Design
    ids: Indices
    by_picks: bool = False
    path: dict[str, list[int]] = field(default_factory=dict)
    with_margins: Callable[[Array], Design] | None = None
    held: LinearRows | None = None

    def with_duals(self, samples: Samples) -> Indices:
        """Return the samples that have nonzero duals, the largest first."""
        owners = np.repeat(np.arange(len(self.ids)), samples.sizes(self.ids))
        dual_sizes = np.bincount(owners, self.design.dual_sizes, len(self.ids))
        return self.ids[np.argsort(-dual_sizes, kind="stable")[: np.count_nonzero(dual_sizes)]]


class Declined(Enum):
    """Why a search that accepted the program gave no design for these scenarios.

    This is no failure of the program: another search may solve it. If picks are counted in the end,
    the certificate's note quotes the last reason.
    """

    NOT_LINEAR = "some scenario's constraints are not of the linear form that the search needs"
    MISMATCH = "the matrices that were read from made-up scenarios are wrong for a real one"
    NOT_SHARED = "real scenarios lack the limits that all made-up ones share"
    UNCONFIRMED = "no smaller subset gave the same decision at the solver's precision"
    NO_TOLERANCE = "scenarios miss by rounding, beyond the tolerance that the support shows"
    NOT_ACTIVE = "beside the size of the terms, active scenarios cannot be told from slack ones"
    NO_CULPRIT = "the rows that were taken as hard are infeasible, and belong to no one scenario"


@dataclass(frozen=True)
class Evidence:
    """The record of a solve, from which `claim_for` works out what may be claimed.

    Attributes:
        last: The last round of discarding, or the only round.
        counted: The samples that make up k: every round's support or picks, and those discarded.
        discarded: The samples that were given up.
        impossible: Those of them that no design meets, even alone.
        search: The name of the search that gave the design.
        declined: The name and the reason of each search that declined before it, in order.
    """

    last: Solved
    counted: Indices
    discarded: Indices
    impossible: Indices
    search: str = ""
    declined: tuple[tuple[str, Declined], ...] = ()

    @property
    def by_picks(self) -> bool:
        """Whether picks are counted, and not a support."""
        return self.last.by_picks
