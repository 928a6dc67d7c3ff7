"""What every page reaches for: the workspace, the runner, and its own draft or run."""

from flask import abort, current_app, redirect, url_for
from werkzeug import Response

from riskcert.web.runner import Runner
from riskcert.web.runs import Run, find_run
from riskcert.web.workspace import Draft, Workspace


def get_workspace() -> Workspace:
    """Return the workspace of the application that serves this request."""
    workspace: Workspace = current_app.extensions["workspace"]
    return workspace


def get_runner() -> Runner:
    """Return the runner of the application that serves this request."""
    runner: Runner = current_app.extensions["runner"]
    return runner


def require_draft(key: str) -> Draft:
    """Return a draft whose files are still there, or end the request."""
    workspace = get_workspace()
    draft = workspace.find_draft(key) or abort(404, "There is no such form.")
    if not all((workspace.root / place).exists() for place in draft.files.values()):
        abort(410, "A file of this form has been deleted. Choose it again.")
    return draft


def require_run(key: str) -> Run:
    """Return a run, or end the request."""
    return find_run(get_workspace(), key) or abort(404, "There is no such run.")


def go_to(step: str, draft: Draft, **query: str) -> Response:
    """Return the redirection to a step of ``draft``. Reloading that page sends nothing again."""
    key = get_workspace().save_draft(draft)
    return redirect(url_for(f"steps.{step}", key=key, **query), 303)  # type: ignore[arg-type]
