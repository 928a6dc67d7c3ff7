"""What `verify` found."""

import textwrap
from dataclasses import dataclass, field
from typing import Any

from riskcert.audit.replay import Replay


@dataclass(repr=False)
class Verification:
    """What was checked, what did not match, and what could not be checked. True if all matched.

    Attributes:
        certificate: The certificate as it stands.
        checked: Each check that passed, in words.
        mismatches: Each that failed.
        unchecked: What remains on trust.
        replay: What a second run gave, if there was one.
    """

    certificate: Any
    checked: list[str] = field(default_factory=list)
    mismatches: list[str] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)
    replay: Replay | None = None

    @property
    def ok(self) -> bool:
        """Whether nothing that was checked is amiss."""
        return not self.mismatches

    def __bool__(self) -> bool:
        return self.ok

    def to_dict(self) -> dict[str, Any]:
        """Return the findings as JSON values."""
        lists = {name: getattr(self, name) for name in ("checked", "mismatches", "unchecked")}
        return {"ok": self.ok, "replayed": self.replay is not None, **lists}

    def __str__(self) -> str:
        marked = {"ok": self.checked, "MISMATCH": self.mismatches, "not checked": self.unchecked}
        lines = [
            textwrap.fill(
                text,
                100,
                initial_indent=f"  {mark:<13}",
                subsequent_indent=" " * 15,
                break_on_hyphens=False,
            )
            for mark, texts in marked.items()
            for text in texts
        ]
        if not self.ok:
            return "\n".join(["Do not rely on this certificate.", "", *lines])
        verdict = "The replay confirms it." if self.replay else "No mismatch, but no replay either."
        return "\n".join([self.certificate.sentence(), "", *lines, "", verdict])

    __repr__ = __str__

    def _record(self, found: list[str], passed: str) -> bool:
        self.mismatches += [f"{clause.rstrip('.')}." for clause in found]
        self.checked += [] if found else [passed]
        return not found
