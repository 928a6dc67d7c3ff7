"""The recipe of ``riskcert private``.

Its table goes to the schema's own reader alone. `read_table` guesses from the rows and reports on
them, which would reveal one. So this recipe has no reading options, and says nothing of its table.
"""

from typing import Annotated, Literal

from msgspec import Meta

from riskcert import formats
from riskcert.bounds.selection import Adjacency
from riskcert.fields import About
from riskcert.fields.shared import DEFAULT_BETA, Beta, Force, OutFolder, doubt_beta
from riskcert.workflows.outcome import Outcome
from riskcert.workflows.running import FrontEnd, Recipe

SchemaFile = Annotated[
    str, About("Schema", "TOML file that declares the table.", "schema", first=True)
]
PrivateTable = Annotated[
    str,
    About("Table", "It is read as declared.", "private table", first=True, positional=True),
]
_Rules = Literal[
    "auto",
    "deep-tree",
    "naive-bayes",
    "sum",
    "single",
    "trees",
    "two-terms",
    "intervals",
    "thresholds",
]
_FromOne = Annotated[int, Meta(ge=1)]


class PrivateRecipe(Recipe, frozen=True, kw_only=True, tag="private"):
    """Choose a rule with differential privacy, and certify it.

    TABLE is delimited text (- for standard input), or a Parquet file or
    folder. Nothing is detected in it and no bad row is reported, since either would reveal a row.
    The schema declares it all; `riskcert schema` drafts and checks one on public rows:

        target = "outcome"
        classes = ["well", "ill"]
        [bounds]
        age = [18, 90]
        [categories]
        smoker = ["no", "yes"]
        [file]
        delimiter = ","
    """

    EXAMPLES = (
        "riskcert private examples/patients.csv --schema examples/patients.toml --epsilon 1",
    )
    FILES = (formats.CERTIFICATE.file, formats.RULE.file)
    IS_PAID = True

    table: PrivateTable
    schema: SchemaFile
    # As text, since a ledger charges exactly the decimal that was written.
    epsilon: Annotated[
        str, About("Epsilon", "Privacy budget of this run.", "text", "NUMBER", first=True)
    ]
    ledger: Annotated[
        str | None,
        About("Ledger", "Charge this ledger first (see riskcert ledger).", "ledger", first=True),
    ] = None
    group: Annotated[
        str | None,
        About("Person", "Protect all rows of each person in this column.", "column", first=True),
    ] = None
    max_rows: Annotated[_FromOne, About("Rows a person", "Rows to use of each group.", "count")] = 1
    holdout: Annotated[
        float,
        Meta(ge=0, lt=1),
        About("Hold-out", "Share held out to bound the risk; 0 for no bound.", "number"),
    ] = 0.25
    min_size: Annotated[
        _FromOne | None,
        About("Least size", "Public least number of rows or groups; it sizes the model.", "count"),
    ] = None
    rules: Annotated[
        _Rules,
        About(
            "Model",
            "The model; auto follows from the budget. From single on, each is one selection.",
            "choice",
        ),
    ] = "auto"
    bins: Annotated[
        Annotated[int, Meta(ge=2)] | None,
        About("Bins", "Equal parts into which thresholds cut each range.", "count"),
    ] = None
    depth: Annotated[
        _FromOne | None, About("Depth", "Depth of the tree in deep-tree or sum.", "count")
    ] = None
    per_class: Annotated[
        bool | None,
        About(
            "A bound for each class",
            "Bound the risk within each class too. The default if the schema weighs them.",
            "switch",
        ),
    ] = None
    adjacency: Annotated[
        Adjacency, About("Neighbours", "Which tables count as neighbours.", "choice")
    ] = "add-remove"
    trust_schema: Annotated[
        bool,
        About(
            "The schema is public",
            "Vouch that nothing in a drafted schema comes from a private row.",
            "switch",
        ),
    ] = False
    beta: Beta = DEFAULT_BETA
    out: OutFolder = None
    force: Force = False

    def perform(self, front: FrontEnd) -> Outcome:
        from riskcert.private.choice import Settings
        from riskcert.private.schema import Schema

        front.say(*doubt_beta(self.beta))
        settings = Settings(
            epsilon=self.epsilon,
            holdout=self.holdout,
            beta=self.beta,
            min_size=self.min_size,
            adjacency=self.adjacency,
            max_rows=self.max_rows,
            ledger=self.ledger,
            per_class=self.per_class,
        )
        schema = Schema.load(self.schema)
        model = self.rules, self.bins, self.depth
        chosen = schema.fit(
            self.table, settings, self.group, *model, trust_schema=self.trust_schema
        )
        rule, certificate = chosen.choice, chosen.certificate
        return Outcome(
            sentence=certificate.sentence(),
            paragraphs=[rule, certificate],
            figures={"rule": rule.to_dict()},
            certificate=certificate,
            writers=[certificate.save, rule.save],
        )
