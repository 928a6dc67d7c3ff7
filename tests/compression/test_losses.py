"""The bound on a mean loss, and its certificate."""

import json
import pickle

import numpy as np
import pytest
from scipy import optimize, special, stats

from riskcert import bounds
from riskcert.certificate import load_certificate
from riskcert.compression.losses import certify_mean_loss
from riskcert.errors import FileError, InputError
from riskcert.samples import admit
from tests.bounds.oracle import mp
from tests.support import fails_too_often


def certified(losses, loss_range=(0, 1), beta=0.01, **options):
    samples = admit(np.asarray(losses), independent=True, **options)
    return certify_mean_loss(samples, lambda rows: rows, loss_range, beta=beta)


def greatest_wealth(losses, mean, beta):
    wealth = best = mp.one
    total, squares = mp.mpf(0.5), mp.mpf(0.25)
    for seen, loss in enumerate(map(mp.mpf, losses), 1):
        bet = min(1, mp.sqrt(2 * mp.log(1 / mp.mpf(beta)) * seen / (len(losses) * squares)))
        wealth *= 1 + bet * (mean - loss)
        best, total = max(best, wealth), total + loss
        squares += (loss - total / (seen + 1)) ** 2
    return best


@pytest.mark.parametrize("shape", [(0.1, 0.1), (2, 50), (50, 2)])
@pytest.mark.parametrize("beta", [0.3, 1e-4])
def test_the_wealth_just_reaches_its_goal_at_the_bound(shape, beta):
    losses = np.random.default_rng(0).beta(*shape, 400)
    bound = (mp.mpf(bounds.mean_loss(8 * losses - 2, (-2, 6), beta)) + 2) / 8
    assert greatest_wealth(losses, bound, beta) >= 1 / mp.mpf(beta)
    assert greatest_wealth(losses, bound * (1 - 1e-8), beta) < 1 / mp.mpf(beta)


def test_it_beats_hoeffding_and_bentkus_at_low_variance():
    losses = np.random.default_rng(0).beta(20, 80, 1000)
    mean, n = losses.mean(), len(losses)

    def p_value(m):
        hoeffding = np.exp(-n * (special.rel_entr(mean, m) + special.rel_entr(1 - mean, 1 - m)))
        return min(hoeffding, np.e * stats.binom.cdf(np.ceil(n * mean), n, m))

    theirs = optimize.brentq(lambda m: p_value(m) - 0.01, mean, 0.99)
    assert 0 < bounds.mean_loss(losses, (0, 1), 0.01) - mean < 0.25 * (theirs - mean)


@pytest.mark.slow
def test_it_covers_on_a_sorted_file_where_bets_in_the_files_order_do_not():
    files = np.sort(np.random.default_rng(0).beta(0.2, 0.6, (200, 150)))
    truth = np.full(len(files), 0.25)
    drawn = np.array([certified(each, beta=0.2).risk for each in files])
    assert not fails_too_often(truth, drawn, 0.2)
    assert fails_too_often(truth, 0.85 * drawn, 0.2)
    assert fails_too_often(truth, [bounds.mean_loss(each, (0, 1), 0.2) for each in files], 0.2)


def test_the_saved_evidence_gives_the_number(tmp_path):
    losses = np.random.default_rng(1).uniform(10, 30, 300)
    made, path = certified(losses, (0, 50)), tmp_path / "c.json"
    assert made.sentence() == (
        "With confidence 99%, the loss of a new sample, capped at 50, is on average at most "
        f"{np.ceil(100 * made.risk) / 100:g}."
    )
    assert "probability" not in str(made)
    made.save(path)
    assert load_certificate(path) == made == pickle.loads(pickle.dumps(made))
    saved = json.loads(path.read_text())
    assert sorted(saved["losses"]) == sorted(losses)
    assert bounds.mean_loss(saved["losses"], saved["loss_range"], saved["beta"]) == made.risk
    for change in [{"losses": sorted(losses)}, {"n": 3000}, {"loss_range": None}]:
        path.write_text(json.dumps(saved | change))
        with pytest.raises(FileError, match="damaged"):
            load_certificate(path)


def test_a_group_counts_once_with_the_mean_of_its_rows():
    made = certified([0.0, 1.0, 0.25, np.nan, 0.5], groups=list("aabca"))
    assert (made.n, sorted(made.losses)) == (3, [0.25, 0.5, 1.0])
    assert "new group" in made.sentence()
    assert "says nothing" in made.sentence()


def test_validate_caps_fresh_losses_and_brackets_their_mean():
    rng = np.random.default_rng(2)
    check = certified(rng.random(100)).validate(2 * rng.random(2000))
    assert 0.7 < check.lower < 0.75 < check.upper < 0.8
    assert "on average between" in str(check)


@pytest.mark.parametrize("loss_range", [None, 3, (1, 1), (2, 1), (0, np.inf), (0, 1, 2), "01"])
def test_a_bad_range_is_refused(loss_range):
    with pytest.raises(InputError, match="loss_range"):
        certified([0.5], loss_range)


def test_a_loss_beyond_the_range_is_named():
    with pytest.raises(InputError, match=r"row 2 \(from 0\) is 7, outside"):
        certified([0.5, 0.1, 7.0], groups=[0, 1, 0])
