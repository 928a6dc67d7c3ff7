"""Programs whose answers are known in closed form."""

import cvxpy as cp
import numpy as np

import riskcert as rc


def cube(n, d, seed=0):
    return np.random.default_rng(seed).random((n, d)).round(9)


def cover(z, **options):
    """Solve min Σx with x ≥ z, and return the result and x."""
    x = cp.Variable(z.shape[1])
    return rc.scenario.solve(cp.Minimize(cp.sum(x)), lambda z: [x >= z], z, **options), x


def cube_risk(x):
    """The probability that a uniform point of the unit cube exceeds x somewhere."""
    return 1 - np.prod(np.clip(x, 0, 1))


def maximisers(z):
    return sorted(set(z.argmax(axis=0).tolist()))


def halfspaces(n, d, seed=0):
    """Return scenarios, a cost and a variable for min c'x with z'x ≤ 1."""
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n, d)).round(9), rng.normal(size=d).round(9), cp.Variable(d)
