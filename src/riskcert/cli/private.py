"""`riskcert private`: choose a rule with differential privacy."""

from pathlib import Path
from typing import Any

import click

from riskcert import formats
from riskcert.cli.options import COUNT, beta_option, force_option, json_option, out_option
from riskcert.cli.output import reserve, show, write_results


@click.command("private")
@click.argument("table", type=click.Path(exists=True, allow_dash=True))
@click.option("--schema", required=True, metavar="FILE", help="TOML file that declares the table.")
@click.option("--epsilon", required=True, metavar="NUMBER", help="Privacy budget of this run.")
@click.option("--ledger", metavar="FILE", help="Charge this ledger first (see riskcert ledger).")
@click.option("--group", metavar="COLUMN", help="Protect all rows of each person in this column.")
@click.option(
    "--max-rows", type=COUNT, default=1, show_default=True, help="Rows to use of each group."
)
@click.option(
    "--holdout",
    type=float,
    default=0.25,
    show_default=True,
    help="Share held out to bound the risk; 0 for no bound.",
)
@click.option(
    "--min-size", type=COUNT, help="Public least number of rows or groups; it sizes the model."
)
@click.option(
    "--rules",
    type=click.Choice(
        [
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
    ),
    default="auto",
    show_default=True,
    help="The model; auto follows from the budget. From single on, each is one selection.",
)
@click.option("--bins", type=COUNT, help="Equal parts into which thresholds cut each range.")
@click.option("--depth", type=COUNT, help="Depth of the tree in deep-tree or sum.")
@click.option(
    "--per-class/--no-per-class",
    default=None,
    help="Bound the risk within each class too. The default if the schema weighs them.",
)
@click.option(
    "--adjacency",
    type=click.Choice(["add-remove", "replace-one"]),
    default="add-remove",
    show_default=True,
    help="Which tables count as neighbours.",
)
@beta_option
@out_option
@force_option
@json_option
def command(
    table: str,
    schema: str,
    group: str | None,
    rules: str,
    bins: int | None,
    depth: int | None,
    out: Path | None,
    force: bool,
    as_json: bool,
    **settings: Any,
) -> None:
    """Choose a rule with differential privacy, and certify it.

    TABLE is delimited text (- for standard input), or a Parquet file or
    folder. Nothing is detected in it and no bad row is reported, since either would reveal a row.
    The schema declares it all; `riskcert schema` drafts and checks one on public rows:

    \b
        target = "outcome"
        classes = ["well", "ill"]
        [bounds]
        age = [18, 90]
        [categories]
        smoker = ["no", "yes"]
        [file]
        delimiter = ","

    Example:

    \b
        riskcert private examples/patients.csv --schema examples/patients.toml --epsilon 1
    """
    from riskcert.private.choice import Settings
    from riskcert.private.schema import Schema

    declared = Schema.load(schema)
    reserve(out, [formats.CERTIFICATE.file, formats.RULE.file], force)
    chosen = declared.fit(table, Settings(**settings), group, rules, bins, depth)
    rule, certificate = chosen.choice, chosen.certificate
    data = {"rule": rule.to_dict(), "certificate": certificate.to_dict()}
    # The result is paid for: it is saved even if it cannot be shown, and the other way round.
    try:
        write_results(
            out, {formats.CERTIFICATE.file: certificate.save, formats.RULE.file: rule.save}
        )
    finally:
        show(as_json, data, f"{rule}\n\n{certificate}")
