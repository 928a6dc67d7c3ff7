"""A simulator as the source of samples."""

import cvxpy as cp
import numpy as np
import pytest
from scipy.stats import norm

import riskcert as rc
from riskcert.errors import InputError, SamplingQuestion, UnsoundError
from riskcert.samples import drawn, set_aside, simulated


def normal(generator, count):
    return generator.normal(size=(count, 2)).round(6)


def wide(generator, count):
    """So wide that a block has 256 rows."""
    return generator.normal(size=(count, 2048))


def everything(samples):
    return samples.take(samples.ids())


@pytest.fixture
def nothing_kept(monkeypatch):
    monkeypatch.setattr(simulated, "_KEPT_BLOCKS", 0)


@pytest.mark.parametrize("n_jobs", [None, 2])
def test_a_result_is_that_of_the_same_samples_in_memory(nothing_kept, n_jobs):
    def corner(samples):
        fit = lambda rows, _: rows[:, :3].max(axis=0, initial=-9)  # noqa: E731
        return rc.pick_to_learn(
            samples, fit, lambda top, z: (z[:, :3] - top).max(axis=1), n_jobs=n_jobs
        )

    rows = everything(drawn(wide, 700))
    found = corner(drawn(wide, 700))
    assert np.array_equal(found.model, rows[:, :3].max(axis=0))
    assert sorted(found.certificate.support) == sorted(rows[:, :3].argmax(axis=0))
    assert len(np.unique(rows[:, 0])) == 700


def test_a_design_meets_its_risk_and_is_validated_on_other_draws():
    x, source = cp.Variable(), drawn(normal, 20_000)
    result = rc.scenario.solve(cp.Minimize(x), lambda z: [z[:, 0] <= x], source, risk=0.01)
    assert 0.006 < norm.sf(x.value) < 0.01
    plain = rc.scenario.solve(cp.Minimize(x), lambda z: [z[:, 0] <= x], drawn(normal, 50))
    assert plain.validate(drawn(normal, 50_000)).rate == pytest.approx(norm.sf(x.value), rel=0.2)
    assert result.validate(source).n == 20_000


def test_no_two_streams_share_a_sample():
    source = drawn(normal, 100)
    streams = [source, source.for_stream(0), source.for_stream(1), drawn(normal, 100, rng=1)]
    assert len(np.unique(np.concatenate(list(map(everything, streams))), axis=0)) == 400
    assert np.array_equal(everything(drawn(normal, 100)), everything(source))


def test_a_split_is_random_within_the_fewest_blocks():
    ids, rest = set_aside(drawn(wide, 2000), 300, 0)
    assert (len(set(ids)), ids.max() // 256, len(rest)) == (300, 1, 1700)
    assert 100 < np.sum(ids < 256) < 200
    assert set_aside(rest, 213, 0)[0].max() // 256 == 2


def test_a_simulator_that_ignores_its_generator_is_refused():
    own = np.random.default_rng(0)
    with pytest.raises(UnsoundError, match="other samples for the same seed"):
        drawn(lambda _, count: own.normal(size=count), 1000)
    with pytest.raises(UnsoundError, match="same samples for two seeds"):
        drawn(lambda _, count: np.random.default_rng(0).normal(size=count), 1000)
    with pytest.raises(InputError, match="first axis"):
        drawn(lambda generator, count: generator.normal(size=(3, count)), 1000)


def test_a_later_block_that_changes_or_repeats_is_refused(nothing_kept):
    calls = iter(range(10**6))

    def drifting(generator, count):
        block = wide(generator, count)
        block[200:201, -1] += next(calls)
        return block

    def few_seeds(generator, count):
        return wide(np.random.default_rng(generator.integers(10**9 if count < 99 else 3)), count)

    for draw, cause in [(drifting, "other samples"), (few_seeds, "two seeds")]:
        with pytest.raises(UnsoundError, match=cause):
            rc.learn.smallest_region(drawn(draw, 1500))


def test_rows_that_are_coupled_in_a_later_block_only_are_refused():
    def draw(generator, count):
        return generator.normal(size=(count, 64)).round(6)

    source, x = drawn(draw, 30_000), cp.Variable()
    rare = everything(source)[:, 0].max()
    assert everything(source.for_screen())[:, 0].max() < rare

    def limit(z):
        # No made-up scenario is in this narrow band, so the matrices know nothing of it.
        is_hidden = np.abs(z[:, 0] - rare) < 1e-6
        return np.where(is_hidden, np.median(z[:, 0]), z[:, 0]) <= x

    with pytest.raises(UnsoundError, match="other rows"):
        rc.scenario.solve(cp.Minimize(x), limit, source, risk=rc.scenario.each(0.01))


def test_rare_events_may_give_equal_blocks():
    assert len(everything(drawn(lambda generator, count: generator.random(count) < 1e-9, 10))) == 10


def test_the_screen_looks_within_a_block():
    with pytest.raises(SamplingQuestion):
        rc.learn.smallest_region(drawn(lambda *given: normal(*given).cumsum(axis=0), 5000))
