import numpy as np
import polars as pl
import pytest
from sklearn.datasets import load_digits, load_iris

from riskcert.errors import UnsoundError
from riskcert.tables import Table, refuse_repeats


def table(values):
    frame = values if isinstance(values, pl.DataFrame) else pl.DataFrame(np.asarray(values))
    return Table(frame, "t.csv", np.arange(frame.height) + 2, "line")


def with_fahrenheit(celsius):
    return np.column_stack([celsius, 1.8 * celsius + 32])


def numbered(values):
    return pl.DataFrame(values).with_columns(id=pl.int_range(len(values)))


COPIED = {
    "ten times": lambda rng: np.repeat(rng.normal(size=(50, 3)), 10, axis=0),
    "one column": lambda rng: np.tile(rng.normal(size=40), 10),
    "twice, shuffled": lambda rng: rng.permutation(np.tile(rng.normal(size=(200, 2)), (2, 1))),
    "two decimals": lambda rng: np.tile(rng.normal(size=(3000, 3)).round(2), (3, 1)),
    "a tenth of the rows": lambda rng: np.repeat(
        rng.normal(size=(200, 2)), [10] * 20 + [1] * 180, 0
    ),
    "a bootstrap": lambda rng: rng.choice(rng.normal(size=(300, 2)), 300),
    "behind a running number": lambda rng: numbered(np.tile(rng.normal(size=(50, 2)), (4, 1))),
    "one short column": lambda rng: np.tile(rng.normal(size=40).round(2), 10),
    "a few rows, redrawn": lambda rng: rng.choice(rng.normal(size=30), 300),
    "iris": lambda rng: np.tile(load_iris().data, (10, 1)),
    "digits": lambda rng: np.tile(load_digits().data[:300], (2, 1)),
}
DRAWN = {
    "fine and sorted": lambda rng, n: np.sort(rng.normal(size=(n, 2)), axis=0),
    "binary": lambda rng, n: rng.integers(2, size=(n, 8)),
    "scores": lambda rng, n: rng.integers(11, size=(n, 2)),
    "counts": lambda rng, n: rng.poisson(40, size=(n, 2)),
    "one decimal": lambda rng, n: rng.normal(size=(n, 2)).round(1),
    "two decimals": lambda rng, n: rng.normal(size=n).round(2),
    "heavy tails": lambda rng, n: rng.standard_cauchy(n).round(1),
    "far from zero": lambda rng, n: 1e9 + rng.normal(size=n).round(1),
    "standardised integers": lambda rng, n: (rng.integers(18, 90, n) - 41.3) / 13.7,
    "logs of counts": lambda rng, n: np.log(rng.integers(1, 200, n)),
    "two units": lambda rng, n: with_fahrenheit(rng.normal(15, 8, n).round()),
    "mostly zeros": lambda rng, n: rng.exponential(size=(n, 2)) * (rng.random((n, 1)) < 0.3),
    "test frequencies": lambda rng, n: rng.choice(np.geomspace(200, 9000, 20).round(), n),
    "prices": lambda rng, n: rng.choice(rng.integers(99, size=16) + 0.99, n),
    "gaps": lambda rng, n: np.where(rng.random((n, 2)) < 0.3, np.nan, rng.poisson(40, (n, 2))),
}


@pytest.mark.parametrize("kind", COPIED)
def test_copies_are_refused(kind):
    with pytest.raises(UnsoundError, match=r"distinct rows.*line \d+ repeats line.*Group them\.$"):
        refuse_repeats(table(COPIED[kind](np.random.default_rng(0))), "Group them.")


@pytest.mark.slow
@pytest.mark.parametrize("kind", DRAWN)
def test_independent_draws_pass(kind):
    rng = np.random.default_rng(0)
    for n in (1, 30, 100, 300, 1000, 20_000):
        assert refuse_repeats(table(DRAWN[kind](rng, n))) is None


@pytest.mark.parametrize("columns", [[0, 1, 2, 3], [0, 1], [2, 3], [3]])
def test_iris_passes(columns):
    assert refuse_repeats(table(load_iris().data[:, columns])) is None
