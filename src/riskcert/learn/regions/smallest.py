"""From samples to a region and its certificate."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from riskcert import bounds
from riskcert.arrays import Floats, Mask
from riskcert.certificate import Certificate, Claim, Wording
from riskcert.certificate.record import Per
from riskcert.compression import CertifiedResult
from riskcert.compression.last_word import certify_result
from riskcert.compression.targets import check_target
from riskcert.errors import InputError, bad_argument
from riskcert.learn.regions.box import smallest_box
from riskcert.learn.regions.points import as_points, require_finite
from riskcert.learn.regions.shapes import Region
from riskcert.samples import Samples, Seed, admit, as_samples, seed_of
from riskcert.samples.batches import Batch, Indices, column_names
from riskcert.samples.block import NO_INDICES
from riskcert.samples.splits import for_picking

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Shape = Literal["box", "ball", "ellipsoid"]

# A plot with more points than this is slow, and shows no more.
_MOST_DRAWN = 1500
_EVENTS = {
    "sample": Wording("outside-region", "a new sample falls outside this {shape}"),
    "group": Wording("outside-region", "a new group has a row outside this {shape}"),
    "row": Wording("outside-region", "a random row of a new group falls outside this {shape}"),
}


@dataclass(frozen=True, repr=False)
class CertifiedRegion(CertifiedResult):
    """A region, and a bound on the probability that a new sample falls outside it.

    Attributes:
        region: A `Box`, a `Ball` or an `Ellipsoid`.
        certificate: Its certificate, whose ``support`` holds the rows on the boundary; under a
            target risk, the counted rows outside.
    """

    region: Region
    certificate: Certificate

    def contains(self, rows: Batch) -> Mask:
        """Return whether each row is inside. False is the event that the certificate bounds."""
        return self.region.contains(rows)

    def distance(self, rows: Batch) -> Floats:
        """Return `Region.distance`, by which to rank rows: above 0 exactly where one is outside."""
        return self.region.distance(rows)

    def plot(self, samples: Batch, columns: tuple[int, int] = (0, 1)) -> "Figure":
        """Draw the region along two columns, with the ``samples`` that it was made from.

        In more than two columns, the rows that decide the region may lie inside its projection.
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
        is_smallest = "risk" not in self.certificate.settings
        label = "rows that decide it" if is_smallest else "counted rows outside"
        return plot_region(self.region.outline(*columns), others, deciding, names, label)

    def _scores(self, batch: Batch) -> Mask:
        return ~self.contains(batch)

    def __repr__(self) -> str:
        return f"{self.region}\n\n{self.certificate}"


def smallest_region(
    samples: Batch,
    shape: Shape = "box",
    *,
    risk: float | None = None,
    beta: float = 0.01,
    groups: ArrayLike | None = None,
    per: Per = "group",
    expected_k: int | None = None,
    n_jobs: int | None = None,
    independent: bool = False,
    rng: Seed = 0,
) -> CertifiedRegion:
    """Return the smallest box, ball or ellipsoid around ``samples``, with a certificate.

    Without a ``risk`` every row is counted, and is inside. In d columns k is then at most 2d for a
    box, d + 1 for a ball and d(d + 3)/2 for an ellipsoid, plus a few where columns are collinear.

    Args:
        samples: One point a row: an array or a frame, in memory, on disk or on Dask.
        shape: A box and an ellipsoid do not depend on the columns' units. A ball does.
        risk: The false-alarm rate to certify. A random pilot then sets the region's proportions,
            and it leaves out as many of the other samples as that rate allows.
        beta: The probability that the certificate is wrong.
        groups: One label for each row, if whole groups are the independent samples.
        per: With groups, ``"row"`` makes the claim about a random row of a new group, and not about
            any of its rows.
        expected_k: A guess of k, made without these samples, that tightens the bound if it is good.
        n_jobs: How many joblib workers scan the samples.
        independent: Vouch for rows that look dependent, which are otherwise refused.
        rng: The seed of the pilot, or of the row that is drawn from each group.

    Raises:
        TargetError: If there are too few samples for ``risk``. It says how many would do.

    Examples:
        >>> found = smallest_region([[0, 0], [2, 1], [1, 3], [1, 1]])
        >>> found.certificate.support, found.contains([[1, 2], [3, 0]]).tolist()
        ([0, 1, 2], [True, False])
    """
    if shape not in get_args(Shape):
        raise bad_argument("shape", "'box', 'ball' or 'ellipsoid'", shape)
    beta, expected_k = bounds.check_beta(beta), bounds.check_expected_k(expected_k)
    if risk is not None and expected_k is not None:
        raise bad_argument("expected_k", "None under a target risk", expected_k)
    counted = as_samples(samples, groups=groups, per=per, n_jobs=n_jobs)
    first = counted.take(np.arange(min(counted.total, 1)))
    if len(counted) == 0 or as_points(first).size == 0:
        raise InputError("A region needs at least one row and one column.")
    counted = admit(counted, independent=independent)
    require_finite(counted)
    columns = as_points(first).shape[1]
    claim = Claim(
        beta=beta,
        event=_EVENTS[counted.case].filled(shape=shape),
        method=f"smallest {shape}",
        kind="region",
        settings={"shape": shape},
    )
    if risk is None:
        if counted.have_shares:
            seed = seed_of(rng)
            counted = for_picking(counted, seed)
            claim = replace(claim, settings={"shape": shape, "seed": seed})
        region, support = _smallest(counted, shape)
        claim = replace(claim, expected_k=expected_k, largest_k=largest_k_of(shape, columns))
    else:
        from riskcert.learn.regions.at_risk import region_at_risk

        risk, seed, support = check_target("risk", risk), seed_of(rng), NO_INDICES
        region, counted, target = region_at_risk(counted, shape, columns, risk, beta, seed)
        pilot = f"{len(counted.left_out):,} {counted.unit}s"
        claim = replace(
            target.claim_threshold(claim, counted),
            method=claim.method,
            notes=[f"A pilot of {pilot} set the proportions, and is not counted."],
            settings={"shape": shape, "risk": risk, "seed": seed},
        )
    region = replace(region, columns=column_names(first))
    certificate, _ = certify_result(
        counted,
        lambda rows: ~region.contains(rows),
        support,
        claim,
        count_failures=risk is not None,
    )
    return CertifiedRegion(region, certificate)


def largest_k_of(shape: Shape, columns: int) -> int | None:
    """Return how many samples always suffice to fix the region: its number of parameters.

    An ellipsoid has no such limit, since the samples that were picked for its flat may count too.
    """
    return {"box": 2 * columns, "ball": columns + 1}.get(shape)


def _smallest(samples: Samples, shape: Shape) -> tuple[Region, Indices]:
    if shape == "box":
        return smallest_box(samples)
    # Only the curved shapes pay for importing scipy.linalg.
    from riskcert.learn.regions.curved import smallest_ball, smallest_ellipsoid

    return smallest_ball(samples) if shape == "ball" else smallest_ellipsoid(samples)
