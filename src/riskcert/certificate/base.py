"""What every kind of certificate can do: print itself and save itself."""

import html
import textwrap
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, Self

from riskcert.formats import Format
from riskcert.formats.files import PathLike, to_plain, write_json

_LINE_WIDTH = 100  # As wide as the manual's pages.


class Record(ABC):
    """A frozen dataclass that reads as one sentence and a small table."""

    FORMAT: ClassVar[Format]

    @property
    def certificate(self) -> Self:
        """This record, so that it can stand wherever a result is expected."""
        return self

    @abstractmethod
    def sentence(self) -> str:
        """Return the claim in plain words."""

    @abstractmethod
    def facts(self) -> Sequence[tuple[str, str]]:
        """Return the table under the claim, as (label, text) pairs."""

    @abstractmethod
    def mismatches(self) -> list[str]:
        """Return each way in which the stated numbers do not follow from the evidence."""

    def to_dict(self) -> dict[str, Any]:
        """Return what ``save`` writes."""
        return {**self.FORMAT.header, **to_plain(self)}

    def save(self, path: PathLike) -> None:
        """Write versioned JSON; an interrupted write leaves ``path`` as it was."""
        write_json(path, self.to_dict())

    def __str__(self) -> str:
        facts = self.facts()
        width = max(len(label) for label, _ in facts)
        table = [
            textwrap.fill(
                text,
                _LINE_WIDTH,
                initial_indent=f"  {label:<{width}}  ",
                subsequent_indent=" " * (width + 4),
            )
            for label, text in facts
        ]
        return "\n".join([self.sentence(), "", *table])

    __repr__ = __str__

    def _repr_html_(self) -> str:
        left = 'style="text-align:left"'
        rows = "".join(
            f"<tr><th {left}>{html.escape(label)}</th><td {left}>{html.escape(text)}</td></tr>"
            for label, text in self.facts()
        )
        return f"<p><strong>{html.escape(self.sentence())}</strong></p><table>{rows}</table>"
