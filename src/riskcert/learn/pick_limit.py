"""How far an estimator picks, which the pre-training rows decide."""

from dataclasses import replace

from riskcert.compression.loop import blamed_on
from riskcert.learn import supervised
from riskcert.learn.learner import Guarded, NoModel, global_generators_restored
from riskcert.learn.plan import Plan
from riskcert.learn.pretraining import Split

_PICKED_SHARE = 0.08
_LEAST_PICK_LIMIT = 20
_ONE_CLASS = "The pre-training rows hold one class, so rows of the others had to be picked."


def with_pick_limit(
    plan: Plan, split: Split, learner: Guarded, tolerance: supervised.Tolerance | None
) -> tuple[Plan, list[str]]:
    """Return ``plan`` with a limit, unless the user has set one, and a note on the choice."""
    if plan.method == "holdout" and tolerance is None and _needs_another_class(split, learner):
        return replace(plan, method="p2l", max_picks=_LEAST_PICK_LIMIT, batch=5), [_ONE_CLASS]
    if plan.max_picks is not None or plan.checkpoints or not split.share:
        return plan, []
    limit = _PICKED_SHARE * len(split.counted) * max(1, 1 / split.share - 1)
    return replace(plan, max_picks=max(_LEAST_PICK_LIMIT, int(min(limit, len(split.counted))))), []


def _needs_another_class(split: Split, learner: Guarded) -> bool:
    y = split.rows[1]
    if len(y) == 0 or (y != y[0]).any():
        return False
    with global_generators_restored(), blamed_on("fit", 0):
        return isinstance(learner.fit(split.for_fit(), None), NoModel)
