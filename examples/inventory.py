"""Stock four products for a week, when demand and the share that arrives fit to sell both vary.

Milk may run out in 1% of weeks. Any of the other three may run out in 10%.
"""

import cvxpy as cp
import numpy as np

import riskcert as rc

UNIT_COST = np.array([4.0, 7.5, 3.2, 11.0])
UNIT_VOLUME = np.array([0.02, 0.05, 0.01, 0.04])
USUAL_DEMAND = np.array([300.0, 120.0, 500.0, 60.0])
COLD_ROOM = 35.0


def draw_weeks(count: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    weather = rng.normal(0, 0.08, (count, 1))
    return {
        "demand": (USUAL_DEMAND * np.exp(weather + rng.normal(0, 0.1, (count, 4)))).round(),
        "saleable": rng.beta(40, 2, (count, 4)).round(3),
    }


order = cp.Variable(4, nonneg=True)


def no_empty_shelf(weeks: dict[str, np.ndarray]) -> dict[str, list[cp.Constraint]]:
    left = cp.multiply(weeks["saleable"], order) - weeks["demand"]
    return {"milk": [left[:, 0] >= 0], "others": [left[:, 1:] >= 0]}


result = rc.scenario.solve(
    cp.Minimize(UNIT_COST @ order),
    no_empty_shelf,
    draw_weeks(5000, np.random.default_rng(0)),
    constraints=[UNIT_VOLUME @ order <= COLD_ROOM],
    risk={"milk": 0.01, "others": 0.1},
)
print(f"Order {order.value.round()} for {result.cost:.0f}.")
print(f"Covering every week would cost {result.plain_cost:.0f}.")
for part in result.certificate.parts:
    print(part.sentence())
