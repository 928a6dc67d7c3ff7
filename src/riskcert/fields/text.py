"""Between a field's value and what is typed for it, in a shell or in a form."""

import csv
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from riskcert.errors import InputError, Option
from riskcert.fields.forms import AnyForm, Field, build, fields_of

# A user may give these several times, and the others once.
REPEATABLE = ("texts", "columns", "by class", "by pair of classes", "by constraint")
SWITCHES = ("switch", "overwrite")


def build_from_text(form: type[AnyForm], typed: Mapping[str, Sequence[str]]) -> AnyForm:
    """Return the form for the texts that were ``typed`` in each field, by name.

    A field with no text keeps its default. An empty text is a value, so a page leaves out the
    boxes that are blank. A switch is typed as "true" or "false".
    """
    values: dict[str, Any] = {}
    for field in fields_of(form):
        if texts := typed.get(field.name):
            holder = values.setdefault(field.within, {}) if field.within else values
            holder[field.name] = _parse(field, texts)
        elif field.required:
            raise InputError(Option(field.name), " is needed.")
    return build(form, values)


def texts_for(value: object, field: Field | None = None) -> list[str]:
    """Return what a user would type to give ``field`` this ``value``."""
    match value:
        case bool():
            return ["true" if value else "false"]
        case dict():
            return [f"{name}={number}" for name, number in value.items()]
        case list() | tuple() if field is not None and field.kind == "columns":
            return [",".join(map(_quote_name, value))]
        case list() | tuple():
            return list(map(str, value))
    words = () if field is None else field.words
    return [next((word for word, meant in words if meant == value), str(value))]


def parse_names(texts: Sequence[str]) -> list[str]:
    """Return the names in texts such as ``a,b``. A name with a comma stands in quotes."""
    rows = csv.reader((" ".join(text.splitlines()) for text in texts), skipinitialspace=True)
    return [name for row in rows for name in row if name]


def _parse(field: Field, texts: Sequence[str]) -> Any:
    """Return the value that ``texts`` mean. What means none stays text, for the form to refuse."""
    if field.kind == "texts":
        return list(texts)
    if field.kind == "columns":
        return parse_names(texts)
    if field.kind in REPEATABLE:
        return _parse_named_numbers(texts)
    text = texts[-1]
    if field.kind in SWITCHES:
        return {"true": True, "false": False}.get(text, text)
    if field.kind in ("number", "count"):
        return _parse_number(text)
    return dict(field.words).get(text, text)


def _parse_number(text: str) -> int | float | str:
    """Return a number, and a whole one as an int, also if it is written as 1e6."""
    with suppress(ValueError):
        return int(text)
    with suppress(ValueError):
        return (
            int(number) if (number := float(text)).is_integer() and abs(number) < 1e18 else number
        )
    return text


def _parse_named_numbers(texts: Sequence[str]) -> Any:
    """Return a dict for some NAME=NUMBER, or else the one number or word."""
    if len(texts) == 1 and "=" not in texts[0]:
        return _parse_number(texts[0])
    pairs = (text.rpartition("=") for text in texts)
    named = {name.strip(): _parse_number(number) for name, _, number in pairs if name}
    return named if len(named) == len(texts) else list(texts)


def _quote_name(name: str) -> str:
    is_plain = "," not in name and '"' not in name and not name.startswith(" ")
    return name if is_plain else '"' + name.replace('"', '""') + '"'
