"""A function or a PyTorch module as an object with ``predict``."""

import copy
import sys
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from riskcert.compression.results import Portable
from riskcert.errors import bad_argument
from riskcert.samples import batches

# Rows that pass through a network together, which bounds the memory of its activations.
_ROWS_AT_ONCE = 1024


def with_predict(model: Any, labels: NDArray[Any] | None, *, picks_largest: bool) -> Any:
    """Return ``model``, wrapped if it has no ``predict``. The options are those of `Network`."""
    if batches.is_a(model, "xgboost", "Booster"):
        return Function(Portable(model.inplace_predict))  # Its predict takes only a DMatrix.
    if hasattr(model, "predict") and not isinstance(model, type):
        return model
    if batches.is_a(model, "torch.nn", "Module"):
        # Dropout and batch statistics would make answers vary. The user's copy keeps its mode.
        return Network(copy.deepcopy(model).eval(), labels, picks_largest)
    if not callable(model) or isinstance(model, type):
        allowed = "an object with a predict method, a function of X, or a torch.nn.Module"
        raise bad_argument("model", allowed, model)
    return Function(Portable(model))


@dataclass(frozen=True)
class Function:
    """Predicts what ``function`` returns for the rows."""

    function: Portable

    def predict(self, X: Any) -> Any:
        """Return the function's answers."""
        return _as_array(self.function(X))


@dataclass(frozen=True, eq=False)
class Network:
    """Predicts a module's outputs, in eval mode.

    Attributes:
        labels: The class of each output, if not 0, 1, and so on.
        picks_largest: Whether to answer with the class of the largest output.
    """

    module: Any
    labels: NDArray[Any] | None
    picks_largest: bool

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the outputs, or the classes that they stand for."""
        torch = sys.modules["torch"]
        weights = next(self.module.parameters(), torch.empty(0))
        inputs = X if torch.is_tensor(X) else torch.tensor(batches.dense(X))
        inputs = inputs.to(weights.dtype) if inputs.is_floating_point() else inputs
        with torch.inference_mode():
            parts = [
                _as_array(self.module(part.to(weights.device)))
                for part in inputs.split(_ROWS_AT_ONCE)
            ]
        outputs = np.concatenate(parts)
        if not self.picks_largest or outputs.ndim != 2 or outputs.shape[1] == 1:
            return outputs
        largest: NDArray[Any] = outputs.argmax(axis=1)
        return largest if self.labels is None else self.labels[largest]


def _as_array(answers: Any) -> Any:
    if not batches.is_a(answers, "torch", "Tensor"):
        return answers
    # NumPy has no bfloat16 or float8.
    is_short = answers.is_floating_point() and answers.element_size() < 4
    return (answers.float() if is_short else answers).detach().cpu().numpy()
