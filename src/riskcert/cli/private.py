"""`riskcert private`: choose a rule with differential privacy."""

from pathlib import Path
from typing import Any

import click

from riskcert import formats
from riskcert.cli.options import COUNT, beta_option, force_option, json_option, out_option
from riskcert.cli.output import refuse_overwrite, show, write_results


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
    "--min-size", type=COUNT, help="Public least number of rows or groups, for the excess risk."
)
@click.option(
    "--rules",
    type=click.Choice(["auto", "thresholds", "intervals", "two-terms", "trees"]),
    default="auto",
    show_default=True,
    help="The class of rules; auto is the richest that is quick to count.",
)
@click.option("--bins", type=COUNT, help="Equal parts into which thresholds cut each range.")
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
    out: Path | None,
    force: bool,
    as_json: bool,
    **settings: Any,
) -> None:
    """Choose a rule with differential privacy, and certify it.

    TABLE is delimited text with one row on each line (- for standard input), or a Parquet file or
    folder. Nothing is detected in it and no bad row is reported, since either would reveal a row.
    The schema declares it all:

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
    refuse_overwrite(out, [formats.CERTIFICATE.file, formats.RULE.file], force)
    chosen = declared.fit(table, Settings(**settings), group, rules, bins)
    rule, certificate = chosen.choice, chosen.certificate
    # The result is paid for, so it is shown even if it then cannot be written.
    data = {"rule": rule.to_dict(), "certificate": certificate.to_dict()}
    show(as_json, data, f"{rule}\n\n{certificate}")
    write_results(out, {formats.CERTIFICATE.file: certificate.save, formats.RULE.file: rule.save})
