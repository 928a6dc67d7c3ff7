import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

from riskcert.errors import InputError
from riskcert.samples import as_samples
from riskcert.samples.keys import row_keys

TABLE = np.random.default_rng(0).integers(-2, 3, (300, 4))


def fingerprint(data):
    return as_samples(data).fingerprint


@pytest.mark.parametrize(
    "holder",
    [
        lambda z: z.astype(np.float32),
        lambda z: z.astype(object),
        lambda z: z.reshape(-1, 2, 2),
        lambda z: (z[:, :3], z[:, 3]),
        lambda z: {"b": z[:, 1:], "a": z[:, 0]},
        np.asfortranarray,
        pd.DataFrame,
        pl.DataFrame,
        sparse.coo_array,
    ],
)
def test_the_container_does_not_matter(holder):
    assert fingerprint(holder(TABLE)) == fingerprint(TABLE)


def test_text_and_missing_cells_hash_alike_in_both_frame_libraries():
    cells = {"name": ["a", None, "é"], "size": [1.5, None, 2.0]}
    assert fingerprint(pd.DataFrame(cells)) == fingerprint(pl.DataFrame(cells))
    assert fingerprint(pd.DataFrame(cells).convert_dtypes()) == fingerprint(pl.DataFrame(cells))


def test_any_change_shows():
    nudged = TABLE.astype(float)
    nudged[7, 1] = np.nextafter(nudged[7, 1], 9)
    variants = [TABLE, nudged, TABLE[::-1], TABLE[:, ::-1], TABLE[:-1], -TABLE]
    assert len({fingerprint(variant) for variant in variants}) == len(variants)


@pytest.mark.parametrize(
    "rows",
    [
        np.indices((2,) * 16).reshape(16, -1).T * 2.0 - 1,
        np.arange(2**62, 2**62 + 5000),
        np.arange(9).astype("datetime64[D]"),
        [{"gain": 1}, {"gain": 2}, (1, 2), "1", 1, 10**30],
    ],
)
def test_different_rows_get_different_keys(rows):
    assert len(set(row_keys(rows).tolist())) == len(rows)


def test_saved_fingerprints_stay_valid():
    frame = pl.DataFrame({"x": [1.5, -2.0, None], "n": [0, 1, 2**60], "name": ["a", "b", None]})
    assert fingerprint(frame) == "9ce5dc7ac9a4beafbbedf892a061b146"


@pytest.mark.parametrize("data", [3.0, None, (), (np.ones(3), np.ones(4)), iter([1])])
def test_what_is_no_batch_is_refused(data):
    with pytest.raises(InputError, match="samples"):
        as_samples(data)
