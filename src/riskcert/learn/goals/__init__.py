"""What a model can be certified for. `goal_for` is the one place that chooses.

`certify_model` and both estimators work in the same three steps: they split the rows, say where
the model comes from (a `ModelSource`), and hand both to a `Goal`.
"""

from collections.abc import Mapping

from riskcert.errors import Answer, InputError, InputQuestion, Option
from riskcert.learn.goals.abstention import AbstentionGoal
from riskcert.learn.goals.base import Goal, GoalOptions
from riskcert.learn.goals.intervals import IntervalGoal
from riskcert.learn.goals.labels import LabelGoal
from riskcert.learn.goals.mean_loss import MeanLossGoal
from riskcert.learn.goals.miss_rates import MissRateGoal
from riskcert.learn.goals.precision import PrecisionGoal
from riskcert.learn.goals.sets import SetGoal
from riskcert.learn.goals.subgroups import SubgroupGoal
from riskcert.learn.goals.tolerance import ToleranceGoal


def goal_for(options: GoalOptions) -> Goal:
    """Return the goal that ``options`` ask for."""
    _require_one_goal(options)
    goal = _goal_for_all_rows(options)
    return goal if options.by is None else SubgroupGoal(options, goal)


def _goal_for_all_rows(options: GoalOptions) -> Goal:
    if options.loss is not None:
        return MeanLossGoal(options)
    if options.classify:
        if options.target_precision is not None:
            return PrecisionGoal(options)
        if isinstance(options.target_risk, Mapping):
            return MissRateGoal(options)
        if options.target_risk is not None:
            return AbstentionGoal(options) if options.abstain else SetGoal(options)
        return LabelGoal(options)
    if options.target_risk is not None:
        return IntervalGoal(options)
    if options.tolerance is not None:
        return ToleranceGoal(options)
    raise InputQuestion(
        "The model predicts numbers, and nothing says how large an error is a failure.",
        Answer(Option("tolerance"), "you know the largest error that is no failure"),
        Answer(Option("target_risk"), "intervals should be made just wide enough for a risk"),
    )


def _require_one_goal(options: GoalOptions) -> None:
    """Raise if two options ask for different goals, or if no goal would use one of them."""
    names = ("tolerance", "target_risk", "target_precision", "loss")
    asked = [Option(name) for name in names if getattr(options, name) is not None]
    if options.loss is not None and options.per_class is not False:
        asked.append(Option("per_class"))
    if options.loss is not None and options.by is not None:
        asked.append(Option("by"))
    if len(asked) > 1:
        reason = ", not both: they ask for different claims, and one run meets one target."
        raise InputError("Give either ", asked[0], " or ", asked[1], reason)
    if options.of_outcomes and options.target_risk is not None:
        raise InputError("Outcomes have no threshold to set. Leave out ", asked[0], ".")
    if options.abstain and (
        not options.classify or isinstance(options.target_risk, Mapping | None)
    ):
        raise InputError(
            Option("abstain", True),
            " needs a classifier, and the share of its answers that may be wrong, as in ",
            Option("target_risk", 0.02),
            ".",
        )
    if options.abstain and options.per_class is not False:
        raise InputError(
            "Give either ", Option("abstain"), " or ", Option("per_class"), ", not both."
        )
    if options.loss is None and options.loss_range is not None:
        raise InputError(Option("loss_range"), " needs a loss.")
    shaping = [name for name in ("target_range", "quantiles") if getattr(options, name) is not None]
    shaping += ["side"] if options.side != "both" else []
    if shaping and (options.classify or options.target_risk is None):
        raise InputError(
            Option(shaping[0]),
            " shapes intervals, which a regressor gets from ",
            Option("target_risk"),
            ".",
        )
    if options.per_class is not False and not options.classify:
        raise InputError(Option("per_class"), " is for a classifier, not for a regressor.")
