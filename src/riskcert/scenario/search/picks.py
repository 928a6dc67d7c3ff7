"""The Pick-to-Learn loop with a solver as its learner."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Protocol

import numpy as np

from riskcert.compression import pick_rounds
from riskcert.samples import Samples, batches
from riskcert.samples.batches import Batch, Indices
from riskcert.samples.block import NO_INDICES
from riskcert.scenario.cvx.residuals import Array
from riskcert.scenario.search.design import STALLED, Design
from riskcert.scenario.solvers.faults import InfeasibleError, RowFault, no_optimum

Fit = Callable[[Batch, Design | None], Design]
Score = Callable[[Design, Batch], Array]

# Every pick loosens the bound, so a round adds only this share of what is picked.
_GROWTH, _GROWTH_WHILE_UNBOUNDED = 0.05, 0.25
# Without a design, picks are made at random. This many show that it is no use.
_MOST_BLIND_PICKS = 5000


class Learner(Protocol):
    """What solves for picked scenarios, and judges the others."""

    def fit(self, batch: Batch, previous: Design | None) -> Design: ...

    @property
    def score(self) -> Score: ...


@dataclass(frozen=True)
class Solved:
    """A design that was solved for the samples ``ids`` alone, and that no other sample violates.

    Attributes:
        by_picks: Whether ``ids`` are picks under the rules of Pick-to-Learn.
        path: How many were picked, and how many violated, in each round.
        again: Solves once more for the same samples, with a margin on each residual.
    """

    design: Design
    ids: Indices
    by_picks: bool = False
    path: dict[str, list[int]] = field(default_factory=dict)
    again: Callable[[Array], Design] | None = None

    def with_duals(self, samples: Samples) -> Indices:
        """Return the samples that have duals, the strongest first."""
        owners = np.repeat(np.arange(len(self.ids)), samples.sizes(self.ids))
        dual_sizes = np.bincount(owners, self.design.dual_sizes, len(self.ids))
        return self.ids[np.argsort(-dual_sizes, kind="stable")[: np.count_nonzero(dual_sizes)]]


def grow(
    samples: Samples,
    start: Indices,
    fit: Fit,
    score: Score,
    batch_size: Callable[[int], int],
    distinct: bool,
    rounds: int | None = None,
) -> Solved:
    """Solve for ``start``, add the worst violators and solve again, until there are none.

    If that takes more than ``rounds`` solves, the result's ``ids`` end with the next picks.
    """
    held, given = samples.take(start), start
    path: dict[str, list[int]] = {"picked": [], "violators": []}

    def fit_with_start(picked: Batch, previous: Design | None) -> Design:
        parts = [part for part in (held, picked) if batches.count(part)]
        return fit(batches.concatenate(parts or [held]), previous)

    loop = pick_rounds(samples.without(start), fit_with_start, score, batch_size, distinct=distinct)
    try:
        for state in islice(loop, rounds):
            failure = state.model.failure
            if failure and state.model.point is None and len(given) > _MOST_BLIND_PICKS:
                raise no_optimum(failure, len(given))
            path["picked"].append(len(given))
            path["violators"].append(state.worst.violators)
            given = np.concatenate([given, state.worst.ids])
    except RowFault as fault:
        if isinstance(error := fault.in_rows(samples.rows(given)), InfeasibleError):
            at_fault = np.repeat(given, samples.sizes(given))[fault.positions]
            error.picks = given, given[np.isin(given, at_fault)]
        raise error from None
    return Solved(state.model, given, path=path)


def by_picks(
    learner: Learner, samples: Samples, distinct: bool = True, start: Indices = NO_INDICES
) -> Solved:
    """Run the loop from earlier picks alone, so that its picks are a compression for any solver."""
    growth, earlier, solved = _GROWTH, start, None
    path: dict[str, list[int]] = {"picked": [], "violators": []}

    def fit(batch: Batch, previous: Design | None) -> Design:
        nonlocal growth
        design = learner.fit(batch, previous or (solved and STALLED))
        growth = _GROWTH_WHILE_UNBOUNDED if design.point is None else _GROWTH
        return design

    def size(picked: int) -> int:
        return 1 + int(growth * (len(earlier) - len(start) + picked))

    while solved is None or solved.design.is_provisional:
        solved = grow(samples, earlier, fit, learner.score, size, distinct)
        earlier, path = solved.ids, {name: path[name] + solved.path[name] for name in path}
    if solved.design.failure:
        raise no_optimum(solved.design.failure, len(samples))
    return replace(solved, by_picks=True, path=path)
