"""Constraint generation that gives the solver all the constraints of a few scenarios."""

from dataclasses import replace
from functools import partial

import numpy as np

from riskcert.compression import scan
from riskcert.samples import Samples
from riskcert.samples.batches import Indices
from riskcert.samples.numbered import Pool, by_content
from riskcert.scenario.search.design import SAME_DECISION, Design
from riskcert.scenario.search.outcome import Declined, Solved
from riskcert.scenario.search.picks import grow
from riskcert.scenario.search.program import Program
from riskcert.scenario.search.support import choose_batch_size, choose_start

# Dropping slack scenarios keeps subproblems small, but could cycle. So only the first rounds do it.
_ROUNDS_THAT_DROP_SLACK = 12


def generate_scenarios(
    program: Program, samples: Samples, start: Indices | None, near: Design | None, *, confirm: bool
) -> Solved | Declined:
    """Return the optimum for ``samples``; with ``confirm``, the unique one and a small support."""
    solved = _find_any_optimum(program, samples, start, near)
    if solved.design.failure or not confirm:
        return solved
    return _confirm(program, samples, solved)


def _find_any_optimum(
    program: Program, samples: Samples, start: Indices | None, near: Design | None
) -> Solved:
    """Return an optimum without the tie-break, which would cost a second solve in each round."""
    start = choose_start(program, samples, near) if start is None else start
    step = max(choose_batch_size(program, samples), len(start) // 4)
    for _ in range(_ROUNDS_THAT_DROP_SLACK if program.penalty is None else 0):
        solved = _grow(program, samples, start, step, break_ties=False, near=near, rounds=1)
        near = solved.design
        if len(solved.ids) == len(start):
            return solved
        design, given, start = solved.design, solved.ids[: len(start)], solved.ids
        if not design.failure and len(start) > 2 * step:
            tightest = scan(Pool(samples, start), program.score, design, 2 * step, above=-np.inf)
            start = np.union1d(tightest.ids, _keep_duals(program, samples, Solved(design, given)))
    return _grow(program, samples, start, step, break_ties=False, near=near)


def _confirm(program: Program, samples: Samples, rough: Solved) -> Solved | Declined:
    """Keep the scenarios with nonzero duals and solve again, for as long as they get fewer."""
    kept, step = _keep_duals(program, samples, rough), choose_batch_size(program, samples)
    solved = _grow(program, samples, kept, step, break_ties=True, near=rough.design)
    while solved.design.ties_broken:
        kept = _keep_duals(program, samples, solved)
        if len(kept) == len(solved.ids):
            break
        again = _grow(program, samples, kept, 1, break_ties=True, near=solved.design)
        if not again.design.has_decision_of(solved.design, SAME_DECISION):
            return Declined.UNCONFIRMED
        if len(again.ids) >= len(solved.ids):
            break
        solved = again
    if not solved.design.ties_broken:
        return Declined.UNCONFIRMED
    with_margins = partial(
        program.subproblem.solve, samples.take(solved.ids), True, near=solved.design
    )
    return replace(solved, with_margins=with_margins)


def _grow(
    program: Program,
    samples: Samples,
    start: Indices,
    least: int,
    break_ties: bool,
    near: Design | None,
    rounds: int | None = None,
) -> Solved:
    """Return `grow` from ``start``, adding at least ``least`` violators in each round."""
    return grow(
        samples,
        by_content(samples, start),  # So the solver rounds alike, whatever the order of the rows.
        lambda batch, previous: program.subproblem.solve(batch, break_ties, near=previous or near),
        program.score,
        lambda picked: max(least, picked // 2),
        program.penalty is None,
        rounds,
    )


def _keep_duals(program: Program, samples: Samples, solved: Solved) -> Indices:
    """Return the samples that have duals. Without slack, no more are needed than variables."""
    return solved.with_duals(samples)[: program.dimension if program.penalty is None else None]
