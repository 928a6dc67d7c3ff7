"""Threads neither harm each other nor leave the process changed."""

import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from riskcert.process import global_generators_borrowed, seed_global_generators, warnings_ignored
from riskcert.samples import batches
from riskcert.samples.workers import one_thread


def overlap(context, meanwhile=lambda: None):
    """Enter ``context`` in two threads, of which the first to enter is the first to leave."""
    entered, may_leave = threading.Event(), threading.Event()

    def second():
        with context():
            entered.set()
            may_leave.wait()

    thread = threading.Thread(target=second)
    with context():
        thread.start()
        entered.wait()
    try:
        meanwhile()
    finally:
        may_leave.set()
        thread.join()


def test_warnings_are_ignored_in_one_thread_and_only_for_a_while():
    with warnings.catch_warnings(record=True, action="always") as shown:
        before = list(warnings.filters)
        with warnings_ignored(UserWarning):
            warnings.warn("ours", stacklevel=1)
            warnings.warn("of another kind", RuntimeWarning, stacklevel=1)
        overlap(warnings_ignored, lambda: warnings.warn("the user's", stacklevel=1))
        assert warnings.filters == before
    assert [str(each.message) for each in shown] == ["of another kind", "the user's"]


def test_the_limit_on_threads_is_as_it_was_once_all_have_left():
    with threadpool_limits(2, "blas"):
        before = threadpool_info()
        overlap(one_thread)
        assert threadpool_info() == before


def test_threads_draw_what_they_would_alone():
    def draw(seed):
        with global_generators_borrowed():
            seed_global_generators(seed)
            return [threading.Event().wait(0.001) or np.random.random() for _ in range(3)]  # noqa: NPY002

    before = np.random.get_state()[1].copy()  # noqa: NPY002
    with ThreadPoolExecutor(4) as pool:
        drawn = list(pool.map(draw, range(8)))
    assert drawn == [list(np.random.RandomState(seed).random(3)) for seed in range(8)]
    assert (np.random.get_state()[1] == before).all()  # noqa: NPY002


@pytest.mark.parametrize(
    "holder",
    [
        lambda cell: [cell],
        lambda cell: np.array([[None, cell]], object)[:, ::-1],
        lambda cell: pd.DataFrame({"a": [cell], "b": [1]}),
        lambda cell: {"a": pd.Series([cell])},
    ],
)
def test_a_copy_for_users_code_shares_no_cell(holder):
    cell = [1.0]
    (leaf,) = batches.leaves(batches.copied(holder(cell)))
    first = leaf[0] if isinstance(leaf, list) else np.asarray(leaf).ravel()[0]
    assert first == cell
    assert first is not cell
