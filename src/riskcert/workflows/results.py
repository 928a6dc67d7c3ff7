"""Finding and opening what lies beside a certificate: a region, model, private rule or design."""

import os
from pathlib import Path

import msgspec

from riskcert import formats
from riskcert.certificate import read_certificate
from riskcert.certificate.recipe import AnyCertificate, recorded_recipe
from riskcert.errors import FileError
from riskcert.formats.files import PathLike
from riskcert.workflows.registry import recorded_type
from riskcert.workflows.saved import (
    DesignFile,
    Saved,
    SavedDesign,
    SavedModel,
    SavedRegion,
    SavedResult,
    SavedRule,
)

_FORMAT_OF_KIND = {
    "region": formats.REGION,
    "private": formats.RULE,
    "learner": formats.MODEL,
    "support-vectors": formats.MODEL,
}


def load_result(path: PathLike) -> SavedResult:
    """Return the region, model, private rule or design that a command saved.

    Args:
        path: The file, or the folder that the command wrote.

    Returns:
        A `Region`, which has ``contains``, or a `TableModel` or `Rule`, which have ``predict``.
    """
    return (open_result(path)[0] if Path(path).is_dir() else open_file(Path(path))).result


def open_result(path: PathLike) -> tuple[Saved, AnyCertificate | None]:
    """Return the result in a file or a folder, and its certificate if that lies beside it."""
    path = Path(path)
    folder, certificate = path if path.is_dir() else path.parent, None
    if (folder / formats.CERTIFICATE.file).exists():
        try:
            certificate = read_certificate(folder / formats.CERTIFICATE.file)
        except FileError:
            # A result that is named by its own file does not need its neighbour to be whole.
            if path == folder:
                raise
    saved_as = result_format(certificate)
    if saved_as is None or path not in (folder, folder / saved_as.file):
        return open_file(_find_only_result(folder) if path == folder else path), None
    if (saved := open_file(folder / saved_as.file)).FORMAT is not saved_as:
        raise FileError(f"{folder / saved_as.file} holds no {saved_as.noun}.")
    return saved, certificate


def result_format(certificate: AnyCertificate | None) -> formats.Format | None:
    """Return the format of what a certificate is about, if a command can have saved that."""
    if certificate is None:
        return None
    if (recipe := recorded_recipe(certificate)) is None:
        return _FORMAT_OF_KIND.get(certificate.kind)
    return kind.RESULT if (kind := recorded_type(recipe["name"])) else None


def result_file(certificate: AnyCertificate, folder: Path | None) -> Path | None:
    """Return the file in ``folder`` that holds what the certificate is about, if there is one."""
    saved_as = result_format(certificate)
    path = folder / saved_as.file if folder and saved_as else None
    return path if path and os.path.lexists(path) else None


def open_file(file: Path) -> Saved:
    """Return the result in ``file``. Only the package that made it is imported."""
    if file.suffix == ".skops":
        from riskcert.workflows.models.table_model import TableModel

        return SavedModel(TableModel.load(file))
    match formats.Format("result").decoded(file).get("format"):
        case formats.RULE.name:
            from riskcert.private import Rule

            return SavedRule(Rule.load(file))
        case formats.DESIGN.name:
            return SavedDesign(_load_design(file))
    from riskcert.learn.regions import load_region

    return SavedRegion(load_region(file))


def _load_design(file: Path) -> DesignFile:
    with formats.DESIGN.reading(file):
        content = formats.DESIGN.read(file)
        numbers = [*content["x"], *(content[name] for name in ("objective", "rho", "tau"))]
        msgspec.convert(numbers, list[float])
    return DesignFile(content)


def _find_only_result(folder: Path) -> Path:
    names = [each.file for each in (formats.REGION, formats.MODEL, formats.RULE)]
    found = [name for name in names if (folder / name).exists()]
    if not found:
        raise FileError(f"{folder} holds none of {', '.join(names)}.")
    if len(found) > 1:
        raise FileError(f"{folder} holds {' and '.join(found)}. Name the file to use.")
    return folder / found[0]
