"""The options of commands that have no recipe, and --json, which every command has."""

from typing import Any

import click

from riskcert.cli.output import WANTS_JSON, note
from riskcert.cli.spelling import as_flag
from riskcert.errors import join_parts
from riskcert.fields.shared import BETA, DEFAULT_BETA, doubt_beta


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
    if remark := doubt_beta(beta):
        note(join_parts(remark, as_flag))
    return beta


def _remember_json(ctx: click.Context, param: click.Parameter, as_json: bool) -> bool:
    ctx.meta[WANTS_JSON] = as_json
    return as_json


COUNT = _WholeNumber()

beta_option = click.option(
    "--beta", default=DEFAULT_BETA, show_default=True, callback=check_beta, help=BETA.help
)
json_option = click.option(
    "--json", "as_json", is_flag=True, callback=_remember_json, help="Print JSON alone."
)
