"""The certificate of a compression or a hold-out: the evidence, and the number that it earns."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from statistics import fmean
from typing import Any, ClassVar, Literal, Self

from riskcert import bounds, formats
from riskcert.certificate.base import Record
from riskcert.certificate.display import confidence_text, loss_text, risk_text, rows_text
from riskcert.certificate.rows import Rows
from riskcert.certificate.several import add_risks, list_claims, summarise_claims, word_entries
from riskcert.certificate.wording import Case, id_of
from riskcert.errors import Option, in_words
from riskcert.formats.migrations import OWN_WORDS

# Saved certificates hold these names, so their meanings never change.
Theorem = Literal[
    "preferent-compression",
    "two-sided-compression",
    "any-compression",
    "holdout",
    "pick-budget",
    "design-path",
    "bounded-compression",
    "betting",
    "share-holdout",
    "share-threshold",
    "share-path",
    "worst-part",
    "union",
]
Kind = Literal["scenario", "region", "learner", "support-vectors", "compression"]
Unit = Literal["sample", "group"]
Per = Literal["group", "row"]

# These bound the mean share of a group's rows that fail, from the shares in ``losses``.
SHARE_THEOREMS = ("share-holdout", "share-threshold", "share-path")
# This one has no evidence of its own, and spends no beta. It states the largest of `summed_parts`.
WORST_PART: Theorem = "worst-part"

_USEFUL_RISK = 0.1  # A certificate that says nothing tells how many samples would earn this.
_SEE_PER_ROW = f"For the rate on a random row of a new group, use {in_words(Option('per', 'row'))}."
_RECOMPUTED_WITHIN = 1e-8  # Ten times the bounds' own accuracy, since processors round differently.


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Certificate(Record):
    """With confidence 1 − ``beta``, ``event`` has probability at most ``risk``.

    If it has a ``loss_range``, ``event`` names a loss, and ``risk`` bounds the mean of that.

    Attributes:
        risk: The bound.
        beta: The probability that the certificate, with all its ``parts``, is wrong.
        n: How many samples (or groups) were counted.
        k: The size of the compression; for a hold-out, the number of failures.
        event: What ``risk`` bounds, as a clause: "a new scenario violates this design".
        method: The name of the procedure that produced the evidence.
        theorem: The stable name of the formula from the evidence to ``risk``.
        support: The rows behind ``k``, numbered from 0 in the user's own input.
        tolerance: How far a sample may miss before it counts as a failure.
        assumptions: What the claim rests on that no data can prove.
        fingerprint: A hash of the data.
        shares: How many declared alternatives share ``beta``; the formula gets ``beta / shares``.
        expected_k: The guess of ``k`` that weights the bound, if any.
        lower: The lower end of a two-sided interval, if one was asked for and earned.
        unit: Whether ``n`` and ``k`` count samples or groups.
        parts: Further claims that hold together with this one, such as one for each class.
        notes: Remarks on how the evidence came about. No claim depends on them.
        settings: What is needed to replay the run, as JSON values.
        details: By-products for a report, such as the pick path, as JSON values.
        budget: Under a target risk, the largest ``k`` that was allowed. It earns the bound.
        target: The risk that was asked for, where only that is proved, and not the budget's own.
        tested_at: With a ``target``, the share of beta of each test. A lower one earns nothing.
        largest_k: How many samples always suffice, if that was known before any was seen.
        loss_range: For a bound on a mean, the least and the greatest loss, as declared.
        losses: For a bound on a mean, each sample's loss, in the random order of the bets. For a
            claim per row, that is the share of each group's rows that fail.
        per: With groups, whether ``event`` is about any row of a new group, or a random row of it.
        kind: Which family of methods made it. Unlike ``method``, this is never reworded.
        event_id: The stable name of ``event``.
        assumption_ids: The stable name of each of the ``assumptions``.
        entries: For how many entries of a constraint the claim is made, each on its own. ``k`` and
            ``support`` are then those of the entry that fails most.
        release: The version of riskcert that made it.
    """

    FORMAT: ClassVar[formats.Format] = formats.CERTIFICATE

    risk: float
    beta: float
    n: int
    k: int
    event: str
    method: str
    theorem: Theorem
    support: Rows
    tolerance: float | None
    assumptions: tuple[str, ...]
    fingerprint: str | None
    shares: int
    expected_k: int | None
    lower: float | None
    unit: Unit
    parts: tuple["Certificate", ...]
    notes: tuple[str, ...]
    settings: dict[str, Any]
    details: dict[str, Any]
    budget: int | None = None
    target: float | None = None
    tested_at: float | None = None
    largest_k: int | None = None
    loss_range: tuple[float, float] | None = None
    losses: tuple[float, ...] = ()
    per: Per = "group"
    entries: int = 1
    kind: Kind = "compression"
    event_id: str = OWN_WORDS
    assumption_ids: tuple[str, ...] = ()
    release: str = formats.RELEASE

    def __eq__(self, other: object) -> bool:
        # A result that is a certificate equals the one that is read back from its file.
        return isinstance(other, Certificate) and all(
            getattr(self, each.name) == getattr(other, each.name) for each in fields(Certificate)
        )

    def __hash__(self) -> int:
        return hash((self.risk, self.beta, self.n, self.k, self.fingerprint))

    @property
    def counts_failures(self) -> bool:
        """Whether ``k`` counts the failures of a result that no counted sample shaped."""
        return self.theorem in ("holdout", "design-path", "share-holdout", "share-path", "union")

    @property
    def meets_target(self) -> bool:
        """Whether the result was tuned to a risk that was asked for."""
        if self.theorem in ("union", WORST_PART):
            return True
        return self.budget is not None or self.target is not None

    @property
    def summed_parts(self) -> list["Certificate"]:
        """The parts that make this very claim for one subgroup or class."""
        return [
            part
            for part in self.parts
            if part.event_id == self.event_id
            and self.settings.get("class", ...) in (..., part.settings.get("class"))
        ]

    @property
    def leads_with_parts(self) -> bool:
        """Whether the ``parts`` are what it claims, as ``risk`` only adds them up or is 1."""
        is_sum = self.theorem == "union" or self.kind == "scenario"
        return bool(self.parts) and (is_sum or (self.risk >= 1 and self.loss_range is None))

    @property
    def case(self) -> Case:
        """Which new case the claim is about."""
        return "sample" if self.unit == "sample" else self.per

    @property
    def bound_text(self) -> str:
        """``risk`` rounded up: a percentage, or a number in the units of the loss."""
        return risk_text(self.risk) if self.loss_range is None else loss_text(self.risk)

    def recomputed(self, **evidence: Any) -> Self:
        """Return a copy with some ``evidence`` changed, and the numbers that it then earns."""
        new = replace(self, **evidence | self._split_wordings(evidence))
        bounds.check_count("shares", new.shares, least=1)
        bounds.check_count("entries", new.entries, least=1)
        bounds.check_beta(new.beta)
        beta = new.beta if new.shares == 1 else math.nextafter(new.beta / new.shares, 0)
        lower = None
        match new.theorem:
            case _ if new.n == new.k == 0:
                risk = 1.0
            case "worst-part":
                risk = max((part.risk for part in new.summed_parts), default=1.0)
            case "union":
                risk = add_risks((part.risk, part.entries) for part in new.parts)
            case "preferent-compression":
                risk = bounds.compression(new.k, new.n, beta, expected_k=new.expected_k)
            case "bounded-compression":
                largest = bounds.check_count("largest_k", new.largest_k, least=1)
                risk = bounds.bounded_compression(
                    new.k, largest, new.n, beta, expected_k=new.expected_k
                )
            case "betting":
                risk = bounds.mean_loss(new.losses, new.loss_range, beta)
            case "share-holdout":
                risk = bounds.mean_loss(new.losses, (0, 1), beta)
            case "share-path":
                is_met = bounds.mean_loss(new.losses, (0, 1), beta) <= (new.target or 0)
                risk = new._target_if(is_met)
            case "share-threshold":
                risk = new._target_if(bounds.proves_mean_below(new.losses, new.target or 0, beta))
            case "two-sided-compression":
                lower, risk = bounds.compression_interval(new.k, new.n, beta)
            case "any-compression":
                risk = bounds.any_compression(new.k, new.n, beta)
            case "holdout":
                risk = bounds.holdout(new.k, new.n, beta)
            case "pick-budget" | "design-path":
                budget = bounds.check_count("budget", new.budget)
                risk = bounds.holdout(budget, new.n, beta) if new.k <= budget else 1.0
                if new.target is not None:
                    risk = new._target_if(risk <= new.target)
        return replace(new, risk=risk, lower=lower)

    def _target_if(self, is_met: bool) -> float:
        """Return the target if the recorded test meets it, and otherwise 1."""
        # Only the last test is on record, and it may pass at a beta that others fail.
        is_tested = self.beta / self.shares >= (self.tested_at or 0)
        return self.target if self.target is not None and is_tested and is_met else 1.0

    def among(self, alternatives: int) -> Self:
        """Return the claim that stays true if this one is chosen among declared alternatives."""
        parts = tuple(part.among(alternatives) for part in self.parts)
        return self.recomputed(shares=self.shares * alternatives, parts=parts)

    def mismatches(self) -> list[str]:
        """Return each way in which the stated numbers do not follow from the evidence."""
        earned = self.recomputed()
        found = [
            f"it states {name} = {stated!r}, but its evidence gives {due!r}"
            for name, stated, due in [
                ("risk", self.risk, earned.risk),
                ("lower", self.lower, earned.lower),
            ]
            if not _agree(stated, due)
        ]
        if len(self.support) < self.k or (self.unit == "sample" and len(self.support) > self.k):
            found.append(f"it states k = {self.k}, but lists {len(self.support)} support rows")
        if len(set(self.support)) < len(self.support) or min(self.support, default=0) < 0:
            found.append("its support rows are repeated or negative")
        if self.theorem in ("betting", *SHARE_THEOREMS) and len(self.losses) != self.n:
            found.append(f"it states n = {self.n}, but lists {len(self.losses)} losses")
        if self.theorem in SHARE_THEOREMS:
            if self.case != "row":
                found.append("its theorem is about a random row of a group, but its claim is not")
            if (failing := sum(share > 0 for share in self.losses)) != self.k:
                found.append(f"it states k = {self.k}, but {failing} groups have a share above 0")
        if self.theorem != "betting" and self.loss_range is not None:
            found.append("it states a range of losses, but its theorem bounds a probability")
        found += [mismatch for part in self.parts for mismatch in part.mismatches()]
        if self.sum_spent_beta() > self.beta * (1 + 1e-12):
            found.append("its parts spend more than its beta")
        return found

    def sum_spent_beta(self) -> float:
        """Return how much of beta this claim and its parts use together."""
        # A design on a path passes all its tests or none, so its claims spend beta only once.
        claims = (self, *self.parts)
        is_joint = all(claim.theorem in ("design-path", "share-path") for claim in claims)
        if is_joint:
            return max(claim.beta / claim.shares for claim in claims)
        spending = (claim for claim in claims if claim.theorem not in ("union", WORST_PART))
        return math.fsum(claim.beta / claim.shares * claim.entries for claim in spending)

    def sentence(self) -> str:
        """Return the claim in plain words, with the risk rounded up."""
        words = summarise_claims(self.parts) if self.leads_with_parts else self.word_claim()
        claim = f"With confidence {confidence_text(self.beta)}, {words}."
        if self.case == "row":
            claim += " A large group weighs as much as a small one."
        if self.loss_range is not None:
            if self.risk >= self.loss_range[1]:
                return f"{claim} That says nothing: it would need more {self.unit}s."
            return claim
        if self.risk < 1 or self.leads_with_parts:
            return claim
        needed = bounds.sample_size(self.k, _USEFUL_RISK, self.beta / self.shares)
        return (
            f"{claim} That says nothing: with k = {self.k:,}, a bound of "
            f"{risk_text(_USEFUL_RISK)} would need about {needed:,} {self.unit}s."
        )

    def facts(self) -> list[tuple[str, str]]:
        """Return the table under the claim, as (label, text) pairs."""
        shared = f", shared among {self.shares:,} declared claims" if self.shares > 1 else ""
        shared = ", shared among the parts" if self.theorem in ("union", WORST_PART) else shared
        weighted = "" if self.expected_k is None else f", weighted for k = {self.expected_k:,}"
        facts = [
            *self._list_parts(),
            (f"{self.unit}s (n)", f"{self.n:,}"),
            *self._list_evidence(),
            ("beta", f"{self.beta:g}{shared}"),
            ("tolerance", "" if self.tolerance is None else f"{self.tolerance:.6g}"),
            ("method", self.method),
            ("theorem", self.theorem + weighted),
            ("fingerprint", self.fingerprint or ""),
            *(("assumes", assumption) for assumption in self.assumptions),
            *(("note", note) for note in self.notes),
            ("see also", _SEE_PER_ROW if self.case == "group" and self.loss_range is None else ""),
        ]
        return [(label, text) for label, text in facts if text]

    def _list_parts(self) -> list[tuple[str, str]]:
        label = "claim" if self.leads_with_parts else "and"
        facts = list_claims(
            label, self.parts, lambda part: f"{part.word_claim()} (n = {part.n:,}, k = {part.k:,})"
        )
        if self.leads_with_parts and self.risk < 1:
            facts.append(("so in all", self.word_claim()))
        return facts

    def _list_evidence(self) -> list[tuple[str, str]]:
        if self.loss_range is not None:
            return [
                ("observed mean", f"{fmean(self.losses):.4g}"),
                ("range of the loss", "{:g} to {:g}".format(*self.loss_range)),
            ]
        if self.theorem in SHARE_THEOREMS:
            return [
                ("groups with a failure (k)", f"{self.k:,}"),
                ("mean share that fails", f"{fmean(self.losses):.2%}" if self.losses else ""),
                ("rows, from 0", rows_text(self.support)),
            ]
        are_failures = self.counts_failures or self.theorem == WORST_PART
        return [
            ("failures (k)" if are_failures else "support (k)", f"{self.k:,}"),
            ("budget for k", "" if self.budget is None else f"{self.budget:,}"),
            ("largest k", "" if self.largest_k is None else f"{self.largest_k:,}"),
            ("rows, from 0", rows_text(self.support)),
        ]

    def _split_wordings(self, evidence: Mapping[str, Any]) -> dict[str, Any]:
        """Return the fields that a new event or new assumptions set: plain text, and its ids."""
        worded: dict[str, Any] = {}
        if "event" in evidence:
            worded |= {"event": str(evidence["event"]), "event_id": id_of(evidence["event"])}
        if "assumptions" in evidence:
            known = dict(zip(self.assumptions, self.assumption_ids, strict=False))
            texts = evidence["assumptions"]
            worded["assumptions"] = tuple(map(str, texts))
            worded["assumption_ids"] = tuple(known.get(text, id_of(text)) for text in texts)
        return worded

    def word_claim(self) -> str:
        """Return this claim alone, as a clause with no confidence."""
        if self.loss_range is not None:
            return f"{self.event} is on average at most {self.bound_text}"
        least = "" if self.lower is None else f"at least {risk_text(self.lower, lower=True)} and "
        bound = f"with probability {least}at most {risk_text(self.risk)}"
        return f"{self.event} {bound}{word_entries(self.entries)}"


def _agree(stated: float | None, due: float | None) -> bool:
    if stated is None or due is None:
        return stated is due
    return math.isclose(stated, due, rel_tol=_RECOMPUTED_WITHIN)
