"""Where two JSON values differ by more than another machine's rounding."""

import math
import reprlib
from collections.abc import Iterator
from itertools import islice
from typing import Any

ROUNDING = 1e-6
_SHOWN = 3


def differences(stated: Any, replayed: Any, name: str, within: float = ROUNDING) -> list[str]:
    """Return the first few places at which the two differ, each as a clause."""
    return list(islice(_walk(stated, replayed, name, within, 0.0), _SHOWN))


def claim_differences(
    stated: dict[str, Any], replayed: dict[str, Any], remarks: tuple[str, ...]
) -> list[str]:
    """Return where two certificates' JSON differs, but for the ``remarks`` and the release."""
    claimed, earned = _keep_claim(stated, remarks), _keep_claim(replayed, remarks)
    return [each for name in earned for each in differences(claimed[name], earned[name], name)]


def _keep_claim(certificate: dict[str, Any], remarks: tuple[str, ...]) -> dict[str, Any]:
    kept = {name: value for name, value in certificate.items() if name not in (*remarks, "release")}
    # A monitor reads from the settings which class a claim is about.
    kept["class"] = certificate["settings"].get("class")
    # A report shows these as the constraints of a model file that the claim is about.
    kept["uncertain_rows"] = certificate["settings"].get("uncertain_rows")
    return {**kept, "parts": [_keep_claim(part, remarks) for part in certificate["parts"]]}


def _walk(stated: Any, replayed: Any, name: str, within: float, scale: float) -> Iterator[str]:
    if stated == replayed:
        return
    if isinstance(stated, dict) and isinstance(replayed, dict):
        for key in {**replayed, **stated}:
            if key in stated and key in replayed:
                yield from _walk(stated[key], replayed[key], f"{name}.{key}", within, 0.0)
            else:
                yield f"{name} {'has the extra' if key in stated else 'lacks the'} entry {key!r}"
    elif isinstance(stated, list) and isinstance(replayed, list) and len(stated) == len(replayed):
        # An entry that should be 0 is rounding noise, whose size follows the other entries.
        scale = max((abs(entry) for entry in replayed if isinstance(entry, float)), default=0.0)
        for position, pair in enumerate(zip(stated, replayed, strict=True)):
            yield from _walk(*pair, f"{name}[{position}]", within, scale)
    elif not (
        isinstance(stated, float)
        and isinstance(replayed, float)
        and math.isclose(stated, replayed, rel_tol=within, abs_tol=within**2 * scale)
    ):
        yield f"{name} is {_short(stated)}, but the replay gives {_short(replayed)}"


def _short(value: Any) -> str:
    shortener = reprlib.Repr()
    shortener.maxstring = 120
    return shortener.repr(value)
