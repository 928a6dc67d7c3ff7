"""Tables that are not in memory give exactly the fit of the same table in memory."""

import os
import warnings
from fractions import Fraction
from functools import partial

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from distributed import Client, LocalCluster
from scipy.stats import binomtest

from riskcert.errors import BudgetError, FileError, InputError, UnsoundError
from riskcert.private import Ledger, RuleClassifier
from riskcert.private.holdout import SecretSplit

RNG = np.random.default_rng(0)
X = RNG.random((3000, 2))
Y = ((X[:, 0] > 0.5) ^ (RNG.random(3000) < 0.2)).astype(int)
FRAME = pl.DataFrame({"x0": X[:, 0], "x1": X[:, 1], "y": Y})


@pytest.fixture
def result(system):
    def fit(rows, labels, groups=None, **settings):
        system.seed(0)
        model = RuleClassifier(0.1, (0, 1), [0, 1], bins=8, **settings).fit(rows, labels, groups)
        return str(model.rule_), model.certificate_

    return fit


def parquet_folder(frame, folder):
    for number, part in enumerate((frame[:1234], frame[1234:])):
        part.write_parquet(folder / f"{number}.parquet")
    return folder


def test_every_source(result, tmp_path):
    np.save(tmp_path / "X.npy", X)
    (tmp_path / "set").mkdir()
    sources = [
        (np.load(tmp_path / "X.npy", mmap_mode="r"), Y),
        (da.from_array(X, (700, 1)), da.from_array(Y, 1100)),
        (da.from_array(X, 999), Y.tolist()),
        (parquet_folder(FRAME, tmp_path / "set"), "y"),
        (dd.from_pandas(pd.DataFrame(FRAME.to_dict(as_series=False)), npartitions=3), "y"),
    ]
    for source in sources:
        assert result(*source) == result(X, Y)


def test_groups_in_stored_tables(result, tmp_path):
    person = np.arange(3000) % 700
    folder = parquet_folder(FRAME.with_columns(person=person), tmp_path)
    expected = result(X, Y, person, max_rows=2)
    assert result(folder, "y", "person", max_rows=2) == expected
    assert result(da.from_array(X, 999), Y, person, max_rows=2) == expected


def test_empty_stored_tables(result, tmp_path):
    expected = result(X[:0], Y[:0])
    assert result(parquet_folder(FRAME[:0], tmp_path), "y") == expected
    assert result(da.from_array(X[:0]), Y[:0]) == expected


@pytest.mark.parametrize("as_arrays", [False, True])
@pytest.mark.parametrize("kind", ["csv", "json"])
def test_a_lazy_reader_of_text_is_refused_whatever_the_rows(kind, as_arrays, result, tmp_path):
    path, ledger, refusals = tmp_path / "table", Ledger.create(tmp_path / "ledger", 1), set()
    for extra in ("", "J. Smith,1\n"):
        FRAME.write_csv(path) if kind == "csv" else FRAME.write_ndjson(path)
        frame = getattr(dd, f"read_{kind}")(path)
        path.write_text(path.read_text() + extra)
        data = (frame[["x0", "x1"]].values, frame["y"].values) if as_arrays else (frame, "y")
        with pytest.raises(InputError, match="readers of text") as refusal:
            result(*data, ledger=ledger)
        refusals.add(str(refusal.value))
    assert (len(refusals), ledger.statement().spent) == (1, 0)


def test_a_lazy_frame_that_was_read_before_or_is_parquet_is_taken(result, tmp_path):
    FRAME.write_csv(tmp_path / "t.csv")
    FRAME.write_parquet(tmp_path / "t.parquet")
    for frame in (
        dd.read_csv(tmp_path / "t.csv").persist(),
        dd.read_parquet(tmp_path / "t.parquet"),
    ):
        assert result(frame, "y") == result(frame[["x0", "x1"]].values, Y) == result(X, Y)


class Stored:
    """An array that is read when it is sliced, as those of h5py and Zarr are."""

    shape = X.shape

    def __init__(self, read):
        self.read = read

    def __getitem__(self, rows):
        return self.read(X[rows])


LAZY = {
    "array": lambda read: (da.from_array(X, 999).map_blocks(read, meta=X[:0]), Y),
    "groups": lambda read: (X, Y, da.from_array(Y).map_blocks(read, meta=Y[:0])),
    "frame": lambda read: (
        dd.from_pandas(rows := FRAME.to_pandas(), 3).map_partitions(read, meta=rows[:0]),
        "y",
    ),
    "sliced": lambda read: (Stored(read), Y),
}


@pytest.mark.parametrize("error", [ValueError, UnsoundError])
@pytest.mark.parametrize("source", LAZY.values(), ids=LAZY)
def test_a_lazy_source_is_read_after_the_charge_and_quotes_nothing(
    source, error, result, tmp_path, capfd, recwarn
):
    ledger, spent_at_reading = Ledger.create(tmp_path / "ledger", 0.1), []

    def read(rows):
        spent_at_reading.append(ledger.statement().spent)
        print("J. Smith")
        warnings.warn("J. Smith", stacklevel=1)
        raise error("J. Smith")

    with pytest.raises(FileError, match="stays charged") as failure:
        result(*source(read), ledger=ledger)
    assert failure.value.__context__ is None
    assert "Smith" not in f"{failure.value} {capfd.readouterr()} {[w.message for w in recwarn]}"
    assert set(spent_at_reading) == {Fraction(1, 10)}
    with pytest.raises(BudgetError):
        result(*source(read), ledger=ledger)


@pytest.mark.slow
def test_coins_depend_on_the_key_and_the_row_alone(system):
    rows, split = np.arange(20_000), SecretSplit(0.25, None, 1, system)
    roles = split.assign_roles(rows)
    assert (split.assign_roles(rows[1500:7777]) == roles[1500:7777]).all()
    assert binomtest(int(roles.sum()), len(rows), 0.25).pvalue > 1e-3
    for other in (SecretSplit(0.25, None, 1, system).assign_roles(rows), np.roll(roles, 1024)):
        assert binomtest(int((roles & other).sum()), len(rows), 0.25**2).pvalue > 1e-3


def test_a_killed_worker_neither_spends_again_nor_redraws_a_coin(result, tmp_path):
    def die_once(marker, chunk, block_id=None):
        if block_id[0] == 3 and not marker.exists():
            marker.touch()
            os._exit(1)
        return chunk

    ledger, marker = Ledger.create(tmp_path / "ledger", 1), tmp_path / "died"
    rows = da.from_array(X, 500).map_blocks(partial(die_once, marker), meta=X[:0])
    settings = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": tmp_path}
    with (
        dask.config.set({"distributed.worker.profile.enabled": False}),
        LocalCluster(n_workers=2, threads_per_worker=1, silence_logs=50, **settings) as cluster,
        Client(cluster),
    ):
        found = result(rows, Y, ledger=ledger)
    assert marker.exists()
    assert found == result(X, Y)
    assert ledger.statement().spent == Fraction(1, 10)
