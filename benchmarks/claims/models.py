"""A class's target with groups against its true risks, and boosters on their own and fresh rows."""

from typing import Any

import numpy as np
from scipy.stats import norm
from sklearn.ensemble import GradientBoostingClassifier, HistGradientBoostingClassifier

from benchmarks.harness import print_table
from riskcert.errors import UnsoundError
from riskcert.learn import certify_model

RUNS = 300
BETA = 0.3
GROUPS = 200


def count_false_bounds(own_noise: float) -> int:
    """Return in how many runs the misses or the false alarms exceed their bound.

    Each patient has a level, a reading when well, and one that is higher by 1 when ill.
    """
    rng, false, spread = np.random.default_rng(0), 0, np.hypot(1, own_noise)
    patient, ill = np.repeat(np.arange(GROUPS), 2), np.tile([0, 1], GROUPS)
    options: dict[str, Any] = {"groups": patient, "per": "row", "independent": True, "beta": BETA}
    for _ in range(RUNS):
        readings = rng.normal(size=GROUPS)[patient] + ill + rng.normal(0, own_noise, len(ill))
        made: Any = certify_model(np.ravel, readings[:, None], ill, target_risk={1: 0.3}, **options)
        misses, alarms = norm.cdf(made.threshold, 1, spread), norm.sf(made.threshold, 0, spread)
        false += misses > made.risk or alarms > made.parts[0].risk
    return false


def count_refusals(model: Any, tables: int = 40) -> tuple[bool, str]:
    """Return whether a model of coin flips is refused on its own rows, and how often on fresh."""
    rng = np.random.default_rng(0)

    def draw(count: int) -> tuple[Any, Any]:
        return rng.normal(size=(count, 5)), rng.integers(2, size=count)

    def is_refused(rows: tuple[Any, Any]) -> bool:
        try:
            certify_model(model, *rows, independent=True)
        except UnsoundError:
            return True
        return False

    model.fit(*(own := draw(400)))
    fresh = sum(is_refused(draw(int(count))) for count in np.geomspace(400, 4000, tables))
    return is_refused(own), f"{fresh} of {tables}"


def main() -> None:
    """Print both tables."""
    print_table(
        f"A miss rate and its false alarms for a random row of a new group, at beta = {BETA}",
        ["A reading's own noise", f"False certificates in {RUNS} runs"],
        ([noise, count_false_bounds(noise)] for noise in (0.0, 0.5)),
    )
    models = [HistGradientBoostingClassifier(max_iter=20), GradientBoostingClassifier()]
    print_table(
        "Boosters of coin flips",
        ["Model", "Refused on its own rows", "Refused on fresh rows"],
        ([type(model).__name__, *count_refusals(model)] for model in models),
    )


if __name__ == "__main__":
    main()
