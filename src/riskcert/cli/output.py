"""Printing a command's result on standard output, and its remarks on standard error."""

import errno
import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import click

from riskcert.formats.files import json_text

# Under this key, Click's context says whether a program reads the output.
WANTS_JSON = "riskcert.json"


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
        emit(f"{text}\n".encode(getattr(sys.stdout, "encoding", "utf-8"), "backslashreplace"))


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
