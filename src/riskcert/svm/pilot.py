"""The pilot: uncounted samples, from which comes everything that depends on data as a whole."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import issparse
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler
from sklearn.utils import check_array

from riskcert.arrays import Floats
from riskcert.compression import require_rowwise, scan
from riskcert.errors import LearnerError, bad_argument
from riskcert.samples import Samples, as_samples, batches, set_aside
from riskcert.samples.batches import Batch, Indices
from riskcert.samples.labelled import as_input_errors
from riskcert.samples.splits import share_of
from riskcert.svm.kernels import Points

# A pilot that sets gamma needs few samples, and one that fits a preprocessor more.
_LEAST_PILOT = 20
_ENOUGH_FOR_A_PREPROCESSOR = 300
# Once fitted, these map each cell by itself. A subclass may not.
_CELLWISE = (StandardScaler, MinMaxScaler, MaxAbsScaler, RobustScaler)


def first_size(samples: Samples, share: float | str, preprocessor: Any) -> int:
    """Return how many of the samples the pilot starts with."""
    if not isinstance(share, str):
        return share_of(samples, share)
    # A preprocessor has much to estimate, and on a small table more rows for it cost little.
    wanted = 0 if preprocessor is None else _ENOUGH_FOR_A_PREPROCESSOR
    return min(max(wanted, len(samples) // 10), len(samples) // 5)


def drawn_pilots(samples: Samples, size: int, seed: int) -> list[Indices]:
    """Return a random pilot, and then ever larger ones that hold it, up to half the samples."""
    half = len(samples) // 2
    sizes = [max(size, min(_LEAST_PILOT, half))]
    while sizes[-1] < half:
        sizes.append(min(2 * sizes[-1], half))
    shuffled, _ = set_aside(samples, sizes[-1], seed)
    return [np.sort(shuffled[:size]) for size in sizes]


def given_pilot(rows: ArrayLike, X: Batch, groups: ArrayLike | None) -> Indices:
    """Return the samples that hold the user's pilot ``rows``."""
    numbers, row_count = np.asarray(rows), batches.count(X)
    is_whole = numbers.ndim == 1 and (numbers.dtype.kind in "iu" or numbers.size == 0)
    if not is_whole or ((numbers < 0) | (numbers >= row_count)).any():
        raise bad_argument("pilot_rows", f"a list of row numbers from 0 to {row_count - 1}", rows)
    return samples_holding(np.isin(np.arange(row_count), numbers), groups)


def samples_holding(is_marked: NDArray[np.bool_], groups: ArrayLike | None) -> Indices:
    """Return the samples that hold a marked row."""
    if groups is None:
        return np.flatnonzero(is_marked)
    return np.sort(scan(as_samples(is_marked, groups=groups), lambda _, marks: marks, None).ids)


def notes(pilot: Indices, samples: Samples) -> list[str]:
    """Return what a certificate says of its pilot."""
    note = f"A pilot of {len(pilot):,} {samples.unit}s helped to train, and is not counted."
    return [note] if len(pilot) else []


def fit_on_first_pilot(preprocessor: Any, samples: Samples, pilots: list[Indices]) -> Indices:
    """Fit ``preprocessor`` on the first of the ``pilots`` that is large enough, and return that.

    Only rows inside a pilot decide that it grows, so the rest stay independent of it.
    """
    for pilot in pilots:
        rows = batches.copied(samples.take(pilot))
        try:
            preprocessor.fit(*rows if isinstance(rows, tuple) else (rows, None))
        except Exception as error:
            failure = error
        else:
            return pilot
    raise LearnerError(
        f"The preprocessor could not be fitted on a pilot of {len(pilots[-1]):,} {samples.unit}s. "
        f"If it needs more, raise pilot. It raised {type(failure).__name__}: {failure}"
    ) from failure


def preprocess(preprocessor: Any, X: Batch) -> Points:
    """Return the points that the fitted ``preprocessor`` makes of ``X``."""
    features = _transform_copy(preprocessor, X)
    with as_input_errors():
        points = check_array(
            features,
            accept_sparse="csr",
            dtype=np.float64,
            order="C",
            copy=True,  # A step may use the memory of its result again.
            input_name="X, preprocessed,",
        )
    if points.shape[0] != batches.count(X):
        raise LearnerError("The preprocessor must return one row for each row that it is given.")
    return points


def require_rowwise_preprocessor(preprocessor: Any, X: Batch) -> None:
    """Refuse a fitted ``preprocessor`` whose output for a row depends on the other rows."""
    if preprocessor is not None and type(preprocessor) not in _CELLWISE:
        require_rowwise(_transform_copy, preprocessor, X)


def _transform_copy(preprocessor: Any, X: Batch) -> Any:
    """Transform a copy of ``X``: by writing into it, a step could hide a coupling."""
    try:
        return preprocessor.transform(batches.copied(X))
    except Exception as error:
        raise LearnerError(
            f"The preprocessor raised {type(error).__name__}: {error}\nIt is fitted on the pilot "
            'rows alone, so it must accept what they lack: give an encoder handle_unknown="ignore".'
        ) from error


def scale_gamma(points: Points) -> float:
    """Return scikit-learn's ``gamma="scale"`` for these points."""
    if points.shape[0] == 0:
        return 1.0
    if issparse(points):
        variance = points.multiply(points).mean() - points.mean() ** 2
    else:
        variance = points.var()
    return float(1 / (points.shape[1] * variance)) if variance > 0 else 1.0


def balanced_weights(labels: Indices, class_count: int) -> Floats:
    """Return scikit-learn's balanced class weights. A class that is missing weighs as one row."""
    counts = np.bincount(labels, minlength=class_count)
    rows_per_class = max(len(labels), 1) / max(int(np.count_nonzero(counts)), 1)
    return np.asarray(rows_per_class / np.maximum(counts, 1))
