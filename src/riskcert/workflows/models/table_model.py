"""A fitted model that reads a table, and its file."""

from dataclasses import dataclass
from typing import Any, Self

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray

from riskcert import formats
from riskcert.formats.files import PathLike, json_text, read_limited, to_plain, write_atomically
from riskcert.samples.workers import one_thread
from riskcert.tables import Table
from riskcert.tables.table import listed
from riskcert.workflows.models.archive import MAX_BYTES, packed, unpacked
from riskcert.workflows.models.columns import FIRST_WORD, Columns

_ROWS_AT_ONCE = 2**15
_CELLS_WORTH_THREADS = 5_000_000


class _Description(msgspec.Struct):
    name: str
    columns: Columns
    target: str
    tolerance: float | None


@dataclass(frozen=True, eq=False)
class TableModel:
    """What ``riskcert learn`` makes.

    Attributes:
        name: The built-in model and the method.
        columns: The columns that it reads.
        target: The column that it predicts.
        tolerance: In regression, the error that counts as a failure. None in classification.
        predictor: A fitted scikit-learn estimator on the matrix that ``columns`` makes.
    """

    name: str
    columns: Columns
    target: str
    tolerance: float | None
    predictor: Any

    def predict(self, table: Table) -> NDArray[Any]:
        """Return the prediction for each row. Columns are found by name."""
        return self.predict_coded(self.columns.matrix(table))

    def unknown_words(self, table: Table) -> list[pl.Series]:
        """Return the cells that hold none of the words that the model knows in their column."""
        steps = getattr(self.predictor, "named_steps", {})
        encoder = steps.get("encoder") or getattr(self.predictor, "preprocessor_", None)
        found = []
        for position, known in getattr(encoder, "words_", []):
            name = self.columns.names[position]
            codes = self.columns.coded(table, name)
            unknown = (codes >= FIRST_WORD) & ~np.isin(codes, known)
            if len(known) and unknown.any():
                found.append(table.frame.get_column(table.find(name)).filter(unknown))
        return found

    def predict_coded(self, X: NDArray[np.float64]) -> NDArray[Any]:
        """Return the prediction for each row of a matrix that ``columns`` made."""
        blocks = np.split(X, range(_ROWS_AT_ONCE, len(X), _ROWS_AT_ONCE))
        with threads_for(X):
            return np.concatenate([self.predictor.predict(block) for block in blocks])

    def to_dict(self) -> dict[str, Any]:
        """Return all but the predictor, as JSON values."""
        fields = (self.name, self.columns, self.target, self.tolerance)
        return {**formats.MODEL.header, **to_plain(_Description(*fields))}

    def save(self, path: PathLike) -> None:
        """Write a versioned skops file, which holds no pickle."""
        saved = {"description": json_text(self.to_dict()), "predictor": self.predictor}
        write_atomically(path, packed(saved))

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Return a saved model. A file that holds a type outside a fixed list is refused."""
        with formats.MODEL.reading(path):
            saved = unpacked(read_limited(path, MAX_BYTES))
            described = formats.MODEL.opened(msgspec.json.decode(saved["description"]), path)
            about = msgspec.convert(described, _Description)
            model = cls(**msgspec.structs.asdict(about), predictor=saved["predictor"])
            model.predict_coded(np.zeros((1, len(about.columns.names))))
        return model

    def __str__(self) -> str:
        return (
            f"The model ({self.name}) predicts {self.target!r} from {listed(self.columns.names)}."
        )


def threads_for(X: NDArray[np.float64]) -> Any:
    """Return a context in which only large work gets threads, which crawl on a busy machine."""
    return one_thread(when=X.size < _CELLS_WORTH_THREADS, openmp=True)
