"""The certificate of a closed loop's steps. It bounds an average over draws, and has no beta."""

from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal, Self

from riskcert import formats
from riskcert.certificate.base import Record
from riskcert.certificate.display import risk_text
from riskcert.certificate.record import Per, Unit
from riskcert.certificate.several import add_risks, list_claims, summarise_claims, word_entries
from riskcert.certificate.wording import Case

# Saved certificates hold these names, so their meanings never change.
MeanTheorem = Literal["mean-order-statistic", "mean-support"]

_ROUNDING = 1e-12  # A target such as 0.05 is no exact float.


@dataclass(frozen=True, kw_only=True)
class MeanClaim:
    """On average over the scenarios and the new case, ``event`` has probability at most ``risk``.

    Attributes:
        n: How many scenarios it rests on, in the step with the least to spare.
        rank: Of those and the new case, how many could fail. It earns ``rank / (n + 1)``.
        entries: For how many entries of a constraint the claim is made, each on its own.
        settings: Which ``constraint`` it is about, and whether about ``each`` entry.
    """

    event: str
    risk: float
    n: int
    rank: int
    theorem: MeanTheorem
    entries: int = 1
    settings: dict[str, Any] = field(default_factory=dict)

    @property
    def bound_text(self) -> str:
        """``risk`` as a percentage, rounded up."""
        return risk_text(self.risk)

    def word_claim(self) -> str:
        """Return this claim alone, as a clause."""
        return f"{self.event} in at most {self.bound_text} of steps{word_entries(self.entries)}"


@dataclass(frozen=True, kw_only=True, repr=False)
class MeanRiskCertificate(Record):
    """Each of the ``parts`` bounds the mean share of the steps in which its event happens.

    A step with no design cannot fail, so the claim is worth as much as such steps are rare.

    Attributes:
        parts: The claims, in the order of ``mean_risk``.
        steps: How many steps there have been.
        without_design: How many of them had no design.
        tolerance: The largest residual that any step did not count as a violation.
        assumptions: What the claim rests on that no data can prove.
        fingerprint: A hash of the last step's scenarios.
        run: That of the first step's, which tells one run from another.
        unit: Whether a scenario is a sample or a group.
        per: With groups, whether events are about any row of a new group, or a random row of it.
        notes: Remarks on the last step. No claim depends on them.
        settings: The last step's settings, as JSON values.
        details: By-products of that step, as JSON values.
        release: The version of riskcert that made it.
    """

    FORMAT: ClassVar[formats.Format] = formats.MEAN_RISK_CERTIFICATE

    parts: tuple[MeanClaim, ...]
    steps: int
    without_design: int
    tolerance: float
    assumptions: tuple[str, ...]
    fingerprint: str
    run: str
    unit: Unit = "sample"
    per: Per = "group"
    notes: tuple[str, ...] = ()
    settings: dict[str, Any] = field(default_factory=dict)
    details: dict[str, Any] = field(default_factory=dict)
    release: str = formats.RELEASE

    @property
    def risk(self) -> float:
        """The bound on the mean share of the steps with any violation."""
        return add_risks((part.risk, part.entries) for part in self.parts)

    @property
    def theorem(self) -> str:
        """The names of the parts' theorems."""
        return " and ".join(dict.fromkeys(part.theorem for part in self.parts))

    @property
    def case(self) -> Case:
        """Which new case the claim is about."""
        return "sample" if self.unit == "sample" else self.per

    @property
    def event(self) -> str:
        """What ``validate`` counts for one step's design."""
        return f"this one design fails on a new {'row' if self.case == 'row' else self.unit}"

    def followed_by(self, step: Self) -> Self:
        """Return the certificate of these steps and one more, which makes the same claims."""
        parts = (
            replace(
                max(old, new, key=lambda claim: claim.rank / (claim.n + 1)),
                risk=max(old.risk, new.risk),
            )
            for old, new in zip(self.parts, step.parts, strict=True)
        )
        return replace(
            step,
            parts=tuple(parts),
            steps=self.steps + step.steps,
            without_design=self.without_design + step.without_design,
            tolerance=max(self.tolerance, step.tolerance),
            assumptions=tuple(dict.fromkeys(self.assumptions + step.assumptions)),
            run=self.run,
        )

    def sentence(self) -> str:
        """Return the claim in plain words, and how many steps it is silent on."""
        beyond = f" Only a miss above {self.tolerance:g} counts." if self.tolerance else ""
        steps = f"{self.steps:,} step{'s' * (self.steps != 1)}"
        return (
            f"On average over the draws, {summarise_claims(self.parts, 'hold')}.{beyond} This is "
            f"an average, with no confidence, and no bound for one design. Of {steps} so far, "
            f"{self.without_design:,} had no design."
        )

    def facts(self) -> list[tuple[str, str]]:
        """Return the table under the claim, as (label, text) pairs."""
        missing = f"{self.without_design:,}"
        if self.without_design:
            missing += "; they count as not failing, so the rate among the others may be higher"
        return [
            *list_claims("claim", self.parts, _word_evidence),
            ("steps", f"{self.steps:,}"),
            ("without a design", missing),
            *(("assumes", assumption) for assumption in self.assumptions),
            *(("note", note) for note in self.notes),
        ]

    def mismatches(self) -> list[str]:
        """Return each way in which the stated numbers do not follow from the evidence."""
        found = [
            f"it states a mean risk of {part.risk!r}, but {part.rank} in {part.n} + 1 could fail"
            for part in self.parts
            if not 1 <= part.rank <= part.risk * (part.n + 1) * (1 + _ROUNDING) or part.n < 1
        ]
        is_empty = not self.parts or min(part.entries for part in self.parts) < 1
        if is_empty or not 0 <= self.without_design <= self.steps or self.tolerance < 0:
            found.append("its claims, its counts of steps or its tolerance are impossible")
        return found


def _word_evidence(claim: MeanClaim) -> str:
    return f"{claim.word_claim()} ({claim.rank:,} in {claim.n:,} + 1, by {claim.theorem})"
