"""What a classifier did on the counted rows, beside what doing nothing would have done."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from riskcert.certificate import Certificate
from riskcert.learn.subgroup_table import SubgroupTable
from riskcert.tables.table import listed
from riskcert.workflows.outcome import Listing

_CLASSES_SHOWN = 20
# A class of which more than this share is missed gets a note.
_MOSTLY = 0.9


@dataclass(frozen=True)
class Observed:
    """The ``rows`` of each class, commonest first, and how many of them got a ``wrong`` answer.

    Attributes:
        bound: The certified bound on the error rate of single rows, if there is one.
        trained: Whether some of these rows trained the model, which flatters it.
    """

    labels: list[Any]
    rows: list[int]
    wrong: list[int]
    bound: float | None
    trained: bool

    @classmethod
    def of(cls, truth: NDArray[Any], predicted: NDArray[Any], certificate: Certificate) -> Self:
        """Return the counts for the counted rows."""
        labels, codes, rows = np.unique(truth, return_inverse=True, return_counts=True)
        wrong = np.bincount(codes[predicted != truth], minlength=len(labels))
        order = np.argsort(-rows, kind="stable")
        is_error_rate = (certificate.event_id, certificate.unit) == ("misclassified", "sample")
        return cls(
            labels[order].tolist(),
            rows[order].tolist(),
            wrong[order].tolist(),
            certificate.risk if is_error_rate else None,
            certificate.theorem.endswith("compression"),
        )

    @property
    def baseline(self) -> float:
        """The error rate of always giving the commonest answer."""
        return 1 - self.rows[0] / sum(self.rows)

    def notes(self) -> list[str]:
        """Return what a reader of the bound should know."""
        found = [
            f"Always answering {self.labels[0]!r} is wrong on {self.baseline:.2%} of the rows."
        ]
        if self.bound is not None and self.bound >= self.baseline:
            found[0] += " The bound does not show that the model is any better."
        missed = [str(k) for k, n, wrong in self._classes() if wrong > _MOSTLY * n]
        if missed:
            found.append(
                f"The model misses nearly all counted rows of class {listed(missed)}. To limit "
                "that, set a target risk for the class."
            )
        return found

    def to_dict(self) -> dict[str, Any]:
        """Return the counts as JSON values."""
        classes = [{"label": k, "n": n, "wrong": wrong} for k, n, wrong in self._classes()]
        return {"classes": classes, "commonest": self.labels[0], "commonest_error": self.baseline}

    def listing(self) -> Listing:
        """Return the counts of the commonest classes, of all, and of always answering the same."""
        total = sum(self.rows)
        shown = self._classes()[:_CLASSES_SHOWN]
        lines = [(f"class {_name(k)}", n, wrong) for k, n, wrong in shown]
        lines += [
            ("all classes", total, sum(self.wrong)),
            (f"always answering {_name(self.labels[0])}", total, total - self.rows[0]),
        ]
        cells = [[what, f"{n:,}", f"{wrong:,}", f"{wrong / n:.2%}"] for what, n, wrong in lines]
        first = "observed, partly in training" if self.trained else "observed"
        caption = "These are measurements, and no bounds."
        return Listing("On the counted rows", caption, [first, "rows", "wrong", "rate"], cells)

    def __str__(self) -> str:
        listing = self.listing()
        lines = [listing.header, *listing.cells]
        width = max(len(line[0]) for line in lines)
        return "\n".join(
            f"{what:<{width}}{rows:>11}{wrong:>11}{rate:>9}" for what, rows, wrong, rate in lines
        )

    def _classes(self) -> list[tuple[Any, int, int]]:
        return list(zip(self.labels, self.rows, self.wrong, strict=True))


def list_subgroups(table: SubgroupTable) -> Listing:
    """Return the ``table`` of subgroups for a page."""
    header, *cells = table.cells()
    return Listing("Each subgroup", "These bounds all hold together.", header, cells)


def _name(label: Any) -> str:
    return listed([str(label)])
