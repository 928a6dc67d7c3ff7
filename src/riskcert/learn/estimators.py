"""Any scikit-learn classifier or regressor, with a certificate after ``fit``."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if

from riskcert.certificate.record import Per
from riskcert.certificate.tracking import Side
from riskcert.learn.goals.base import GoalOptions, PerClass, TargetRange
from riskcert.learn.label_predictors import Abstaining
from riskcert.learn.meta_estimator import CertifiedEstimator
from riskcert.learn.plan import GROWTH, Auto, LoopMethod
from riskcert.learn.predictors import Thresholds, scores_pairs, votes_of_pairs
from riskcert.samples import Seed
from riskcert.samples.labelled import Labelled

# The decision function of a class that the model was not trained on.
_LOWEST_SCORE = float(np.finfo(np.float32).min)


def _wrapped_has(method: str) -> Callable[[Any], bool]:
    def check(self: Any) -> bool:
        # A stack or a search may have the method only once it is fitted.
        fitted = getattr(self, "estimator_", None)
        is_fitted = isinstance(fitted, type(self.estimator))
        return hasattr(fitted if is_fitted else self.estimator, method)

    return check


def _has_target(self: Any) -> bool:
    return isinstance(self.target_risk, Mapping) or self.target_precision is not None


def _gives_sets(self: Any) -> bool:
    return not isinstance(self.target_risk, Mapping | None) and not self.abstain


def _may_abstain(self: Any) -> bool:
    return bool(self.abstain)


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
        target_risk: A number gives `predict_set`, whose sets lack the truth at most that often. A
            dict is a miss rate for a class, such as ``{"fault": 0.05}``. The threshold with the
            fewest false alarms that certifies it is chosen, and those are bounded too.
        target_precision: In place of that, such as ``{"fault": 0.9}``: the share of that answer
            which must be right. The misses are bounded too. With either target, nothing is picked.
        per_class: True, or a list of labels, also bounds the error rate within those classes, in
            ``certificate_.parts``. They share half of beta. Sets then meet their target in each.
        abstain: With a number as ``target_risk``, answer only where the model is sure enough for
            that error rate among the answers. The share that `abstains` is bounded too.
        by: The name or the position of a column of X. Each of its values gets its own bound, and
            under a target its own threshold. All of them hold together.
        batch: As in `pick_to_learn`.
        growth: As in `pick_to_learn`.
        checkpoints: As in `pick_to_learn`.
        expected_k: As in `pick_to_learn`.
        trust_frozen: Vouch that each ``FrozenEstimator`` inside was fitted on other data.
        independent: Vouch for rows that look dependent, which are otherwise refused.
        per: With groups, ``"row"`` makes the claim about a random row of a new group, and not about
            any of its rows. Unless ``max_picks`` is given, nothing is then picked.
        n_jobs: How many joblib workers predict.
        random_state: The seed of the split, and of each nested ``random_state`` that is unset.

    Attributes:
        certificate_: The bound, with the evidence for it.
        estimator_: The fitted copy of ``estimator``.
        predictor_: What ``predict`` calls: ``estimator_``, or under a target its `Thresholds`.
        threshold_: Under a target, the least `score_samples` at which its label is the answer, or
            at which a row is answered.
        subgroups_: With ``by``, each subgroup's bound, as a table with a ``plot`` method.
        classes_: Every label in the data, whether or not the model was trained on it.
    """

    estimator: Any
    method: LoopMethod = "p2l"
    beta: float = 0.01
    pretrain: float = 0.5
    max_picks: int | None = None
    _: KW_ONLY
    target_risk: float | Mapping[Any, float] | None = None
    target_precision: Mapping[Any, float] | None = None
    per_class: PerClass = False
    abstain: bool = False
    by: str | int | None = None
    batch: int | Auto = "auto"
    growth: float = GROWTH
    checkpoints: Iterable[int] = ()
    expected_k: int | Auto | None = "auto"
    trust_frozen: bool = False
    independent: bool = False
    per: Per = "group"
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
        return self._fit(X, y, groups, pretrain_data, fit_params)

    def _goal_options(self) -> GoalOptions:
        return GoalOptions(
            classify=True,
            target_risk=self.target_risk,
            target_precision=self.target_precision,
            per_class=self.per_class,
            abstain=self.abstain,
            by=self.by,
        )

    def _set_attributes(self, y: NDArray[Any], classes: NDArray[Any]) -> None:
        self.classes_ = classes if y.ndim == 1 else getattr(self.estimator_, "classes_", classes)
        if isinstance(self.predictor_, Thresholds):
            self.threshold_ = self.predictor_.thresholds[0]
        if isinstance(self.predictor_, Abstaining):
            self.threshold_ = self.predictor_.least_confidence

    @available_if(_gives_sets)
    def predict_set(self, X: Any) -> NDArray[np.bool_]:
        """Return the sets that ``certificate_`` is about: whether each row's holds each class."""
        return self._call("predict_set", X, self._predictor)

    @available_if(_may_abstain)
    def abstains(self, X: Any) -> NDArray[np.bool_]:
        """Return which rows get no answer. ``certificate_`` is about `predict` on the others."""
        return self._call("abstains", X, self._predictor)

    @available_if(lambda self: _has_target(self) or _may_abstain(self))
    def score_samples(self, X: Any) -> NDArray[Any]:
        """Return each row's score for the target's label, or its confidence, for ``threshold_``."""
        return self._call("score_samples", X, self._predictor)

    @available_if(_wrapped_has("predict_proba"))
    def predict_proba(self, X: Any) -> NDArray[Any]:
        """Return a column for each of ``classes_``. The certificate does not cover these."""
        probabilities = self._call("predict_proba", X)
        if not self._lacks_a_class():
            return probabilities
        return self._for_all_classes(probabilities, absent=0.0)

    @available_if(_wrapped_has("decision_function"))
    def decision_function(self, X: Any) -> NDArray[Any]:
        """Return the model's scores for ``classes_``. The certificate does not cover these."""
        scores = self._call("decision_function", X)
        if not self._lacks_a_class():
            return scores
        if scores_pairs(self.estimator_):
            scores = votes_of_pairs(scores, len(self.estimator_.classes_))
        scores = np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
        scores = self._for_all_classes(scores, absent=_LOWEST_SCORE)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def _lacks_a_class(self) -> bool:
        # A detector has no classes, and a model of several labels has a list for each.
        known = getattr(self.estimator_, "classes_", self.classes_)
        return known is not self.classes_ and len(known) < len(self.classes_)

    def _for_all_classes(self, columns: NDArray[Any], absent: float) -> NDArray[Any]:
        """Return the model's ``columns``, with ``absent`` for each class that it lacks."""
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
        side: Under ``target_risk``, ``"upper"`` or ``"lower"`` gives that limit alone.
        target_range: The least and the greatest possible target, such as ``(0, None)``. No interval
            reaches beyond it, and a truth outside it is a failure.
        quantiles: Your own regressors of the lower and the upper end. They train on the
            pre-training rows, and are then widened or narrowed to the target. For one limit, the
            other is None.

    Attributes:
        certificate_: The bound, with the evidence for it.
        estimator_: The fitted copy of ``estimator``.
        predictor_: ``estimator_`` with its `Intervals`.
        tolerance_: An error that the bound covers: no interval reaches further from its prediction.
    """

    estimator: Any
    tolerance: ArrayLike | None = None
    method: LoopMethod = "p2l"
    beta: float = 0.01
    pretrain: float = 0.5
    max_picks: int | None = None
    _: KW_ONLY
    target_risk: float | None = None
    width: Literal["auto", "constant"] = "auto"
    side: Side = "both"
    target_range: TargetRange | None = None
    quantiles: tuple[Any, Any] | None = None
    by: str | int | None = None
    batch: int | Auto = "auto"
    growth: float = GROWTH
    checkpoints: Iterable[int] = ()
    expected_k: int | Auto | None = "auto"
    trust_frozen: bool = False
    independent: bool = False
    per: Per = "group"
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
        return self._fit(X, y, groups, pretrain_data, fit_params)

    def _goal_options(self) -> GoalOptions:
        return GoalOptions(
            classify=False,
            tolerance=self.tolerance,
            target_risk=self.target_risk,
            width=self.width,
            side=self.side,
            target_range=self.target_range,
            quantiles=self.quantiles,
            by=self.by,
        )

    def _set_attributes(self, y: NDArray[Any], classes: NDArray[Any]) -> None:
        self.tolerance_ = self.predictor_.largest_reach()

    def predict_interval(self, X: Any) -> NDArray[Any]:
        """Return the intervals that ``certificate_`` is about: (rows, 2) or (rows, outputs, 2)."""
        return self._call("predict_interval", X, self._predictor)
