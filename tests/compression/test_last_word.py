import numpy as np
import pytest

from riskcert.certificate import Claim
from riskcert.compression.last_word import certify_result
from riskcert.errors import UnsoundError
from riskcert.samples import admit, as_samples

Z = np.append(np.random.default_rng(0).uniform(0, 96, 97), [99.0, 97.0, 98.0])
CLAIM = Claim(beta=0.1, event="it is high", method="a test")
TOP = np.flatnonzero(Z == 99)


def test_a_failure_outside_the_support_is_refused_or_counted():
    assert certify_result(admit(Z), lambda z: z - 98, TOP, CLAIM)[0].k == 1
    with pytest.raises(UnsoundError, match="took as met"):
        certify_result(admit(Z), lambda z: z - 96, TOP, CLAIM)
    certificate, failures = certify_result(
        admit(Z), lambda z: z - 96, TOP, CLAIM, count_failures=True
    )
    assert certificate.support == failures.tolist() == np.flatnonzero(Z > 96).tolist()


def test_the_rows_that_were_judged_must_add_up_to_n():
    samples = admit(Z)
    samples.total += 1
    with pytest.raises(UnsoundError, match="101 samples, but a pass over it met 100"):
        certify_result(samples, lambda z: z - 98, TOP, CLAIM)


def test_samples_must_come_by_the_way_in_which_records_a_voucher():
    with pytest.raises(TypeError, match="admit"):
        certify_result(as_samples(Z), lambda z: z - 98, TOP, CLAIM)
    certificate, _ = certify_result(admit(Z, independent=True), lambda z: z - 98, TOP, CLAIM)
    assert certificate.assumption_ids == ("independence", "vouched-independent")
