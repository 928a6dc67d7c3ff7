"""The pages up to a run: the table, how its rows were collected, the job, and its settings."""

import dataclasses
import io
import secrets
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, get_args

from flask import Blueprint, abort, redirect, render_template, request, url_for
from msgspec.structs import replace
from werkzeug import Response

from riskcert.bounds import holdout
from riskcert.certificate import confidence_text, risk_text
from riskcert.commands.lines import command_line
from riskcert.errors import RiskcertError
from riskcert.fields import Field, fields_of
from riskcert.fields.shared import DEFAULT_BETA
from riskcert.tables.options import Options
from riskcert.web import programs
from riskcert.web.context import get_runner, get_workspace, go_to, require_draft, require_run
from riskcert.web.controls import (
    Control,
    Typed,
    add_answer,
    make_control,
    read_answer,
    read_controls,
)
from riskcert.web.examples import EXAMPLES
from riskcert.web.jobs import (
    FOR_RESULTS,
    FOR_SAMPLES,
    FOR_TIME,
    Collected,
    find_fields,
    find_offers,
    find_recipe,
)
from riskcert.web.orders import build_recipe, find_beta, make_orders
from riskcert.web.previews import Preview, open_preview, read_outer_lines
from riskcert.web.problems import Problem, describe_error
from riskcert.web.runs import find_tries, list_runs
from riskcert.web.same_rows import Marks
from riskcert.web.workspace import RESULT_FOLDER, Draft

pages = Blueprint("steps", __name__)

_RUNS_AT_HOME = 5
# The question of how the rows were collected sets these, and no later form does.
_SAMPLING = ("group", "per")


@pages.get("/")
def home() -> str:
    runs = [run for run in list_runs(get_workspace()) if not run.is_deleted][:_RUNS_AT_HOME]
    return render_template("home.html", examples=EXAMPLES, uses=FOR_RESULTS, runs=runs)


@pages.post("/tables")
def take_table() -> Response:
    typed: Typed = {}
    if example := EXAMPLES.get(name := request.form.get("example", "")):
        place = get_workspace().save_file((f"{name}.csv", io.BytesIO(example.write())))
        typed = {field: [text] for field, text in example.typed.items()}
    elif upload := request.files.get("table"):
        place = get_workspace().save_file((upload.filename or "", upload.stream))
    else:
        abort(400, "Choose a table first.")
    return go_to("table", Draft(typed=typed, files={"table": place}))


@pages.route("/forms/<key>/table", methods=["GET", "POST"])
def table(key: str) -> str | Response:
    draft, fields = _require_table(key), fields_of(Options)
    if request.method == "POST":
        changed = _retype(draft, read_controls(fields, request.form))
        # New options are shown at work before the form goes on.
        return go_to("rows", draft) if changed == draft else go_to("table", changed, changed="1")
    preview, problem = _read(draft)
    return render_template(
        "table.html",
        **_describe(key, draft, preview, problem),
        **_arrange(
            draft, [make_control(each, Options, draft.typed, preview) for each in fields], problem
        ),
        lines=problem and read_outer_lines(get_workspace().root / draft.files["table"]),
    )


@pages.route("/forms/<key>/rows", methods=["GET", "POST"])
def rows(key: str) -> str | Response:
    draft = _require_table(key)
    if (preview := _read(draft)[0]) is None:
        return go_to("table", draft)
    if request.method == "POST":
        answer: Any = request.form.get("collected")
        typed = {name: request.form.getlist(name) * (answer == "several") for name in _SAMPLING}
        # No answer vouches for the rows: the screen for dependence judges them all the same.
        typed["independent"] = []
        draft = replace(_retype(draft, typed), command=None, collected=None)
        if answer not in get_args(Collected):
            return go_to("rows", draft, missing="collected")
        if answer == "several" and "group" not in draft.typed:
            return go_to("rows", draft, missing="group", offered="several")
        draft = replace(draft, collected=answer)
        return go_to("job", _change_declared(draft, partial(_retype, typed=typed)))
    field = dataclasses.replace(find_fields("region")["group"], required=True)
    group = make_control(field, find_recipe("region"), draft.typed, preview)
    return render_template("rows.html", **_describe(key, draft, preview, None), group=group)


@pages.route("/forms/<key>/job", methods=["GET", "POST"])
def job(key: str) -> str | Response:
    if (draft := _require_table(key)).collected is None:
        return go_to("rows", draft)
    valid = find_offers(draft.collected)
    if request.method == "POST" and (command := request.form.get("command")) in valid:
        return go_to("settings", replace(draft, command=command))
    preview = _read(draft)[0]
    about = _describe(key, draft, preview, None)
    return render_template("job.html", **about, valid=valid, best=_find_best(draft, preview))


@pages.get("/use/<command>")
def use_result(command: str) -> Response:
    """Open the form of a command that takes a result: that of a run, or one to upload."""
    if command not in FOR_RESULTS:
        abort(404)
    files = {}
    if "run" in request.args:
        run = require_run(request.args["run"])
        name = next(name for name, each in find_fields(command).items() if each.kind == "result")
        files[name] = (run.work / RESULT_FOLDER).relative_to(get_workspace().root).as_posix()
        if command == "verify":
            files["table"] = run.order.files["table"]
    return go_to("settings", Draft(command, files=files, occasion=secrets.token_hex(8)))


@pages.route("/forms/<key>/settings", methods=["GET", "POST"])
def settings(key: str) -> str | Response:
    if (draft := require_draft(key)).command is None:
        return go_to("job", draft)
    command, recipe = draft.command, find_recipe(draft.command)
    fields = [
        field
        for field in fields_of(recipe)
        if (field.is_input or not field.is_local)
        and not (draft.collected and field.name in ("table", *_SAMPLING))
    ]
    if request.method == "POST":
        return _act_on(_read_settings(draft, fields))
    preview, problem = _read(draft) if draft.collected else (None, None)
    if "after" in request.args:
        problem = require_run(request.args["after"]).read_view().problem
    elif "check" in request.args:
        problem = _find_problem(draft)
    controls = [make_control(field, recipe, draft.typed, preview) for field in fields]
    return render_template(
        "settings.html",
        **_describe(key, draft, preview, problem),
        **_arrange(draft, controls, problem),
        best=_find_best(draft, preview),
        may_declare=command in FOR_SAMPLES,
        declared={each: command_line(build_recipe(require_draft(each))) for each in draft.declared},
        tries=find_tries(get_workspace(), draft.files["table"], Marks()) if draft.collected else [],
        box=problem and problem.place and programs.find_box(problem.place),
    )


def _read_settings(draft: Draft, fields: list[Field]) -> Draft:
    """Return ``draft`` with the texts and the files that were posted."""
    workspace, typed, files = get_workspace(), read_controls(fields, request.form), {**draft.files}
    for field in (field for field in fields if field.is_input):
        posted = request.files.getlist(field.name)
        uploads = [(each.filename, each.stream) for each in posted if each.filename]
        if field.kind == "program":
            boxes = {box: request.form.get(f"program.{box}", "") for box in programs.BOXES}
            typed |= {f"program.{box}": [text] for box, text in boxes.items()}
            if boxes["source"] != "file":
                uploads = [(programs.PROGRAM_FILE, io.BytesIO(programs.write_program(boxes)))]
            elif draft.typed.get("program.source") != ["file"]:
                files.pop(field.name, None)
        if uploads:
            is_result = field.kind == "result"
            saved = workspace.save_result(uploads) if is_result else workspace.save_file(uploads[0])
            files[field.name] = saved
    return replace(_retype(draft, typed), files=files)


def _act_on(draft: Draft) -> Response:
    """Return the page after the settings' button: the run, or the form again."""
    workspace = get_workspace()
    if withdrawn := request.form.get("withdraw"):
        kept = [each for each in draft.declared if each != withdrawn]
        return go_to("settings", replace(draft, declared=kept))
    # These answers say that the rows were collected otherwise, so that question comes again.
    name, texts = read_answer(request.form)
    if draft.collected and (name in _SAMPLING or name in FOR_TIME):
        draft = replace(_retype(draft, {name: texts}), command=None, collected=None)
        return go_to("rows", draft, offered="time" if name in FOR_TIME else "several")
    # A question is about the table, so its answer holds for the declared runs too.
    draft = _change_declared(draft, _take_answer)
    if _find_problem(draft) is not None:
        return go_to("settings", draft, check="1")
    keys = list(dict.fromkeys([*draft.declared, workspace.save_draft(replace(draft, declared=[]))]))
    if "declare" in request.form and draft.command in FOR_SAMPLES:
        return go_to("settings", replace(draft, declared=keys))
    orders = make_orders(list(map(require_draft, keys)))
    for key, order in orders.items():
        # The way back to its form keeps the others declared.
        others = [each for each in keys if each != order.draft]
        form = workspace.save_draft(replace(require_draft(order.draft), declared=others))
        get_runner().start(key, replace(order, draft=form))
    return redirect(url_for("results.result", key=next(iter(orders))), 303)


def _change_declared(draft: Draft, change: Callable[[Draft], Draft]) -> Draft:
    """Return ``draft`` with each declared run changed, and without those that are then invalid."""
    kept = []
    for key in draft.declared:
        other = replace(change(require_draft(key)), collected=draft.collected)
        if other.command in find_offers(other.collected or "one") and not _find_problem(other):
            kept.append(get_workspace().save_draft(other))
    return replace(draft, declared=kept)


def _take_answer(draft: Draft) -> Draft:
    """Return a declared run with the posted answer, unless it has a setting of its own there."""
    fields = find_fields(draft.command or "").values()
    answered = add_answer(draft.typed, fields, request.form)
    own = {name: texts for name, texts in draft.typed.items() if not {*texts} <= {*answered[name]}}
    return _retype(draft, answered | own)


def _require_table(key: str) -> Draft:
    draft = require_draft(key)
    return abort(404) if draft.command in FOR_RESULTS else draft


def _retype(draft: Draft, typed: Typed) -> Draft:
    """Return ``draft`` with these texts. Blank fields are left out, so equal forms are equal."""
    merged = {name: texts for name, texts in (draft.typed | typed).items() if any(texts)}
    return replace(draft, typed=merged)


def _read(draft: Draft) -> tuple[Preview | None, Problem | None]:
    """Return the draft's table, or else the reader's question."""
    try:
        return open_preview(get_workspace().root / draft.files["table"], draft.typed), None
    except RiskcertError as error:
        return None, describe_error(error, Options)


def _find_problem(draft: Draft) -> Problem | None:
    try:
        build_recipe(draft)
    except RiskcertError as error:
        return describe_error(error, find_recipe(draft.command or ""))
    return None


def _find_best(draft: Draft, preview: Preview | None) -> dict[str, str] | None:
    """Return the bound that the samples would earn if all were counted and none failed."""
    group = next(iter(draft.typed.get("group", [])), None)
    if draft.collected == "time" or not preview or not (count := preview.count_samples(group)):
        return None
    beta = DEFAULT_BETA
    with suppress(RiskcertError):  # The form is not complete yet.
        beta = find_beta(draft)
    beta /= len(draft.declared) + 1
    return {
        "samples": f"{count:,} {'rows' if group is None else 'units'}",
        "risk": risk_text(float(holdout(0, count, beta))),
        "confidence": confidence_text(beta),
    }


def _describe(
    key: str, draft: Draft, preview: Preview | None, problem: Problem | None
) -> dict[str, Any]:
    names = {field: _name_input(get_workspace().root / at) for field, at in draft.files.items()}
    return {"key": key, "draft": draft, "preview": preview, "problem": problem, "names": names}


def _name_input(path: Path) -> str:
    """Return a file's name, or the names in a result's folder."""
    return ", ".join(sorted(each.name for each in path.glob("[!.]*"))) or path.name


def _arrange(
    draft: Draft, controls: list[Control], problem: Problem | None
) -> dict[str, list[Control]]:
    """Return the controls that show at first, the further ones, and those of the reader."""
    # An answer that needs no typing is a control of the question itself.
    asked = [problem.field, *(c.name for c in problem.choices if not c.texts)] if problem else []
    found: dict[str, list[Control]] = {"first": [], "more": [], "reading": []}
    for control in controls:
        field = control.field
        # Vouching is offered only as an answer, once the screen has said what it saw.
        if field.name == "independent" and not control.is_changed and field.name not in asked:
            continue
        # A result says itself how its rows are read and grouped.
        is_usual = field.is_input if draft.command in FOR_RESULTS else field.first
        is_first = is_usual or field.required or control.is_changed or field.name in asked
        found["first" if is_first else "reading" if field.within else "more"].append(control)
    found["first"].sort(key=lambda control: not control.field.is_input)
    return found
