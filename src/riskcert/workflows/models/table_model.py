"""A fitted model that reads a table, and its file."""

import copy
from dataclasses import dataclass, replace
from typing import Any, Self

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray

from riskcert import formats
from riskcert.errors import InputError
from riskcert.formats.files import PathLike, json_text, read_limited, to_plain, write_atomically
from riskcert.learn.label_predictors import Abstaining, Sets
from riskcert.learn.subgroups import BySubgroup
from riskcert.samples import batches
from riskcert.samples.labelled import as_input_errors
from riskcert.samples.workers import one_thread
from riskcert.tables import Table
from riskcert.tables.table import listed
from riskcert.workflows.models.archive import MAX_BYTES, packed, unpacked
from riskcert.workflows.models.columns import Columns
from riskcert.workflows.models.frames import FrameColumns
from riskcert.workflows.models.version_1 import HashedColumns
from riskcert.workflows.rows import as_trained

_ROWS_AT_ONCE = 2**15
_CELLS_WORTH_THREADS = 5_000_000


class _Description(msgspec.Struct):
    name: str
    columns: Columns | HashedColumns | FrameColumns
    target: str
    tolerance: float | None
    reading: dict[str, Any] | None = None


@dataclass(frozen=True, eq=False)
class TableModel:
    """What ``riskcert learn`` and ``riskcert certify`` make, and what `save_model` saves.

    Attributes:
        name: The model and the method.
        columns: The columns that it reads.
        target: The column that it predicts.
        tolerance: The error that counts as a failure, if one number says that for every row.
        predictor: A fitted estimator, on the inputs that ``columns`` makes.
        reading: How the cells of its table were read. Version 1 did not record it.
    """

    name: str
    columns: Columns | FrameColumns
    target: str
    tolerance: float | None
    predictor: Any
    reading: dict[str, Any] | None = None

    def predict(self, table: Table) -> NDArray[Any]:
        """Return the prediction for each row. Columns are found by name."""
        return self._call("predict", self.inputs(table))

    def answers(self, table: Table) -> pl.DataFrame:
        """Return each row's ``prediction``, and what else the claim is about.

        That is ``low`` and ``high``; ``score``; a column `in_set` for each class; or ``confidence``
        and ``abstains``. With subgroups, a ``score`` comes with its ``threshold``.
        """
        return self.answers_to(self.inputs(table))

    def inputs(self, table: Table) -> Any:
        """Return the rows as the predictor takes them."""
        return self.columns.inputs(as_trained(table, self.reading))

    def answers_to(self, X: Any) -> pl.DataFrame:
        """Return the `answers` for rows that `inputs` made."""
        predicted = self._call("predict", X)
        if predicted.ndim > 1:
            raise InputError("A table's model predicts one column; this one has several outputs.")
        found = {"prediction": predicted.tolist() if predicted.dtype == object else predicted}
        if hasattr(self.predictor, "predict_interval"):
            found["low"], found["high"] = self._call("predict_interval", X).T
        elif self.tolerance is not None:
            found["low"], found["high"] = predicted - self.tolerance, predicted + self.tolerance
        elif hasattr(self._rule, "thresholds"):
            found["score"] = self._call("score_samples", X)
            if isinstance(self.predictor, BySubgroup):
                subgroups = self.predictor.read_subgroups(X)
                own = [
                    self.predictor.predictor_for(each).thresholds[0] for each in subgroups.labels
                ]
                found["threshold"] = np.array(own, float)[subgroups.places]
        elif isinstance(self._rule, Sets):
            columns = self._call("predict_set", X).reshape(len(predicted), -1).T
            found |= dict(zip(map(in_set, self._rule.classes.tolist()), columns, strict=True))
        elif isinstance(self._rule, Abstaining):
            found["confidence"] = self._call("score_samples", X)
            found["abstains"] = self._call("abstains", X)
        return pl.DataFrame(found)

    @property
    def _rule(self) -> Any:
        """The predictor, or one of the kind that every subgroup has."""
        return self.predictor.others if isinstance(self.predictor, BySubgroup) else self.predictor

    @property
    def encoder(self) -> Any:
        """The first step of a built-in model. None for any other."""
        model = getattr(self.predictor, "model", self.predictor)
        first = model[0] if hasattr(model, "steps") else getattr(model, "preprocessor_", None)
        return first if hasattr(first, "unknown_words") else None

    def unknown_words(self, table: Table) -> list[pl.Series]:
        """Return the cells that hold none of the words that the model knows in their column."""
        masks = self.encoder.unknown_words(self.inputs(table)) if self.encoder is not None else {}
        names = {table.find(self.columns.names[j]): mask for j, mask in masks.items() if mask.any()}
        return [table.frame[name].cast(pl.String).filter(mask) for name, mask in names.items()]

    def to_dict(self) -> dict[str, Any]:
        """Return all but the predictor, as JSON values."""
        fields = (self.name, self.columns, self.target, self.tolerance, self.reading)
        return {**formats.MODEL.header, **to_plain(_Description(*fields))}

    def save(self, path: PathLike) -> None:
        """Write a versioned skops file, which holds no pickle."""
        write_atomically(path, self._packed())

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Return a saved model. A file that holds a type outside a fixed list is refused."""
        return cls._unpacked(read_limited(path, MAX_BYTES), path)

    def as_saved(self) -> Self:
        """Return the model that its own file gives back."""
        return self._unpacked(self._packed(), formats.MODEL.file)

    def __str__(self) -> str:
        return (
            f"The model ({self.name}) predicts {self.target!r} from {listed(self.columns.names)}."
        )

    def _packed(self) -> bytes:
        return packed({"description": json_text(self.to_dict()), "predictor": self.predictor})

    @classmethod
    def _unpacked(cls, archive: bytes, source: PathLike) -> Self:
        with formats.MODEL.reading(source):
            saved = unpacked(archive)
            described = formats.MODEL.opened(msgspec.json.decode(saved["description"]), source)
            described["columns"].setdefault("type", "hashes")  # Version 1 had no other.
            about = msgspec.convert(described, _Description)
            model = cls(**msgspec.structs.asdict(about), predictor=saved["predictor"])
            if not callable(getattr(model.predictor, "predict", None)):
                raise ValueError("it holds nothing that predicts")
            if isinstance(model.columns, HashedColumns):
                return replace(model, columns=model.columns.known_to(model.encoder))
        return model

    def _call(self, method: str, X: Any) -> NDArray[Any]:
        starts = range(0, batches.count(X), _ROWS_AT_ONCE)
        blocks = (batches.take(X, slice(start, start + _ROWS_AT_ONCE)) for start in starts)
        with threads_for(X), as_input_errors():
            found = np.concatenate([getattr(self.predictor, method)(block) for block in blocks])
        return found[:, 0] if found.shape[1:] == (1,) else found


def in_set(label: object) -> str:
    """Return the name of the answer that says whether a row's set holds ``label``."""
    return f"may_be_{label}"


def predictor_of(certified: Any) -> Any:
    """Return the part of a certified model that answers, without its certificate."""
    for name in ("predictor_", "predictor"):
        if hasattr(certified, name):
            return getattr(certified, name)
    if hasattr(certified, "certificate_"):
        certified = copy.copy(certified)
        certified.certificate_ = None
    return certified


def differing(first: pl.DataFrame, second: pl.DataFrame, within: float) -> NDArray[np.bool_]:
    """Return the rows whose answers differ. Numbers may, by this share of their column's range."""
    if first.schema != second.schema:
        return np.ones(len(first), bool)
    found = np.zeros(len(first), bool)
    for one, other in zip(first, second, strict=True):
        differs = one.ne_missing(other).to_numpy()
        if one.dtype.is_float():
            values = one.to_numpy()
            allowed = within * np.ptp(np.nan_to_num(values))
            differs &= ~np.isclose(values, other.to_numpy(), rtol=within**2, atol=allowed)
        found |= differs
    return found


def threads_for(X: Any) -> Any:
    """Return a context in which only large work gets threads, which crawl on a busy machine."""
    return one_thread(when=np.prod(X.shape) < _CELLS_WORTH_THREADS, openmp=True)
