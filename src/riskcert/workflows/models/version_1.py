"""Models of release 0.1.0, which held a word as a hash among the numbers that no cell may hold.

Their answers and their certificates' fingerprints depend on every constant here.
"""

from typing import Any, Self

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin

from riskcert.arrays import Floats
from riskcert.samples.keys import row_keys
from riskcert.tables import Table, converted
from riskcert.tables.spelling import is_missing_mark, plain_numbers
from riskcert.workflows.models.columns import Columns

_FIRST_WORD = 2.0**500


class HashedColumns(Columns, frozen=True, tag="hashes"):
    """The columns as one matrix, in which a missing cell is NaN.

    Attributes:
        missing: What the user declared to mean a missing cell, such as -999.
        known: The hashes of the words that the model knows, by column.
    """

    missing: tuple[str, ...] = ()
    known: dict[str, list[float]] = msgspec.field(default_factory=dict)

    def known_to(self, encoder: Any) -> Self:
        """Return the columns with the words that the model's ``encoder`` knows."""
        words = getattr(encoder, "words_", [])
        return msgspec.structs.replace(self, known={self.names[j]: w.tolist() for j, w in words})

    def inputs(self, table: Table) -> Floats:
        missing = [*self.missing, *table.options.get("missing", [])]
        cells = converted(table, self.names, text=list(self.wordy), missing=missing, rules=1).frame
        return self.matrix(cells.with_columns(self._as_known(cells[name]) for name in self.known))

    def _as_known(self, column: pl.Series) -> pl.Series:
        """Spell TRUE as true, or 1 as 1.0, where the rest of the training column made it so."""
        kinds, known = column.drop_nulls().unique(), self.known[column.name]
        lower = kinds.str.to_lowercase()
        others = lower.zip_with(lower.is_in(["true", "false"]), kinds + ".0")
        is_meant = np.isin(_hashes(others), known) & ~np.isin(_hashes(kinds), known)
        return column.replace(kinds.filter(is_meant), others.filter(is_meant))

    def matrix(self, values: pl.DataFrame) -> Floats:
        """Return the matrix of columns that are typed already."""
        return np.column_stack([self._coded(values[name]) for name in self.names])

    def _coded(self, column: pl.Series) -> Floats:
        if column.name not in self.wordy:
            return column.cast(pl.Float64).to_numpy()
        column = column.cast(pl.String)
        kinds = column.drop_nulls().unique()
        codes = _hashes(kinds)
        if column.name not in self.declared_text:
            numbers = plain_numbers(kinds, ".").to_numpy()
            codes = np.where(np.abs(numbers) < _FIRST_WORD, numbers + 0.0, codes)
            codes[is_missing_mark(kinds).to_numpy()] = np.nan
        coded = column.replace_strict(kinds, codes, default=np.nan, return_dtype=pl.Float64)
        return coded.to_numpy()


class HashedEncoder(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """The first step of such a model. It is only ever loaded, never fitted."""

    def transform(self, X: Floats) -> Floats:
        """Return the features. A missing number is the mean, and an unknown word sets no flag."""
        numbers = X[:, self.numeric_]
        with np.errstate(over="ignore"):
            scaled = np.where(numbers < _FIRST_WORD, (numbers - self.means_) / self.scales_, 0)
        flags = [X[:, [column]] == words for column, words in self.words_]
        features = np.hstack([scaled.clip(-1e6, 1e6), np.isnan(X[:, self.gappy_]), *flags])
        return features if features.shape[1] else np.zeros((len(X), 1))

    def unknown_words(self, X: Floats) -> dict[int, NDArray[np.bool_]]:
        """Return which cells hold none of the known words, by the position of their column."""
        return {
            j: (X[:, j] >= _FIRST_WORD) & ~np.isin(X[:, j], known)
            for j, known in self.words_
            if len(known)
        }


def _hashes(words: pl.Series) -> Floats:
    return np.asarray(_FIRST_WORD * (1 + (row_keys(words.to_list()) >> np.uint64(12)) / 2.0**52))
