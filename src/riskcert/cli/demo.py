"""riskcert demo"""

from functools import partial
from pathlib import Path

import click

from riskcert import formats
from riskcert.cli.options import beta_option, force_option, json_option, out_option, seed_option
from riskcert.cli.output import reserve
from riskcert.cli.recipes import deliver

TABLE_FILE = "measurements.csv"


@click.command("demo")
@beta_option
@seed_option
@out_option
@force_option
@json_option
def command(beta: float, seed: int, out: Path | None, force: bool, as_json: bool) -> None:
    """Certify a region around real measurements, and check it on rows that were set aside.

    With --out, the table is written too, so that the other commands can be tried on it.

    Example:

    \b
        riskcert demo --out demo
    """
    from riskcert.tables import write_csv
    from riskcert.workflows.recipes.demo import DemoRecipe, measurements

    reserve(out, [formats.CERTIFICATE.file, formats.REGION.file, TABLE_FILE], force)
    table = measurements()
    outcome = DemoRecipe(beta=beta, seed=seed).run(table)
    deliver(outcome, formats.REGION, out, as_json, **{TABLE_FILE: partial(write_csv, table.frame)})
