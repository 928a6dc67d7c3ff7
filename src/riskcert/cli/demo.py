"""riskcert demo"""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import click

from riskcert import formats
from riskcert.cli.options import beta_option, force_option, json_option, out_option, seed_option
from riskcert.cli.output import reserve, show, write_results
from riskcert.formats.files import write_json

TABLE_FILE, ASIDE_FILE, PROGRAM_FILE = "measurements.csv", "set-aside.csv", "program.json"


@click.command("demo")
@beta_option
@seed_option
@out_option
@force_option
@json_option
def command(beta: float, seed: int, out: Path | None, force: bool, as_json: bool) -> None:
    """Solve a design problem on real data at a target risk, and check it on rows set aside.

    With --out, the program and the tables are written too, to try the other commands on.

    Example:

    \b
        riskcert demo --out demo
    """
    saved = [formats.CERTIFICATE.file, formats.DESIGN.file, PROGRAM_FILE, TABLE_FILE, ASIDE_FILE]
    reserve(out, saved, force)
    from riskcert.tables import write_csv
    from riskcert.workflows.demonstration import PROGRAM, demonstrate

    made = demonstrate(beta, seed)
    result, check = made.result, made.check
    writers: list[Callable[[Path], object]] = [
        result.certificate.save,
        *(partial(write_json, content=content) for content in (result.design_json(), PROGRAM)),
        *(partial(write_csv, table.frame) for table in (made.used, made.set_aside)),
    ]
    write_results(out, dict(zip(saved, writers, strict=True)))
    figures = {
        "design": result.by_name,
        "saved": result.saved,
        "set_aside": {"n": check.n, "outside": check.count, "rate": check.rate},
    }
    show(as_json, {**figures, "certificate": result.certificate.to_dict()}, str(made))
