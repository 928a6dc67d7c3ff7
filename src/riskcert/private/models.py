"""The user's own models as candidates."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from riskcert.certificate.private import SUPPLIED_MODELS
from riskcert.errors import InputError, bad_argument
from riskcert.private.answers import answers
from riskcert.private.inputs import BatchLayout
from riskcert.private.sampler import Errors
from riskcert.private.values import Value, codes
from riskcert.samples.batches import Batch, Indices


class Models:
    """Fitted classifiers or callables: `Candidates` whose choice is a position in the list."""

    words = SUPPLIED_MODELS
    branches = 1

    def __init__(
        self, models: Sequence[Any], classes: tuple[Value, ...], layout: BatchLayout
    ) -> None:
        if not isinstance(models, Sequence) or not models:
            raise bad_argument("candidates", "a list of one or more models", models)
        self._models = [_working_copy(position, model) for position, model in enumerate(models)]
        for position, model in enumerate(models):
            _require_a_chance(position, model, classes, layout)
        self.classes = classes
        self.size = len(models)

    def count(self, features: Batch, labels: Indices) -> Indices:
        """Return each model's errors."""
        wrong = (answers(model, self.classes, features) != labels for model in self._models)
        return np.array([np.count_nonzero(rows) for rows in wrong])

    def errors(self, counts: Indices) -> Callable[[int], Sequence[Errors]]:
        """Return the one branch, whose one part is the counts."""
        return lambda _: [counts]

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
