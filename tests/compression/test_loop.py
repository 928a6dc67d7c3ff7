import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from riskcert.compression import find_counterexample, pick_rounds
from riskcert.errors import LearnerError
from riskcert.samples import as_samples, set_aside


def moving_mean(batch, previous):
    """A learner that depends on the order of its rows and on its own past."""
    weights = np.arange(1, len(batch) + 1)
    return 0.3 * (previous or 0.0) + (weights @ batch[:, 0]) / max(weights.sum(), 1)


def misses(model, batch):
    return np.round(np.abs(batch[:, 0] - model)) - 1


@given(
    st.lists(st.tuples(st.integers(-4, 4), st.integers(0, 1)), min_size=1, max_size=12),
    st.sampled_from([1, 2, 3]),
    st.sampled_from([2, 5, 100]),
    st.booleans(),
)
def test_the_loop_is_a_preferent_compression(rows, size, limit, distinct):
    def compress(z):
        *_, last = pick_rounds(
            as_samples(z),
            moving_mean,
            misses,
            lambda picked: min(size + picked // 2, limit - picked),
            distinct=distinct,
        )
        rest = np.setdiff1d(np.arange(len(z)), last.picked)
        kept = [*last.picked, *rest[misses(last.model, z[rest]) > 0]]
        assert len(kept) == last.k
        return kept

    assert find_counterexample(compress, np.array(rows, float), tries=40) is None


def test_a_fault_of_the_learner_names_its_round():
    def fit(batch, previous):
        return 1 // (2 - len(batch))

    with pytest.raises(LearnerError, match="round 2, fit raised ZeroDivisionError"):
        list(pick_rounds(as_samples(np.full(5, 9)), fit, lambda model, z: z - model))


def test_a_split_is_replayable_and_leaves_the_rest():
    samples = as_samples(np.arange(100.0))
    first, rest = set_aside(samples, 40, seed=3)
    second, last = set_aside(rest, 50, seed=3)
    remaining = last.fold(lambda block: np.delete(block.batch, block.hidden), np.append)
    assert sorted([*first, *second, *remaining]) == list(range(100))
    assert first.tolist() == set_aside(samples, 40, seed=3)[0].tolist()
    assert first.tolist() != set_aside(samples, 40, seed=4)[0].tolist()


def test_one_seed_splits_sorted_files_at_random():
    data = np.sort(np.random.default_rng(0).random((400, 10)), axis=1)
    chosen = np.concatenate([set_aside(as_samples(z), 5, seed=0)[0] for z in data])
    assert np.abs(np.bincount(chosen) - 200).max() < 40
