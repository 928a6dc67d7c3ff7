"""Options that mean the same in every command."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from riskcert.cli.output import note


class _WholeNumber(click.ParamType):  # type: ignore[type-arg]
    """A count, also when written as 1e6."""

    name = "count"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        number = click.FLOAT.convert(value, param, ctx)
        if not number.is_integer() or number < 0:
            self.fail(f"must be a whole number from 0; got {value}.", param, ctx)
        return int(number)


def check_beta(ctx: click.Context, param: click.Parameter, beta: float | None) -> float | None:
    """Refuse a beta outside (0, 1), and point out one that looks like a confidence."""
    if beta is not None and not 0 < beta < 1:
        raise click.BadParameter(f"must be strictly between 0 and 1, such as 0.01; got {beta:g}.")
    if beta is not None and beta > 0.5:
        note(
            f"Note: beta is the probability that the certificate is wrong. If {beta:g} is your "
            f"confidence, use --beta {1 - beta:.6g}."
        )
    return beta


COUNT = _WholeNumber()

beta_option = click.option(
    "--beta",
    type=float,
    default=0.01,
    show_default=True,
    callback=check_beta,
    help="Probability that the certificate is wrong: 1 minus the confidence.",
)
seed_option = click.option(
    "--seed", type=click.IntRange(0, 2**32 - 1), default=0, help="Seed of random steps."
)
independent_option = click.option(
    "--independent",
    is_flag=True,
    help="Vouch for rows that look dependent. The certificate records it.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON alone.")
out_option = click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Write certificate.json and the result into this folder.",
)
force_option = click.option("--force", is_flag=True, help="Overwrite earlier results.")


def out_file_option(text: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Return --out for a command that writes one file."""
    file = click.Path(dir_okay=False, path_type=Path)
    return click.option("--out", type=file, metavar="FILE", help=text)
