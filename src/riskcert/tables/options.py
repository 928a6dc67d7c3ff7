"""What a user can say about a table where the file itself is ambiguous."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

import msgspec

from riskcert.errors import InputError

Decimal = Literal[".", ","]
Delimiter = Annotated[str, msgspec.Meta(pattern=r"^[\t !#-/:-@\[-`{-~]\Z")]
_Count = Annotated[int, msgspec.Meta(ge=0, le=10**6)]


class Options(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """The keywords of `read_table`. Those left unset are worked out from the file."""

    header: bool | None = None
    header_rows: Annotated[int, msgspec.Meta(ge=1, le=20)] | None = None
    delimiter: Delimiter | None = None
    decimal: Decimal | None = None
    encoding: str | None = None
    code_page: str | None = None
    sheet: str | None = None
    skip_rows: _Count | None = None
    skip_footer: _Count | None = None
    summary_rows: Literal["keep", "drop"] | None = None
    columns: list[str] = []
    exclude: list[str] = []
    text: list[str] = []
    missing: list[str] = []
    label_case: Literal["keep", "merge"] | None = None
    # Results of release 0.1.0 are replayed under its rules, which are number 1.
    rules: Literal[1, 2] = 2


def checked(options: Mapping[str, Any]) -> Options:
    """Return ``options``, which may come from a saved certificate, with their types checked."""
    given = {name: value for name, value in options.items() if value is not None}
    try:
        return msgspec.convert(given, Options)
    except msgspec.ValidationError as error:
        raise InputError(f"A reading option is not valid: {error}.") from error
