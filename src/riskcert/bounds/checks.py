"""Checks of arguments. Each error gives the argument, what is allowed and what came."""

from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np

from riskcert.bounds.elementwise import Numbers, broadcast
from riskcert.errors import bad_argument

MAX_COUNT = 10**12  # Up to here, the bounds of k and k + 1 differ by more than their rounding.
_PROBABILITY = "a number strictly between 0 and 1"


def check_beta(beta: Any) -> float:
    """Return ``beta`` as a float, or raise unless it is one number strictly between 0 and 1."""
    return _check_single("beta", as_probabilities("beta", beta))


def check_count(name: str, value: Any, least: int = 0) -> int:
    """Return ``value`` as an int, or raise unless it is one whole number from ``least`` to 1e12."""
    return int(_check_single(name, as_counts(name, value, least)))


def check_expected_k(expected_k: Any) -> int | None:
    """Return a guess of k as an int, or None if there is no guess."""
    return None if expected_k is None else check_count("expected_k", expected_k)


def check_tolerance(tolerance: Any) -> float:
    """Return ``tolerance`` as a float, or raise unless it is one finite number from 0."""
    allowed = "a finite number from 0"
    return _check_single(
        "tolerance", _check_numbers("tolerance", tolerance, allowed, _is_finite_size)
    )


def check_loss_range(loss_range: Any) -> tuple[float, float]:
    """Return the least and the greatest value of a loss, as declared."""
    allowed = "two finite numbers (least, greatest), the first below the second"
    ends = _check_numbers("loss_range", loss_range, allowed, lambda x: abs(x) <= 1e300)
    if np.shape(ends) != (2,) or ends[0] >= ends[1]:
        raise bad_argument("loss_range", allowed, loss_range)
    return float(ends[0]), float(ends[1])


def as_losses(losses: Any, low: float, high: float) -> Numbers:
    """Return a float vector of one or more numbers from ``low`` to ``high``."""
    allowed = f"a list of numbers from {low:g} to {high:g}"
    values = _check_numbers("losses", losses, allowed, lambda x: (x >= low) & (x <= high))
    if np.ndim(values) != 1 or len(values) == 0:
        raise bad_argument("losses", allowed, losses)
    return values


def _is_finite_size(value: Any) -> Any:
    return (value >= 0) & (value < np.inf)


def as_probabilities(name: str, value: Any) -> Numbers:
    """Return a float or a float array, strictly between 0 and 1."""
    return _check_numbers(name, value, _PROBABILITY, lambda x: (x > 0) & (x < 1))


def as_counts(name: str, value: Any, least: int = 0) -> Numbers:
    """Return a float or a float array of whole numbers from ``least`` to 1e12."""
    allowed = f"a whole number from {least} to 1e12"
    return _check_numbers(
        name, value, allowed, lambda x: (x >= least) & (x <= MAX_COUNT) & (x % 1 == 0)
    )


def as_part_and_whole(name: str, part: Any, n: Any) -> tuple[Numbers, Numbers]:
    """Return two counts, of which the first is at most ``n``."""
    part, n = as_counts(name, part), as_counts("n", n)
    parts, wholes = broadcast(part, n)
    if (excess := parts > wholes) is not False and np.any(excess):
        first = np.argmax(excess)
        allowed = f"at most n = {np.ravel(wholes)[first]:.0f}"
        raise bad_argument(name, allowed, int(np.ravel(parts)[first]))
    return part, n


def _check_numbers(
    name: str, value: Any, allowed: str, is_allowed: Callable[[Any], Any]
) -> Numbers:
    if isinstance(value, (int, float, Real)) and not isinstance(value, bool):
        number = value.item() if isinstance(value, np.generic) else value
        if not is_allowed(number):
            raise bad_argument(name, allowed, number)
        return float(number)
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise bad_argument(name, allowed, value) from error
    if array.dtype.kind not in "iuf":
        raise bad_argument(name, allowed, value)
    floats = array.astype(float, copy=False)
    with np.errstate(invalid="ignore"):
        good = is_allowed(floats)
    if not good.all():
        raise bad_argument(name, allowed, array[~good][0].item())
    return floats if floats.ndim else float(floats)


def _check_single(name: str, value: Numbers) -> float:
    if not isinstance(value, float):
        raise bad_argument(name, "one number", value.tolist())
    return value
