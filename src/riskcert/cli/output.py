"""Printing a command's result on standard output, and its remarks on standard error."""

import errno
import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from traceback import extract_tb
from typing import Any

import click

from riskcert.formats.files import json_text

# Under this key, Click's context says whether a program reads the output.
WANTS_JSON = "riskcert.json"
INTERRUPTED = 130  # The exit status that shells give to Ctrl-C.

# A terminal obeys control characters, and a table's names and cells may hold them.
_AS_ESCAPES = {
    code: f"\\x{code:02x}" for code in (*range(32), *range(127, 160)) if chr(code) not in "\n\t"
}


class CommandError(click.ClickException):
    """One message, and an exit status that means neither success nor a mismatch."""

    exit_code = 2

    def show(self, file: Any = None) -> None:
        note(f"Error: {self.message}")


def show(as_json: bool, data: Mapping[str, Any], text: str) -> None:
    """Print ``data`` for a program, or ``text`` for a person."""
    if as_json:
        emit(f"{json_text(data)}\n".encode())
    else:
        encoding = getattr(sys.stdout, "encoding", "utf-8")
        emit(f"{for_terminal(text)}\n".encode(encoding, "backslashreplace"))


def for_terminal(text: str) -> str:
    """Return ``text`` with its control characters written out."""
    return text.translate(_AS_ESCAPES)


def emit(content: bytes) -> None:
    """Write all of ``content`` to standard output, or raise a `CommandError`."""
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


def unwritable(error: OSError) -> CommandError:
    """Give up standard output, and return the failure that says why."""
    _give_up(sys.stdout)
    return CommandError(f"Cannot write to standard output: {error.strerror}.")


def own_fault(error: Exception, *, is_private: bool) -> CommandError:
    """Return the failure for an error that we did not foresee, and say where it came from."""
    if isinstance(error, MemoryError):
        return CommandError("There is not enough memory.")
    where = [f"{Path(at.filename).name}:{at.lineno}" for at in extract_tb(error.__traceback__)]
    # The text of an error could quote a private cell.
    what = type(error).__name__ + ("" if is_private else f": {error}")
    return CommandError(f"This is a fault of riskcert, at {' > '.join(where[-4:])}. {what}")


def note(text: str) -> None:
    """Tell the user something on standard error. If that is full or closed, the work goes on."""
    try:
        click.echo(for_terminal(text), err=True)
    except (OSError, ValueError):
        _give_up(sys.stderr)


def _give_up(stream: Any) -> None:
    # Python would flush it again at exit, and then change the status.
    with suppress(OSError, AttributeError):
        stream.close()
