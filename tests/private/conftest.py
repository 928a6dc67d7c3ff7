from random import Random

import numpy as np
import pytest

from riskcert.private import choice, coins, sampler


@pytest.fixture(autouse=True)
def system(monkeypatch):
    """A seeded stand-in for the operating system's generator, so that every test repeats."""
    source = Random(0)
    monkeypatch.setattr(coins, "SystemRandom", lambda: source)
    return source


@pytest.fixture
def exponents(monkeypatch):
    """For each draw, rate · errors of every candidate, as the sampler was handed them."""
    seen, draw = [], sampler.draw

    def listed(parts_of, branches, class_size, rate, random):
        grids = (sum(np.ix_(*parts_of(branch))).ravel() for branch in range(branches))
        seen.append(float(rate) * np.concatenate(list(grids)))
        assert len(seen[-1]) == class_size
        return draw(parts_of, branches, class_size, rate, random)

    monkeypatch.setattr(sampler, "draw", listed)
    monkeypatch.setattr(choice, "draw", listed)
    return seen
