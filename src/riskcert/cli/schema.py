"""`riskcert schema`: draft or check the schema of `riskcert private`, on rows that are public."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from riskcert.cli.options import force_option, json_option, out_file_option
from riskcert.cli.output import note, reserve, show, write_results
from riskcert.cli.table_options import TABLE, load_table, table_options

_PUBLIC_ONLY = (
    "This spends no epsilon and shows cells, so TABLE must be public or made up: never the "
    "private rows."
)


@click.group("schema")
def command() -> None:
    """Draft or check the schema of a private run, on public or made-up rows.

    Both spend no epsilon and show cells, so their table must not be the private rows.

    Example:

    \b
        riskcert schema check examples/patients.csv --schema examples/patients.toml
    """


@command.command(epilog=_PUBLIC_ONLY)
@click.argument("source", metavar="TABLE", type=TABLE)
@click.option("--target", required=True, metavar="COLUMN", help="The column to predict.")
@click.option("--tolerance", type=float, help="For a numeric target: the error that is allowed.")
@out_file_option("Write the TOML here, not to standard output.")
@force_option
@json_option
@table_options
def draft(
    source: str,
    target: str,
    tolerance: float | None,
    reading: dict[str, Any],
    out: Path | None,
    force: bool,
    as_json: bool,
) -> None:
    """Write a schema with the columns, ranges, categories and labels of a public table."""
    from riskcert.workflows.schemas import draft_schema

    if out is not None:
        reserve(out.parent, [out.name], force)
    note(_PUBLIC_ONLY)
    drafted = draft_schema(load_table(source, reading, [target]), source, target, tolerance)
    for misfit in drafted.misfits:
        note(f"A private run would not read this: {misfit}")
    if out is not None:
        write_results(out.parent, {out.name: drafted.save})
    show(as_json, drafted.to_dict(), str(drafted) if out is None else f"Wrote {out}.")


@command.command(epilog=_PUBLIC_ONLY)
@click.argument("source", metavar="TABLE", type=click.Path(exists=True, allow_dash=True))
@click.option("--schema", required=True, metavar="FILE", help="TOML file that declares the table.")
@json_option
def check(source: str, schema: str, as_json: bool) -> None:
    """Report the cells of a public table that do not fit a schema. Exit 1 if there are any."""
    from riskcert.private.schema import Schema
    from riskcert.workflows.schemas import check_schema

    note(_PUBLIC_ONLY)
    found = check_schema(Schema.load(schema), source)
    show(as_json, {"fits": found.fits, **asdict(found)}, str(found))
    if not found.fits:
        raise SystemExit(1)
