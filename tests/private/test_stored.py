"""Tables that are not in memory give exactly the fit of the same table in memory."""

import os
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
