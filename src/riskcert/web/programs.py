"""A program that is typed in words, box by box, and the file that a command would read."""

import re
from collections.abc import Mapping

from riskcert.errors import Place
from riskcert.formats.files import json_text

PROGRAM_FILE = "program.json"
BOXES = ("source", "variables", "integer", "direction", "objective", "constraints")
_BOX_OF_KEY = {"minimise": "objective", "maximise": "objective"}
_NAMED = re.compile(r"([^:`]+):(.*)")


def write_program(boxes: Mapping[str, str]) -> bytes:
    """Return the file for these boxes. A constraint's line may begin with a name and a colon."""
    constraints: dict[str, list[str]] = {}
    for number, line in enumerate(boxes["constraints"].splitlines(), 1):
        if line.strip():
            name, text = named.groups() if (named := _NAMED.fullmatch(line)) else (None, line)
            constraints.setdefault((name or f"line {number}").strip(), []).append(text.strip())
    program = {
        "variables": _split_names(boxes["variables"]),
        "maximise" if boxes["direction"] == "maximise" else "minimise": boxes["objective"].strip(),
        "constraints": constraints,
    }
    if integer := _split_names(boxes["integer"]):
        program["integer"] = integer
    return f"{json_text(program)}\n".encode()


def find_box(place: Place) -> str:
    """Return the box in which the fault at ``place`` was typed."""
    return place.key if place.key in BOXES else _BOX_OF_KEY.get(place.key, "constraints")


def _split_names(text: str) -> list[str]:
    return text.replace(",", " ").split()
