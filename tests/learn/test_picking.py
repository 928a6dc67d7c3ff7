import random
import runpy
import subprocess
import sys
import zlib
from pathlib import Path

import dask.array as da
import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import riskcert as rc
from riskcert.compression import find_counterexample
from riskcert.errors import InputError, LearnerError, UnsoundError
from tests.support import assert_covers

CUBE = np.random.default_rng(0).random((400, 5))
NOISE = np.random.default_rng(1).normal(size=(600, 1))


def fit_box(z, previous):
    return np.asarray(z).max(axis=0, initial=0.0)


def outside_box(corner, z):
    return (np.asarray(z) - corner).max(axis=1)


def fit_mean(z, previous):
    return z.mean() if len(z) else 3.0


def far_from(centre, z):
    return np.abs(z[:, 0] - centre) - 1.0


def box(samples=CUBE, **options):
    return rc.pick_to_learn(samples, fit_box, outside_box, **options)


def test_it_picks_what_the_papers_loop_picks():
    picked = []
    while (scores := outside_box(fit_box(CUBE[picked], None), CUBE)).max() > 0:
        picked.append(scores.argmax())
    result = box()
    assert result.certificate.support == sorted(picked)
    assert result.certificate.risk == rc.bounds.compression(len(picked), 400, 0.01)
    assert np.array_equal(result.model, CUBE.max(axis=0))
    assert result.path.picked == list(range(len(picked) + 1))
    assert result.path.stop == "no unpicked sample violates"


def test_the_first_fit_gets_no_samples_and_later_ones_get_the_previous_model():
    calls = []

    def fit(z, previous):
        calls.append((z.shape, previous))
        return len(z)

    rc.pick_to_learn(CUBE, fit, lambda seen, z: np.full(len(z), 2.0 - seen))
    assert calls == [((0, 5), None), ((1, 5), 0), ((2, 5), 1)]


def test_a_run_stopped_at_its_limit_counts_the_leftovers():
    result = box(max_picks=2)
    leftovers = np.flatnonzero(outside_box(result.model, CUBE) > 0)
    assert result.path.picked[-1] == 2
    assert result.certificate.k == 2 + len(leftovers) > 50
    assert set(leftovers) < set(result.certificate.support)
    assert result.certificate.risk > 1 - result.model.prod()
    assert "limit" in result.path.stop


def test_there_is_no_stopping_at_a_training_error():
    assert box().path.violators[-1] == 0
    with pytest.raises(TypeError):
        box(training_error=0.02)


def test_the_best_round_is_kept_only_if_declared_and_paid_for():
    def worsening(z, previous):
        return {0: 3.0, 1: 0.0}.get(len(z), 1.5)

    last = rc.pick_to_learn(NOISE, worsening, far_from, max_picks=3)
    assert last.model == 1.5
    best = rc.pick_to_learn(NOISE, worsening, far_from, max_picks=3, checkpoints=[1, 2, 9])
    assert (best.model, best.path.kept, best.certificate.shares) == (0.0, 1, 3)
    assert best.certificate.support == np.flatnonzero(far_from(0, NOISE) > 0)
    assert best.certificate.risk == pytest.approx(
        rc.bounds.compression(best.certificate.k, 600, 0.01 / 3)
    )


def test_a_checkpoint_survives_a_warm_start_in_place():
    def fit(z, previous):
        model = {} if previous is None else previous
        model["centre"] = float(len(z))
        return model

    def score(model, z):
        return far_from(model["centre"], z)

    assert rc.pick_to_learn(NOISE, fit, score, max_picks=2, checkpoints=[0]).model == {"centre": 0}
    hidden = {}
    with pytest.raises(UnsoundError, match="round 0 scores differently"):
        rc.pick_to_learn(
            NOISE,
            lambda z, _: fit(z, hidden),
            lambda _, z: score(hidden, z),
            max_picks=2,
            checkpoints=[0],
        )


def test_the_batch_is_a_share_of_the_picks_however_many_violate():
    def picks(n):
        return rc.pick_to_learn(np.arange(n), lambda *_: 0, lambda _, z: z + 1).path.picked

    few, many = picks(100), picks(50_000)
    assert few[:-1] == many[: len(few) - 1]
    assert many[19:23] == [19, 20, 22, 24]
    assert len(many) < 120


def test_stopping_early_spares_the_picks_that_later_refits_would_need():
    whole, early = (
        rc.pick_to_learn(NOISE, fit_mean, far_from, batch=1000, stop_early=stop).certificate
        for stop in (False, True)
    )
    assert early.details["path"]["stop"] == "a round picked every violator"
    assert set(early.support) <= set(whole.support)


def test_ties_are_broken_by_content():
    def picked(samples):
        result = rc.pick_to_learn(samples, lambda z, _: len(z), lambda m, z: np.full(len(z), 3 - m))
        return sorted(samples[result.certificate.support, 0])

    assert picked(CUBE) == picked(CUBE[::-1])


def test_a_learner_on_the_global_generators_replays_and_leaves_them_alone():
    def fit(z, previous):
        return fit_mean(z, previous) + np.random.normal() + random.random()  # noqa: NPY002

    def outcome(seed):
        return rc.pick_to_learn(NOISE, fit, far_from, max_picks=5, rng=seed).model

    state = random.getstate(), np.random.get_state()[1].tolist()  # noqa: NPY002
    assert outcome(0) == outcome(0) != outcome(1)
    assert state == (random.getstate(), np.random.get_state()[1].tolist())  # noqa: NPY002


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"max_picks": 2},
        {"batch": 3, "stop_early": True},
        {"growth": 1.0, "max_picks": 7},
        {"pretrain_samples": NOISE[:40] * 3, "stop_early": True},
    ],
)
@settings(max_examples=6)
@given(
    arrays(
        float, (14, 1), elements=st.integers(-8, 8).map(lambda half: half / 2), fill=st.nothing()
    )
)
def test_no_counterexample_to_preference_turns_up(options, samples):
    def warm_fit(z, previous):
        return (fit_mean(z, previous) + (previous or 0)) / 2

    def compress(z):
        return rc.pick_to_learn(z, warm_fit, far_from, **options).certificate.support

    assert find_counterexample(compress, samples, tries=20) is None


@pytest.mark.parametrize("options", [{"batch": 3}, {"batch": 4, "growth": 0.5, "max_picks": 9}])
def test_stopping_early_is_preferent_even_for_a_chaotic_learner(options):
    def compress(z):
        return rc.pick_to_learn(
            z,
            lambda z, previous: zlib.crc32(z.tobytes(), previous or 0),
            lambda model, z: (z * 7919 + model % 1009) ** 2 % 101 // 10 - 6,
            stop_early=True,
            **options,
        ).certificate.support

    for samples in np.random.default_rng(0).integers(0, 25, (3, 18)):
        assert find_counterexample(compress, samples, tries=40) is None


def test_the_same_search_catches_a_learner_that_peeks():
    def compress(z):
        return rc.pick_to_learn(z, lambda *_: z.mean(), far_from).certificate.support

    assert find_counterexample(compress, NOISE[:14], tries=20) is not None


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"max_picks": 1}, {"pretrain": 0.3, "checkpoints": [1]}])
def test_the_bound_covers_the_true_risk_on_sorted_files(options):
    rng = np.random.default_rng(0)
    files = [z[np.argsort(z[:, 0])] for z in rng.random((150, 60, 2))]
    results = [box(z, beta=0.2, **options) for z in files]
    risks = [1 - result.model.prod() for result in results]
    assert_covers(risks, [result.certificate.risk for result in results], 0.2, shrunk_to=0.25)


def test_fit_sees_only_pretraining_samples_and_the_support():
    seen = set()

    def fit(z, previous):
        seen.update(z[:, 0])
        return fit_box(z, previous)

    certificate = rc.pick_to_learn(CUBE, fit, outside_box, pretrain=0.25).certificate
    assert certificate.n == 300
    assert len(seen - set(CUBE[certificate.support, 0])) == 100


def test_the_guess_of_k_comes_from_pretraining_samples_alone():
    def certificate(counted, **options):
        given = {"pretrain_samples": NOISE[:300]}
        return rc.pick_to_learn(counted, fit_mean, far_from, **given, **options).certificate

    usual = certificate(NOISE[300:])
    assert usual.expected_k == certificate(0 * NOISE[300:]).expected_k
    assert usual.k / 2 < usual.expected_k < 2 * usual.k
    assert usual.risk < certificate(NOISE[300:], expected_k=None).risk
    assert box().certificate.expected_k is None


def test_pretraining_samples_that_are_also_counted_are_refused():
    with pytest.raises(UnsoundError, match="20 pre-training rows are also"):
        box(pretrain_samples=CUBE[:20])
    with pytest.raises(UnsoundError, match="20 pre-training rows are also"):
        box(CUBE[:20], pretrain_samples=CUBE)
    dice = np.random.default_rng(0).integers(0, 300, (800, 1))
    assert box(dice[:400], pretrain_samples=dice[400:]).certificate.n == 400


def test_a_holdout_tests_the_pretrained_model():
    result = box(pretrain=0.5, method="holdout")
    failures = np.flatnonzero(outside_box(result.model, CUBE) > 0)
    assert result.certificate.support == failures
    assert result.certificate.risk == rc.bounds.holdout(len(failures), 200, 0.01)
    assert box(pretrain=0.5).path.violators[0] == len(failures)


def test_a_nan_score_is_a_violation():
    def score(corner, z):
        return np.where(z[:, 0] < 0.02, np.nan, outside_box(corner, z))

    for limit in (None, 1):
        support = rc.pick_to_learn(
            CUBE, lambda z, _: np.ones(5), score, max_picks=limit
        ).certificate.support
        assert support == np.flatnonzero(CUBE[:, 0] < 0.02)


def test_a_masked_score_is_a_violation():
    result = rc.pick_to_learn(NOISE, fit_mean, lambda _, z: np.ma.log(z) - 9, max_picks=0)
    assert result.certificate.support == np.flatnonzero(NOISE <= 0)


def test_a_model_that_is_nan_only_before_any_sample_is_fine():
    result = rc.pick_to_learn(CUBE, lambda z, _: z.max(0) if len(z) else np.nan, outside_box)
    assert np.array_equal(result.model, CUBE.max(axis=0))


@pytest.mark.parametrize(
    ("fit", "score", "message"),
    [
        (lambda z, _: 1 // (2 - len(z)), far_from, "round 2, fit raised ZeroDivisionError"),
        (lambda z, _: z.max(), far_from, "round 0, fit raised ValueError.* gets no rows"),
        (lambda z, _: np.nan, far_from, "round 1, fit returned NaN"),
        (lambda z, _: (np.full(2, np.nan),), lambda _, z: z, "round 1, fit returned NaN"),
        (fit_mean, lambda _, z: z * np.nan, "round 1, score gave NaN for every sample"),
        (fit_mean, lambda _, z: z.missing, "round 0, score raised AttributeError"),
        (fit_mean, lambda _, z: 1.0, r"round 0, score must .* got shape \(\)"),
        (fit_mean, lambda _, z: ["far"] * len(z), "round 0, score must return numbers"),
    ],
)
def test_a_broken_learner_gets_an_error_with_the_round(fit, score, message):
    with pytest.raises(LearnerError, match=message):
        rc.pick_to_learn(NOISE, fit, score)


@pytest.mark.parametrize("container", [np.array, lambda z: [row.copy() for row in z]])
def test_a_learner_that_changes_its_input_changes_nothing(container):
    def spoiling(function, position):
        def call(*arguments):
            answer = function(*arguments)
            for row in arguments[position]:
                row -= 1
            return answer

        return call

    samples = container(CUBE)
    result = rc.pick_to_learn(samples, spoiling(fit_box, 0), spoiling(outside_box, 1), pretrain=0.1)
    assert np.array_equal(samples, CUBE)
    assert np.array_equal(result.model, CUBE.max(axis=0))


def test_groups_are_split_and_counted_whole():
    groups = np.arange(400) % 80
    certificate = box(groups=groups, pretrain=0.25).certificate
    assert (certificate.n, certificate.unit) == (60, "group")
    assert np.bincount(groups[certificate.support]).max() == 5
    assert len(certificate.support) == 5 * certificate.k > 0
    assert "group" in certificate.event
    assert box(groups=tuple(groups), pretrain=0.25).certificate == certificate


def test_every_source_gives_the_same_certificate(tmp_path):
    np.save(tmp_path / "cube.npy", CUBE)
    pl.DataFrame(CUBE).write_parquet(tmp_path / "cube.parquet", row_group_size=100)
    sources = [
        da.from_array(CUBE, chunks=(70, 5)),
        np.load(tmp_path / "cube.npy", mmap_mode="r"),
        tmp_path / "cube.parquet",
        pl.DataFrame(CUBE),
    ]
    expected = box(pretrain=0.1).certificate
    assert [box(source, pretrain=0.1).certificate for source in sources] == [expected] * 4
    with joblib.parallel_config("threading"):
        assert box(pretrain=0.1, n_jobs=2).certificate == expected


@pytest.mark.parametrize(
    "options",
    [
        {"beta": 0},
        {"pretrain": 1},
        {"pretrain": np.nan},
        {"max_picks": -1},
        {"max_picks": 2.5},
        {"method": "best"},
        {"batch": 0},
        {"growth": -1},
        {"checkpoints": 3},
        {"expected_k": "few"},
        {"event": 3},
    ],
)
def test_a_bad_argument_is_named(options):
    with pytest.raises(InputError, match=next(iter(options))):
        box(**options)


def test_samples_that_cannot_be_used_are_refused():
    with pytest.raises(InputError, match="no samples"):
        box(CUBE[:0])
    with pytest.raises(InputError, match="same form"):
        box(pretrain_samples=NOISE)
    with pytest.raises(InputError, match="same form"):
        box(pd.DataFrame(CUBE[50:]), pretrain_samples=pd.DataFrame(CUBE[:50, :4]))


def test_the_path_is_saved_and_drawn(tmp_path):
    result = box()
    result.certificate.save(tmp_path / "certificate.json")
    assert rc.load_certificate(tmp_path / "certificate.json") == result.certificate
    picked, violators, *_ = result.plot().axes[0].lines
    assert list(picked.get_ydata()) == result.path.picked
    assert violators.get_ydata()[[0, -1]].tolist() == [400, 0]


def test_it_loads_neither_scikit_learn_nor_torch():
    code = (
        "import sys, riskcert as rc; rc.pick_to_learn([1.0], lambda z, m: 0, lambda m, z: z); "
        "assert not {'sklearn', 'torch', 'matplotlib'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_control_example_holds_on_fresh_runs():
    example = runpy.run_path(Path(__file__).parents[2] / "examples" / "control.py")
    assert 0 < example["fresh_risk"] < example["result"].certificate.risk < 0.02
