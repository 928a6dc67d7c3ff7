"""Refusing a fit inside a pipeline or a search that has learnt from the same rows.

scikit-learn tells an estimator nothing of what encloses it, so this reads the call stack.
"""

import inspect
import traceback
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from sklearn.base import clone

from riskcert.compression.coupling import require_rowwise
from riskcert.compression.guards.trained_state import holds_trained_state, names_in
from riskcert.errors import UnsoundError
from riskcert.samples import batches
from riskcert.samples.keys import row_keys

# Meta-estimators that refit on what they learn. Classes are named, so that none is imported.
_REFITTERS = {
    "RFE": "on columns that it selects",
    "RANSACRegressor": "on rows that it selects",
    "SelfTrainingClassifier": "on labels that it adds",
    "BaseWeightBoosting": "with weights that it learns",
}
# Fitted state that comes from the table's layout, or from scikit-learn's own bookkeeping.
_LAYOUT = {
    *("n_features_in_", "feature_names_in_", "_n_features_out", "_parent_callback_ctx"),
    *("is_fitted_", "_is_fitted", "fitted_"),
}
_LEARNS_LAYOUT_ONLY: dict[str, Callable[[Any], bool]] = {
    **dict.fromkeys(
        [
            "HashingVectorizer",
            "PolynomialFeatures",
            "PolynomialCountSketch",
            "SkewedChi2Sampler",
            "GaussianRandomProjection",
            "SparseRandomProjection",
        ],
        lambda step: True,
    ),
    **dict.fromkeys(
        ["OneHotEncoder", "OrdinalEncoder"],
        lambda step: (
            not (isinstance(step.categories, str) or step.min_frequency or step.max_categories)
        ),
    ),
    "RBFSampler": lambda step: step.gamma != "scale",
    "SplineTransformer": lambda step: not isinstance(step.knots, str),
    "SimpleImputer": lambda step: step.strategy == "constant" and not step.add_indicator,
    "CountVectorizer": lambda step: step.vocabulary is not None,
}


def refuse_learning_enclosure(estimator: Any, advice: str, *, may_read_rows: bool) -> None:
    """Refuse to fit ``estimator`` behind a step that learns, or as the choice of a search.

    Args:
        estimator: Ours, at the start of its ``fit``.
        advice: How to write it instead.
        may_read_rows: Also try the steps in front on the rows. For private rows that would leak.
    """
    name, trusted = type(estimator).__name__, getattr(estimator, "trust_frozen", False)
    for outer, rows, is_scoring_fold in _callers():
        kinds, fault = _class_names(outer), None
        front = _steps_in_front(outer, estimator)
        if learning := [step for step in front if _learns(step, trusted)]:
            fault = f"behind {type(learning[0]).__name__}, which may have learnt from the same rows"
        elif not is_scoring_fold and _has_chosen(outer):
            fault = f"by {type(outer).__name__} with settings that it chose on the same rows"
        elif refitter := next(iter(kinds & _REFITTERS.keys()), None):
            fault = f"by {type(outer).__name__} {_REFITTERS[refitter]}"
        elif "_BaseStacking" in kinds and _is_or_holds(
            vars(outer).get("final_estimator_"), estimator
        ):
            fault = "on the outputs of a stack, which has learnt from the same rows"
        if fault:
            raise UnsoundError(
                f"{name} is being fitted {fault}, so its certificate would be false. {advice}"
            )
        if may_read_rows and "Pipeline" in kinds and rows is not None:
            _require_rowwise_steps(front, rows)


def _callers() -> Iterator[tuple[Any, Any, bool]]:
    """Yield each estimator whose fit is running, its X, and whether it is only scoring a fold."""
    is_scoring_fold = False
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        is_scoring_fold |= frame.f_code.co_name == "_fit_and_score"
        if frame.f_code.co_name.startswith("fit"):
            outer = frame.f_locals.get("self")
            if hasattr(type(outer), "get_params"):
                yield outer, frame.f_locals.get("X"), is_scoring_fold


def _class_names(value: Any) -> set[str]:
    return {kind.__name__ for kind in type(value).__mro__}


def _is_or_holds(outer: Any, estimator: Any) -> bool:
    """Whether ``outer`` is or holds one like ``estimator``, which itself may be a clone."""
    settings = outer.get_params().values() if hasattr(outer, "get_params") else ()
    return type(estimator) in map(type, [outer, *settings])


def _steps_in_front(outer: Any, estimator: Any) -> list[Any]:
    if "TransformedTargetRegressor" in _class_names(outer):
        return [vars(outer).get("transformer_")]
    if "Pipeline" not in _class_names(outer):
        return []
    steps = [step for _, step in outer.steps]
    return steps[: next((i for i, step in enumerate(steps) if _is_or_holds(step, estimator)), -1)]


def _has_chosen(search: Any) -> bool:
    """Whether ``search`` has picked a winner, from more than one candidate."""
    if "best_estimator_" not in vars(search):
        return False
    from sklearn.model_selection import ParameterGrid

    return not hasattr(search, "param_grid") or len(ParameterGrid(search.param_grid)) > 1


def _learns(step: Any, trusted: bool) -> bool:
    """Whether a fitted ``step`` holds anything that a new one lacks, but for the table's layout."""
    kinds = _class_names(step)
    if step is None or isinstance(step, str):
        return False
    if "Pipeline" in kinds or "FeatureUnion" in kinds:
        named = step.steps if "Pipeline" in kinds else step.transformer_list
        return any(_learns(inner, trusted) for _, inner in named)
    if "ColumnTransformer" in kinds:
        chooses = any(inspect.isfunction(columns) for _, _, columns in step.transformers)
        return chooses or any(_learns(inner, trusted) for _, inner, _ in step.transformers_)
    if "FrozenEstimator" in kinds:
        return not trusted
    if rule := _LEARNS_LAYOUT_ONLY.get(type(step).__name__):
        return not rule(step)
    if not hasattr(step, "get_params"):
        return bool(getattr(step, "__dict__", None))
    new, settings = clone(step), step.get_params(deep=False)
    if hasattr(step, "fit_resample") or (not trusted and holds_trained_state(new)):
        return True
    # A fit that overwrites a setting would not show below, since the clone copies the setting.
    fits = (inspect.unwrap(getattr(type(step), name, len)) for name in ("fit", "fit_transform"))
    if any(name in settings for fit in fits for name in names_in(fit, "STORE_ATTR")):
        return True
    return any(
        name not in vars(new) or (name not in settings and repr(value) != repr(vars(new)[name]))
        for name, value in vars(step).items()
        if name not in _LAYOUT
    )


def _require_rowwise_steps(steps: list[Any], X: Any) -> None:
    """A step that keeps no state can still use its whole batch, as ``X - X.mean(0)`` does."""
    if steps := [step for step in steps if not (step is None or isinstance(step, str))]:
        require_rowwise(_transform_through, steps, list(X) if isinstance(X, tuple) else X)


def _transform_through(steps: list[Any], rows: Any) -> Any:
    rows = batches.take(rows, np.arange(batches.count(rows)))  # A step may write into its input.
    for step in steps:
        rows = step.transform(rows)
    try:
        return rows if batches.is_sparse(rows) else np.asarray(rows, float)
    except (TypeError, ValueError):  # Text is compared by its hash.
        return row_keys(rows).astype(float)
