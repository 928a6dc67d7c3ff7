"""Moving a design just inside the limits that whole sets of scenarios lie on.

A solver leaves a design a rounding error to either side of its limits. Where scenarios repeat, or
a limit binds in all of them, the wrong side fails a user's exact test in a real share of cases.
"""

from dataclasses import replace

import numpy as np

from riskcert.errors import SolverError
from riskcert.scenario.cvx.residuals import Array
from riskcert.scenario.cvx.template import Built, Template
from riskcert.scenario.search.design import Design
from riskcert.scenario.search.outcome import Solved
from riskcert.scenario.solvers.faults import RowFault
from riskcert.scenario.solvers.limits import seconds_left

# Another order of summation moves a residual by less than this share of the size of its terms.
REORDERING = 1e-14
# The margin is the larger of this multiple of the miss...
_OF_MISS = 4.0
# ...and this share of the size of the terms, which is well above their rounding.
_OF_SIZE = 1e-12
# If that is not enough, it is tried at these multiples.
_GROWTH = (1, 30, 900)
# The moved design must agree with the first to this share of its largest entry.
_SAME_DECISION = 1e-6


def measure_clearance(template: Template, design: Design) -> Array:
    """Return how far below 0 each residual must be, to stay there in any order of summation.

    NumPy sums ``z @ x`` in one order for a batch and in another for one scenario. That makes no
    difference to a design of round numbers, which here are those that single precision holds.
    """
    values = (np.abs(design.point.variables[each.id]) for each in template.variables)
    if template.has_recourse or all(np.array_equal(each, np.float32(each)) for each in values):
        return np.zeros(1)
    return np.asarray(REORDERING * design.tolerances.size * template.has_sums)


def move_inside(solved: Solved, others: Built) -> Solved:
    """Return the same decision, such that it misses none of the ``others`` even by rounding.

    A design that misses none, such as one at round numbers, stays. So does one that cannot move.
    """
    design, tolerances = solved.design, solved.design.tolerances
    if solved.with_margins is None:
        return solved
    clearance = measure_clearance(others.template, design)
    worst = others.table(design.point).max(axis=0) + clearance
    if not np.any(worst > 0) or not np.isfinite(worst).all():
        return solved
    margins = np.maximum(_OF_MISS * np.maximum(worst, tolerances.error), _OF_SIZE * tolerances.size)
    chosen = worst >= -tolerances.active
    for growth in _GROWTH:
        try:
            moved = solved.with_margins(growth * margins * chosen)
        except (SolverError, RowFault):
            seconds_left()
            moved = None
        if moved is None or not moved.has_decision_of(design, _SAME_DECISION):
            chosen = worst > 0  # Limits may leave no room between them: move only the missed ones.
        elif np.all(others.table(moved.point) <= -clearance):
            moved = replace(moved, dual_sizes=design.dual_sizes, binding=design.binding)
            return replace(solved, design=moved)
    return solved
