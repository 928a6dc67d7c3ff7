"""Repeating a whole experiment, to count how often its certificate is false."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from riskcert import bounds
from riskcert.certificate import Estimate, risk_text
from riskcert.errors import InputError, Part, RiskcertError, SolverError, UnsoundError, bad_argument
from riskcert.samples.splits import Seed, seed_of
from riskcert.samples.workers import run_each

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_log = logging.getLogger(__name__)


@dataclass(frozen=True, repr=False, eq=False)
class Coverage:
    """What a coverage study saw.

    Attributes:
        beta: How often the certificates allow themselves to be false.
        risks: The certified bound in each repeat that gave a certificate.
        true_risks: The true risk in each of those.
        refusals: How many repeats were refused. A refusal is not a false certificate.
        false: How often the certificate was false, with an exact interval.
    """

    beta: float
    risks: NDArray[np.float64]
    true_risks: NDArray[np.float64]
    refusals: int
    false: Estimate

    @property
    def refuted(self) -> bool:
        """Whether certificates were false significantly more often than ``beta``."""
        return self.false.lower > self.beta

    def plot(self) -> "Figure":
        """Return a plot of each repeat's true risk against its bound."""
        from riskcert.plots.coverage import coverage_figure

        return coverage_figure(self.risks, self.true_risks, self.beta)

    def __str__(self) -> str:
        verdict = "significantly more than" if self.refuted else "consistent with"
        refused = f" {self.refusals:,} repeats were refused." if self.refusals else ""
        return f"{self.false} That is {verdict} the {risk_text(self.beta)} allowed.{refused}"

    __repr__ = __str__


def coverage(
    sampler: Callable[[np.random.Generator], Any],
    procedure: Callable[[Any], Any],
    true_risk: Callable[[Any], float],
    *,
    repeats: int = 1000,
    significance: float = 0.001,
    rng: Seed = 0,
    n_jobs: int | None = None,
) -> Coverage:
    """Draw data, run ``procedure`` on it and compare its certificate with the truth, many times.

    Args:
        sampler: Draws one whole data set from the generator that it is given.
        procedure: Maps a data set to a result with ``certificate`` or ``certificate_``.
        true_risk: Maps that result to the probability of the certified event: a closed form, or
            the rate on far more fresh samples than the data set holds.
        repeats: How many data sets to draw.
        significance: The probability that the interval for the rate of false certificates misses.
        rng: The seed. The study is the same for any ``n_jobs``.
        n_jobs: How many joblib workers run repeats.
    """
    bounds.check_count("repeats", repeats, least=1)
    bounds.check_beta(significance)
    seeds = np.random.SeedSequence(seed_of(rng)).spawn(repeats)
    issued = []
    refusal: tuple[Part, ...] = ()
    for done, outcome in enumerate(
        run_each(partial(_repeat, sampler, procedure, true_risk), seeds, n_jobs), start=1
    ):
        _log.info("repeat %d of %d", done, repeats)
        if isinstance(outcome, RiskcertError):
            refusal = outcome.parts
        else:
            issued.append(outcome)
    if not issued:
        raise InputError("Every repeat was refused. The last one said: ", *refusal)
    betas, lowers, risks, truths = np.array(issued).T
    false = int(np.count_nonzero((truths > risks) | (truths < lowers)))
    estimate = Estimate.of("the certificate is false", false, repeats, significance)
    return Coverage(float(betas.max()), risks, truths, repeats - len(issued), estimate)


def _repeat(
    sampler: Callable[[np.random.Generator], Any],
    procedure: Callable[[Any], Any],
    true_risk: Callable[[Any], float],
    seed: np.random.SeedSequence,
) -> tuple[float, float, float, float] | RiskcertError:
    data = sampler(np.random.default_rng(seed))
    try:
        result = procedure(data)
    except (SolverError, UnsoundError) as refusal:
        return refusal
    certificate: Any = getattr(result, "certificate", getattr(result, "certificate_", result))
    if getattr(certificate, "risk", None) is None:
        raise bad_argument("procedure's result", "something with a certified risk", result)
    truth = true_risk(result)
    if not 0 <= truth <= 1:
        raise bad_argument("true_risk's result", "a probability", truth)
    return certificate.beta, getattr(certificate, "lower", None) or 0.0, certificate.risk, truth
