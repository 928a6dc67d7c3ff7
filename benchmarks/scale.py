"""Data on disk, and several workers: ``python -m benchmarks.scale [disk] [workers] [rounds]``

``disk`` writes 8 GB to the temporary folder, twice over. It needs Linux.
"""

import multiprocessing
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import cvxpy as cp
import dask.array as da
import joblib
import numpy as np
import polars as pl
from distributed import Client, LocalCluster, wait
from numpy.typing import NDArray

import riskcert as rc
from benchmarks.harness import print_table, seconds

Array = NDArray[np.float64]

ROWS, COLUMNS, ROWS_PER_FILE = 10**8, 10, 10**6


def chunks() -> Iterator[Array]:
    rng = np.random.default_rng(0)
    return (rng.standard_normal((ROWS_PER_FILE, COLUMNS)) for _ in range(ROWS // ROWS_PER_FILE))


def write(folder: Path) -> None:
    (folder / "parquet").mkdir()
    with (folder / "rows.bin").open("wb") as file:
        for number, chunk in enumerate(chunks()):
            chunk.tofile(file)
            path = folder / "parquet" / f"{number:03}.parquet"
            pl.DataFrame(chunk).write_parquet(path, compression="uncompressed")


def memory_mapped(folder: Path) -> Any:
    return np.memmap(folder / "rows.bin", np.float64, "r", shape=(ROWS, COLUMNS))


def dask_array(folder: Path) -> Any:
    def read(block_id: tuple[int, int]) -> Array:
        size = ROWS_PER_FILE * COLUMNS
        numbers = np.fromfile(folder / "rows.bin", count=size, offset=8 * size * block_id[0])
        return numbers.reshape(-1, COLUMNS)

    layout = ((ROWS_PER_FILE,) * (ROWS // ROWS_PER_FILE), (COLUMNS,))
    return da.map_blocks(read, chunks=layout, meta=np.empty((0, 0)))


def parquet(folder: Path) -> Path:
    return folder / "parquet"


def solve_from(source: Callable[[Path], Any], folder: Path) -> list[object]:
    x = cp.Variable(COLUMNS)
    started = time.perf_counter()
    result = rc.scenario.solve(cp.Maximize(cp.sum(x)), lambda z: [z @ x <= 1], source(folder))
    elapsed = time.perf_counter() - started
    peak = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
    made = result.certificate
    return [source.__name__.replace("_", " "), elapsed, int(peak) / 1e6, made.k, made.fingerprint]


def disk() -> None:
    def in_fresh_process(source: Callable[[Path], Any]) -> list[object]:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            return process.submit(solve_from, source, Path(folder)).result()

    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder))
        print_table(
            f"An LP with {ROWS:.0e} scenarios of {COLUMNS} numbers, from disk",
            ["Source", "Seconds", "Peak resident GB", "k", "Fingerprint"],
            map(in_fresh_process, (memory_mapped, dask_array, parquet)),
        )


@contextmanager
def cluster() -> Iterator[Client]:
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as local, Client(local) as client:
        yield client


def swing(kicks: Array) -> Array:
    """The widest angle of a damped pendulum, simulated row by row in plain Python."""
    widest = np.zeros(len(kicks))
    for row, (angle, speed) in enumerate(kicks.tolist()):
        for _ in range(2000):
            speed -= 0.01 * (angle - angle**3 / 6 + 0.1 * speed)
            angle += 0.01 * speed
            widest[row] = max(widest[row], abs(angle))
    return widest


def simulated(n_jobs: int, rows: int = 4000) -> None:
    kicks = np.random.default_rng(0).uniform(-0.5, 0.5, (rows, 2))
    rc.pick_to_learn(
        kicks, lambda z, _: swing(z).max(initial=0), lambda top, z: swing(z) - top, n_jobs=n_jobs
    )


def workers() -> None:
    def timed(name: str) -> list[object]:
        simulated(2, rows=20)  # Starts the workers.
        together = seconds(partial(simulated, 2))
        return [name, alone, together, alone / together]

    alone = seconds(partial(simulated, 1))
    rows = [timed("joblib's processes")]
    with cluster(), joblib.parallel_config(backend="dask"):
        rows.append(timed("Dask cluster"))
    header = ["Backend", "One worker, s", "Two workers, s", "Speed-up"]
    print_table("Pick-to-Learn around a costly simulator", header, rows)


def rounds() -> None:
    def one_round(name: str, data: Any) -> list[object]:
        samples, x = rc.samples.as_samples(data), np.ones(COLUMNS)
        scan = partial(rc.compression.scan, samples, lambda x, z: z @ x - 12, x, 20)
        return [name, 1e3 * seconds(scan, repeats=5)]

    z = np.random.default_rng(0).standard_normal((10**7, COLUMNS))
    rows = [["`z @ x` alone", 1e3 * seconds(lambda: z @ z[0])], one_round("In memory", z)]
    with cluster():
        for count in (10, 100, 1000):
            spread = da.random.default_rng(0).standard_normal(z.shape, chunks=(len(z) // count, -1))
            wait(held := spread.persist())
            rows.append(one_round(f"Two Dask workers, {count:,} chunks", held))
            del held
    print_table("One round's scan of 1e7 rows of 10 numbers", ["Data", "Milliseconds"], rows)


if __name__ == "__main__":
    for part in (disk, workers, rounds):
        if part.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            part()
