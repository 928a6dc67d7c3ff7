"""The loss of a row, from the user's name, costs or function."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from riskcert.arrays import Floats
from riskcert.bounds.checks import check_loss_range
from riskcert.errors import InputError, bad_argument
from riskcert.learn import supervised
from riskcert.learn.predictors import as_columns
from riskcert.samples.labelled import Labelled

_POWERS = {"absolute": 1, "squared": 2}
_ALLOWED = (
    '"absolute", "squared", a function of (y, predicted), a dict from (truth, predicted) to a '
    "cost, or a square matrix of costs"
)


@dataclass(frozen=True)
class Loss:
    """A loss: its ``name`` in a sentence, its range, and ``of(model, rows)`` for each row."""

    name: str
    range: tuple[float, float]
    of: Callable[[Any, Labelled], ArrayLike]

    @classmethod
    def checked(cls, loss: Any, loss_range: Any, classes: NDArray[Any] | None) -> Self:
        """Return what the user's arguments declare. A matrix of costs follows ``classes``."""
        if not is_costs(loss):
            if isinstance(loss, str) and loss not in _POWERS:
                raise bad_argument("loss", _ALLOWED, loss)
            low, high = check_loss_range(loss_range)
            if callable(loss):
                return cls("loss", (low, high), partial(_own_loss, loss))
            return cls(f"{loss} error", (low, high), partial(_capped_error, _POWERS[loss], high))
        costs = _costs(loss, classes)
        # A pair that a dict lacks costs 0 or 1. A matrix lacks only classes that are yet to show.
        values = [*costs.values(), *([0, 1] if isinstance(loss, Mapping) else [0])]
        span = check_loss_range((min(values), max(values)) if loss_range is None else loss_range)
        return cls("cost", span, partial(_cost, costs, 1 if isinstance(loss, Mapping) else span[1]))


def is_costs(loss: Any) -> bool:
    """Return whether ``loss`` is a cost for each pair of labels."""
    return not (loss is None or isinstance(loss, str) or callable(loss))


def _costs(loss: Any, classes: NDArray[Any] | None) -> dict[tuple[Any, Any], float]:
    labels = [] if classes is None else classes.tolist()
    try:
        if isinstance(loss, Mapping):
            costs = {(truth, answer): float(cost) for (truth, answer), cost in loss.items()}
        else:
            matrix = np.asarray(loss, float)
    except (TypeError, ValueError) as error:
        raise bad_argument("loss", _ALLOWED, loss) from error
    if not isinstance(loss, Mapping):
        if matrix.shape != (len(labels),) * 2:
            raise bad_argument("loss", f"a matrix with a row and a column for {labels}", loss)
        costs = {(labels[i], labels[j]): float(cost) for (i, j), cost in np.ndenumerate(matrix)}
    if unknown := [label for pair in costs for label in pair if label not in labels]:
        raise InputError(
            f"loss names {unknown[0]!r}, which is not among the classes {labels}. If it is one, "
            "list them all in classes."
        )
    if not np.isfinite(list(costs.values())).all():
        raise bad_argument("each cost", "a finite number", loss)
    return costs


def _cost(costs: dict[tuple[Any, Any], float], wrong: float, model: Any, rows: Labelled) -> Floats:
    pairs = zip(rows[1].tolist(), supervised.predicted_labels(model, rows).tolist(), strict=True)
    return np.array([costs.get(pair, wrong * (pair[0] != pair[1])) for pair in pairs], float)


def _capped_error(power: int, cap: float, model: Any, rows: Labelled) -> Floats:
    errors = as_columns(np.abs(supervised.prediction(model, rows) - rows[1]) ** power)
    return np.asarray(np.minimum(errors.mean(axis=1), cap))


def _own_loss(loss: Callable[[Any, Any], ArrayLike], model: Any, rows: Labelled) -> ArrayLike:
    X, y = rows
    predicted = np.asarray(model.predict(X))
    # A lone column would broadcast against y.
    return loss(y, predicted.reshape(y.shape) if predicted.shape == (*y.shape, 1) else predicted)
