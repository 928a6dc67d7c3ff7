import os
import shutil
import signal
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from sklearn.model_selection import cross_val_score

from riskcert.errors import BudgetError, FileError, InputError
from riskcert.private import Ledger, RuleClassifier, losses, select, select_by_risk
from riskcert.private import ledger as ledger_module
from tests.support import run, run_json

SAMPLE = Path(__file__).parents[1] / "released" / "ledger-1.sqlite"
X = np.linspace(0, 1, 50)[:, None]
Y = X[:, 0] > 0.5
# Says when it is ready, waits for a line, and then reports each draw that it has made.
SPENDER = """
import sys
from riskcert.errors import BudgetError
from riskcert.private import select
print(flush=True)
input()
try:
    while True:
        print(select([0], 0.001, ledger=sys.argv[1]), flush=True)
except BudgetError:
    pass
"""


@pytest.fixture
def ledger(tmp_path):
    return Ledger.create(tmp_path / "a #1? 100%.ledger", 0.3)


def spenders(ledger, count):
    command, pipe = [sys.executable, "-c", SPENDER, ledger.path], subprocess.PIPE
    started = [subprocess.Popen(command, stdin=pipe, stdout=pipe, bufsize=0) for _ in range(count)]
    for process in started:
        process.stdout.readline()
    for process in started:
        process.stdin.write(b"\n")
    return started


def test_three_tenths_are_three_tenths(ledger):
    select([0], np.float32(0.1), ledger=ledger)
    select_by_risk([0], 0.1, 1, 1, ledger=ledger.path)
    RuleClassifier(0.1, (0, 1), [0, 1], ledger=str(ledger.path)).fit(X, Y)
    with pytest.raises(BudgetError, match=r"has 0 of 0\.3 left"):
        ledger.charge(1e-300)
    assert ledger.statement().spent == Fraction(3, 10)


def test_cross_validation_shares_one_budget(ledger):
    with pytest.raises(BudgetError):
        cross_val_score(
            RuleClassifier(0.3, (0, 1), [0, 1], ledger=ledger), X, Y, error_score="raise"
        )
    assert len(ledger.statement().charges) == 1


def test_threads_share_one_budget(ledger):
    with ThreadPoolExecutor(8) as pool:
        tries = [pool.submit(ledger.charge, 0.02) for _ in range(24)]
    assert sum(attempt.exception() is None for attempt in tries) == 15


def test_processes_share_one_budget(ledger):
    ledger.charge(0.24)
    draws = [process.communicate()[0].count(b"\n") for process in spenders(ledger, 6)]
    assert sum(draws) == 60
    assert ledger.statement().remaining == 0


def test_a_killed_process_loses_no_charge(ledger):
    draws = 0
    for killed in (1, 2, 3):
        [process] = spenders(ledger, 1)
        process.stdout.readline()
        os.kill(process.pid, signal.SIGKILL)
        draws += 1 + process.communicate()[0].count(b"\n")
        assert draws <= len(ledger.statement().charges) <= draws + killed


def test_a_bad_setting_is_free_but_a_fit_that_has_read_rows_is_not(ledger, monkeypatch):
    for settings in ({"bounds": (1, 0)}, {"beta": 2}, {"random_state": 0}, {"adjacency": ""}):
        with pytest.raises(InputError):
            RuleClassifier(
                0.1, **{"bounds": (0, 1), "classes": [0, 1], **settings}, ledger=ledger
            ).fit(X, Y)
    assert ledger.statement().spent == 0
    monkeypatch.setattr(losses.Misclassification, "find_kinds", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        RuleClassifier(0.1, (0, 1), [0, 1], ledger=ledger).fit(X, Y)
    assert ledger.statement().spent == Fraction(1, 10)


def test_charges_that_do_not_add_up_are_refused(ledger):
    RuleClassifier(0.1, (0, 1), [0, 1], ledger=ledger).fit(X, Y, groups=range(50))
    with pytest.raises(BudgetError, match="'add-remove group'"):
        select([0], 0.1, ledger=ledger)


def test_risk_weights_can_be_charged_under_either_adjacency(ledger):
    select([0], 0.1, "replace-one", ledger=ledger)
    select_by_risk([0], 0.1, 1, 1, ledger=ledger, adjacency="replace-one")
    assert ledger.statement().spent == Fraction(2, 10)


def test_a_misspelt_charge_does_not_lock_the_ledger(ledger):
    for wrong in ({"adjacency": "add_remove"}, {"unit": "person"}):
        with pytest.raises(InputError):
            ledger.charge(0.1, **wrong)
    with pytest.raises(InputError, match="path of a ledger"):
        Ledger(None)
    ledger.charge(0.3)


def test_a_missing_ledger_is_not_made_anew(ledger):
    ledger.path.unlink()
    with pytest.raises(FileError, match="no ledger"):
        select([0], 0.1, ledger=ledger)
    assert not ledger.path.exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("UPDATE charges SET epsilon = '-1'", "damaged"),
        ("UPDATE charges SET epsilon = NULL", "damaged"),
        ("DELETE FROM budget", "damaged"),
        ("DROP TABLE charges", "Cannot use"),
        ("PRAGMA user_version = 2", "Upgrade"),
        ("PRAGMA application_id = 0", "not a riskcert ledger"),
    ],
)
def test_a_damaged_ledger_is_refused(change, message, tmp_path):
    path = shutil.copy(SAMPLE, tmp_path)
    edit(path, change)
    with pytest.raises(FileError, match=message):
        Ledger(path)


def edit(path, script):
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        database.executescript(script)


def test_a_charge_reads_no_earlier_one(tmp_path, monkeypatch):
    path = shutil.copy(SAMPLE, tmp_path)
    Ledger(path).charge(0.1)
    with monkeypatch.context() as patched:
        patched.setattr(ledger_module, "Charge", lambda *_: pytest.fail("read a charge"))
        select([0], 0.3, ledger=path)
        with pytest.raises(BudgetError, match=r"has 0\.1 of"):
            select([0], 0.2, ledger=path)
    assert Ledger(path).statement().spent == Fraction(14, 10)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        # This is how earlier releases charge.
        ("INSERT INTO charges VALUES ('', '1/20', 'add-remove row', '')", r"has 0\.05 of"),
        ("UPDATE charges SET epsilon = '1/5' WHERE rowid = 1", "has 0 of"),
        ("DELETE FROM charges WHERE rowid = 1", r"has 0\.2 of"),
        ("UPDATE charges SET epsilon = '-1' WHERE rowid = 1", "damaged"),
        ("DROP TRIGGER forget_total_on_update; UPDATE charges SET epsilon = NULL", "damaged"),
        ("UPDATE total SET spent = '0/1'", r"has 0\.1 of"),
        ("DROP TABLE total", r"has 0\.1 of"),
        ("DELETE FROM budget", "damaged"),
    ],
)
def test_the_kept_total_hides_no_change(ledger, change, message):
    ledger.charge(0.1)
    ledger.charge(0.1)
    edit(ledger.path, change)
    with pytest.raises((BudgetError, FileError), match=message):
        ledger.charge(0.3)


def test_a_changed_byte_frees_no_budget_and_is_reported(ledger):
    ledger.charge(Fraction(2, 7))
    ledger.path.write_bytes(ledger.path.read_bytes().replace(b"2/7add", b"1/7add"))
    with pytest.raises(BudgetError):
        ledger.charge(0.1)
    with pytest.raises(FileError, match="do not add up"):
        ledger.statement()


def test_a_full_disk_leaves_nothing_in_the_way(tmp_path):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (512, limits[1]))
    try:
        with pytest.raises(FileError):
            Ledger.create(tmp_path / "ledger", 3)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list(tmp_path.iterdir())
    assert Ledger.create(tmp_path / "ledger", 3).statement().remaining == 3


def test_the_command_shows_a_saved_ledger():
    assert run("ledger", SAMPLE).stdout.startswith("Spent 1 of epsilon = 1.5; 0.5 is left.")
    shown = run_json("ledger", SAMPLE)
    assert (shown["remaining"], shown["charges"][0]["protects"]) == (0.5, "add-remove row")


def test_the_command_never_resets_a_ledger(tmp_path):
    path = tmp_path / "ledger"
    assert run("ledger", path, "--budget", "-1").exit_code == 2
    assert run_json("ledger", path, "--budget", 2)["budget"] == 2
    assert run("ledger", path, "--budget", 9).exit_code == 2
    assert run_json("ledger", path)["budget"] == 2
    assert run("ledger", __file__).exit_code == 2


def test_each_front_end_says_in_its_own_words_how_to_make_a_ledger(tmp_path):
    with pytest.raises(FileError, match=r"riskcert\.private\.Ledger\.create and budget="):
        Ledger(tmp_path / "missing")
    assert "`riskcert ledger` and --budget" in run("ledger", tmp_path / "missing").output
