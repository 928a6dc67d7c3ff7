"""What the certified classifier and regressor have in common."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from numpy.typing import ArrayLike, NDArray
from sklearn.base import MetaEstimatorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from riskcert.compression.estimators import (
    BLIND_ESTIMATOR,
    FROZEN_PARTS,
    ValidatingEstimator,
    fresh_copy,
)
from riskcert.errors import InputError, LearnerError, UnsoundError, bad_argument
from riskcert.learn import supervised
from riskcert.learn.learner import Guarded
from riskcert.learn.plan import Plan
from riskcert.learn.pretraining import CrossValidation, Split, informed, split_samples
from riskcert.learn.result import Learned
from riskcert.learn.rounds import run
from riskcert.samples.labelled import Labelled, as_input_errors, as_labelled, pair_of

_PICKED_SHARE = 0.08
_LEAST_PICK_LIMIT = 20
_UNSEEN = '. The model trains on part of the rows, so give the encoder handle_unknown="ignore".'


class EstimatorError(LearnerError, ValueError, TypeError):
    """The wrapped estimator failed. scikit-learn's callers expect a ValueError or a TypeError."""


class CertifiedEstimator(MetaEstimatorMixin, ValidatingEstimator):
    """The steps of a certified fit. Subclasses hold the parameters, and say what a failure is."""

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the predictions that ``certificate_`` is about."""
        return self._call("predict", X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags = supervised.tags_of(self.estimator).input_tags
        return tags

    def _call(self, method: str, X: Any) -> NDArray[Any]:
        check_is_fitted(self)
        with as_input_errors():
            answer: NDArray[Any] = getattr(self.estimator_, method)(X)
        return answer

    @contextmanager
    def _planned(self) -> Iterator[Plan]:
        """Run one fit under the checked settings."""
        try:
            with self._fitting():
                yield Plan.checked(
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
        except LearnerError as error:
            advice = _UNSEEN if "unknown categories" in str(error) else ""
            raise EstimatorError(f"{error}{advice}") from error

    def _template(self, plan: Plan, other_kind: str) -> Any:
        template = fresh_copy(self.estimator, plan.seed, trust_frozen=self.trust_frozen)
        tags = supervised.tags_of(template)
        # A stack may have predict only once it is fitted, but its class has it already.
        predicts = hasattr(template, "predict") or hasattr(type(template), "predict")
        if not predicts or tags.estimator_type == other_kind:
            allowed = f"an estimator that can predict, and no {other_kind}"
            raise bad_argument("estimator", allowed, self.estimator)
        if tags.input_tags.pairwise:
            raise UnsoundError(
                "A precomputed kernel or distance has a column for every row, picked or not. Pass "
                "the features, and let the estimator compute it."
            )
        return template

    def _split(
        self, table: Labelled, groups: ArrayLike | None, given: Any, plan: Plan, *, classify: bool
    ) -> Split:
        with as_input_errors():
            validate_data(self, *table, skip_check_array=True)
        if given is not None:
            given = as_labelled(*pair_of("pretrain_data", given), classify=classify)
        split = split_samples(
            table,
            self.pretrain,
            given,
            groups=groups,
            n_jobs=self.n_jobs,
            independent=self.independent,
            seed=plan.seed,
        )
        if plan.max_picks == 0 and len(split.pretraining) == 0:
            raise InputError(
                f"With no picks, pretrain={self.pretrain} of n_samples={len(split.counted)} "
                "leaves nothing to train on. To certify a trained model, use certify_model."
            )
        return split

    def _run(
        self,
        split: Split,
        learner: Guarded,
        plan: Plan,
        validation: CrossValidation | None,
        tolerance: float | None = None,
    ) -> Learned:
        result = run(
            split,
            learner,
            informed(_with_pick_limit(plan, split), split, validation),
            event=supervised.event_of(split.counted.unit, tolerance),
            assumptions=[BLIND_ESTIMATOR, *[FROZEN_PARTS] * bool(self.trust_frozen)],
            tolerance=tolerance,
        )
        if isinstance(result.model, supervised.NoModel):
            raise LearnerError(f"In round {result.path.kept}, {result.model.reason}")
        return result


def _with_pick_limit(plan: Plan, split: Split) -> Plan:
    """Limit the picks, unless the user has said when to stop or pre-trains on no share.

    On noisy rows the late picks break more rows than they mend, and can double k. The smaller the
    share for pre-training, the more there is for picks to teach.
    """
    if plan.max_picks is not None or plan.checkpoints or not split.share:
        return plan
    limit = _PICKED_SHARE * len(split.counted) * max(1, 1 / split.share - 1)
    return replace(plan, max_picks=max(_LEAST_PICK_LIMIT, int(min(limit, len(split.counted)))))
