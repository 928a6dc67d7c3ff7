"""Claims about a random row of a new group."""

import numpy as np
import pytest
from scipy.stats import norm

from riskcert import bounds, load_certificate
from riskcert.certificate import Claim
from riskcert.compression.last_word import certify_result
from riskcert.compression.results import ValidatingCertificate
from riskcert.compression.shares import RowsOf
from riskcert.compression.targets import Target
from riskcert.errors import InputError, TargetError
from riskcert.samples import admit, as_samples, set_aside
from riskcert.samples.block import NO_INDICES
from riskcert.samples.splits import for_picking
from tests.support import assert_covers

GROUPS = np.array([7, 8, 7, 9, 8, 7, 5, 7])
VALUES = np.array([1.0, 0, 0, 1, 0, 1, 0, 1])


def visits(rng, patients, together=0.3):
    """Standard normal rows, with the given correlation within each patient."""
    groups = rng.permutation(np.repeat(np.arange(patients), rng.integers(4, 13, patients)))
    own, shared = rng.normal(size=len(groups)), rng.normal(size=patients)[groups]
    return (np.sqrt(together) * shared + np.sqrt(1 - together) * own).round(6), groups


def per_row(values, groups):
    return admit(values, groups=groups, per="row", independent=True)


def itself(_, rows):
    return rows


def certified(samples, limit, claim):
    return certify_result(samples, lambda z: z - limit, NO_INDICES, claim, count_failures=True)[0]


def holdout(beta):
    return Claim(beta=beta, event="it is too high", method="hold-out", theorem="holdout")


def test_a_group_counts_by_its_share_or_by_its_worst_row():
    for per, expected in [("row", [0, 0, 0.75, 1]), ("group", [0, 0, 1, 1])]:
        rows = RowsOf(as_samples(VALUES, groups=GROUPS, per=per))
        assert sorted(rows.losses(rows.scores(itself, None) > 0)) == expected


def test_a_class_is_counted_in_the_groups_that_hold_it():
    in_class = np.array([1, 0, 1, 1, 0, 0, 1, 0], bool)
    samples = per_row(VALUES, GROUPS).without(np.array([2]))
    part, rows = RowsOf(samples.only(np.flatnonzero(in_class))), RowsOf(samples)
    assert part.numbers.tolist() == [0, 2, 6]
    found = part.losses(part.scores(itself, None) > 0)
    assert sorted(found) == [0, 0.5]
    assert list(found) == list(rows.losses(VALUES[rows.numbers] > 0, in_class[rows.numbers]))


def test_a_method_that_picks_sees_one_random_row_of_each_counted_group():
    samples = set_aside(per_row(np.arange(8.0), GROUPS), 0, 0)[1].without(np.array([3]))
    drawn = [RowsOf(for_picking(samples, seed)).scores(itself, None) for seed in range(200)]
    assert all(GROUPS[each.astype(int)].tolist() == [7, 8, 9] for each in drawn)
    assert np.bincount(np.ravel(drawn).astype(int))[[0, 2, 5, 7]] == pytest.approx(50, abs=20)


def test_a_holdout_on_all_rows_is_tighter_than_one_on_a_row_of_each_group(tmp_path):
    samples, limit = per_row(*visits(np.random.default_rng(0), 300)), norm.isf(0.15)
    certificate = certified(samples, limit, holdout(0.01))
    assert 0.15 < certificate.risk < bounds.holdout(45, 300, 0.01) < 1.5 * 0.15
    assert "A large group weighs as much as a small one" in certificate.sentence()
    certificate.save(tmp_path / "saved.json")
    assert load_certificate(tmp_path / "saved.json") == certificate
    assert certificate.recomputed(per="group").mismatches()


@pytest.mark.slow
@pytest.mark.parametrize("together", [0.2, 1.0])
def test_a_holdout_and_a_threshold_cover_where_a_count_of_rows_would_not(together):
    rng, target = np.random.default_rng(1), Target(0.2, 0.2)
    held_out, at_threshold = [], []
    for _ in range(300):
        samples = per_row(*visits(rng, 100, together))
        held_out.append(certified(samples, norm.isf(0.2), holdout(0.2)).risk)
        at_threshold.append(norm.sf(target.threshold(samples, itself, None)))
    assert_covers([0.2] * 300, held_out, 0.2, shrunk_to=0.75)
    assert_covers(at_threshold, [0.2] * 300, 0.2, shrunk_to=0.65)


def test_a_threshold_is_the_least_that_earns_the_target():
    values, groups = visits(np.random.default_rng(2), 200)
    samples, target = per_row(values, groups), Target(0.1, 0.01)
    threshold = target.threshold(samples, itself, None)
    claim = target.claim_threshold(holdout(0.01), samples)
    assert certified(samples, threshold, claim).risk == 0.1
    assert certified(samples, values[values < threshold].max(), claim).risk == 1
    assert certified(samples, threshold, claim).among(2).risk == 1
    with pytest.raises(TargetError, match="needs"):
        Target(0.0228, 0.01).threshold(samples, itself, None)


def test_a_step_of_a_path_passes_exactly_where_its_certificate_does():
    values, groups = visits(np.random.default_rng(3), 150)
    samples, target = per_row(values, groups), Target(0.2, 0.05)
    rows, claim = RowsOf(samples), target.claim_path(holdout(0.05), samples)
    limits = np.linspace(1.5, 0.5, 30)
    passed = [target.is_met(rows, values[rows.numbers] > limit) for limit in limits]
    assert passed == [certified(samples, limit, claim).risk == 0.2 for limit in limits]
    assert passed[0] > passed[-1]


def test_validate_takes_each_group_once():
    certificate = certified(per_row(*visits(np.random.default_rng(4), 50)), 0, holdout(0.01))
    result = ValidatingCertificate.of(certificate, lambda z: z)
    found = result.validate(VALUES, groups=GROUPS)
    assert (found.n, found.rate) == (4, 1.75 / 4)
    with pytest.raises(InputError, match="groups="):
        result.validate(VALUES)


def test_per_row_needs_groups():
    with pytest.raises(InputError, match="needs groups="):
        as_samples(VALUES, per="row")
    with pytest.raises(InputError, match="per must be"):
        as_samples(VALUES, groups=GROUPS, per="rows")
