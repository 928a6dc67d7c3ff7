"""The fields, and the kinds of number, that mean the same in every command."""

from typing import Annotated, Literal

from msgspec import Meta

from riskcert.errors import Option, Part
from riskcert.fields.forms import About

Probability = Annotated[float, Meta(gt=0, lt=1)]
Positive = Annotated[float, Meta(gt=0)]
Count = Annotated[int, Meta(ge=0)]

DEFAULT_BETA = 0.01
BETA = About(
    "Chance that the certificate is wrong",
    "Probability that the certificate is wrong: 1 minus the confidence.",
    "number",
)
SEED = About("Seed", "Seed of random steps.", "count")
FORCE = About("Overwrite", "Overwrite earlier results.", "overwrite")
TABLE = About("Table", "One sample in each row.", "table", first=True, positional=True)
RESULT = About("Result", "What an earlier run saved.", "result", first=True, positional=True)

Beta = Annotated[Probability, BETA]
# scikit-learn takes no larger seed.
Seed = Annotated[int, Meta(ge=0, le=2**32 - 1), SEED]
Group = Annotated[
    str | None,
    About(
        "Column that names each row's unit",
        "Rows that share a value here (a patient, a batch) count as one sample.",
        "column",
        first=True,
    ),
]
Per = Annotated[
    Literal["group", "row"],
    About(
        "What the claim is about",
        "With `group`: that some row of a new group fails, or that a random row of it does.",
        "choice",
        first=True,
    ),
]
Independent = Annotated[
    bool,
    About(
        "I vouch that the rows are independent",
        "Vouch for rows that look dependent. The certificate records it.",
        "switch",
    ),
]
Time = Annotated[
    str | None,
    About(
        "Column of times",
        "The times; numbers count as seconds.",
        "column",
        first=True,
        otherwise="the only column of dates, if any",
    ),
]
TableFile = Annotated[str, TABLE]
ResultFile = Annotated[str, RESULT]
OutFolder = Annotated[
    str | None,
    About("Folder", "Write certificate.json and the result into this folder.", "out folder"),
]
Force = Annotated[bool, FORCE]


def doubt_beta(beta: float | None) -> tuple[Part, ...]:
    """Return a remark if ``beta`` looks like a confidence, and else nothing."""
    if beta is None or beta <= 0.5:
        return ()
    return (
        f"Note: beta is the probability that the certificate is wrong. If {beta:g} is your "
        "confidence, use ",
        Option("beta", float(f"{1 - beta:.6g}")),
        ".",
    )
