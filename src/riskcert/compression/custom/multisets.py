"""A user's compression as a map between multisets, in which copies of a sample are alike."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from riskcert.errors import LearnerError, RiskcertError
from riskcert.samples import batches
from riskcert.samples.batches import Batch
from riskcert.samples.keys import equality_keys

Compress = Callable[[Batch], Iterable[int]]
RowList = tuple[int, ...]


class BoundCompression:
    """``compress``, applied to ordered selections of the rows of ``samples``.

    Attributes:
        calls: How many times ``compress`` has run.
    """

    def __init__(self, compress: Compress, samples: Batch) -> None:
        self.compress = compress
        self.samples = batches.map_leaves(batches.from_arrow, samples)
        self.keys: list[int] = equality_keys(self.samples).tolist()
        self.calls = 0

    def kept(self, rows: Sequence[int]) -> RowList:
        """Return those of ``rows`` that the compression keeps when it is given them in order."""
        if len(rows) == 0:
            return ()
        self.calls += 1
        try:
            selection = batches.take(self.samples, np.array(rows, np.int64))
            returned = self.compress(batches.map_leaves(_reset_index, batches.copied(selection)))
        except RiskcertError:
            raise
        except Exception as error:
            raise LearnerError(
                f"The compression raised {type(error).__name__} on {len(rows)} of the samples: "
                f"{error}. A compression must work on any selection of them."
            ) from error
        return tuple(rows[position] for position in _check_positions(returned, len(rows)))

    def content(self, rows: Iterable[int]) -> Counter[int]:
        """Return the multiset that ``rows`` hold."""
        return Counter(self.keys[row] for row in rows)

    def keeps(self, rows: Sequence[int], expected: Iterable[int]) -> bool:
        """Return whether the compression of ``rows`` is the multiset that ``expected`` hold."""
        return self.content(self.kept(rows)) == self.content(expected)


def _reset_index(leaf: Any) -> Any:
    # So that pandas' own row numbers, as from idxmax, are those within the selection.
    is_pandas = batches.is_a(leaf, "pandas", "DataFrame", "Series")
    if is_pandas and leaf.index.name is None and leaf.index.dtype.kind == "i":
        return leaf.reset_index(drop=True)
    return leaf


def _check_positions(returned: Any, length: int) -> list[int]:
    try:
        positions = np.array(list(returned) if np.iterable(returned) else [returned])
    except ValueError as error:
        raise LearnerError(f"A compression must return one flat list of rows: {error}") from error
    if positions.size == 0:
        return []
    if positions.dtype.kind not in "iu" or positions.min() < 0 or positions.max() >= length:
        raise LearnerError(
            f"A compression must return row numbers from 0 to {length - 1}; got "
            f"{np.array2string(positions, threshold=8)}."
        )
    return sorted(set(positions.ravel().tolist()))
