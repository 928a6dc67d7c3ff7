"""Starting, watching and stopping the process of each run."""

import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress

import msgspec
from filelock import BaseFileLock, FileLock, Timeout

from riskcert.web.runs import Ending, Order, Run, find_run, list_runs, list_used_files
from riskcert.web.workspace import Workspace, write_stored

_SECONDS_BETWEEN_LOOKS = 0.05
_SECONDS_TO_STOP = 10
_CANCELLED = Ending("stopped", "It was cancelled.")
_INTERRUPTED = Ending("stopped", "It was still running when riskcert was closed.")
_CRASHED = Ending("stopped", "Its process ended without a result. The memory may have run out.")


class Runner:
    """Gives each run a process, as many at a time as there are cores.

    A run is under way while its lock is held, which a second server on the same folder sees too.
    """

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._cores = threading.Semaphore(os.cpu_count() or 1)
        # Looking at a run's lock takes it for a moment, which no other thread may see.
        self._looking = threading.RLock()
        for run in list_runs(workspace):
            if run.ending is None:
                self.is_running(run)

    def start(self, key: str, order: Order) -> None:
        """Start a run, unless the one with this key is under way or has its answer."""
        (folder := self._workspace.root / "runs" / key).mkdir(exist_ok=True)
        with self._looking:
            if (earlier := find_run(self._workspace, key)) is not None:
                if self.is_running(earlier) or _has_answer(earlier):
                    return
                earlier.clear()
                # It keeps its place among the runs that it may have shaped, or was declared with.
                # One that showed nothing is a new choice, which all runs since may have shaped.
                if order.family or _gave_result(earlier):
                    order = msgspec.structs.replace(order, started=earlier.order.started)
            run = Run(folder, order)
            (lock := _lock(run)).acquire(timeout=_SECONDS_TO_STOP)
            for name in ("ending.json", "cancel"):
                (folder / name).unlink(missing_ok=True)
            run.work.mkdir(exist_ok=True)
            run.view.mkdir(exist_ok=True)
            write_stored(folder / "order.json", order)
        threading.Thread(target=self._watch, args=(run, lock), daemon=True).start()

    def is_running(self, run: Run) -> bool:
        """Return whether ``run`` is under way. One that a closed server left gets its ending."""
        with self._looking:
            try:
                with _lock(run).acquire(timeout=0):
                    _end_unless_ended(run, _INTERRUPTED)
            except Timeout:
                return True
        return False

    def cancel(self, run: Run) -> None:
        """Stop ``run``, and wait until it has stopped."""
        (run.folder / "cancel").touch()
        with suppress(Timeout), _lock(run).acquire(timeout=_SECONDS_TO_STOP):
            pass

    def delete(self, run: Run) -> None:
        """Remove all of ``run`` but its command and its sentence, and uploads that only it used."""
        self.cancel(run)
        ending = Run(run.folder, run.order).ending or _CANCELLED
        # A message may quote a cell.
        sentence = ending.sentence if ending.state in ("done", "stopped") else "It gave no result."
        run.end(msgspec.structs.replace(ending, sentence=sentence, is_deleted=True))
        run.clear()
        self._workspace.remove_files(run.order.files.values(), list_used_files(self._workspace))

    def _watch(self, run: Run, lock: BaseFileLock) -> None:
        is_cancelled = (run.folder / "cancel").exists
        try:
            while not is_cancelled():
                if self._cores.acquire(timeout=_SECONDS_BETWEEN_LOOKS):
                    try:
                        _work_in_process(run)
                    finally:
                        self._cores.release()
                    break
        finally:
            _end_unless_ended(run, _CANCELLED if is_cancelled() else _CRASHED)
            lock.release()


def _work_in_process(run: Run) -> None:
    # With -P, no upload in the working folder can pose as a module.
    command = [sys.executable, "-P", "-m", "riskcert.web.worker", str(run.folder)]
    paths = os.pathsep.join(filter(os.path.isabs, sys.path))
    with subprocess.Popen(
        command,
        cwd=run.folder,
        env=os.environ | {"PYTHONPATH": paths},
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        start_new_session=True,
    ) as process:
        while process.poll() is None and not (run.folder / "cancel").exists():
            with suppress(subprocess.TimeoutExpired):
                process.wait(_SECONDS_BETWEEN_LOOKS)
        if process.returncode is None:
            kill_with_helpers(process.pid)


def kill_with_helpers(pid: int) -> None:
    """End a run's process, and those that it started."""
    with suppress(ProcessLookupError):
        if sys.platform == "win32":
            os.kill(pid, signal.SIGTERM)
        else:
            os.killpg(pid, signal.SIGKILL)


def _lock(run: Run) -> BaseFileLock:
    return FileLock(run.folder / "lock", thread_local=False)


def _has_answer(run: Run) -> bool:
    return _gave_result(run) and not run.is_deleted


def _gave_result(run: Run) -> bool:
    return run.ending is not None and run.ending.state in ("done", "refused")


def _end_unless_ended(run: Run, ending: Ending) -> None:
    if not (run.folder / "ending.json").exists():
        run.end(ending)
