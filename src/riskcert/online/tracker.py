"""Limits for one case after another."""

import math
from datetime import UTC, date, datetime, time, timedelta
from numbers import Integral, Real
from typing import Any, Literal, NamedTuple, Self, get_args

import msgspec
import numpy as np

from riskcert import bounds, formats
from riskcert.certificate.tracking import Side, TrackingCertificate
from riskcert.compression.targets import check_target
from riskcert.errors import InputError, Option, bad_argument
from riskcert.formats.files import PathLike, to_plain, write_json
from riskcert.online.balance import Balance
from riskcert.online.limits import UNSCALED, ErrorModel, Guess

DEFAULT_SLACK = 20
DEFAULT_WAIT = 100
_LONGEST_WAIT = 100_000  # The state holds every case that waits.
# Above this share of the slack, the limits aim at the risk. Below it they widen, and so recover.
_COMFORTABLE = 0.5
# The limits aim at no less than this share of the risk, so that they stay finite.
_LEAST_AIM = 0.002

Clock = Literal["numbers", "dates", "dates with a time zone"]
# A number, or a date in microseconds.
Time = int | float


class Limits(NamedTuple):
    """The least and the greatest value that is no failure. Both are infinite for no limit."""

    low: float
    high: float


NO_LIMITS = Limits(-math.inf, math.inf)


class _OpenCase(msgspec.Struct, array_like=True):
    """A case that waits for its truth. JSON has no infinity, so a missing number is None."""

    number: int
    forecast: float | None
    guess: Guess
    low: float | None
    high: float | None
    is_passed_over: bool = False  # Its truth was given as NaN, and may still come.

    @property
    def has_limit(self) -> bool:
        return self.low is not None or self.high is not None


class _State(msgspec.Struct):
    """All that a tracker knows."""

    balance: Balance
    side: Side
    wait: int
    for_class: bool
    errors: ErrorModel = msgspec.field(default_factory=ErrorModel)
    clock: Clock | None = None
    latest_time: Time | None = None
    opened: int = 0
    cases: int = 0
    without_limit: int = 0
    failures: int = 0
    missing: int = 0


class Tracker:
    """Gives each new case limits, so that any T cases in a row hold few failures.

    Call `limits` before a case's truth is known, and `observe` once it is. The claim holds for
    every sequence: a case gets no limit when too many have failed of late.

    Args:
        risk: In any T cases in a row, at most ``risk * T + slack`` fall outside their limits.
        slack: A greater one weakens the claim over short stretches, and leaves fewer cases without
            a limit. It must exceed the number of cases that wait for their truth at one time.
        side: ``"upper"`` or ``"lower"`` gives that limit alone.
        wait: A truth that has not come after this many more cases is charged as a failure.
        for_class: Count only the cases that `observe` puts in a class, as for a miss rate.

    Examples:
        >>> tracker = Tracker(risk=0.1)
        >>> for truth in [9, 11] * 50:
        ...     low, high = tracker.limits(forecast=10)
        ...     failed = tracker.observe(truth)
        >>> tracker.certificate.cases
        100
    """

    def __init__(
        self,
        risk: float = 0.05,
        *,
        slack: int = DEFAULT_SLACK,
        side: Side = "both",
        wait: int = DEFAULT_WAIT,
        for_class: bool = False,
    ) -> None:
        if not isinstance(side, str) or side not in get_args(Side):
            raise bad_argument("side", '"both", "upper" or "lower"', side)
        if (wait := bounds.check_count("wait", wait)) > _LONGEST_WAIT:
            raise bad_argument("wait", f"at most {_LONGEST_WAIT:,} cases", wait)
        slack = bounds.check_count("slack", slack, least=1)
        balance = Balance.full(check_target("risk", risk), slack)
        self._state = _State(balance, side, wait, bool(for_class))
        self._open: dict[Time, _OpenCase] = {}  # The oldest first.

    def limits(self, forecast: float | None = None, *, time: Any = None) -> Limits:
        """Open a new case, and return its limits. They are infinite if it gets none.

        Args:
            forecast: What is expected of the truth. Without one, the limits follow the truths
                themselves, which may be any score. A forecast of NaN gets no limit.
            time: A number or a date, later than the last. By default cases are numbered from 0.

        Raises:
            InputError: If the time repeats or runs backwards. The state is then as it was.
        """
        state, balance = self._state, self._state.balance
        expected = 0.0 if forecast is None else _as_number("forecast", forecast)
        clock, now = _read_time(state.opened if time is None else time)
        self._require_clock(clock)
        if state.latest_time is not None and now <= state.latest_time:
            raise InputError(
                f"The time {now if time is None else time} is not later than the last."
            )
        state.clock, state.latest_time = clock, now
        self._give_up_on_late_truths()

        if not state.for_class:
            balance.earn()
        guess, limits = UNSCALED if state.for_class else state.errors.guess(expected), NO_LIMITS
        if (spare := balance.spare) >= 0:
            aim = min(max(spare / (_COMFORTABLE * balance.slack), _LEAST_AIM), 1.0)
            low, high = state.errors.reach(guess, aim * balance.risk, state.side)
            limits = Limits(expected + low, expected + high)
        ends = _if_finite(limits.low), _if_finite(limits.high)
        case = _OpenCase(state.opened, _if_finite(expected), guess, *ends)
        if case.has_limit:
            balance.reserve()
        if not state.for_class:
            self._count(case)
        state.opened += 1
        self._open[now] = case
        return Limits(
            -math.inf if case.low is None else case.low,
            math.inf if case.high is None else case.high,
        )

    def observe(self, truth: float | None, *, time: Any = None, in_class: bool = True) -> bool:
        """Take a case's truth, and return whether it fell outside the limits.

        A truth that was given before, or that comes after the ``wait``, changes nothing.

        Args:
            truth: What came. NaN or None says that it is not known yet.
            time: The case's time or number. It may be left out while only one case waits.
            in_class: With ``for_class``, whether the case turned out to be of the class.
        """
        state = self._state
        value = math.nan if truth is None else _as_number("truth", truth)
        if not in_class and not state.for_class:
            raise InputError(
                Option("in_class"), " needs a tracker with ", Option("for_class", True)
            )
        key = self._only_waiting() if time is None else self._past_time(time)
        if (case := self._open.get(key)) is None:
            return False
        if in_class and math.isnan(value):
            case.is_passed_over = True
            return False

        del self._open[key]
        is_below = case.low is not None and value < case.low
        failed = bool(in_class) and (is_below or (case.high is not None and value > case.high))
        if in_class and state.for_class:
            state.balance.earn()
            self._count(case)
        if case.has_limit:
            state.balance.settle(is_charged=failed)
        state.failures += failed
        if in_class and case.forecast is not None:
            if state.for_class:
                state.errors.learn_unscaled(value - case.forecast, state.balance.risk)
            else:
                state.errors.learn(case.guess, case.forecast, value)
        return failed

    @property
    def certificate(self) -> TrackingCertificate:
        """The claim about every stretch of the cases so far, and their counts."""
        state = self._state
        return TrackingCertificate(
            risk=state.balance.risk,
            slack=state.balance.slack,
            side=state.side,
            wait=state.wait,
            for_class=state.for_class,
            cases=state.cases,
            without_limit=state.without_limit,
            failures=state.failures,
            missing=state.missing,
            pending=state.balance.pending,
        )

    def to_dict(self) -> dict[str, Any]:
        """Return what `save` writes."""
        content = to_plain({"state": self._state, "open": list(self._open.items())})
        return {**formats.TRACKER.header, **content}

    def save(self, path: PathLike) -> None:
        """Write the state, whole or not at all. Its size does not grow with the cases."""
        write_json(path, self.to_dict())

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Return a saved tracker, which goes on as if it had never stopped."""
        return cls.from_dict(formats.TRACKER.read(path), path)

    @classmethod
    def from_dict(cls, content: dict[str, Any], source: object) -> Self:
        """Return the tracker of which `to_dict` gave ``content``. Errors name the ``source``."""
        tracker = cls()
        with formats.TRACKER.reading(source):
            state = tracker._state = msgspec.convert(content["state"], _State)
            tracker._open = dict(msgspec.convert(content["open"], list[tuple[Time, _OpenCase]]))
            cls(state.balance.risk, slack=state.balance.slack, wait=state.wait)  # Checks them.
            pending = sum(case.has_limit for case in tracker._open.values())
            is_whole = state.errors.ascending == sorted(state.errors.scaled)
            if not (is_whole and state.balance.is_possible and pending == state.balance.pending):
                raise ValueError("its parts do not agree")
        return tracker

    def __repr__(self) -> str:
        return str(self.certificate)

    def _count(self, case: _OpenCase) -> None:
        self._state.cases += 1
        self._state.without_limit += not case.has_limit

    def _give_up_on_late_truths(self) -> None:
        """Charge each case that has waited too long. It may have failed, so nothing is refunded."""
        state = self._state
        while self._open:
            oldest = next(iter(self._open))
            if state.opened - self._open[oldest].number <= state.wait:
                return
            if self._open.pop(oldest).has_limit:
                state.balance.settle(is_charged=True)
                state.missing += 1

    def _only_waiting(self) -> Time:
        waiting = [key for key, case in self._open.items() if not case.is_passed_over]
        if not waiting:
            raise InputError("No case waits for a truth. Ask for a case's limits first.")
        if len(waiting) > 1:
            raise InputError(
                f"{len(waiting)} cases wait for their truths. Say which this is, with ",
                Option("time"),
                ": the case's time, or its number from 0.",
            )
        return waiting[0]

    def _past_time(self, time: Any) -> Time:
        state = self._state
        clock, then = _read_time(time)
        self._require_clock(clock)
        if state.latest_time is None or then > state.latest_time:
            raise InputError(f"No case was opened at {time}. Ask for a case's limits first.")
        return then

    def _require_clock(self, clock: Clock) -> None:
        if self._state.clock not in (None, clock):
            raise InputError(f"The cases so far have {self._state.clock} for times, not {clock}.")


def _as_number(name: str, value: Any) -> float:
    if type(value) is float:
        return value
    try:
        if not isinstance(value, str | bytes):
            return float(np.asarray(value).item())
    except (TypeError, ValueError, OverflowError):
        pass
    raise bad_argument(name, "one number", value)


def _if_finite(number: float) -> float | None:
    return number if math.isfinite(number) else None


def _read_time(given: Any) -> tuple[Clock, Time]:
    """Return which kind of time this is, and a number that orders times of that kind."""
    if type(given) is int:
        return "numbers", given
    value = given.astype("datetime64[us]").item() if isinstance(given, np.datetime64) else given
    if isinstance(value, Integral):
        return "numbers", int(value)
    if isinstance(value, Real) and math.isfinite(value):
        return "numbers", float(value)
    if not isinstance(value, date) or value != value:  # pandas' NaT is unequal to itself.
        raise bad_argument("time", "a number or a date", given)
    moment = value if isinstance(value, datetime) else datetime.combine(value, time())
    has_zone = moment.tzinfo is not None
    since = moment - datetime(1970, 1, 1, tzinfo=UTC if has_zone else None)
    return "dates with a time zone" if has_zone else "dates", since // timedelta(microseconds=1)
