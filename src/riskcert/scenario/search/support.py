"""The optimum of a convex program over all scenarios, and a small subset that gives it.

With the tie-break the optimum is unique, so the search may take any path: a design that is solved
for a subset, and that no other scenario violates, is the optimum of the whole.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from riskcert.compression import scan
from riskcert.samples import Samples, batches
from riskcert.samples.batches import Batch, Indices
from riskcert.samples.numbered import InMemory, Pool, by_content, evenly_spaced
from riskcert.scenario.cvx.linear import NotLinearError
from riskcert.scenario.search.design import SAME_DECISION, Design
from riskcert.scenario.search.generation import generate
from riskcert.scenario.search.picks import Score, Solved, grow
from riskcert.scenario.search.program import Program
from riskcert.scenario.solvers.faults import UnconfirmedError, no_optimum

# Most rounds scan a pool of the tightest samples: this many numbers, or batches if that is more.
_POOL_NUMBERS = 2**20
_POOL_BATCHES = 100
_ROUNDS_THAT_DROP_SLACK = 12
# Under a penalty the search starts from a pilot solve: on a share of the scenarios, with the price
# raised in proportion. Its design violates nearly the same scenarios as the optimum does.
_PILOT_SHARE, _LEAST_PILOT, _LARGEST_PILOT = 1 / 6, 500, 200_000


# Solves for some samples in memory, from a few of them or from a design near the optimum.
_Solve = Callable[[Program, Samples, Indices | None, Design | None], Solved]


def optimum(program: Program, samples: Samples, near: Design | None = None) -> Solved:
    """Return the optimum and its support. A design ``near`` it shortens the search."""
    if samples.unit == "group":
        return _by_groups(program, samples, near)
    if search := program.own_search:
        with suppress(UnconfirmedError, NotLinearError):
            return _optimum(program, samples, near, search, partial(search, exact=False))
    if program.matrices is not None:
        with suppress(UnconfirmedError, NotLinearError):
            solved = _optimum(program, samples, near, _by_rows, partial(_by_rows, exact=False))
            # With no support, nothing shows a tolerance for scenarios that miss by rounding.
            if len(solved.ids) or not scan(samples, program.score, solved.design, 1).violators:
                return solved
    return _optimum(program, samples, near, _with_least_support, _any_optimum)


def _by_groups(program: Program, samples: Samples, near: Design | None) -> Solved:
    """Solve for single rows, and count the groups that they belong to."""
    groups = samples.at_ranks(np.arange(len(samples)))
    rows, owners = samples.rows(groups), np.repeat(groups, samples.sizes(groups))
    solved = optimum(program, _Renumbered(samples.take(groups), rows), near)
    ids = np.unique(owners[solved.ids])
    places = np.searchsorted(np.flatnonzero(np.isin(owners, ids)), solved.ids)
    dual_sizes = np.bincount(places, solved.design.dual_sizes, samples.sizes(ids).sum())
    binding = places[solved.design.binding[0]], solved.design.binding[1]
    design = replace(solved.design, dual_sizes=dual_sizes, binding=binding)
    return replace(solved, design=design, ids=ids)


class _Renumbered(InMemory):
    """Rows that are named in errors by the numbers that they have in the user's input."""

    def __init__(self, batch: Batch, rows: Indices) -> None:
        super().__init__(batch, None)
        self._numbers = rows

    def take(self, ids: Indices) -> Batch:
        return batches.take(self._batch, ids)

    def rows(self, ids: Indices) -> Indices:
        return self._numbers[ids]


def _optimum(
    program: Program, samples: Samples, near: Design | None, solve: _Solve, roughly: _Solve
) -> Solved:
    if near is None and program.penalty is not None:
        near = _pilot(program, samples, roughly)
    solved = _search(program, samples, solve, near)
    if solved.design.failure and solved.design.point is not None:
        # An unbounded subproblem is solved within a large box. The optimum may lie outside that,
        # so try once more with the scenarios that are tightest at the box's solution.
        further = np.union1d(solved.ids, _start(program, samples, solved.design))
        solved = _search(program, samples, solve, solved.design, further)
    if solved.design.failure:
        raise no_optimum(solved.design.failure, len(samples))
    return solved


def _by_rows(
    program: Program,
    samples: Samples,
    start: Indices | None,
    near: Design | None,
    exact: bool = True,
) -> Solved:
    return generate(program, samples, near, exact=exact)


def _score(program: Program) -> Score:
    return program.score if program.matrices is None else program.matrices.score


def _batch_size(program: Program, samples: Samples) -> int:
    """Return how many violators a round of the search adds, at the least."""
    per_variable = 2.0
    if program.template.is_one_by_one:
        per_variable = 0.6  # Compiling each scenario costs more than another pass.
    elif program.is_linear and len(samples) > 20 * program.dimension**2:
        per_variable = 5.0  # A pass costs more than a larger simplex run.
    return max(8, math.ceil(per_variable * program.dimension / math.sqrt(program.template.width)))


def _start(program: Program, samples: Samples, near: Design | None) -> Indices:
    count = 2 * _batch_size(program, samples)
    if near is None:
        return evenly_spaced(samples, count)
    if program.penalty is not None:
        count += int(1.5 * scan(samples, _score(program), near, 1).violators)
    distinct = program.penalty is None
    return scan(samples, _score(program), near, count, above=-np.inf, distinct=distinct).ids


def _pilot(program: Program, samples: Samples, solve: _Solve) -> Design | None:
    count = min(int(_PILOT_SHARE * len(samples)), _LARGEST_PILOT)
    if count < _LEAST_PILOT or program.penalty is None:
        return None
    pool = Pool(samples, evenly_spaced(samples, count))
    dearer = program.with_penalty(program.penalty * len(samples) / count)
    design = _search(dearer, pool, solve, _pilot(dearer, pool, solve)).design
    return None if design.failure else design


def _search(
    program: Program,
    samples: Samples,
    solve: _Solve,
    near: Design | None,
    start: Indices | None = None,
) -> Solved:
    """Solve on a pool, and refill it from a pass over all samples, until none of them violates."""
    numbers = batches.numbers_per_row(samples.take(samples.at_ranks(np.arange(1))))
    numbers = max(numbers, program.template.width // 4)
    size = max(_POOL_NUMBERS // numbers, _POOL_BATCHES * _batch_size(program, samples))
    if len(samples) > 8 * size:
        start = _start(program, samples, near) if start is None else start
        size = max(size, 2 * len(start))
    if start is None or len(samples) <= 8 * size:
        return solve(program, samples, start, near)
    score = _score(program)
    ids = np.union1d(evenly_spaced(samples, size), start)
    while True:
        pool = Pool(samples, ids)
        solved = solve(program, pool, start, near)
        near = solved.design
        # To save sorting, the pass ignores rows with more slack than this quantile of the pool.
        rank = len(solved.ids) + size * len(pool) // (4 * len(samples))
        margin = scan(pool, score, solved.design, rank + 1, above=-np.inf).scores[-1]
        nearest = scan(samples.without(ids), score, solved.design, size, above=min(margin, 0))
        if nearest.violators == 0:
            return solved
        first = nearest.ids[: min(nearest.violators, _batch_size(program, samples))]
        ids, start = np.union1d(ids, nearest.ids), np.union1d(solved.ids, first)


def _any_optimum(
    program: Program, samples: Samples, start: Indices | None, near: Design | None
) -> Solved:
    """Find an optimum by constraint generation. The first rounds also drop slack scenarios."""
    start = _start(program, samples, near) if start is None else start
    step = max(_batch_size(program, samples), len(start) // 4)
    for _ in range(_ROUNDS_THAT_DROP_SLACK if program.penalty is None else 0):
        solved = _grow(program, samples, start, step, break_ties=False, near=near, rounds=1)
        near = solved.design
        if len(solved.ids) == len(start):
            return solved
        design, given, start = solved.design, solved.ids[: len(start)], solved.ids
        if not design.failure and len(start) > 2 * step:
            tightest = scan(Pool(samples, start), program.score, design, 2 * step, above=-np.inf)
            start = np.union1d(tightest.ids, _screened(program, samples, Solved(design, given)))
    return _grow(program, samples, start, step, break_ties=False, near=near)


def _with_least_support(
    program: Program, samples: Samples, start: Indices | None, near: Design | None
) -> Solved:
    """Keep the scenarios with nonzero duals and solve again, for as long as they get fewer."""
    solved = _any_optimum(program, samples, start, near)
    if solved.design.failure:
        return solved
    kept = _screened(program, samples, solved)
    solved = _grow(
        program, samples, kept, _batch_size(program, samples), break_ties=True, near=solved.design
    )
    while solved.design.ties_broken:
        kept = _screened(program, samples, solved)
        if len(kept) == len(solved.ids):
            break
        again = _grow(program, samples, kept, 1, break_ties=True, near=solved.design)
        if not again.design.has_decision_of(solved.design, SAME_DECISION):
            raise UnconfirmedError
        if len(again.ids) >= len(solved.ids):
            break
        solved = again
    if not solved.design.ties_broken:
        raise UnconfirmedError
    return replace(
        solved, again=partial(program.solve, samples.take(solved.ids), True, near=solved.design)
    )


def _grow(
    program: Program,
    samples: Samples,
    start: Indices,
    least: int,
    break_ties: bool,
    near: Design | None,
    rounds: int | None = None,
) -> Solved:
    return grow(
        samples,
        by_content(samples, start),  # The solver rounds alike, whatever the order of the rows.
        lambda batch, previous: program.solve(batch, break_ties, near=previous or near),
        program.score,
        lambda picked: max(least, picked // 2),
        program.penalty is None,
        rounds,
    )


def _screened(program: Program, samples: Samples, solved: Solved) -> Indices:
    """Return the samples that have duals. Without slack, no more are needed than variables."""
    return solved.with_duals(samples)[: program.dimension if program.penalty is None else None]
