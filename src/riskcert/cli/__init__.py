"""The command line: arguments and tables in, text out."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import click

from riskcert.commands import COMMANDS
from riskcert.errors import Question, RiskcertError, join_parts
from riskcert.workflows import process


@contextmanager
def _exit_on_ctrl_c() -> Iterator[None]:
    """Give Ctrl-C its own status. Click would exit with 1, which here means an alarm."""
    try:
        yield
    except KeyboardInterrupt:
        from riskcert.cli.output import INTERRUPTED, note

        note("\nAborted!")
        raise click.exceptions.Exit(INTERRUPTED) from None


class _Commands(click.Group):
    """Imports a command only when it is asked for. One without a recipe has a module here."""

    def __call__(self, *args: Any, **options: Any) -> Any:
        # A program that passes arguments of its own goes on afterwards, with its own code.
        if args or "args" in options:
            return super().__call__(*args, **options)
        process.take_over()
        try:
            return super().__call__(**options)
        # Python would exit with 1, which here means an alarm or a mismatch.
        except Exception as error:
            from riskcert.cli.output import own_fault

            (failure := own_fault(error, is_private=sys.argv[1:2] == ["private"])).show()
            raise SystemExit(failure.exit_code) from None

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for name in COMMANDS if " " not in name]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        if COMMANDS[cmd_name].recipe is not None:
            from riskcert.cli.recipes import command_for

            return command_for(cmd_name)
        command: click.Command = import_module(f"riskcert.cli.{cmd_name}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, COMMANDS[name].summary) for name in self.list_commands(ctx)])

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

    @_exit_on_ctrl_c()
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        return super().parse_args(ctx, args)

    @_exit_on_ctrl_c()
    def invoke(self, ctx: click.Context) -> Any:
        from riskcert.cli.output import WANTS_JSON, CommandError, show

        try:
            from riskcert.cli.progress import shown_progress

            with shown_progress():
                return super().invoke(ctx)
        except RiskcertError as error:
            from riskcert.cli.spelling import as_flag, describe_question

            if isinstance(error, Question) and ctx.meta.get(WANTS_JSON):
                show(True, {"question": describe_question(error)}, "")
            raise CommandError(join_parts(error.parts, as_flag)) from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="riskcert")
def main() -> None:
    """Risk certificates for data-driven designs, controllers and models.

    Example: riskcert bound 10 1000
    """
