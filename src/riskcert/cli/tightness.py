"""``riskcert tightness``."""

from functools import partial
from pathlib import Path
from typing import Any

import click

from riskcert import formats
from riskcert.cli.options import COUNT, check_beta, json_option
from riskcert.cli.output import show
from riskcert.fields.shared import FORCE, SEED
from riskcert.formats.files import write_json
from riskcert.workflows.folders import reserved, write_files

_NUMBERS_FILE = formats.TIGHTNESS.file


@click.command("tightness")
@click.option("--n", type=COUNT, default=10, show_default=True, help="Samples in a dataset.")
@click.option(
    "--beta",
    type=float,
    default=0.05,
    show_default=True,
    callback=check_beta,
    help="Probability that the bound is wrong.",
)
@click.option(
    "--eta", default=1e-5, show_default=True, help="How far the thresholds lie above the bound."
)
@click.option("--expected-k", type=COUNT, help="Build on the weighted bound with this guess of k.")
@click.option(
    "--datasets",
    type=COUNT,
    help="Datasets to simulate at each eta.  [default: 1e6, fewer for a large n]",
)
@click.option("--jobs", "n_jobs", default=-1, help="Workers that simulate.  [default: all cores]")
@click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=0, help=SEED.help)
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help=f"Write the four figures and {_NUMBERS_FILE} into this folder.",
)
@click.option(
    "--format",
    "suffix",
    type=click.Choice(["png", "svg", "pdf"], case_sensitive=False),
    default="png",
    show_default=True,
    help="File type of the figures.",
)
@click.option("--force", is_flag=True, help=FORCE.help)
@json_option
def command(
    seed: int, out: Path | None, suffix: str, force: bool, as_json: bool, **settings: Any
) -> None:
    """Show that the compression bound cannot be improved.

    Computes and simulates Construction 5 of "Preferent Compression Bounds Are Tight", on which the
    bound fails almost as often as beta allows. --datasets 1e9 repeats the paper's experiment.

    Example:

    \b
        riskcert tightness --out figures
    """
    from riskcert.tightness.experiments import FIGURES, experiment

    if out is None:
        found = experiment(rng=seed, **settings)
        show(as_json, found.to_dict(), f"{found}\n\nAdd --out DIR to draw the figures.")
        return

    from riskcert.plots import save_figure

    files = [*(f"{name}.{suffix}" for name in FIGURES), _NUMBERS_FILE]
    with reserved(out, files, force):
        found = experiment(rng=seed, **settings)
        figures = found.figures().items()
        plots = {f"{name}.{suffix}": partial(save_figure, figure) for name, figure in figures}
        write_files(out, {**plots, _NUMBERS_FILE: partial(write_json, content=found.to_dict())})
    show(as_json, found.to_dict(), f"{found}\n\nWrote {', '.join(files)} in {out}.")
