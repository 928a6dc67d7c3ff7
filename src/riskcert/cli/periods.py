"""riskcert periods"""

from functools import partial
from pathlib import Path
from typing import Any

import click

from riskcert.cli.options import force_option, json_option, out_file_option
from riskcert.cli.output import reserve, show, write_results
from riskcert.cli.table_options import TABLE, load_table, table_options

time_option = click.option(
    "--time",
    metavar="COLUMN",
    help="The times; numbers count as seconds.  [default: the only column of dates, if any]",
)


@click.command("periods")
@click.argument("source", metavar="TABLE", type=TABLE)
@click.option(
    "--length",
    metavar="SPAN",
    help="Rows, or a duration such as 6h, 1d or 2w.  [default: the shortest that will do]",
)
@click.option("--gap", metavar="SPAN", default="0", help="How much to leave out after each period.")
@time_option
@click.option("--changes", is_flag=True, help="Use each number's change from the row before.")
@click.option("--wide", is_flag=True, help="Write each period as one row, for use as a scenario.")
@out_file_option("Write the periods to this CSV file.")
@force_option
@json_option
@table_options
def command(
    source: str, reading: dict[str, Any], out: Path | None, force: bool, as_json: bool, **cut: Any
) -> None:
    """Cut a record into periods that can serve as independent samples.

    At least 200 periods must remain, and they must depend little on one another. The file that is
    written has a column 'period' to name with --group, or with --wide one row for each period.

    Example:

    \b
        riskcert periods load.csv --length 1d --out days.csv
    """
    if out is not None:
        if out.suffix.lower() != ".csv":
            raise click.BadParameter("the periods are CSV; name a .csv file.", param_hint="--out")
        reserve(out.parent, [out.name], force)
    from riskcert.tables import write_csv
    from riskcert.workflows.periods import cut_table

    found, frame = cut_table(load_table(source, reading, keep=[cut["time"]]), **cut)
    text = f"{found}\nAdd --out FILE to write them."
    if out is not None:
        write_results(out.parent, {out.name: partial(write_csv, frame)})
        use = (
            "Each is one period." if cut["wide"] else f"Certify it with --group {frame.columns[0]}."
        )
        text = f"{found}\nWrote {len(frame):,} rows to {out}. {use}"
    figures = {"length": found.length, "correlation": found.correlation, "rows": len(frame)}
    show(as_json, {"periods": len(found), **figures}, text)
