import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from riskcert.compression import require_rowwise, scan
from riskcert.errors import LearnerError, UnsoundError
from riskcert.samples import as_samples
from riskcert.samples.keys import row_keys

VALUES = st.sampled_from([-np.inf, -1e308, -2.0, -0.0, 0.0, 0.5, 1.0, 3.0, np.inf, np.nan])


def first_column(model, batch):
    return batch[:, 0]


@settings(max_examples=400)
@given(
    st.lists(st.tuples(VALUES, st.integers(0, 3)), min_size=1, max_size=40),
    st.none() | st.integers(0, 6),
    st.sampled_from([0.0, -np.inf, 0.75, -1.0]),
    st.booleans(),
    st.integers(1, 40),
    st.sets(st.integers(0, 39), max_size=4),
)
def test_scan_agrees_with_a_plain_sort(rows, count, above, distinct, length, left_out):
    z = np.array(rows)
    left_out = sorted(row for row in left_out if row < len(z))
    scores, keys = np.where(np.isnan(z[:, 0]), np.inf, z[:, 0]), row_keys(z)
    present = [row for row in range(len(z)) if row not in left_out]
    expected = sorted(
        (row for row in present if scores[row] > above),
        key=lambda row: (np.copysign(float(f"{abs(scores[row]):.9e}"), -scores[row]), keys[row]),
    )
    if distinct:
        expected = [r for i, r in enumerate(expected) if keys[r] not in keys[expected[:i]]]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("riskcert.samples.numbered.block_length", lambda *_: length)
        samples = as_samples(z).without(np.array(left_out, int))
    found = scan(samples, first_column, None, count, above=above, distinct=distinct)

    assert found.ids.tolist() == expected[:count]
    assert found.violators == np.sum(scores[present] > 0)
    assert found.undefined == np.isnan(z[present, 0]).sum()


def test_rounding_noise_does_not_break_a_tie():
    z = np.column_stack([np.ones(50), np.arange(50)])
    exact = scan(as_samples(z), first_column, None, 3).ids
    noisy = scan(as_samples(z), lambda _, b: 1 + (b[:, 1] % 5 - 2) * 2e-16, None, 3).ids
    assert noisy.tolist() == exact.tolist()


def test_a_group_scores_as_its_worst_row():
    z = np.array([[-1.0], [2.0], [5.0], [-3.0], [np.nan], [-1.0]])
    samples = as_samples(z, groups=["b", "a", "b", "c", "d", "d"])
    found = scan(samples, first_column, None)
    assert (len(samples), found.violators) == (4, 3)
    assert samples.rows(found.ids).tolist() == [4, 5, 0, 2, 1]


@pytest.mark.parametrize("returned", [0.0, np.zeros((5, 2)), np.zeros(4), list("abcde"), None])
def test_a_score_of_the_wrong_shape_or_type_is_refused(returned):
    with pytest.raises(LearnerError, match="score must return"):
        scan(as_samples(np.ones(5)), lambda *_: returned, None)


@pytest.mark.parametrize(
    "score",
    [
        lambda _, z: z - z.mean(),
        lambda _, z: z / z.max(),
        lambda _, z: z - z.min(),
        lambda _, z: z.cumsum(),
        lambda _, z: z / len(z),
        lambda rng, z: z + rng.random(len(z)),
    ],
)
def test_coupled_rows_are_refused(score):
    rng = np.random.default_rng(0)
    z = rng.random(30)
    require_rowwise(lambda _, z: np.exp(z), rng, z)
    with pytest.raises(UnsoundError, match="other rows"):
        require_rowwise(score, rng, z)
