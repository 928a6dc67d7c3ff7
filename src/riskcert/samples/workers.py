"""Running tasks on joblib's active backend: processes, threads or a Dask cluster."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from numbers import Integral
from typing import Any, Literal, TypeVar

import numpy as np

from riskcert.errors import bad_argument
from riskcert.samples.batches import Batch, leaves

T = TypeVar("T")
Task = TypeVar("Task")

_blas_lock = threading.Lock()


def worker_count(n_jobs: int | None) -> int:
    """Return how many workers ``n_jobs`` stands for. None means 1."""
    if n_jobs is None:
        return 1
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise bad_argument("n_jobs", "a number of workers, or -1 for one on each core", n_jobs)
    from joblib import effective_n_jobs

    return int(effective_n_jobs(n_jobs))


def jobs_for(batch: Batch, n_jobs: int | None) -> int | None:
    """Return ``n_jobs``, or None if other processes would see other rows than ``batch`` holds.

    joblib opens a memory map anew in each worker, which loses copy-on-write changes.
    """
    for leaf in leaves(batch):
        array = leaf
        while isinstance(array, np.ndarray):
            if isinstance(array, np.memmap) and array.mode == "c":
                return None
            array = array.base
    return n_jobs


def run_each(
    function: Callable[[Task], T],
    tasks: Iterable[Task],
    n_jobs: int | None,
    prefer: Literal["threads"] | None = None,
) -> Iterable[T]:
    """Yield ``function(task)`` for each task, in order."""
    if worker_count(n_jobs) == 1:
        return map(function, tasks)
    from joblib import Parallel, delayed

    parallel = Parallel(n_jobs, prefer=prefer, return_as="generator")
    results: Iterable[T] = parallel(delayed(function)(task) for task in tasks)
    return results


@contextmanager
def one_thread(*, when: bool = True, openmp: bool = False) -> Iterator[None]:
    """Keep BLAS, and on request OpenMP, to one thread ``when`` the work is small.

    On a busy machine, threads that wait for each other make small products many times slower.
    """
    with ExitStack() as stack:
        # The limit of BLAS is the process's. A second thread would save our 1, and restore that.
        if when and _blas_lock.acquire(blocking=False):
            stack.callback(_blas_lock.release)
            for pool in _blas_pools():
                if (threads := pool.num_threads) != 1:
                    stack.callback(pool.set_num_threads, threads)
                    pool.set_num_threads(1)
        if when and openmp:
            # Finding the pools is slow, but OpenMP's may have been loaded since they were last
            # found. Its limit is this thread's own.
            stack.enter_context(_find_pools("openmp").limit(limits=1))
        yield


@cache
def _blas_pools() -> list[Any]:
    return list(_find_pools("blas").lib_controllers)


def _find_pools(kind: str) -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api=kind)
