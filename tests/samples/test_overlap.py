import numpy as np
import pytest

from riskcert.samples.overlap import shared_rows, sketch

DRAWS = {
    "fine": lambda rng, n: rng.normal(size=(n, 3)),
    "rounded": lambda rng, n: rng.normal(size=(n, 2)).round(1),
    "scores": lambda rng, n: rng.integers(4, size=(n, 3)),
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", DRAWS)
@pytest.mark.parametrize("n", [400, 30_000])
def test_own_rows_are_found_in_any_order_and_fresh_ones_are_not(kind, n):
    rng = np.random.default_rng(0)
    rows = DRAWS[kind](rng, n)
    assert shared_rows(sketch(rows), rng.permutation(rows))
    assert not shared_rows(sketch(rows), DRAWS[kind](rng, n // 2))


def test_a_part_of_the_rows_is_found_among_fresh_ones():
    rows = np.random.default_rng(0).normal(size=(700, 3))
    assert shared_rows(sketch(rows[:400]), rows[300:]) == 100
