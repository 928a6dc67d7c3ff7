"""Running tasks on joblib's active backend: processes, threads or a Dask cluster."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from numbers import Integral
from typing import Any, Literal, TypeVar

import numpy as np

from riskcert.errors import bad_argument
from riskcert.samples.batches import Batch, leaves

T = TypeVar("T")
Task = TypeVar("Task")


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


def one_thread(*, when: bool = True, openmp: bool = False) -> AbstractContextManager[object]:
    """Keep BLAS, and on request OpenMP, to one thread ``when`` the work is small.

    On a busy machine, threads that wait for each other make small products many times slower.
    """
    if not when:
        return nullcontext()
    # Finding the pools is slow, but OpenMP's may have been loaded since they were last found.
    pools = _thread_pools.__wrapped__() if openmp else _thread_pools()
    limit: AbstractContextManager[object] = pools.limit(
        limits=1, user_api=None if openmp else "blas"
    )
    return limit


@cache
def _thread_pools() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
