"""The certificate of limits that track a record in time. It has no beta, and assumes nothing."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

from riskcert import formats
from riskcert.certificate.base import Record
from riskcert.certificate.display import risk_text

Side = Literal["both", "upper", "lower"]

_FAILING: dict[Side, str] = {
    "both": "fall outside their limits",
    "upper": "exceed their limit",
    "lower": "fall below their limit",
}


@dataclass(frozen=True, kw_only=True, repr=False)
class TrackingCertificate(Record):
    """In any T cases in a row, at most ``risk * T + slack`` fail.

    A case with no limit cannot fail, so the claim is worth as much as such cases are rare.

    Attributes:
        risk: The share of the cases that may fail in the long run.
        slack: How many more may fail in any stretch.
        side: Which limits a case has.
        wait: After how many cases a missing truth is charged as a failure.
        for_class: Whether only one class's cases count, in the order that their labels came.
        cases: How many cases there have been.
        without_limit: How many of them got no limit.
        failures: How many are known to have failed.
        missing: How many had a limit, and a truth that never came.
        pending: How many have a limit, and still wait for their truth.
        settings: What is needed to replay the run, as JSON values.
        release: The version of riskcert that made it.
    """

    FORMAT: ClassVar[formats.Format] = formats.TRACKING_CERTIFICATE

    risk: float
    slack: int
    side: Side
    wait: int
    for_class: bool
    cases: int
    without_limit: int
    failures: int
    missing: int
    pending: int
    settings: dict[str, Any] = field(default_factory=dict)
    release: str = formats.RELEASE

    def sentence(self) -> str:
        """Return the claim in plain words, and how many cases it is silent on."""
        cases = "cases of the class" if self.for_class else "cases"
        # In the cases' own order, late labels can bring more failures together than this allows.
        order = f" They count as their labels come, up to {self.wait:,} cases late."
        return (
            f"In any T {cases} in a row, at most {risk_text(self.risk)} of T plus {self.slack:,} "
            f"{_FAILING[self.side]}. Of {self.cases:,} so far, {self.without_limit:,} got no limit."
        ) + order * self.for_class

    def facts(self) -> list[tuple[str, str]]:
        """Return the table under the claim, as (label, text) pairs."""
        rate = f" ({self.failures / self.cases:.2%})" if self.cases else ""
        facts = [
            ("cases", f"{self.cases:,}"),
            ("without a limit", f"{self.without_limit:,}"),
            ("failures", f"{self.failures:,}{rate}"),
            ("missing truths", self.missing and f"{self.missing:,}, each charged as a failure"),
            ("awaited truths", self.pending and f"{self.pending:,}"),
            ("assumes", "Nothing. It says how often limits fail, and not that the next one holds."),
        ]
        return [(label, text) for label, text in facts if text]

    def mismatches(self) -> list[str]:
        """Return each way in which the counts contradict the claim, or each other."""
        counts = (self.without_limit, self.failures, self.missing, self.pending)
        # Under `for_class`, a case joins the count only when its label comes.
        counted = sum(counts[:2] if self.for_class else counts)
        found = []
        if not 0 < self.risk < 1 or self.slack < 1 or min(counts) < 0 or counted > self.cases:
            found.append("its risk, its slack or its counts are impossible")
        if self.failures + self.missing > self.risk * self.cases * (1 + 1e-12) + self.slack:
            found.append("it counts more failures than it allows")
        return found
