"""Any scikit-learn classifier or regressor, with a certificate after ``fit``."""

from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from riskcert.bounds.checks import as_probabilities, check_tolerance
from riskcert.errors import InputError
from riskcert.learn import supervised
from riskcert.learn.classes import PerClass, classes_to_certify, with_class_parts
from riskcert.learn.gaussian import GaussianProcess
from riskcert.learn.gaussian_learner import GaussianLearner
from riskcert.learn.learner import Guarded
from riskcert.learn.meta_estimator import CertifiedEstimator
from riskcert.learn.plan import GROWTH, Auto, Method
from riskcert.learn.pretraining import cross_validate_if_needed
from riskcert.learn.tolerances import tolerance_for
from riskcert.samples import Seed
from riskcert.samples.labelled import Labelled, as_labelled

_NEVER = float(np.finfo(np.float32).min)


def _wrapped_has(method: str) -> Callable[[Any], bool]:
    def check(self: Any) -> bool:
        # A stack or a search may have the method only once it is fitted.
        fitted = getattr(self, "estimator_", None)
        is_own = isinstance(fitted, type(self.estimator))
        return hasattr(fitted if is_own else self.estimator, method)

    return check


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
        max_picks: Stop at this many picks. The errors that remain are counted in k. None means 8%
            of the counted rows, at least 20, and more where ``pretrain`` is below a half; with
            ``checkpoints``, ``pretrain_data`` or no pre-training, it means no limit.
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
        estimator_: The fitted copy of ``estimator``; a ``DummyClassifier`` if it met one class.
        classes_: Every label in the data, whether or not the model was trained on it.
    """

    estimator: Any
    method: Method = "p2l"
    beta: float = 0.01
    pretrain: float = 0.5
    max_picks: int | None = None
    _: KW_ONLY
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
    ) -> Self:
        """Train the model and certify it.

        Args:
            X: Rows in any form that the estimator takes.
            y: One label for each row.
            groups: One label for each row, if whole groups are the independent samples.
            pretrain_data: Other rows ``(X, y)`` to pre-train on, in place of a share of these.
        """
        with self._planned() as plan:
            fit = supervised.Refitting(self._template(plan, "regressor"), classify=True)
            learner = supervised.learner_for(fit, None, plan.seed)
            X, y = as_labelled(X, y, classify=True)
            split = self._split((X, y), groups, pretrain_data, plan, classify=True)
            classes = np.union1d(y, split.rows[1])
            labels = classes_to_certify(self.per_class, classes, split.counted.unit)
            validation = cross_validate_if_needed(split, learner, plan)
            result = self._run(split, learner, plan, validation)
            self.classes_, self.estimator_ = classes, result.model
            self.certificate_ = with_class_parts(result.certificate, labels, y, split, validation)
        return self

    @available_if(_wrapped_has("predict_proba"))
    def predict_proba(self, X: Any) -> NDArray[Any]:
        """Return a column for each of ``classes_``. The certificate does not cover these."""
        return self._for_all_classes(self._call("predict_proba", X), absent=0.0)

    @available_if(_wrapped_has("decision_function"))
    def decision_function(self, X: Any) -> NDArray[Any]:
        """Return the model's scores for ``classes_``. The certificate does not cover these."""
        known = len(self._known_classes())
        votes = self._call("decision_function" if known > 1 else "predict_proba", X)
        if 1 < known == len(self.classes_):
            return votes
        votes = np.column_stack([-votes, votes]) if votes.ndim == 1 else votes
        votes = self._for_all_classes(votes, absent=_NEVER)
        return votes[:, 1] - votes[:, 0] if len(self.classes_) == 2 else votes

    def _known_classes(self) -> NDArray[Any]:
        check_is_fitted(self)
        return np.asarray(self.estimator_.classes_)

    def _for_all_classes(self, columns: NDArray[Any], absent: float) -> NDArray[Any]:
        widened = np.full((len(columns), len(self.classes_)), absent, columns.dtype)
        widened[:, np.searchsorted(self.classes_, self._known_classes())] = columns
        return widened


@dataclass(eq=False, repr=False)
class CertifiedRegressor(RegressorMixin, CertifiedEstimator):
    """A regressor with a bound on the probability that a new error exceeds a tolerance.

    Args:
        estimator: Any regressor or pipeline with one output. A `GaussianProcess` is updated from
            round to round; any other is fitted anew.
        tolerance: The largest error that is no failure, in the units of y.
        method: As in `CertifiedClassifier`, like every argument not described here.
        target_risk: In place of ``tolerance``: choose one from the pre-training rows that is likely
            to earn this bound. The certificate states the bound that it does earn.

    Attributes:
        certificate_: The bound, with the evidence for it.
        estimator_: The fitted copy of ``estimator``.
        tolerance_: The tolerance that is certified.
    """

    estimator: Any
    tolerance: float | None = None
    method: Method = "p2l"
    beta: float = 0.01
    pretrain: float = 0.5
    max_picks: int | None = None
    _: KW_ONLY
    target_risk: float | None = None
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
    ) -> Self:
        """Train the model and certify it. The arguments are those of `CertifiedClassifier.fit`."""
        with self._planned() as plan:
            if (self.tolerance is None) == (self.target_risk is None):
                raise InputError(
                    "Give either tolerance, the largest error that is no failure, or target_risk, "
                    "to have a tolerance chosen."
                )
            learner_at = partial(_regression_learner, self._template(plan, "classifier"), plan.seed)
            table = as_labelled(X, y, classify=False)
            split = self._split(table, groups, pretrain_data, plan, classify=False)
            if self.target_risk is None:
                tolerance = check_tolerance(self.tolerance)
                validation = cross_validate_if_needed(split, learner_at(tolerance), plan)
            else:
                target = float(as_probabilities("target_risk", self.target_risk))
                tolerance, validation = tolerance_for(target, split, learner_at(0.0), plan)
            result = self._run(split, learner_at(tolerance), plan, validation, tolerance)
            self.tolerance_, self.estimator_ = tolerance, result.model
            self.certificate_ = result.certificate
        return self


def _regression_learner(template: Any, seed: int, tolerance: float) -> Guarded:
    if isinstance(template, GaussianProcess):
        learner = GaussianLearner(template, tolerance)
        return Guarded(learner.fit, learner.score, seed, probes=())
    return supervised.learner_for(supervised.Refitting(template, classify=False), tolerance, seed)
