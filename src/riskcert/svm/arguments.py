"""What each setting of the estimators may be."""

import math
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.model_selection import ParameterGrid

from riskcert.bounds.checks import check_beta, check_expected_k
from riskcert.errors import bad_argument
from riskcert.samples.labelled import as_input_errors
from riskcert.svm.kernels import refuse_indefinite_kind

_MOST_DEGREE = 100
_NOT_SEARCHED = {"beta", "grid", "per", "pilot", "random_state"}


def _is_positive(value: Any) -> bool:
    return _is_finite(value) and value > 0


def _is_finite(value: Any) -> bool:
    return isinstance(value, Real) and math.isfinite(value)


def _is_one_of(value: Any, *names: str) -> bool:
    return isinstance(value, str) and value in names


def _is_preprocessor(value: Any) -> bool:
    return value is None or (hasattr(value, "transform") and not isinstance(value, type))


_POSITIVE = ("a finite number above 0", _is_positive)
_SWITCH = ("True or False", lambda x: isinstance(x, Integral | np.bool_) and x in (0, 1))
_ALLOWED: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "C": _POSITIVE,
    "tol": _POSITIVE,
    "cache_size": _POSITIVE,
    "coef0": ("a finite number", _is_finite),
    "epsilon": ("a finite number from 0", lambda x: _is_finite(x) and x >= 0),
    "nu": ("a number above 0 and at most 1", lambda x: _is_positive(x) and x <= 1),
    "pilot": (
        '"auto" or a share strictly between 0 and 1',
        lambda x: _is_one_of(x, "auto") or (_is_positive(x) and x < 1),
    ),
    "shrinking": _SWITCH,
    "break_ties": _SWITCH,
    "trust_frozen": _SWITCH,
    "verbose": ("True, False or a whole number", lambda x: isinstance(x, Integral | np.bool_)),
    "probability": (
        "False (for probabilities, wrap the estimator in CalibratedClassifierCV)",
        lambda x: _is_one_of(x, "deprecated") or not x,  # The word is scikit-learn's default.
    ),
    "degree": (
        f"a whole number from 0 to {_MOST_DEGREE}",
        lambda x: isinstance(x, Integral) and 0 <= int(x) <= _MOST_DEGREE,
    ),
    "max_iter": (
        "-1 or a whole number from 1",
        lambda x: isinstance(x, Integral) and (int(x) > 0 or x == -1),
    ),
    "gamma": (
        '"scale", "auto" or a finite number from 0',
        lambda x: _is_one_of(x, "scale", "auto") or (_is_finite(x) and x >= 0),
    ),
    "kernel": (
        '"linear", "rbf", "poly", "precomputed" or a function',
        lambda x: _is_one_of(x, "linear", "rbf", "poly", "precomputed") or callable(x),
    ),
    "class_weight": (
        'None, "balanced" or a dict of weights above 0',
        lambda x: (
            x is None
            or _is_one_of(x, "balanced")
            or (isinstance(x, Mapping) and all(map(_is_positive, x.values())))
        ),
    ),
    "decision_function_shape": ('"ovr" or "ovo"', lambda x: _is_one_of(x, "ovr", "ovo")),
    "preprocessor": ("None or a transformer object", _is_preprocessor),
}


def check_settings(settings: Mapping[str, Any]) -> None:
    """Raise on the first setting that is not allowed, or for which the theory fails."""
    check_beta(settings["beta"])
    check_expected_k(settings["expected_k"])
    if isinstance(kernel := settings["kernel"], str) and _is_finite(settings["coef0"]):
        refuse_indefinite_kind(kernel, settings["coef0"])
    for name, value in settings.items():
        if name in _ALLOWED and not _ALLOWED[name][1](value):
            raise bad_argument(name, _ALLOWED[name][0], value)
    if kernel == "precomputed" and settings["preprocessor"] is not None:
        raise bad_argument(
            "preprocessor", "None for a precomputed kernel", settings["preprocessor"]
        )


def grid_points(grid: Any) -> list[dict[str, Any]]:
    """Return every combination of settings that ``grid`` declares."""
    with as_input_errors():
        points = list(ParameterGrid(grid))
    if not points or any(_NOT_SEARCHED & point.keys() for point in points):
        allowed = f"a dict of lists of settings, other than {', '.join(sorted(_NOT_SEARCHED))}"
        raise bad_argument("grid", allowed, grid)
    return points
