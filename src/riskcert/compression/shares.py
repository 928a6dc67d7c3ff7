"""The rows within samples, and what each sample counts for when some of its rows fail.

The rows of a group are not independent, so no count or order statistic is ever taken over them. A
group counts as 1 if any of its rows fails. For a claim per row, it counts as the share that fail.
"""

from functools import cached_property, partial
from operator import add

import numpy as np

from riskcert.arrays import Floats, Mask
from riskcert.compression.violators import Score, Scores, require_all_met, scores_of
from riskcert.samples import Samples
from riskcert.samples.batches import Indices
from riskcert.samples.block import Block, rows_of_groups
from riskcert.samples.splits import betting_order


class RowsOf:
    """The rows of ``samples``, sample after sample. Every array here is in that order.

    Attributes:
        numbers: Each row's number in the user's input, so that ``y[numbers]`` holds their truths.
        samples_of_rows: The number of each row's sample.
    """

    def __init__(self, samples: Samples) -> None:
        self.samples, ids = samples, samples.ids()
        self.numbers = samples.rows(ids)
        self.samples_of_rows = np.repeat(ids, samples.sizes(ids))

    def scores(self, score: Score, model: object) -> Scores:
        """Return the score of every row."""
        found = np.concatenate(self.samples.fold(partial(_row_scores, score, model), add))
        require_all_met(len(self.numbers), len(found), "row")
        return found

    def table(self, describe: Score, model: object) -> Floats:
        """Return the several numbers that ``describe`` gives for every row."""
        found = np.concatenate(self.samples.fold(partial(_row_table, describe, model), add))
        require_all_met(len(self.numbers), len(found), "row")
        return found

    def losses(self, failed: Mask, among: Mask | None = None) -> Floats:
        """Return what each sample counts for: 0 or 1, or its share in the order of the bets.

        With ``among``, only those rows are looked at, and a sample that has none is left out.
        """
        owners, total = self.samples_of_rows, self.samples.total
        if among is not None:
            owners, failed = owners[among], failed[among]
        if self.samples.are_single_rows:
            return failed.astype(float)
        sizes = np.bincount(owners, minlength=total)
        failures = np.bincount(owners[failed], minlength=total)
        if not self.samples.have_shares:
            return np.asarray(failures[sizes > 0] > 0, float)
        order = self._order[sizes[self._order] > 0]
        return np.asarray(failures[order] / sizes[order])

    @cached_property
    def _order(self) -> Indices:
        return betting_order(self.samples)


def _row_scores(score: Score, model: object, block: Block) -> list[Scores]:
    if len(block.ids) == 0:
        return [np.empty(0)]
    return [np.delete(scores_of(score, model, block.batch), _hidden_rows(block))]


def _row_table(describe: Score, model: object, block: Block) -> list[Floats]:
    if len(block.ids) == 0:
        return []
    return [np.delete(np.asarray(describe(model, block.batch), float), _hidden_rows(block), axis=0)]


def _hidden_rows(block: Block) -> Indices:
    return block.hidden if block.edges is None else rows_of_groups(block.edges, block.hidden)[0]
