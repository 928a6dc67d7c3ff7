"""Everything about a run that is declared before the counted samples are seen."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Real
from typing import Literal, Self

from riskcert import bounds
from riskcert.errors import bad_argument
from riskcert.samples import Seed, seed_of

LoopMethod = Literal["p2l", "holdout"]
Auto = Literal["auto"]

METHOD_NAMES = {"p2l": "Pick-to-Learn", "holdout": "hold-out"}
# By default a round picks a tenth of the number so far, so the rounds grow only with log(k).
GROWTH = 0.1


@dataclass(frozen=True, kw_only=True)
class LoopPlan:
    """The settings of `pick_to_learn`, checked."""

    method: LoopMethod
    beta: float
    max_picks: int | None
    batch: int | Auto
    growth: float
    stop_early: bool
    checkpoints: tuple[int, ...]
    expected_k: int | Auto | None
    seed: int

    @classmethod
    def checked(
        cls,
        *,
        method: LoopMethod,
        beta: float,
        max_picks: int | None = None,
        batch: int | Auto = "auto",
        growth: float = GROWTH,
        stop_early: bool = False,
        checkpoints: Iterable[int] = (),
        expected_k: int | Auto | None = "auto",
        rng: Seed = 0,
    ) -> Self:
        """Return the plan for the user's arguments, or say which of them is wrong."""
        if not isinstance(method, str) or method not in METHOD_NAMES:
            raise bad_argument("method", '"p2l" or "holdout"', method)
        if not isinstance(growth, Real) or not 0 <= growth < math.inf:
            raise bad_argument("growth", "a finite number from 0", growth)
        if not isinstance(checkpoints, Iterable):
            raise bad_argument("checkpoints", "a list of pick counts", checkpoints)
        if max_picks is not None:
            max_picks = bounds.check_count("max_picks", max_picks)
        if not isinstance(batch, str) or batch != "auto":
            batch = bounds.check_count("batch", batch, least=1)
        if not isinstance(expected_k, str) or expected_k != "auto":
            expected_k = bounds.check_expected_k(expected_k)
        if method == "holdout":
            max_picks, batch, expected_k = 0, 1, None
        counts = {bounds.check_count("each checkpoint", count) for count in checkpoints}
        return cls(
            method=method,
            beta=bounds.check_beta(beta),
            max_picks=max_picks,
            batch=batch,
            growth=float(growth),
            stop_early=bool(stop_early),
            checkpoints=tuple(sorted(c for c in counts if max_picks is None or c < max_picks)),
            expected_k=expected_k,
            seed=seed_of(rng),
        )

    def without_picks(self) -> Self:
        """Return the plan of a hold-out on the same split."""
        return self.checked(
            method="holdout",
            beta=self.beta,
            growth=self.growth,
            stop_early=self.stop_early,
            rng=self.seed,
        )

    @property
    def has_auto(self) -> bool:
        """Whether a setting is still "auto", for a cross-validation to decide."""
        return "auto" in (self.batch, self.expected_k)


class Schedule:
    """How many samples each round picks, and when the run stops.

    It is told only how many are picked, so no unpicked sample can influence it.

    Attributes:
        stop: Why the current round is the last, if it is.
    """

    def __init__(self, plan: LoopPlan, total: int) -> None:
        self.stop: str | None = None
        self._plan = plan
        self._total = total
        self._asked_for = 0

    def __call__(self, picked: int) -> int:
        """Return how many of the worst violators the next scan should list."""
        plan = self._plan
        if picked == plan.max_picks:
            self.stop = "the pick limit was reached"
        elif plan.stop_early and picked < self._asked_for:
            self.stop = "a round picked every violator"
        if self.stop:
            # The last scan lists every violator, since all of them count in k.
            return self._total
        size = max(1 if plan.batch == "auto" else plan.batch, int(plan.growth * picked))
        # A round ends at the next checkpoint or at the limit, if that comes before its full size.
        stops = (*plan.checkpoints, plan.max_picks or 0, picked + size)
        self._asked_for = min(count for count in stops if count > picked)
        return self._asked_for - picked
