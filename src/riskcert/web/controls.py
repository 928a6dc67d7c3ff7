"""Between a recipe's fields and the controls of a form. A field's kind decides its control."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import partial
from typing import Literal

import msgspec
from werkzeug.datastructures import MultiDict

from riskcert.errors import InputError, find_mentions, join_parts
from riskcert.fields import Field, Form
from riskcert.fields.text import REPEATABLE, parse_names, texts_for
from riskcert.web.previews import MOST_LISTED, Preview
from riskcert.web.problems import as_label

Typed = dict[str, list[str]]
Widget = Literal["file", "tick", "select", "ticks", "class", "named", "lines", "text"]

# How many names stand before the number in an entry of each kind.
_NAMES_OF_KIND = {"by class": 1, "by constraint": 1, "by pair of classes": 2}
_BETWEEN_NAMES = ":"


@dataclass(frozen=True)
class Control:
    """A field as a form shows it.

    Attributes:
        field: What it is for.
        widget: How it is filled in.
        hint: The help, and what happens if it is left blank.
        texts: What it holds now.
        options: What may be picked: each a value, and the words for it.
    """

    field: Field
    widget: Widget
    hint: str
    texts: list[str]
    options: list[tuple[str, str]]

    @property
    def is_changed(self) -> bool:
        """Whether it holds something other than its default."""
        return bool(self.texts) and self.texts != texts_for(self.field.default, self.field)

    @property
    def entries(self) -> list[tuple[list[str], str]]:
        """The names and the number of each entry of a "named" control. A blank one if none."""
        count, found = _NAMES_OF_KIND[self.field.kind], []
        for text in self.texts or [""]:
            names, _, number = text.rpartition("=")
            found.append(((names.split(_BETWEEN_NAMES, count - 1) + [""] * count)[:count], number))
        return found


def make_control(field: Field, form: type[Form], typed: Typed, table: Preview | None) -> Control:
    """Return the control of ``field``. Columns are picked from ``table``, if it could be read."""
    texts, options = typed.get(field.name, []), []
    columns = table.columns if table and len(table.columns) <= MOST_LISTED else []
    widget: Widget = "lines" if field.kind in REPEATABLE and field.kind != "columns" else "text"
    if field.is_input:
        widget = "file"
    elif field.kind == "switch" and field.default is False:
        widget = "tick"
    elif field.kind == "switch":
        widget, options = "select", [("true", "Yes"), ("false", "No")]
    elif field.kind == "choice":
        widget, options = "select", [(str(each), str(each)) for each in field.choices]
    elif field.kind == "column" and columns:
        widget, options = "select", [(name, name) for name in dict.fromkeys(columns + texts)]
    elif field.kind == "columns" and columns:
        widget, texts = "ticks", parse_names(texts)
        options = [(texts_for([name], field)[0], name) for name in dict.fromkeys(columns + texts)]
    elif field.kind == "class" and table:
        widget = "class"
    elif field.kind in _NAMES_OF_KIND:
        widget = "named"
    hint = join_parts(find_mentions(field.help), partial(as_label, form))
    has_default = field.default not in (None, "") and widget == "text"
    if field.otherwise or has_default:
        hint += f" If left blank: {field.otherwise or field.default}."
    if field.choices and widget != "select":
        hint += f" You may also type {' or '.join(map(str, field.choices))}."
    if widget == "select" and not texts and field.default is not None:
        texts = texts_for(field.default, field)
    if widget == "lines":
        spelling = f", as {field.placeholder}" if "=" in field.placeholder else ""
        hint += f" One on each line{spelling}."
    return Control(field, widget, hint, texts, options)


def read_controls(fields: Collection[Field], posted: "MultiDict[str, str]") -> Typed:
    """Return the texts that a form holds for ``fields``, with the answer to its question."""
    typed = {}
    for name, field in ((field.name, field) for field in fields if not field.is_local):
        texts = posted.getlist(name)
        if field.kind in _NAMES_OF_KIND:
            columns = (posted.getlist(f"{name}.{at}") for at in range(_NAMES_OF_KIND[field.kind]))
            entries = zip(texts, *columns, strict=False)
            texts = [_join_entry(names, number.strip()) for number, *names in entries]
        elif field.kind == "texts":
            texts = [line.strip() for text in texts for line in text.splitlines()]
        elif field.kind in ("number", "count", "span"):
            texts = [text.strip() for text in texts]
        typed[name] = list(filter(None, texts))
    return add_answer(typed, fields, posted)


def add_answer(typed: Typed, fields: Collection[Field], posted: "MultiDict[str, str]") -> Typed:
    """Return ``typed`` with the chosen answer, if that is for one of the ``fields``."""
    name, texts = read_answer(posted)
    for field in fields:
        if field.name == name and not field.is_local:
            # An answer that names a column or a mark adds to those that are there.
            kept = typed.get(name, []) if field.kind in ("columns", "texts") else []
            return typed | {name: list(dict.fromkeys(kept + texts))}
    return typed


def read_answer(posted: "MultiDict[str, str]") -> tuple[str, list[str]]:
    """Return the field or the command that the chosen answer names, and its texts. "" if none."""
    try:
        return msgspec.json.decode(posted.get("answer", '["", []]'), type=tuple[str, list[str]])
    except msgspec.DecodeError as error:
        raise InputError("That is none of the answers.") from error


def _join_entry(names: list[str], number: str) -> str:
    return f"{_BETWEEN_NAMES.join(names)}={number}" if any(names) else number
