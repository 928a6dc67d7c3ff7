"""The last word on many claims at once: one pass in which the user's callable judges each entry."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from operator import add
from typing import Self, TypeVar

import numpy as np

from riskcert.compression.violators import require_all_met
from riskcert.samples import Samples, batches
from riskcert.samples.batches import Indices
from riskcert.samples.block import NO_INDICES, Block
from riskcert.scenario.allowances import Allowance
from riskcert.scenario.cvx.affine import AffineForm, MatrixCheck
from riskcert.scenario.cvx.template import Template
from riskcert.scenario.search.design import Design

T = TypeVar("T")

# Larger temporaries go back to the system when freed, and getting them again costs more than the
# arithmetic. Each constraint adds to the fixed cost of a call, and so earns a larger part.
_NUMBERS_PER_CONSTRAINT = 2**17
_FEWEST_ROWS = 16


@dataclass(frozen=True)
class Failures:
    """Each pair of a sample and a residual in which a design fails, in the samples' order.

    Attributes:
        is_compared: Whether every row's residuals were those of matrices, which cannot couple rows.
    """

    ids: Indices
    columns: Indices
    is_compared: bool = False

    @classmethod
    def find(
        cls, template: Template, design: Design, samples: Samples, form: AffineForm | None = None
    ) -> Self:
        """Return where ``design`` fails. A group fails in an entry if any of its rows does."""
        check = None if form is None else MatrixCheck(form, design.point)
        visit = partial(_find_in_block, template, design, check)
        blocks = fold_in_parts(samples, template, visit, add)
        ids, columns, counts, agrees = zip(*blocks, strict=True)
        require_all_met(len(samples), sum(counts), samples.unit)
        return cls(np.concatenate(ids), np.concatenate(columns), all(agrees))

    def of_worst_claim(self, allowance: Allowance) -> Indices:
        """Return the samples that fail that claim of ``allowance`` on which most of them do."""
        own = (self.columns >= allowance.columns.start) & (self.columns < allowance.columns.stop)
        if allowance.is_each and own.any():
            own = self.columns == np.bincount(self.columns[own]).argmax()
        return np.unique(self.ids[own])


def fold_in_parts(
    samples: Samples, template: Template, visit: Callable[[Block], T], merge: Callable[[T, T], T]
) -> T:
    """Return `Samples.fold`, on blocks so small that the callable's copies reuse their memory."""
    return samples.fold(partial(_visit_parts, template, visit, merge), merge)


def _visit_parts(
    template: Template, visit: Callable[[Block], T], merge: Callable[[T, T], T], block: Block
) -> T:
    width = max(template.width, batches.numbers_per_row(block.batch))
    step = max(_NUMBERS_PER_CONSTRAINT * len(template.columns) // width, _FEWEST_ROWS)
    if block.edges is not None or len(block.hidden) or len(block.ids) <= step:
        return visit(block)
    parts = (slice(start, start + step) for start in range(0, len(block.ids), step))
    return reduce(
        merge, (visit(Block(block.ids[at], batches.take(block.batch, at))) for at in parts)
    )


def _find_in_block(
    template: Template, design: Design, check: MatrixCheck | None, block: Block
) -> list[tuple[Indices, Indices, int, bool]]:
    if len(block.ids) == 0:
        return [(NO_INDICES, NO_INDICES, 0, True)]
    table = template.table(design.point, block.batch)
    fails = ~(table <= design.tolerances.tolerance)
    if not table.min() > -np.inf:  # An infinite cell must not pass as met.
        fails |= np.isneginf(table)
    if block.edges is not None:
        fails = np.logical_or.reduceat(fails, block.edges[:-1])
    fails[block.hidden] = False
    rows, columns = np.divmod(np.flatnonzero(fails), template.width)
    agrees = check is not None and check.agrees(block.batch, [table])
    return [(block.ids[rows], columns, len(block.ids) - len(block.hidden), agrees)]
