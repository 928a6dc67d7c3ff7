"""The folder that holds what users brought, and what they have filled in so far.

A file or a draft is named by its content, and never changes. So each step of a form has an address
of its own, which a reload or the back button finds as it was. No request ever names a path.
"""

import hashlib
import re
import shutil
import tempfile
import time
import zipfile
import zlib
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import IO, TypeVar

import msgspec

from riskcert.errors import FileError
from riskcert.formats.files import write_atomically
from riskcert.tables.reading import MAX_BYTES
from riskcert.web.jobs import Collected

Stored = TypeVar("Stored")
Upload = tuple[str, IO[bytes]]

RESULT_FOLDER = "result"
_KEY = re.compile(r"[0-9a-f]{20}")
# What no file's name may hold on some system, and the starts that hide it or make it a flag.
_UNSAFE = re.compile(r'[\x00-\x1f\x7f<>:"|?*]|^[-. ]+|[. ]+$')
_NAME_BYTES = 200  # File systems allow 255.
_BLOCK_BYTES = 2**20
_MOST_FILES = 20  # A result has about three.
_SECONDS_KEPT_UNUSED = 7 * 24 * 3600


class Draft(msgspec.Struct, frozen=True):
    """All that a user has said so far.

    Attributes:
        command: The job, once it is chosen.
        collected: How the rows were collected, once that is answered.
        typed: The texts in each field.
        files: For each input, its place in the workspace.
        declared: The drafts of other runs that will start with this one, and share beta.
        occasion: Tells apart runs with equal settings whose answers may differ, as a monitor's do.
    """

    command: str | None = None
    collected: Collected | None = None
    typed: dict[str, list[str]] = {}
    files: dict[str, str] = {}
    declared: list[str] = []
    occasion: str = ""


def make_key(content: object) -> str:
    """Return a name that equal contents share."""
    return hashlib.sha256(msgspec.json.encode(content, order="sorted")).hexdigest()[:20]


def is_key(text: str) -> bool:
    """Return whether `make_key` could have given this text."""
    return _KEY.fullmatch(text) is not None


def read_stored(path: Path, kind: type[Stored]) -> Stored | None:
    """Return what a file of the workspace holds, or None if it is missing or damaged."""
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind)
    except (OSError, msgspec.DecodeError):
        return None


def write_stored(path: Path, content: object) -> None:
    """Write a file for `read_stored`, whole or not at all."""
    write_atomically(path, msgspec.json.encode(content))


class Workspace:
    """A folder with ``files``, ``drafts`` and ``runs``, which only its owner may enter."""

    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        try:
            for name in ("files", "drafts", "runs"):
                (self.root / name).mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise FileError(f"Cannot write to the folder {root}: {error.strerror}.") from error

    def save_draft(self, draft: Draft) -> str:
        """Return the key under which ``draft`` is now kept."""
        write_stored(self.root / "drafts" / (key := make_key(draft)), draft)
        return key

    def find_draft(self, key: str) -> Draft | None:
        """Return the draft with this key, if there is one."""
        return read_stored(self.root / "drafts" / key, Draft) if is_key(key) else None

    def save_file(self, upload: Upload) -> str:
        """Return the place of an uploaded file. Its name is kept, as far as that is safe."""
        return f"{self._save([upload], '')}/{_make_safe(upload[0])}"

    def save_result(self, uploads: Iterable[Upload]) -> str:
        """Return the place of a folder with these files, or with the files in these archives."""
        try:
            return f"{self._save(_unpack(uploads), RESULT_FOLDER)}/{RESULT_FOLDER}"
        except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError) as error:
            raise FileError("The archive is damaged, or has a password.") from error

    def remove_files(self, places: Iterable[str], used: Collection[str]) -> None:
        """Remove the uploads at these ``places``, but for those that are ``used``."""
        for place in set(places).difference(used):
            if (path := self.root / place).parent.parent == self.root / "files":
                shutil.rmtree(path.parent, ignore_errors=True)

    def remove_stale(self, used: Collection[str]) -> None:
        """Remove the uploads that no run has used for a week since they came."""
        limit = time.time() - _SECONDS_KEPT_UNUSED
        old = (path for path in self.root.glob("files/*/*") if path.parent.stat().st_mtime < limit)
        ours = [path for path in old if is_key(path.parent.name)]
        self.remove_files([path.relative_to(self.root).as_posix() for path in ours], used)

    def _save(self, uploads: Iterable[Upload], within: str) -> str:
        with tempfile.TemporaryDirectory(dir=self.root / "files") as scratch:
            (folder := Path(scratch, "new", within)).mkdir(parents=True)
            digests, size = {}, 0
            for count, (name, stream) in enumerate(uploads, 1):
                if count > _MOST_FILES:
                    raise FileError(f"A result has at most {_MOST_FILES} files.")
                digest = hashlib.sha256()
                with (folder / _make_safe(name)).open("wb") as file:
                    while block := stream.read(_BLOCK_BYTES):
                        if (size := size + len(block)) > MAX_BYTES:
                            raise FileError(f"That is more than the limit of {MAX_BYTES:,} bytes.")
                        digest.update(block)
                        file.write(block)
                digests[_make_safe(name)] = digest.hexdigest()
            place = f"files/{make_key([within, digests])}"
            with suppress(OSError):  # The same upload is there already.
                Path(scratch, "new").rename(self.root / place)
        return place


def _unpack(uploads: Iterable[Upload]) -> Iterator[Upload]:
    for name, stream in uploads:
        if not name.lower().endswith(".zip"):
            yield name, stream
            continue
        with zipfile.ZipFile(stream) as archive:
            for member in archive.infolist():
                if not member.is_dir():
                    with archive.open(member) as content:
                        yield member.filename, content


def _make_safe(name: str) -> str:
    last = PurePosixPath(name.replace("\\", "/")).name
    return (
        _UNSAFE.sub("_", last.encode(errors="replace")[-_NAME_BYTES:].decode(errors="ignore"))
        or "_"
    )
