"""How many copies of a row on the margin must be counted.

If the copies of a row share the dual weight a·price, then any ⌊a⌋ + 1 of them can carry it and stay
below their limits. Every optimum without the others then meets that row's margin, so it is the same
optimum. The solver's a may be far from the exact one, but the sum over all rows is known.
"""

from dataclasses import dataclass

import numpy as np

from riskcert.arrays import Floats
from riskcert.samples.batches import Indices
from riskcert.samples.keys import Keys


@dataclass(frozen=True)
class DualWeights:
    """The dual solution, in units of each row's price.

    Attributes:
        of_rows: The solver's weights, with a line for each program that a row is in.
        violated: Rows that the exact optimum certainly violates. Each has the weight 1.
        on_margin: A bound on the sum of all the other exact weights.
    """

    of_rows: Floats
    violated: Indices
    on_margin: float


def needed_copies(touched: Indices, keys: Keys, weights: DualWeights) -> Indices:
    """Return as many of the ``touched`` rows as surely rebuild the optimum. Copies share a key."""
    _, distinct, copies = np.unique(keys, return_inverse=True, return_counts=True)
    is_violated = np.bincount(distinct, np.isin(touched, weights.violated)) > 0
    spare = np.where(is_violated, 0, copies - 1)
    if not spare.sum() > weights.on_margin:
        return touched
    # The count rests on the bound alone. The solver's weights only say which rows to list.
    allowed = int(weights.on_margin)
    totals = np.max([np.bincount(distinct, line[touched]) for line in weights.of_rows], axis=0)
    extra = _share_out(allowed, np.minimum(spare, (totals + 1e-9).astype(np.int64)))
    extra += _share_out(allowed - int(extra.sum()), spare - extra)
    order = np.argsort(distinct, kind="stable")
    ranks = np.arange(len(order)) - np.repeat(np.cumsum(copies) - copies, copies)
    return touched[order[ranks < np.repeat(copies - spare + extra, copies)]]


def _share_out(total: int, wanted: Indices) -> Indices:
    """Return what each gets if they take what they want in turn, until ``total`` is spent."""
    return np.asarray(np.clip(total - np.cumsum(wanted) + wanted, 0, wanted))
