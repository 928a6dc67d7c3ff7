"""riskcert apply"""

from functools import partial
from pathlib import Path
from typing import Any

import click

from riskcert.cli.options import force_option, json_option
from riskcert.cli.output import emit, note, reserve, show, write_results
from riskcert.cli.table_options import TABLE, load_table, table_options


@click.command("apply")
@click.argument("saved", metavar="RESULT", type=click.Path(path_type=Path))
@click.argument("source", metavar="TABLE", type=TABLE)
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Write the CSV here, not to standard output.",
)
@force_option
@json_option
@table_options
def command(
    saved: Path, source: str, reading: dict[str, Any], out: Path | None, force: bool, as_json: bool
) -> None:
    """Apply a saved region, model or private rule to new rows.

    RESULT is the folder that region, learn or private wrote. The output is the table with a
    further column, 'inside' or 'prediction'; regression adds 'low' and 'high'.

    Example:

    \b
        riskcert apply model examples/new_welds.csv --out verdicts.csv
    """
    from riskcert.tables import write_csv
    from riskcert.tables.table import counted
    from riskcert.workflows import load_result
    from riskcert.workflows.answers import apply, beside, reading_for, remarks

    if out is not None:
        if out.suffix.lower() in (".xlsx", ".xls", ".parquet"):
            raise click.BadParameter("the answers are CSV; name a .csv file.", param_hint="--out")
        reserve(out.parent, [out.name], force)
    result = load_result(saved)
    table = load_table(source, reading_for(result, reading))
    answers = apply(result, table)
    for remark in remarks(result, table):
        note(remark)
    if out is not None:
        write_results(out.parent, {out.name: partial(write_csv, beside(table, answers))})
    if as_json:
        show(as_json, answers.to_dict(as_series=False), "")
    elif out is None:
        emit(write_csv(beside(table, answers)).encode())
    else:
        show(False, {}, f"Wrote {counted(len(answers), 'row')} to {out}.")
