"""Made-up tables to try the page on, each with the fields of a job that suits it."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.random import Generator


class Example(NamedTuple):
    """What a table holds, what draws its columns, and the texts that its form starts with."""

    about: str
    draw: Callable[[Generator], Mapping[str, Any]]
    typed: Mapping[str, str]

    def write(self) -> bytes:
        """Return the table as a CSV file, which is the same each time."""
        frame = pl.DataFrame(self.draw(np.random.default_rng(0)))
        return frame.write_csv(float_precision=2).encode()


def _draw_pumps(rng: Generator) -> dict[str, Any]:
    flow = rng.normal(45, 2, 800)
    pressure = 10.5 - 0.1 * flow + rng.normal(0, 0.12, 800)
    return {"flow": flow, "pressure": pressure, "temperature": rng.normal(60, 1.5, 800)}


def _draw_welds(rng: Generator) -> dict[str, Any]:
    current, gap = rng.normal(170, 20, 2000), rng.gamma(4, 0.15, 2000)
    flaw = 4 * gap - current / 40 + rng.normal(0, 0.3, 2000)
    return {"current": current, "gap": gap, "verdict": np.where(flaw > -0.8, "faulty", "sound")}


def _draw_inspections(rng: Generator) -> dict[str, Any]:
    batch = np.repeat(np.arange(300), 5)
    depth = rng.normal(1, 0.3, 300)[batch] + rng.normal(0, 0.3, 1500)
    truth, camera = depth > 1.5, depth + rng.normal(0, 0.05, 1500) > 1.5
    return {
        "batch": [f"B{number:03}" for number in batch],
        "truth": np.where(truth, "fault", "ok"),
        "camera": np.where(camera, "fault", "ok"),
    }


def _draw_load(rng: Generator) -> dict[str, Any]:
    day = np.arange(730)
    forecast = 500 + 80 * np.cos(day / 58)
    dates = (np.datetime64("2023-01-01") + day).astype(str)
    return {"day": dates, "forecast": forecast, "load": forecast + rng.normal(0, 8 + day / 50)}


def _draw_heat(rng: Generator) -> dict[str, Any]:
    east, west = rng.normal(220, 15, 1000), rng.normal(160, 15, 1000)
    return {"east_kw": east, "west_kw": west, "outside_c": rng.normal(18, 6, 1000)}


_COOLING = {
    "program.variables": "east, west, shared",
    "program.objective": "100*east + 100*west + 130*shared",
    "program.constraints": "east hall: east + (1.2 - 0.01*outside_c)*shared >= east_kw\n"
    "west hall: west + (1.2 - 0.01*outside_c)*shared >= west_kw\n"
    "both: east + west + (1.2 - 0.01*outside_c)*shared >= east_kw + west_kw\n"
    "min(east, west, shared) >= 0",
}
EXAMPLES = {
    "pumps": Example("One test of each of 800 pumps, to put limits around.", _draw_pumps, {}),
    "welds": Example(
        "2,000 separate welds, for a model that finds the faulty ones.",
        _draw_welds,
        {"target": "verdict"},
    ),
    "inspections": Example(
        "A camera's verdicts on five parts from each of 300 batches.",
        _draw_inspections,
        {"target": "truth", "prediction": "camera"},
    ),
    "load": Example(
        "A grid's load and its forecast, day after day.",
        _draw_load,
        {"target": "load", "prediction": "forecast"},
    ),
    "heat": Example(
        "1,000 separate cases of heat in two halls, for the cheapest cooling.", _draw_heat, _COOLING
    ),
}
