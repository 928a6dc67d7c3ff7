"""The paper's experiment: the numbers of Figures 3 and 4, exact beside simulated."""

import math
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from riskcert import bounds, formats
from riskcert.arrays import Floats
from riskcert.compression import change_probability
from riskcert.samples import Seed, seed_of
from riskcert.tightness.construction import Construction
from riskcert.tightness.simulation import SizeCounts, check_datasets

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FIGURES = ("change", "failure", "sizes", "bounds")

_INTERVAL_BETA = 0.01  # The table and the figures call these intervals 99%.
_DEFAULT_DATASETS = 10**6  # At the paper's beta, the intervals are then within about 1%.
_DEFAULT_SAMPLES = 10**8  # So many take under a second for each eta.
_SIMULATED_ETAS = 6  # At the paper's n, one for each power of ten from 1e-6 to 0.1.
_SIMULATED_SIZES = 11  # At the paper's n, that takes in every size.
_COMPARED_SIZES = 200  # Enough for smooth curves.
_SMOOTH_CURVE_TO_N = 1000  # Each point of the curve takes an exact law, which is slow beyond this.


@dataclass(frozen=True)
class Check:
    """An exact probability at one size or eta, its simulated value, and that one's 99% interval."""

    at: float
    exact: float
    simulated: float
    lower: float
    upper: float

    @classmethod
    def of(cls, at: float, exact: float, hits: float, tries: int) -> "Check":
        """Return the check that ``hits`` of ``tries`` make."""
        return cls(at, exact, hits / tries, *bounds.holdout_interval(hits, tries, _INTERVAL_BETA))


@dataclass(frozen=True, repr=False)
class Experiment:
    """What `experiment` found.

    Attributes:
        construction: The construction at the chosen eta.
        datasets: How many datasets were simulated at each eta.
        counts: How many of them had each size from 0 to n.
        failure: The probability that the bound fails.
        changes: The probability of change at several sizes (Figure 3).
        failures: The probability that the bound fails at several etas (Figure 4a).
        curve: The same, exact only, from each eta to its probability.
    """

    construction: Construction
    datasets: int
    counts: list[int]
    failure: Check
    changes: list[Check]
    failures: list[Check]
    curve: dict[float, float]

    def __repr__(self) -> str:
        rows = [
            f"  {check.at:<9.3g}  {check.exact:<11.6g}  {check.simulated:<11.6g}  "
            f"{check.lower:.6g} to {check.upper:.6g}"
            for check in self.failures
        ]
        built = self.construction
        return "\n".join(
            [
                f"With n = {built.n:,} and eta = {built.eta:g}, the bound fails with probability "
                f"{self.failure.exact:.6g}, where beta = {built.beta:g} is allowed.",
                f"It failed on {built.failures(self.counts):,.0f} of {self.datasets:,} simulated "
                "datasets.",
                "",
                f"  {'eta':<9}  {'exact':<11}  {'simulated':<11}  99% interval",
                *rows,
            ]
        )

    def to_dict(self) -> dict[str, Any]:
        """Return the numbers of every figure as JSON values."""
        built = self.construction
        sizes, compared = self._compare_bounds()
        return {
            **formats.TIGHTNESS.header,
            **{name: getattr(built, name) for name in ("n", "beta", "eta", "expected_k")},
            "datasets": self.datasets,
            "failure_probability": self.failure.exact,
            "simulated_failure_probability": self.failure.simulated,
            "risks": built.risks.tolist(),
            "thresholds": built.thresholds.tolist(),
            "size_distribution": built.size_distribution().tolist(),
            "counts": self.counts,
            "change_by_size": [asdict(check) for check in self.changes],
            "failure_by_eta": [asdict(check) for check in self.failures],
            "failure_curve": {"eta": list(self.curve), "exact": list(self.curve.values())},
            "bounds": {"k": sizes.tolist()} | {name: y.tolist() for name, y in compared.items()},
        }

    def figures(self) -> dict[str, "Figure"]:
        """Return Figures 3, 4(a) and 4(b), and a comparison of the bounds, by name."""
        from riskcert.plots import tightness as plots

        built = self.construction
        setting = f"n = {built.n:,}, β = {built.beta:g}"
        at_eta = f"{setting}, η = {built.eta:g}"
        changes, failures = (
            plots.Simulated(*np.array([(c.at, c.simulated, c.lower, c.upper) for c in checks]).T)
            for checks in (self.changes, self.failures)
        )
        drawn = (
            plots.plot_change_by_size(built.risks, built.thresholds, changes, at_eta),
            plots.plot_failure_by_eta(self.curve, failures, built.beta, setting),
            plots.plot_size_distribution(built.size_distribution(), np.array(self.counts), at_eta),
            plots.plot_bounds_by_size(*self._compare_bounds(), built.n, setting),
        )
        return dict(zip(FIGURES, drawn, strict=True))

    def _compare_bounds(self) -> tuple[Floats, dict[str, Floats]]:
        n, beta, guess = self.construction.n, self.construction.beta, self.construction.expected_k
        guess = n // 10 if guess is None else guess
        k = _spread(min(n, max(n // 4, 2 * guess, 10)), _COMPARED_SIZES)
        return k, {
            "any compression": bounds.any_compression(k, n, beta),
            "two-sided, upper end": bounds.compression_interval(k, n, beta)[1],
            "compression": bounds.compression(k, n, beta),
            f"compression, expected_k = {guess}": bounds.compression(k, n, beta, expected_k=guess),
            "hold-out with k errors": bounds.holdout(k, n, beta),
        }


def experiment(
    n: int = 10,
    beta: float = 0.05,
    eta: float = 1e-5,
    *,
    expected_k: int | None = None,
    datasets: int | None = None,
    rng: Seed = 0,
    n_jobs: int | None = -1,
) -> Experiment:
    """Return a `Construction`'s exact and simulated figures, at ``eta`` and at a range of etas.

    The defaults are the paper's, except that it draws 1e9 datasets. Here ``datasets`` defaults to a
    million for each eta, and to fewer for an n above 100.
    """
    built = Construction(n, beta, eta, expected_k=expected_k)
    if datasets is None:
        datasets = min(_DEFAULT_DATASETS, _DEFAULT_SAMPLES // built.n)
    datasets = check_datasets(bounds.check_count("datasets", datasets, least=1), built.n)
    generator = np.random.default_rng(seed_of(rng))

    def build_at(other: float) -> Construction:
        return Construction(n, beta, other, expected_k=expected_k)

    def check_failure(of: Construction, counts: SizeCounts) -> Check:
        return Check.of(of.eta, of.failure_probability(), of.failures(counts), datasets)

    counts = built.simulate(datasets, generator, n_jobs=n_jobs)
    failures = {built.eta: check_failure(built, counts)}
    for other in map(build_at, sorted(set(_choose_etas(built, _SIMULATED_ETAS)) - {built.eta})):
        failures[other.eta] = check_failure(
            other, other.simulate(datasets, generator, n_jobs=n_jobs)
        )
    curve = {other: check.exact for other, check in failures.items()}
    if built.n <= _SMOOTH_CURVE_TO_N:
        curve |= {other: build_at(other).failure_probability() for other in _choose_etas(built, 51)}
    return Experiment(
        construction=built,
        datasets=datasets,
        counts=counts.tolist(),
        failure=failures[built.eta],
        changes=[
            _simulate_change(built, k, generator) for k in _spread(built.n - 1, _SIMULATED_SIZES)
        ],
        failures=[failures[other] for other in sorted(failures)],
        curve=dict(sorted(curve.items())),
    )


def _choose_etas(built: Construction, count: int) -> list[float]:
    """Return etas from where the failure probability is about beta to where it is about 0."""
    most = -1 - math.floor(math.log10(built.n) / 3)
    least = math.log10(max(built.beta / built.n / 100, 1e-11))
    # The simulated etas then fall on powers of ten.
    decades = (_SIMULATED_ETAS - 1) * math.ceil((most - least) / (_SIMULATED_ETAS - 1))
    return [float(f"{eta:.3g}") for eta in np.logspace(most - decades, most, count)]


def _spread(last: int, count: int) -> NDArray[Any]:
    """Return up to ``count`` whole numbers, evenly from 0 to ``last``."""
    return np.unique(np.linspace(0, last, count).round().astype(int))


def _simulate_change(built: Construction, size: int, generator: np.random.Generator) -> Check:
    """Return how often one new sample changes a compression of this size, exact and simulated."""
    kept = built.thresholds[:size] * generator.random(size)
    fresh = generator.random(min(max(200_000 // built.n, 20), 1000))
    found = change_probability(built, kept, fresh)
    return Check.of(int(size), built.change_probability(kept), found.count, len(fresh))
