"""Paths of plain designs: for stretched scenarios first, and then for ever fewer scenarios.

They ask only two things of a program: to solve for some scenarios, and to score them. Trimming
removes the scenarios with the worst scores. With a recourse, every scenario that is met scores the
same, so peeling removes the support instead.
"""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain

import numpy as np

from riskcert.compression import scan
from riskcert.errors import InputError, SolverError
from riskcert.samples import Samples, as_samples, batches
from riskcert.samples.batches import Batch, Indices
from riskcert.samples.block import NO_INDICES
from riskcert.scenario.at_risk.uncounted import Uncounted
from riskcert.scenario.driver import best_design
from riskcert.scenario.recourse.program import RecourseProgram
from riskcert.scenario.search.design import Design
from riskcert.scenario.search.program import Program
from riskcert.scenario.search.rounds import find_conflict
from riskcert.scenario.solvers.faults import InfeasibleError

# These numbers only place the designs on a path. The test of the path is valid for any of them.
# Factors on each scenario's distance from the mean: for a safe start, and then for bolder designs.
_SAFER_STRETCHES = (3, 1.5)
_BOLDER_STRETCHES = (1, 0.85, 0.7, 0.55, 0.4, 0.2)
# The rest are multiples of the number of scenarios that the target allows a design to violate.
# How many each design of trimming gives up: close together near 1, where the test should stop.
_TRIMMED = (0, 0.25, 0.5, 0.75, 1, 1.3, 1.7, 2.5, 4)
# How many peeling gives up between two designs.
_PEELING_STEP = 0.2
# How many it gives up in all, which is as many as trimming does.
_MOST_PEELED = _TRIMMED[-1]
# How many may be given up at once for being in conflict.
_MOST_IN_CONFLICT = 2


def trimming_path(uncounted: Uncounted, guide: Design | None = None) -> Iterator[Design]:
    """Yield the designs for stretched scenarios, for all, and for ever fewer of them.

    Those go first that are worst for the ``guide``, or else for the design before.
    """
    program, allowed = uncounted.program, _count_allowed(uncounted)
    yield from _solve_stretched(program, uncounted.pool.held.batch, _SAFER_STRETCHES)
    left: Samples = uncounted.pool
    design = None
    for total in np.unique(np.rint(allowed * np.array(_TRIMMED)).astype(int)).tolist():
        if total >= len(uncounted):
            return
        if design is not None:
            if (more := total - len(uncounted) + len(left)) <= 0:
                continue
            worst = scan(left, program.score, guide or design, more, above=-np.inf)
            left = left.without(worst.ids)
        try:
            left, design = _drop_conflicts(program, left, design, allowed)
        except SolverError:
            return
        yield design


def two_stage_paths(
    program: RecourseProgram, uncounted: Uncounted
) -> list[tuple[str, Iterator[Design]]]:
    """Return the two paths of a program with recourse, by their names."""
    allowed = _count_allowed(uncounted)
    # Which of several supports is peeled depends on the bases that the program has stored. A fresh
    # copy has none, so that no counted scenario shapes a path, nor where the other's test stopped.
    program, other = (program.made_from(uncounted.pool.held.batch) for _ in range(2))
    samples: Samples = uncounted.pool
    with suppress(SolverError):
        samples = _drop_conflicts(program, samples, None, allowed)[0]
    hardest = NO_INDICES
    if not program.has_unique_optimum:
        # Each run of picks would begin by solving every second stage, to find the same order.
        hardest = scan(
            samples, program.score, program.subproblem.fit(samples.take(NO_INDICES), None)
        ).ids
    ids = samples.at_ranks(np.arange(len(samples)))
    batch = samples.take(ids)
    first = np.flatnonzero(np.isin(np.repeat(ids, samples.sizes(ids)), hardest[:1]))[:1]
    safe_start = _solve_stretched(program, batch, _SAFER_STRETCHES, first)
    stretches = _SAFER_STRETCHES + _BOLDER_STRETCHES
    return [
        ("peeling", chain(safe_start, _peel_supports(program, samples, allowed, hardest))),
        ("stretching", _solve_stretched(other, batch, stretches, first)),
    ]


def _count_allowed(uncounted: Uncounted) -> float:
    """Return how many uncounted samples the strictest target lets a design violate."""
    return max(1.0, float(uncounted.aims.min()) * len(uncounted))


def _solve_stretched(
    program: Program, batch: Batch, factors: tuple[float, ...], first: Indices = NO_INDICES
) -> Iterator[Design]:
    """Yield the design for each stretch of ``batch`` that has one. Picks begin with ``first``."""
    for factor in factors:
        with suppress(SolverError, InputError):
            yield best_design(program, as_samples(_stretch(batch, factor)), first=first).design


def _peel_supports(
    program: Program, samples: Samples, allowed: float, hardest: Indices
) -> Iterator[Design]:
    """Yield the designs that are left as one support after another is removed."""
    left, next_yield_at = samples, 0.0
    while True:
        try:
            solved = best_design(program, left, first=hardest[~np.isin(hardest, left.left_out)][:1])
        except SolverError:
            return
        if (given_up := len(samples) - len(left)) >= next_yield_at:
            next_yield_at = given_up + _PEELING_STEP * allowed
            yield solved.design
        support = solved.ids if solved.by_picks else solved.with_duals(left)
        if given_up > _MOST_PEELED * allowed or len(support) in (0, len(left)):
            return
        left = left.without(support[: max(1, int(_PEELING_STEP * allowed))])


def _drop_conflicts(
    program: Program, samples: Samples, near: Design | None, allowed: float
) -> tuple[Samples, Design]:
    """Return the samples that are left once those in conflict are given up, and their design."""
    fewest = max(len(samples) - _MOST_IN_CONFLICT * allowed, 1)
    while True:
        try:
            return samples, best_design(program, samples, near).design
        except InfeasibleError:
            conflicting = find_conflict(program, samples).culprits
            samples = samples.without(conflicting)
            if len(conflicting) == 0 or len(samples) < fewest:
                raise


def _stretch(batch: Batch, factor: float) -> Batch:
    """Return ``batch`` with its floats ``factor`` times as far from their means."""

    def move(leaf: Batch) -> Batch:
        if not isinstance(leaf, np.ndarray) or leaf.dtype.kind not in "fc":
            return leaf
        return leaf + (factor - 1) * (leaf - leaf.mean(axis=0))

    return batches.map_leaves(move, batch)
