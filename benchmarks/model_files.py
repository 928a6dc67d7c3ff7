"""An MPS file with 50,000 variables and 10,000 scenarios, against one HiGHS solve of the file.

Times are CPU seconds, from reading the model to the certificate, with the imports done.
"""

import resource
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import highspy
import numpy as np
import polars as pl
from scipy import sparse

from benchmarks.harness import print_table
from riskcert.scenario.programs import load_program, solve_program
from riskcert.tables import read_table

VARIABLES, UNCERTAIN, SCENARIOS = 50_000, 200, 10_000
MEAN_DEMAND = 100

# The costs, the rows that have an upper limit, those limits, and the rows that must meet a demand.
Model = tuple[np.ndarray, sparse.sparray, np.ndarray, sparse.sparray]


def transport(rng: np.random.Generator, decimals: int = 4) -> Model:
    """Return a model in which each of 250 plants may ship to each of the towns."""
    plants = VARIABLES // UNCERTAIN
    leaving = sparse.kron(sparse.eye_array(plants), np.ones((1, UNCERTAIN)))
    arriving = sparse.kron(np.ones((1, plants)), sparse.eye_array(UNCERTAIN))
    costs = rng.uniform(1, 10, VARIABLES).round(decimals)
    return costs, leaving, rng.uniform(120, 200, plants).round(decimals), arriving


def production(rng: np.random.Generator) -> Model:
    """Return a model in which each process makes one good, and uses three of 5,000 resources."""
    processes, resources = np.arange(VARIABLES), 5000
    places = rng.integers(resources, size=3 * VARIABLES), processes.repeat(3)
    uses = sparse.coo_array((rng.uniform(0.5, 2, 3 * VARIABLES).round(3), places))
    makes = sparse.coo_array((np.ones(VARIABLES), (processes % UNCERTAIN, processes)))
    costs = rng.uniform(1, 10, VARIABLES).round(4)
    return costs, uses, rng.uniform(50, 150, resources).round(2), makes


def write(model: Model, demands: np.ndarray, path: Path) -> None:
    """Write the model, whose uncertain rows are r0 to r199."""
    costs, limited, limits, meeting = model
    rows, highs = sparse.vstack([meeting, limited], format="csr"), highspy.Highs()
    highs.silent()
    highs.addCols(len(costs), costs, 0 * costs, np.full(len(costs), np.inf), 0, [], [], [])
    lower = np.append(demands, np.full(len(limits), -np.inf))
    upper = np.append(np.full(UNCERTAIN, np.inf), limits)
    highs.addRows(len(lower), lower, upper, rows.nnz, rows.indptr, rows.indices, rows.data)
    highs.writeModel(str(path))


def solve_alone(path: Path) -> float:
    """Return the optimum that HiGHS finds for a file."""
    highs = highspy.Highs()
    highs.silent()
    highs.readModel(str(path))
    highs.run()
    return float(highs.getObjectiveValue())


def cpu_seconds(work: Callable[[], object]) -> float:
    """Return the processor time of one run."""
    started = time.process_time()
    work()
    return time.process_time() - started


def measure(name: str, model: Model, demands: np.ndarray, folder: Path) -> list[object]:
    """Return a row of the table. HiGHS checks the optimum, given the highest demands."""
    path, worst, results = folder / "model.mps", folder / "worst.mps", []
    write(model, np.full(UNCERTAIN, MEAN_DEMAND), path)
    write(model, demands.max(axis=0), worst)
    alone = cpu_seconds(lambda: solve_alone(path))
    reading = cpu_seconds(lambda: results.append(read_table(folder / "demands.csv")))
    ours = cpu_seconds(lambda: results.append(solve_program(load_program(path), results[0])))
    gap = abs(results[1].objective / solve_alone(worst) - 1)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1000
    return [name, alone, 3 * alone + 1, ours, reading, results[1].certificate.k, gap, peak]


def rows(folder: Path) -> Iterator[list[object]]:
    """Yield a row for each model."""
    rng = np.random.default_rng(0)
    demands = rng.normal(MEAN_DEMAND, 10, (SCENARIOS, UNCERTAIN)).round(3)
    pl.DataFrame(demands, [f"r{at}" for at in range(UNCERTAIN)]).write_csv(folder / "demands.csv")
    yield measure("transport", transport(rng), demands, folder)
    yield measure("transport, whole costs", transport(rng, 0), demands, folder)
    yield measure("production", production(rng), demands, folder)


def harder_rows(folder: Path) -> Iterator[list[object]]:
    """Yield the time of the transport model at a target risk, with integers, and with squares."""
    path, table = folder / "model.mps", read_table(folder / "demands.csv")
    every = np.arange(VARIABLES + 1, dtype=np.int32)
    changes: dict[str, Callable[[highspy.Highs], object]] = {
        "at a risk of 5%": lambda highs: None,
        "500 integers": lambda highs: highs.changeColsIntegrality(500, every, np.ones(500, "u1")),
        "a quadratic cost": lambda highs: highs.passHessian(
            VARIABLES, VARIABLES, 1, every, every[:-1], np.full(VARIABLES, 0.01)
        ),
    }
    for name, change in changes.items():
        write(transport(np.random.default_rng(0)), np.full(UNCERTAIN, MEAN_DEMAND), path)
        highs = highspy.Highs()
        highs.silent()
        highs.readModel(str(path))
        change(highs)
        highs.writeModel(str(path))
        started = time.process_time()
        result = solve_program(load_program(path), table, target_risk=0.05 if "%" in name else None)
        yield [name, time.process_time() - started, result.certificate.k]


def main() -> None:
    """Print the tables."""
    header = ["model", "HiGHS", "target", "riskcert", "reading the CSV", "k", "gap", "peak MB"]
    with tempfile.TemporaryDirectory() as folder:
        print_table("Model files", header, rows(Path(folder)))
        print_table("Harder ones", ["transport", "riskcert", "k"], harder_rows(Path(folder)))


if __name__ == "__main__":
    main()
