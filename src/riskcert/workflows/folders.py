"""A result folder as one unit: a certificate, what it is about, and the report on both."""

import os
import zipfile
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from riskcert import formats
from riskcert.errors import FileError, Option
from riskcert.formats.files import staged
from riskcert.workflows.outcome import Writer

Writers = Mapping[str, Writer]

REPORT_FILE = "report.html"
SOLUTION_FILE = "design.sol"

_CERTIFICATE = formats.CERTIFICATE.file
# The files that stand or fall with a certificate. Each has a mark that a user's namesake lacks.
_MARKS = {
    REPORT_FILE: "Made by riskcert",
    SOLUTION_FILE: "riskcert",
    **{
        each.file: each.name
        for each in (formats.REGION, formats.MODEL, formats.RULE, formats.DESIGN)
    },
}


@contextmanager
def reserved(
    folder: Path, names: Collection[str], force: bool, option: str = "out"
) -> Iterator[None]:
    """Keep other runs from writing these files, having made sure that this run can.

    ``option`` is the one with which the user chose the place.
    """
    elsewhere = ("Choose another ", Option(option))
    with ExitStack() as held:
        try:
            for missing in [each for each in (folder, *folder.parents) if not each.exists()][::-1]:
                held.callback(_remove_if_possible, missing.rmdir)
            folder.mkdir(parents=True, exist_ok=True)
            for name in sorted({_CERTIFICATE if name in _MARKS else name for name in names}):
                lock = folder / f".riskcert-{name}.lock"
                held.enter_context(FileLock(lock, blocking=False))
                held.callback(_remove_if_possible, lock.unlink)
        except Timeout as error:
            raise FileError(f"Another run is writing to {folder}. ", *elsewhere, ".") from error
        except OSError as error:
            raise FileError(f"Cannot write to the folder {folder}: {error.strerror}.") from error
        for path in [*(folder / name for name in names), *_superseded(folder, names)]:
            if path.exists() and not path.is_file():
                raise FileError(f"{path} is not a plain file. ", *elsewhere, ".")
            if os.path.lexists(path) and not force:
                raise FileError(
                    f"{path} exists. ", *elsewhere, ", or add ", Option("force", True), "."
                )
        yield


def write_files(folder: Path, writers: Writers) -> None:
    """Write each named file, and move them into ``folder`` only when all are whole.

    A new certificate or result also removes the old ones, and the report on them.
    """
    # The old certificate goes first and the new one arrives last, so none stands beside a result
    # that it does not describe.
    with ExitStack() as moves:
        for name in sorted(writers, key=lambda name: name != _CERTIFICATE):
            writers[name](moves.enter_context(staged(folder / name)))
        for path in _superseded(folder, writers):
            path.unlink(missing_ok=True)


def _superseded(folder: Path, names: Collection[str]) -> list[Path]:
    """Return the files of ours that go when a certificate or a result among ``names`` comes."""
    if not {*_MARKS, _CERTIFICATE} & set(names) - {REPORT_FILE}:
        return []
    return [folder / _CERTIFICATE, *(folder / name for name in _MARKS if _is_ours(folder / name))]


def _is_ours(path: Path) -> bool:
    with suppress(OSError, KeyError, zipfile.BadZipFile):
        if path.name == formats.MODEL.file:
            return _MARKS[path.name].encode() in zipfile.Path(path, "schema.json").read_bytes()
        return path.is_file() and _MARKS[path.name].encode() in path.read_bytes()
    return False


def _remove_if_possible(remove: Callable[[], None]) -> None:
    with suppress(OSError):
        remove()
