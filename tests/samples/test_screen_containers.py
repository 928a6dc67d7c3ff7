"""Whatever may hold samples gets through the screen, with no error and no warning."""

from datetime import date, timedelta
from decimal import Decimal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.sparse import coo_matrix

from riskcert.samples import admit


def containers(n):
    rng = np.random.default_rng(0)
    x, some = rng.normal(size=n), rng.integers(5, size=n)
    words = np.array(["a", "Mar 12 x", "3/4", "", None], object)[some]
    days = [date(2020, 1, 1) + timedelta(int(day)) for day in rng.integers(900, size=n)]
    mixed = pd.DataFrame({"x": x, "w": words, "d": days, "e": np.nan, "same": "z"}).assign(
        kind=pd.Categorical(words),
        nullable=pd.array(np.where(some, some, None), "Int64"),
        flag=pd.array(np.where(some, some > 2, None), "boolean"),
        zoned=pd.to_datetime(days).tz_localize("Asia/Tokyo").where(some > 0),
        wait=pd.to_timedelta(x, "s"),
    )
    return {
        "pandas": mixed,
        "an index of levels": mixed.set_index(["w", "zoned"]),
        "names twice": pd.DataFrame(np.c_[x, some], columns=[("a", 1), ("a", 1)]),
        "objects": (mixed.to_numpy(), words),
        "dask": dd.from_pandas(mixed[["x", "zoned"]], npartitions=3),
        "polars": pl.DataFrame({"x": x, "w": words.tolist(), "d": days, "null": None}).with_columns(
            kind=pl.col("w").cast(pl.Categorical),
            pair=pl.concat_list("x", "x"),
            both=pl.struct("x", "w"),
            no_text=pl.lit(None, pl.String),
            zoned=pl.col("d").cast(pl.Datetime("ms", "UTC")),
        ),
        "no columns": np.empty((n, 0)),
        "extremes": np.array([np.inf, -np.inf, 1e308, -1e308, np.nan])[some] * rng.random(n),
        "half floats": x.astype(np.float16),
        "complex": x + 1j * some,
        "masked": np.ma.masked_less(x, -1),
        "fields": np.rec.fromarrays([x, words.astype(str), np.array(days, "M8[M]")]),
        "cubes": {"a": rng.random((n, 2, 3)), 7: [10**400 * int(j) for j in some]},
        "ragged": [list(rng.random(j + 1)) for j in some],
        "records": [{"x": value, "d": Decimal(value)} for value in x],
        "documents": [f"text {value}" for value in x],
        "sparse": (coo_matrix(rng.random((n, 300)) < 0.01), some, x),
    }


@pytest.mark.slow
@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("n", [60, 1000])
def test_independent_rows_pass_in_any_container(n):
    groups = np.random.default_rng(1).integers(n, size=n)
    for name, data in containers(n).items():
        assert len(admit(data)) == n, name
        if name != "dask":
            assert admit(data, groups=groups).unit == "group", name
