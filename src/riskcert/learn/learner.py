"""The user's ``fit`` and ``score``, kept from harming the data or the replay."""

import copy
import random
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from riskcert.compression import require_rowwise
from riskcert.compression.violators import Score, scores_of
from riskcert.errors import LearnerError, RiskcertError, bad_argument
from riskcert.samples import Samples, batches
from riskcert.samples.batches import Batch

Fit = Callable[[Batch, Any], Any]


@dataclass(frozen=True)
class NoModel:
    """Stands in until the user's estimator can be fitted, and is never certified.

    Attributes:
        reason: Why it could not.
        label: The one class so far, if that is why. Every other sample violates.
    """

    reason: str
    label: Any = None


@dataclass(frozen=True)
class Guarded:
    """A learner that is seeded, and that works on copies of the rows.

    Attributes:
        probes: What is tested for coupled rows: the score, or the numbers behind it. The last is
            the finest, and is tested on every row. A learner of our own needs none.
    """

    raw_fit: Fit
    raw_score: Score
    seed: int
    probes: tuple[Score, ...]

    def __post_init__(self) -> None:
        for name, function in [("fit", self.raw_fit), ("score", self.raw_score)]:
            if not callable(function):
                raise bad_argument(name, "a function", function)

    def fit(self, rows: Batch, previous: Any) -> Any:
        """Return the model for ``rows``, which nothing else may hold."""
        count = batches.count(rows)
        # A derived seed, or data drawn under the user's own seed would reappear in the learner.
        _seed_global_generators(
            int(np.random.SeedSequence([self.seed, count, 1]).generate_state(1)[0])
        )
        try:
            model = self.raw_fit(batches.map_leaves(_own_objects, rows), previous)
        except Exception as error:
            if count or isinstance(error, RiskcertError):
                raise
            raise LearnerError(
                f"fit raised {type(error).__name__}: {error}. Without pre-training, the first call "
                "gets no rows, and must return a model to start from."
            ) from error
        if count and _all_nan(model):
            raise LearnerError(f"fit returned NaN for {count:,} rows. Do they hold NaN?")
        return model

    def score(self, model: Any, rows: Batch) -> ArrayLike:
        """Return the score of each of ``rows``."""
        return scores_of(partial(on_a_copy, self.raw_score), model, rows)

    def require_rowwise(self, model: Any, samples: Samples, *, every_row: bool) -> None:
        """Refuse a ``model`` under which a probe couples rows."""
        for probe in self.probes:
            thorough = every_row and probe is self.probes[-1]
            require_rowwise_on_copies(probe, model, samples, every_row=thorough)


def on_a_copy(score: Score, model: Any, rows: Batch) -> Any:
    """Score a copy: rows that an earlier pass had changed would be unlike new samples."""
    return score(model, batches.map_leaves(_copied, rows))


def require_rowwise_on_copies(
    output: Score, model: Any, samples: Samples, *, every_row: bool = True
) -> None:
    """Refuse a ``model`` whose ``output`` couples rows."""
    require_rowwise(partial(on_a_copy, output), model, samples, every_row=every_row)


@contextmanager
def global_generators_restored() -> Iterator[None]:
    """Leave Python's, NumPy's and PyTorch's global generators as they were."""
    with ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
        if torch := sys.modules.get("torch"):
            in_use = torch.cuda.device_count() if torch.cuda.is_initialized() else 0
            stack.enter_context(torch.random.fork_rng(range(in_use)))
        yield


def _seed_global_generators(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(seed)
        if torch.cuda.is_initialized():
            torch.cuda.manual_seed_all(seed)


def _own_objects(leaf: Any) -> Any:
    # Taking rows copies an array, but not the objects that a list or an array of them holds.
    return copy.deepcopy(leaf) if _holds_objects(leaf) else leaf


def _copied(leaf: Any) -> Any:
    if batches.is_a(leaf, "torch", "Tensor"):
        return leaf.clone()
    if isinstance(leaf, np.ndarray | list) and not _holds_objects(leaf):
        return copy.copy(leaf)
    return copy.deepcopy(leaf)


def _holds_objects(leaf: Any) -> bool:
    is_column = isinstance(leaf, np.ndarray) and leaf.ndim == 1
    if isinstance(leaf, list) or (is_column and leaf.dtype == object):
        return not set(map(type, leaf)) <= {str, int, float}
    return False


def _all_nan(model: Any) -> bool:
    if isinstance(model, dict):
        model = list(model.values())
    if isinstance(model, list | tuple):
        return len(model) > 0 and all(map(_all_nan, model))
    if isinstance(model, np.ndarray):
        return model.dtype.kind == "f" and model.size > 0 and bool(np.isnan(model).all())
    return isinstance(model, float | np.floating) and bool(np.isnan(model))
