"""The user's own models as candidates."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from riskcert.certificate.private import SUPPLIED_MODELS
from riskcert.errors import InputError, bad_argument
from riskcert.private.answers import answers
from riskcert.private.inputs import BatchLayout
from riskcert.private.listed import Listed
from riskcert.private.retyping import check_dtypes
from riskcert.private.values import Value, codes
from riskcert.samples.batches import Batch, Indices


class Models(Listed):
    """Fitted classifiers or callables: `Candidates` whose choice is a position in the list."""

    words = SUPPLIED_MODELS

    def __init__(
        self, models: Sequence[Any], classes: tuple[Value, ...], layout: BatchLayout, dtypes: Any
    ) -> None:
        if not isinstance(models, Sequence) or not models:
            raise bad_argument("candidates", "a list of one or more models", models)
        self._models = [_working_copy(position, model) for position, model in enumerate(models)]
        for position, model in enumerate(models):
            _require_a_chance(position, model, classes, layout)
        check_dtypes(dtypes, layout.names)
        self._classes, self._dtypes = classes, dtypes
        self.size = len(models)

    def count(self, features: Batch, kinds: Indices) -> Indices:
        """Return the errors by [model, class]."""
        found = (answers(model, self._classes, features, self._dtypes) for model in self._models)
        width = len(self._classes)
        return np.array([np.bincount(kinds[each != kinds], minlength=width) for each in found])

    def choice(self, branch: int, options: list[int]) -> int:
        """Return the position of the model that was drawn."""
        return options[0]


def _working_copy(position: int, model: Any) -> Any:
    """Return a copy to meet the rows, so that the caller's model keeps nothing of them."""
    if not callable(getattr(model, "predict", model)) or isinstance(model, type):
        raise bad_argument(f"candidate {position}", "a fitted classifier or a callable", model)
    try:
        if isinstance(model, BaseEstimator) and hasattr(model, "fit"):
            check_is_fitted(model)
        return copy.deepcopy(model)
    except NotFittedError:
        raise InputError(f"Fit candidate {position} first, on public rows.") from None
    except TypeError as error:
        raise InputError(f"Wrap candidate {position} in a function: {error}.") from error


def _require_a_chance(
    position: int, model: Any, classes: Sequence[Value], layout: BatchLayout
) -> None:
    """Refuse, from what is public, a model that would be wrong on every row in silence."""
    own = np.array(getattr(model, "classes_", classes), object).ravel().tolist()
    if np.all(codes(own, classes) < 0):
        allowed = f"every label, such as those of candidate {position}, {own}"
        raise bad_argument("classes", allowed, list(classes))
    # From a frame, a model may pick its columns by name.
    width = getattr(model, "n_features_in_", None)
    if width and layout.names is None and layout.shape and layout.shape[0] != width:
        raise InputError(f"Candidate {position} takes {width} columns; X has {layout.shape[0]}.")
