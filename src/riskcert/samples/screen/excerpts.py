"""The rows that the screen looks at: all of a small table, and stretches of a large one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import iadd
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from riskcert.arrays import Floats
from riskcert.samples import batches
from riskcert.samples.batches import Batch, Indices
from riskcert.samples.block import Block
from riskcert.samples.keys import Keys
from riskcert.samples.numbered import Samples
from riskcert.samples.screen import neighbours
from riskcert.samples.screen.columns import (
    INDEX,
    MOST_COLUMNS,
    Kind,
    Meaning,
    Part,
    as_floats,
    chosen_columns,
    meaning_of,
    parts_of,
)

if TYPE_CHECKING:
    from riskcert.tables import Table

# From some samples to how wrong a given model is on each row.
Errors = Callable[[Batch], Floats]

ERROR = "the model's error"
STRETCHES = 8
KEYS_KEPT = 2**14
_CELLS, _FEWEST_ROWS = 2**15, 480
_ROWS_OF_A_GROUP = 8
_MOST_CLASSES = 200


@dataclass(frozen=True)
class Source:
    """The table that the samples came from, row for row.

    Attributes:
        table: All of it. Columns that are not used may explain or reveal the order of the rows.
        used: The columns that the samples hold.
        target: The column that is predicted, if any.
    """

    table: "Table"
    used: Sequence[str]
    target: str | None = None


@dataclass(frozen=True)
class Column:
    """What is known of one column, which has this ``number`` in its ``part``."""

    part: Part
    number: int
    kind: Kind
    used: bool
    is_target: bool
    names_subgroups: bool = False

    @property
    def title(self) -> str:
        """What a message calls it."""
        return self.part.title(self.number)

    @property
    def meaning(self) -> Meaning:
        """What its name or its place says that it holds."""
        if self.names_subgroups or (self.is_target and self.kind == "text"):
            return "label"
        return None if self.part.name in (None, INDEX) else meaning_of(self.part.name)

    @property
    def may_be_time(self) -> bool:
        """Whether its type or its name says that it holds the time of each row."""
        is_typed = self.kind in ("date", "time") and self.meaning != "birth"
        return is_typed or (self.meaning in ("timestamp", "clock") and not self.is_target)


class Evidence(NamedTuple):
    """What was seen, as a clause; the column that may name the units; or a mere counter."""

    seen: str
    unit: Column | None = None
    counter: Column | None = None


@dataclass(frozen=True)
class Excerpt:
    """Some samples as numbers, with one row of ``values`` for each column.

    Attributes:
        values: Each sample, or the first row of each group.
        means: The same, but with a group's numbers averaged over some of its rows.
    """

    ids: Indices
    keys: Keys
    columns: list[Column]
    values: Floats
    means: Floats

    @cached_property
    def ascending(self) -> Floats:
        """Each row of ``means``, sorted."""
        return np.sort(self.means)

    @cached_property
    def levels(self) -> Indices:
        """How many different values each row of ``means`` holds."""
        rises = self.ascending[:, 1:] > self.ascending[:, :-1]
        return np.asarray(rises.view(np.uint8).sum(axis=1, dtype=np.uint32).astype(np.int64) + 1)

    def quantile(self, share: float) -> Floats:
        """Return this quantile of each row of ``means``, as a column."""
        if not np.isnan(self.ascending[:, -1]).any():
            return self.ascending[:, int(share * len(self.ids)), None]
        present = np.count_nonzero(~np.isnan(self.ascending), axis=1, keepdims=True)
        return np.take_along_axis(self.ascending, (share * present).astype(np.int64), 1)

    def in_order(self, order: Indices) -> Self:
        """Return the samples at these positions."""
        arrays = {name: getattr(self, name)[..., order] for name in ("ids", "keys", "values")}
        return replace(self, **arrays, means=self.means[:, order])

    def where(self, *kinds: Kind) -> NDArray[np.bool_]:
        """Return which columns are used, and of one of these ``kinds``."""
        return np.array([column.used and column.kind in kinds for column in self.columns], bool)

    def ranks(self, tested: Indices) -> Floats:
        """Return the centred ranks of these columns."""
        return neighbours.ranked(self.means[tested], self.where("text")[tested])


class Reader:
    """Reads excerpts. The first costs no more than the pass that takes the fingerprint.

    Attributes:
        first: Evenly spaced stretches of neighbouring samples.
        some_keys: The keys below a limit: a random share of the samples, with all their copies.
    """

    def __init__(
        self,
        samples: Samples,
        source: Source | None,
        errors: Errors | None,
        by: str | int | None = None,
    ) -> None:
        self.samples, self.source, self._errors, self._by = samples, source, errors, by
        total = len(samples)
        width = len(source.table.columns) if source else samples.width or MOST_COLUMNS
        length = min(max(_FEWEST_ROWS, _CELLS // width), KEYS_KEPT)
        ranks = np.arange(min(total, length))
        if total > length:
            # The second half is read at the same places as the first, since it may mirror it.
            each, starts = length // STRETCHES // 8 * 8, np.arange(4) * (total // 64 * 8)
            starts = np.append(starts, starts + total // 2)
            ranks = (starts[:, None] + np.arange(each)).ravel()
        limit = np.uint64(min(2**64 - 1, 2**64 * KEYS_KEPT // total))
        self.first, self.some_keys = self._read(samples.at_ranks(ranks), limit)

    def is_whole(self, excerpt: Excerpt) -> bool:
        """Return whether ``excerpt`` holds every sample."""
        return len(excerpt.ids) == len(self.samples)

    def for_claim(self, excerpt: Excerpt) -> Excerpt:
        """Return ``excerpt``; or, for a given model, one in which only its errors are used."""
        if self._errors is None:
            return excerpt
        errors = self._errors(
            _spread_rows(self._block(excerpt.ids, self.samples.take(excerpt.ids)))
        )
        errors = errors.reshape(1, len(excerpt.ids), -1)
        columns = [replace(column, used=False) for column in excerpt.columns]
        columns.append(Column(Part(errors, 1, None, ERROR), 0, "number", True, True))
        values = np.vstack([excerpt.values, errors[..., 0]])
        means = np.vstack([excerpt.means, errors.mean(axis=2)])
        return replace(excerpt, columns=columns, values=values, means=means)

    def bands(self, column: int, size: int) -> Excerpt:
        """Return about ``size`` samples: all whose value in ``column`` lies in some narrow bands.

        So a sample comes with its copies and with its neighbours in that column's order.
        """
        if self.is_whole(self.first):
            return self.first
        if len(self.samples) <= size:
            return self._read(self.samples.at_ranks(np.arange(len(self.samples))))[0]
        known = self.first.values[column]
        starts = (np.arange(STRETCHES) + 0.5) / (STRETCHES + 1)
        ends = starts + min(size / len(self.samples) / STRETCHES, 0.1)
        low, high = np.quantile(known[np.isfinite(known)], [starts, ends])
        if self.source is None:
            ids = np.concatenate(self.samples.fold(partial(_in_bands, column, low, high), iadd))
        else:
            every = self.samples.at_ranks(np.arange(len(self.samples)))
            frame = self.source.table.frame.select(self.first.columns[column].part.name)
            (ids,) = _in_bands(0, low, high, self._block(every, frame[self.samples.rows(every)]))
        return self._read(ids[: 4 * size])[0] if len(ids) else self.first

    def _read(self, ids: Indices, limit: np.uint64 | None = None) -> tuple[Excerpt, Keys]:
        visit = partial(_gather, ids, limit or np.uint64(0), self.source is None)
        rows, keys, below = zip(*self.samples.fold_with_fingerprint(visit, iadd), strict=True)
        if self.source is not None:
            batch = _spread_rows(self._block(ids, self.source.table.frame[self.samples.rows(ids)]))
        else:
            found = [each for each in rows if each is not None]
            batch = found[0] if len(found) == 1 else batches.concatenate(found)
        return self._excerpt(ids, np.concatenate(keys), batch), np.concatenate(below)

    def _is_by(self, part: Part, number: int) -> bool:
        if part.name is None:
            return (
                part.owner == "X" and isinstance(self._by, int) and self._by % part.width == number
            )
        return part.name == self._by

    def _block(self, ids: Indices, rows: Batch) -> Block:
        edges = np.append(0, np.cumsum(self.samples.sizes(ids)))
        is_grouped = self.samples.unit == "group"
        return Block(ids, rows, edges if is_grouped else None)

    def _excerpt(self, ids: Indices, keys: Keys, batch: Batch) -> Excerpt:
        parts, columns, matrices = list(parts_of(batch)), [], [np.empty((0, batches.count(batch)))]
        target = parts[-1] if isinstance(batch, tuple) and len(batch) == 2 and parts else None
        for part, numbers in chosen_columns(parts):
            values, kinds = as_floats(part, numbers)
            used, is_target = part.name is not INDEX, part is target and part.width == 1
            if self.source is not None:
                is_target = part.name == self.source.target
                used = is_target or part.name in self.source.used
            if is_target and _are_classes(values[0]):
                kinds = ["text"]
            matrices.append(values)
            columns += [
                Column(part, number, kind, used, is_target, self._is_by(part, number))
                for number, kind in zip(numbers.tolist(), kinds, strict=True)
            ]
        values = means = matrices[1] if len(matrices) == 2 else np.concatenate(matrices)
        if self.samples.unit == "group":
            spread = values.reshape(len(values), len(ids), _ROWS_OF_A_GROUP)
            are_numbers = np.array([column.kind == "number" for column in columns], bool)
            values = spread[:, :, 0]
            means = np.where(are_numbers[:, None], spread.mean(axis=2), values)
        return Excerpt(ids, keys, columns, values, means)


def _are_classes(values: Floats) -> bool:
    levels = np.unique(values)
    return len(levels) <= min(_MOST_CLASSES, len(values) / 2) and bool(np.all(levels % 1 == 0))


def _spread_rows(block: Block) -> Batch:
    """Return the samples; of each group, a fixed number of evenly spaced rows from its first."""
    if block.edges is None:
        return block.batch
    offsets = np.diff(block.edges)[:, None] * np.arange(_ROWS_OF_A_GROUP) // _ROWS_OF_A_GROUP
    return batches.take(block.batch, (block.edges[:-1, None] + offsets).ravel())


def _gather(
    ids: Indices, limit: np.uint64, with_rows: bool, block: Block
) -> list[tuple[Batch, Keys, Keys]]:
    keys, positions, rows = block.keys(), block.positions(ids), None
    if with_rows and len(positions):
        rows = _spread_rows(block if len(positions) == len(keys) else block.select(positions))
    return [(rows, keys[positions], keys[keys <= limit][:KEYS_KEPT])]


def _in_bands(column: int, low: Floats, high: Floats, block: Block) -> list[Indices]:
    if len(block.ids) == 0:
        return [block.ids]
    batch = block.batch if block.edges is None else batches.take(block.batch, block.edges[:-1])
    chosen = chosen_columns(list(parts_of(batch)))
    part, number = [(part, number) for part, numbers in chosen for number in numbers][column]
    (values,), _ = as_floats(part, np.array([number]))
    band = np.searchsorted(low, values, side="right") - 1
    return [block.ids[(band >= 0) & (values <= high[band])]]
