"""What `verify` found."""

import textwrap
from dataclasses import dataclass, field
from typing import Any

from riskcert.audit.replay import Replay
from riskcert.certificate import Certificate
from riskcert.certificate.loading import SavedRecord
from riskcert.certificate.several import list_claims
from riskcert.errors import Question, RiskcertError, in_words, join_parts
from riskcert.workflows.outcome import Listing, Status


@dataclass(repr=False)
class Verification:
    """What was checked, what did not match, and what could not be checked.

    It is true if nothing mismatches and, where there was data, a replay confirms the claim.

    Attributes:
        certificate: The certificate as it stands.
        checked: Each check that passed, in words.
        mismatches: Each that failed.
        unchecked: What remains on trust.
        replay: The second run that confirms it, if one does.
        has_data: Whether it was checked on data.
        is_other_data: Whether the data's fingerprint is not the recorded one.
    """

    certificate: SavedRecord
    checked: list[str] = field(default_factory=list)
    mismatches: list[str] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)
    replay: Replay | None = None
    has_data: bool = False
    is_other_data: bool = False

    @property
    def status(self) -> Status:
        """What ``riskcert verify`` exits with: 1 on a mismatch, 3 if data did not confirm it."""
        if self.mismatches:
            return Status.FAILED
        return Status.UNCONFIRMED if self.has_data and self.replay is None else Status.PASSED

    @property
    def ok(self) -> bool:
        """Whether the `status` is 0."""
        return self.status is Status.PASSED

    @property
    def shown(self) -> SavedRecord:
        """The certificate to quote: the replay's, which no one can have edited, if there is one."""
        return self.certificate if self.replay is None else self.replay.certificate

    @property
    def verdict(self) -> str:
        """What all the checks come to, in a sentence."""
        if self.status is Status.FAILED:
            return "Do not rely on this certificate."
        if self.status is Status.UNCONFIRMED:
            return "Not confirmed: nothing contradicts it, but only a replay can confirm a claim."
        return "The replay confirms it." if self.replay else "No mismatch, but no replay either."

    def __bool__(self) -> bool:
        return self.ok

    def to_dict(self) -> dict[str, Any]:
        """Return the findings as JSON values."""
        lists = {name: getattr(self, name) for name in ("checked", "mismatches", "unchecked")}
        replayed = self.replay is not None
        return {"ok": self.ok, "status": int(self.status), "replayed": replayed, **lists}

    def listing(self) -> Listing:
        """Return each check behind the mark that says how it went."""
        marked = {"ok": self.checked, "MISMATCH": self.mismatches, "not checked": self.unchecked}
        cells = [[mark, text] for mark, texts in marked.items() for text in texts]
        return Listing("The checks", "", [], cells)

    def __str__(self) -> str:
        lines = [
            textwrap.fill(
                text,
                100,
                initial_indent=f"  {mark:<13}",
                subsequent_indent=" " * 15,
                break_on_hyphens=False,
            )
            for mark, text in self.listing().cells
        ]
        if self.status is Status.FAILED:
            return "\n".join([self.verdict, "", *lines])
        parts = self.shown.parts if isinstance(self.shown, Certificate) else ()
        lead = self.shown.sentence()
        unsaid = [part for part in parts if part.word_claim() not in lead]
        sentences = [lead, *(text for _, text in list_claims("", unsaid, Certificate.sentence))]
        if self.status is Status.UNCONFIRMED:
            return "\n".join([self.verdict, "", *lines, "", "The file states:", *sentences])
        return "\n".join([*sentences, "", *lines, "", self.verdict])

    __repr__ = __str__

    def add_check(self, faults: list[str], passed: str) -> bool:
        """Record a check's ``faults``, or else that it ``passed``. Return whether it did."""
        self.mismatches += [f"{clause.rstrip('.')}." for clause in faults]
        if not faults:
            self.checked.append(passed)
        return not faults

    def add_fingerprint(self, fingerprint: str | None, given: str) -> bool:
        """Record and return whether the data, which ``given`` describes, is the recorded data."""
        recorded = getattr(self.certificate, "fingerprint", None)
        self.is_other_data = fingerprint != recorded
        fault = (
            f"The {given} have the fingerprint {fingerprint!r}, not {recorded!r}: a value, "
            "the order of the rows or the choice of columns differs."
        )
        passed = f"The {given} have the recorded fingerprint, in the columns that the run uses."
        return self.add_check([fault] if self.is_other_data else [], passed)

    def add_all(self, other: "Verification") -> None:
        """Record all that ``other`` found."""
        self.checked += other.checked
        self.mismatches += other.mismatches
        self.unchecked += other.unchecked
        self.is_other_data = other.is_other_data


def quote(error: RiskcertError) -> str:
    """Return why a recorded run failed. Its options are fixed, so a question's answers are moot."""
    return join_parts(error.seen if isinstance(error, Question) else error.parts, in_words)
