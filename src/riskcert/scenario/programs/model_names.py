"""Finding a model's rows and variables by the names that its author knows them by.

Each tool respells them for its files. The user's ``demand[3,New York]`` is Pyomo's
``c_l_demand(3_New_York)_``, PuLP's ``demand_3,New_York_`` and linopy's ``demand(3,NewYork)#17``.
"""

import difflib
import re
from collections.abc import Sequence
from functools import cached_property

from riskcert.errors import InputError
from riskcert.tables.table import listed

# Pyomo wraps a row's name in its sense, and linopy appends a running number.
_DECORATED = re.compile(r"[cr]_[leu]_(.+)_|(.+)#\d+")
# A negative index, whose sign most tools write as an underscore.
_MINUS = re.compile(r"(?:[\[(,]\s*-|\(_|__)(?=\d)")
_WORD = re.compile(r"[^\W_]+")
_NUMBERED = re.compile(r"(?:HiGHS_)?[a-zA-Z]_?\d+")
# Comparing spellings takes about a second for so many names.
_MOST_COMPARED = 50_000


def plain_name(name: str) -> str:
    """Return a name without what a tool has put around it."""
    match = _DECORATED.fullmatch(name)
    return name if match is None else match[1] or match[2]


def match_pattern(pattern: str, names: Sequence[str]) -> list[int]:
    """Return the places of the ``names`` that fit. A ``*`` is any text; brackets are themselves."""
    first, *rest = pattern.split("*")

    def fits(name: str) -> bool:
        if not rest or not name.startswith(first):
            return name == pattern
        at = len(first)
        for part in rest[:-1]:
            if (at := name.find(part, at)) < 0:
                return False
            at += len(part)
        return name[at:].endswith(rest[-1])

    return [at for at, name in enumerate(names) if fits(name)]


def _key(name: str) -> str:
    """Return the words and numbers of a name, which every tool keeps."""
    return " ".join(_WORD.findall(_MINUS.sub(" minus ", name)))


class Names:
    """The ``names`` of a file's rows, or of its variables."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names

    def find(self, name: str) -> list[int]:
        """Return the place that ``name`` means, if any. Pyomo writes a range as two rows."""
        if name in self._places:
            return [self._places[name]]
        for key in (_key(name), _key(name.replace(" ", ""))):
            alike = self._places_by_key.get(key.casefold(), [])
            found = (
                [at for at in alike if plain_name(self.names[at]) == name]
                or [at for at in alike if self._keys[at] == key]
                or alike
            )
            if len(found) > 1 and found != self.with_other_side(found[0]):
                raise InputError(
                    f"{name!r} could mean any of {listed([self.names[at] for at in found])}. "
                    "Spell it as the file does."
                )
            if found:
                return found
        return []

    def with_other_side(self, place: int) -> list[int]:
        """Return the rows that Pyomo made of the range that this row is from; or it alone."""
        name = self.names[place]
        halves = [f"r_{side}_{plain_name(name)}_" for side in "lu"]
        if name not in halves:
            return [place]
        return sorted(self._places[half] for half in halves if half in self._places)

    def select(self, pattern: str) -> list[int]:
        """Return the places that a name or a pattern means, in any spelling."""
        if "*" not in pattern:
            return self.find(pattern)
        found = {*match_pattern(pattern, self.names)}
        # The spaces keep flow[1,*] from meaning flow[12,3] too.
        words = re.sub(r"(?:[^\w*]|_)+", " ", _MINUS.sub(" minus ", f"{pattern} "))
        found.update(match_pattern(words, [f"{key} " for key in self._keys]))
        return sorted(found)

    def advise(self, name: str) -> str:
        """Return a sentence on what ``name``, which fits nothing, may have meant."""
        if near := self.nearest(name):
            return f"The nearest {'is' if len(near) == 1 else 'are'} {listed(near)}."
        if all(_NUMBERED.fullmatch(plain_name(each)) for each in self.names):
            return (
                f"The file only numbers them ({listed(self.names[:3])}). Write it with names: in "
                "Pyomo by symbolic_solver_labels, in linopy by explicit_coordinate_names."
            )
        return f"The file has {listed(self.names)}."

    def nearest(self, name: str) -> list[str]:
        """Return up to three names that are spelt much like ``name``."""
        keys = list(self._places_by_key)[:_MOST_COMPARED]
        near = difflib.get_close_matches(_key(name).casefold(), keys, cutoff=0.7)
        return [plain_name(self.names[self._places_by_key[key][0]]) for key in near]

    @cached_property
    def _places(self) -> dict[str, int]:
        return {name: at for at, name in enumerate(self.names)}

    @cached_property
    def _keys(self) -> list[str]:
        return [_key(plain_name(name)) for name in self.names]

    @cached_property
    def _places_by_key(self) -> dict[str, list[int]]:
        places: dict[str, list[int]] = {}
        for at, key in enumerate(self._keys):
            places.setdefault(key.casefold(), []).append(at)
        return places
