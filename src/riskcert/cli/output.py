"""Printing and saving a command's result: `reserve`, do the work, `write_results`, then `show`."""

import errno
import os
import sys
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from riskcert.formats.files import json_text

if TYPE_CHECKING:
    from riskcert.workflows.folders import Writers


class Failure(click.ClickException):
    """One message, and an exit status that means neither success nor a mismatch."""

    exit_code = 2

    def show(self, file: Any = None) -> None:
        note(f"Error: {self.message}")


def reserve(folder: Path | None, names: Collection[str], force: bool) -> None:
    """Stop now if these files cannot be written, and hold them until the command ends."""
    if folder is not None:
        from riskcert.workflows.folders import reserved

        click.get_current_context().with_resource(reserved(folder, names, force))


def write_results(folder: Path | None, writers: "Writers") -> None:
    """Write the files that `reserve` was given, all or none."""
    if folder is not None:
        from riskcert.workflows.folders import write_files

        write_files(folder, writers)


def show(as_json: bool, data: Mapping[str, Any], text: str) -> None:
    """Print ``data`` for a program, or ``text`` for a person."""
    if as_json:
        emit(f"{json_text(data)}\n".encode())
    else:
        emit(f"{text}\n".encode(getattr(sys.stdout, "encoding", "utf-8"), "backslashreplace"))


def emit(content: bytes) -> None:
    """Write all of ``content`` to standard output, or raise a `Failure`."""
    try:
        if sys.stdout is None:
            raise OSError(errno.EBADF, os.strerror(errno.EBADF))
        sys.stdout.flush()
        rest = memoryview(content)
        while rest:  # An unbuffered stream may take a part, and say nothing of the rest.
            rest = rest[sys.stdout.buffer.write(rest) or 0 :]
        sys.stdout.buffer.flush()
    except OSError as error:
        raise unwritable(error) from error


def unwritable(error: OSError) -> Failure:
    """Give up standard output, and return the failure that says why."""
    _give_up(sys.stdout)
    return Failure(f"Cannot write to standard output: {error.strerror}.")


def note(text: str) -> None:
    """Tell the user something on standard error. If that is full or closed, the work goes on."""
    try:
        click.echo(text, err=True)
    except (OSError, ValueError):
        _give_up(sys.stderr)


def _give_up(stream: Any) -> None:
    # Python would flush it again at exit, and then change the status.
    with suppress(OSError, AttributeError):
        stream.close()
