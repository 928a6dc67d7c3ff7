"""The one convex program behind SVC, SVR and SVDD.

With f(x) = ⟨w, φ(x)⟩ + b, it minimises

    ½|w|² + total·b + Σᵢ priceᵢ · max(0, signᵢ · (targetᵢ − f(xᵢ)))

over w and b, and takes the least |b| among ties. Each term of the sum is a *hinge*. In the dual,
w = Σᵢ aᵢ φ(xᵢ), where each aᵢ lies between 0 and signᵢ · priceᵢ, and they add up to ``total``.
"""

import math
from bisect import bisect_left, bisect_right

import numpy as np
from numpy.typing import NDArray

from riskcert.arrays import Floats
from riskcert.samples.batches import Indices


def _as_integers(*numbers: float) -> list[int]:
    """Return whole numbers in exactly the same proportions."""
    ratios = [float(number).as_integer_ratio() for number in numbers]
    common = math.lcm(*(denominator for _, denominator in ratios))
    return [numerator * (common // denominator) for numerator, denominator in ratios]


class HingeProgram:
    """Hinges on numbered rows.

    Attributes:
        rows: The row that each hinge belongs to.
        targets: Where each hinge bends.
        pushes_up: Whether a hinge wants f at or above its target, rather than at or below it.
        signs: 1 where it does, and −1 where not.
        low: The least dual coefficient of each hinge.
        high: The greatest.
        total: What the dual coefficients add up to.
    """

    def __init__(
        self,
        rows: Indices,
        targets: Floats,
        pushes_up: NDArray[np.bool_],
        *,
        price_up: float,
        price_down: float,
        total: float = 0.0,
    ) -> None:
        self.rows, self.targets, self.pushes_up, self.total = rows, targets, pushes_up, total
        self.signs = np.where(pushes_up, 1.0, -1.0)
        self.low = np.where(pushes_up, 0.0, -price_down)
        self.high = np.where(pushes_up, price_up, 0.0)
        self._integer_prices = _as_integers(price_up, price_down, total)

    def per_row(self, coefficients: Floats) -> Floats:
        """Add up the coefficients of each row's hinges."""
        return np.bincount(self.rows, coefficients).astype(np.float64, copy=False)

    def imbalance(self, coefficients: Floats) -> float:
        """Return ``total`` less the sum of the coefficients, without rounding."""
        return -math.fsum([-self.total, *coefficients[coefficients != 0].tolist()])

    def bends(self, values: Floats) -> Floats:
        """Return the intercept at which each hinge bends, given ⟨w, φ(x)⟩ at each row."""
        return self.targets - values[self.rows]

    def intercept(self, bends: Floats) -> float:
        """Return the best intercept, and the one of least size if there are several.

        It is a clipped quantile of ``bends``, so it moves no further than they do. The objective's
        slope is computed in whole numbers, since a slope rounded to 0 would make it jump.
        """
        order = bends.argsort()
        ups_among = [0, *self.pushes_up[order].cumsum().tolist()]
        up, down, total = self._integer_prices

        def slope_after(passed: int) -> int:
            ups = ups_among[passed]
            return total + down * (passed - ups) - up * (ups_among[-1] - ups)

        places = range(len(ups_among))
        edges = np.concatenate([[-np.inf], bends[order]])
        least = edges[bisect_left(places, 0, key=slope_after)]
        greatest = edges[bisect_right(places, 0, key=slope_after)]
        return float(min(max(0.0, least), greatest))

    def gap(self, coefficients: Floats, residuals: Floats, uncertainty: Floats) -> float:
        """Return a bound on the duality gap, if each residual is known to ± ``uncertainty``.

        A residual is target − f(x). No term is negative, so nothing cancels.
        """
        too_small = (self.high - coefficients) * (residuals + uncertainty)
        too_large = (self.low - coefficients) * (residuals - uncertainty)
        return float(np.maximum(too_small, too_large).sum())
