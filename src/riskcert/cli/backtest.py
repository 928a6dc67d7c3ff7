"""riskcert backtest"""

from functools import partial
from pathlib import Path
from typing import Any

import click

from riskcert import formats
from riskcert.cli.options import force_option, json_option
from riskcert.cli.output import reserve, show, write_results
from riskcert.cli.periods import time_option
from riskcert.cli.table_options import TABLE, group_option, load_table, table_options
from riskcert.errors import FileError

_PATH = click.Path(path_type=Path)


@click.command("backtest")
@click.argument("source", metavar="TABLE", type=TABLE)
@click.option("--shape", type=click.Choice(["box", "ball", "ellipsoid"]), help="Test a region.")
@click.option("--target", metavar="COLUMN", help="Test a model that predicts this column.")
@click.option("--program", type=_PATH, metavar="FILE", help="Test this scenario program's design.")
@click.option("--like", type=_PATH, metavar="RESULT", help="Test the settings of a saved result.")
@click.option(
    "--train",
    metavar="SPAN",
    help="The past of each fit: a number of rows, or a duration such as 30d.  [default: half]",
)
@click.option("--test", metavar="SPAN", help="One stretch.  [default: a tenth of the rest]")
@click.option("--gap", metavar="SPAN", default="0", help="How much to leave out before a stretch.")
@click.option("--expanding", is_flag=True, help="Fit on all of the past.")
@time_option
@group_option
@click.option("--plot", type=_PATH, metavar="FILE", help="Draw it, as .png, .svg or .pdf.")
@force_option
@json_option
@table_options
def command(
    source: str,
    reading: dict[str, Any],
    group: str | None,
    plot: Path | None,
    force: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Fit on a record's past, count failures in the next stretch, and move on.

    By default it tests a box. Dependent rows are not refused here: this measures what they do to a
    bound, and issues no certificate.

    Example:

    \b
        riskcert backtest load.csv --train 90d --test 1w --plot backtest.png
    """
    asked = {name: options.pop(name) for name in ("shape", "target", "program", "like")}
    if sum(value is not None for value in asked.values()) > 1:
        raise click.UsageError("Give one of --shape, --target, --program and --like.")
    if plot is not None:
        if plot.suffix.lower() not in (".png", ".svg", ".pdf"):
            raise click.BadParameter("name a .png, .svg or .pdf file.", param_hint="--plot")
        reserve(plot.parent, [plot.name], force)
    from riskcert.audit.backtesting import backtest_table
    from riskcert.workflows.registry import read_recipe

    settings = _settings(**asked)
    group, reading = group or settings.get("group"), {**settings.get("reading", {}), **reading}
    table = load_table(source, reading, keep=[group, options["time"], settings.get("target")])
    recipe = read_recipe(settings | {"reading": table.options, "group": group, "independent": True})
    found = backtest_table(recipe, table, **options)
    if plot is not None:
        from riskcert.plots import save_figure

        write_results(plot.parent, {plot.name: partial(save_figure, found.plot())})
    show(as_json, found.to_dict(), str(found))


def _settings(
    shape: str | None, target: str | None, program: Path | None, like: Path | None
) -> dict[str, Any]:
    """Return the recipe to test, as a certificate would record it."""
    if like is not None:
        from riskcert.certificate import load_certificate
        from riskcert.certificate.recipe import recorded_recipe

        file = like / formats.CERTIFICATE.file if like.is_dir() else like
        recorded = recorded_recipe(load_certificate(file))
        if recorded is None or recorded["name"] not in ("region", "learn", "scenario"):
            raise FileError(f"{like} was not made by region, learn or scenario.")
        return {name: value for name, value in recorded.items() if name != "header"}
    if program is not None:
        from riskcert.scenario.programs import load_program

        loaded = load_program(program)
        return {"name": "scenario", "program": loaded.source, "beta": loaded.beta or 0.01}
    if target is not None:
        return {"name": "learn", "target": target}
    return {"name": "region", "shape": shape or "box"}
