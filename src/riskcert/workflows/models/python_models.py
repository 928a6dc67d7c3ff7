"""Saving a model that was fitted in Python, so that ``riskcert apply`` can use it."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import polars as pl

from riskcert import formats
from riskcert.certificate import Certificate
from riskcert.errors import DamagedFileError, InputError, bad_argument
from riskcert.formats.files import PathLike
from riskcert.samples import batches
from riskcert.tables import read_raw
from riskcert.workflows.folders import reserved, write_files
from riskcert.workflows.models.frames import FrameColumns, columns_of, plain_values
from riskcert.workflows.models.table_model import TableModel, differing, predictor_of

_ROWS_TRIED = 10_000
_INSTEAD = "To certify its predictions from a table, use `riskcert certify`."


def save_model(
    model: Any,
    folder: PathLike,
    X: Any,
    *,
    columns: Sequence[str] | None = None,
    target: str = "target",
    force: bool = False,
) -> TableModel:
    """Save a fitted model, with its certificate if it has one, for ``riskcert apply``.

    The saved model must answer a CSV file of ``X`` as ``model`` answers ``X``, or nothing is saved.

    Args:
        model: A certified estimator, what `certify_model` returns, or any fitted estimator.
        folder: Where ``model.skops`` and ``certificate.json`` go.
        X: The rows that it was fitted on, which show each column's name, type and categories.
        columns: The names of the columns, if ``X`` is an array or a list of texts.
        target: The name of the column that holds the truth, in tables that have one.
        force: Replace an earlier result in ``folder``.
    """
    names = tuple(columns or batches.column_names(X) or ())
    if len(set(names)) != len(columns_of(X)):
        raise bad_argument("columns", "a different name for each column of X", columns)
    certificate = model if isinstance(model, Certificate) else getattr(model, "certificate_", None)
    if not hasattr(predictor := predictor_of(model), "predict"):
        raise bad_argument("model", "a fitted estimator, or what certify_model returns", model)
    tolerance = getattr(certificate, "tolerance", None)
    about = ("fitted in Python", FrameColumns.of(X, names), target, tolerance)
    original = TableModel(*about, predictor, reading={"decimal": "."})
    try:
        saved = original.as_saved()
    except (DamagedFileError, TypeError) as error:
        cause = f"{error.reason}." if isinstance(error, DamagedFileError) else error
        raise InputError(
            f"A model file cannot hold this model, since it may run no code from the file. "
            f"{_INSTEAD} The cause: {cause}"
        ) from error
    _require_same_answers(original, saved, batches.take(X, slice(_ROWS_TRIED)))
    writers = {formats.MODEL.file: saved.save}
    writers |= {formats.CERTIFICATE.file: certificate.save} if certificate else {}
    with reserved(Path(folder), writers, force, option="folder"):
        write_files(Path(folder), writers)
    return saved


def _require_same_answers(original: TableModel, saved: TableModel, X: Any) -> None:
    # The further column keeps a row of missing cells from being an empty line.
    cells = {" row": range(batches.count(X))}
    for name, column in zip(saved.columns.names, columns_of(X), strict=True):
        cells[name] = [None if cell is None else str(cell) for cell in plain_values(column)]  # type: ignore[assignment]
    with TemporaryDirectory() as scratch:
        pl.DataFrame(cells).write_csv(path := Path(scratch, "X.csv"))
        table = read_raw(path, header=True, delimiter=",", skip_rows=0, encoding="utf-8")
    expected = original.answers_to(X if hasattr(X, "shape") else np.asarray(X, object))
    if wrong := int(differing(expected, saved.answers(table), within=1e-5).sum()):
        raise InputError(
            f"Read from a file, {wrong:,} rows of X get other answers from this model: it tells "
            f"apart values that a cell does not, such as 1 and '1'. {_INSTEAD}"
        )
