"""The commands that the page offers, in the words of someone who has a table."""

from functools import cache
from typing import Literal, NamedTuple

from riskcert.commands import recipe_type
from riskcert.fields import Field, fields_of

Collected = Literal["one", "several", "time"]


class Offer(NamedTuple):
    """What the page calls a command, what it is for, and the words on its button."""

    title: str
    purpose: str
    action: str = "Certify"


# These take independent samples: single rows, or groups of them.
FOR_SAMPLES = {
    "region": Offer(
        "Limits around measurements", "Find a range that the next unit will most likely fall in."
    ),
    "learn": Offer(
        "A model from a table", "Predict one column from the others, and bound how often it errs."
    ),
    "certify": Offer(
        "Another tool's predictions, or pass-or-fail results",
        "The table holds the answers already. Bound how often they are wrong.",
    ),
    "scenario": Offer(
        "The cheapest design", "Each row is a case that the design should withstand."
    ),
}
FOR_TIME = {
    "track": Offer(
        "Limits for a series",
        "Give each row limits from the rows before it. They fail at most so often, in any series.",
        "Track",
    )
}
FOR_RESULTS = {
    "apply": Offer("Apply a result to new rows", "Get its answer for each row.", "Apply"),
    "monitor": Offer("Monitor a result", "See whether new cases refute its certificate.", "Check"),
    "verify": Offer(
        "Verify a result", "Check its certificate, and replay it on its table.", "Verify"
    ),
}
OFFERS = FOR_SAMPLES | FOR_TIME | FOR_RESULTS

find_recipe = cache(recipe_type)


def find_offers(collected: Collected) -> dict[str, Offer]:
    """Return the jobs that are valid for rows that were collected in this way."""
    return FOR_TIME if collected == "time" else FOR_SAMPLES


def find_fields(command: str) -> dict[str, Field]:
    """Return the fields of a command's recipe, by name."""
    return {field.name: field for field in fields_of(find_recipe(command))}
