"""The sentence of `solve_with` passes the user's own test, in any order of summation."""

import math
from collections import namedtuple
from dataclasses import make_dataclass

import numpy as np
import pytest
from scipy.optimize import OptimizeResult, linprog

import riskcert as rc
from riskcert.scenario.own_rounding import measure_terms

SUMS = (np.sum, math.fsum, lambda terms: sum(terms[::-1]))


@pytest.mark.parametrize("seed", range(25))
def test_repeated_scenarios_meet_the_sentence_however_they_are_summed(seed):
    rng = np.random.default_rng(seed)
    kinds, prices = rng.integers(1, 10, (12, 5)).astype(float), rng.uniform(1, 1.5, 5).round(6)

    def solver(z):
        return linprog(-prices, z, np.full(len(z), 10.0)).x if len(z) else None

    scenarios = kinds[rng.integers(12, size=300)]
    options = {"independent": True, "risk": 0.2 if seed % 2 else None}
    result = rc.scenario.solve_with(solver, lambda x, z: z @ x - 10, scenarios, **options)
    claim = result.certificate
    allowed = claim.tolerance if "more than" in claim.event else 0
    excess = [max(add(z * result.design) for add in SUMS) - 10 for z in kinds]
    assert not any(allowed < each < 1e-9 for each in excess)
    assert allowed < 1e-10


@pytest.mark.parametrize(
    "make", [namedtuple("Plan", "x n"), make_dataclass("Plan", ["x", "n"]), OptimizeResult]
)
def test_terms_are_measured_inside_a_design_and_jumps_are_not(make):
    def residuals(plan):
        return np.array([[1e3 * plan.x[0] - 100, plan.x[0] > 0.1, plan.x[1] + [0, 1][plan.n]]])

    smooth, jump, whole = measure_terms(residuals, make(x=np.array([0.1, 2.0]), n=1))
    assert (10 < smooth < 400, jump, whole) == (True, 0, 0)
