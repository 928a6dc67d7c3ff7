"""The loss of each row: a capped error, a cost for each mistake, or the user's function.

A pickled certificate of a mean loss names `Loss`, its fields, and the last three functions here.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from riskcert.arrays import Floats
from riskcert.bounds.checks import check_loss_range
from riskcert.compression.violators import scores_of
from riskcert.errors import Answer, InputError, InputQuestion, Option, bad_argument
from riskcert.learn.learner import on_a_copy
from riskcert.learn.predictors import as_columns
from riskcert.learn.supervised import predict_labels, predict_values
from riskcert.samples.labelled import Labelled

# The cost of each pair (truth, predicted).
Costs = dict[tuple[Any, Any], float]

_POWERS = {"absolute": 1, "squared": 2}
_ALLOWED = (
    '"absolute", "squared", a function of (y, predicted), a dict from (truth, predicted) to a '
    "cost, or a square matrix of costs"
)


@dataclass(frozen=True)
class Loss:
    """A loss: its ``name`` in a sentence, its ``range``, and its value ``of(model, rows)``."""

    name: str
    range: tuple[float, float]
    of: Callable[[Any, Labelled], ArrayLike]

    def evaluate(self, model: Any, rows: Labelled) -> Floats:
        """Return each row's loss."""
        return scores_of(partial(on_a_copy, self.of), model, rows)


def is_costs(loss: object) -> bool:
    """Return whether ``loss`` is a cost for each pair of labels."""
    return not (loss is None or isinstance(loss, str) or callable(loss))


def loss_from_errors(loss: Any, loss_range: ArrayLike | None) -> Loss:
    """Return the loss for the name of an error, or for the user's function."""
    if isinstance(loss, str) and loss not in _POWERS:
        raise bad_argument("loss", _ALLOWED, loss)
    low, high = check_loss_range(loss_range)
    if callable(loss):
        return Loss("loss", (low, high), partial(_own_loss, loss))
    return Loss(f"{loss} error", (low, high), partial(_capped_error, _POWERS[loss], high))


def loss_from_costs(loss: Any, loss_range: ArrayLike | None, labels: list[Any]) -> Loss:
    """Return the loss for a dict of costs, or for a matrix in the order of ``labels``.

    A right label that is not listed costs 0. A wrong one costs 1 beside a dict. Beside a matrix it
    is of a class that has not been seen, and costs the top of the range.
    """
    costs, is_dict = _read_costs(loss, labels), isinstance(loss, Mapping)
    if unknown := [label for pair in costs for label in pair if label not in labels]:
        raise InputQuestion(
            f"The costs name {unknown[0]!r}, which is not among the classes {labels}.",
            Answer(Option("classes", [*labels, unknown[0]]), "it is a class too"),
        )
    if not np.isfinite(list(costs.values())).all():
        raise InputError(f"Each cost must be a finite number; got {list(costs.values())}.")
    values = [*costs.values(), 0, 1] if is_dict else [*costs.values(), 0]
    low, high = check_loss_range((min(values), max(values)) if loss_range is None else loss_range)
    return Loss("cost", (low, high), partial(_cost, costs, 1 if is_dict else high))


def _read_costs(loss: Any, labels: list[Any]) -> Costs:
    try:
        if isinstance(loss, Mapping):
            return {(truth, answer): float(cost) for (truth, answer), cost in loss.items()}
        matrix = np.asarray(loss, float)
    except (TypeError, ValueError) as error:
        raise bad_argument("loss", _ALLOWED, loss) from error
    if matrix.shape != (len(labels), len(labels)):
        raise bad_argument("loss", f"a matrix with a row and a column for {labels}", loss)
    return {(labels[i], labels[j]): float(cost) for (i, j), cost in np.ndenumerate(matrix)}


def _cost(costs: Costs, unlisted: float, model: Any, rows: Labelled) -> Floats:
    pairs = zip(rows[1].tolist(), predict_labels(model, rows).tolist(), strict=True)
    found = [costs.get(pair, 0 if pair[0] == pair[1] else unlisted) for pair in pairs]
    return np.array(found, float)


def _capped_error(power: int, cap: float, model: Any, rows: Labelled) -> Floats:
    errors = as_columns(np.abs(predict_values(model, rows) - rows[1]) ** power)
    return np.asarray(np.minimum(errors.mean(axis=1), cap))


def _own_loss(loss: Callable[..., ArrayLike], model: Any, rows: Labelled) -> ArrayLike:
    X, y = rows
    predicted = np.asarray(model.predict(X))
    # Predictions of shape (rows, 1) would broadcast against y to a square.
    return loss(y, predicted.reshape(y.shape) if predicted.shape == (*y.shape, 1) else predicted)
