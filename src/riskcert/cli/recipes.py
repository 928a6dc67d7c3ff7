"""The command of a recipe: a table in, the recipe's fields as options, and a folder out."""

import inspect
import math
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from msgspec import inspect as types

from riskcert import formats
from riskcert.cli.options import (
    beta_option,
    force_option,
    independent_option,
    json_option,
    out_option,
    seed_option,
)
from riskcert.cli.output import reserve, show, write_results
from riskcert.cli.table_options import TABLE, group_option, load_table, table_options
from riskcert.workflows.registry import recipe_type

if TYPE_CHECKING:
    from riskcert.workflows.recipes.base import Outcome

_SHARED_OPTIONS = {
    "beta": beta_option,
    "seed": seed_option,
    "group": group_option,
    "independent": independent_option,
}


def command_for(name: str) -> click.Command:
    """Return the command that runs the recipe ``name``. Its docstring is the help."""
    recipe = recipe_type(name)
    fields = {field.name: field for field in types.type_info(recipe).fields}  # type: ignore[attr-defined]

    def run(
        source: str,
        reading: dict[str, Any],
        out: Path | None,
        force: bool,
        as_json: bool,
        **settings: Any,
    ) -> None:
        reserve(out, [formats.CERTIFICATE.file, recipe.RESULT.file], force)
        named = [settings[each.name] for each in command.params if each.metavar == "COLUMN"]
        table = load_table(source, reading, keep=named)
        deliver(recipe(reading=table.options, **settings).run(table), recipe.RESULT, out, as_json)

    decorators = [
        click.argument("source", metavar="TABLE", type=TABLE),
        *filter(None, map(_option_of, fields.values())),
        *(option for field, option in _SHARED_OPTIONS.items() if field in fields),
        *(out_option, force_option, json_option, table_options),
    ]
    for decorate in reversed(decorators):
        run = decorate(run)
    command = click.command(name, help=inspect.getdoc(recipe))(run)
    return command


def _option_of(field: types.Field) -> Any:
    """Return the option for a field that `option` describes, or None for any other."""
    described = field.type.types[0] if isinstance(field.type, types.UnionType) else field.type
    if not isinstance(described, types.Metadata):
        return None
    settings: dict[str, Any] = {"required": True}
    if not field.required:
        settings = {"default": field.default, "show_default": bool(field.default)}
    match described.type:
        case types.BoolType():
            settings["is_flag"] = True
        case types.LiteralType(values):
            settings["type"] = click.Choice(values)
        case types.FloatType(gt=low, lt=high):
            settings["type"] = click.FloatRange(low, high, min_open=True, max_open=True)
        case types.UnionType(kinds):
            settings = {"multiple": True, "callback": partial(_named_numbers, kinds)}
        case types.IntType(ge=low, le=high):
            settings["type"] = click.IntRange(low, high)
    text = (described.extra_json_schema or {})["description"]
    flag = f"--{field.name.replace('_', '-')}"
    return click.option(flag, help=text, **settings, **described.extra or {})


def _named_numbers(
    kinds: tuple[types.Type, ...],
    ctx: click.Context,
    param: click.Parameter,
    given: tuple[Any, ...],
) -> Any:
    """Return each NAME=NUMBER in a dict, or the one number or word that ``kinds`` allows."""
    for kind in kinds if len(given) == 1 and "=" not in given[0] else ():
        if isinstance(kind, types.FloatType):
            return click.FloatRange(0, 1, True, True).convert(given[0], param, ctx)
        if isinstance(kind, types.LiteralType) and given[0] in kind.values:
            return given[0]
    pairs = [each.rpartition("=")[::2] for each in given]
    found = {name.strip(): click.FLOAT.convert(n, param, ctx) for name, n in pairs if name}
    if len(found) < len(given) or not all(map(math.isfinite, found.values())):
        raise click.BadParameter(f"takes {param.metavar}, once for a class; got {' '.join(given)}.")
    return found or None


def deliver(
    outcome: "Outcome",
    saved_as: formats.Format,
    out: Path | None,
    as_json: bool,
    **more_files: Callable[[Path], Any],
) -> None:
    """Save a result beside its certificate, and print both."""
    result, certificate = outcome.result, outcome.certificate
    files = {formats.CERTIFICATE.file: certificate.save, saved_as.file: result.save}
    write_results(out, files | more_files)
    data = {saved_as.noun: result.to_dict(), **outcome.figures}
    text = "\n\n".join(map(str, outcome.paragraphs))
    show(as_json, {**data, "certificate": certificate.to_dict()}, text)
