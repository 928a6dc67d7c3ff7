"""How soon the page in the browser answers: python -m benchmarks.page"""

import http.client
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from urllib.parse import urlsplit

import numpy as np
import polars as pl
from werkzeug.datastructures import FileStorage
from werkzeug.test import encode_multipart

from benchmarks.harness import print_table

ROWS, COLUMNS = 1_340_000, 10  # About 100 MB.


def measure(folder: str, table: str) -> Iterator[tuple[str, float]]:
    """Yield each page's name, and the seconds from its request to its last byte."""

    def visit(path: str, form: tuple[str, bytes] | None = None) -> str:
        connection = http.client.HTTPConnection(address.netloc)
        headers = {"Content-Type": f"multipart/form-data; boundary={form[0]}"} if form else {}
        connection.request("POST" if form else "GET", path, form and form[1], headers)
        (reply := connection.getresponse()).read()
        connection.close()
        assert reply.status < 400, path
        return visit(reply.headers["Location"]) if reply.status == 303 else path

    command = [sys.executable, "-m", "riskcert", "ui", "--no-browser", "--folder", folder]
    started = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = urlsplit(server.stdout.readline().strip())
            home = visit(f"/?{address.query}")
            yield "The first page, from the command", time.perf_counter() - started
            path = f"{home}tables"
            with open(table, "rb") as file:  # noqa: PTH123
                forms = {
                    "Upload and preview of 100 MB": {"table": FileStorage(file, "table.csv")},
                    "How the rows were collected": {},
                    "The jobs": {"collected": "one"},
                    "A model's settings": {"command": "learn"},
                    "A run's progress": {"target": "column_0"},
                }
                for name, fields in forms.items():
                    form, started = encode_multipart(fields), time.perf_counter()
                    path = visit(path, form)
                    yield name, time.perf_counter() - started
            visit(f"{path}/cancel", encode_multipart({}))
            started = time.perf_counter()
            visit(f"{home}runs")
            yield "The list of runs", time.perf_counter() - started
        finally:
            server.kill()


def main() -> None:
    cells = np.random.default_rng(0).normal(size=(ROWS, COLUMNS))
    with tempfile.TemporaryDirectory() as folder:
        pl.DataFrame(cells).write_csv(table := f"{folder}/table.csv", float_precision=4)
        print_table("The page in the browser", ["Page", "Seconds"], measure(folder, table))


if __name__ == "__main__":
    main()
