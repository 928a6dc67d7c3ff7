"""The pages of runs: progress, a result with its downloads, and the list of all runs."""

import tempfile
import zipfile

from flask import Blueprint, abort, redirect, render_template, request, send_file, url_for
from werkzeug import Response

from riskcert.web.context import get_runner, get_workspace, require_run
from riskcert.web.jobs import FOR_RESULTS, FOR_SAMPLES
from riskcert.web.orders import ANSWERS_FILE
from riskcert.web.runs import Run, find_others, find_run, list_runs
from riskcert.web.workspace import RESULT_FOLDER
from riskcert.workflows.folders import REPORT_FILE

pages = Blueprint("results", __name__)

# A report or a plot has styles of its own, and may do nothing else.
_INERT = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; sandbox"


@pages.get("/runs")
def history() -> str:
    workspace = get_workspace()
    runs = [run for run in list_runs(workspace) if not run.is_deleted]
    return render_template("history.html", runs=runs, folder=workspace.root)


@pages.get("/runs/<key>")
def result(key: str) -> str | Response:
    # A run that has stopped has its ending by now, so the order of these two matters.
    is_running = get_runner().is_running(require_run(key))
    workspace, run = get_workspace(), require_run(key)
    view = run.read_view()
    if view.problem is not None and run.ending is not None and not run.order.family:
        return redirect(url_for("steps.settings", key=run.order.draft, after=key), 303)
    earlier, later = find_others(workspace, run)
    # A design has no answer for a row, and limits in time are no saved result.
    uses = {"scenario": ["monitor", "verify"], "track": ["verify"]}.get(run.order.command)
    return render_template(
        "result.html",
        run=run,
        view=view,
        is_running=is_running,
        has_beta=run.order.command in FOR_SAMPLES,
        has_report=(run.view / REPORT_FILE).exists(),
        has_result=(run.work / RESULT_FOLDER).is_dir(),
        downloads=list(_list_downloads(run)),
        uses=uses or FOR_RESULTS,
        earlier=earlier,
        later=later,
        family=list(filter(None, (find_run(workspace, each) for each in run.order.family))),
    )


@pages.post("/runs/<key>/cancel")
def cancel(key: str) -> Response:
    get_runner().cancel(require_run(key))
    return redirect(url_for(".result", key=key), 303)


@pages.route("/runs/<key>/delete", methods=["GET", "POST"])
def delete(key: str) -> str | Response:
    if request.method != "POST":
        return render_template("delete.html", run=require_run(key))
    get_runner().delete(require_run(key))
    return redirect(url_for(".history"), 303)


@pages.get("/runs/<key>/view/<name>")
def show(key: str, name: str) -> Response:
    """Send the report, or a plot."""
    run = require_run(key)
    if name not in (REPORT_FILE, *(plot[0] for plot in run.read_view().plots)):
        abort(404)
    if not (run.view / name).exists():
        abort(404, "This run has no such file.")
    response = send_file(run.view / name, as_attachment="download" in request.args)
    response.headers["Content-Security-Policy"] = _INERT
    return response


@pages.get("/runs/<key>/files/<name>")
def download(key: str, name: str) -> Response:
    """Send one file that the command read or wrote."""
    run = require_run(key)
    path = _list_downloads(run).get(name) or abort(404, "This run has no such file.")
    return send_file(run.work / path, "application/octet-stream", as_attachment=True)


@pages.get("/runs/<key>/result.zip")
def download_result(key: str) -> Response:
    """Send the result's folder with its report, as one file to pass on."""
    run = require_run(key)
    if not (folder := run.work / RESULT_FOLDER).is_dir():
        abort(404, "This run has no result.")
    file = tempfile.TemporaryFile()  # noqa: SIM115 (The response closes it.)
    with zipfile.ZipFile(file, "w") as archive:
        for path in [*sorted(folder.glob("[!.]*")), *run.view.glob(REPORT_FILE)]:
            archive.write(path, f"{RESULT_FOLDER}/{path.name}")
    file.seek(0)
    return send_file(file, as_attachment=True, download_name=f"{RESULT_FOLDER}.zip")


def _list_downloads(run: Run) -> dict[str, str]:
    """Return the files that the command wrote and then those that it read, by their names."""
    written = [*sorted(run.work.glob(f"{RESULT_FOLDER}/[!.]*")), *run.work.glob(ANSWERS_FILE)]
    found: dict[str, str] = {}
    for path in [*written, *sorted(run.work.glob("[!.]*"))]:
        if path.is_file():
            found.setdefault(path.name, path.relative_to(run.work).as_posix())
    return found
