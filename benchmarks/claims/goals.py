"""Sets, abstention and subgroups against their true risks, on single rows and within groups.

The samples are drawn from a finite population, so each true risk is an exact mean over it. A run is
false if any of its claims is.
"""

from typing import Any

import numpy as np

from benchmarks.harness import print_table
from riskcert.certificate import Certificate
from riskcert.errors import TargetError
from riskcert.learn import certify_model

RUNS = 100
BETA = 0.3
GROUPS = 600
ROWS = 3
POPULATION = 5000
CLASSES = np.arange(3)

SETS: dict[str, Any] = {"classes": CLASSES, "target_risk": 0.2}
CASES: dict[str, dict[str, Any]] = {
    "sets": SETS,
    "sets, per class": SETS | {"per_class": True},
    "sets, one class listed": SETS | {"per_class": [1]},
    "sets, by subgroup": SETS | {"by": 3},
    "abstention": SETS | {"abstain": True},
    "abstention, by subgroup": SETS | {"abstain": True, "by": 3},
    "a miss rate, by subgroup": {"classes": CLASSES, "target_risk": {1: 0.2}, "by": 3},
    "the error rate, by subgroup": {"by": 3},
    "intervals, by subgroup": {"target_risk": 0.2, "by": 3},
}


def make_population() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return three scores and a subgroup, a label and a number, for each row of each group.

    A group's rows share their luck, and fall into either subgroup. The second is noisier.
    """
    rng, shape = np.random.default_rng(0), (POPULATION, ROWS)
    scores, site = rng.dirichlet([0.4] * 3, shape), rng.random(shape) < 0.4
    luck = (rng.random((POPULATION, 1)) + 0.2 * rng.random(shape)) % 1
    chances = np.where(site[..., None], 0.85 * scores + 0.05, scores)
    labels = (luck[..., None] > chances.cumsum(axis=-1)[..., :2]).sum(axis=-1)
    return np.dstack([scores, site]), labels, (luck - 0.5) * (1 + 3 * site)


def true_risk(made: Any, claim: Certificate, X: np.ndarray, y: np.ndarray, rows: int) -> float:
    """Return the mean share that fails, over the groups of ``rows`` that the claim is about."""
    about = np.ones(len(y), bool)
    if "subgroup" in claim.settings:
        about &= X[:, 3] == claim.settings["subgroup"]
    if "class" in claim.settings:
        about &= y == claim.settings["class"]
    match claim.event_id:
        case "not-in-set":
            failed = ~made.predict_set(X)[np.arange(len(y)), y]
        case "abstains":
            failed = made.abstains(X)
        case "outside-interval":
            failed = np.abs(y) > made.predict_interval(X)[:, 1]
        case "false-alarm":
            about, failed = about & (y != 1), made.predict(X) == 1
        case _:
            failed = made.predict(X) != y
    if claim.event_id == "wrong-answer":
        about &= ~made.abstains(X)
    sizes, failures = (mask.reshape(-1, rows).sum(axis=1) for mask in (about, about & failed))
    return float(np.mean(failures[sizes > 0] / sizes[sizes > 0]))


def study(name: str, rows: int) -> list[Any]:
    """Return how many runs were refused, how many false, and how many false at 0.8 of the bound."""
    X, labels, numbers = (each[:, :rows] for each in make_population())
    options, y, rng = CASES[name], labels, np.random.default_rng(1)
    model = (lambda X: X[:, :3]) if "classes" in options else (lambda X: X[:, :3].argmax(axis=1))
    if name.startswith("intervals"):
        model, y = (lambda X: np.zeros(len(X))), numbers
    if rows > 1:
        options = options | {"groups": np.arange(GROUPS).repeat(rows), "per": "row"}
    ratios = []
    for _ in range(RUNS):
        drawn = rng.integers(POPULATION, size=GROUPS)
        sample = X[drawn].reshape(-1, 4), y[drawn].ravel()
        try:
            made = certify_model(model, *sample, beta=BETA, independent=True, **options)
        except TargetError:
            continue
        claims = [each for each in (made, *made.parts) if each.theorem != "worst-part"]
        every = X.reshape(-1, 4), y.ravel()
        ratios.append(max(true_risk(made, each, *every, rows) / each.risk for each in claims))
    false, shrunk = (int(np.sum(np.array(ratios) > share)) for share in (1, 0.8))
    return [name, "rows" if rows == 1 else "groups, per row", RUNS - len(ratios), false, shrunk]


def main() -> None:
    """Print the table."""
    print_table(
        f"{RUNS} runs at beta = {BETA}, of which about {BETA * RUNS:.0f} may be false",
        ["Claim", "Samples", "Refused", "False", "False at 0.8 of each bound"],
        (study(name, rows) for name in CASES for rows in (1, ROWS)),
    )


if __name__ == "__main__":
    main()
