"""Events and assumptions: words for a person, with an id that outlives any rewording."""

from typing import Literal, Self

from riskcert.formats.migrations import OWN_WORDS

# What a claim is about: a new sample, any of a new group's rows, or one of those drawn at random.
Case = Literal["sample", "group", "row"]
NEW_CASE: dict[Case, str] = {
    "sample": "a new sample",
    "group": "some row of a new group",
    "row": "a random row of a new group",
}


class Wording(str):
    """A clause whose ``id`` keeps one meaning in every release. A new meaning needs a new id."""

    id: str

    def __new__(cls, id: str, text: str) -> Self:
        wording = super().__new__(cls, text)
        wording.id = id
        return wording

    def __reduce__(self) -> tuple[type[Self], tuple[str, str]]:
        return type(self), (self.id, str(self))

    def filled(self, **values: object) -> Self:
        """Return this clause with ``values`` in its braces."""
        return type(self)(self.id, self.format(**values))


def id_of(clause: str) -> str:
    """Return the id of a `Wording`, or the one that all plain text shares."""
    return clause.id if isinstance(clause, Wording) else OWN_WORDS


INDEPENDENCE = Wording(
    "independence",
    "The {unit}s are independent draws from one distribution, and new ones come from it too. "
    "The steps of a time series are not independent.",
)
MISCLASSIFIED = Wording("misclassified", "{case} is misclassified")
BEYOND_TOLERANCE = Wording(
    "beyond-tolerance", "the prediction for {case} is off by more than {tolerance!r}"
)
