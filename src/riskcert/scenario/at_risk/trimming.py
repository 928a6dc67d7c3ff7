"""A path that asks only two things of a program: to solve for scenarios, and to score them."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from riskcert.compression import scan
from riskcert.errors import InputError, SolverError
from riskcert.samples import Samples, as_samples, batches
from riskcert.samples.batches import Batch
from riskcert.scenario.at_risk.uncounted import Uncounted
from riskcert.scenario.certified import best_design
from riskcert.scenario.search.design import Design
from riskcert.scenario.search.learner import ProgramLearner
from riskcert.scenario.search.rounds import ProgramRounds
from riskcert.scenario.solvers.faults import InfeasibleError

_STRETCHES = (3, 1.5)
# How many scenarios each design gives up, as a multiple of those that the target allows.
_GIVEN_UP = (0, 0.25, 0.5, 0.75, 1, 1.3, 1.7, 2.5, 4)


def trimming_path(uncounted: Uncounted, guide: Design | None = None) -> Iterator[Design]:
    """Yield the designs for stretched scenarios, for all, and for ever fewer of them.

    Those go first that are worst for the ``guide``, or else for the design before.
    """
    program, held = uncounted.program, uncounted.pool.held
    for factor in _STRETCHES:
        with suppress(SolverError, InputError):
            yield best_design(program, as_samples(stretched(held.batch, factor))).design
    left: Samples = uncounted.pool
    design = None
    allowed = max(1.0, uncounted.aims.min() * len(uncounted))
    for total in np.unique(np.rint(allowed * np.array(_GIVEN_UP)).astype(int)).tolist():
        if total >= len(uncounted):
            return
        if design is not None:
            if (more := total - len(uncounted) + len(left)) <= 0:
                continue
            worst = scan(left, program.score, guide or design, more, above=-np.inf)
            left = left.without(worst.ids)
        try:
            left, design = without_conflicts(program, left, design, len(left) - 2 * allowed)
        except SolverError:
            return
        yield design


def without_conflicts(
    program: ProgramLearner, samples: Samples, near: Design | None, fewest: float
) -> tuple[Samples, Design]:
    """Give up scenarios that conflict until the rest have a design, and return both."""
    while True:
        try:
            return samples, best_design(program, samples, near).design
        except InfeasibleError:
            conflicting = ProgramRounds(program).conflicting(samples)[1]
            samples = samples.without(conflicting)
            if len(conflicting) == 0 or len(samples) < max(fewest, 1):
                raise


def stretched(batch: Batch, factor: float) -> Batch:
    """Return ``batch`` with its arrays of floats moved away from their means."""

    def moved(leaf: Batch) -> Batch:
        if not isinstance(leaf, np.ndarray) or leaf.dtype.kind not in "fc":
            return leaf
        return leaf + (factor - 1) * (leaf - leaf.mean(axis=0))

    return batches.map_leaves(moved, batch)
