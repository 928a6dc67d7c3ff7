"""Several methods on one table, with beta split so that choosing the best stays valid."""

import logging
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from numpy.typing import ArrayLike

from riskcert import bounds
from riskcert.certificate import Certificate, risk_text
from riskcert.certificate.record import Per
from riskcert.compression.alternatives import try_each
from riskcert.compression.results import CertifiedResult
from riskcert.errors import InputError, Option, TargetError, bad_argument
from riskcert.samples import Samples
from riskcert.samples.batches import Batch
from riskcert.samples.workers import jobs_for

_log = logging.getLogger(__name__)

# A share of beta is rounded down when it is spent, so a target is met with this much to spare.
SPARE = 1 - 1e-12
# The details in which a goal records what its target costs.
_PRICES = ("mean_width", "mean_margin", "mean_size", "mean_price")


def price_of(certificate: Certificate) -> float:
    """Return what meeting a target costs: a mean width or size, or the other error's bound."""
    recorded = [certificate.details[name] for name in _PRICES if name in certificate.details]
    costs = [part.risk for part in certificate.parts if part.budget is None]
    return float([*recorded, *costs, certificate.risk][0])


class _JudgedByModel(CertifiedResult):
    """A result that judges fresh samples as its ``model`` does."""

    if TYPE_CHECKING:

        @property
        def model(self) -> Any: ...

    def _scores(self, batch: Batch) -> Any:
        return self.model._scores(batch)

    def _samples(self, data: Any, groups: ArrayLike | None, n_jobs: int | None) -> Samples:
        samples: Samples = self.model._samples(data, groups, n_jobs)
        return samples

    def _judge_of(self, part: Certificate) -> CertifiedResult | None:
        judge: CertifiedResult | None = self.model._judge_of(part)
        return judge


@dataclass(frozen=True)
class Entry(_JudgedByModel):
    """One candidate, fitted. Its certificate holds together with those of all the others."""

    name: str
    model: Any
    certificate: Certificate
    seconds: float

    @property
    def price(self) -> float:
        """What meeting its target costs."""
        return price_of(self.certificate)

    def _with_certificate(self, certificate: Certificate) -> Self:
        self.model.certificate_ = certificate
        return replace(self, certificate=certificate)


@dataclass(frozen=True, repr=False)
class Comparison(_JudgedByModel):
    """The fitted candidates, in the declared order."""

    entries: tuple[Entry, ...]

    @property
    def best(self) -> str:
        """The name of the candidate with the lowest bound, or that pays least for their target."""
        return self._tightest.name

    @property
    def model(self) -> Any:
        """That candidate, fitted."""
        return self._tightest.model

    @property
    def certificate(self) -> Certificate:
        """Its certificate, which allows for the choice."""
        return self._tightest.certificate

    @property
    def _tightest(self) -> Entry:
        first, *others = (_target_of(entry.model) for entry in self.entries)
        if any(first) and all(other == first for other in others):
            return min(self.entries, key=lambda entry: entry.price)
        return min(self.entries, key=lambda entry: entry.certificate.risk)

    def __str__(self) -> str:
        table = [["method", "bound", "tolerance", "k", "n", "seconds"]]
        for entry in self.entries:
            certificate = entry.certificate
            tolerance = "" if certificate.tolerance is None else f"{certificate.tolerance:.4g}"
            counts = [f"{certificate.k:,}", f"{certificate.n:,}", f"{entry.seconds:.2f}"]
            table.append([entry.name, risk_text(certificate.risk), tolerance, *counts])
        names, *numbers = (column for column in zip(*table, strict=True) if any(column[1:]))
        lines = [
            name.ljust(max(map(len, names)))
            + "".join(column[line].rjust(2 + max(map(len, column))) for column in numbers)
            for line, name in enumerate(names)
        ]
        lines[names.index(self.best, 1)] += "  tightest"
        return "\n".join(lines)

    __repr__ = __str__


def _target_of(candidate: Any) -> list[Any]:
    return [
        getattr(candidate, name, None) for name in ("target_risk", "target_precision", "abstain")
    ]


def compare(
    candidates: Mapping[str, Any],
    X: Any,
    y: Any = None,
    *,
    beta: float = 0.01,
    groups: ArrayLike | None = None,
    per: Per = "group",
    n_jobs: int | None = None,
    shares: int = 1,
    independent: bool = False,
) -> Comparison:
    """Fit a copy of each candidate on the same data, and return them with the tightest.

    Args:
        candidates: Certified estimators by name, declared before the data is seen.
        X: The features.
        y: The targets, if the candidates need them.
        beta: The probability that any of the certificates is wrong. It replaces each one's own.
        groups: One label for each row, if whole groups are the independent samples.
        per: With groups, ``"row"`` makes every candidate's claim about a random row of a new group.
        n_jobs: How many joblib workers fit candidates.
        shares: How many declared alternatives share ``beta``, of which this comparison is one.
        independent: Vouch, to every candidate, for rows that look dependent.

    A candidate with a target meets it at its share of beta, or is left out. If none meets its
    target, that is an error. Where all have the same target, the best has the narrowest intervals,
    the fewest false alarms, or at a precision the fewest misses.
    """
    bounds.check_beta(beta)
    if not isinstance(candidates, Mapping) or not candidates:
        raise bad_argument("candidates", "a dict from names to certified estimators", candidates)
    for name, candidate in candidates.items():
        parameters: dict[str, Any] = getattr(candidate, "get_params", dict)()
        if "beta" not in parameters or "ledger" in parameters:
            allowed = "a certified estimator, and not a private one"
            raise bad_argument(f"candidate {name!r}", allowed, candidate)
    named, jobs = list(candidates.items()), jobs_for((X, y, groups), n_jobs)
    all_shares = len(named) * bounds.check_count("shares", shares, least=1)
    # A default leaves each candidate's own setting as it is.
    for_all: dict[str, Any] = {} if independent is False else {"independent": independent}
    for_all |= {} if per == "group" else {"per": per}
    if len({for_all.get("per", getattr(each, "per", per)) for each in candidates.values()}) > 1:
        raise InputError(
            "Some candidates make a claim about a row, and some about a whole group, so their "
            "bounds cannot be compared. For all of them, give ",
            Option("per", "row"),
        )
    fit = partial(_fit_candidate, (X, y, groups), beta, all_shares, for_all)
    tried = (entry for _, entry in try_each(fit, named, passing_over=TargetError, n_jobs=jobs))
    return Comparison(tuple(e._with_certificate(e.certificate.among(shares)) for e in tried))


def _fit_candidate(
    data: tuple[Any, Any, Any],
    beta: float,
    shares: int,
    for_all: dict[str, Any],
    named: tuple[str, Any],
) -> Entry:
    from sklearn.base import clone

    (X, y, groups), (name, candidate) = data, named
    _log.info("fitting %s", name)
    started = time.perf_counter()
    # A target must be met at the candidate's share of beta. Other bounds are recomputed at it.
    own_beta = beta / shares * SPARE if any(_target_of(candidate)) and shares > 1 else beta
    model = clone(candidate).set_params(beta=own_beta, **for_all).fit(X, y, groups=groups)
    # The evidence is stated at the whole beta, and the caller then divides that among the shares.
    parts = tuple(part.recomputed(beta=beta) for part in model.certificate_.parts)
    certificate = model.certificate_.recomputed(beta=beta, parts=parts)
    return Entry(str(name), model, certificate, time.perf_counter() - started)
