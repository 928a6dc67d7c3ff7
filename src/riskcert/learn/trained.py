"""A certificate for a model that is trained already."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from riskcert.certificate import Certificate, Wording
from riskcert.compression.loop import blamed_on
from riskcert.compression.losses import certify_mean_loss
from riskcert.compression.results import ValidatingCertificate
from riskcert.compression.targets import check_target
from riskcert.compression.violators import scores_of
from riskcert.errors import InputError, bad_argument
from riskcert.learn import intervals, supervised
from riskcert.learn.classes import (
    PerClass,
    classes_to_certify,
    require_one_label,
    with_class_parts,
)
from riskcert.learn.cross_validation import Unseen
from riskcert.learn.events import Event
from riskcert.learn.learner import on_a_copy, require_rowwise_on_copies
from riskcert.learn.loop import run_loop
from riskcert.learn.losses import Loss, is_costs
from riskcert.learn.own_rows import refuse_own_rows
from riskcert.learn.plan import LoopPlan
from riskcert.learn.predictors import Intervals, Thresholds, scored_classes, scoring_method
from riskcert.learn.pretraining import Split, split_samples
from riskcert.learn.thresholds import ClassTargets, certified_thresholds
from riskcert.learn.wrappers import with_predict
from riskcert.samples import Samples, Seed, batches
from riskcert.samples.labelled import as_labelled, labelled_samples

_FRESH_DATA = Wording(
    "fresh-data", "These samples had no part in training, tuning or choosing the model."
)
# For what only uncounted rows may choose: widths, or a path of thresholds.
SET_ASIDE = 0.25


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class ModelCertificate(ValidatingCertificate):
    """The certificate of a trained model. It also answers new rows, as they were certified."""

    @property
    def predictor(self) -> Any:
        """The model, with its intervals or thresholds if it has any."""
        return self._event.predictor

    @property
    def threshold(self) -> float:
        """Under a target for a class, the least score at which that class is the answer."""
        return float(self._predictor_of(Thresholds).thresholds[0])

    def predict(self, X: Any) -> Any:
        """Return the predictions that this certificate is about."""
        return self.predictor.predict(X)

    def predict_interval(self, X: Any) -> Any:
        """Return the lower and upper end of each row's interval."""
        return self._predictor_of(Intervals).predict_interval(X)

    def score_samples(self, X: Any) -> Any:
        """Return each row's score, which is compared with `threshold`."""
        return self._predictor_of(Thresholds).score_samples(X)

    def _samples(self, data: Any, groups: ArrayLike | None, n_jobs: int | None) -> Samples:
        return self._event.samples(data, groups, n_jobs)

    def _judge_of(self, part: Certificate) -> ValidatingCertificate:
        return Event(self.predictor, part).as_result()

    @property
    def _event(self) -> Event:
        assert isinstance(self._score.function, Event)
        return self._score.function

    def _predictor_of(self, kind: type) -> Any:
        if not isinstance(self.predictor, kind):
            raise AttributeError(f"This certificate is not about {kind.__name__.lower()}.")
        return self.predictor


def certify_model(
    model: Any,
    X: Any,
    y: ArrayLike,
    *,
    tolerance: ArrayLike | None = None,
    target_risk: float | Mapping[Any, float] | None = None,
    target_precision: Mapping[Any, float] | None = None,
    width: str = "constant",
    loss: Any = None,
    loss_range: ArrayLike | None = None,
    classes: ArrayLike | None = None,
    beta: float = 0.01,
    per_class: PerClass = False,
    groups: ArrayLike | None = None,
    n_jobs: int | None = None,
    independent: bool = False,
    random_state: Seed = 0,
) -> ValidatingCertificate:
    """Certify a trained ``model`` on data that it has never seen.

    The claim is about wrong labels, unless a tolerance, a target or a loss is given.

    Args:
        model: Anything with a ``predict`` method, a function of X, or a ``torch.nn.Module``. A
            module runs in eval mode, and answers with the class of its largest output.
        X: Fresh rows, which had no part in training, tuning or choosing the model.
        y: Their targets. With several columns, a row fails if any of them does.
        tolerance: For a regressor, the largest error that is no failure.
        target_risk: As in `CertifiedRegressor`, or as a dict as in `CertifiedClassifier`. A
            function then gives a score for each class, or one score for the target's label.
        target_precision: As in `CertifiedClassifier`. A quarter of the rows is set aside.
        width: ``"auto"`` sets a quarter of the rows aside to learn each row's width of interval.
        loss: Bound a mean instead: of the ``"absolute"`` or ``"squared"`` error, capped at the top
            of ``loss_range``; of ``loss(y, predicted)``; or of costs, as a dict from
            ``(truth, predicted)`` or as a matrix with a row for each truth.
        loss_range: The least and the greatest loss, chosen without these rows. Costs need none.
        classes: The order of the columns of scores or costs. By default the model's
            ``classes_``, or else the sorted labels.
        beta: The probability that the certificate is wrong.
        per_class: True, or a list of labels, also bounds the error rate within those classes.
        groups: One label for each row, if whole groups are the independent samples.
        n_jobs: How many joblib workers predict.
        independent: Vouch for rows that look dependent, which are otherwise refused.
        random_state: The seed for rows that are set aside, and for the order of a mean's bets.

    Returns:
        A `ModelCertificate`; for a ``loss``, a certificate whose ``risk`` is in the loss's units.
    """
    plan = LoopPlan.checked(method="holdout", beta=beta, rng=random_state)
    _require_one_claim(tolerance, target_risk, target_precision, loss, loss_range, per_class)
    has_thresholds = isinstance(target_risk, Mapping) or target_precision is not None
    classify = has_thresholds or _is_classification(model, y, tolerance, target_risk, loss)
    if per_class is not False and not classify:
        raise bad_argument("per_class", "False for a regressor", per_class)
    X, y = as_labelled(X, y, classify=classify, several=True)
    vary = intervals.check_width(width) and target_risk is not None and not classify
    share = SET_ASIDE if vary or target_precision is not None else 0.0
    split = split_samples(
        (X, y), share, None, groups=groups, n_jobs=n_jobs, independent=independent, seed=plan.seed
    )
    with blamed_on("predict", 0):
        refuse_own_rows(model, split.counted, (X, y))
    given = None if classes is None else np.asarray(classes)
    picks_largest = classify and y.ndim == 1 and not has_thresholds
    model = with_predict(model, given, picks_largest=picks_largest)
    claim = {"beta": plan.beta, "kind": "learner", "assumptions": [_FRESH_DATA]}

    if loss is not None:
        require_one_label(y, is_costs(loss))
        known = _classes_of(model, y, given) if is_costs(loss) else None
        return _mean_loss(
            model, split, Loss.checked(loss, loss_range, known), classify, plan, claim
        )
    spent = f"{len(split.pretraining):,} further {split.counted.unit}s were set aside, uncounted."
    claim |= {"notes": [spent] * (share > 0), "settings": {"seed": plan.seed, "pretrain": share}}
    if not classify and target_risk is not None:
        made = _with_intervals(model, split, check_target("target_risk", target_risk), plan, claim)
    elif not classify:
        allowed = supervised.checked_tolerance(tolerance, y)
        made = Intervals(model, allowed), _held_out(model, split, plan, allowed)
    else:
        require_one_label(y, per_class, target_risk, target_precision)
        labels = classes_to_certify(per_class, np.unique(y), split.counted.unit)
        known = _classes_of(model, y, given) if y.ndim == 1 else np.unique(y)
        if targets := ClassTargets.checked(target_risk, target_precision, known):
            made = _with_thresholds(model, given, targets, split, y, labels, claim)
        else:
            made = model, with_class_parts(_held_out(model, split, plan), labels, y, split, None)
    return ModelCertificate.of(made[1], Event(*made))


def _require_one_claim(
    tolerance: Any, risk: Any, precision: Any, loss: Any, loss_range: Any, per_class: PerClass
) -> None:
    claims = {"tolerance": tolerance, "target_risk": risk, "target_precision": precision}
    asked = [name for name, value in (claims | {"loss": loss}).items() if value is not None]
    asked += ["per_class"] * (loss is not None and per_class is not False)
    if len(asked) > 1:
        raise InputError(f"{asked[0]} and {asked[1]} ask for different claims. Give one of them.")
    if loss is None and loss_range is not None:
        raise InputError("loss_range needs a loss.")


def _is_classification(model: Any, y: Any, tolerance: Any, target_risk: Any, loss: Any) -> bool:
    kind = supervised.tags_of(model).estimator_type
    if loss is not None:
        return is_costs(loss) or (callable(loss) and batches.dense(y).dtype.kind != "f")
    if target_risk is not None:
        return kind == "classifier" or batches.dense(y).dtype.kind in "SUb"
    if tolerance is None and kind != "classifier":
        values = batches.dense(y)
        return kind != "regressor" and not (values.dtype.kind == "f" and (values % 1 > 0).any())
    return tolerance is None


def _classes_of(model: Any, y: NDArray[Any], given: NDArray[Any] | None) -> NDArray[Any]:
    if given is not None:
        return given
    is_detector = supervised.tags_of(model).estimator_type == "outlier_detector"
    return scored_classes(model) if is_detector or hasattr(model, "classes_") else np.unique(y)


def _held_out(
    model: Any, split: Split, plan: LoopPlan, tolerance: supervised.Tolerance | None = None
) -> Certificate:
    return run_loop(
        split,
        supervised.learner_for(lambda rows, previous: model, tolerance, plan.seed),
        plan,
        event=supervised.event_of(split.counted.unit, tolerance),
        assumptions=[_FRESH_DATA],
        tolerance=tolerance if isinstance(tolerance, float) else None,
    ).certificate


def _with_intervals(
    model: Any, split: Split, risk: float, plan: LoopPlan, claim: dict[str, Any]
) -> tuple[Any, Certificate]:
    budget = intervals.interval_budget(split, risk, plan.beta)
    with blamed_on("predict", 0):
        unseen = _answered(split, partial(supervised.prediction, model))
        shape = intervals.shape_for(model, unseen, risk, vary=True, seed=plan.seed)
        return intervals.certified_intervals(shape, split, budget, **claim)


def _with_thresholds(
    model: Any,
    given: NDArray[Any] | None,
    targets: ClassTargets,
    split: Split,
    y: NDArray[Any],
    per_class: list[Any],
    claim: dict[str, Any],
) -> tuple[Any, Certificate]:
    labels, classes = list(targets.risks), _classes_of(model, y, given)
    with blamed_on("predict", 0):
        if given is None and len(classes) == 2 and scoring_method(model) is None:
            # A lone score with no convention behind it is the target's own.
            row = split.counted.take(split.counted.at_ranks(np.arange(1)))[0]
            if np.size(model.predict(row)) == 1 and classes[0] == labels[0]:
                classes = classes[::-1]
        rule = Thresholds(model, classes, labels, [])
        unseen = _answered(split, lambda rows: rule.scores_for(labels[0], rows[0]))
        return certified_thresholds(model, classes, targets, split, y, unseen, per_class, **claim)


def _answered(split: Split, answer: Any) -> Unseen | None:
    return Unseen(split.rows, answer(split.training_rows())) if len(split.pretraining) else None


def _mean_loss(
    model: Any, split: Split, loss: Loss, classify: bool, plan: LoopPlan, claim: dict[str, Any]
) -> ValidatingCertificate:
    with blamed_on("the loss", 0):
        require_rowwise_on_copies(partial(_row_losses, loss), model, split.counted)
        return certify_mean_loss(
            split.counted,
            partial(_row_losses, loss, model),
            loss.range,
            seed=plan.seed,
            name=loss.name,
            wrap=partial(labelled_samples, classify=classify, several=True),
            **claim,
        )


def _row_losses(loss: Loss, model: Any, rows: Any) -> Any:
    return scores_of(partial(on_a_copy, loss.of), model, rows)
