"""Judging scenarios against a design, a few at a time so that their residuals stay in the cache."""

from collections.abc import Callable, Iterator

import numpy as np

from riskcert.samples import batches
from riskcert.samples.batches import Batch
from riskcert.scenario.cvx.affine import AffineForm, Comparison, features
from riskcert.scenario.cvx.linear import entries
from riskcert.scenario.cvx.residuals import Array
from riskcert.scenario.cvx.template import Template
from riskcert.scenario.search.design import Design
from riskcert.scenario.solvers.limits import seconds_left

_RESIDUALS_AT_ONCE, _FEWEST_ROWS = 2**19, 256


def score(template: Template, design: Design, batch: Batch) -> Array:
    """Return one number for each scenario: above 0, or NaN, if it violates ``design``."""
    return _scores(design, batch, template.width, lambda part: template.table(design.point, part))


def quick_score(form: AffineForm, design: Design, batch: Batch) -> Array:
    """Return `score` from the matrices, without the callable. No certificate rests on this."""
    if design.point is None:
        return np.ones(batches.count(batch))
    coefficients = form.at(entries(design.point, form.variables))

    def table(part: Batch) -> Array:
        with np.errstate(all="ignore"):
            return form.residuals(coefficients, features(part))

    return _scores(design, batch, len(coefficients), table)


def compared_score(
    template: Template, comparison: Comparison, design: Design, batch: Batch
) -> Array:
    """Return by how much each scenario fails by the callable, if the matrices say the same."""
    largest = [np.zeros(0)]
    for part in parts(batch, template.width):
        tables = template.tables(design.point, part)
        comparison.require(part, tables)
        worst = np.zeros(len(tables[0]))
        for table in tables:
            if table.max() > 0:
                np.maximum(worst, table.max(axis=1), out=worst)
        largest.append(worst)
    return np.concatenate(largest)


def parts(batch: Batch, width: int) -> Iterator[Batch]:
    """Yield ``batch`` in parts, given that each scenario has ``width`` residuals."""
    rows, step = batches.count(batch), max(_RESIDUALS_AT_ONCE // width, _FEWEST_ROWS)
    for start in range(0, rows, step):
        seconds_left()
        yield batch if rows <= step else batches.take(batch, slice(start, start + step))


def _scores(design: Design, batch: Batch, width: int, table: Callable[[Batch], Array]) -> Array:
    if design.point is None or batches.count(batch) == 0:
        return np.ones(batches.count(batch))
    scores = [design.tolerances.scores(table(part)) for part in parts(batch, width)]
    return scores[0] if len(scores) == 1 else np.concatenate(scores)
