"""Paths for a program with recourse, whose scores do not rank the scenarios that are met."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from riskcert.compression import scan
from riskcert.errors import InputError, SolverError
from riskcert.samples import Samples, as_samples
from riskcert.samples.batches import Indices
from riskcert.samples.block import NO_INDICES
from riskcert.scenario.at_risk.trimming import stretched, without_conflicts
from riskcert.scenario.at_risk.uncounted import Uncounted
from riskcert.scenario.certified import best_design
from riskcert.scenario.recourse.learner import RecourseLearner
from riskcert.scenario.search.design import Design
from riskcert.scenario.search.learner import ProgramLearner

_SAFER, _BOLDER = (3, 1.5), (1, 0.85, 0.7, 0.55, 0.4, 0.2)
# As multiples of the scenarios that the target allows: the step between designs, and the end.
_STEP, _MOST_GIVEN_UP = 0.2, 4


def two_stage_paths(
    program: RecourseLearner, uncounted: Uncounted
) -> list[tuple[str, Iterator[Design]]]:
    """Return the paths by their names. The first needs no arithmetic on the scenarios."""
    allowed = max(1.0, uncounted.aims.min() * len(uncounted))
    # Which of several supports is peeled depends on the known bases, so none is a counted row's.
    program = program.made_from(uncounted.pool.held.batch)
    possible: Samples = uncounted.pool
    with suppress(SolverError):
        possible = without_conflicts(program, possible, None, len(possible) - 2 * allowed)[0]
    hardest = NO_INDICES
    if not program.has_unique_optimum:
        # Each run of picks would begin by solving every second stage, to find the same order.
        hardest = scan(possible, program.score, program.fit(possible.take(NO_INDICES), None)).ids
    return [
        ("peeling", _peeling(program, possible, allowed, hardest)),
        ("stretching", _stretching(program, possible, _SAFER + _BOLDER, hardest)),
    ]


def _stretching(
    program: ProgramLearner, samples: Samples, factors: tuple[float, ...], hardest: Indices
) -> Iterator[Design]:
    """Yield the designs for scenarios that are moved away from their mean, or towards it."""
    ids = samples.at_ranks(np.arange(len(samples)))
    batch, first = (
        samples.take(ids),
        np.flatnonzero(np.isin(np.repeat(ids, samples.sizes(ids)), hardest[:1])),
    )
    for factor in factors:
        with suppress(SolverError, InputError):
            yield best_design(program, as_samples(stretched(batch, factor)), first=first[:1]).design


def _peeling(
    program: ProgramLearner, samples: Samples, allowed: float, hardest: Indices
) -> Iterator[Design]:
    """Yield safe designs, and then those that are left as one support after another is removed."""
    yield from _stretching(program, samples, _SAFER, hardest)
    left, due = samples, 0.0
    while True:
        try:
            solved = best_design(program, left, first=hardest[~np.isin(hardest, left.left_out)][:1])
        except SolverError:
            return
        if (given_up := len(samples) - len(left)) >= due:
            due = given_up + _STEP * allowed
            yield solved.design
        holding = solved.ids if solved.by_picks else solved.with_duals(left)
        if given_up > _MOST_GIVEN_UP * allowed or len(holding) in (0, len(left)):
            return
        left = left.without(holding[: max(1, int(_STEP * allowed))])
