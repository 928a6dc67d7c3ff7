"""The rule that places the limits. It decides how narrow they are, and no claim depends on it.

A forecast's error is first predicted from the latest errors. What is left is divided by a moving
mean of its size, so that calm and wild stretches look alike, and by a factor for the forecast's
level. The limits are quantiles of the last few hundred such numbers.

A class's scores are skewed and bounded, and its cases lie far apart, so that the latest says little
about the next. There the limits are quantiles of the latest scores as they are.
"""

import math
from bisect import bisect_left, insort
from typing import NamedTuple

import msgspec

from riskcert.certificate.tracking import Side

# These numbers were chosen on seven series that `benchmarks.online` does not measure.
_WINDOW = 500  # How many scaled errors are kept.
# Of a class's scores, so many are kept that about this many lie beyond a limit, within these ends.
_SCORES_BEYOND = 5
_LEAST_WINDOW = 100
_FEWEST_ERRORS = 20  # With fewer, there is no limit.
_FAST_RATE = 0.15  # The weight of the latest size in the quick moving mean,
_SLOW_RATE = 0.01  # and in the slow one.
_FAST_SHARE = 0.55  # The quick one's share in the scale.
_LINE_RATE = 0.003  # The weight of the latest case in a `MovingLine`.
# A correlation of about this size could be chance, and its slope is halved.
_CHANCE_CORRELATION = 0.1
# The forecast's level changes the scale by at most this factor, up or down.
_MOST_STRETCH = 3.0
# One wild truth moves the moving means no further than one that is this many scales out.
_WILDEST = 12.0
_LARGEST_SCALED = 300.0
# Beyond this size, a square could overflow. Such a case is judged, but teaches nothing.
_LARGEST_LEARNED = 1e100


class Guess(NamedTuple):
    """What was expected of a case's error, when the case was opened.

    Attributes:
        centre: The expected error.
        size: The recent distance of errors from their centres.
        stretch: By what factor that distance is greater at this forecast's level.
        previous: The latest error that was known.
    """

    centre: float
    size: float
    stretch: float
    previous: float


UNSCALED = Guess(centre=0.0, size=1.0, stretch=1.0, previous=0.0)


class MovingLine(msgspec.Struct):
    """A least-squares line through pairs (x, y), in which older pairs weigh ever less."""

    count: int = 0
    mean_x: float = 0.0
    mean_y: float = 0.0
    variance_x: float = 0.0
    variance_y: float = 0.0
    covariance: float = 0.0

    def at(self, x: float) -> float:
        """Return the expected y. A slope that chance could explain is shrunk towards 0."""
        if self.variance_x <= 0 or self.variance_y <= 0:
            return self.mean_y
        slope = self.covariance / self.variance_x
        explained = slope * self.covariance / self.variance_y
        chance = max(_CHANCE_CORRELATION**2, 1 / self.count)
        trust = (1 + chance) * explained / (explained + chance)
        return self.mean_y + trust * slope * (x - self.mean_x)

    def add(self, x: float, y: float) -> None:
        """Take in one pair. At first all pairs weigh the same, so the start counts for nothing."""
        self.count += 1
        rate, dx, dy = max(_LINE_RATE, 1 / self.count), x - self.mean_x, y - self.mean_y
        self.mean_x += rate * dx
        self.mean_y += rate * dy
        self.variance_x = (1 - rate) * (self.variance_x + rate * dx * dx)
        self.variance_y = (1 - rate) * (self.variance_y + rate * dy * dy)
        self.covariance = (1 - rate) * (self.covariance + rate * dx * dy)


class ErrorModel(msgspec.Struct):
    """Moving statistics of a forecast's errors, in memory of a fixed size."""

    latest: float | None = None
    on_latest: MovingLine = msgspec.field(default_factory=MovingLine)
    size_on_level: MovingLine = msgspec.field(default_factory=MovingLine)
    fast_size: float = 0.0
    slow_size: float = 0.0
    scaled: list[float] = []  # The oldest first.
    ascending: list[float] = []

    def guess(self, forecast: float) -> Guess:
        """Return what is expected of the error of ``forecast``."""
        size = _FAST_SHARE * self.fast_size + (1 - _FAST_SHARE) * self.slow_size
        stretch, usual = 1.0, self.size_on_level.mean_y
        if usual > 0 and abs(forecast) < _LARGEST_LEARNED:
            stretch = self.size_on_level.at(forecast) / usual
            stretch = min(max(stretch, 1 / _MOST_STRETCH), _MOST_STRETCH)
        previous = self.latest or 0.0
        centre = self.on_latest.at(previous) if self.on_latest.count else previous
        return Guess(centre, size, stretch, previous)

    def reach(self, guess: Guess, share: float, side: Side) -> tuple[float, float]:
        """Return the least and the greatest error that leave about ``share`` of the cases out."""
        if len(self.ascending) < _FEWEST_ERRORS:
            return -math.inf, math.inf
        each, scale = share / 2 if side == "both" else share, guess.size * guess.stretch
        low = -math.inf if side == "upper" else guess.centre + scale * self._end(each, -1)
        high = math.inf if side == "lower" else guess.centre + scale * self._end(each, 1)
        return (high, low) if high < low else (low, high)

    def learn(self, guess: Guess, forecast: float, truth: float) -> None:
        """Take in the ``truth`` of the case for which ``guess`` was made."""
        if not (abs(forecast) < _LARGEST_LEARNED and abs(truth) < _LARGEST_LEARNED):
            return
        is_first, self.latest = self.latest is None, truth - forecast
        if is_first:
            return
        left = self.latest - guess.centre
        if (scale := guess.size * guess.stretch) > 0:
            self._keep(min(max(left / scale, -_LARGEST_SCALED), _LARGEST_SCALED))
            left = min(max(left, -_WILDEST * scale), _WILDEST * scale)
            self.size_on_level.add(forecast, abs(left) / guess.size)
        elif left == 0:
            self._keep(0.0)
        self.on_latest.add(guess.previous, guess.centre + left)
        plain, size = 1 / self.on_latest.count, abs(left) / guess.stretch
        self.fast_size += max(_FAST_RATE, plain) * (size - self.fast_size)
        self.slow_size += max(_SLOW_RATE, plain) * (size - self.slow_size)

    def learn_unscaled(self, error: float, risk: float) -> None:
        """Take in an ``error`` as it is, for limits at ``risk`` around the guess `UNSCALED`."""
        if abs(error) < _LARGEST_LEARNED:
            self._keep(error, min(max(_SCORES_BEYOND / risk, _LEAST_WINDOW), _WINDOW))

    def _keep(self, scaled: float, window: float = _WINDOW) -> None:
        if len(self.scaled) >= window:
            del self.ascending[bisect_left(self.ascending, self.scaled.pop(0))]
        self.scaled.append(scaled)
        insort(self.ascending, scaled)

    def _end(self, share: float, sign: int) -> float:
        """Return the scaled error beyond which ``share`` lie: above it, or for −1 below it."""
        kept = self.ascending

        def from_the_end(rank: int) -> float:
            return kept[-rank] if sign > 0 else kept[rank - 1]

        rank = share * (len(kept) + 1)
        if rank >= 1:
            whole = min(int(rank), len(kept) - 1)
            return from_the_end(whole) + (rank - whole) * (
                from_the_end(whole + 1) - from_the_end(whole)
            )
        # Beyond the last error seen, go on as an exponential tail would.
        inner = max(2, len(kept) // 10)
        per_step = (from_the_end(1) - from_the_end(inner)) / math.log(inner)
        return from_the_end(1) - per_step * math.log(rank)
