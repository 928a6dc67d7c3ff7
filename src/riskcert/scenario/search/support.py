"""What every search for a support has around it: groups, a pool for large data, and a pilot.

With the tie-break the optimum is unique, so a search may take any path: a design that is solved
for a subset, and that no other scenario violates, is the optimum of the whole.
"""

import math
from dataclasses import replace
from typing import Protocol

import numpy as np

from riskcert.compression import scan
from riskcert.samples import Samples, batches
from riskcert.samples.batches import Batch, Indices
from riskcert.samples.numbered import InMemory, Pool, evenly_spaced
from riskcert.scenario.search.design import Design
from riskcert.scenario.search.outcome import Declined, Solved
from riskcert.scenario.search.program import Program
from riskcert.scenario.solvers.faults import no_optimum

# Large data is searched through a pool of its tightest samples. The pool holds this many numbers
# (8 MB), or the additions of this many rounds if that is more.
_POOL_NUMBERS = 2**20
_POOL_BATCHES = 100
# A pool pays only if the data is this many times its size.
_LEAST_POOLS_IN_DATA = 8
# Under a penalty the search starts from a pilot: a solve on this share of the scenarios, with the
# price raised in proportion. Its design violates nearly the same scenarios as the optimum does.
# The relaxed LP of benchmarks/scenario.py takes three times as long without it.
_PILOT_SHARE = 1 / 6
_SMALLEST_PILOT = 500
_LARGEST_PILOT = 200_000
# A round adds matrix inequalities whose dense blocks hold at most so many numbers, so that
# compiling and factoring it take about a second.
_MOST_MATRIX_LOAD = 2**22


class Generate(Protocol):
    """Constraint generation on samples that fit in memory."""

    def __call__(
        self,
        program: Program,
        samples: Samples,
        start: Indices | None,
        near: Design | None,
        *,
        confirm: bool,
    ) -> Solved | Declined:
        """Return the optimum, starting from the samples ``start`` or from a design ``near`` it.

        Without ``confirm`` any optimum will do, with no tie-break and no small support.
        """


def find_optimum(
    generate: Generate, program: Program, samples: Samples, near: Design | None
) -> Solved | Declined:
    """Return the optimum for all ``samples`` with its support, or why ``generate`` declined."""
    if samples.unit == "group":
        return _solve_groups(generate, program, samples, near)
    if near is None:
        near = _solve_pilot(generate, program, samples)
    solved = _solve_through_pool(generate, program, samples, near)
    if isinstance(solved, Solved) and solved.design.failure and solved.design.point is not None:
        # An unbounded subproblem is solved within a large box. The optimum may lie outside that,
        # so try once more with the scenarios that are tightest at the box's solution.
        start = np.union1d(solved.ids, choose_start(program, samples, solved.design))
        solved = _solve_through_pool(generate, program, samples, solved.design, start)
    if isinstance(solved, Declined):
        return solved
    if solved.design.failure:
        raise no_optimum(solved.design.failure, len(samples))
    if len(solved.ids) == 0 and scan(samples, program.score, solved.design, 1).violators:
        return Declined.NO_TOLERANCE
    return solved


def choose_batch_size(program: Program, samples: Samples) -> int:
    """Return how many violators a round of the search adds, at the least."""
    per_variable = 2.0
    if program.template.is_one_by_one:
        per_variable = 0.6  # Compiling each scenario costs more than another pass over the data.
    elif program.is_linear and len(samples) > 20 * program.dimension**2:
        per_variable = 5.0  # A pass over the data costs more than a larger simplex run.
    size = max(8, math.ceil(per_variable * program.dimension / math.sqrt(program.template.width)))
    return min(size, max(1, _MOST_MATRIX_LOAD // max(program.template.matrix_load, 1)))


def choose_start(program: Program, samples: Samples, near: Design | None) -> Indices:
    """Return the samples to solve for first: the tightest at ``near``, or some from all over."""
    count = 2 * choose_batch_size(program, samples)
    if near is None:
        return evenly_spaced(samples, count)
    if program.penalty is not None:  # Each violated scenario will be in the support.
        count += int(1.5 * scan(samples, program.quick_score, near, 1).violators)
    distinct = program.penalty is None
    return scan(samples, program.quick_score, near, count, above=-np.inf, distinct=distinct).ids


def _solve_groups(
    generate: Generate, program: Program, samples: Samples, near: Design | None
) -> Solved | Declined:
    """Solve for single rows, and return the groups that they belong to as the support."""
    groups = samples.at_ranks(np.arange(len(samples)))
    rows, owners = samples.rows(groups), np.repeat(groups, samples.sizes(groups))
    solved = find_optimum(generate, program, _Renumbered(samples.take(groups), rows), near)
    if isinstance(solved, Declined):
        return solved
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


def _solve_pilot(generate: Generate, program: Program, samples: Samples) -> Design | None:
    """Return a design near the optimum under a penalty, or None. Pilots have pilots in turn."""
    count = min(int(_PILOT_SHARE * len(samples)), _LARGEST_PILOT)
    if count < _SMALLEST_PILOT or program.penalty is None:
        return None
    pool = Pool(samples, evenly_spaced(samples, count))
    dearer = replace(program, penalty=program.penalty * len(samples) / count)
    near = _solve_pilot(generate, dearer, pool)
    solved = _solve_through_pool(generate, dearer, pool, near, confirm=False)
    return None if isinstance(solved, Declined) or solved.design.failure else solved.design


def _solve_through_pool(
    generate: Generate,
    program: Program,
    samples: Samples,
    near: Design | None,
    start: Indices | None = None,
    *,
    confirm: bool = True,
) -> Solved | Declined:
    """Solve on a pool, and refill it from a pass over all samples, until none of them violates."""
    numbers = batches.numbers_per_row(samples.take(samples.at_ranks(np.arange(1))))
    numbers = max(numbers, program.template.width // 4)
    step = choose_batch_size(program, samples)
    size = max(_POOL_NUMBERS // numbers, _POOL_BATCHES * step)
    if len(samples) > _LEAST_POOLS_IN_DATA * size:
        start = choose_start(program, samples, near) if start is None else start
        size = max(size, 2 * len(start))
    if start is None or len(samples) <= _LEAST_POOLS_IN_DATA * size:
        return generate(program, samples, start, near, confirm=confirm)
    score = program.quick_score
    ids = np.union1d(evenly_spaced(samples, size), start)
    while True:
        pool = Pool(samples, ids)
        solved = generate(program, pool, start, near, confirm=confirm)
        if isinstance(solved, Declined):
            return solved
        near = solved.design
        # To save sorting, the pass ignores rows with more slack than this quantile of the pool.
        rank = len(solved.ids) + size * len(pool) // (4 * len(samples))
        margin = scan(pool, score, solved.design, rank + 1, above=-np.inf).scores[-1]
        nearest = scan(samples.without(ids), score, solved.design, size, above=min(margin, 0))
        if nearest.violators == 0:
            return solved
        first = nearest.ids[: min(nearest.violators, step)]
        ids, start = np.union1d(ids, nearest.ids), np.union1d(solved.ids, first)
