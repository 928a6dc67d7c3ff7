"""How many scenarios always suffice for a convex program, read from its model alone.

With d variables in the scenarios' constraints, d + 1 do, by Helly's theorem. If no set of scenarios
can make the program infeasible, d do.
"""

from collections import defaultdict

import numpy as np

from riskcert.samples.batches import Batch
from riskcert.scenario.cvx.residuals import Point, has_residual
from riskcert.scenario.cvx.stated import count_freedom
from riskcert.scenario.cvx.structure import has_domain, signs_in
from riskcert.scenario.search.program import Program

# With more variables, the a priori bound is no lower than the compression's.
_MOST_VARIABLES = 100
# Attributes that limit a variable entry by entry, as its domain shows. Others tie entries together.
_ENTRYWISE = {"nonneg", "nonpos", "pos", "neg", "bounds"}


def largest_support(program: Program, n: int, batch: Batch) -> int | None:
    """Return the largest support, or None where using it would not pay.

    ``batch`` only shows the layout of a scenario.
    """
    template, is_known = program.template, program.has_one_shape
    count = sum(map(count_freedom, template.variables)) if is_known else program.dimension
    if not program.has_unique_optimum or not 0 < count <= min(_MOST_VARIABLES, n - 1):
        return None
    is_feasible = (
        (is_known or not (template.is_one_by_one or template.has_recourse))
        and (
            _holds_at_origin(program)
            or _has_loosening_columns(program)
            or _can_always_give_way(program, batch)
        )
        and not has_domain(program.objective.expr)
    )
    return count if is_feasible else count + 1


def _holds_at_origin(program: Program) -> bool:
    """Return whether the design 0 meets every scenario, as it does z @ x <= 1."""
    form = program.form
    if not form or form.offsets[:, 1:].any() or np.any(form.offsets[:, 0] > 0):
        return False
    origin = Point(
        {each.id: np.zeros(each.shape) for each in program.variables}, program.parameters
    )
    with np.errstate(all="ignore"):
        return all(
            has_residual(each) and np.all(origin.residual(each) <= 0) for each in program.all_hard
        )


def _has_loosening_columns(program: Program) -> bool:
    """Return `_can_always_give_way` by the matrices, which show the signs of coefficients too."""
    if not program.matrices or not (form := program.matrices.form):
        return False
    fixed, width = program.matrices.fixed, form.offsets.shape[1]
    slopes, hard = (form.slopes @ fixed.entries).tocoo(), fixed.conic.A.tocoo()
    signs = np.append(
        np.sign(slopes.data) * (slopes.row % width == 0),
        np.sign(hard.data) * fixed.conic.is_inequality[hard.row],
    )
    columns, count = np.append(slopes.col, hard.col), hard.shape[1]
    loosens = np.abs(np.bincount(columns, signs, count)) == np.bincount(columns, minlength=count)
    return len(np.unique(slopes.row[loosens[slopes.col]] // width)) == len(form.offsets)


def _can_always_give_way(program: Program, batch: Batch) -> bool:
    """Return whether each constraint has a variable that loosens it without end, as in z <= x."""
    uncertain = [piece.constraint for piece in program.example(batch).pieces]
    signs: dict[int, set[int]] = defaultdict(set)
    for constraint in (*uncertain, *program.all_hard):
        for variable, sign in signs_in(constraint):
            is_plain = all(name in _ENTRYWISE for name, on in variable.attributes.items() if on)
            signs[variable.id].add(sign * is_plain)
    gives_way = all(
        any(signs[variable.id] in ({1}, {-1}) for variable in each.variables())
        for each in uncertain
    )
    return gives_way and not any(has_domain(side) for each in uncertain for side in each.args)
