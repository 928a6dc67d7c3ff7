"""The files that lie beside a certificate: a region, a model, a private rule or a design."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import msgspec

from riskcert import formats
from riskcert.certificate import read_certificate
from riskcert.certificate.recipe import recorded_recipe
from riskcert.errors import FileError
from riskcert.formats.files import PathLike, write_json
from riskcert.workflows.registry import RECIPES, recipe_type

_FORMAT_OF_KIND = {
    "region": formats.REGION,
    "private": formats.RULE,
    "learner": formats.MODEL,
    "support-vectors": formats.MODEL,
}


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
        path: The file, or the folder that was given as ``--out``.

    Returns:
        A `Region`, which has ``contains``, or a `TableModel` or `Rule`, which have ``predict``.
    """
    return open_result(path)[0] if Path(path).is_dir() else _loaded(Path(path))


def open_result(path: PathLike) -> tuple[Any, Any]:
    """Return the result in a file or a folder, and its certificate if that lies beside it."""
    path = Path(path)
    folder, certificate = path if path.is_dir() else path.parent, None
    if (folder / formats.CERTIFICATE.file).exists():
        # A result that is named by its own file does not need its neighbour to be whole.
        with suppress(*[FileError] * (path != folder)):
            certificate = read_certificate(folder / formats.CERTIFICATE.file)
    certified = folder / saved_as.file if (saved_as := result_format(certificate)) else None
    if path == folder:
        path = certified or _only_result(folder)
    return _loaded(path), certificate if path == certified else None


def result_format(certificate: Any) -> formats.Format | None:
    """Return the format of what a certificate is about, if a command can have saved that."""
    if certificate is None:
        return None
    if (recipe := recorded_recipe(certificate)) is None:
        return _FORMAT_OF_KIND.get(certificate.kind)
    return recipe_type(recipe["name"]).RESULT if recipe["name"] in RECIPES else None


def result_file(certificate: Any, folder: Path | None) -> Path | None:
    """Return the file in ``folder`` that holds what the certificate is about, if there is one."""
    saved_as = result_format(certificate)
    path = folder / saved_as.file if folder and saved_as else None
    return path if path and os.path.lexists(path) else None


def _loaded(file: Path) -> Any:
    if file.suffix == ".skops":
        from riskcert.workflows.models.table_model import TableModel

        return TableModel.load(file)
    match formats.Format("result").decoded(file).get("format"):
        case formats.RULE.name:
            from riskcert.private import Rule

            return Rule.load(file)
        case formats.DESIGN.name:
            return _load_design(file)
    from riskcert.learn.regions import load_region

    return load_region(file)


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
