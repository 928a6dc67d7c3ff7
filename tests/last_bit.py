"""A pytest plugin that moves made-up data by one unit in the last place.

Functions such as ``np.exp`` round differently on different processors. One changed bit changes the
data's fingerprint, and with it every random split. So a test or a page that passes only for one
split fails on someone else's machine. ``.ci/last-bit`` runs the tests with this plugin to find it.
"""

import os
import sys
from functools import wraps
from pathlib import Path

import numpy as np
from sklearn import datasets

_ROOT = Path(__file__).parents[1]
_MAKES_UP_DATA = tuple(str(_ROOT / folder) for folder in ("tests", "examples", "benchmarks"))
_TOWARDS = {"up": np.inf, "down": -np.inf}[os.environ.get("RISKCERT_LAST_BIT", "up")]
_DRAWS = [
    *("random", "uniform", "normal", "standard_normal", "multivariate_normal", "lognormal"),
    *("exponential", "gamma", "beta", "standard_t", "laplace", "pareto", "weibull", "dirichlet"),
]


def _is_called_by_a_test_or_page():
    caller = sys._getframe(2).f_code.co_filename
    return caller.endswith(".md") or caller.startswith(_MAKES_UP_DATA)


def _move(values):
    if isinstance(values, tuple):
        return tuple(map(_move, values))
    if isinstance(values, np.ndarray) and values.dtype == np.float64:
        # Whole numbers, such as counts and labels, are exact on every processor.
        return np.where(values % 1 == 0, values, np.nextafter(values, _TOWARDS))
    return values


def _moving(function):
    @wraps(function)
    def moved(*args, **kwargs):
        values = function(*args, **kwargs)
        return _move(values) if _is_called_by_a_test_or_page() else values

    return moved


class MovedGenerator(np.random.Generator):
    """Draws the same numbers as its base, but for the last bit."""


def _default_rng(seed=None, plain=np.random.default_rng):
    generator = plain(seed)
    if generator is seed or not _is_called_by_a_test_or_page():
        return generator
    return MovedGenerator(generator.bit_generator)


for _name in _DRAWS:
    setattr(MovedGenerator, _name, _moving(getattr(np.random.Generator, _name)))
for _name in dir(datasets):
    if _name.startswith("make_"):
        setattr(datasets, _name, _moving(getattr(datasets, _name)))
np.random.default_rng = _default_rng
