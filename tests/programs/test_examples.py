"""Each scenario example runs, and its certificate holds on fresh draws judged with NumPy."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np

FRESH = 100_000


def run_example(name):
    path = Path(__file__).parents[2] / "examples" / f"{name}.py"
    return SimpleNamespace(**runpy.run_path(str(path))), np.random.default_rng(99)


def test_inventory():
    example, rng = run_example("inventory")
    weeks = example.draw_weeks(FRESH, rng)
    empty = weeks["saleable"] * example.order.value < weeks["demand"]
    milk, others = example.result.certificate.parts
    assert 0 < empty[:, 0].mean() < milk.risk <= 0.01
    assert 0.02 < empty[:, 1:].any(axis=1).mean() < others.risk <= 0.1
    assert example.result.cost < example.result.plain_cost


def test_portfolio():
    example, rng = run_example("portfolio")
    losses = -example.draw_returns(FRESH, rng) @ example.weights.value
    certificate = example.result.certificate
    assert certificate.lower < (losses > example.loss_level.value).mean() < certificate.risk < 0.04


def test_lyapunov():
    example, rng = run_example("lyapunov")
    a, p = example.draw_systems(FRESH, rng), example.P.value
    growth = np.linalg.eigvalsh(a.mT @ p + p @ a + 2 * example.DECAY * p)[:, -1]
    assert np.linalg.eigvalsh(p)[0] > 0.999
    assert 0 < (growth > 0).mean() < example.result.certificate.risk < 0.01
