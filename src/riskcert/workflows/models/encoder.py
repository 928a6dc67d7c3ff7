"""The first step of every built-in model. It learns from the rows that the model may see."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin

from riskcert.arrays import Floats
from riskcert.tables.spelling import plain_numbers
from riskcert.workflows.models.columns import LARGEST

_MOST_CATEGORIES = 32
# With more flags than this, a dense matrix of them takes most of the time and the memory.
_MOST_DENSE_FLAGS = 256
_FARTHEST = 1e6
_TERM = r"\b\w{2,40}\b"


@dataclass(eq=False, repr=False)
class Encoder(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Standardise numbers, and flag missing cells, categories and the terms of free text.

    Whether a column holds numbers, categories or free text is read from the rows given to ``fit``.
    What does not vary in them yields no feature, whatever the table's other rows hold.

    Args:
        as_text: The columns in which even a number is a word.
        most_terms: How many terms the columns of free text may have between them.
        for_trees: Keep the features dense. Too many flags then give way to one rank for each
            column, by the mean target of the category.
    """

    as_text: tuple[str, ...] = ()
    most_terms: int = 1_000
    for_trees: bool = False

    def fit(self, X: pl.DataFrame, y: Any = None) -> Self:
        """Learn means, scales, categories and terms from ``X``, as `Columns.inputs` makes it."""
        self.numeric_ = [each.name for each in X if self._numbers(each).drop_nulls().n_unique() > 1]
        numbers = self._matrix(X)
        self.means_ = np.nanmean(numbers, axis=0) if self.numeric_ else np.zeros(0)
        spreads = np.nan_to_num(numbers - self.means_).std(axis=0)
        self.scales_ = np.maximum(spreads, np.finfo(float).tiny)
        self.gappy_ = [each.name for each in X if 0 < each.null_count() < len(each)]

        words = {each.name: self._words(each).drop_nulls() for each in X if each.dtype == pl.String}
        common = {name: _commonest(cells) for name, cells in words.items()}
        self.categories_ = {name: kinds for name, kinds in common.items() if kinds}
        texts = [name for name, cells in words.items() if _is_free_text(cells, common[name])]
        terms = {name: _terms(words[name], max(1, self.most_terms // len(texts))) for name in texts}
        self.terms_ = {name: found for name, found in terms.items() if len(found)}

        self.is_wide_ = sum(map(len, self.categories_.values())) > _MOST_DENSE_FLAGS
        if self.is_wide_ and self.for_trees:
            y = y if y.dtype.kind == "f" else np.unique(y, return_inverse=True)[1]
            for name, codes in self._codes(X).items():
                kinds = self.categories_[name]
                means = np.bincount(codes + 1, y)[1:] / np.bincount(codes + 1)[1:]
                kinds[:] = [kinds[j] for j in np.argsort(means, kind="stable")]
        self.n_features_in_ = X.width
        return self

    def transform(self, X: pl.DataFrame) -> Any:
        """Return the features. A missing number is the mean, and an unknown word sets no flag."""
        with np.errstate(over="ignore"):
            scaled = np.nan_to_num((self._matrix(X) - self.means_) / self.scales_)
        gaps = [X[name].is_null().to_numpy()[:, None] for name in self.gappy_]
        blocks: list[Any] = [scaled.clip(-_FARTHEST, _FARTHEST), *gaps]
        codes, sizes = list(self._codes(X).values()), list(map(len, self.categories_.values()))
        if not self.is_wide_:
            blocks += [each[:, None] == np.arange(n) for each, n in zip(codes, sizes, strict=True)]
        else:
            ranks = np.column_stack(codes)
            blocks.append(ranks if self.for_trees else _sparse_flags(ranks, sizes))
        for name, terms in self.terms_.items():
            flags = _term_flags(X[name], terms)
            blocks.append(flags.toarray() if self.for_trees else flags)
        if any(map(sparse.issparse, blocks)):
            return sparse.hstack(list(map(sparse.csr_array, blocks)), format="csr", dtype=float)
        features = np.hstack(blocks)
        return features if features.shape[1] else np.zeros((len(X), 1))

    def unknown_words(self, X: pl.DataFrame) -> dict[int, NDArray[np.bool_]]:
        """Return which cells hold none of the known categories, by the position of their column."""
        return {
            X.get_column_index(name): self._words(X[name]).is_not_null().to_numpy() & (codes < 0)
            for name, codes in self._codes(X).items()
            if name not in self.terms_
        }

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _codes(self, X: pl.DataFrame) -> dict[str, NDArray[np.int32]]:
        """Return each cell's position among the categories of its column, or −1."""
        known = [
            pl.col(name).cast(pl.Enum(kinds), strict=False)
            for name, kinds in self.categories_.items()
        ]
        codes = X.select(each.to_physical().cast(pl.Int32).fill_null(-1) for each in known)
        return {column.name: column.to_numpy() for column in codes}

    def _numbers(self, column: pl.Series) -> pl.Series:
        """Return the cells that are numbers, as they are wherever they stand. Others are null."""
        if column.dtype != pl.String:
            return column
        if column.name in self.as_text:
            return column.clear(len(column)).cast(pl.Float64)
        numbers = plain_numbers(column, ".")
        return numbers.set((numbers.abs() >= LARGEST).fill_null(False), None)

    def _words(self, column: pl.Series) -> pl.Series:
        is_number = self._numbers(column).is_not_null()
        return column.set(is_number, None) if is_number.any() else column

    def _matrix(self, X: pl.DataFrame) -> Floats:
        columns = [self._numbers(X[name]).to_numpy() for name in self.numeric_]
        return np.column_stack([np.empty((len(X), 0)), *columns])


def _commonest(words: pl.Series) -> list[str]:
    counts = words.rename("word").value_counts().filter(pl.col("count") > 1)
    ranked = counts.sort(["count", "word"], descending=[True, False])
    return sorted(ranked["word"].head(_MOST_CATEGORIES))


def _sparse_flags(codes: NDArray[np.int32], sizes: list[int]) -> Any:
    known, offsets = codes >= 0, np.cumsum([0, *sizes], dtype=np.int32)
    starts = np.concatenate([[0], np.cumsum(known.sum(axis=1))]).astype(np.int32)
    flags = (np.ones(starts[-1]), (codes + offsets[:-1])[known], starts)
    return sparse.csr_array(flags, (len(codes), offsets[-1]))


def _is_free_text(words: pl.Series, common: list[str]) -> bool:
    """Return whether a good share of the cells are phrases that are too rare to be categories."""
    phrases = words.filter(~words.is_in(common)).str.contains(r"\s")
    return bool(4 * phrases.sum() > len(words))


def _terms(phrases: pl.Series, most: int) -> NDArray[np.str_]:
    from sklearn.feature_extraction.text import CountVectorizer

    counter = CountVectorizer(token_pattern=_TERM, binary=True, min_df=2, max_features=most)
    try:
        return np.array(counter.fit(phrases.unique()).get_feature_names_out(), str)
    except ValueError:  # No term occurs twice.
        return np.array([], str)


def _term_flags(column: pl.Series, terms: NDArray[np.str_]) -> Any:
    from sklearn.feature_extraction.text import CountVectorizer

    counter = CountVectorizer(token_pattern=_TERM, binary=True, vocabulary=terms.tolist())
    phrases = column.fill_null("")
    kinds = phrases.unique()
    return counter.transform(kinds)[phrases.replace_strict(kinds, range(len(kinds))).to_numpy()]
