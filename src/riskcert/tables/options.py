"""What a user can say about a table where the file itself is ambiguous."""

# msgspec copies an empty list for each instance.
# ruff: noqa: RUF012

from collections.abc import Mapping
from typing import Annotated, Any, Literal

import msgspec

from riskcert.errors import InputError
from riskcert.fields import RECORDED, About, Form, build

Decimal = Literal[".", ","]
# A tab, a space, or any ASCII sign but the double quote.
Delimiter = Annotated[str, msgspec.Meta(pattern=r"^[\t !#-/:-@\[-`{-~]\Z")]
_Rows = Annotated[int, msgspec.Meta(ge=0, le=10**6)]
_HeaderRows = Annotated[int, msgspec.Meta(ge=1, le=20)]

_DELIMITER = About(
    "Between cells",
    "What separates cells: a character, 'tab' or 'space'.",
    "text",
    "CHAR",
    allowed="one sign other than a double quote, a tab or a space",
    words=(("tab", "\t"), ("\\t", "\t"), ("space", " "), ("comma", ","), ("semicolon", ";")),
)


class Options(Form, frozen=True, omit_defaults=True):
    """The keywords of `read_table`. Those left unset are worked out from the file."""

    columns: Annotated[
        list[str],
        About("Columns to use", "Use only these columns: names, or positions from 1.", "columns"),
    ] = []
    exclude: Annotated[
        list[str], About("Columns to leave out", "Leave these columns out.", "columns", first=True)
    ] = []
    text: Annotated[
        list[str], About("Columns of text", "Keep these columns as text.", "columns")
    ] = []
    missing: Annotated[
        list[str],
        About("Marks for missing", "A cell that means 'missing', such as -999.", "texts", "MARK"),
    ] = []
    label_case: Annotated[
        Literal["merge", "keep"] | None,
        About(
            "Letter case", "Whether labels such as Pass and pass are one label, or two.", "choice"
        ),
    ] = None
    header: Annotated[
        bool | None, About("Header", "Whether the first row holds the names.", "switch")
    ] = None
    skip_rows: Annotated[_Rows | None, About("Title rows", "Rows above the table.", "count")] = None
    header_rows: Annotated[
        _HeaderRows | None,
        About("Header rows", "Rows in the header, the names being first.", "count"),
    ] = None
    summary_rows: Annotated[
        Literal["drop", "keep"] | None,
        About("Totals", "What to do with rows that look like totals, means or counts.", "choice"),
    ] = None
    skip_footer: Annotated[
        _Rows | None, About("Footer rows", "Rows below the table, such as totals.", "count")
    ] = None
    delimiter: Annotated[Delimiter | None, _DELIMITER] = None
    decimal: Annotated[Decimal | None, About("Decimal mark", "The decimal mark.", "choice")] = None
    encoding: Annotated[
        str | None, About("Encoding", "Text encoding, such as cp1251.", "text", "NAME")
    ] = None
    sheet: Annotated[
        str | None, About("Sheet", "The sheet, or the MATLAB variable.", "text", "NAME")
    ] = None
    code_page: Annotated[str | None, RECORDED] = None
    # 1 is for results of release 0.1.0, which counted summary rows, kept labels as they were typed,
    # and matched marks for missing cells letter by letter.
    rules: Annotated[Literal[1, 2], RECORDED] = 2

    def given(self) -> dict[str, Any]:
        """Return the options that are set, as keywords of `read_table`."""
        keywords: dict[str, Any] = msgspec.to_builtins(self)
        return keywords


def checked(options: Mapping[str, Any]) -> Options:
    """Return ``options``, which may come from a saved certificate, with their types checked."""
    try:
        return build(Options, {name: value for name, value in options.items() if value is not None})
    except InputError as error:
        raise InputError("A reading option is not valid: ", *error.parts) from error
