"""Watching a deployed result: new cases go in, and an alarm says that they refute its bound."""

import math
from base64 import b64decode, b64encode
from typing import Annotated, Any, Self

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from riskcert import formats
from riskcert.audit.tallies import Tally, claims_of, tallies_of
from riskcert.bounds import watching
from riskcert.certificate import Certificate, risk_text
from riskcert.certificate.recipe import AnyCertificate
from riskcert.errors import FileError, InputError, bad_argument
from riskcert.formats.files import PathLike, to_plain, write_json
from riskcert.samples import overlap
from riskcert.samples.batches import Batch
from riskcert.workflows.outcome import Listing

DEFAULT_ALPHA = 0.01

# The state keeps a sketch of this many rows, to notice cases that are given twice.
_REMEMBERED_ROWS = 2**12
_RATES = len(watching.ODDS_RATIOS)


class Watch(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """What the cases so far say of one claim.

    Attributes:
        event: What the claim bounds.
        risk: The bound.
        cases: How many of the cases it is about.
        failed: How many of those failed; for a mean loss, the sum of their losses.
        alarm_at: After how many such cases the claim was refuted, if it was.
        stakes: The logarithm of the stake on each higher rate.
    """

    event: str
    risk: float
    cases: Annotated[int, msgspec.Meta(ge=0)] = 0
    failed: float = 0.0
    alarm_at: int | None = None
    stakes: Annotated[list[float], msgspec.Meta(min_length=_RATES, max_length=_RATES)] = (
        msgspec.field(default_factory=lambda: watching.first_stakes().tolist())
    )


class Monitor:
    """Says when new cases refute a certificate. It may be fed and asked as often as you like.

    Args:
        result: A certified design, region or estimator. With a certificate alone, use `count`.
        alpha: If the certificate is true, the probability of ever raising an alarm.

    Attributes:
        watches: The record for the certificate, and then for each of its parts.
    """

    def __init__(self, result: Any, alpha: float = DEFAULT_ALPHA) -> None:
        self.result, self.certificate = result, getattr(result, "certificate", result)
        if getattr(self.certificate, "risk", None) is None:
            raise bad_argument("result", "something with a certified risk", result)
        if not isinstance(alpha, float) or not 0 < alpha < 1:
            raise bad_argument("alpha", "strictly between 0 and 1", alpha)
        self.alpha, self._claims = alpha, claims_of(self.certificate)
        self.watches = [Watch(_event(claim), claim.risk or 0.0) for claim in self._claims]
        self._seen = np.empty((2, 0), np.uint64)

    @property
    def alarm(self) -> bool:
        """Whether the cases have refuted the certificate. Later ones do not take that back."""
        return any(watch.alarm_at is not None for watch in self.watches)

    @property
    def evidence(self) -> float:
        """How strongly the cases now speak against the certificate. 1/alpha raises the alarm."""
        strongest = max(map(_log_evidence, self._claims, self.watches))
        return math.exp(min(strongest, 700)) / len(self.watches)

    def update(self, new: Any, *, groups: ArrayLike | None = None) -> Self:
        """Take ``new`` cases, in the form that ``validate`` takes. Give each case once only."""
        return self.add_tallies(*tallies_of(self.result, new, groups))

    def count(self, failed: ArrayLike) -> Self:
        """Take new cases by their outcome alone: True for each on which the event happened."""
        outcomes = np.atleast_1d(failed)
        if (
            outcomes.ndim != 1
            or not np.isin(outcomes, (0, 1)).all()
            or _loss_range(self.certificate)
        ):
            raise bad_argument(
                "failed", "True or False for each case, for a bound on a rate", failed
            )
        return self.add_tallies([Tally(len(outcomes), int(outcomes.sum()))], None)

    def to_dict(self) -> dict[str, Any]:
        """Return the state as JSON values."""
        return {
            "alarm": self.alarm,
            "evidence": self.evidence,
            "alpha": self.alpha,
            "fingerprint": getattr(self.certificate, "fingerprint", None),
            "watches": to_plain(self.watches),
        }

    def save(self, path: PathLike) -> None:
        """Write the state, whole or not at all."""
        seen = b64encode(self._seen.astype("<u8").tobytes()).decode()
        write_json(path, {**formats.MONITOR.header, **self.to_dict(), "seen": seen})

    @classmethod
    def load(cls, path: PathLike, result: Any) -> Self:
        """Go on from a saved state, with the ``result`` that it has watched."""
        state, monitor = formats.MONITOR.read(path), cls(result)
        fresh = monitor.to_dict()["fingerprint"], [(w.event, w.risk) for w in monitor.watches]
        with formats.MONITOR.reading(path):
            monitor = cls(result, state["alpha"])
            monitor.watches = msgspec.convert(state["watches"], list[Watch])
            monitor._seen = np.frombuffer(b64decode(state["seen"]), "<u8").reshape(2, -1)
            saved = state["fingerprint"], [(w.event, w.risk) for w in monitor.watches]
        if saved != fresh:
            raise FileError(f"{path} has watched another certificate. Start a new state file.")
        return monitor

    @property
    def verdict(self) -> str:
        """Whether there is an alarm, and how strong the evidence is, in words."""
        if self.alarm:
            return (
                "ALARM: the new cases refute the certificate. If it were true, that would ever "
                f"happen with probability at most {risk_text(self.alpha)}."
            )
        return (
            f"No alarm. The evidence against the certificate is {self.evidence:.2g}, of the "
            f"{1 / self.alpha:,.4g} that would refute it."
        )

    def listing(self) -> Listing:
        """Return each claim's event, beside what the cases say of it."""
        cells = [
            [watch.event.rstrip(","), _describe(claim, watch)]
            for claim, watch in zip(self._claims, self.watches, strict=True)
        ]
        return Listing("The claims that are watched", "", ["event", "seen"], cells)

    def __str__(self) -> str:
        lines = (f"  {event}: {seen}" for event, seen in self.listing().cells)
        return "\n".join([self.verdict, *lines])

    __repr__ = __str__

    def add_tallies(self, tallies: list[Tally], rows: Batch | None) -> Self:
        """Take each claim's tally of some ``rows``, all at once, since they may be sorted."""
        if rows is not None:
            if shared := overlap.shared_rows(self._seen, rows):
                raise InputError(
                    f"At least {shared:,} of these rows were given before. Each case counts once: "
                    "pass only those that are new."
                )
            new = overlap.sketch(rows, _REMEMBERED_ROWS)
            self._seen = overlap.merged(_REMEMBERED_ROWS, self._seen, new)
        for j, tally in enumerate(tallies):
            claim, old = self._claims[j], self.watches[j]
            risk, failed = _scaled(claim, old.risk, 1), _scaled(claim, tally.failed, tally.cases)
            stakes = watching.stakes_after(
                np.array(old.stakes), risk, old.cases, tally.cases, failed
            )
            counts = {"cases": old.cases + tally.cases, "failed": old.failed + tally.failed}
            now = msgspec.structs.replace(old, **counts, stakes=stakes.tolist())
            # The claims share alpha.
            is_refuted = _log_evidence(claim, now) >= math.log(len(self.watches) / self.alpha)
            alarm_at = old.alarm_at or (now.cases if is_refuted else None)
            self.watches[j] = msgspec.structs.replace(now, alarm_at=alarm_at)
        return self


def _loss_range(claim: AnyCertificate) -> tuple[float, float] | None:
    return getattr(claim, "loss_range", None)


def _event(claim: AnyCertificate) -> str:
    return str(getattr(claim, "event", "the rule fails"))


def _scaled(claim: AnyCertificate, total: float, cases: int) -> float:
    """Return a sum of losses as if each lay between 0 and 1."""
    low, high = _loss_range(claim) or (0, 1)
    return (total - cases * low) / (high - low)


def _log_evidence(claim: AnyCertificate, watch: Watch) -> float:
    risk = _scaled(claim, watch.risk, 1)
    return float(watching.log_evidence(np.array(watch.stakes), risk, watch.cases))


def _describe(claim: AnyCertificate, watch: Watch) -> str:
    if not watch.cases:
        return "no case seen"
    mean = watch.failed / watch.cases
    seen = f"{watch.failed:,.0f} of {watch.cases:,} ({mean:.2%}), bound {risk_text(watch.risk)}"
    if isinstance(claim, Certificate) and claim.loss_range:
        seen = f"mean {mean:.4g} in {watch.cases:,} cases, bound {claim.bound_text}"
    refuted = "" if watch.alarm_at is None else f"; refuted after {watch.alarm_at:,}"
    return seen + refuted
