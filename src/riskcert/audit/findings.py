"""What `verify` found."""

import textwrap
from dataclasses import dataclass, field
from typing import Any

from riskcert.audit.replay import Replay
from riskcert.certificate.recipe import AnyCertificate
from riskcert.errors import Question, RiskcertError, in_words, join_parts
from riskcert.workflows.outcome import Listing


@dataclass(repr=False)
class Verification:
    """What was checked, what did not match, and what could not be checked. True if all matched.

    Attributes:
        certificate: The certificate as it stands.
        checked: Each check that passed, in words.
        mismatches: Each that failed.
        unchecked: What remains on trust.
        replay: What a second run gave, if there was one.
        is_other_data: Whether the data's fingerprint is not the recorded one.
    """

    certificate: AnyCertificate
    checked: list[str] = field(default_factory=list)
    mismatches: list[str] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)
    replay: Replay | None = None
    is_other_data: bool = False

    @property
    def ok(self) -> bool:
        """Whether nothing that was checked is amiss."""
        return not self.mismatches

    @property
    def verdict(self) -> str:
        """What all the checks come to, in a sentence."""
        if not self.ok:
            return "Do not rely on this certificate."
        return "The replay confirms it." if self.replay else "No mismatch, but no replay either."

    def __bool__(self) -> bool:
        return self.ok

    def to_dict(self) -> dict[str, Any]:
        """Return the findings as JSON values."""
        lists = {name: getattr(self, name) for name in ("checked", "mismatches", "unchecked")}
        return {"ok": self.ok, "replayed": self.replay is not None, **lists}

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
        if not self.ok:
            return "\n".join([self.verdict, "", *lines])
        return "\n".join([self.certificate.sentence(), "", *lines, "", self.verdict])

    __repr__ = __str__

    def add_check(self, faults: list[str], passed: str) -> bool:
        """Record a check's ``faults``, or else that it ``passed``. Return whether it did."""
        self.mismatches += [f"{clause.rstrip('.')}." for clause in faults]
        if not faults:
            self.checked.append(passed)
        return not faults


def quote(error: RiskcertError) -> str:
    """Return why a recorded run failed. Its options are fixed, so a question's answers are moot."""
    return join_parts(error.seen if isinstance(error, Question) else error.parts, in_words)
