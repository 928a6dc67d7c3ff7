"""Candidates that are few enough to count one by one."""

from collections.abc import Callable, Sequence

from riskcert.private.sampler import Errors
from riskcert.samples.batches import Indices


class Listed:
    """The part of `Candidates` that follows from counts of errors by [candidate, kind]."""

    branches = 1

    def errors(self, counts: Indices, weights: Indices) -> Callable[[int], Sequence[Errors]]:
        """Return the one branch, whose one part is each candidate's weighted errors."""
        return lambda _: [counts @ weights]
