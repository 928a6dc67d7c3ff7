"""The user's arguments for ``fit``, limited to the rows that the model may see.

An argument could show the model counted rows: as a validation set, through weights that were
balanced on all rows, or inside a trained model to start from. Each of those is replaced or refused.
"""

import copy
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cache
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn import get_config
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.validation import has_fit_parameter

from riskcert.arrays import Floats, Mask
from riskcert.errors import Answer, Option, SamplingQuestion, bad_argument
from riskcert.samples import batches
from riskcert.samples.keys import equality_keys
from riskcert.samples.labelled import Labelled

# The names that XGBoost, LightGBM, CatBoost and scikit-learn use: for validation rows, for what
# comes with those, for early stopping, and for a trained model to start from.
_VALIDATION_ROWS = {"eval_set", "eval_X", "X_val"}
_VALIDATION_DETAILS = {
    *("eval_y", "y_val", "sample_weight_val", "sample_weight_eval_set", "base_margin_eval_set"),
    *("eval_names", "eval_sample_weight", "eval_class_weight", "eval_init_score"),
}
_EARLY_STOPPING = (
    *("early_stopping_round", "early_stopping_rounds", "early_stopping", "n_iter_no_change"),
    *("od_wait", "od_pval", "use_best_model"),
)
_TRAINED_STARTS = {"xgb_model", "init_model", "coef_init"}
# For validation, the rows are cut into this many runs, of which every fifth is held out.
_RUNS = 50
_RUNS_PER_HELD = 5

OWN_VALIDATION = (
    "The validation rows were a fifth of those that the model may see, and no others that were "
    "passed to fit."
)


@dataclass(frozen=True)
class FitParameters:
    """The arguments that every fit gets, whatever its rows.

    Attributes:
        constants: Those that are passed on as they are.
        weights: The name under which the estimator takes sample weights.
        balanced: Whether those are computed anew, to balance the classes among the rows of a fit.
        validation: The name under which it takes validation rows, if it needs them.
    """

    constants: dict[str, Any]
    weights: str
    balanced: bool = False
    validation: str | None = None

    @classmethod
    def separate(
        cls,
        estimator: Any,
        given: dict[str, Any],
        y: NDArray[Any],
        groups: ArrayLike | None,
        *,
        trust_frozen: bool,
    ) -> tuple[Self, dict[str, Any]]:
        """Return what every fit gets, and apart from that the arguments with a value per row."""
        chain = list(_nested_estimators(estimator))
        prefix, last = chain[-1]
        weights, validation = f"{prefix}sample_weight", None
        constants: dict[str, Any] = {}
        by_row: dict[str, Any] = {}
        for name, value in given.items():
            short_name = name.rpartition("__")[2]
            if value is None or short_name in _VALIDATION_DETAILS:
                continue
            if short_name in _TRAINED_STARTS and not trust_frozen:
                raise SamplingQuestion(
                    f"{name} is a trained model, which may have seen these rows.",
                    Answer(Option("trust_frozen", True), "it was fitted on other data"),
                )
            if short_name in _VALIDATION_ROWS:
                validation = name
            elif short_name == "sample_weight":
                by_row[weights if name == short_name else name] = _check_weights(
                    name, value, len(y)
                )
            elif _has_value_per_row(value, len(y)) and "feature" not in short_name:
                # A list of features has one entry for each row only by chance.
                by_row[name] = value.tocsr() if batches.is_sparse(value) else np.asarray(value)
            else:
                constants[name] = value
        if validation is None and _stops_early(last, constants, prefix):
            validation = prefix + ("eval_X" if has_fit_parameter(last, "eval_X") else "eval_set")
        # A search with a splitter such as GroupKFold needs the groups of the rows that it gets.
        for step_prefix, step in chain:
            if groups is not None and "Group" in type(getattr(step, "cv", None)).__name__:
                codes = np.unique(equality_keys(np.asarray(groups)), return_inverse=True)[1]
                by_row.setdefault(f"{step_prefix}groups", codes)
        # Balanced weights reveal how often each class occurs among the counted rows.
        balanced = weights in by_row and _are_balanced(by_row[weights], y)
        if balanced:
            del by_row[weights]
        return cls(constants, weights, balanced, validation), by_row

    def fit(self, model: Any, rows: Labelled, by_row: dict[str, Any]) -> Any:
        """Fit ``model`` on ``rows``, and return it."""
        # A fit may change a callback or an array, and no round may inherit from another.
        constants = {
            name: value if hasattr(value, "write") else copy.deepcopy(value)
            for name, value in self.constants.items()
        }
        if self.balanced:
            balancing = compute_sample_weight("balanced", rows[1])
            by_row = by_row | {self.weights: balancing * by_row.get(self.weights, 1)}
        if self.validation is not None:
            held = _mark_validation_rows(rows[1])
            X, y = batches.take(rows, np.flatnonzero(held))
            rows, by_row = batches.take((rows, by_row), np.flatnonzero(~held))
            constants |= _validation_arguments(self.validation, X, y)
        with nullcontext() if self.validation is None else _validating_pipelines(model):
            model.fit(*rows, **by_row, **constants)
        return model


def defaults_for_given_rows(by_row: dict[str, Any], count: int) -> dict[str, Any]:
    """Return ``by_row`` for ``count`` rows of ``pretrain_data``: weights of 1, and a group each."""
    known = {"sample_weight": np.ones(count), "groups": -1 - np.arange(count)}
    for name in by_row:
        if name.rpartition("__")[2] not in known:
            raise bad_argument("pretrain_data", f"None, since it has no values for {name}", "rows")
    return {name: known[name.rpartition("__")[2]] for name in by_row}


def _nested_estimators(estimator: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each estimator down to the one that predicts, with the prefix of its arguments."""
    yield prefix, estimator
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        is_routed = get_config()["enable_metadata_routing"]
        yield from _nested_estimators(last, "" if is_routed else f"{prefix}{name}__")
    elif hasattr(estimator, "refit") and hasattr(estimator, "estimator"):
        yield from _nested_estimators(estimator.estimator, prefix)


def _has_value_per_row(value: Any, count: int) -> bool:
    shape = (len(value),) if isinstance(value, list) else getattr(value, "shape", ())
    return tuple(shape[:1]) == (count,)


def _check_weights(name: str, value: Any, count: int) -> Floats:
    allowed = f"a finite number from 0 for each of {count:,} rows"
    try:
        weights = np.asarray(value, float)
    except (TypeError, ValueError) as error:
        raise bad_argument(name, allowed, value) from error
    if weights.shape not in ((), (count,)) or not np.all((weights >= 0) & (weights < np.inf)):
        raise bad_argument(name, allowed, value)
    return np.broadcast_to(weights, count).copy()


def _are_balanced(weights: Floats, y: NDArray[Any]) -> bool:
    """Return whether these are the weights of ``compute_sample_weight("balanced", y)``."""
    if y.ndim > 1 or np.ptp(weights) == 0:
        return False
    _, codes, counts = np.unique(y, return_inverse=True, return_counts=True)
    return bool(np.allclose(weights * counts[codes], len(y) / len(counts), 1e-6, 0))


def _stops_early(last: Any, constants: dict[str, Any], prefix: str) -> bool:
    """Return whether a booster is set to stop by validation rows."""
    libraries = {kind.__module__.partition(".")[0] for kind in type(last).__mro__}
    if libraries.isdisjoint({"xgboost", "lightgbm", "catboost"}):
        return False
    settings = last.get_params() | {
        name.removeprefix(prefix): constants[name] for name in constants
    }
    names = [type(callback).__name__ for callback in settings.get("callbacks") or ()]
    return any(map(settings.get, _EARLY_STOPPING)) or "EarlyStopping" in "".join(names)


def _mark_validation_rows(y: NDArray[Any]) -> Mask:
    """Mark a fifth of the rows. They come in runs, so that most groups stay on one side."""
    held: Mask = np.arange(len(y)) // max(1, len(y) // _RUNS) % _RUNS_PER_HELD == 0
    first_of_class = np.unique(y, return_index=True)[1]
    holds_classes = y.ndim == 1 and len(first_of_class) < len(y) / _RUNS_PER_HELD
    if holds_classes:
        # Training keeps a row of each class, since a booster refuses to validate on a new one.
        held[first_of_class[~np.isin(y[first_of_class], y[~held])]] = False
    return held


@contextmanager
def _validating_pipelines(model: Any) -> Iterator[None]:
    """Have each pipeline in ``model`` transform validation rows, which it would pass on raw.

    A search fits its own copies of a pipeline, with other settings and rows in each. Only a class
    reaches those copies, so the pipelines are of a subclass for the time of the fit.
    """
    for pipeline in _pipelines_in(model):
        kind: type = type(pipeline)
        pipeline.__class__ = _with_validation(kind)
    yield
    for pipeline in _pipelines_in(model):
        if isinstance(pipeline, _TransformsValidationRows):
            pipeline.__class__ = type(pipeline).__bases__[1]


def _pipelines_in(model: Any) -> Iterator[Any]:
    for _, step in _nested_estimators(model):
        if isinstance(step, Pipeline):
            yield step
        elif hasattr(step, "best_estimator_"):
            yield from _pipelines_in(step.best_estimator_)


@cache
def _with_validation(kind: type) -> type:
    return type(kind.__name__, (_TransformsValidationRows, kind), {})


class _TransformsValidationRows:
    def fit(self: Any, X: Any, y: Any = None, **params: Any) -> Any:
        """Fit the pipeline, with validation rows that are transformed like the training rows."""
        names = [name for name in params if name.rpartition("__")[2] in _VALIDATION_ROWS]
        if names and len(self) > 1 and not self.transform_input:
            earlier = tuple(f"{name}__" for name, _ in self.steps[:-1])
            own = {name: copy.deepcopy(params[name]) for name in params if name.startswith(earlier)}
            front = clone(self[:-1]).fit(*batches.copied((X, y)), **own)
            for name in names:
                given = batches.copied(params[name])
                if name.endswith("eval_set"):
                    params[name] = [(front.transform(rows), truth) for rows, truth in given]
                else:
                    params[name] = front.transform(given)
        return super().fit(X, y, **params)  # type: ignore[misc]


def _validation_arguments(name: str, X: Any, y: NDArray[Any]) -> dict[str, Any]:
    if name.endswith("eval_set"):
        return {name: [(X, y)]}
    return {name: X, name.replace("eval_X", "eval_y").replace("X_val", "y_val"): y}
