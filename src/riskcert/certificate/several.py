"""Several claims in one certificate: their sum, and their words, which are a summary if many."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Protocol, TypeVar

# A sentence spells out so many claims, and a table so many.
_MOST_IN_SENTENCE = 3
_MOST_IN_TABLE = 12
# Of more, the table shows this many, with the highest bounds.
_SHOWN_OF_MANY = 5


class Stated(Protocol):
    """A bound on an event, which may be made for each of several entries."""

    @property
    def risk(self) -> float: ...

    @property
    def entries(self) -> int: ...

    @property
    def bound_text(self) -> str: ...

    def word_claim(self) -> str: ...


Claim = TypeVar("Claim", bound=Stated)


def add_risks(claims: Iterable[tuple[float, int]]) -> float:
    """Return a bound on any of the events, from each claim's risk and its number of entries."""
    return min(math.fsum(risk * entries for risk, entries in claims) or 1.0, 1.0)


def word_entries(entries: int) -> str:
    """Return what follows a claim that is made for each of so many ``entries``."""
    return f", for each of the {entries:,} entries" if entries > 1 else ""


def summarise_claims(claims: Sequence[Stated], held: str = "hold together") -> str:
    """Return one clause for all the ``claims``."""
    if len(claims) <= _MOST_IN_SENTENCE:
        return "; and ".join(claim.word_claim() for claim in claims)
    count = sum(claim.entries for claim in claims)
    stated = [claim for claim in claims if claim.risk != 1] or claims
    empty = count - sum(claim.entries for claim in stated)
    weakest = max(stated, key=lambda claim: claim.risk)
    silent = f" ({empty:,} of them with no bound)" if empty else ""
    return f"{count:,} claims {held}{silent}. The highest bound: {weakest.word_claim()}"


def list_claims(
    label: str, claims: Sequence[Claim], word: Callable[[Claim], str]
) -> list[tuple[str, str]]:
    """Return lines of a table for the ``claims``: all, or those with the highest bounds."""
    if len(claims) <= _MOST_IN_TABLE:
        return [(label, word(claim)) for claim in claims]
    ranked = sorted(claims, key=lambda claim: -claim.risk)
    rest = ranked[_SHOWN_OF_MANY:]
    span = " to ".join(dict.fromkeys([rest[-1].bound_text, rest[0].bound_text]))
    more = f"{sum(claim.entries for claim in rest):,} more, with bounds of {span}"
    return [*((label, word(claim)) for claim in ranked[:_SHOWN_OF_MANY]), (label, more)]
