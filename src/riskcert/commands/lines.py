"""Options and recipes as the arguments of a command line. Only this module writes flags."""

import shlex

from riskcert.errors import Option
from riskcert.fields import Field, Form, field_for, fields_of
from riskcert.fields.forms import field_name
from riskcert.fields.text import texts_for

# The fields whose released flags have another name.
_FLAG_OF_FIELD = {"two_sided": "interval"}


def command_line(recipe: Form) -> str:
    """Return the command that repeats ``recipe``, quoted for a POSIX shell.

    A recipe from a certificate names no files, so a word such as TABLE stands for each.
    """
    words = ["riskcert", *str(recipe.__struct_config__.tag).split()]
    fields = fields_of(type(recipe))
    for field in fields:
        if field.positional and (path := field.value_in(recipe)) is not None:
            words.append(_as_argument(path) or field.placeholder)
    for field in fields:
        value = field.value_in(recipe)
        if not field.positional and value not in (field.default, [], {}):
            words += _arguments(field.name, value, field)
    return shlex.join(words)


def arguments_for(option: Option, form: type[Form] | None = None) -> list[str]:
    """Return the arguments for an option that a message mentions, in the command of ``form``."""
    field = None if form is None else field_for(form, option.name)
    return _arguments(field.name if field else field_name(option.name), option.value, field)


def flag_for(name: str, negated: bool = False) -> str:
    """Return the flag of the field with this ``name``."""
    word = _FLAG_OF_FIELD.get(name, name).replace("_", "-")
    return f"--no-{word}" if negated else f"--{word}"


def _arguments(name: str, value: object, field: Field | None) -> list[str]:
    if value is None or isinstance(value, bool):
        return [flag_for(name, negated=value is False)]
    return [word for text in texts_for(value, field) for word in (flag_for(name), text)]


def _as_argument(path: str) -> str:
    """Return a path so that it cannot be taken for a flag. A lone dash is standard input."""
    return f"./{path}" if path.startswith("-") and path != "-" else path
