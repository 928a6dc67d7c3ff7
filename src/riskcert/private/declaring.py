"""From the arguments that declare a table's columns to its domain."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from riskcert.arrays import Floats
from riskcert.errors import InputError, bad_argument
from riskcert.private.columns import Categorical, Column, Numeric
from riskcert.private.domain import Domain
from riskcert.private.inputs import BatchLayout
from riskcert.private.losses import Loss
from riskcert.private.values import declared_values, finite_range

_BOUNDS = "(low, high), each one number or one for each column, or a dict of such pairs by column"


def declare(layout: BatchLayout, bounds: Any, categories: Any, loss: Loss, names: Any) -> Domain:
    """Return the domain that `RuleClassifier`'s arguments of these names declare."""
    if not isinstance(categories, Mapping | None):
        raise bad_argument("categories", "a dict of lists by column", categories)
    ends = None if isinstance(bounds, Mapping | None) else _ends(bounds)
    own_names = layout.names or (None if names is None else _checked_names(names))
    width = _width(layout, own_names, ends)
    names = own_names or tuple(f"x{position}" for position in range(width))
    positions = {name: position for position, name in enumerate(names)}
    if ends is None:
        ranges = {_position(key, positions): pair for key, pair in (bounds or {}).items()}
    else:
        ranges = dict(enumerate(np.broadcast_to(ends.reshape(2, -1), (2, width)).T.tolist()))
    columns: dict[int, Column] = {}
    for key, values in (categories or {}).items():
        at = _position(key, positions)
        if ends is None and at in ranges:
            raise InputError(f"{names[at]} is declared in both bounds and categories.")
        declared = declared_values(f"the categories of {names[at]}", values, 1)
        columns[at] = Categorical(names[at], at, declared)
    for at in ranges.keys() - columns.keys():
        columns[at] = Numeric(
            names[at], at, *finite_range(f"the bounds of {names[at]}", ranges[at])
        )
    if not columns:
        raise InputError("Declare bounds or categories for at least one column.")
    ordered = tuple(columns[at] for at in sorted(columns))
    return Domain(ordered, loss, names, own_names is not None)


def _ends(bounds: Any) -> Floats:
    try:
        low, high = (np.asarray(end, dtype=float) for end in bounds)
        ends = np.stack(np.broadcast_arrays(low, high))
    except (TypeError, ValueError, OverflowError):
        raise bad_argument("bounds", _BOUNDS, bounds) from None
    if ends.ndim > 2:
        raise bad_argument("bounds", _BOUNDS, bounds)
    return ends


def _checked_names(names: Any) -> tuple[str, ...]:
    texts = tuple(map(str, names)) if np.iterable(names) and not isinstance(names, str) else ()
    if not texts or len(set(texts)) < len(texts):
        raise bad_argument("feature_names", "a list of different names", names)
    return texts


def _width(layout: BatchLayout, names: Sequence[str] | None, ends: Floats | None) -> int:
    if layout.shape is not None and len(layout.shape) != 1:
        raise InputError("X must be 2-D: one row for each sample, one column for each feature.")
    stated = {
        "X has": None if layout.shape is None else layout.shape[0],
        "feature_names has": None if names is None or layout.names else len(names),
        "bounds has": None if ends is None or ends.ndim == 1 else ends.shape[1],
    }
    widths = {source: width for source, width in stated.items() if width is not None}
    if not widths:
        raise InputError(
            "The number of columns must be public, and a list shows it only through its rows. "
            "Pass X as a 2-D array or a frame, or give feature_names or a bound for each column."
        )
    if len(set(widths.values())) > 1:
        told = ", ".join(f"{source} {width}" for source, width in widths.items())
        raise InputError(f"The numbers of columns differ: {told}.")
    return max(widths.values())


def _position(key: Any, positions: Mapping[str, int]) -> int:
    if str(key) in positions:
        return positions[str(key)]
    if isinstance(key, Integral) and 0 <= int(key) < len(positions):
        return int(key)
    raise InputError(f"{key!r} is declared, but X has no such feature column.")
