"""How much worse than the best candidate a privately selected one can be."""

import math
from numbers import Integral, Real
from typing import Any, Literal, get_args

from riskcert.bounds.checks import MAX_COUNT, as_probabilities, check_beta, check_count
from riskcert.bounds.elementwise import Numbers
from riskcert.bounds.planning import first_count
from riskcert.errors import InputError, bad_argument

Adjacency = Literal["add-remove", "replace-one"]
Weights = Literal["risk", "count"]

_TOO_MANY = "That needs more than 1e12 rows. Raise epsilon or the excess risk."


def excess_risk(
    class_size: int,
    n: int,
    epsilon: float,
    beta: float,
    weights: Weights = "risk",
    *,
    adjacency: Adjacency = "add-remove",
) -> float:
    """Bound the selected candidate's true risk less that of the best one, with confidence 1 − beta.

    With ``weights="risk"`` (`select_by_risk`) the bound is

        2 √((ln|C| + ln(4/beta)) / (2n)) + 2 (ln|C| + ln(2/beta)) / (epsilon n).

    ``weights="count"`` (`select`) halves the second term under add/remove adjacency. One candidate
    has no excess. A value of 1 or more says nothing.

    Args:
        class_size: The number of candidates, |C|.
        n: The least number of independent rows.
        epsilon: The privacy budget of the selection.
        beta: The probability, over the rows and the draw, that the bound is wrong.
        weights: Which selector draws.
        adjacency: Which tables count as neighbours.
    """
    if weights not in get_args(Weights):
        raise bad_argument("weights", '"risk" or "count"', weights)
    cost = max(sensitivity(adjacency), 2 if weights == "risk" else 1)
    logarithm, rows = _log_size_over_beta(class_size, beta), check_count("n", n, 1)
    sampling = math.sqrt(2 * (logarithm + math.log(4)) / rows)
    privacy = cost * (logarithm + math.log(2)) / rows / _check_epsilon(epsilon)
    return 0.0 if class_size == 1 else sampling + privacy


def least_size(
    class_size: int,
    excess: float,
    epsilon: float,
    beta: float,
    weights: Weights = "risk",
    *,
    adjacency: Adjacency = "add-remove",
) -> int:
    """Return the least n at which `excess_risk` is at most ``excess``."""
    target = float(as_probabilities("excess", excess))

    def is_enough(n: Numbers) -> bool:
        return excess_risk(class_size, n, epsilon, beta, weights, adjacency=adjacency) <= target

    if not is_enough(MAX_COUNT):
        raise InputError(_TOO_MANY)
    return int(first_count(is_enough, 0.0, float(MAX_COUNT)))


def sufficient_size(class_size: int, excess: float, epsilon: float, beta: float) -> int:
    """Return the textbook size, 24 (ln|C| + ln(1/beta)) / (excess · min(epsilon, excess)).

    It is enough for either selector, and several times what `least_size` asks for.
    """
    target = float(as_probabilities("excess", excess))
    size = (
        24 * _log_size_over_beta(class_size, beta) / target / min(_check_epsilon(epsilon), target)
    )
    if math.isinf(size):
        raise InputError(_TOO_MANY)
    return 1 if class_size == 1 else math.ceil(size)


def sensitivity(adjacency: Adjacency) -> int:
    """Return how far one row can move the gap between two error counts, there and back.

    An added row only raises counts, so it moves a candidate's weight and the sum of all weights the
    same way. A replaced row can move them apart, which costs twice as much.
    """
    if adjacency not in get_args(Adjacency):
        raise bad_argument("adjacency", '"add-remove" or "replace-one"', adjacency)
    return 1 if adjacency == "add-remove" else 2


def _log_size_over_beta(class_size: Any, beta: float) -> float:
    # A class may be far larger than any count of rows, and than any float.
    whole = isinstance(class_size, Integral) or (
        isinstance(class_size, float) and class_size % 1 == 0
    )
    if not whole or class_size < 1:
        raise bad_argument("class_size", "a whole number from 1", class_size)
    return math.log(class_size) - math.log(check_beta(beta))


def _check_epsilon(epsilon: Any) -> float:
    if not isinstance(epsilon, Real) or epsilon <= 0 or not epsilon < math.inf:
        raise bad_argument("epsilon", "a finite number above 0", epsilon)
    return float(epsilon)
