"""The application, and the server that only this user's browser can reach."""

import hmac
import secrets
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from flask import Flask, Response, render_template
from waitress.server import create_server
from werkzeug import Request
from werkzeug.exceptions import Forbidden, HTTPException
from werkzeug.utils import redirect

from riskcert import formats
from riskcert.errors import InputError, Option, RiskcertError, in_words, join_parts
from riskcert.tables.reading import MAX_BYTES
from riskcert.web import results, steps
from riskcert.web.jobs import OFFERS
from riskcert.web.runner import Runner
from riskcert.web.runs import list_used_files
from riskcert.web.workspace import Workspace

_LOOPBACK = "127.0.0.1"
# A form's other fields, such as a typed program, may add this much to its table.
_FORM_BYTES = 2**20
_MOST_FORM_FIELDS = 10_000
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self' data:; connect-src 'self'; form-action 'self'; frame-ancestors 'none'; "
    "base-uri 'none'",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "private, no-cache",
}


class Guard:
    """Lets a request through only with the token, to our own host, and from our own pages.

    The token leads each path. A cookie would also be sent to any other server on this machine.
    """

    def __init__(self, application: WSGIApplication) -> None:
        self._application = application
        self.token = secrets.token_urlsafe(24)

    def __call__(self, environ: WSGIEnvironment, start: StartResponse) -> Iterable[bytes]:
        request, port = Request(environ, shallow=True), environ["SERVER_PORT"]
        host = request.headers.get("Host")
        # Another site can point its own name at this machine, or post a form to it.
        if host not in (f"{_LOOPBACK}:{port}", f"localhost:{port}"):
            return Forbidden("This page has another address.")(environ, start)
        if request.headers.get("Origin") not in (None, f"http://{host}"):
            return Forbidden("Only riskcert's own pages may send this.")(environ, start)
        if request.path == "/" and self._is_token(request.args.get("token", "")):
            return redirect(f"/{self.token}/", 303)(environ, start)
        first, slash, rest = environ["PATH_INFO"].removeprefix("/").partition("/")
        if not self._is_token(first):
            return Forbidden("Open the address that `riskcert ui` printed last.")(environ, start)
        return self._application(
            environ | {"SCRIPT_NAME": f"/{first}", "PATH_INFO": slash + rest}, start
        )

    def _is_token(self, text: str) -> bool:
        return hmac.compare_digest(text.encode(), self.token.encode())


def create_application(folder: Path) -> Flask:
    """Return the pages for the workspace in ``folder``, without their `Guard`."""
    workspace = Workspace(folder)
    workspace.remove_stale(list_used_files(workspace))
    application = Flask(__package__)
    application.extensions |= {"workspace": workspace, "runner": Runner(workspace)}
    application.config |= {
        "MAX_CONTENT_LENGTH": MAX_BYTES + _FORM_BYTES,
        "MAX_FORM_MEMORY_SIZE": _FORM_BYTES,
        "MAX_FORM_PARTS": _MOST_FORM_FIELDS,
    }
    application.jinja_options = {"trim_blocks": True, "lstrip_blocks": True}
    application.jinja_env.globals |= {
        "offers": OFFERS,
        "max_bytes": MAX_BYTES,
        "version": formats.RELEASE,
    }
    application.register_blueprint(steps.pages)
    application.register_blueprint(results.pages)

    @application.after_request
    def add_headers(response: Response) -> Response:
        for name, value in _HEADERS.items():
            response.headers.setdefault(name, value)
        return response

    @application.errorhandler(HTTPException)
    def explain(error: HTTPException) -> tuple[str, int]:
        return render_template("error.html", message=error.description), error.code or 500

    @application.errorhandler(RiskcertError)
    def refuse(error: RiskcertError) -> tuple[str, int]:
        return render_template("error.html", message=join_parts(error.parts, in_words)), 400

    return application


def open_server(folder: Path, port: int) -> tuple[Any, str]:
    """Return a Waitress server that listens already, and its address. Port 0 is any free one."""
    guard = Guard(create_application(folder))
    try:
        # Waitress refuses a larger request by its header, before it stores any of it.
        server: Any = create_server(
            guard,
            host=_LOOPBACK,
            port=port,
            threads=8,
            max_request_body_size=MAX_BYTES + _FORM_BYTES,
        )
    except OSError as error:
        message = f"Cannot listen on port {port}: {error.strerror}. Choose another "
        raise InputError(message, Option("port"), ".") from error
    return server, f"http://{_LOOPBACK}:{server.effective_port}/?token={guard.token}"
