"""riskcert scenario"""

from functools import partial
from pathlib import Path
from typing import Any

import click

from riskcert import formats
from riskcert.cli.options import (
    COUNT,
    check_beta,
    force_option,
    independent_option,
    json_option,
    out_option,
    seed_option,
)
from riskcert.cli.output import note, reserve, show, write_results
from riskcert.cli.table_options import TABLE, group_option, load_table, table_options
from riskcert.formats.files import write_json

_RISK = click.FloatRange(0, 1, min_open=True, max_open=True)


def _targets(ctx: click.Context, param: click.Parameter, given: tuple[str, ...]) -> Any:
    """Return one risk, or a risk for each name."""
    pairs = (text.rpartition("=") for text in given)
    risks = {name.strip(): _RISK(risk, param, ctx) for name, _, risk in pairs}
    if len(risks) < len(given) or ("" in risks and len(risks) > 1):
        raise click.BadParameter("give one risk, or NAME=RISK once for each named constraint.")
    return risks.get("", risks or None)


@click.command("scenario")
@click.argument("program_file", metavar="PROGRAM", type=click.Path(path_type=Path))
@click.argument("scenarios", type=TABLE)
@click.option(
    "--beta",
    type=float,
    callback=check_beta,
    help="Probability that the certificate is wrong.  [default: the file's 'confidence', or 0.01]",
)
@click.option(
    "--target-risk",
    multiple=True,
    metavar="[NAME=]RISK",
    callback=_targets,
    help="Find the cheapest design that is certified at this risk. Repeat it with names, to "
    "give each constraint its own.",
)
@click.option("--discard", type=COUNT, default=0, help="Give up at most this many scenarios.")
@click.option("--tolerance", type=float, help="How far a scenario may miss and not count.")
@click.option("--expected-k", type=COUNT, help="A guess of k, made before seeing the scenarios.")
@click.option("--interval", "two_sided", is_flag=True, help="Also bound the risk from below.")
@click.option(
    "--max-risk",
    type=_RISK,
    help="Of a sweep over rho and tau, take the cheapest design with at most this risk.",
)
@click.option("--solver", metavar="NAME", help="A CVXPY solver, such as HIGHS or CLARABEL.")
@seed_option
@group_option
@independent_option
@out_option
@force_option
@json_option
@table_options
def command(
    program_file: Path,
    scenarios: str,
    reading: dict[str, Any],
    out: Path | None,
    force: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Solve a scenario program and certify its design.

    PROGRAM is a JSON, TOML or mat file: constraints as text, or an LP, QP or SDP in Scen-Opt's
    format. SCENARIOS is a table with one scenario in each row, or - for standard input.

    Example:

    \b
        riskcert scenario examples/cooling.toml examples/heat.csv --out result
    """
    reserve(out, [formats.CERTIFICATE.file, formats.DESIGN.file], force)
    from riskcert.scenario.programs import load_program, solve_program
    from riskcert.tables.table import listed

    program = load_program(program_file)
    if program.ignored:
        note(f"Ignored these keys of {program_file}: {listed(program.ignored)}.")
    if options["beta"] is None:
        # The file calls beta "confidence", which invites 0.99.
        check_beta(click.get_current_context(), click.Option(["--beta"]), program.beta)
    table = load_table(scenarios, reading, keep=[options["group"]])
    columns = table.drop([options["group"]]) if options["group"] else table
    read = program.find_columns(columns)
    if unread := [name for name in columns.columns if name not in read]:
        note(f"No cell of the program reads {listed(unread)}.")
    result = solve_program(program, table, **options)
    design, certificate = result.design_json(), result.certificate
    files = {formats.DESIGN.file: partial(write_json, content=design)}
    write_results(out, {formats.CERTIFICATE.file: certificate.save, **files})
    figures = {name: design[name] for name in design if name not in formats.DESIGN.header}
    figures |= {"saved": result.saved} if options["target_risk"] else {}
    show(as_json, {**figures, "certificate": certificate.to_dict()}, str(result))
