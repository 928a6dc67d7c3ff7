"""Any scikit-learn classifier or regressor, with a certificate after ``fit``."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if

from riskcert.certificate import Certificate
from riskcert.compression.loop import blamed_on
from riskcert.compression.targets import check_target
from riskcert.errors import InputError, bad_argument
from riskcert.learn import intervals, supervised
from riskcert.learn.classes import (
    PerClass,
    classes_to_certify,
    require_one_label,
    require_rows,
    with_class_parts,
)
from riskcert.learn.cross_validation import cross_predict
from riskcert.learn.gaussian import GaussianLearner, GaussianProcess
from riskcert.learn.learner import Guarded, NoModel
from riskcert.learn.meta_estimator import CertifiedEstimator, Training
from riskcert.learn.plan import GROWTH, Auto, LoopMethod
from riskcert.learn.predictors import Intervals, Thresholds, scored_classes, scoring_method
from riskcert.learn.thresholds import ClassTargets, certified_thresholds
from riskcert.samples import Seed
from riskcert.samples.labelled import Labelled

_NEVER = float(np.finfo(np.float32).min)


def _wrapped_has(method: str) -> Callable[[Any], bool]:
    def check(self: Any) -> bool:
        # A stack or a search may have the method only once it is fitted.
        fitted = getattr(self, "estimator_", None)
        is_own = isinstance(fitted, type(self.estimator))
        return hasattr(fitted if is_own else self.estimator, method)

    return check


def _has_target(self: Any) -> bool:
    return self.target_risk is not None or self.target_precision is not None


@dataclass(eq=False, repr=False)
class CertifiedClassifier(ClassifierMixin, CertifiedEstimator):
    """A classifier with a bound on the probability that ``predict`` is wrong on a new sample.

    Args:
        estimator: Any classifier or pipeline. It is cloned and seeded, and sees only pre-training
            and picked rows, so put all preprocessing inside it.
        method: ``"p2l"`` also trains on the counted rows that the model gets wrong. ``"holdout"``
            only tests on them. Both use the same split.
        beta: The probability that the certificate is wrong.
        pretrain: The share of the rows, drawn at random, that joins every fit and is not counted.
        max_picks: Stop at this many picks. The errors that remain are counted in k. None lets the
            pre-training rows decide, and they may decide on a hold-out. Picks that loosen the bound
            by over a tenth are then undone, for a share of beta. With ``checkpoints``,
            ``pretrain_data`` or no pre-training, None means no limit.
        target_risk: A miss rate for a class, such as ``{"fault": 0.05}``. The threshold with the
            fewest false alarms that certifies it is chosen, and those are bounded too.
        target_precision: In place of that, such as ``{"fault": 0.9}``: the share of that answer
            which must be right. The misses are bounded too. With either target, nothing is picked.
        per_class: True, or a list of labels, also bounds the error rate within those classes, in
            ``certificate_.parts``. They share half of beta.
        batch: As in `pick_to_learn`.
        growth: As in `pick_to_learn`.
        checkpoints: As in `pick_to_learn`.
        expected_k: As in `pick_to_learn`.
        trust_frozen: Vouch that each ``FrozenEstimator`` inside was fitted on other data.
        independent: Vouch for rows that look dependent, which are otherwise refused.
        n_jobs: How many joblib workers predict.
        random_state: The seed of the split, and of each nested ``random_state`` that is unset.

    Attributes:
        certificate_: The bound, with the evidence for it.
        estimator_: The fitted copy of ``estimator``.
        predictor_: What ``predict`` calls: ``estimator_``, or under a target its `Thresholds`.
        threshold_: Under a target, the least `score_samples` at which its label is the answer.
        classes_: Every label in the data, whether or not the model was trained on it.
    """

    _classifies: ClassVar[bool] = True

    estimator: Any
    method: LoopMethod = "p2l"
    beta: float = 0.01
    pretrain: float = 0.5
    max_picks: int | None = None
    _: KW_ONLY
    target_risk: Mapping[Any, float] | None = None
    target_precision: Mapping[Any, float] | None = None
    per_class: PerClass = False
    batch: int | Auto = "auto"
    growth: float = GROWTH
    checkpoints: Iterable[int] = ()
    expected_k: int | Auto | None = "auto"
    trust_frozen: bool = False
    independent: bool = False
    n_jobs: int | None = None
    random_state: Seed = 0

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        groups: ArrayLike | None = None,
        pretrain_data: Labelled | None = None,
        **fit_params: Any,
    ) -> Self:
        """Train the model and certify it.

        Args:
            X: Rows in any form that the estimator takes.
            y: One label for each row, or several. Then a row fails if any of them is wrong.
            groups: One label for each row, if whole groups are the independent samples.
            pretrain_data: Other rows ``(X, y)`` to pre-train on, in place of a share of these.
            fit_params: Arguments for the estimator's ``fit``, such as ``sample_weight``. Those
                with a value for each row are cut to the rows that it may see. Weights only train:
                the risk is unweighted.
        """
        with self._training(X, y, groups, pretrain_data, fit_params) as training:
            split, y = training.split, training.y
            require_one_label(y, self.per_class, self.target_risk, self.target_precision)
            learner = supervised.learner_for(training.fit, None, training.plan.seed)
            classes = np.union1d(y, split.rows[1])
            labels = classes_to_certify(self.per_class, classes, split.counted.unit)
            if targets := ClassTargets.checked(self.target_risk, self.target_precision, classes):
                self._meet(targets, training, learner, labels)
            else:
                result, validation = training.picked(learner)
                self.estimator_ = self.predictor_ = result.model
                self.certificate_ = with_class_parts(
                    result.certificate, labels, y, split, validation
                )
            self.classes_ = (
                classes if y.ndim == 1 else getattr(self.estimator_, "classes_", classes)
            )
        return self

    def _meet(
        self, targets: ClassTargets, training: Training, learner: Guarded, per_class: list[Any]
    ) -> None:
        split = training.split
        require_rows("A target for a class", split.counted.unit)
        model = self.estimator_ = training.pretrained(learner)
        if scoring_method(model) is None:
            allowed = "one with predict_proba or decision_function, for a threshold"
            raise bad_argument("estimator", allowed, self.estimator)
        answer = partial(_fold_scores, next(iter(targets.risks)))
        unseen = (
            cross_predict(split, partial(learner.fit, previous=None), answer)
            if targets.precision
            else None
        )
        claim = training.claim()
        with blamed_on("score", 0):
            self.predictor_, self.certificate_ = certified_thresholds(
                model, scored_classes(model), targets, split, training.y, unseen, per_class, **claim
            )
        self.threshold_ = self.predictor_.thresholds[0]

    @available_if(_has_target)
    def score_samples(self, X: Any) -> NDArray[Any]:
        """Return each row's score for the target's label, which is compared with ``threshold_``."""
        return self._call("score_samples", X, self._predictor)

    @available_if(_wrapped_has("predict_proba"))
    def predict_proba(self, X: Any) -> NDArray[Any]:
        """Return a column for each of ``classes_``. The certificate does not cover these."""
        shares = self._call("predict_proba", X)
        return self._for_all_classes(shares, absent=0.0) if self._lacks_a_class() else shares

    @available_if(_wrapped_has("decision_function"))
    def decision_function(self, X: Any) -> NDArray[Any]:
        """Return the model's scores for ``classes_``. The certificate does not cover these."""
        votes = self._call("decision_function", X)
        if not self._lacks_a_class():
            return votes
        votes = np.column_stack([-votes, votes]) if votes.ndim == 1 else votes
        votes = self._for_all_classes(votes, absent=_NEVER)
        return votes[:, 1] - votes[:, 0] if len(self.classes_) == 2 else votes

    def _lacks_a_class(self) -> bool:
        # A detector has no classes, and a model of several labels has a list for each.
        known = getattr(self.estimator_, "classes_", self.classes_)
        return known is not self.classes_ and len(known) < len(self.classes_)

    def _for_all_classes(self, columns: NDArray[Any], absent: float) -> NDArray[Any]:
        widened = np.full((len(columns), len(self.classes_)), absent, columns.dtype)
        known = self.estimator_.classes_
        widened[:, np.searchsorted(self.classes_, known)] = columns[:, : len(known)]
        return widened


@dataclass(eq=False, repr=False)
class CertifiedRegressor(RegressorMixin, CertifiedEstimator):
    """A regressor with intervals, and a bound on the probability that a new target is outside.

    Args:
        estimator: Any regressor or pipeline. A `GaussianProcess` is updated from
            round to round; any other is fitted anew.
        tolerance: The largest error that is no failure, in the units of y. With several outputs
            it may be one for each, and a row fails if any of them does.
        method: As in `CertifiedClassifier`, like every argument not described here.
        target_risk: In place of ``tolerance``: the intervals are made just wide enough to certify
            this risk. Nothing is picked.
        width: Under ``target_risk``, ``"auto"`` lets the width follow the row, if that makes it
            smaller on the pre-training rows. ``"constant"`` gives every row the same.

    Attributes:
        certificate_: The bound, with the evidence for it.
        estimator_: The fitted copy of ``estimator``.
        predictor_: ``estimator_`` with its `Intervals`.
        tolerance_: An error that the bound covers: no interval reaches further from its prediction.
    """

    _classifies: ClassVar[bool] = False

    estimator: Any
    tolerance: ArrayLike | None = None
    method: LoopMethod = "p2l"
    beta: float = 0.01
    pretrain: float = 0.5
    max_picks: int | None = None
    _: KW_ONLY
    target_risk: float | None = None
    width: Literal["auto", "constant"] = "auto"
    batch: int | Auto = "auto"
    growth: float = GROWTH
    checkpoints: Iterable[int] = ()
    expected_k: int | Auto | None = "auto"
    trust_frozen: bool = False
    independent: bool = False
    n_jobs: int | None = None
    random_state: Seed = 0

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        groups: ArrayLike | None = None,
        pretrain_data: Labelled | None = None,
        **fit_params: Any,
    ) -> Self:
        """Train the model and certify it. The arguments are those of `CertifiedClassifier.fit`."""
        with self._training(X, y, groups, pretrain_data, fit_params) as training:
            if (self.tolerance is None) == (self.target_risk is None):
                raise InputError(
                    "Give either tolerance, the largest error that is no failure, or target_risk, "
                    "to have intervals chosen."
                )
            vary = intervals.check_width(self.width)
            if self.target_risk is None:
                tolerance = supervised.checked_tolerance(self.tolerance, training.y)
                result, _ = training.picked(_regression_learner(training, tolerance), tolerance)
                made = Intervals(result.model, tolerance), result.certificate
            else:
                made = _meeting(check_target("target_risk", self.target_risk), training, vary)
            self.predictor_, self.certificate_ = made
            self.estimator_, self.tolerance_ = made[0].model, intervals.largest_reach(made[0])
        return self

    def predict_interval(self, X: Any) -> NDArray[Any]:
        """Return the intervals that ``certificate_`` is about: (rows, 2) or (rows, outputs, 2)."""
        return self._call("predict_interval", X, self._predictor)


def _meeting(risk: float, training: Training, vary: bool) -> tuple[Intervals, Certificate]:
    split, plan = training.split, training.plan
    budget = intervals.interval_budget(split, risk, plan.beta)
    learner = _regression_learner(training, 0.0)
    model = training.pretrained(learner)
    needs_errors = vary or training.y.ndim > 1
    unseen = (
        cross_predict(split, partial(learner.fit, previous=None), _fold_predictions)
        if needs_errors
        else None
    )
    with blamed_on("score", 0):
        shape = intervals.shape_for(model, unseen, risk, vary=vary, seed=plan.seed)
        return intervals.certified_intervals(
            shape, split, budget, **training.claim(target_risk=risk)
        )


def _regression_learner(training: Training, tolerance: supervised.Tolerance) -> Guarded:
    template, seed = training.fit.template, training.plan.seed
    is_plain = not (training.split.by_row or training.fit.parameters.constants)
    if isinstance(template, GaussianProcess) and isinstance(tolerance, float) and is_plain:
        learner = GaussianLearner(template, tolerance)
        return Guarded(learner.fit, learner.score, seed, probes=())
    return supervised.learner_for(training.fit, tolerance, seed)


def _fold_predictions(model: Any, rows: Labelled) -> NDArray[Any] | None:
    return None if isinstance(model, NoModel) else supervised.prediction(model, rows)


def _fold_scores(label: Any, model: Any, rows: Labelled) -> NDArray[Any] | None:
    if isinstance(model, NoModel) or label not in scored_classes(model).tolist():
        return None
    return Thresholds(model, scored_classes(model), [label], []).scores_for(label, rows[0])
