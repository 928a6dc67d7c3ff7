"""Fits in threads hide their own models' output, and no one else's."""

import logging
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd

from riskcert.private import ModelSelector
from riskcert.private.models import _ask_one_by_one

X = np.linspace(0, 1, 12)[:, None]
Y = X[:, 0] > 0.5


def speak(text):
    print(text)
    print(text, file=sys.stderr)
    logging.getLogger("model").error(text)
    warnings.warn(text, stacklevel=1)


def describe_process():
    changed = sys.stdout, sys.stderr, logging.Logger.handle, threading.Thread.start
    return (*changed, logging.root.manager.disable, list(warnings.filters))


def choose(*models):
    return ModelSelector(models, 50, [False, True], holdout=0, random_state=0).fit(X, Y).index_


def test_threads_give_the_serial_choice_and_leave_no_trace(capfd, caplog, recwarn):
    def right(rows):
        speak("secret \ud800")
        helper = threading.Thread(target=print, args=["secret"])
        helper.start()
        helper.join()
        return rows[:, 0] > 0.5

    def wrong(rows):
        return ~right(rows)

    found = describe_process()
    with ThreadPoolExecutor(4) as pool:
        chosen = list(pool.map(choose, [right, wrong] * 4, [wrong, right] * 4))
    assert chosen == [0, 1] * 4
    assert describe_process() == found
    assert (capfd.readouterr(), caplog.messages, list(recwarn)) == (("", ""), [], [])


def test_another_thread_is_heard_during_a_fit(capfd, caplog, recwarn):
    inside, spoken = threading.Event(), threading.Event()

    def waiting(rows):
        inside.set()
        spoken.wait(10)
        speak("secret")
        return rows[:, 0] > 0.5

    with ThreadPoolExecutor(1) as pool:
        fit = pool.submit(choose, waiting)
        assert inside.wait(10)
        speak("mine")
        spoken.set()
    assert fit.result() == 0
    assert capfd.readouterr() == ("mine\n", "mine\n")
    assert caplog.messages == [str(warning.message) for warning in recwarn] == ["mine"]


def test_a_pool_that_a_model_started_is_hidden_in_every_fit_and_heard_after(capfd):
    with ThreadPoolExecutor(1) as pool:
        for _ in range(2):
            choose(lambda rows: pool.submit(print, "secret").result())
        pool.submit(print, "mine").result()
    assert capfd.readouterr().out == "mine\n"


def test_a_model_cannot_write_to_the_rows():
    def clearing(rows):
        rows.iloc[0, 0].clear()
        return True

    rows = pd.DataFrame({"visits": [[1], [2]]})
    ModelSelector([clearing], 1, [False, True]).fit(rows, [True, False])
    _ask_one_by_one(clearing, [False, True], rows)
    assert rows["visits"].tolist() == [[1], [2]]
