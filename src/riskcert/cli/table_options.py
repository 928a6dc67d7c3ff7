"""The options that settle how a table is read, for every command that reads one."""

import csv
import functools
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

import click

from riskcert.cli.output import note

if TYPE_CHECKING:
    from riskcert.tables import Table

TABLE = click.Path(allow_dash=True)

_DELIMITERS = {"comma": ",", "semicolon": ";", "tab": "\t", "\\t": "\t", "space": " "}


def _names(ctx: click.Context, param: click.Parameter, given: tuple[str, ...]) -> list[str] | None:
    rows = csv.reader((" ".join(value.splitlines()) for value in given), skipinitialspace=True)
    return [name for row in rows for name in row if name] or None


def _names_option(flag: str, text: str) -> Any:
    return click.option(flag, multiple=True, metavar="A,B", callback=_names, help=text)


def _count_option(flag: str, text: str) -> Any:
    return click.option(flag, type=click.IntRange(0), metavar="N", help=text)


_OPTIONS = {
    "columns": _names_option("--columns", "Use only these columns: names, or positions from 1."),
    "exclude": _names_option("--exclude", "Leave these columns out."),
    "text": _names_option("--text", "Keep these columns as text."),
    "missing": click.option(
        "--missing",
        multiple=True,
        metavar="MARK",
        callback=lambda ctx, param, marks: list(marks) or None,
        help="A cell that means 'missing', such as -999.",
    ),
    "label_case": click.option(
        "--label-case",
        type=click.Choice(["merge", "keep"]),
        help="Whether labels such as Pass and pass are one label, or two.",
    ),
    "header": click.option(
        "--header/--no-header", default=None, help="Whether the first row holds the names."
    ),
    "skip_rows": _count_option("--skip-rows", "Rows above the table."),
    "header_rows": _count_option("--header-rows", "Rows in the header, the names being first."),
    "summary_rows": click.option(
        "--summary-rows",
        type=click.Choice(["drop", "keep"]),
        help="What to do with rows that look like totals, means or counts.",
    ),
    "skip_footer": _count_option("--skip-footer", "Rows below the table, such as totals."),
    "delimiter": click.option(
        "--delimiter",
        metavar="CHAR",
        callback=lambda ctx, param, given: _DELIMITERS.get(given, given),
        help="What separates cells: a character, 'tab' or 'space'.",
    ),
    "decimal": click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark."),
    "encoding": click.option("--encoding", metavar="NAME", help="Text encoding, such as cp1251."),
    "sheet": click.option("--sheet", metavar="NAME", help="The sheet, or the MATLAB variable."),
}

group_option = click.option(
    "--group",
    metavar="COLUMN",
    help="Rows that share a value here (a patient, a batch) count as one sample.",
)


def table_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the reading options, and pass those that were given as one dict, ``reading``."""

    @functools.wraps(command)
    def with_reading(**arguments: Any) -> Any:
        given = {name: arguments.pop(name) for name in _OPTIONS}
        reading = {name: value for name, value in given.items() if value is not None}
        return command(reading=reading, **arguments)

    for option in reversed(_OPTIONS.values()):
        with_reading = option(with_reading)
    return with_reading


def load_table(
    source: str, reading: Mapping[str, Any], keep: Iterable[str | None] = (), raw: bool = False
) -> "Table":
    """Read a table and say what was read. The columns in ``keep`` need not be in --columns."""
    from riskcert.tables import read_raw, read_table

    if reading.get("columns"):
        reading = {**reading, "columns": [*reading["columns"], *filter(None, keep)]}
    table = (read_raw if raw else read_table)(source, **reading)
    note(table.summary())
    return table
