"""Passes over the private rows. Each sees the same rows in the same parts, and adds up counts."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add, iadd
from typing import NamedTuple, Self, TypeVar

import numpy as np

from riskcert.private.domain import Domain
from riskcert.private.holdout import CHOOSING, HELD_OUT, SecretSplit
from riskcert.private.inputs import BatchLayout, Inputs
from riskcert.private.losses import DeclaredLoss
from riskcert.samples import batches
from riskcert.samples.batches import Batch, Indices
from riskcert.samples.block import Block

T = TypeVar("T")

# Binned cells take a byte each. A larger table is read again in each pass.
_MOST_KEPT = 2**28
_BLOCKS_JOINED = 8  # Each block makes histograms of its own, so fewer blocks are quicker.


class LabelledRows(NamedTuple):
    """Features, as they came or as levels by [column, row], and the kind of each target."""

    features: Batch
    kinds: Indices


class Parts(NamedTuple):
    """One block, split. ``unknown`` counts the held-out rows on which every answer is wrong."""

    choosing: LabelledRows
    held_out: LabelledRows
    unknown: int


@dataclass(frozen=True)
class Passes:
    """The rows of one fit, to be counted as often as a model needs."""

    inputs: Inputs
    loss: DeclaredLoss
    split: SecretSplit
    domain: Domain | None = None
    kept: list[Parts] | None = None

    def bin_cells(self, domain: Domain) -> Self:
        """Return passes whose features are the levels of ``domain``."""
        passes = replace(self, domain=domain)
        # Dask may order rows anew at each reading. A row would then meet another coin, and could
        # both choose and be held out.
        if not self.inputs.on_dask and self.inputs.count * len(domain.columns) > _MOST_KEPT:
            return passes
        blocks = passes.add_up(_put_in_list, iadd)
        kept = []
        while blocks:
            kept.append(_join(blocks[:_BLOCKS_JOINED]))
            del blocks[:_BLOCKS_JOINED]
        return replace(passes, kept=kept)

    def add_up(self, count: Callable[[Parts], T], merge: Callable[[T, T], T] = add) -> T:
        """Return the sum of ``count`` over the blocks."""
        if self.kept is not None:
            return reduce(merge, map(count, self.kept))
        parts_of = partial(_split_block, self.inputs.layout, self.loss, self.split, self.domain)
        return self.inputs.fold(lambda block: count(parts_of(block)), merge)


def _split_block(
    layout: BatchLayout, loss: DeclaredLoss, split: SecretSplit, domain: Domain | None, block: Block
) -> Parts:
    features, targets = layout.split(block.batch)
    kinds, roles = loss.find_kinds(targets), split.assign_roles(block.ids)

    def take_part(role: int) -> LabelledRows:
        # Every candidate is wrong on an unknown target, so such a row cannot sway the choice.
        rows = np.flatnonzero((roles == role) & (kinds >= 0))
        taken = batches.take(features, rows)
        return LabelledRows(taken if domain is None else domain.find_levels(taken), kinds[rows])

    return Parts(
        take_part(CHOOSING), take_part(HELD_OUT), int(np.sum((roles == HELD_OUT) & (kinds < 0)))
    )


def _put_in_list(parts: Parts) -> list[Parts]:
    return [parts]


def _join(blocks: list[Parts]) -> Parts:
    choosing, held_out, unknown = zip(*blocks, strict=True)
    return Parts(_stack(choosing), _stack(held_out), sum(unknown))


def _stack(blocks: Iterable[LabelledRows]) -> LabelledRows:
    features, kinds = zip(*blocks, strict=True)
    return LabelledRows(np.hstack(features), np.hstack(kinds))
