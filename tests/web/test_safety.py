"""Who may reach the page, what an upload can touch, and what a run's end leaves whole."""

import http.client
import io
import os
import signal
import subprocess
import zipfile
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import xlsxwriter

from riskcert.tables.reading import MAX_BYTES
from riskcert.web import previews, workspace
from tests.web.browsing import served

PUMPS = (Path(__file__).parents[2] / "examples" / "pumps.csv").read_bytes()
WITH_TOTAL = b"part,size\n" + b"".join(b"p%d,%d\n" % (at, at) for at in range(30)) + b"Total,435\n"


def test_only_our_own_pages_with_the_token_get_in(tmp_path):
    with served(tmp_path) as address:
        parts = urlsplit(address)
        token = parts.query.removeprefix("token=")

        def ask(method, path, body=None, **headers):
            connection = http.client.HTTPConnection(parts.hostname, parts.port, timeout=60)
            connection.request(
                method, path, body, {k.replace("_", "-"): v for k, v in headers.items()}
            )
            with connection.getresponse() as reply:
                connection.close()
                return reply.status

        assert parts.hostname == "127.0.0.1"
        assert (ask("GET", f"/?token={token}"), ask("GET", f"/{token}/")) == (303, 200)
        for path in ("/", "/runs", "/static/page.css", "/?token=%C3%A9", f"/{token[:-1]}/"):
            assert ask("GET", path) == 403
        assert ask("GET", f"/{token}/", Host=f"other.invalid:{parts.port}") == 403
        form = {"body": "example=pumps", "Content_Type": "application/x-www-form-urlencoded"}
        for origin in ("http://other.invalid", "null", f"http://127.0.0.1:{parts.port + 1}"):
            assert ask("POST", f"/{token}/tables", Origin=origin, **form) == 403
        # The refusal comes although no byte of the table is sent.
        assert ask("POST", f"/{token}/tables", Content_Length=str(2 * MAX_BYTES)) == 413
        assert not list(tmp_path.glob("*/*"))
        assert ask("POST", f"/{token}/tables", Origin=f"http://{parts.netloc}", **form) == 303


@pytest.mark.parametrize(
    "name", ["../../up.csv", "..\\..\\up.csv", "..", "-", "é" * 300, "<b>.csv"]
)
def test_an_upload_cannot_choose_its_place(visitor, tmp_path, name):
    page = visitor.read(visitor.upload(PUMPS, name))
    assert "44.52" in page
    (stored,) = (
        path for path in tmp_path.rglob("*") if path.is_file() and "drafts" not in path.parts
    )
    assert stored.parent.parent == visitor.folder / "files"


def test_an_archive_is_unpacked_flat_and_within_the_limit(visitor, tmp_path, monkeypatch):
    def send(content):
        with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("../../../../certificate.json", content)
        form = visitor.client.get("/use/apply").location
        return visitor.client.post(form, data={"result": (io.BytesIO(file.getvalue()), "a.zip")})

    monkeypatch.setattr(workspace, "MAX_BYTES", 1000)
    assert "more than the limit" in send("0" * 1001).text
    assert not list(visitor.folder.glob("files/*"))
    send("{}")
    (stored,) = tmp_path.rglob("certificate.json")
    assert stored.parents[2] == visitor.folder / "files"


def test_a_damaged_archive_is_refused_in_words(visitor):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.json", "{}" * 100)
    # The packed bytes follow the name, and no block of them may begin with this one.
    before, name, after = file.getvalue().partition(b"a.json")
    damaged = io.BytesIO(before + name + b"\xff" + after[1:])
    form = visitor.client.get("/use/apply").location
    reply = visitor.client.post(form, data={"result": (damaged, "a.zip")})
    assert "The archive is damaged" in reply.text


def test_a_workbook_that_aborts_its_reader_leaves_the_server_whole(visitor):
    with xlsxwriter.Workbook(whole := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        sheet.write_column("A1", ["size", 1.5, 2.5, 4.5, 3.5, "Total"])
        sheet.write_column("B1", ["weight", 4, 7, 8, 2, 21])
    assert "A question for you" in visitor.read(visitor.upload(whole.getvalue(), "whole.xlsx"))

    with zipfile.ZipFile(whole) as parts, zipfile.ZipFile(damaged := io.BytesIO(), "w") as copy:
        for name in parts.namelist():
            copy.writestr(name, parts.read(name).replace(b'r="B3"', b'r="XFD4294967295"'))
    page = visitor.read(visitor.upload(damaged.getvalue(), "damaged.xlsx"))
    assert "Cannot read damaged.xlsx" in page


def test_a_large_table_is_never_held_by_the_server(visitor, monkeypatch):
    monkeypatch.setattr(previews, "_SMALL_TEXT_BYTES", 100)
    monkeypatch.setattr(previews, "read_table", None)  # Another process has its own.
    assert "As it was read" in visitor.read(visitor.upload(PUMPS))
    assert "A question for you" in (page := visitor.read(visitor.upload(WITH_TOTAL)))
    assert "first and last lines" in page

    monkeypatch.setattr(subprocess, "call", lambda *_, **__: -signal.SIGKILL)
    assert "too large for the memory" in visitor.read(visitor.upload(PUMPS, "huge.csv"))


@pytest.mark.slow
def test_a_crash_or_a_cancel_leaves_the_other_runs_whole(visitor, monkeypatch):
    processes = []

    class Held(subprocess.Popen):
        """The first two processes stand still, so that they cannot finish first."""

        def __init__(self, command, **options):
            super().__init__(command, **options)
            if len(processes) < 2:
                os.kill(self.pid, signal.SIGSTOP)
            processes.append(self)

    def start(**settings):
        count, address = len(processes), visitor.post(form, **settings)
        while len(processes) == count:
            assert "Working on it" in visitor.read(address)
        return address

    monkeypatch.setattr(subprocess, "Popen", Held)
    form = visitor.open_settings(PUMPS, "region")
    cancelled = start(seed="1")
    assert visitor.post(form, seed="1") == cancelled
    visitor.post(f"{cancelled}/cancel")
    assert "It was cancelled." in visitor.read(cancelled)
    assert [each.returncode for each in processes] == [-signal.SIGKILL]

    crashed, whole = start(seed="2"), visitor.post(form, seed="3")
    processes[1].kill()
    assert "ended without a result" in visitor.finish(crashed)
    assert "Download the report" in visitor.finish(whole)

    restarted = type(visitor)(visitor.folder)
    assert "falls outside this box" in restarted.read("/runs")
    assert restarted.client.get(f"{whole}/files/..%2Forder.json").status_code == 404
    for address in (cancelled, crashed, whole):
        restarted.post(f"{address}/delete")
    assert "There are none" in restarted.read("/runs")
    assert not [*visitor.folder.rglob("*.csv"), *visitor.folder.rglob("*.html")]
