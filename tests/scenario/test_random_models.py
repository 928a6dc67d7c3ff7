"""Models drawn from CVXPY's atoms, attributes and scales, against a plain solve of all rows."""

import os

import cvxpy as cp
import numpy as np
import pytest

import riskcert as rc

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*(backend|not DPP|inaccurate)", "ignore::FutureWarning"
)

D, N = 4, 60
SEEDS = range(int(os.environ.get("RANDOM_MODELS", "48")))
ATTRIBUTES = [{}, {}, {"nonneg": True}, {"bounds": [-1, 2]}, {"integer": True}]
COSTS = [
    lambda x, c: c @ x,
    lambda x, c: cp.sum_squares(x - 3 * c),
    lambda x, c: c @ x + 0.2 * cp.norm1(x),
    lambda x, c: c @ x + cp.square(x[0]),
    lambda x, c: cp.norm(x - 3 * c),
    lambda x, c: cp.max(cp.hstack([c @ x, x[1] - 2])),
]
# The design 0 meets each of these, and M is a fixed matrix.
RULES = [
    lambda z, x, M: z @ x <= 3,
    lambda z, x, M: cp.abs(z @ M - x[:3]) <= 9,
    lambda z, x, M: cp.maximum(z @ x, -2 * z[:, 0] * x[1], x[2] - 1) <= 4,
    lambda z, x, M: cp.norm(cp.multiply(z, x[None, :]), "inf", axis=1) <= 5,
    lambda z, x, M: cp.min(x - z, axis=1) >= -6,
    lambda z, x, M: cp.pos(z @ x - 1) + cp.abs(x[0] + z[:, 1]) / 2 <= 5,
    lambda z, x, M: cp.cumsum(cp.multiply(z, x[None, :]), axis=1) <= 4,
    lambda z, x, M: cp.outer(z[:, 0], x) @ M + z[:, :3] >= -12,
    lambda z, x, M: cp.vstack([z @ x, z[:, ::-1] @ x - x[0]]).T <= 3,
    lambda z, x, M: cp.sum(cp.multiply(z**2, x[None, :]), axis=1) <= 9,
    lambda z, x, M: np.clip(z, -1, 1) @ x <= 2,
    lambda z, x, M: 0 * z[:, 0] + cp.sum(x) <= 1,
    lambda z, x, M: cp.norm1(z - x, axis=1) <= 14,
    lambda z, x, M: cp.norm(z - x, axis=1) <= 7,
    lambda z, x, M: [row @ x <= 3 for row in z],
]


@pytest.mark.parametrize("seed", SEEDS)
def test_the_cost_is_that_of_a_plain_solve_and_the_design_is_feasible(seed):
    rng = np.random.default_rng(seed)

    def one_of(choices):
        return choices[rng.integers(len(choices))]

    z, c, M = rng.normal(size=(N, D)), rng.normal(size=D), rng.normal(size=(D, 3))
    z = one_of([z, z, z.round()])
    attributes, cost = one_of(ATTRIBUTES), one_of(COSTS)
    rules = [RULES[seed % len(RULES)], one_of(RULES[:-1])][: 1 if seed % len(RULES) == 14 else 2]
    is_whole, has_set = "integer" in attributes, not attributes and seed % 4 == 0
    unit = 1.0 if attributes.keys() - {"nonneg"} or has_set else one_of([1, 1e-5, 1e5])
    weight, idle = one_of([1, 1e-9, 1e6]), one_of([1e3, 1e12, 1e30])
    penalty = None if is_whole or has_set else one_of([None, None, 0.3])
    if is_whole or has_set:
        cost, rules = one_of(COSTS[::2][:2]), [each for each in rules if each is not RULES[13]]

    def model(x, weight):
        hard = [weight * cp.sum(cp.abs(x)) <= weight * 20]
        hard += [cp.FiniteSet(x[0], [-1.5, 0, 0.7])] * has_set
        return cp.Minimize(cost(x, c)), lambda z: [rule(z, x, M) for rule in rules], hard

    scaled = cp.Variable(D, **attributes)
    objective, uncertain, hard = model(scaled / unit, weight)
    result = rc.scenario.solve(
        objective, uncertain, z, [*hard, scaled <= idle * unit], penalty=penalty, independent=True
    )

    plain, slack = cp.Variable(D, **attributes), cp.Variable(N, nonneg=True)
    objective, uncertain, hard = model(plain, 1)
    made = [each for part in uncertain(z) for each in (part if isinstance(part, list) else [part])]
    rows = cp.hstack([cp.reshape(each.expr, (-1, each.size // N or 1), "C") for each in made])
    rows = cp.reshape(rows, (N, -1), "C")
    paid = [slack == 0] if penalty is None else []
    total = cp.Minimize(objective.expr + (penalty or 0) * cp.sum(slack))
    whole = cp.Problem(total, [*hard, *paid, rows <= slack[:, None]])
    optimum = whole.solve(cp.SCIP if is_whole or has_set else cp.CLARABEL)
    if penalty is None or RULES[11] not in rules:  # That one is the same in all rows, and so hard.
        assert result.objective == pytest.approx(optimum, rel=1e-5, abs=1e-5)
    plain.save_value(scaled.value / unit)
    assert max(np.max(each.violation()) for each in hard) <= 1e-6
    assert set(np.flatnonzero(rows.value.max(axis=1) > 1e-6)) <= set(result.violated)
    assert penalty or not result.violated
