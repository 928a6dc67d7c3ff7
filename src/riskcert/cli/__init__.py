"""The command line: arguments and tables in, text out."""

from importlib import import_module
from importlib.util import find_spec
from typing import Any

import click

from riskcert.cli.spelling import as_flag
from riskcert.errors import RiskcertError, join_parts
from riskcert.workflows.registry import RECIPES

# Each is `command` in the module of its name; a recipe that has no such module gets one made.
# The summaries stand here so that --help imports none.
_COMMANDS = {
    **RECIPES,
    "bound": "Turn a count into a risk bound.",
    "plan": "Find the samples, the k or the beta that a target risk needs.",
    "apply": "Apply a saved model or region to new rows.",
    "periods": "Cut a record into periods that can serve as samples.",
    "backtest": "Measure on a record how a bound fares in the next stretch.",
    "monitor": "Take new cases, and say whether they refute a certificate.",
    "private": "Choose a rule with differential privacy, and certify it.",
    "schema": "Draft or check the schema of a private run, on public rows.",
    "ledger": "Create a privacy budget, or show what is spent.",
    "verify": "Check a certificate, and replay it on its data.",
    "report": "Write a certificate as one HTML page for a reviewer.",
    "tightness": "Draw the construction that shows the bound to be tight.",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        if find_spec(f"riskcert.cli.{cmd_name}") is None:
            from riskcert.cli.recipes import command_for

            return command_for(cmd_name)
        command: click.Command = import_module(f"riskcert.cli.{cmd_name}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(_COMMANDS.items()))

    def main(self, *args: Any, **options: Any) -> Any:
        try:
            return super().main(*args, **options)
        except OSError as error:
            from traceback import extract_tb

            from riskcert.cli.output import unwritable

            # Click prints --help and --version itself.
            if extract_tb(error.__traceback__)[-1].name != click.echo.__name__:
                raise
            (failure := unwritable(error)).show()
            raise SystemExit(failure.exit_code) from None

    def invoke(self, ctx: click.Context) -> Any:
        from riskcert.cli.output import Failure
        from riskcert.cli.progress import shown_progress

        try:
            with shown_progress():
                return super().invoke(ctx)
        except RiskcertError as error:
            raise Failure(join_parts(error.parts, as_flag)) from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="riskcert")
def main() -> None:
    """Risk certificates for data-driven designs, controllers and models.

    Example: riskcert bound 10 1000
    """
