"""Made-up tables for the screen: ``(generator, rows)`` to a batch. The benchmark uses them too."""

import numpy as np
import pandas as pd
import polars as pl
from scipy.signal import lfilter
from scipy.sparse import csr_array
from scipy.stats import norm, qmc


def series(rng, n, correlation, columns=1):
    """Return a stationary AR(1) record of variance 1."""
    noise = rng.normal(size=(n, columns))
    noise[1:] *= np.sqrt(1 - correlation**2)
    return lfilter([1], [1, -correlation], noise, axis=0)


def related(rng, n):
    """Return three columns that follow one another closely."""
    x = rng.normal(size=n)
    return np.column_stack([x, 2 * x + 0.1 * rng.normal(size=n), np.sin(3 * x) + rng.random(n)])


def sorted_by(rows, *columns):
    return rows[np.lexsort([rows[:, j] for j in reversed(columns)])]


def classes(rng, n, count, *, balanced=False):
    y = np.sort(np.arange(n) % count if balanced else rng.integers(count, size=n))
    return 4 * rng.normal(size=(count, 3))[y] + rng.normal(size=(n, 3)), rng.permutation(count)[y]


def hours(n):
    return pd.date_range("2020", periods=n, freq="h")


def beside(rng, column, name="c"):
    return pl.DataFrame({name: column, "v": rng.normal(size=len(column))})


def units(rng, n, rows, noise=0.1):
    return np.repeat(rng.normal(size=(n // rows, 2)), rows, 0) + noise * rng.normal(size=(n, 2))


def _two_units(celsius):
    return np.column_stack([celsius, 1.8 * celsius + 32])


def _curve(rng, n):
    x = rng.normal(size=n) if rng.random() < 0.5 else rng.uniform(-3, 3, n)
    y = np.sin(rng.uniform(1, 6) * x) + 10 ** rng.uniform(-5, 0) * rng.normal(size=n)
    return sorted_by(np.column_stack([x, y]).round(rng.integers(2, 9)), 0)


def _by_city(rng, n):
    city = np.sort(rng.integers(30, size=n))
    return beside(rng, [f"city {j}" for j in city], "city")


INDEPENDENT = {
    "normal": lambda rng, n: rng.normal(size=(n, 15)),
    "wide": lambda rng, n: rng.normal(size=(min(n, 300), 200)),
    "heavy tails": lambda rng, n: rng.standard_cauchy((n, 3)),
    "binary": lambda rng, n: rng.integers(2, size=(n, 12)),
    "rare ones": lambda rng, n: csr_array(rng.random((n, 40)) < 0.02),
    "scores": lambda rng, n: rng.integers(1, 6, size=(n, 6)),
    "one-hot": lambda rng, n: np.hstack([np.eye(7)[rng.integers(7, size=n)] for _ in range(4)]),
    "counts": lambda rng, n: rng.poisson(40, size=(n, 2)),
    "whole numbers": lambda rng, n: rng.integers(rng.integers(13, 4 * n), size=n) * 1.0,
    "one decimal": lambda rng, n: rng.normal(size=(n, 3)).round(1),
    "one rounded column": lambda rng, n: rng.normal(size=n).round(rng.integers(1, 5)),
    "two units": lambda rng, n: _two_units(rng.normal(15, 8, n).round(rng.integers(3))),
    "mostly zeros": lambda rng, n: rng.exponential(size=(n, 2)) * (rng.random((n, 1)) < 0.3),
    "missing cells": lambda rng, n: np.where(rng.random((n, 2)) < 0.3, np.nan, rng.random((n, 2))),
    "with dates": lambda rng, n: pd.DataFrame(related(rng, n), index=hours(n)),
    "dated events": lambda rng, n: pd.DataFrame(
        {
            "rare": rng.random(n) < 0.03,
            "count": rng.poisson(1, n),
            "loss": rng.pareto(1, n) * (rng.random(n) < 0.1),
        },
        index=hours(n),
    ),
    "sites and years": lambda rng, n: beside(rng, rng.integers(10, size=n), "site").with_columns(
        year=rng.integers(2000, 2020, n), age=rng.integers(18, 90, n)
    ),
    "sorted by a measurement": lambda rng, n: sorted_by(related(rng, n), 0)[::-1],
    "sorted by a rounded one": lambda rng, n: sorted_by(related(rng, n).round(1), 0),
    "a sorted curve": _curve,
    "sorted by two": lambda rng, n: sorted_by(related(rng, n).round(1), 2, 0),
    "sorted by label": lambda rng, n: classes(rng, n, rng.integers(2, 11)),
    "sorted by 20 equal classes": lambda rng, n: classes(rng, n, 20, balanced=True),
    "sorted by a word": _by_city,
}

COPIED = {
    "ten times": lambda rng, n: np.repeat(rng.random((n // 10, 3)), 10, axis=0),
    "twice, shuffled": lambda rng, n: rng.permutation(np.tile(rng.random((n // 2, 2)), (2, 1))),
    "a bootstrap": lambda rng, n: rng.choice(rng.normal(size=(n, 2)), n),
    "oversampled": lambda rng, n: rng.normal(size=(n, 5)).round(5)[np.arange(n) % (n * 5 // 6)],
    "20 scores, resampled": lambda rng, n: rng.choice(rng.integers(1, 6, (n // 3, 20)), n),
    "a coarse grid, thrice": lambda rng, n: np.tile(rng.normal(size=(n // 3, 2)).round(1), (3, 1)),
}

CLOCKS = {
    "a counter": lambda rng, n: beside(rng, np.arange(n)),
    "a shuffled counter": lambda rng, n: beside(rng, rng.permutation(n)),
    "decimals": lambda rng, n: beside(rng, (np.arange(n) / 10).round(1)),
    "a number twice": lambda rng, n: beside(rng, np.insert(np.arange(n - 1), 100, 99)),
    "jitter": lambda rng, n: beside(rng, 1.7e9 + 600 * np.arange(n) + rng.integers(-2, 3, n)),
    "five rows a day": lambda rng, n: beside(rng, np.arange(n) // 5),
    "gaps": lambda rng, n: beside(rng, np.cumsum(rng.geometric(0.6, n)) / 4),
    "irregular, by name": lambda rng, n: beside(
        rng, np.cumsum(rng.exponential(size=n)), "Time (s)"
    ),
}

ORDERED = {
    "AR(0.9)": lambda rng, n: series(rng, n, 0.9),
    "a random walk": lambda rng, n: np.cumsum(rng.normal(size=(n, 2)), axis=0),
    "one sensor of ten": lambda rng, n: np.hstack([rng.random((n, 9)), series(rng, n, 0.99)]),
    "rounded": lambda rng, n: (3 * series(rng, n, 0.98)).round(),
    "within classes": lambda rng, n: (series(rng, n, 0.95), np.arange(n) * 3 // n),
    "shuffled, with dates": lambda rng, n: pd.DataFrame(
        series(rng, n, 0.95), index=hours(n)
    ).sample(frac=1, random_state=rng),
    "three series in turn": lambda rng, n: pd.DataFrame(
        {
            "day": hours(n // 3).repeat(3),
            "share": ["a", "b", "c"] * (n // 3),
            "price": series(rng, n // 3, 0.95, 3).ravel() + [0, 10, 20] * (n // 3),
        }
    ),
    "beside a meter reading": lambda rng, n: np.column_stack(
        [np.cumsum(rng.exponential(size=n)), np.cumsum(series(rng, n, 0.9))]
    ),
    "drift": lambda rng, n: rng.normal(size=n) + 3 * np.arange(n) / n,
    "units of 20 rows": lambda rng, n: units(rng, n, 20),
    "units of 2 rows": lambda rng, n: units(rng, n, 2),
    "named, noisy units": lambda rng, n: pl.DataFrame(units(rng, n, 20, 0.6)).with_columns(
        which=pl.Series([f"U{i // 20}" for i in range(n)])
    ),
}


def returns(rng, n, columns=3):
    """Return a record with no correlation in time, whose size moves slowly."""
    return np.exp(0.7 * series(rng, n, 0.99)) * rng.normal(size=(n, columns))


def _by_month(rng, n):
    return np.column_stack([series(rng, n, 0.85), np.arange(n) * 18 // n % 12])


def _voices(rng, n):
    who, vowel = np.arange(n) // 60, np.arange(n) % 10
    return rng.normal(size=(n // 60, 10, 3))[who, vowel] + 0.3 * rng.normal(size=(n, 3)), vowel


def _antithetic(rng, n):
    z = rng.normal(size=(n // 2, 2))
    return np.stack([z, -z])


def _sobol(rng, n):
    return norm.ppf(qmc.Sobol(3, rng=rng).random_base2(n.bit_length())[:n])


ORDERED |= {
    "with a month column": _by_month,
    "classes in a cycle": _voices,
    "dated returns": lambda rng, n: pd.DataFrame(returns(rng, n), index=hours(n)),
    "undated returns": returns,
}

PAIRED = {
    "antithetic, in halves": lambda rng, n: _antithetic(rng, n).reshape(n, 2),
    "antithetic, in turn": lambda rng, n: np.hstack(_antithetic(rng, n)).reshape(n, 2),
    "antithetic, lognormal": lambda rng, n: np.exp(_antithetic(rng, n).reshape(n, 2)),
    "Sobol points": _sobol,
}

UNITS = {
    "scattered patients": lambda rng, n: beside(rng, rng.integers(n // 6, size=n), "patient_id"),
    "scattered machines": lambda rng, n: pl.DataFrame(
        {
            "machine": (which := rng.integers(20, size=n)),
            "v": rng.normal(rng.normal(size=20)[which]),
        }
    ),
    "a panel with gaps": lambda rng, n: (
        beside(rng, [f"c{j // 12}" for j in range(n)], "country")
        .with_columns(year=2000 + np.arange(n) % 12)
        .filter(rng.random(n) < 0.7)
    ),
}
