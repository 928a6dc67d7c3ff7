"""Decoding a file in a process of its own.

One changed byte in a Parquet or mat file can abort Polars or SciPy, and the caller with them.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from tempfile import TemporaryFile
from typing import TypeVar

from riskcert.errors import RiskcertError

T = TypeVar("T")


def call_isolated(function: Callable[..., T], *arguments: object) -> T:
    """Return ``function(*arguments)``, or raise what it raises, from a fresh interpreter."""
    # A pipe would take several times as long as these files.
    with TemporaryFile() as request, TemporaryFile() as reply:
        pickle.dump((function, arguments), request)
        request.seek(0)
        command = [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
        status = subprocess.call(
            command, stdin=request, stdout=reply, stderr=subprocess.DEVNULL, env=environment
        )
        if status != 0:
            raise RuntimeError("it is damaged, or too large for the memory")
        reply.seek(0)
        outcome: T | Exception = pickle.load(reply)  # Written by serve, not by a user.
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def serve() -> None:
    """Answer one `call_isolated`, from standard input to standard output."""
    function, arguments = pickle.load(sys.stdin.buffer)
    try:
        outcome = function(*arguments)
    except Exception as error:
        # A library's own errors may not survive pickling.
        outcome = error if isinstance(error, RiskcertError) else RuntimeError(str(error))
    pickle.dump(outcome, sys.stdout.buffer)
