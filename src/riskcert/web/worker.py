"""The process of one run. It does what the command would, and leaves what the page shows."""

import os
import shutil
import sys
import threading
from contextlib import suppress
from functools import partial
from pathlib import Path

import msgspec

from riskcert.errors import ProgramError, Question, RiskcertError, SolverError, TargetError
from riskcert.fields.text import build_from_text
from riskcert.formats.files import write_atomically
from riskcert.scenario.progress import shown_progress
from riskcert.tables import Table
from riskcert.tables.options import Options
from riskcert.web.jobs import FOR_RESULTS, FOR_TIME, find_fields, find_recipe
from riskcert.web.previews import list_rows
from riskcert.web.problems import as_label, describe_error
from riskcert.web.runner import kill_with_helpers
from riskcert.web.runs import Ending, Run, View, find_others, find_run
from riskcert.web.same_rows import Marks
from riskcert.web.workspace import RESULT_FOLDER, Workspace, write_stored
from riskcert.workflows import process
from riskcert.workflows.folders import REPORT_FILE
from riskcert.workflows.outcome import Outcome
from riskcert.workflows.recipes.base import CertifiedOutcome
from riskcert.workflows.running import FrontEnd, Recipe, carry_out, load_table


def perform_run(workspace: Workspace, run: Run) -> None:
    """Carry out the recipe of ``run``, record how it ended, and then write its report."""
    kind, remarks = find_recipe(run.order.command), list[str]()

    def remark(text: str) -> None:
        remarks.append(text)
        write_stored(run.view / "remarks.json", remarks)

    table = None
    try:
        recipe = build_from_text(kind, _fetch_inputs(workspace, run))
        if run.order.command not in FOR_RESULTS:
            table = _mark_table(run, recipe)
        with shown_progress(partial(write_stored, run.view / "step.json")):
            outcome = carry_out(recipe, FrontEnd(partial(as_label, kind), remark))
    except RiskcertError as error:
        problem = describe_error(error, kind)
        is_verdict = isinstance(error, TargetError | SolverError)
        is_verdict &= not isinstance(error, Question | ProgramError)
        run.end(Ending("refused" if is_verdict else "asked", problem.message), View(problem))
        return
    ending, view = Ending("done", outcome.sentence, outcome.status), _make_view(run, outcome, table)
    run.end(ending, view)
    if table is not None:
        try:
            _write_report(workspace, run)
        except RiskcertError as error:
            run.end(
                ending, msgspec.structs.replace(view, no_report=describe_error(error, kind).message)
            )


def _fetch_inputs(workspace: Workspace, run: Run) -> dict[str, list[str]]:
    """Return the run's texts, having put its inputs in the working folder."""
    typed, fields = dict(run.order.typed), find_fields(run.order.command)
    for name in run.order.files.keys() & fields.keys():
        source = workspace.root / run.order.files[name]
        if fields[name].kind == "result":  # It stays in its place, where a monitor keeps its state.
            typed[name] = [os.path.relpath(source)]
        elif source.exists():
            try:
                os.link(source, typed[name][0])
            except OSError:
                shutil.copyfile(source, typed[name][0])
    return typed


def _mark_table(run: Run, recipe: Recipe) -> Table:
    """Return the run's table, having left the marks by which later runs know its rows."""
    reading = build_from_text(Options, run.order.typed).given()
    table = load_table(run.order.typed["table"][0], reading, recipe.named_columns(), FrontEnd())
    write_stored(run.folder / "marks.json", Marks.of(table.with_left_out().frame))
    return table


def _make_view(run: Run, outcome: Outcome, table: Table | None) -> View:
    tables, plots, rows = list(outcome.tables), [], None
    if outcome.rows is not None:
        # The first rows of a series have no limits yet.
        from_end = run.order.command in FOR_TIME
        rows = list_rows(outcome.rows, "The rows with their answers", from_end)
    for picture in (run.work / RESULT_FOLDER).glob("*.png"):
        plots.append((Path(shutil.copy(picture, run.view)).name, picture.stem.capitalize(), ""))
    if not isinstance(outcome, CertifiedOutcome):
        return View(tables=tables, plots=plots, rows=rows)
    from riskcert.plots import save_figure
    from riskcert.report.figures import pictures
    from riskcert.report.rows import deciding_rows

    certificate = outcome.certificate
    if certificate.loss_range is None:
        rows = deciding_rows(certificate, table)
        for number, drawn in enumerate(pictures(certificate, outcome.saved.result, table)):
            save_figure(drawn.figure, run.view / f"plot-{number}.svg")
            plots.append((f"plot-{number}.svg", drawn.title, drawn.caption))
    return View(
        claims=[part.sentence() for part in certificate.parts],
        assumptions=list(certificate.assumptions),
        notes=list(certificate.notes),
        tables=tables,
        plots=plots,
        rows=rows,
    )


def _write_report(workspace: Workspace, run: Run) -> None:
    from riskcert.report.page import History, render_checked

    earlier = [each.describe() for each in find_others(workspace, run)[0]]
    page, _ = render_checked(
        RESULT_FOLDER,
        run.order.typed["table"][0],
        groups=None,
        reading=None,
        history=History(earlier, run.family_note),
    )
    write_atomically(run.view / REPORT_FILE, page.encode())


def _end_with_server() -> None:
    """Wait until the server's end of the standard input closes, and then end this process."""
    with suppress(OSError):
        os.read(sys.stdin.fileno(), 1)
    kill_with_helpers(os.getpid())


def main(folder: Path) -> None:
    """Perform the run in ``folder``."""
    process.take_over()
    threading.Thread(target=_end_with_server, daemon=True).start()
    workspace = Workspace(folder.parent.parent)
    if (run := find_run(workspace, folder.name)) is None:
        return
    os.chdir(run.work)
    try:
        perform_run(workspace, run)
    except Exception as error:
        fault = f"This is a fault of riskcert. {type(error).__name__}: {error}"
        reason = "There is not enough memory." if isinstance(error, MemoryError) else fault
        if run.ending is None:
            run.end(Ending("stopped", reason))
        raise


if __name__ == "__main__":
    main(Path(sys.argv[1]))
