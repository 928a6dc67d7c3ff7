"""Random expressions, two or three atoms deep, by every search and against plain CVXPY.

Set COMPOSED_MODELS to a number of seeds, or to a range such as 500:1000, for a longer run.
"""

import os
from dataclasses import dataclass

import cvxpy as cp
import numpy as np
import pytest
from cvxpy.reductions.solvers.conic_solvers.scipy_conif import SCIPY

import riskcert as rc
from riskcert.errors import SolverError
from riskcert.scenario import driver
from tests.scenario.test_random_models import Only

pytestmark = pytest.mark.filterwarnings("ignore")

SEEDS = range(*map(int, os.environ.get("COMPOSED_MODELS", "24").split(":")))
N, BOX, OFFSET = 24, 4, 1e5
OFF_DIAGONAL = np.nonzero(1 - np.eye(3))


def flat(matrix, order="C"):
    return cp.vec(matrix, order=order)


# A variable's shape and attributes, and four real numbers that are made of it.
VARIABLES = [
    (4, {}, lambda x: x),
    (4, {}, lambda x: x[[2, 0, 3, 1]]),
    (4, {"nonneg": True}, lambda x: x[::-1]),
    (4, {"bounds": [-1, 2]}, lambda x: x),
    ((2, 2), {}, flat),
    ((2, 2), {}, lambda x: flat(x.T @ np.array([[1, 0.5], [0, 1]]), "F")),
    ((2, 1, 2), {}, lambda x: cp.reshape(x, 4, order="F")),
    ((2, 2), {"symmetric": True}, flat),
    ((2, 2), {"PSD": True}, flat),
    ((4, 4), {"diag": True}, cp.diag),
    (2, {"complex": True}, lambda x: cp.hstack([cp.real(x), cp.imag(x)])),
    ((2, 2), {"hermitian": True}, lambda x: flat(cp.real(x) + cp.imag(x))),
    (4, {"integer": True}, lambda x: x),
    ((2, 2), {"integer": [(0, 1), (1, 1)]}, flat),
    ((2, 2), {"integer": True, "symmetric": True}, flat),
    ((4, 4), {"integer": True, "diag": True}, cp.diag),
    ((3, 3), {"boolean": True, "sparsity": OFF_DIAGONAL}, lambda x: x[[0, 1, 2, 2], [1, 0, 0, 1]]),
]
MIXING = np.array([[1, -2, 0, 1], [0, 1, 1, -1], [2, 0, -1, 0], [1, 1, 0, 3]]) / 2
# From a batch and the four numbers to an affine expression with a row for each scenario.
STARTS = [
    lambda z, v: z - v[None],
    lambda z, v: cp.multiply(z, v[None]) - 1,
    lambda z, v: z @ MIXING + (MIXING @ v)[None],
    lambda z, v: cp.outer(z[:, 0], v) + z,
    lambda z, v: cp.multiply(np.tanh(z), v[None]) + z**2,
    lambda z, v: (z + OFFSET) - (v + OFFSET)[None],
]


def along_rows(atom, *arguments):
    return lambda e: cp.reshape(atom(e, *arguments, axis=1), (e.shape[0], 1), order="C")


PIECEWISE_LINEAR = [
    cp.abs,
    cp.pos,
    cp.neg,
    lambda e: -e,
    lambda e: 0.5 * e - 1,
    lambda e: e / -2,
    lambda e: cp.multiply(np.linspace(0, 2, e.shape[1])[None] + (e.shape[1] == 1), e),
    lambda e: cp.maximum(e, 0.5),
    lambda e: cp.minimum(e, 0),
    lambda e: cp.maximum(e, 2 * e[:, ::-1] - 1),
    lambda e: cp.minimum(e, e[:, ::-1] + 1),
    lambda e: cp.scalene(e, 2, 0.5),
    lambda e: e + e[:, :1],
    lambda e: e @ MIXING[: e.shape[1]],
    lambda e: e @ np.abs(MIXING[: e.shape[1]]),
    lambda e: cp.hstack([e[:, :2], np.ones((e.shape[0], 1))]),
    lambda e: cp.vstack([e.T[:1], e.T[-1:]]).T,
    lambda e: cp.cumsum(e, axis=1),
    *map(along_rows, [cp.max, cp.min, cp.sum, cp.mean, cp.norm1, cp.norm_inf, cp.norm_inf]),
]
CURVED = [
    cp.square,
    cp.huber,
    cp.logistic,
    lambda e: cp.exp(e / 4),
    lambda e: cp.sqrt(e + 6),
    lambda e: cp.log(e + 6),
    lambda e: cp.inv_pos(e + 6),
    lambda e: cp.power(e, 1.5),
    along_rows(cp.norm, 2),
    along_rows(cp.log_sum_exp),
    along_rows(lambda e, axis: cp.geo_mean(e + 6, axis=axis)),
]


@dataclass
class Composed:
    z: np.ndarray
    variable: tuple
    steps: list
    limit: float
    prices: np.ndarray
    is_quadratic: bool
    offset: float
    big_m: float | None
    has_equality: bool
    form: str

    def expression(self, start):
        for step in self.steps[1:]:
            start = step(start)
        return start if start.is_convex() else -start

    def model(self, big_m, offset):
        """Return the objective, the callable and the hard constraints."""
        shape, attributes, numbers = self.variable
        v = numbers(cp.Variable(shape, **attributes) - offset)
        cost = cp.sum_squares(v - 3 * self.prices) if self.is_quadratic else self.prices @ v
        hard = [v <= BOX, v >= -BOX]
        if big_m:
            on = cp.Variable(4, boolean=True)
            cost, hard = cost + 0.2 * cp.sum(on), [*hard, v <= big_m * on, -v <= big_m * on]

        def batched(z):
            start, made = self.steps[0](z, v), []
            if self.form == "recourse":
                own = cp.Variable(start.shape)
                start, made = own, [own == start]
            made += [cp.multiply(z[:, 3], v[0] - 2 * v[3]) == 0] * self.has_equality
            return [self.expression(start) <= self.limit, *made]

        def in_turn(z):
            return [batched(row[None]) for row in z]

        return cp.Minimize(cost), in_turn if self.form == "in turn" else batched, hard, batched


def compose(seed):
    """Return a random convex model, which the design 0 meets."""
    rng = np.random.default_rng(seed)

    def one_of(choices):
        return choices[rng.integers(len(choices))]

    variable, z = VARIABLES[seed % len(VARIABLES)], rng.normal(size=(N, 4)).round(one_of([6, 6, 0]))
    big_m = one_of([None] * 9 + [1e3, 1e7, 1e9]) if "PSD" not in variable[1] else None
    is_whole = big_m or variable[1].keys() & {"integer", "boolean"}
    atoms = PIECEWISE_LINEAR + ([] if is_whole or rng.random() < 0.5 else 2 * CURVED)
    drawn = Composed(
        z=z,
        variable=variable,
        steps=[],
        limit=0,
        prices=rng.normal(size=4).round(6),
        is_quadratic=not is_whole and rng.random() < 0.3,
        offset=0 if variable[1] else one_of([0, OFFSET]),
        big_m=big_m,
        has_equality=rng.random() < 0.15,
        form=one_of(["batched"] * 4 + ["in turn", "recourse"]),
    )
    while True:
        drawn.steps = [one_of(STARTS), *(one_of(atoms) for _ in range(rng.integers(2, 4)))]
        made = drawn.expression(drawn.steps[0](z, cp.Variable(4, value=np.zeros(4))))
        is_defined = all(rule.value() for rule in made.domain)
        if made.is_convex() and is_defined and np.abs(made.value).max() < 1e3:
            drawn.limit = np.round(made.value.max() + rng.uniform(0.2, 1), 1)
            return drawn


@pytest.mark.parametrize("seed", SEEDS)
def test_every_search_finds_the_optimum_of_plain_cvxpy(seed, monkeypatch):
    drawn = compose(seed)
    objective, _, hard, batched = drawn.model(drawn.big_m and BOX, 0)  # The same, in kind units.
    plain = cp.Problem(objective, [*hard, *batched(drawn.z)])
    with monkeypatch.context() as patched:
        patched.setattr(SCIPY, "BOUNDED_VARIABLES", False)  # CVXPY's inferred bounds can be wrong.
        exact = {"solver": cp.SCIPY, "scipy_options": {"mip_rel_gap": 1e-9}}
        optimum = plain.solve(**exact if plain.is_mixed_integer() else {"solver": cp.CLARABEL})
    precision = 1e-4 if plain.status == cp.OPTIMAL else 1e-3  # It stops short of a domain's edge.

    objective, uncertain, hard, _ = drawn.model(drawn.big_m, drawn.offset)
    found = {"default": rc.scenario.solve(objective, uncertain, drawn.z, hard, independent=True)}
    for search in driver.SEARCHES if not plain.is_mixed_integer() else []:
        with monkeypatch.context() as patched:
            patched.setattr(driver, "SEARCHES", [only := Only(search)])
            try:
                found[search.name] = rc.scenario.solve(
                    objective, uncertain, drawn.z, hard, independent=True
                )
            except SolverError:
                if only.accepted:
                    raise
    for name, result in found.items():
        assert result.objective == pytest.approx(optimum, rel=precision, abs=precision), name
