"""What a method claims, and the certificate that this earns once the samples are counted."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import ArrayLike

from riskcert.certificate.record import Certificate, Kind, Per, Theorem, Unit
from riskcert.certificate.rows import Rows
from riskcert.certificate.wording import INDEPENDENCE
from riskcert.formats.files import to_plain


@dataclass(frozen=True, kw_only=True)
class Claim:
    """All of a `Certificate` but the counts and the bound. Its fields mean the same as there.

    A ``largest_k`` turns the preferent compression's bound into `bounds.bounded_compression`.
    Whether it is given must be decided before the samples are seen.
    """

    beta: float
    event: str
    method: str
    kind: Kind = "compression"
    theorem: Theorem = "preferent-compression"
    tolerance: float | None = None
    assumptions: Sequence[str] = ()
    shares: int = 1
    entries: int = 1
    expected_k: int | None = None
    budget: int | None = None
    target: float | None = None
    largest_k: int | None = None
    loss_range: tuple[float, float] | None = None
    losses: Sequence[float] = ()
    parts: Sequence[Certificate] = ()
    notes: Sequence[str] = ()
    settings: Mapping[str, Any] = field(default_factory=dict)
    details: Mapping[str, Any] = field(default_factory=dict)


def certify(
    claim: Claim,
    *,
    k: int,
    n: int,
    support: ArrayLike,
    fingerprint: str | None = None,
    unit: Unit = "sample",
    per: Per = "group",
) -> Certificate:
    """Return the certificate that the counts earn. Independence is always among its assumptions."""
    theorem, largest_k = claim.theorem, None
    if theorem in ("preferent-compression", "bounded-compression") and claim.largest_k is not None:
        theorem, largest_k = "bounded-compression", int(claim.largest_k)
    without_bound = Certificate(
        risk=1.0,
        lower=None,
        beta=float(claim.beta),
        n=int(n),
        k=int(k),
        event=claim.event,
        method=claim.method,
        kind=claim.kind,
        theorem=theorem,
        support=Rows(support),
        tolerance=None if claim.tolerance is None else float(claim.tolerance),
        assumptions=(),
        fingerprint=fingerprint,
        shares=int(claim.shares),
        entries=int(claim.entries),
        expected_k=None if claim.expected_k is None else int(claim.expected_k),
        budget=None if claim.budget is None else int(claim.budget),
        target=None if claim.target is None else float(claim.target),
        tested_at=None if claim.target is None else float(claim.beta) / int(claim.shares),
        largest_k=largest_k,
        loss_range=claim.loss_range,
        losses=tuple(claim.losses),
        unit=unit,
        per=per,
        parts=tuple(claim.parts),
        notes=tuple(claim.notes),
        settings=to_plain(claim.settings),
        details=to_plain(claim.details),
    )
    assumptions = (INDEPENDENCE.filled(unit=unit), *claim.assumptions)
    return without_bound.recomputed(event=claim.event, assumptions=assumptions)
