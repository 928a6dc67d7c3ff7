"""Reading within a limit, and writing that leaves the whole result or nothing."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgspec

from riskcert.errors import FileError

PathLike = str | os.PathLike[str]


@contextmanager
def staged(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path with the same name, and move it to ``path`` if the block succeeds."""
    target = Path(path)
    try:
        with TemporaryDirectory(dir=target.parent, prefix=".riskcert-") as folder:
            scratch = Path(folder, target.name)
            yield scratch
            with scratch.open("rb+") as written:
                os.fsync(written.fileno())
            scratch.replace(target)
    except OSError as error:
        raise FileError(f"Cannot write {target}: {error.strerror or error}.") from error


def write_atomically(path: PathLike, content: bytes) -> None:
    """Replace ``path`` with ``content`` in one step."""
    with staged(path) as scratch:
        scratch.write_bytes(content)


def json_text(content: object) -> str:
    """Return indented JSON, in which no number is rounded."""
    return msgspec.json.format(msgspec.json.encode(content, enc_hook=_to_builtin).decode())


def to_plain(content: object) -> Any:
    """Return ``content`` as it would come back from JSON."""
    return msgspec.json.decode(msgspec.json.encode(content, enc_hook=_to_builtin))


def _to_builtin(value: Any) -> object:
    if isinstance(value, str):  # A subclass, which msgspec does not take.
        return str(value)
    for method in ("tolist", "to_list"):  # NumPy's name, and Polars'.
        if hasattr(value, method):
            return getattr(value, method)()
    raise NotImplementedError(f"JSON cannot hold a {type(value).__name__}.")


def write_json(path: PathLike, content: object) -> None:
    """Replace ``path`` with indented JSON in one step."""
    write_atomically(path, f"{json_text(content)}\n".encode())


def read_limited(path: PathLike, max_bytes: int) -> bytes:
    """Return a file's bytes, refusing one that is larger than ``max_bytes``."""
    try:
        with Path(path).open("rb") as file:
            too_large = os.fstat(file.fileno()).st_size > max_bytes
            content = b"" if too_large else file.read(max_bytes + 1)
    except OSError as error:
        raise FileError(f"Cannot read {path}: {error.strerror or error}.") from error
    if too_large or len(content) > max_bytes:
        raise FileError(f"{path} is larger than the limit of {max_bytes:,} bytes.")
    return content
