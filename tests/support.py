"""What tests of several packages share."""

import json

import numpy as np
from click.testing import CliRunner
from scipy.stats import binomtest

from riskcert.cli import main


def run(*arguments, stdin=None):
    """Run the command line in this process. A traceback fails the test."""
    return CliRunner().invoke(main, list(map(str, arguments)), stdin, catch_exceptions=False)


def run_json(*arguments, stdin=None):
    result = run(*arguments, "--json", stdin=stdin)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def holds(later, earlier):
    """Whether migrated JSON still holds every value of the earlier version."""
    if isinstance(earlier, dict):
        return all(holds(later[key], earlier[key]) for key in earlier if key != "version")
    if isinstance(earlier, list):
        return len(later) == len(earlier) and all(map(holds, later, earlier))
    return later == earlier


def fails_too_often(true_risks, bounds, beta):
    """Whether the bounds were false significantly more often than beta allows."""
    false = int(np.sum(np.asarray(true_risks) > np.asarray(bounds)))
    return binomtest(false, len(bounds), beta, alternative="greater").pvalue < 1e-3


def assert_covers(true_risks, bounds, beta, shrunk_to=0.5):
    """The bounds hold as often as promised, and the same test catches them when shrunk."""
    assert not fails_too_often(true_risks, bounds, beta)
    assert fails_too_often(true_risks, shrunk_to * np.asarray(bounds), beta)
