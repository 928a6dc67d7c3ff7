"""How far another order of summation can move the residuals of a design from `solve_with`."""

from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import fields, is_dataclass, replace
from typing import Any

import numpy as np

from riskcert.scenario.cvx.residuals import Array, finite_part

# The design moves by this share, which is far above rounding and far below any curvature.
_STEP = 1e-10
# Slopes over one step and over two agree within this share, unless the residual jumps.
_SAME_SLOPE = 0.25
# Terms of both signs can cancel along one direction, but hardly along all of these.
_DIRECTIONS = 2


def measure_terms(residuals: Callable[[Any], Array], point: Any) -> Array:
    """Return for each column of ``residuals(point)`` the size of the terms that it sums.

    That is read from how it changes with the design. Numbers that single precision holds stay as
    they are, since they may be counts or choices, and their sums are exact in any order.
    """
    base = residuals(point)
    sizes = np.zeros(base.shape[1])
    for seed in range(_DIRECTIONS):
        for step in (_STEP, -_STEP):
            moved = [_move(point, each, np.random.default_rng(seed)) for each in (step, 2 * step)]
            if moved[0] is point:
                return sizes
            one, two = (np.abs(finite_part(residuals(each)) - finite_part(base)) for each in moved)
            is_smooth = np.abs(two - 2 * one) <= _SAME_SLOPE * two
            sizes = np.maximum(sizes, (one * is_smooth).max(axis=0) / _STEP)
    return sizes


def _move(point: Any, step: float, rng: np.random.Generator) -> Any:
    """Return ``point`` with its floats moved by about this share, or itself if none is."""
    if isinstance(point, float | np.ndarray) and np.asarray(point).dtype == float:
        with np.errstate(over="ignore"):
            is_round = np.asarray(point, np.float32).astype(float) == point
        shares = step * rng.normal(size=np.shape(point)) * ~is_round
        return point if is_round.all() else point * (1 + shares)
    if isinstance(point, Mapping):
        parts = dict(point)
    elif isinstance(point, list | tuple):
        parts = dict(enumerate(point))
    elif is_dataclass(point):
        parts = {each.name: getattr(point, each.name) for each in fields(point) if each.init}
    else:
        return point
    moved = {key: _move(part, step, rng) for key, part in parts.items()}
    if all(moved[key] is part for key, part in parts.items()):
        return point
    return _rebuild(point, moved)


def _rebuild(point: Any, parts: dict[Any, Any]) -> Any:
    if isinstance(point, list | tuple):
        return getattr(point, "_make", type(point))(parts.values())
    if not isinstance(point, Mapping):
        return replace(point, **parts)
    if not isinstance(point, dict):
        return parts
    rebuilt = copy(point)  # SciPy's results are dicts whose keys are attributes too.
    rebuilt.update(parts)
    return rebuilt
