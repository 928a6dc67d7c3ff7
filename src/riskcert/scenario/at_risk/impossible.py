"""The scenarios that no design could meet, even alone."""

import numpy as np

from riskcert.compression import scan
from riskcert.samples import Samples
from riskcert.samples.batches import Indices
from riskcert.samples.numbered import Pool
from riskcert.scenario.search.program import Program
from riskcert.scenario.solvers.faults import Failure

# Suspects are solved for in batches that double up to this size, for as long as they are feasible.
_MOST_AT_ONCE = 64


def impossible_among(program: Program, samples: Samples, suspects: Indices) -> Indices:
    """Return those of the ``suspects`` that are infeasible on their own. Give the worst first.

    A design for some of them clears every other that it meets, so few solves are needed.
    """
    pool, found, size = Pool(samples, suspects), [], 1
    while len(suspects):
        pieces = program.template.pieces(pool.take(suspects[:size]))
        design = program.subproblem.solve_under([piece.constraint for piece in pieces])
        if design.failure is Failure.INFEASIBLE and size > 1:
            size = 1
            continue
        tried, suspects = suspects[:size], suspects[size:]
        if design.failure is Failure.INFEASIBLE:
            found.append(tried[0])
            continue
        size = min(2 * size, _MOST_AT_ONCE)
        if design.point is not None and len(suspects):
            violators = scan(Pool(pool, suspects), program.score, design).ids
            suspects = suspects[np.isin(suspects, violators)]
    return np.array(found, np.int64)
