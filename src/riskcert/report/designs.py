"""A scenario design for a reviewer: its values by name, its program, and what binds."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import msgspec

from riskcert.certificate import Certificate
from riskcert.certificate.display import binding_text
from riskcert.certificate.recipe import recorded_recipe
from riskcert.errors import FileError, InputError, SolverError
from riskcert.workflows.outcome import Listing
from riskcert.workflows.saved import DesignFile, SavedDesign, list_design, list_prices

_SHOWN = 200
_CHARACTERS_SHOWN = 300


def design_listings(certificate: Certificate, result: Any) -> list[Listing]:
    """Return those of the four tables that the certificate and ``result`` can fill."""
    try:
        binding = msgspec.convert(certificate.details.get("binding", {}), dict[str, list[int]])
        prices = msgspec.convert(certificate.details.get("prices", {}), dict[str, float])
        note = msgspec.convert(certificate.details.get("prices_note", ""), str)
    except msgspec.ValidationError as error:
        raise FileError(f"The certificate's details are damaged: {error}.") from error
    if not prices and hasattr(type(result), "prices"):
        with suppress(InputError, SolverError):  # A report needs no prices.
            prices, note = result.prices.binding, result.prices.note
    binds = [[name, binding_text(rows)] for name, rows in binding.items() if rows]
    role = "hold the design in place" if not certificate.meets_target else "spend the allowance"
    listings = [
        *_list_values(result),
        Listing("The program", "", [], _program(certificate, result)),
        Listing("The constraints that bind", f"These {role}. Rows are numbered from 0.", [], binds),
        list_prices(prices, note),
    ]
    return [_shorten(listing) for listing in listings if listing.cells]


def _shorten(listing: Listing) -> Listing:
    caption, cells = listing.caption, listing.cells
    if len(cells) > _SHOWN:
        caption += f" These are the first {_SHOWN} of {len(cells):,}."
    return replace(listing, caption=caption, cells=[list(map(_cut, row)) for row in cells[:_SHOWN]])


def _cut(text: str) -> str:
    return text if len(text) <= _CHARACTERS_SHOWN else f"{text[:_CHARACTERS_SHOWN]}…"


def _list_values(result: Any) -> list[Listing]:
    """Return the table of a saved design, or of what `riskcert.scenario.solve` returned."""
    if isinstance(result, DesignFile):
        return SavedDesign(result).tables()
    if not hasattr(result, "objective"):
        return []
    values = {variable.name(): value for variable, value in result.design.items()}
    return [list_design(values, result.objective)]


def _program(certificate: Certificate, result: Any) -> list[list[str]]:
    """Return the program's entries as its file or its Python objects state them."""
    program = (recorded_recipe(certificate) or {}).get("program")
    if not isinstance(program, dict):
        return [["", line] for line in getattr(result, "program", ())]
    if "packed" in program:  # A model file's numbers are recorded too, but not as text.
        program = {
            "model": program.get("model"),
            "uncertain": certificate.settings.get("uncertain_rows"),
        }
    last_constraints = sorted(program, key=lambda name: name == "constraints")
    return [[key, line] for name in last_constraints for key, line in _lines(name, program[name])]


def _lines(key: str, value: Any) -> list[tuple[str, str]]:
    if isinstance(value, dict):
        prefix = "" if key == "constraints" else f"{key} "
        return [line for name in value for line in _lines(f"{prefix}{name}", value[name])]
    rows = value if isinstance(value, list) and key not in ("variables", "integer") else [value]
    texts = (", ".join(map(str, row)) if isinstance(row, list) else str(row) for row in rows)
    return [("" if number else key, text) for number, text in enumerate(texts)]
