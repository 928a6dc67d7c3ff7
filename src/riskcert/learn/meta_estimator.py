"""What the certified classifier and regressor have in common."""

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import MetaEstimatorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from riskcert.certificate import Certificate
from riskcert.compression import CertifiedResult
from riskcert.compression.estimators import (
    BLIND_ESTIMATOR,
    FROZEN_PARTS,
    ValidatingEstimator,
    fresh_copy,
)
from riskcert.errors import InputError, Job, LearnerError, Option, UnsoundError, bad_argument
from riskcert.learn.events import Event
from riskcert.learn.fit_parameters import FitParameters, defaults_for_given_rows
from riskcert.learn.goals import goal_for
from riskcert.learn.goals.base import GoalOptions
from riskcert.learn.plan import LoopPlan
from riskcert.learn.pretraining import Split, split_samples
from riskcert.learn.refitting import Refitting, make_clonable
from riskcert.learn.sources import ModelToTrain
from riskcert.learn.subgroup_table import SubgroupTable
from riskcert.learn.subgroups import column_in
from riskcert.learn.supervised import tags_of
from riskcert.samples import Samples
from riskcert.samples.batches import Batch, in_order
from riskcert.samples.labelled import Labelled, as_input_errors, as_labelled, pair_of
from riskcert.samples.overlap import sketch

_ADVICE_FOR_ENCODERS = (
    "\nThe model trains on part of the rows. If it met a category that those lack, give the "
    'encoder handle_unknown="ignore".'
)


class EstimatorError(LearnerError, ValueError, TypeError):
    """The wrapped estimator failed. scikit-learn's callers expect a ValueError or a TypeError."""


class CertifiedEstimator(MetaEstimatorMixin, ValidatingEstimator):
    """The steps of a certified fit. Subclasses hold the parameters, and say what to certify."""

    # With metadata routing, this gives set_fit_request the weights, which are among fit_params.
    __metadata_request__fit: ClassVar[dict[str, Any]] = {"sample_weight": None}

    @abstractmethod
    def _goal_options(self) -> GoalOptions:
        """Return the parameters that say what to certify."""

    @abstractmethod
    def _set_attributes(self, y: NDArray[Any], classes: NDArray[Any]) -> None:
        """Set the fitted attributes that only this kind of estimator has."""

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the predictions that ``certificate_`` is about."""
        return self._call("predict", X, self._predictor)

    @property
    def subgroups_(self) -> SubgroupTable:
        """With ``by``, each subgroup's bound as a table, which can also ``plot`` itself."""
        return SubgroupTable.required(self.certificate_)

    def __sklearn_tags__(self) -> Tags:
        tags, wrapped = super().__sklearn_tags__(), tags_of(self.estimator)
        tags.input_tags = wrapped.input_tags
        return tags

    @property
    def _predictor(self) -> Any:
        check_is_fitted(self)
        # An estimator that an earlier release pickled has only the model.
        return getattr(self, "predictor_", self.estimator_)

    @property
    def _columns(self) -> Any:
        return getattr(self, "feature_names_in_", None)

    def _scores(self, batch: Batch) -> Any:
        return Event(self._predictor, self.certificate_)(batch)

    def _samples(self, data: Any, groups: ArrayLike | None, n_jobs: int | None) -> Samples:
        return Event(self._predictor, self.certificate_, self._columns).samples(
            data, groups, n_jobs
        )

    def _judge_of(self, part: Certificate) -> CertifiedResult:
        return Event(self._predictor, part, self._columns).as_result()

    def _call(self, method: str, X: Any, owner: Any = None) -> NDArray[Any]:
        """Return what a method of ``owner`` gives for ``X``; by default one of ``estimator_``."""
        check_is_fitted(self)
        # Some models, such as LightGBM's, read a frame's columns by position.
        X = in_order(X, self._columns)
        with as_input_errors():
            answer: NDArray[Any] = getattr(self.estimator_ if owner is None else owner, method)(X)
        return answer

    def _fit(
        self, X: Any, y: Any, groups: ArrayLike | None, given: Any, fit_params: dict[str, Any]
    ) -> Self:
        """Split the rows, and hand them to the goal together with a way to train the model."""
        with self._fitting(), self._raising_estimator_errors():
            plan, goal = self._plan(), goal_for(self._goal_options())
            classify = goal.options.classify
            template = self._template(self.estimator, plan.seed, classify)
            X, y = as_labelled(X, y, classify=classify, several=True)
            if self.by is not None and column_in(self.by) is None:
                raise bad_argument("by", "the name or the position of a column of X", self.by)
            parameters, by_row = FitParameters.separate(
                template, fit_params, y, groups, trust_frozen=self.trust_frozen
            )
            with as_input_errors():
                validate_data(self, X, y, skip_check_array=True)
            if given is not None:
                rows, truths = pair_of("pretrain_data", given)
                pair = in_order(rows, self._columns), truths
                given = as_labelled(*pair, classify=classify, several=True)
            split = self._split((X, y), groups, given, plan, by_row)
            # By these sketches, certify_model later recognises the rows that this fit has seen.
            tables = [(X, y)] if given is None else [(X, y), split.rows]
            self._seen_ = [sketch(table) for table in tables]

            source = ModelToTrain(
                plan,
                [BLIND_ESTIMATOR, FROZEN_PARTS] if self.trust_frozen else [BLIND_ESTIMATOR],
                classes=np.union1d(y, split.rows[1]) if classify else np.empty(0),
                fit=Refitting(template, parameters, classify),
                quantiles=[
                    None if each is None else self._refitting(each, plan.seed, y)
                    for each in goal.options.quantiles or ()
                ],
            )
            result = goal.certify(source, split, y)
            self.estimator_, self.predictor_ = result.model, result.predictor
            self.certificate_ = result.certificate
            self._set_attributes(y, source.classes)
        return self

    @contextmanager
    def _raising_estimator_errors(self) -> Iterator[None]:
        try:
            yield
        except LearnerError as error:
            settings = self.get_params()
            policies = [settings[name] for name in settings if name.endswith("handle_unknown")]
            if "error" in policies and isinstance(error.__cause__, ValueError):
                raise EstimatorError(*error.parts, _ADVICE_FOR_ENCODERS) from error
            raise EstimatorError(*error.parts) from error

    def _plan(self) -> LoopPlan:
        return LoopPlan.checked(
            method=self.method,
            beta=self.beta,
            max_picks=self.max_picks,
            batch=self.batch,
            growth=self.growth,
            stop_early=True,
            checkpoints=self.checkpoints,
            expected_k=self.expected_k,
            rng=self.random_state,
        )

    def _refitting(self, regressor: Any, seed: int, y: NDArray[Any]) -> Refitting:
        """Return the way to fit a further ``regressor``, with no arguments for its ``fit``."""
        template = self._template(regressor, seed, classify=False)
        parameters, _ = FitParameters.separate(
            template, {}, y, None, trust_frozen=self.trust_frozen
        )
        return Refitting(template, parameters, False)

    def _template(self, estimator: Any, seed: int, classify: bool) -> Any:
        """Return the unfitted, seeded copy of ``estimator`` that every fit clones."""
        template = fresh_copy(make_clonable(estimator), seed, trust_frozen=self.trust_frozen)
        tags = tags_of(template)
        other_kind = "regressor" if classify else "classifier"
        # A stack may have predict only once it is fitted, but its class has it already.
        predicts = hasattr(template, "predict") or hasattr(type(template), "predict")
        if not predicts or tags.estimator_type == other_kind:
            allowed = f"an estimator that can predict, and no {other_kind}"
            raise bad_argument("estimator", allowed, estimator)
        if tags.input_tags.pairwise:
            raise UnsoundError(
                "A precomputed kernel or distance has a column for every row, picked or not. Pass "
                "the features, and let the estimator compute it."
            )
        return template

    def _split(
        self,
        table: Labelled,
        groups: ArrayLike | None,
        given: Labelled | None,
        plan: LoopPlan,
        by_row: dict[str, Any],
    ) -> Split:
        split = split_samples(
            table,
            self.pretrain,
            given,
            groups=groups,
            per=self.per,
            n_jobs=self.n_jobs,
            independent=self.independent,
            seed=plan.seed,
            by_row=by_row,
            by=column_in(self.by, table[0]),
        )
        if plan.max_picks == 0 and len(split.pretraining) == 0:
            raise InputError(
                "With no picks, ",
                Option("pretrain", self.pretrain),
                f" of {len(split.counted):,} samples leaves nothing to train on. To certify a "
                "trained model, use ",
                Job("certify", "riskcert.learn.certify_model"),
                ".",
            )
        if given is None:
            return split
        others = defaults_for_given_rows(by_row, len(split.pretraining))
        return replace(split, by_row=by_row, pretraining_by_row=others)
