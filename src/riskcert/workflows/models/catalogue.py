"""The built-in models and methods. Choices depend on the number of samples, never on a value."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from sklearn.pipeline import make_pipeline

from riskcert import bounds
from riskcert.errors import InputError, Option
from riskcert.learn import CertifiedClassifier, CertifiedRegressor
from riskcert.workflows.models.encoder import Encoder
from riskcert.workflows.recipes.labelled import Task, by_label

if TYPE_CHECKING:
    from riskcert.workflows.recipes.learn import LearnRecipe

# Past this count a forest gains nothing on boosting, and a kernel on all pairs gets slow.
_FEW_ROWS = 5_000
_DEFAULT_TARGET_RISK = 0.1
_FEW_FAILURES = 3
_METHOD_WORDS = {"p2l": "Pick-to-Learn", "holdout": "hold-out"}
# Terms of free text. Trees need them dense, and ridge regression their square.
_TERMS = {"classification": 20_000, "regression": 1_000, "trees": 500}
# No run shares beta more widely than three models for each of two tasks.
_MOST_SHARES = 6


def candidates(
    recipe: "LearnRecipe", task: Task, samples: int, as_text: tuple[str, ...], y: NDArray[Any]
) -> dict[str, Any]:
    """Return the certified estimators that ``recipe`` declares for so many ``samples``, by name.

    ``y`` only tells which classes the user's words name.
    """
    method, targets = recipe.method, recipe.class_targets(y)
    has_target = any(targets.values()) or (task == "regression" and recipe.tolerance is None)
    if has_target and method in ("svm", "compare"):
        if task == "regression":
            raise InputError(
                "For regression, ", Option("method", method), " needs ", Option("tolerance"), "."
            )
        raise InputError(f"For {task}, ", Option("method", method), " takes no target.")
    weights = {"class_weight": _weights(recipe.class_weight, y)} if task == "classification" else {}
    if method == "svm":
        return {"support vectors": _support_vectors(recipe, task, as_text, weights)}
    # How many rows the groups hold is a part of the data, so we must expect many.
    few = recipe.group is None and samples <= _FEW_ROWS
    # A target is met by a threshold or a width, with no picks.
    ways = ["holdout"] if has_target else _METHOD_WORDS if method == "compare" else [method]
    found = {
        f"{name} by {_METHOD_WORDS[way]}": _certified(
            recipe, task, _pipeline(name, task, as_text, weights), way, samples, targets
        )
        for way in ways
        for name in (_affordable(way, few) if recipe.model == "auto" else [recipe.model])
    }
    if (
        method == "compare"
        and recipe.model == "auto"
        and few
        and not (recipe.per_class or recipe.by)
    ):
        found["support vectors"] = _support_vectors(recipe, task, as_text, weights)
    return found


def _weights(asked: str | dict[str, float] | None, y: NDArray[Any]) -> Any:
    if not isinstance(asked, dict):
        return asked
    # scikit-learn minds a weight for a class that it does not meet, unless all have one.
    return dict.fromkeys(np.unique(y).tolist(), 1.0) | by_label(asked, y)


def _affordable(way: str, few: bool) -> list[str]:
    if not few:
        return ["linear", "boosting"]
    return ["linear", "forest", "boosting"] if way == "holdout" else ["linear", "forest"]


def _certified(
    recipe: "LearnRecipe",
    task: Task,
    pipeline: Any,
    way: str,
    samples: int,
    targets: dict[str, Any],
) -> Any:
    counted = int(samples * (1 - recipe.pretrain))
    shared: dict[str, Any] = {
        "method": way,
        "pretrain": recipe.pretrain,
        "independent": recipe.independent,
        "per": recipe.per,
        "random_state": recipe.seed,
    }
    if task == "classification":
        return CertifiedClassifier(
            pipeline, per_class=recipe.per_class, abstain=recipe.abstain, **targets, **shared
        )
    risk = targets["target_risk"]
    if risk is None and recipe.tolerance is None:
        failures, beta = min(_FEW_FAILURES, counted), recipe.beta / _MOST_SHARES
        risk = min(max(_DEFAULT_TARGET_RISK, bounds.holdout(failures, max(counted, 1), beta)), 0.99)
    return CertifiedRegressor(
        pipeline, recipe.tolerance, target_risk=risk, **recipe.interval_options(), **shared
    )


def _pipeline(name: str, task: Task, as_text: tuple[str, ...], weights: dict[str, Any]) -> Any:
    classify = task == "classification"
    if name == "linear":
        from sklearn.linear_model import LogisticRegression, RidgeCV

        model = LogisticRegression(max_iter=1000) if classify else RidgeCV((1e-6, 1e-2, 1.0, 1e2))
        return make_pipeline(Encoder(as_text, _TERMS[task]), model.set_params(**weights))
    from sklearn import ensemble

    from riskcert.workflows.models.boosting import WeightedBoosting

    if name == "forest":
        kind = ensemble.ExtraTreesClassifier if classify else ensemble.ExtraTreesRegressor
        model = kind(n_estimators=50, max_leaf_nodes=2000)
    else:
        kind = ensemble.HistGradientBoostingRegressor
        if classify:
            is_named = isinstance(weights["class_weight"], dict)
            kind = WeightedBoosting if is_named else ensemble.HistGradientBoostingClassifier
        # Early stopping would make a stratified split, which fails on a class of one row.
        model = kind(early_stopping=False, l2_regularization=1.0, min_samples_leaf=5)
    encoder = Encoder(as_text, _TERMS["trees"], for_trees=True)
    return make_pipeline(encoder, model.set_params(**weights))


def _support_vectors(
    recipe: "LearnRecipe", task: Task, as_text: tuple[str, ...], weights: dict[str, Any]
) -> Any:
    from riskcert.svm import SVC, SVR

    shared: dict[str, Any] = {
        "preprocessor": Encoder(as_text),
        "independent": recipe.independent,
        "per": recipe.per,
        "random_state": recipe.seed,
    }
    if task == "classification":
        return SVC(C=10.0, **weights, **shared)
    assert recipe.tolerance is not None
    # C has the units of the target, for which the tolerance is the one declared scale.
    return SVR(C=10 * recipe.tolerance, epsilon=recipe.tolerance, **shared)
