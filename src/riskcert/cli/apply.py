"""riskcert apply"""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import click

from riskcert.cli.options import force_option, json_option, out_file_option
from riskcert.cli.output import emit, note, reserve, show, write_results
from riskcert.cli.table_options import TABLE, table_options


@click.command("apply")
@click.argument("saved", metavar="RESULT", type=click.Path(path_type=Path))
@click.argument("source", metavar="TABLE", type=TABLE)
@out_file_option("Write the CSV here, not to standard output.")
@force_option
@json_option
@table_options
def command(
    saved: Path, source: str, reading: dict[str, Any], out: Path | None, force: bool, as_json: bool
) -> None:
    """Apply a saved region, model or private rule to new rows.

    RESULT is the folder that region, learn, certify or private wrote. Cells are read as they were
    then. The output is the table, untouched, with further columns: 'inside' and 'distance', or
    'prediction'. Regression adds 'low' and 'high', and a threshold adds 'score'.

    Example:

    \b
        riskcert apply model examples/new_welds.csv --out verdicts.csv
    """
    if out is not None:
        if out.suffix.lower() in (".xlsx", ".xls", ".parquet"):
            raise click.BadParameter("the answers are CSV; name a .csv file.", param_hint="--out")
        reserve(out.parent, [out.name], force)
    click.get_current_context().with_resource(_without_collector())
    from riskcert.tables import write_csv
    from riskcert.tables.table import counted
    from riskcert.workflows.answers import apply

    applied = apply(saved, source, reading)
    if out is not None:
        write_results(out.parent, {out.name: partial(write_csv, applied.table)})
    for remark in applied.remarks:
        note(remark)
    if as_json:
        show(as_json, applied.answers.to_dict(as_series=False), "")
    elif out is None:
        emit(write_csv(applied.table).encode())
    else:
        show(as_json, {}, f"Wrote {counted(len(applied.answers), 'row')} to {out}.")


@contextmanager
def _without_collector() -> Iterator[None]:
    """Spare the garbage collector's passes over imports, which take a quarter of a short run."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
