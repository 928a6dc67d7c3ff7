"""Structs whose fields say what they are, and which refuse a wrong value when they are built."""

import math
import os
import reprlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Literal, TypeVar, get_args, get_origin

import msgspec
from msgspec import inspect as types

from riskcert.errors import InputError, Option

# A private table may never be previewed. A result is a folder that a run wrote, or a file in one.
InputKind = Literal["table", "private table", "program", "schema", "ledger", "result"]
OutputKind = Literal["out folder", "out file", "overwrite"]
# A span is a number of rows or a duration. The kinds "by ..." hold a number for each name, and
# their classes are the values of the column that the field `target` names. A "class" is a value
# of the column that the field `label` names.
SettingKind = Literal[
    "switch",
    "choice",
    "number",
    "count",
    "text",
    "texts",
    "span",
    "column",
    "columns",
    "class",
    "by class",
    "by pair of classes",
    "by constraint",
]
FieldKind = InputKind | OutputKind | SettingKind | Literal["recorded"]

# The keywords of Python's functions whose fields have another name.
_FIELD_OF_KEYWORD = {
    "groups": "group",
    "ids": "id",
    "random_state": "seed",
    "risk": "target_risk",
    "rng": "seed",
}
_PLACEHOLDER_OF_KIND = {
    **dict.fromkeys(("program", "schema", "ledger", "out file"), "FILE"),
    **dict.fromkeys(("table", "private table"), "TABLE"),
    "result": "RESULT",
    "out folder": "DIR",
    "number": "NUMBER",
    "count": "N",
    "span": "SPAN",
    "column": "COLUMN",
    "columns": "A,B",
    "class": "CLASS",
}
# Most recipes have these, so a list of fields ends with them.
_LISTED_LAST = ("beta", "seed", "group", "per", "independent", "out", "force", "reading")


@dataclass(frozen=True)
class About:
    """Describes a field, as in ``Annotated[int, About("Depth", "Of the tree.", "count")]``.

    Attributes:
        label: A few words to stand beside it in a form.
        help: A sentence or two. Another field's name in backticks is a mention of that option.
        kind: What it holds, and so how it is typed or picked.
        placeholder: What stands for its value, such as ``CLASS=RISK``, if not its kind's word.
        first: Whether a form shows it before the user asks for more.
        positional: Whether a command line gives it by its place, without a flag.
        otherwise: What happens if it is left out, unless its default says that.
        allowed: The values that it takes, as a noun, if its type cannot say that.
        words: Words that may be typed for a value, each with that value.
    """

    label: str
    help: str
    kind: FieldKind
    placeholder: str = ""
    first: bool = False
    positional: bool = False
    otherwise: str | None = None
    allowed: str | None = None
    words: tuple[tuple[str, str], ...] = ()


# For a field that a run fills in, or that only Python sets. No form or command offers it.
RECORDED = About("", "", "recorded")


@dataclass(frozen=True, kw_only=True)
class Field(About):
    """A field's description, with what its struct says of it.

    Attributes:
        name: Its name in the struct.
        annotation: Its type, which holds its limits.
        default: Its value if it is left out. None if it has no default.
        required: Whether a user must give it.
        within: The field of the outer struct that holds it, such as ``reading``, if any.
    """

    name: str
    annotation: Any
    default: Any
    required: bool
    within: str | None = None

    @property
    def is_input(self) -> bool:
        """Whether it names a file that the run reads."""
        return self.kind in get_args(InputKind)

    @property
    def is_local(self) -> bool:
        """Whether it is about this machine's files. No certificate records such a field."""
        return self.is_input or self.kind in get_args(OutputKind)

    @property
    def alternatives(self) -> list[types.Type]:
        """The types that a value may have, without None."""
        info = types.type_info(self.annotation)
        members = info.types if isinstance(info, types.UnionType) else (info,)
        return [each for each in members if not isinstance(each, types.NoneType)]

    @property
    def choices(self) -> list[Any]:
        """The fixed values among which a user may pick."""
        return _find_literals(self.annotation)

    def value_in(self, form: "Form") -> Any:
        """Return what this field holds in ``form``."""
        return getattr(getattr(form, self.within) if self.within else form, self.name)

    def check(self, value: object) -> Any:
        """Return ``value`` in this field's type, or raise an error that says what is allowed."""
        given = os.fspath(value) if isinstance(value, os.PathLike) else value
        try:
            checked = msgspec.convert(given, self.annotation)
        except msgspec.ValidationError:
            raise self._refusal(value) from None
        # A certificate's JSON could not record an infinity.
        numbers = checked.values() if isinstance(checked, dict) else [checked]
        if not all(math.isfinite(each) for each in numbers if isinstance(each, float)):
            raise self._refusal(value)
        return checked

    def _refusal(self, value: object) -> InputError:
        allowed = self.allowed or ", or ".join(map(self._describe, self.alternatives))
        return InputError(Option(self.name), f" must be {allowed}; got {reprlib.repr(value)}.")

    def _describe(self, kind: types.Type) -> str:
        match kind:
            case types.FloatType(gt=float() | int() as low, lt=float() | int() as high):
                return f"a number strictly between {low:g} and {high:g}"
            case types.FloatType() | types.IntType():
                noun = "a finite number" if isinstance(kind, types.FloatType) else "a whole number"
                limits = {"above": kind.gt, "from": kind.ge, "to below": kind.lt, "to": kind.le}
                stated = (f"{word} {at:,}" for word, at in limits.items() if at is not None)
                return " ".join([noun, *stated])
            case types.LiteralType():
                return " or ".join(map(repr, self.choices))
            case types.DictType() if self.kind != "recorded":
                each = f"once for each {self.kind.removeprefix('by ')}"
                return f"{self._describe(kind.value_type)} {each} ({self.placeholder})"
            case types.BoolType():
                return "true or false"
            case types.StrType():
                return "a text"
            case types.CollectionType():
                return "a list of texts"
        return "a mapping"


class Form(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A struct whose fields are annotated with an `About`, or are forms themselves.

    A subclass adds the rules between its fields to ``__post_init__``.
    """

    def __post_init__(self) -> None:
        for name, inner in _inner_forms(type(self)).items():
            if not isinstance(value := getattr(self, name), inner):
                msgspec.structs.force_setattr(self, name, build(inner, value))
        for field in _own_fields(type(self)):
            if (value := getattr(self, field.name)) is not field.default:
                msgspec.structs.force_setattr(self, field.name, field.check(value))


AnyForm = TypeVar("AnyForm", bound=Form)


def build(form: type[AnyForm], values: object) -> AnyForm:
    """Return the form with these ``values``, which may come from a file or a user's keywords."""
    if not isinstance(values, Mapping):
        raise InputError(f"Options must be given by name; got {reprlib.repr(values)}.")
    if unknown := [name for name in values if name not in form.__struct_fields__]:
        raise InputError(f"There is no option {reprlib.repr(unknown[0])}.")
    for field in _own_fields(form):
        if field.required and not field.is_input and field.name not in values:
            raise InputError(Option(field.name), " is needed.")
    return form(**values)


@cache
def fields_of(form: type[Form]) -> tuple[Field, ...]:
    """Return the fields that a user may set, with those of an inner form such as ``reading``."""
    fields = [field for field in _own_fields(form) if field.kind != "recorded"]
    for name, inner in _inner_forms(form).items():
        fields += [replace(field, within=name) for field in fields_of(inner)]

    def rank(field: Field) -> int:
        name = field.within or field.name
        return _LISTED_LAST.index(name) if name in _LISTED_LAST else -1

    return tuple(sorted(fields, key=rank))


def field_name(keyword: str) -> str:
    """Return the name of the field that stands for a keyword of Python's functions."""
    return _FIELD_OF_KEYWORD.get(keyword, keyword)


def field_for(form: type[Form], keyword: str) -> Field | None:
    """Return the field that an error's `Option` means, if ``form`` offers one."""
    by_name = {field.name: field for field in fields_of(form)}
    return by_name.get(keyword) or by_name.get(field_name(keyword))


@cache
def _inner_forms(form: type[Form]) -> dict[str, type[Form]]:
    annotations = {field.name: field.type for field in msgspec.structs.fields(form)}
    return {name: kind for name, kind in annotations.items() if isinstance(kind, type(Form))}


@cache
def _own_fields(form: type[Form]) -> list[Field]:
    found = []
    for field in msgspec.structs.fields(form):
        if field.name in _inner_forms(form):
            continue
        described = getattr(field.type, "__metadata__", [None])[-1]
        if not isinstance(described, About):
            raise TypeError(f"Annotate {form.__name__}.{field.name} with About, or RECORDED.")
        default = None if field.default is msgspec.NODEFAULT else field.default
        # A recorded recipe names no files, so an input that a run needs defaults to "".
        required = field.required or (default == "" and described.kind in get_args(InputKind))
        described = replace(
            described,
            placeholder=described.placeholder or _PLACEHOLDER_OF_KIND.get(described.kind, ""),
        )
        facts = {"name": field.name, "annotation": field.type, "default": default}
        found.append(Field(**vars(described), **facts, required=required))
    return found


def _find_literals(annotation: Any) -> list[Any]:
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [value for inner in get_args(annotation) for value in _find_literals(inner)]
