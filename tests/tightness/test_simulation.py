import tracemalloc

import numpy as np
import pytest
from dask.distributed import Client
from joblib import parallel_config
from scipy.stats import chisquare

from riskcert import RiskcertError
from riskcert.tightness import Construction
from riskcert.tightness.simulation import sizes_by_counting, sizes_by_sorting


@pytest.mark.slow
@pytest.mark.parametrize(
    ("n", "beta", "eta", "datasets"),
    [(1, 0.3, 0, 10**5), (10, 0.05, 1e-5, 10**7), (7, 0.9, 0.01, 10**6 + 1), (41, 0.3, 0, 300_001)],
)
def test_the_counts_follow_the_exact_law(n, beta, eta, datasets):
    built = Construction(n, beta, eta)
    counts = built.simulate(datasets)
    assert (len(counts), counts.sum()) == (n + 1, datasets)
    assert chisquare(counts, datasets * built.size_distribution()).pvalue > 1e-3
    nearby = Construction(n, 0.95 * beta, eta).size_distribution()
    assert chisquare(counts, datasets * nearby).pvalue < 1e-3


def test_the_fast_steps_agree_with_the_construction_on_each_dataset():
    built = Construction(5, 0.3, 0)
    limits = (built.thresholds * 2**32).astype(np.uint32)
    rng = np.random.default_rng(0)
    on_the_edge = rng.choice(np.concatenate([limits, limits + 1, [0]]), (1000, 5))
    samples = np.vstack([rng.integers(2**32, size=(1000, 5)), on_the_edge]).astype(np.uint32)
    expected = np.array([len(built(row / 2**32)) for row in samples])
    np.testing.assert_array_equal(sizes_by_counting(limits[:, None, None] >= samples.T), expected)
    np.testing.assert_array_equal(sizes_by_sorting(samples, limits), expected)


def test_the_counts_depend_on_the_seed_and_not_on_the_workers():
    simulate = Construction(10, 0.05, 1e-5).simulate
    counts = simulate(2_000_000, rng=1, n_jobs=1)
    np.testing.assert_array_equal(simulate(2_000_000, rng=1, n_jobs=3), counts)
    with (
        Client(processes=False, n_workers=2, dashboard_address=None) as client,
        parallel_config(backend="dask"),
    ):
        np.testing.assert_array_equal(simulate(2_000_000, rng=1), counts)
        assert client.cluster.scheduler.n_tasks > 0
    assert not np.array_equal(simulate(2_000_000, rng=2), counts)


def test_memory_does_not_grow_with_the_datasets():
    def peak(datasets):
        tracemalloc.start()
        Construction(10, 0.05, 1e-5).simulate(datasets, n_jobs=1)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(10**7) < 1.2 * peak(10**6)


def test_the_smallest_simulations():
    assert Construction(3, 0.05, 0).simulate(0).tolist() == [0, 0, 0, 0]
    assert Construction(3, 0.05, 1).simulate(1).tolist() == [0, 0, 0, 1]
    assert all(Construction(24, 0.5, 0).simulate(1, seed).sum() == 1 for seed in range(20))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"datasets": 10**12}, "at most 100,000,000,000"),
        ({"datasets": 2.5}, "datasets must"),
        ({"datasets": 10, "rng": -1}, "seed must"),
        ({"datasets": 10, "n_jobs": 0}, "n_jobs must"),
    ],
)
def test_bad_arguments_are_refused_at_once(arguments, message):
    with pytest.raises(RiskcertError, match=message):
        Construction(10, 0.05, 0).simulate(**arguments)
