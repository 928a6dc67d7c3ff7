"""One private fit: charge, count, draw a candidate, and bound its risk."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from numbers import Real
from operator import add
from typing import Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from riskcert.bounds import check_beta, check_count
from riskcert.bounds.selection import Adjacency, sensitivity
from riskcert.certificate import PrivateCertificate
from riskcert.errors import InputError, Option, bad_argument
from riskcert.private.budget import Amount, Budget, parse_amount, round_down_epsilon
from riskcert.private.coins import randomness
from riskcert.private.holdout import SecretSplit, private_class_risks, private_risk
from riskcert.private.inputs import Inputs
from riskcert.private.ledger import LedgerLike, charge
from riskcert.private.losses import DeclaredLoss
from riskcert.private.passes import Parts, Passes
from riskcert.private.sampler import BranchErrors, draw
from riskcert.samples import Seed
from riskcert.samples.batches import Batch, Indices

Choice = TypeVar("Choice", covariant=True)

# The bounds take small shares of beta, which must still be a float above 0.
_LEAST_BETA = 1e-300


class Candidates(Protocol[Choice]):
    """A finite class, fixed before its errors are counted, in the branches that `draw` takes."""

    @property
    def size(self) -> int:
        """The number of candidates."""

    @property
    def branches(self) -> int:
        """The number of branches."""

    def count(self, features: Batch, kinds: Indices) -> Indices:
        """Return counts that add up over blocks, and to which each row adds its own term."""

    def compute_errors(self, counts: Indices, weights: Indices) -> BranchErrors:
        """Return the function from a branch to its parts' errors, with a weight for each kind."""

    def build_choice(self, branch: int, options: list[int]) -> Choice:
        """Return the candidate that was drawn."""


class FixedClass(Candidates[Choice], Protocol):
    """Candidates that were fixed before any row was read, which the excess-risk bound covers."""

    @property
    def words(self) -> str:
        """What the candidates are, as a plural noun."""


class Listed:
    """The part of `Candidates` that follows from counts of errors by [candidate, kind]."""

    branches = 1

    def compute_errors(self, counts: Indices, weights: Indices) -> BranchErrors:
        """Return the one branch, whose one part is each candidate's weighted errors."""
        return lambda _: [counts @ weights]


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The public settings of a fit; `RuleClassifier` describes them."""

    epsilon: Amount
    holdout: float
    beta: float
    min_size: int | None
    adjacency: Adjacency
    max_rows: int
    ledger: LedgerLike
    per_class: bool | None = None
    random_state: Seed = None


@dataclass(frozen=True)
class Chosen(Generic[Choice]):
    """All that a private fit releases."""

    choice: Choice
    certificate: PrivateCertificate


class _Counts(NamedTuple):
    choosing: Indices
    held_out: Indices
    held_kinds: Indices
    held_unknown: int


class PrivateFit:
    """One fit, from settings that have been checked to a certificate.

    Each row or group either chooses or is held out, so each part may spend the whole epsilon.

    Attributes:
        budget: What the choosing rows pay from.
    """

    def __init__(self, loss: DeclaredLoss, inputs: Inputs, settings: Settings) -> None:
        self._loss, self._settings, self._charged = loss, settings, False
        certificate = _start_certificate(loss, inputs.is_grouped, settings)
        self._inputs, self._certificate = inputs, certificate
        self._rate = round_down_epsilon(settings.epsilon) / sensitivity(settings.adjacency)
        random = randomness(settings.random_state)
        self.budget = Budget(self._rate / certificate.max_rows, random)

    @cached_property
    def split(self) -> SecretSplit:
        """Which rows choose. That takes a first reading, so it comes after `charge`."""
        assert self._charged
        given, groups = self._certificate, self._inputs.groups
        return SecretSplit(given.holdout, groups, given.max_rows, self.budget.random)

    @cached_property
    def passes(self) -> Passes:
        """The rows, to be counted after `charge`."""
        return Passes(self._inputs, self._loss, self.split)

    def charge(self, purpose: str) -> None:
        """Charge the whole fit, unless that is done. It stays charged if reading then fails."""
        if not self._charged:
            given = self._settings
            charge(given.ledger, given.epsilon, purpose, given.adjacency, self._certificate.unit)
            self._charged = True

    def select(self, candidates: FixedClass[Choice]) -> Chosen[Choice]:
        """Return the result of one selection, which spends all that is left and reads once."""
        self.charge(f"a choice among {candidates.size:,} {candidates.words}")
        return self.finish(candidates, self.passes, candidates.words, candidates.size)

    def finish(
        self, candidates: Candidates[Choice], passes: Passes, words: str, class_size: int | None
    ) -> Chosen[Choice]:
        """Return a candidate that is drawn with the rest of the budget, and its certificate.

        ``class_size`` is None unless the candidates were fixed before any row was read.
        """
        weights, budget = self._loss.weights, self.budget
        counts = passes.add_up(partial(_count, candidates, len(weights)), _add)
        branch, options = 0, [0]
        if budget.left:
            branch, options = draw(
                candidates.compute_errors(counts.choosing, weights),
                candidates.branches,
                candidates.size,
                budget.take(budget.left, "choice") / int(weights.max()),
                budget.random,
            )

        def count_wrong(counted_kinds: Indices) -> int:
            parts = candidates.compute_errors(counts.held_out, counted_kinds)(branch)
            return sum(int(errors[option]) for errors, option in zip(parts, options, strict=True))

        shares = tuple((step, float(share)) for step, share in budget.spent.items())
        certificate = replace(
            self._certificate, candidates=words, class_size=class_size, shares=shares
        ).recomputed()
        if certificate.holdout > 0 and certificate.epsilon is not None:
            certificate = self._bound_risk(certificate, counts, count_wrong)
        return Chosen(candidates.build_choice(branch, options), certificate)

    def _bound_risk(
        self, certificate: PrivateCertificate, counts: _Counts, wrong: Callable[[Indices], int]
    ) -> PrivateCertificate:
        rows, unknown = counts.held_kinds, counts.held_unknown
        noise = self._rate, certificate.beta, self.budget.random
        per_class = self._settings.per_class
        if not (bool(certificate.class_weights) if per_class is None else per_class):
            errors = wrong(np.ones_like(rows))
            risk = private_risk(errors + unknown, int(rows.sum()) - errors, *noise)
            return replace(certificate, risk=risk)
        each = np.array([wrong(only) for only in np.eye(len(rows), dtype=np.int64)])
        risk, risks = private_class_risks(each.tolist(), (rows - each).tolist(), unknown, *noise)
        class_risks = tuple(zip(self._loss.answers, risks, strict=True))
        return replace(certificate, risk=risk, class_risks=class_risks)


def _start_certificate(loss: DeclaredLoss, grouped: bool, settings: Settings) -> PrivateCertificate:
    """Return the certificate as far as the settings decide it, or refuse them."""
    epsilon, seeded = float(parse_amount(settings.epsilon)), settings.random_state is not None
    if seeded and settings.ledger is not None:
        raise InputError("A seeded run is not private, so no ledger can pay for it.")
    if settings.max_rows != 1 and not grouped:
        raise InputError(
            Option("max_rows"), " limits each group, so it needs ", Option("groups"), "."
        )
    if not isinstance(settings.holdout, Real):
        raise bad_argument("holdout", "a share from 0 to below 1", settings.holdout)
    if check_beta(settings.beta) < _LEAST_BETA:
        raise bad_argument("beta", f"at least {_LEAST_BETA}", settings.beta)
    if settings.per_class and (settings.holdout == 0 or loss.tolerance is not None):
        raise InputError("A bound for each class needs classes, and a holdout above 0.")
    min_size, weights = settings.min_size, loss.weights.tolist()
    return PrivateCertificate(
        epsilon=None if seeded else epsilon,
        adjacency=settings.adjacency,
        unit="group" if grouped else "row",
        max_rows=check_count("max_rows", settings.max_rows, 1),
        candidates="",
        class_size=None,
        beta=float(settings.beta),
        holdout=float(settings.holdout),
        min_size=None if min_size is None else check_count("min_size", min_size, 1),
        excess_risk=None,
        risk=None,
        tolerance=loss.tolerance,
        class_weights=tuple(zip(loss.answers, weights, strict=True)) if max(weights) > 1 else (),
    ).recomputed()


def _count(candidates: Candidates[Choice], kinds: int, parts: Parts) -> _Counts:
    return _Counts(
        candidates.count(*parts.choosing),
        candidates.count(*parts.held_out),
        np.bincount(parts.held_out.kinds, minlength=kinds),
        parts.unknown,
    )


def _add(first: _Counts, second: _Counts) -> _Counts:
    return _Counts(*map(add, first, second))
