"""From samples to a region and its certificate."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from riskcert.certificate import Certificate, Wording
from riskcert.compression import CertifiedResult
from riskcert.compression.last_word import certify_result
from riskcert.errors import InputError, bad_argument
from riskcert.learn.regions.box import smallest_box
from riskcert.learn.regions.points import as_points, require_finite
from riskcert.learn.regions.shapes import Mask, Region
from riskcert.samples import Samples, admit, as_samples
from riskcert.samples.batches import Batch, Indices, column_names

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Shape = Literal["box", "ball", "ellipsoid"]

_MOST_DRAWN = 1500
_EVENTS = {
    "sample": Wording("outside-region", "a new sample falls outside this {shape}"),
    "group": Wording("outside-region", "a new group has a row outside this {shape}"),
}


@dataclass(frozen=True, repr=False)
class CertifiedRegion(CertifiedResult):
    """A region, and a bound on the probability that a new sample falls outside it.

    Attributes:
        region: A `Box`, a `Ball` or an `Ellipsoid`.
        certificate: Its certificate, whose ``support`` holds the rows on the boundary.
    """

    region: Region
    certificate: Certificate

    def contains(self, rows: Batch) -> Mask:
        """Return whether each row is inside. False is the event that the certificate bounds."""
        return self.region.contains(rows)

    def plot(self, samples: Batch, columns: tuple[int, int] = (0, 1)) -> "Figure":
        """Draw the region along two columns, with the ``samples`` that it was made from.

        In more than two columns, the rows that decide the region may lie inside its shadow.
        """
        from riskcert.plots.region import plot_region

        width = len(self.region.extent()[0])
        if len(columns) != 2 or not all(column in range(width) for column in columns):
            raise bad_argument("columns", f"two positions from 0 to {width - 1}", columns)
        every = as_samples(samples)
        some = np.arange(0, every.total, -(-every.total // _MOST_DRAWN))
        others, deciding = (
            as_points(every.take(rows), self.region.columns)[:, list(columns)]
            for rows in (some, np.asarray(self.certificate.support))
        )
        names = [self.region.names[column] for column in columns]
        return plot_region(self.region.outline(*columns), others, deciding, names)

    def _scores(self, batch: Batch) -> Mask:
        return ~self.contains(batch)

    def __repr__(self) -> str:
        return f"{self.region}\n\n{self.certificate}"


def smallest_region(
    samples: Batch,
    shape: Shape = "box",
    *,
    beta: float = 0.01,
    groups: ArrayLike | None = None,
    expected_k: int | None = None,
    n_jobs: int | None = None,
    independent: bool = False,
) -> CertifiedRegion:
    """Return the smallest box, ball or ellipsoid around ``samples``, with a certificate.

    Every row is counted, and is inside. In d columns k is at most 2d for a box, d + 1 for a ball
    and d(d + 3)/2 for an ellipsoid, plus a few where columns are collinear.

    Args:
        samples: One point a row: an array or a frame, in memory, on disk or on Dask.
        shape: A box and an ellipsoid do not depend on the columns' units. A ball does.
        beta: The probability that the certificate is wrong.
        groups: One label for each row, if whole groups are the independent samples.
        expected_k: A guess of k, made without these samples, that tightens the bound if it is good.
        n_jobs: How many joblib workers scan the samples.
        independent: Vouch for rows that look dependent, which are otherwise refused.

    Examples:
        >>> found = smallest_region([[0, 0], [2, 1], [1, 3], [1, 1]])
        >>> found.certificate.support, found.contains([[1, 2], [3, 0]]).tolist()
        ([0, 1, 2], [True, False])
    """
    if shape not in get_args(Shape):
        raise bad_argument("shape", "'box', 'ball' or 'ellipsoid'", shape)
    counted = as_samples(samples, groups=groups, n_jobs=n_jobs)
    first = counted.take(np.arange(min(counted.total, 1)))
    if len(counted) == 0 or as_points(first).size == 0:
        raise InputError("A region needs at least one row and one column.")
    counted = admit(counted, independent=independent)
    require_finite(counted)
    region, support = _smallest(counted, shape)
    region = replace(region, columns=column_names(first))
    certificate, _ = certify_result(
        counted,
        lambda rows: ~region.contains(rows),
        support,
        beta=beta,
        event=_EVENTS[counted.unit].filled(shape=shape),
        method=f"smallest {shape}",
        kind="region",
        expected_k=expected_k,
        largest_k=_largest_k(shape, len(region.names)),
        settings={"shape": shape},
    )
    return CertifiedRegion(region, certificate)


def _largest_k(shape: Shape, columns: int) -> int | None:
    """Return the number of variables. The picks for an ellipsoid's flat have no limit."""
    return {"box": 2 * columns, "ball": columns + 1}.get(shape)


def _smallest(samples: Samples, shape: Shape) -> tuple[Region, Indices]:
    if shape == "box":
        return smallest_box(samples)
    # Only the curved shapes pay for importing scipy.linalg.
    from riskcert.learn.regions.curved import smallest_ball, smallest_ellipsoid

    return smallest_ball(samples) if shape == "ball" else smallest_ellipsoid(samples)
