"""Results that say only whether each case passed, as an evaluation of a language model gives."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from riskcert.arrays import Mask
from riskcert.errors import InputError
from riskcert.samples import batches

PASS, FAIL = "pass", "fail"

_MEANINGS = {
    **dict.fromkeys(("true", "1", "1.0", "pass", "passed", "yes"), True),
    **dict.fromkeys(("false", "0", "0.0", "fail", "failed", "no"), False),
}


def meaning_of(cell: object) -> bool | None:
    """Return whether ``cell`` says that a case passed, or None if it says neither."""
    return _MEANINGS.get(str(cell).strip().lower())


def mark_passed(outcomes: Any) -> Mask:
    """Return whether each case passed. A missing or unknown outcome is refused."""
    cells = batches.dense(outcomes)
    if cells.shape[1:] not in ((), (1,)) or cells.ndim == 0:
        raise InputError(f"Give one outcome for each case; got the shape {cells.shape}.")
    cells = cells.ravel()
    if cells.dtype == bool:
        return cells
    distinct, places = np.unique(cells.astype(str) if cells.dtype == object else cells, False, True)
    meanings = list(map(meaning_of, distinct))
    if None in meanings:
        raise InputError(
            "An outcome is true or false, 1 or 0, pass or fail, or yes or no; got "
            f"{str(distinct[meanings.index(None)])[:40]!r}. Record a case without one as failed."
        )
    return np.asarray(np.array(meanings, bool)[places])


@dataclass(eq=False)
class Outcomes:
    """Answers "pass" or "fail" for the outcome in a row's first column, however it is spelt.

    Attributes:
        labels: Other answers for a fail and for a pass, to compare with a truth that is so spelt.
    """

    labels: list[Any] | None = None

    def predict(self, X: Any) -> NDArray[Any]:
        """Return each row's answer."""
        first = X[:, 0] if len(getattr(X, "shape", ())) == 2 else X
        return np.take(self.labels or [FAIL, PASS], mark_passed(first).astype(int))


def as_labelled_outcomes(outcomes: Any) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return ``outcomes`` as rows for `Outcomes`, with the truth that each should pass."""
    passed = mark_passed(outcomes)
    return passed[:, None], np.full(len(passed), PASS)
