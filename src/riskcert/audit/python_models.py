"""The rows and the evidence of a model that was fitted in Python, and saved by `save_model`."""

from collections.abc import Iterator
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from riskcert.arrays import Mask
from riskcert.certificate import Certificate
from riskcert.errors import bad_argument
from riskcert.samples import as_samples, batches, seed_of, set_aside
from riskcert.samples.labelled import as_labelled
from riskcert.samples.splits import share_of
from riskcert.tables import Table, converted, read_raw
from riskcert.workflows.recount import Recount, recount_model
from riskcert.workflows.rows import as_trained, labels_of
from riskcert.workflows.saved import Saved, SavedModel

if TYPE_CHECKING:
    from riskcert.workflows.models.table_model import TableModel


def read_labelled(
    model: "TableModel", table: Table, groups: Any, fingerprint: str | None
) -> tuple[Any, Any]:
    """Return the (X, y) that ``model`` was fitted on, from the columns of its own names.

    A table does not show that its numbers were held in single precision, nor which zeros had a
    minus sign, as rounding leaves them. A ``fingerprint`` shows both.
    """
    X, y, target = _read_columns(model, table)
    for rows, truth in _with_either_zeros(X, y, [*model.columns.names, target], table):
        single = _in_single_precision(rows)
        for way in (rows, truth), (single, truth), (single, _in_single_precision(truth)):
            if as_samples(as_fitted(model, way), groups=groups).fingerprint == fingerprint:
                return way
    return X, y


def _with_either_zeros(X: Any, y: Any, names: list[str], table: Table) -> Iterator[tuple[Any, Any]]:
    """Yield (X, y) as they are, and then with −0 wherever the table's own file has that."""
    yield X, y
    if not Path(table.name).is_file():
        return
    raw = read_raw(table.name, **table.options)
    if len(raw) != len(table) or not set(table.columns) <= set(raw.columns):
        return
    cells = raw.frame.select(raw.frame[table.find(name)].cast(pl.String) for name in names)
    has_minus = cells.select(pl.all().str.contains(r"^\s*-").fill_null(False)).to_numpy()
    yield _sign_zeros(X, has_minus[:, :-1]), _sign_zeros(y, has_minus[:, -1])


def _sign_zeros(values: Any, has_minus: Mask) -> Any:
    if isinstance(values, np.ndarray):
        if values.dtype.kind not in "fO":
            return values
        return np.where(has_minus.reshape(values.shape) & (values == 0), -0.0, values)
    signed = {
        name: _sign_zeros(values[name].to_numpy(), has_minus[:, place])
        for place, name in enumerate(values.columns)
        if str(values[name].dtype).lower() == "float64"
    }
    if isinstance(values, pl.DataFrame):
        return values.with_columns(pl.Series(*each, nan_to_null=True) for each in signed.items())
    return values.assign(**signed)


def _in_single_precision(values: Any) -> Any:
    if isinstance(values, pl.DataFrame):
        return values.cast({pl.Float64: pl.Float32})
    if isinstance(values, np.ndarray):
        return values.astype(np.float32) if values.dtype == float else values
    return values.astype(dict.fromkeys(values.select_dtypes(float), np.float32))


def _read_columns(model: "TableModel", table: Table) -> tuple[Any, Any, str]:
    X, features = model.inputs(table), [table.find(name) for name in model.columns.names]
    others = [name for name in table.columns if name not in features]
    # Unless `save_model` was told the target's name, the one other column holds the truth.
    target = others[0] if len(others) == 1 else table.find(model.target)
    kind = model.answers_to(batches.take(X, slice(1)))["prediction"].dtype
    as_text = [] if kind.is_numeric() else [target]
    cells = converted(as_trained(table, model.reading), [target], text=as_text, keep_case=True)
    truth = labels_of(cells, target)
    if kind == pl.Boolean:
        truth = truth.str.to_lowercase().is_in(["true", "1"])
    elif kind.is_integer() and (truth == truth.round()).all():
        truth = truth.cast(kind)
    return X, truth.to_numpy(), target


def as_fitted(model: "TableModel", data: Any) -> tuple[Any, Any]:
    """Return ``data`` (X, y) as a certified estimator takes it, and so fingerprints it."""
    if not isinstance(data, tuple) or len(data) != 2:
        raise bad_argument("data", "a table or (X, y), for a saved model", data)
    predicted = model.answers_to(batches.take(data[0], slice(1)))["prediction"]
    return as_labelled(*data, classify=not predicted.dtype.is_float())


def recount_saved_model(
    record: Certificate, data: Any, groups: Any, saved: Saved | None, claim: Certificate
) -> Recount:
    """Return the evidence for ``claim``, which is ``record`` or a part, in ``data`` (X, y)."""
    samples = as_samples(data, groups=groups, per=record.per)
    seed = seed_of(record.settings.get("seed", record.settings.get("random_state")))
    if isinstance(share := record.settings.get("pretrain"), Real) and 0 < float(share) < 1:
        samples = set_aside(samples, share_of(samples, float(share)), seed)[1]
    model = saved.result if isinstance(saved, SavedModel) else None
    return recount_model(model, claim, data, samples, seed)
