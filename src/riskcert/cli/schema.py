"""`riskcert schema`: draft or check the schema of `riskcert private`, on rows that are public."""

import click

from riskcert.cli.recipes import command_for
from riskcert.workflows.recipes.schema import PUBLIC_ONLY


@click.group("schema")
def command() -> None:
    """Draft or check the schema of a private run, on public or made-up rows.

    Both spend no epsilon and show cells, so their table must not be the private rows.

    Example:

    \b
        riskcert schema check examples/patients.csv --schema examples/patients.toml
    """


command.add_command(command_for("schema draft", epilog=PUBLIC_ONLY))
command.add_command(command_for("schema check", epilog=PUBLIC_ONLY))
