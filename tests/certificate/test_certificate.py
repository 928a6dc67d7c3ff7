import dataclasses
import json
import pickle
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import riskcert as rc
from riskcert.certificate import Claim, certify, confidence_text, risk_text
from riskcert.errors import FileError
from riskcert.formats.files import staged
from tests.support import holds

SAMPLE = Path(__file__).parents[1] / "released" / "certificate-1.json"


def certificate(k=3, n=10, beta=0.05, fingerprint=None, unit="sample", **evidence):
    return certify(
        Claim(beta=beta, event="a <new> case fails", method="m", **evidence),
        k=k,
        n=n,
        support=range(k),
        fingerprint=fingerprint,
        unit=unit,
    )


def test_it_reads_as_a_sentence_with_the_risk_rounded_up():
    text = str(certificate(tolerance=1e-6))
    assert text.startswith(
        "With confidence 95%, a <new> case fails with probability at most 71.4%."
    )
    assert "independent" in text
    assert "a &lt;new&gt; case" in certificate()._repr_html_()


@given(st.floats(1e-300, 1))
def test_printed_numbers_never_claim_more(number):
    exact = Fraction(repr(number))
    assert exact <= Fraction(risk_text(number)[:-1]) / 100 <= exact * Fraction(101, 100)
    assert Fraction(risk_text(number, lower=True)[:-1]) / 100 <= exact
    text = confidence_text(number)
    assert (1 - Fraction(text[:-1]) / 100 if "%" in text else Fraction(text[4:])) >= exact


def test_a_bound_of_one_says_what_was_needed():
    needed = next(n for n in range(4, 999) if rc.bounds.compression(3, n, 0.05) <= 0.1)
    assert f"about {needed} samples" in certificate(k=3, n=3).sentence()


def test_it_is_frozen_and_its_support_selects_rows():
    made = certificate()
    with pytest.raises(dataclasses.FrozenInstanceError):
        made.risk = 0.0
    np.asarray(made.support)[0] = 9
    assert made.support == [0, 1, 2]
    assert np.eye(4)[made.support].shape == (3, 4)
    assert np.eye(4)[certificate(k=0).support].shape == (0, 4)
    assert {pickle.loads(pickle.dumps(made))} == {made}


def test_a_choice_among_alternatives_shares_beta():
    chosen = certificate(beta=0.2, shares=2, parts=[certificate(beta=0.2, shares=2)]).among(2)
    assert chosen.beta == 0.2
    assert [chosen.risk, chosen.parts[0].risk] == pytest.approx([0.71315627302497341] * 2)


@pytest.mark.parametrize(
    "theorem", ["preferent-compression", "two-sided-compression", "any-compression", "holdout"]
)
def test_it_comes_back_whole(theorem, tmp_path):
    made = certificate(theorem=theorem, settings={"grid": (1, np.float32(2)), "seed": np.int8(1)})
    made.save(tmp_path / "c.json")
    assert rc.load_certificate(tmp_path / "c.json") == made


def test_the_first_format_still_opens():
    loaded = rc.load_certificate(SAMPLE)
    assert loaded.risk == pytest.approx(0.71315627302497341)
    assert holds(loaded.to_dict(), json.loads(SAMPLE.read_text()))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"version": 99}, "newer"),
        ({"format": "other"}, "not a certificate"),
        ({"risk": 0.5}, "evidence gives"),
        ({"n": 2}, "damaged"),
        ({"shares": 10**400}, "shares"),
        ({"k": "3"}, r"\$\.k"),
        ({"support": [0, 1]}, "support rows"),
        ({"theorem": "magic"}, "theorem"),
    ],
)
def test_a_damaged_file_is_refused_with_the_cause(change, cause, tmp_path):
    (tmp_path / "c.json").write_text(json.dumps(certificate().to_dict() | change))
    with pytest.raises(FileError, match=cause):
        rc.load_certificate(tmp_path / "c.json")


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=4,
)


@given(
    st.dictionaries(st.sampled_from(sorted(certificate().to_dict())), JSON), st.integers(0, 2000)
)
def test_any_file_opens_true_or_gets_a_clear_error(tmp_path_factory, changes, length):
    path = tmp_path_factory.getbasetemp() / "fuzzed.json"
    path.write_text(json.dumps(certificate().to_dict() | changes)[:length])
    try:
        loaded = rc.load_certificate(path)
    except FileError as error:
        assert path.name in str(error)
    else:
        assert loaded.risk >= loaded.k / max(loaded.n, 1)


def test_an_interrupted_write_leaves_the_old_file(tmp_path):
    (tmp_path / "c.json").write_text("old")
    with pytest.raises(KeyboardInterrupt), staged(tmp_path / "c.json") as scratch:
        scratch.write_text("half")
        raise KeyboardInterrupt
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("c.json", "old")]
