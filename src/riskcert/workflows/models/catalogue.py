"""The built-in models and methods. Choices depend on the number of samples, never on a value."""

import copy
from typing import TYPE_CHECKING, Any

from sklearn.pipeline import make_pipeline

from riskcert import bounds
from riskcert.errors import InputError
from riskcert.learn import CertifiedClassifier, CertifiedRegressor
from riskcert.workflows.models.encoder import Encoder

if TYPE_CHECKING:
    from riskcert.workflows.recipes.learn import LearnRecipe, Task

# Past this count a forest gains nothing on boosting, and a kernel on all pairs gets slow.
_FEW_ROWS = 5_000
_DEFAULT_TARGET_RISK = 0.1
_FEW_FAILURES = 3
_EARLY_PICKS = 0.05
_METHOD_WORDS = {"p2l": "Pick-to-Learn", "holdout": "hold-out"}


def candidates(recipe: "LearnRecipe", task: "Task", samples: int) -> dict[str, Any]:
    """Return the certified estimators that ``recipe`` declares for so many ``samples``, by name."""
    method = recipe.method
    if method in ("svm", "compare") and task == "regression" and recipe.tolerance is None:
        raise InputError(f"For regression, --method {method} needs --tolerance.")
    if method == "svm":
        if recipe.model != "auto" or recipe.per_class:
            raise InputError("--method svm takes neither --model nor --per-class.")
        return {"support vectors": _support_vectors(recipe, task)}
    # How many rows the groups hold is a part of the data, so we must expect many.
    few = recipe.group is None and samples <= _FEW_ROWS
    found = {
        f"{model} by {_METHOD_WORDS[way]}": _certified(recipe, task, model, way, samples)
        for way in (_METHOD_WORDS if method == "compare" else [method])
        for model in (_affordable(way, few) if recipe.model == "auto" else [recipe.model])
    }
    if method == "compare" and recipe.model == "auto" and few and not recipe.per_class:
        found["support vectors"] = _support_vectors(recipe, task)
    return found


def predictor_of(certified: Any) -> Any:
    """Return the part of a fitted candidate that predicts, without its certificate."""
    if hasattr(certified, "estimator_"):
        return certified.estimator_
    machine = copy.copy(certified)
    machine.certificate_ = None
    return machine


def _affordable(way: str, few: bool) -> list[str]:
    if not few:
        return ["linear", "boosting"]
    return ["linear", "forest", "boosting"] if way == "holdout" else ["linear", "forest"]


def _certified(recipe: "LearnRecipe", task: "Task", model: str, way: str, samples: int) -> Any:
    pipeline = make_pipeline(Encoder(), _model(model, task))
    counted = int(samples * (1 - recipe.pretrain))
    shared: dict[str, Any] = {
        "method": way,
        # On noisy rows, late picks break more rows than they mend, so early models stay candidates.
        "checkpoints": (0, int(counted * _EARLY_PICKS)) if way == "p2l" else (),
        "pretrain": recipe.pretrain,
        "independent": recipe.independent,
        "random_state": recipe.seed,
    }
    if task == "classification":
        return CertifiedClassifier(pipeline, per_class=recipe.per_class, **shared)
    target_risk = recipe.target_risk
    if target_risk is None and recipe.tolerance is None:
        within_reach = bounds.compression(min(_FEW_FAILURES, counted), counted, recipe.beta)
        target_risk = min(max(_DEFAULT_TARGET_RISK, within_reach), 0.99)
    return CertifiedRegressor(pipeline, recipe.tolerance, target_risk=target_risk, **shared)


def _model(name: str, task: "Task") -> Any:
    classify = task == "classification"
    if name == "linear":
        from sklearn.linear_model import LogisticRegression, RidgeCV

        return LogisticRegression(max_iter=1000) if classify else RidgeCV((1e-6, 1e-2, 1.0, 1e2))
    from sklearn import ensemble

    if name == "forest":
        kind = ensemble.ExtraTreesClassifier if classify else ensemble.ExtraTreesRegressor
        return kind(n_estimators=50, max_leaf_nodes=2000)
    kind = (
        ensemble.HistGradientBoostingClassifier
        if classify
        else ensemble.HistGradientBoostingRegressor
    )
    # Early stopping would make a stratified split, which fails on a class of one row.
    return kind(early_stopping=False, l2_regularization=1.0, min_samples_leaf=5)


def _support_vectors(recipe: "LearnRecipe", task: "Task") -> Any:
    from riskcert.svm import SVC, SVR

    shared: dict[str, Any] = {
        "preprocessor": Encoder(),
        "independent": recipe.independent,
        "random_state": recipe.seed,
    }
    if task == "classification":
        return SVC(C=10.0, **shared)
    assert recipe.tolerance is not None
    # C has the units of the target, for which the tolerance is the one declared scale.
    return SVR(C=10 * recipe.tolerance, epsilon=recipe.tolerance, **shared)
