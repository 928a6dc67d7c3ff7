"""Private fits on neighbouring tables, and a class's bound with groups against its true risk."""

import csv
import math
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.harness import print_table
from riskcert.private import RuleClassifier
from riskcert.private.choice import Settings
from riskcert.private.schema import Schema

RUNS = 200
SCHEMA = Schema(target="outcome", classes=["well", "ill"], bounds={"age": (18, 90)})
SETTINGS = Settings(
    epsilon=1, holdout=0, beta=0.01, min_size=2, adjacency="add-remove", max_rows=1, ledger=None
)
# From weights of exp(−errors), on two rows that are well, without and with one that is ill.
EXACT_SHARES = 1 / (1 + math.exp(2)), 1 / (1 + math.e)
NOTE = "earlier visits:\n" + "\n".join(f"50,ill,visit {visit}" for visit in range(59))
ADDED = {
    "a plain record": [50, "ill", "none"],
    "a note of 60 lines that imitate rows": [50, "ill", NOTE],
    "that note, and a cell too many": [50, "ill", NOTE, "more"],
}


def share_called_ill(records: list[list[object]]) -> float:
    """Return the share of fits on these records whose rule calls a person of 50 ill."""
    with TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        with path.open("w", newline="") as file:
            csv.writer(file).writerows([["age", "outcome", "notes"], *records])
        fits = (SCHEMA.fit(str(path), SETTINGS, None, "thresholds", 2, None) for _ in range(RUNS))
        return sum(fit.choice.predict([[50]])[0] == "ill" for fit in fits) / RUNS


def count_false_class_bounds(beta: float) -> int:
    """Return how many fits understate the risk of class 1, whose frequent visitors are missed."""
    rng, false = np.random.default_rng(0), 0
    for _ in range(RUNS):
        frequent = rng.random(1500) < 0.03
        ill = frequent | (rng.random(1500) < 0.3)
        person = np.repeat(np.arange(1500), np.where(frequent, 20, 1))
        readings = (0.25 + 0.5 * (ill & ~frequent))[person, None]
        model = RuleClassifier(5, (0, 1), [0, 1], per_class=True, rules="thresholds", beta=beta)
        model.fit(readings, ill[person].astype(int), groups=person)
        # Of the people who are ill, these shares have the low reading and the high one.
        shares = np.array([0.03, 0.97 * 0.3]) / (0.03 + 0.97 * 0.3)
        risk = shares @ (model.predict([[0.25], [0.75]]) != 1)
        false += int(dict(model.certificate_.class_risks)[1] < risk)
    return false


def main() -> None:
    """Print both tables."""
    others: list[list[object]] = [[50, "well", "none"]] * 2
    without = share_called_ill(others)
    print_table(
        f"One record more at epsilon = 1: share of {RUNS} rules that say ill",
        ["Record", "Without", "With", "Exact without", "Exact with, at most"],
        (
            [name, without, share_called_ill([*others, record]), *EXACT_SHARES]
            for name, record in ADDED.items()
        ),
    )
    print_table(
        "A class's bound for a random row of a new group",
        ["Runs", "Beta", "False bounds"],
        [[RUNS, 0.2, count_false_class_bounds(0.2)]],
    )


if __name__ == "__main__":
    main()
