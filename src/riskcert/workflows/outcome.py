"""What a run gives to a front end: words and tables to show, and files to write."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import polars as pl

    from riskcert.certificate.base import Record

Writer = Callable[[Path], object]


class Status(IntEnum):
    """What a run that came to its end exits with. Bad input is an error, and exits with 2."""

    PASSED = 0
    FAILED = 1  # A verdict against a certificate or a schema.
    UNCONFIRMED = 3  # `verify` had the table, and could neither confirm nor refute the claim.

    @classmethod
    def of(cls, passed: bool) -> "Status":
        """Return the status of a verdict that has no third way."""
        return cls.PASSED if passed else cls.FAILED


@dataclass(frozen=True)
class Listing:
    """A table of text, in which each number is rounded as it may be shown."""

    title: str
    caption: str
    header: Sequence[str]
    cells: Sequence[Sequence[str]]


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """What a recipe found or made.

    Attributes:
        sentence: The finding in brief, for the top of a page.
        tables: What a page shows under that.
        paragraphs: The same for a terminal. If there are none, it gets the ``rows`` as CSV.
        figures: The same for a program, not rounded. `json_text` encodes them.
        certificate: The certificate that it made or checked, if any.
        rows: The table that it made of the user's rows, if any.
        writers: What writes each of the files that the recipe's ``destination`` names.
        status: The verdict, if it gives one.
    """

    sentence: str
    tables: Sequence[Listing] = ()
    paragraphs: Sequence[object]
    figures: Mapping[str, Any]
    certificate: "Record | None" = None
    rows: "pl.DataFrame | None" = None
    writers: Sequence[Writer] = ()
    status: Status = Status.PASSED

    def to_dict(self) -> dict[str, Any]:
        """Return the figures, and the certificate if there is one."""
        if self.certificate is None:
            return dict(self.figures)
        return {**self.figures, "certificate": self.certificate.to_dict()}

    def __str__(self) -> str:
        return "\n\n".join(map(str, self.paragraphs))
