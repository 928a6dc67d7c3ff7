"""One private fit: charge, count in one pass, draw a candidate, and bound its risk."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from operator import add
from typing import Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from riskcert.bounds import check_beta, check_count
from riskcert.bounds.selection import Adjacency, sensitivity
from riskcert.certificate import PrivateCertificate
from riskcert.errors import InputError, bad_argument
from riskcert.private.amounts import Amount, exact, spendable
from riskcert.private.coins import randomness
from riskcert.private.holdout import CHOOSING, HELD_OUT, SecretSplit, private_risk
from riskcert.private.inputs import BatchLayout, Inputs
from riskcert.private.ledger import LedgerLike, charge
from riskcert.private.sampler import Errors, draw
from riskcert.private.values import Value, codes
from riskcert.samples import Seed, batches
from riskcert.samples.batches import Batch, Indices
from riskcert.samples.block import Block

Choice = TypeVar("Choice", covariant=True)

# The bounds take up to a quarter of beta, which must still be a float above 0.
_LEAST_BETA = 1e-300


class Candidates(Protocol[Choice]):
    """A finite class, fixed before any row is read, in the branches that `draw` takes."""

    @property
    def words(self) -> str:
        """What the candidates are, as a plural noun."""

    @property
    def classes(self) -> Sequence[Value]:
        """The declared labels."""

    @property
    def size(self) -> int:
        """The number of candidates."""

    @property
    def branches(self) -> int:
        """The number of branches."""

    def count(self, features: Batch, labels: Indices) -> Indices:
        """Return counts that add up over blocks, and to which each row adds its own term."""

    def errors(self, counts: Indices) -> Callable[[int], Sequence[Errors]]:
        """Return the function from a branch to the errors of its parts."""

    def choice(self, branch: int, options: list[int]) -> Choice:
        """Return the candidate that was drawn."""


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
    random_state: Seed = None


@dataclass(frozen=True)
class Chosen(Generic[Choice]):
    """All that a private fit releases."""

    choice: Choice
    certificate: PrivateCertificate


class _Counts(NamedTuple):
    choosing: Indices
    held_out: Indices
    held_rows: int
    held_unknown: int


def choose(candidates: Candidates[Choice], inputs: Inputs, settings: Settings) -> Chosen[Choice]:
    """Draw a candidate and certify it.

    A bad setting is refused before the charge. The charge comes before the rows are counted, and
    stays even if reading them then fails.
    """
    certificate = _certificate(candidates, inputs.groups is not None, settings)
    random = randomness(settings.random_state)
    purpose = f"a choice among {candidates.size:,} {candidates.words}"
    charge(settings.ledger, settings.epsilon, purpose, settings.adjacency, certificate.unit)

    split = SecretSplit(certificate.holdout, inputs.groups, certificate.max_rows, random)
    counts = inputs.samples.fold(partial(_count, candidates, inputs.layout, split), _add)
    # Each row or group is in one part only, so each part may spend the whole epsilon.
    rate = spendable(settings.epsilon) / sensitivity(settings.adjacency)
    branch, options = draw(
        candidates.errors(counts.choosing),
        candidates.branches,
        candidates.size,
        rate / certificate.max_rows,
        random,
    )
    if certificate.holdout > 0 and certificate.epsilon is not None:
        parts = zip(candidates.errors(counts.held_out)(branch), options, strict=True)
        wrong = counts.held_unknown + sum(int(errors[option]) for errors, option in parts)
        risk = private_risk(wrong, counts.held_rows - wrong, rate, certificate.beta, random)
        certificate = replace(certificate, risk=risk)
    return Chosen(candidates.choice(branch, options), certificate)


def _certificate(
    candidates: Candidates[Choice], grouped: bool, settings: Settings
) -> PrivateCertificate:
    """Return the certificate as far as it is known beforehand: all of it but ``risk``."""
    epsilon, seeded = float(exact(settings.epsilon)), settings.random_state is not None
    if seeded and settings.ledger is not None:
        raise InputError("A seeded run is not private, so no ledger can pay for it.")
    if settings.max_rows != 1 and not grouped:
        raise InputError("max_rows limits the rows of each group, so it needs groups.")
    if not isinstance(settings.holdout, Real):
        raise bad_argument("holdout", "a share from 0 to below 1", settings.holdout)
    if check_beta(settings.beta) < _LEAST_BETA:
        raise bad_argument("beta", f"at least {_LEAST_BETA}", settings.beta)
    min_size = settings.min_size
    return PrivateCertificate(
        epsilon=None if seeded else epsilon,
        adjacency=settings.adjacency,
        unit="group" if grouped else "row",
        max_rows=check_count("max_rows", settings.max_rows, 1),
        candidates=candidates.words,
        class_size=candidates.size,
        beta=float(settings.beta),
        holdout=float(settings.holdout),
        min_size=None if min_size is None else check_count("min_size", min_size, 1),
        excess_risk=None,
        risk=None,
    ).recomputed()


def _count(
    candidates: Candidates[Choice], layout: BatchLayout, split: SecretSplit, block: Block
) -> _Counts:
    features, column = layout.split(block.batch)
    labels, roles = codes(column, candidates.classes), split.roles(block.ids)

    def counted(role: int) -> Indices:
        # Every candidate is wrong on an unknown label, so such a row cannot sway the choice.
        rows = np.flatnonzero((roles == role) & (labels >= 0))
        return candidates.count(batches.take(features, rows), labels[rows])

    held = labels[roles == HELD_OUT]
    return _Counts(counted(CHOOSING), counted(HELD_OUT), len(held), int(np.sum(held < 0)))


def _add(first: _Counts, second: _Counts) -> _Counts:
    return _Counts(*map(add, first, second))
