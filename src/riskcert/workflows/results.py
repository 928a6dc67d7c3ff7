"""The files that lie beside a certificate: a region, a model, a private rule or a design."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import msgspec

from riskcert import formats
from riskcert.certificate.recipe import recorded_recipe
from riskcert.errors import FileError
from riskcert.formats.files import PathLike, write_json
from riskcert.learn.regions import load_region
from riskcert.private import Rule
from riskcert.workflows.registry import RECIPES, recipe_type

_FORMAT_OF_KIND = {"region": formats.REGION, "private": formats.RULE}


class Saved(Protocol):
    """What a certificate is about, as a command saves it."""

    def to_dict(self) -> dict[str, Any]: ...

    def save(self, path: PathLike) -> None: ...


@dataclass(frozen=True)
class SavedDesign:
    """The ``content`` of design.json."""

    content: dict[str, Any]

    def to_dict(self) -> dict[str, Any]:
        return dict(self.content)

    def save(self, path: PathLike) -> None:
        write_json(path, self.content)

    def __str__(self) -> str:
        return "\n".join(f"{name} = {self.content[name]}" for name in ("x", "objective"))


def load_result(path: PathLike) -> Any:
    """Return the region, model, private rule or design that a command saved.

    Args:
        path: The file, or the folder that was given as ``--out``. A design needs its file.

    Returns:
        A `Region`, which has ``contains``, or a `TableModel` or `Rule`, which have ``predict``.
    """
    file = _only_result(Path(path)) if Path(path).is_dir() else Path(path)
    if file.suffix == ".skops":
        from riskcert.workflows.models import TableModel

        return TableModel.load(file)
    match formats.Format("result").decoded(file).get("format"):
        case formats.RULE.name:
            return Rule.load(file)
        case formats.DESIGN.name:
            return _load_design(file)
    return load_region(file)


def result_file(certificate: Any, folder: Path | None) -> Path | None:
    """Return the file in ``folder`` that holds what the certificate is about, if there is one."""
    if (recipe := recorded_recipe(certificate)) is None:
        saved_as = _FORMAT_OF_KIND.get(certificate.kind)
    else:
        saved_as = recipe_type(recipe["name"]).RESULT if recipe["name"] in RECIPES else None
    path = folder / saved_as.file if folder and saved_as else None
    return path if path and path.exists() else None


def _load_design(file: Path) -> SavedDesign:
    with formats.DESIGN.reading(file):
        content = formats.DESIGN.read(file)
        numbers = [*content["x"], *(content[name] for name in ("objective", "rho", "tau"))]
        msgspec.convert(numbers, list[float])
    return SavedDesign(content)


def _only_result(folder: Path) -> Path:
    names = [each.file for each in (formats.REGION, formats.MODEL, formats.RULE)]
    found = [name for name in names if (folder / name).exists()]
    if not found:
        raise FileError(f"{folder} holds none of {', '.join(names)}.")
    if len(found) > 1:
        raise FileError(f"{folder} holds {' and '.join(found)}. Name the file to use.")
    return folder / found[0]
