from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import riskcert as rc
from riskcert.certificate import Claim, certify
from riskcert.errors import InputError, UnsoundError


def largest(z, shrunk_to=1.0):
    made = certify(
        Claim(beta=0.2, event="it fails", method="max"), k=1, n=len(z), support=[z.argmax()]
    )
    return SimpleNamespace(top=z.max(), certificate=replace(made, risk=shrunk_to * made.risk))


def study(procedure, **options):
    return rc.audit.coverage(lambda rng: rng.random(30), procedure, lambda r: 1 - r.top, **options)


@pytest.mark.parametrize(("shrunk_to", "refuted"), [(1.0, False), (0.25, True)])
def test_the_rate_matches_its_closed_form(shrunk_to, refuted):
    seen = study(lambda z: largest(z, shrunk_to), repeats=2000)
    assert seen.false.lower < (1 - seen.risks[0]) ** 30 < seen.false.upper
    assert seen.refuted is refuted
    assert ("significantly" in str(seen)) is refuted
    holds, exceeded = seen.plot().axes[0].collections
    assert (len(holds.get_offsets()), len(exceeded.get_offsets())) == (
        2000 - seen.false.count,
        seen.false.count,
    )


def test_workers_change_nothing():
    alone, shared = (study(largest, repeats=20, n_jobs=n_jobs) for n_jobs in (1, 2))
    assert np.array_equal(alone.true_risks, shared.true_risks)


def test_refusals_are_counted_apart():
    def choosy(z, limit=0.5):
        if z[0] > limit:
            raise UnsoundError("Too large.")
        return largest(z)

    seen = study(choosy, repeats=100)
    assert 30 < seen.refusals == 100 - len(seen.risks) < 70
    with pytest.raises(InputError, match="Too large"):
        study(lambda z: choosy(z, -1), repeats=3)
