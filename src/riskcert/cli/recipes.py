"""The command of a recipe. Its fields are the options, and its docstring is the help."""

import sys
from functools import partial
from typing import Any

import click

from riskcert.cli.options import json_option
from riskcert.cli.output import emit, for_terminal, note, show
from riskcert.cli.spelling import RECIPE, as_flag
from riskcert.commands import recipe_type
from riskcert.commands.lines import flag_for
from riskcert.errors import find_mentions, join_parts
from riskcert.fields import Field, fields_of
from riskcert.fields.text import REPEATABLE, SWITCHES, build_from_text, texts_for


def command_for(name: str, epilog: str | None = None) -> click.Command:
    """Return the command that runs the recipe ``name``. Click passes it texts, unchecked."""
    recipe = recipe_type(name)
    from riskcert.workflows.outcome import Outcome
    from riskcert.workflows.running import FrontEnd, carry_out

    def print_outcome(as_json: bool, outcome: Outcome) -> None:
        if as_json:
            show(as_json, outcome.to_dict(), "")
        elif outcome.rows is not None and not outcome.paragraphs:
            from riskcert.tables import write_csv

            text = write_csv(outcome.rows)
            emit((for_terminal(text) if sys.stdout and sys.stdout.isatty() else text).encode())
        else:
            show(as_json, {}, str(outcome))

    def run(as_json: bool, **given: Any) -> None:
        click.get_current_context().meta[RECIPE] = recipe
        typed = {name: texts_for(value) for name, value in given.items() if value is not None}
        front = FrontEnd(as_flag, note, partial(print_outcome, as_json))
        if status := carry_out(build_from_text(recipe, typed), front).status:
            raise SystemExit(int(status))

    fields = fields_of(recipe)
    own = [_parameter(field) for field in fields if field.within is None]
    text = _help(join_parts(recipe.describe(), as_flag), list(recipe.EXAMPLES))
    command = click.Command(name.split()[-1], callback=run, params=own, help=text, epilog=epilog)
    json_option(command)
    command.params += [_parameter(field) for field in fields if field.within is not None]
    return command


def _parameter(field: Field) -> click.Parameter:
    path = click.Path(allow_dash=True)  # For a shell's completion.
    if field.positional:
        shown = field.placeholder if field.required else f"[{field.placeholder}]"
        return click.Argument([field.name], metavar=shown, type=path, required=field.required)
    text = join_parts(find_mentions(field.help), as_flag)
    if default := field.otherwise or field.default:
        text += f"  [default: {default}]"
    flag = flag_for(field.name)
    if field.kind in SWITCHES:
        if field.default is None:
            flag += f"/{flag_for(field.name, negated=True)}"
        return click.Option([flag, field.name], is_flag=True, default=field.default, help=text)
    return click.Option(
        [flag, field.name],
        type=click.Choice(field.choices)
        if field.kind == "choice"
        else path
        if field.is_local
        else str,
        metavar=field.placeholder or None,
        multiple=field.kind in REPEATABLE,
        required=field.required,
        help=text,
    )


def _help(text: str, examples: list[str]) -> str:
    paragraphs = text.split("\n\n")
    if examples:
        paragraphs.append("Example:" if len(examples) == 1 else "Examples:")
        paragraphs.append("\n".join(f"    {line}" for line in examples))
    # Click refills a paragraph unless \b precedes it.
    return "\n\n".join(f"\b\n{each}" if each.startswith(" ") else each for each in paragraphs)
