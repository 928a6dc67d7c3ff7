"""A scenario design for a reviewer: its values by name, its program, and what binds."""

from typing import Any

import msgspec
import numpy as np

from riskcert.certificate import Certificate
from riskcert.certificate.display import rows_text
from riskcert.certificate.recipe import recorded_recipe
from riskcert.errors import FileError
from riskcert.report.rows import Listing
from riskcert.workflows.results import SavedDesign

_SHOWN = 200
_CHARACTERS_SHOWN = 300


def design_listings(certificate: Certificate, result: Any) -> list[Listing]:
    """Return those of the three tables that the certificate and ``result`` can fill."""
    try:
        binding = msgspec.convert(certificate.details.get("binding", {}), dict[str, list[int]])
    except msgspec.ValidationError as error:
        raise FileError(f"The certificate's details are damaged: {error}.") from error
    binds = [[name, rows_text(rows)] for name, rows in binding.items() if rows]
    role = "hold the design in place" if certificate.budget is None else "spend the allowance"
    listings = [
        _listing(
            "The design",
            "Every digit is shown, since rounding may change the risk.",
            _values(result),
        ),
        _listing("The program", "", _program(certificate, result)),
        _listing(
            "The constraints that bind",
            f"These {role}. Rows are numbered from 0.",
            binds,
        ),
    ]
    return [listing for listing in listings if listing.cells]


def _listing(title: str, caption: str, cells: list[list[str]]) -> Listing:
    if len(cells) > _SHOWN:
        caption += f" These are the first {_SHOWN} of {len(cells):,}."
    return Listing(title, caption, [], [list(map(_cut, row)) for row in cells[:_SHOWN]])


def _cut(text: str) -> str:
    return text if len(text) <= _CHARACTERS_SHOWN else f"{text[:_CHARACTERS_SHOWN]}…"


def _values(result: Any) -> list[list[str]]:
    if isinstance(result, SavedDesign):
        x, objective = result.content["x"], result.content["objective"]
        values = dict(zip(result.content.get("variables", ()), x, strict=False)) or {"x": x}
    elif hasattr(result, "objective"):
        values, objective = (
            {each.name(): value for each, value in result.design.items()},
            result.objective,
        )
    else:
        return []
    cells = [
        [f"{name}{list(place) or ''}", repr(np.asarray(value)[place].item())]
        for name, value in values.items()
        for place in np.ndindex(np.shape(value))
    ]
    return [["objective", f"{objective:.7g}"], *cells]


def _program(certificate: Certificate, result: Any) -> list[list[str]]:
    """Return the program's entries as its file or its Python objects state them."""
    program = (recorded_recipe(certificate) or {}).get("program")
    if not isinstance(program, dict):
        return [["", line] for line in getattr(result, "program", ())]
    last_constraints = sorted(program, key=lambda name: name == "constraints")
    return [[key, line] for name in last_constraints for key, line in _lines(name, program[name])]


def _lines(key: str, value: Any) -> list[tuple[str, str]]:
    if isinstance(value, dict):
        prefix = "" if key == "constraints" else f"{key} "
        return [line for name in value for line in _lines(f"{prefix}{name}", value[name])]
    rows = value if isinstance(value, list) and key not in ("variables", "integer") else [value]
    texts = (", ".join(map(str, row)) if isinstance(row, list) else str(row) for row in rows)
    return [("" if number else key, text) for number, text in enumerate(texts)]
