"""`riskcert ui`: the page in the browser."""

import threading
import webbrowser
from pathlib import Path

import click

from riskcert.cli.output import emit, note
from riskcert.workflows import process


@click.command("ui")
@click.option("--no-browser", is_flag=True, help="Only print the address.")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=0,
    metavar="N",
    help="The port to listen on.  [default: any free one]",
)
@click.option(
    "--folder",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    envvar="RISKCERT_FOLDER",
    help="Keep tables and runs here.  [default: riskcert's folder among your settings]",
)
def command(no_browser: bool, port: int, folder: Path | None) -> None:
    """Open a page in the browser on which to certify a table.

    The page is served to this machine alone, and works offline. Its address comes first, on
    standard output. Ctrl-C ends it, and the runs that are under way.

    Example:

    \b
        riskcert ui
    """
    with process.without_collector():
        from riskcert.web.server import open_server

    folder = folder or Path(click.get_app_dir("riskcert"))
    server, address = open_server(folder, port)
    emit(f"{address}\n".encode())
    note(f"Tables and runs are kept in {folder}. Press Ctrl-C to stop.")
    if not no_browser:
        threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()
    server.run()
    # Waitress takes Ctrl-C as its sign to return.
    raise KeyboardInterrupt
