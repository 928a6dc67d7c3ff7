"""riskcert monitor"""

from pathlib import Path
from typing import Any

import click

from riskcert import formats
from riskcert.cli.options import json_option
from riskcert.cli.output import note, reserve, show
from riskcert.cli.table_options import TABLE, table_options
from riskcert.errors import FileError, InputError


@click.command("monitor")
@click.argument("saved", metavar="RESULT", type=click.Path(path_type=Path))
@click.argument("source", metavar="[TABLE]", type=TABLE, required=False)
@click.option(
    "--state",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="What the earlier cases showed.  [default: monitor.json beside the result]",
)
@click.option(
    "--alpha",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    help="Probability of ever raising a false alarm; the first run fixes it.  [default: 0.01]",
)
@json_option
@table_options
def command(
    saved: Path,
    source: str | None,
    reading: dict[str, Any],
    state: Path | None,
    alpha: float | None,
    as_json: bool,
) -> None:
    """Take new cases, and say whether they refute a saved certificate.

    Run it as often as you like, each time with rows that it has not seen; a model's rows need the
    true target too. Without TABLE it shows the state. The exit status is 1 after an alarm.

    Example:

    \b
        riskcert monitor envelope this_week.csv
    """
    from riskcert.audit.monitoring import Monitor
    from riskcert.audit.tallies import new_rows, tallies_in_table
    from riskcert.workflows.results import open_result

    result, certificate = open_result(saved)
    if certificate is None:
        raise FileError(f"No certificate lies beside {saved}, so there is nothing to watch.")
    state = state or (saved if saved.is_dir() else saved.parent) / formats.MONITOR.file
    if source is not None:
        reserve(state.parent, [state.name], force=True)
    is_new = not state.exists()
    monitor = Monitor(certificate, alpha or 0.01) if is_new else Monitor.load(state, certificate)
    if alpha not in (None, monitor.alpha):
        raise InputError(f"{state} has used alpha = {monitor.alpha:g}, which cannot change now.")
    if source is not None:
        table = new_rows(result, certificate, source, reading)
        note(table.summary())
        monitor._record(tallies_in_table(result, certificate, table), table.frame).save(state)
    show(as_json, monitor.to_dict(), str(monitor))
    if monitor.alarm:
        click.get_current_context().exit(1)
