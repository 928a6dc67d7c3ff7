"""The last word on many claims at once: one pass in which the user's callable judges each entry."""

from dataclasses import dataclass
from functools import partial
from operator import add
from typing import Self

import numpy as np

from riskcert.compression.violators import require_all_met
from riskcert.samples import Samples
from riskcert.samples.batches import Indices
from riskcert.samples.block import NO_INDICES, Block
from riskcert.scenario.allowances import Allowance
from riskcert.scenario.cvx.template import Template
from riskcert.scenario.search.design import Design


@dataclass(frozen=True)
class Failures:
    """Each pair of a sample and a residual in which a design fails, in the samples' order."""

    ids: Indices
    columns: Indices

    @classmethod
    def find(cls, template: Template, design: Design, samples: Samples) -> Self:
        """Return where ``design`` fails. A group fails in an entry if any of its rows does."""
        blocks = samples.fold(partial(_find_in_block, template, design), add)
        ids, columns, counts = zip(*blocks, strict=True)
        require_all_met(len(samples), sum(counts), samples.unit)
        return cls(np.concatenate(ids), np.concatenate(columns))

    def of_worst_claim(self, allowance: Allowance) -> Indices:
        """Return the samples that fail that claim of ``allowance`` on which most of them do."""
        own = (self.columns >= allowance.columns.start) & (self.columns < allowance.columns.stop)
        if allowance.is_each and own.any():
            own = self.columns == np.bincount(self.columns[own]).argmax()
        return np.unique(self.ids[own])


def _find_in_block(
    template: Template, design: Design, block: Block
) -> list[tuple[Indices, Indices, int]]:
    if len(block.ids) == 0:
        return [(NO_INDICES, NO_INDICES, 0)]
    table = template.table(design.point, block.batch)
    fails = ~(table <= design.tolerances.tolerance)
    if not table.min() > -np.inf:  # An infinite cell must not pass as met.
        fails |= np.isneginf(table)
    if block.edges is not None:
        fails = np.logical_or.reduceat(fails, block.edges[:-1])
    fails[block.hidden] = False
    rows, columns = np.divmod(np.flatnonzero(fails), template.width)
    return [(block.ids[rows], columns, len(block.ids) - len(block.hidden))]
