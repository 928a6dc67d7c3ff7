"""Within which residual a scenario counts as satisfied, for each of its constraints."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from riskcert.errors import Option, SolverError
from riskcert.scenario.cvx.residuals import Array, finite_part

# The size of a residual's terms is read from how it changes when the design moves by this share.
PERTURBATION = 1e-6
# The default tolerance is the largest of three: this share of how much scenarios differ...
_OF_SPREAD = 1e-12
# ...this share of the size of the terms, which covers their rounding...
_OF_SIZE = 1e-14
# ...and this multiple of the solver's measured error.
_OF_ERROR = 2.0
# Violators are ranked in units of the spread, unless that is below this share of the size.
_RANKED_BY_SPREAD = 1e-9
# A residual is active within so many tolerances of 0, or within this share of its size.
_ACTIVE_WITHIN_TOLERANCES = 100
_ACTIVE_SHARE = 1e-13
# A default tolerance above either of these could hide real violations, and is refused.
_LARGEST_SHARE_OF_SIZE = 2e-5
_LARGEST_SHARE_OF_SPREAD = 1e-3
# A spread below this share of the size is rounding alone.
_ROUNDING_IN_SPREAD = 1e-14
# Below these shares of their size, residuals differ only by the solver's error.
TIED_IF_LINEAR = 1e-13
TIED_IF_CURVED = 1e-7


@dataclass(frozen=True)
class Tolerances:
    """One entry for each component of the scenario constraints, in its own units.

    Attributes:
        tolerance: The largest residual that counts as satisfied.
        scale: The residual that counts as 1 when violators are ranked.
        error: The largest residual on the rows that the solver was given.
        size: The size of the largest terms on those rows.
    """

    tolerance: Array
    scale: Array
    error: Array
    size: Array

    @property
    def active(self) -> Array:
        """Within what distance of 0 a residual counts as binding."""
        within = _ACTIVE_WITHIN_TOLERANCES * self.tolerance
        return np.asarray(np.maximum(within, _ACTIVE_SHARE * self.size))

    def scores(self, residuals: Array) -> Array:
        """Return one number for each row of ``residuals``: above 0, or NaN, if it is violated."""
        with np.errstate(all="ignore"):
            excess = (residuals - self.tolerance) / self.scale
            # An infinite cell of the data may give −inf, which must not pass as satisfied.
            if not np.isfinite(excess.min(initial=0)):
                excess[np.isneginf(residuals)] = np.nan
        return np.asarray(excess[:, 0] if excess.shape[1] == 1 else excess.max(axis=1))

    def at_most(self, tolerance: float | None) -> Self:
        """Return these tolerances, no more lenient than a ``tolerance`` that the user stated."""
        if tolerance is None:
            return self
        return replace(self, tolerance=np.minimum(self.tolerance, tolerance))

    def require_accurate(
        self, stated: float | None, near: Array, further: Array, tied_within: float = TIED_IF_CURVED
    ) -> None:
        """Refuse a design whose error is above the ``stated`` tolerance, or could hide violations.

        ``near`` and ``further`` hold the residuals of a few scenarios at the design and at a
        point beside it. They may be uncounted ones, because they serve only to refuse.
        """
        near, further = finite_part(near), finite_part(further)
        size, spread = np.maximum(self.size, np.abs(near).max(axis=0)), np.ptp(near, axis=0)
        # All scenarios may tie at the design and still differ, as points on a circle do.
        tied = spread <= tied_within * size
        spread[tied] = np.maximum(spread, np.ptp(further, axis=0))[tied]
        allowed = _LARGEST_SHARE_OF_SIZE * size
        varies = spread > _ROUNDING_IN_SPREAD * size
        allowed[varies] = np.minimum(allowed, _LARGEST_SHARE_OF_SPREAD * spread)[varies]
        error = np.maximum(self.error, self.tolerance) if stated is None else self.error
        error, allowed = np.broadcast_arrays(error, allowed if stated is None else stated)
        if np.any(missed := ~(error <= allowed)):
            worst = np.argmax(np.where(missed, error, -np.inf))
            raise SolverError(
                f"The solution is inaccurate: it meets a constraint only to {error[worst]:.3g}, "
                f"where {allowed[worst]:.3g} is needed. Rescale the data and the variables to be "
                "near 1 and subtract large offsets, use a more exact solver, or set ",
                Option("tolerance"),
                " to what you can accept.",
            )


NO_TOLERANCES = Tolerances(np.zeros(1), np.ones(1), np.zeros(1), np.zeros(1))


def measured_tolerances(residuals: Array, terms: Array) -> Tolerances:
    """Return a design's default tolerances, from the scenarios that it was solved for.

    Args:
        residuals: Their residuals, less any slack that was paid for.
        terms: In the same layout, the signed size of what makes up each residual.
    """
    if len(residuals) == 0:
        return NO_TOLERANCES
    error = np.where(np.isfinite(residuals), residuals, np.inf).max(axis=0, initial=0)
    residuals, terms, measured = map(finite_part, (residuals, terms, _OF_ERROR * error))
    size, spread = median(np.abs(terms)), _spread(residuals) + _spread(terms)
    tolerance = np.maximum.reduce(
        [_OF_SPREAD * _spread(residuals), _OF_SIZE * (size + spread), measured]
    )
    scale = np.where(spread > _RANKED_BY_SPREAD * size, spread, np.where(size > 0, size, 1))
    return Tolerances(tolerance, scale, error, np.abs(terms).max(axis=0))


def median(table: Array) -> Array:
    """Return the lower median of each column."""
    middle = (len(table) - 1) // 2
    return np.asarray(np.partition(table, middle, axis=0)[middle])


def _spread(table: Array) -> Array:
    return median(np.abs(table - median(table)))
