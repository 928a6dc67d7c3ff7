"""Printing and saving a command's result."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

from riskcert import formats
from riskcert.errors import FileError
from riskcert.formats.files import json_text, staged


def show(as_json: bool, data: Mapping[str, Any], text: str) -> None:
    """Print ``data`` for a program, or ``text`` for a person."""
    click.echo(json_text(data) if as_json else text)


def refuse_overwrite(folder: Path | None, names: Iterable[str], force: bool) -> None:
    """Stop before any work if a result would replace a file unasked."""
    for name in names:
        if folder is not None and not force and (folder / name).exists():
            raise FileError(f"{folder / name} exists. Choose another --out, or add --force.")


def write_results(folder: Path | None, writers: Mapping[str, Callable[[Path], object]]) -> None:
    """Write each named file, and move them into ``folder`` only when all are whole."""
    if folder is None:
        return
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise FileError(f"Cannot make the folder {folder}: {error.strerror}.") from error
    # The old certificate goes first and the new one arrives last, so none stands beside a model
    # that it does not describe.
    names = sorted(writers, key=lambda name: name != formats.CERTIFICATE.file)
    with ExitStack() as moves:
        for name in names:
            writers[name](moves.enter_context(staged(folder / name)))
        if formats.CERTIFICATE.file in writers:
            (folder / formats.CERTIFICATE.file).unlink(missing_ok=True)
