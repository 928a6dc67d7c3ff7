"""The Pick-to-Learn loop: fit on the picked samples, scan the rest, pick the worst, repeat."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from typing import Generic, TypeVar

import numpy as np

from riskcert.compression.violators import Score, Worst, scan
from riskcert.errors import LearnerError, RiskcertError
from riskcert.samples.batches import Batch, Indices
from riskcert.samples.block import NO_INDICES
from riskcert.samples.numbered import Samples

Model = TypeVar("Model")

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Round(Generic[Model]):
    """The state after one fit and one scan.

    Attributes:
        number: 0 for the fit that has seen no pick.
        model: What ``fit`` made of the picked samples.
        picked: Those samples, in the order of picking.
        rest: The counted samples that are not picked.
        worst: The scan of ``rest``: how many violate, and which would be picked next.
    """

    number: int
    model: Model
    picked: Indices
    rest: Samples
    worst: Worst

    @property
    def k(self) -> int:
        """The size of the compression if the run ends here, at a limit fixed beforehand."""
        return len(self.picked) + self.worst.violators


def pick_rounds(
    samples: Samples,
    fit: Callable[[Batch, Model | None], Model],
    score: Score,
    batch_size: Callable[[int], int] = lambda picked: 1,
    *,
    distinct: bool = False,
) -> Iterator[Round[Model]]:
    """Yield each round, until no unpicked sample violates or ``batch_size`` gives 0.

    The picks are a preferent compression, because ``fit`` sees only picked samples, in an order
    set by their content, and ``batch_size`` sees only how many there are.

    Args:
        samples: The counted samples.
        fit: Makes a model from the picked rows and the previous model. At first it gets no rows.
        score: One number for each row; above 0, or NaN, where the model fails on it.
        batch_size: How many to pick next, given how many are picked.
        distinct: Pick one copy of a sample at most in a round.
    """
    picked, rows, rest = NO_INDICES, samples.take(NO_INDICES), samples
    model: Model | None = None
    for number in count():
        with blamed_on("fit", number):
            model = fit(rows, model)
        size = batch_size(len(picked))
        with blamed_on("score", number):
            worst = scan(rest, score, model, size, distinct=distinct)
        _log.info("round %d: %d picked, %d violate", number, len(picked), worst.violators)
        yield Round(number, model, picked, rest, worst)
        if len(worst.ids) == 0:
            return
        picked = np.concatenate([picked, worst.ids])
        rows = samples.take(picked)
        rest = rest.without(worst.ids)


@contextmanager
def blamed_on(step: str, number: int) -> Iterator[None]:
    """Report a fault of the user's ``fit`` or ``score`` with the round in which it came."""
    try:
        yield
    except LearnerError as error:
        raise LearnerError(f"In round {number}, ", *error.parts) from error
    except RiskcertError:
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
        raise LearnerError(f"In round {number}, {step} raised {cause}") from error
