"""The argument of docs/scenario-theory.md: level 0 of the bound can pay for a fall-back."""

import numpy as np
import pytest

import riskcert as rc
from riskcert.bounds.risks import _best_level


def reduced_sum(risk, n, beta, expected_k):
    """The left side of the equation at k = 0 without level 0's even weight: at least 1 if safe."""
    weights = np.full(n, beta / n if expected_k is None else 0.1 * beta / n)
    weights[0] = 0
    if expected_k is not None:
        weights[int(_best_level(float(expected_k), float(n), np.log(beta)))] += 0.9 * beta
    return weights @ (1 - risk) ** (np.arange(n) - n)


@pytest.mark.parametrize("expected_k", [None, 0, 1, 3, 18])
@pytest.mark.parametrize(("n", "beta"), [(12, 0.5), (19, 0.01), (40, 1e-6), (2000, 0.01)])
def test_no_support_at_half_of_beta_does_without_level_zero(n, beta, expected_k):
    halved, whole = (
        rc.bounds.compression(0, n, b, expected_k=expected_k) for b in (beta / 2, beta)
    )
    assert reduced_sum(halved, n, beta, expected_k) >= 1 > reduced_sum(whole, n, beta, expected_k)
