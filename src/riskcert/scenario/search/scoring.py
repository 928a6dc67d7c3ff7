"""Judging scenarios against a design, a few at a time so that their residuals stay in the cache."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from riskcert.compression import scan
from riskcert.samples import Samples, batches
from riskcert.samples.batches import Batch
from riskcert.scenario.cvx.affine import AffineForm, MatrixCheck, features
from riskcert.scenario.cvx.linear import entries
from riskcert.scenario.cvx.residuals import Array, Point
from riskcert.scenario.cvx.template import Template
from riskcert.scenario.search.design import Design
from riskcert.scenario.search.tolerances import NO_TOLERANCES
from riskcert.scenario.solvers.limits import seconds_left

# 4 MB of residuals fit a processor's cache...
_RESIDUALS_AT_ONCE = 2**19
# ...but with fewer scenarios than this in a call, the callable's own overhead dominates.
_FEWEST_ROWS = 256
# The callable also makes copies of its scenarios, about so many for each batch.
_COPIES = 4


def score(template: Template, design: Design, batch: Batch) -> Array:
    """Return one number for each scenario: above 0, or NaN, if it violates ``design``."""
    return _score_in_parts(
        design, batch, _count_load(template, batch), lambda part: template.table(design.point, part)
    )


def quick_score(form: AffineForm, design: Design, batch: Batch) -> Array:
    """Return `score` from the matrices, without the callable. No certificate rests on this."""
    if design.point is None:
        return np.ones(batches.count(batch))
    coefficients = form.at(entries(design.point, form.variables))

    def table(part: Batch) -> Array:
        with np.errstate(all="ignore"):
            return form.residuals(coefficients, features(part))

    return _score_in_parts(design, batch, len(coefficients), table)


def score_and_compare(
    template: Template, comparison: MatrixCheck, design: Design, batch: Batch
) -> Array:
    """Return each scenario's largest excess over its tolerance by the callable, or 0.

    Where the matrices give other residuals, all the scenarios judged in that call get infinity.
    """
    largest, allowed = [np.zeros(0)], np.broadcast_to(design.tolerances.tolerance, template.width)
    for part in parts(batch, _count_load(template, batch)):
        tables = template.tables(design.point, part)
        worst = np.zeros(len(tables[0]))
        edges = np.cumsum([table.shape[1] for table in tables])[:-1]
        for table, limits in zip(tables, np.split(allowed, edges), strict=True):
            if table.max() > limits.min():
                np.maximum(worst, (table - limits).max(axis=1), out=worst)
        if not comparison.agrees(part, tables):
            worst[:] = np.inf
        largest.append(worst)
    return np.concatenate(largest)


def matrices_agree(template: Template, form: AffineForm, point: Point, samples: Samples) -> bool:
    """Return whether ``form`` gives the callable's residuals at ``point`` for all ``samples``."""
    score = partial(score_and_compare, template, MatrixCheck(form, point))
    return not np.isinf(scan(samples, score, Design(point, NO_TOLERANCES), 1).scores).any()


def parts(batch: Batch, width: int) -> Iterator[Batch]:
    """Yield ``batch`` in parts, given that each scenario has ``width`` residuals."""
    rows, step = batches.count(batch), max(_RESIDUALS_AT_ONCE // width, _FEWEST_ROWS)
    for start in range(0, rows, step):
        seconds_left()
        yield batch if rows <= step else batches.take(batch, slice(start, start + step))


def _count_load(template: Template, batch: Batch) -> int:
    """Return how many numbers in the cache one scenario takes, when the callable judges it."""
    copied = 0 if template.has_recourse else _COPIES * batches.numbers_per_row(batch)
    return max(template.width, copied // len(template.columns))


def _score_in_parts(
    design: Design, batch: Batch, width: int, table: Callable[[Batch], Array]
) -> Array:
    if design.point is None or batches.count(batch) == 0:
        return np.ones(batches.count(batch))
    scores = [design.tolerances.scores(table(part)) for part in parts(batch, width)]
    return scores[0] if len(scores) == 1 else np.concatenate(scores)
