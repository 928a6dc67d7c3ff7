"""What the certified classifier and regressor have in common."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from typing import Any, ClassVar

from numpy.typing import ArrayLike, NDArray
from sklearn.base import MetaEstimatorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from riskcert.certificate import Certificate
from riskcert.compression import CertifiedResult
from riskcert.compression.estimators import (
    BLIND_ESTIMATOR,
    FROZEN_PARTS,
    ValidatingEstimator,
    fresh_copy,
)
from riskcert.compression.loop import blamed_on
from riskcert.errors import InputError, LearnerError, UnsoundError, bad_argument
from riskcert.learn import supervised
from riskcert.learn.cross_validation import CrossValidation
from riskcert.learn.events import Event
from riskcert.learn.fit_parameters import OWN_VALIDATION, FitParameters, for_other_rows
from riskcert.learn.learner import Guarded, global_generators_restored
from riskcert.learn.loop import require_model, run_loop
from riskcert.learn.pick_limit import run_with_pick_limit
from riskcert.learn.plan import LoopPlan
from riskcert.learn.pretraining import Split, split_samples
from riskcert.learn.refitting import Refitting, clonable
from riskcert.learn.result import Learned
from riskcert.samples import Samples
from riskcert.samples.batches import Batch
from riskcert.samples.labelled import Labelled, as_input_errors, as_labelled, pair_of
from riskcert.samples.overlap import sketch

_UNSEEN = '. The model trains on part of the rows, so give the encoder handle_unknown="ignore".'


class EstimatorError(LearnerError, ValueError, TypeError):
    """The wrapped estimator failed. scikit-learn's callers expect a ValueError or a TypeError."""


@dataclass(frozen=True)
class Training:
    """One call of ``fit``, checked: its settings, its rows, and how the estimator is fitted."""

    plan: LoopPlan
    split: Split
    y: NDArray[Any]
    fit: Refitting
    assumptions: Sequence[str]

    @property
    def notes(self) -> list[str]:
        """What the certificate says of the training."""
        return [OWN_VALIDATION] * (self.fit.parameters.validation is not None)

    def picked(
        self, learner: Guarded, tolerance: supervised.Tolerance | None = None
    ) -> tuple[Learned, CrossValidation | None]:
        """Run the loop. Also return the cross-validation behind its guess of k."""

        def under(plan: LoopPlan, notes: list[str]) -> Learned:
            return run_loop(
                self.split,
                learner,
                plan,
                event=supervised.event_of(self.split.counted.unit, tolerance),
                assumptions=self.assumptions,
                tolerance=tolerance if isinstance(tolerance, float) else None,
                notes=[*notes, *self.notes],
            )

        return run_with_pick_limit(
            self.plan, self.split, learner, under, classify=tolerance is None
        )

    def pretrained(self, learner: Guarded) -> Any:
        """Return the model of the pre-training rows alone."""
        if len(self.split.pretraining) == 0:
            raise InputError("With a target, only pre-training rows train. Raise pretrain.")
        with global_generators_restored(), blamed_on("fit", 0):
            model = learner.fit(self.split.for_fit(), None)
        return require_model(model)

    def claim(self, **targets: Any) -> dict[str, Any]:
        """Return the arguments of `certify` for a fit that meets ``targets``."""
        return {
            "beta": self.plan.beta,
            "kind": "learner",
            "assumptions": [*self.assumptions, *self.split.assumptions],
            "notes": [*self.split.notes, *self.notes],
            "settings": {**asdict(self.plan.without_picks()), "pretrain": self.split.share}
            | targets,
        }


class CertifiedEstimator(MetaEstimatorMixin, ValidatingEstimator):
    """The steps of a certified fit. Subclasses hold the parameters, and say what a failure is."""

    _classifies: ClassVar[bool]
    # With metadata routing, this gives set_fit_request the weights, which are among fit_params.
    __metadata_request__fit: ClassVar[dict[str, Any]] = {"sample_weight": None}

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the predictions that ``certificate_`` is about."""
        return self._call("predict", X, self._predictor)

    def __sklearn_tags__(self) -> Any:
        tags, wrapped = super().__sklearn_tags__(), supervised.tags_of(self.estimator)
        tags.input_tags = wrapped.input_tags
        return tags

    @property
    def _predictor(self) -> Any:
        check_is_fitted(self)
        # An estimator that an earlier release pickled has only the model.
        return getattr(self, "predictor_", self.estimator_)

    def _scores(self, batch: Batch) -> Any:
        return Event(self._predictor, self.certificate_)(batch)

    def _samples(self, data: Any, groups: ArrayLike | None, n_jobs: int | None) -> Samples:
        return Event(self._predictor, self.certificate_).samples(data, groups, n_jobs)

    def _judge_of(self, part: Certificate) -> CertifiedResult:
        return Event(self._predictor, part).as_result()

    def _call(self, method: str, X: Any, of: Any = None) -> NDArray[Any]:
        check_is_fitted(self)
        with as_input_errors():
            answer: NDArray[Any] = getattr(self.estimator_ if of is None else of, method)(X)
        return answer

    @contextmanager
    def _training(
        self, X: Any, y: Any, groups: ArrayLike | None, given: Any, fit_params: dict[str, Any]
    ) -> Iterator[Training]:
        """Run one fit under the checked settings."""
        try:
            with self._fitting():
                plan = self._plan()
                template = self._template(plan)
                X, y = as_labelled(X, y, classify=self._classifies, several=True)
                parameters, by_row = FitParameters.sorted_out(
                    template, fit_params, y, groups, trust_frozen=self.trust_frozen
                )
                split = self._split((X, y), groups, given, plan, by_row)
                assumptions = [BLIND_ESTIMATOR, *[FROZEN_PARTS] * bool(self.trust_frozen)]
                self._seen_ = [sketch((X, y)), *([] if given is None else [sketch(split.rows)])]
                fit = Refitting(template, parameters, self._classifies)
                yield Training(plan, split, y, fit, assumptions)
        except LearnerError as error:
            advice = _UNSEEN if "unknown categories" in str(error) else ""
            raise EstimatorError(f"{error}{advice}") from error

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

    def _template(self, plan: LoopPlan) -> Any:
        template = fresh_copy(clonable(self.estimator), plan.seed, trust_frozen=self.trust_frozen)
        tags = supervised.tags_of(template)
        other_kind = "regressor" if self._classifies else "classifier"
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
        self,
        table: Labelled,
        groups: ArrayLike | None,
        given: Any,
        plan: LoopPlan,
        by_row: dict[str, Any],
    ) -> Split:
        with as_input_errors():
            validate_data(self, *table, skip_check_array=True)
        if given is not None:
            pair = pair_of("pretrain_data", given)
            given = as_labelled(*pair, classify=self._classifies, several=True)
        split = split_samples(
            table,
            self.pretrain,
            given,
            groups=groups,
            n_jobs=self.n_jobs,
            independent=self.independent,
            seed=plan.seed,
            by_row=by_row,
        )
        if plan.max_picks == 0 and len(split.pretraining) == 0:
            raise InputError(
                f"With no picks, pretrain={self.pretrain} of n_samples={len(split.counted)} "
                "leaves nothing to train on. To certify a trained model, use certify_model."
            )
        if given is None:
            return split
        others = for_other_rows(by_row, len(split.pretraining))
        return replace(split, by_row=by_row, pretraining_by_row=others)
