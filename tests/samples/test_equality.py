from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest

from riskcert.compression import find_counterexample
from riskcert.errors import InputError
from riskcert.samples import as_samples

DAY = date(2020, 1, 1)
EQUAL = [
    np.round([-0.2, 0.2]),
    np.array([np.nan, -np.nan]),
    pd.DataFrame({"cell": np.round([-0.2, 0.2]), "site": "a"}),
    [None, np.nan, pd.NA, pd.NaT],
    [1, 1.0, True, np.True_, Decimal("1.0"), Decimal("1.00")],
    [(1, "a"), (np.int64(1), "a"), (1.0, "a")],
    [(DAY, DAY), (DAY, date(2020, 1, 1))],
    [datetime(2020, 1, 1), pd.Timestamp(DAY), pd.Timestamp(DAY).as_unit("ns")],
    [{"a": 0.0, "b": np.ones(2)}, {"b": np.ones(2, int), "a": -0.0}],
    [pd.Period("2020-01"), pd.Period("2020-01")],
]
DIFFERENT = [
    pd.Series([2**60, 2**60 + 1, None], dtype="Int64"),
    pl.Series([2**60, 2**60 + 1, None]),
    [1, "1", b"1", (1,), None, 2**70, 2**70 + 1, {1}, {1: 1}, DAY],
    [pd.Period("2020-01"), pd.Period("2020-02")],
    range(3),
]


def group_count(labels):
    return len(as_samples(np.zeros(len(labels)), groups=labels))


@pytest.mark.parametrize("rows", EQUAL)
def test_equal_rows_are_one_group_and_copies_of_one_sample(rows):
    assert group_count(rows) == 1
    assert find_counterexample(lambda batch: [0], rows, tries=50) is None


@pytest.mark.parametrize("labels", DIFFERENT)
def test_different_labels_are_different_groups(labels):
    assert group_count(labels) == len(labels)


def test_a_column_name_is_no_list_of_labels():
    with pytest.raises(InputError, match="groups must be one label for each row"):
        as_samples(np.zeros(4), groups="site")
