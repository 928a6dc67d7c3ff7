"""The Pick-to-Learn loop with a solver as its learner."""

from collections.abc import Callable
from dataclasses import replace
from itertools import islice
from typing import Protocol

import numpy as np

from riskcert.compression import pick_rounds
from riskcert.samples import Samples, batches
from riskcert.samples.batches import Batch, Indices
from riskcert.samples.block import NO_INDICES
from riskcert.scenario.cvx.residuals import Array
from riskcert.scenario.search.design import Design
from riskcert.scenario.search.outcome import Solved
from riskcert.scenario.solvers.faults import InfeasibleError, RowFault, no_optimum

Fit = Callable[[Batch, Design | None], Design]
Score = Callable[[Design, Batch], Array]

# Every pick loosens the bound, so a round adds only this share of what is picked so far...
_GROWTH = 0.05
# ...and more while there is no design yet, to get one soon.
_GROWTH_WHILE_UNBOUNDED = 0.25
# Without a design, picks are made at random. After this many the program counts as unbounded.
_MOST_BLIND_PICKS = 5000


class Learner(Protocol):
    """What solves for picked scenarios, and judges the others."""

    def fit(self, batch: Batch, previous: Design | None, final: bool = False) -> Design:
        """Return the design for the picks in ``batch``. It may be provisional, unless ``final``."""

    @property
    def score(self) -> Score: ...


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
        if isinstance(error := fault.among(samples, given), InfeasibleError):
            at_fault = np.repeat(given, samples.sizes(given))[fault.positions]
            error.picks = given, given[np.isin(given, at_fault)]
        raise error from None
    return Solved(state.model, given, path=path)


def run_picks(
    learner: Learner, samples: Samples, distinct: bool = True, start: Indices = NO_INDICES
) -> Solved:
    """Return the design that the loop ends with. Its picks are a compression for any solver.

    Args:
        distinct: Pick only one of several equal scenarios in a round.
        start: Earlier picks to go on from.
    """
    growth, earlier, solved = _GROWTH, start, None
    path: dict[str, list[int]] = {"picked": [], "violators": []}

    def fit(batch: Batch, previous: Design | None) -> Design:
        nonlocal growth
        # No scenario violates the last run's provisional design, so this run solves exactly.
        design = learner.fit(batch, previous, final=previous is None and solved is not None)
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
