"""Calling the user's ``fit`` and ``score`` so that a run repeats, and the data stays as it is."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from riskcert.compression import require_rowwise
from riskcert.compression.violators import Score, scores_of
from riskcert.errors import LearnerError, RiskcertError, bad_argument
from riskcert.process import seed_global_generators
from riskcert.samples import Samples, batches
from riskcert.samples.batches import Batch

FitFunction = Callable[[Batch, Any], Any]


@dataclass(frozen=True)
class NoModel:
    """A placeholder while the rows so far are too few to fit on. It is never certified.

    Attributes:
        reason: Why the estimator could not be fitted.
        label: The only class so far, if that is why. Rows of every other class then violate.
    """

    reason: str
    label: Any = None


@dataclass(frozen=True)
class Guarded:
    """A learner that is seeded, and that works on copies of the rows.

    Attributes:
        probes: Functions like ``score``, whose value for a row is tested not to depend on the
            other rows in its batch. The last is the most sensitive, and is tested on every row.
            A learner that we wrote needs none.
    """

    raw_fit: FitFunction
    raw_score: Score
    seed: int
    probes: tuple[Score, ...]

    def __post_init__(self) -> None:
        for name, function in [("fit", self.raw_fit), ("score", self.raw_score)]:
            if not callable(function):
                raise bad_argument(name, "a function", function)

    def fit(self, rows: Batch, previous: Any) -> Any:
        """Return the model for ``rows``."""
        return fit_seeded(self.raw_fit, self.seed, rows, previous)

    def score(self, model: Any, rows: Batch) -> ArrayLike:
        """Return the score of each of ``rows``."""
        return scores_of(partial(on_a_copy, self.raw_score), model, rows)

    def require_rowwise(self, model: Any, samples: Samples, *, every_row: bool) -> None:
        """Refuse a ``model`` under which a probe's value for a row depends on other rows."""
        for probe in self.probes:
            thorough = every_row and probe is self.probes[-1]
            require_rowwise(probe, model, samples, every_row=thorough)


def fit_seeded(fit: FitFunction, seed: int, rows: Batch, previous: Any = None) -> Any:
    """Return ``fit(rows, previous)``, with Python's, NumPy's and PyTorch's generators seeded."""
    count = batches.count(rows)
    # The seed is hashed. Otherwise a learner could draw the very numbers that made simulated data.
    seed_global_generators(int(np.random.SeedSequence([seed, count, 1]).generate_state(1)[0]))
    try:
        model = fit(batches.copied(rows), previous)
    except Exception as error:
        if count or isinstance(error, RiskcertError):
            raise
        raise LearnerError(
            f"fit raised {type(error).__name__}: {error}. Without pre-training, the first call "
            "gets no rows, and must return a model to start from."
        ) from error
    if count and _is_all_nan(model):
        raise LearnerError(f"fit returned NaN for {count:,} rows. Do they hold NaN?")
    return model


def on_a_copy(score: Score, model: Any, rows: Batch) -> Any:
    """Return ``score`` on a copy of ``rows``, since a model may change its input in place.

    An array that it returns is copied too, since the model may use that memory again.
    """
    returned = score(model, batches.copied(rows))
    is_array = isinstance(returned, np.ndarray) or batches.is_a(returned, "torch", "Tensor")
    return batches.copied(returned) if is_array else returned


def _is_all_nan(model: Any) -> bool:
    if isinstance(model, dict):
        model = list(model.values())
    if isinstance(model, list | tuple):
        return len(model) > 0 and all(map(_is_all_nan, model))
    if isinstance(model, np.ndarray):
        return model.dtype.kind == "f" and model.size > 0 and bool(np.isnan(model).all())
    return isinstance(model, float | np.floating) and bool(np.isnan(model))
