"""Where a goal gets its model: from an estimator that we train, or trained already by the user."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from riskcert.certificate import Claim, Wording
from riskcert.compression.loop import blamed_on
from riskcert.compression.shares import RowsOf
from riskcert.compression.violators import Score
from riskcert.errors import InputError, Option, bad_argument
from riskcert.learn.cross_validation import CrossValidation, Unseen, cross_predict
from riskcert.learn.fit_parameters import OWN_VALIDATION
from riskcert.learn.gaussian import GaussianLearner, GaussianProcess
from riskcert.learn.learner import Guarded, NoModel, fit_seeded
from riskcert.learn.loop import require_model, run_loop
from riskcert.learn.pick_limit import run_with_pick_limit
from riskcert.learn.plan import LoopPlan
from riskcert.learn.predictors import scored_classes, scoring_method
from riskcert.learn.pretraining import Split
from riskcert.learn.refitting import Refitting
from riskcert.learn.result import Learned
from riskcert.learn.wrappers import Function, Network
from riskcert.process import global_generators_borrowed
from riskcert.samples import batches
from riskcert.samples.labelled import Labelled

# From a model and rows to an answer for each row, or to None if that model has none.
AnswerRows = Callable[[Any, Labelled], NDArray[Any] | None]


@dataclass(frozen=True)
class Criterion:
    """What counts as a failure, in the form that the loop needs.

    Attributes:
        event: The failure in words.
        score: Above 0 where a row fails. The higher, the sooner the row is picked.
        probes: As in `Guarded`.
        tolerance: If a failure is an error beyond one number, that number.
    """

    event: Wording
    score: Score
    probes: tuple[Score, ...]
    tolerance: float | None = None


@dataclass(frozen=True)
class ModelSource(ABC):
    """All that a `Goal` may know of how its model comes about.

    Attributes:
        plan: Beta, the seed, and how the loop may pick.
        assumptions: What every claim about the model rests on.
        classes: The labels that the user's targets and costs may name. A regressor has none.
        quantiles: For each end of an interval, None, or its own model in the form of the main one.
    """

    plan: LoopPlan
    assumptions: Sequence[str]
    classes: NDArray[Any]
    quantiles: Sequence[Any] = field(default=(), kw_only=True)

    @abstractmethod
    def run_loop(
        self, split: Split, criterion: Criterion
    ) -> tuple[Learned, CrossValidation | None]:
        """Return a model with a bound on its failures, and any cross-validation that guessed k."""

    @abstractmethod
    def fixed_model(self, split: Split) -> Any:
        """Return a model that no counted row has shaped."""

    @abstractmethod
    def predict_unseen(self, split: Split, answer: AnswerRows) -> Unseen | None:
        """Return uncounted rows, if any, with the ``answer`` of a model not trained on them."""

    @abstractmethod
    def score_classes(self, model: Any, target: Any, split: Split) -> NDArray[Any]:
        """Return the class of each column of scores, if ``target`` is to get a threshold."""

    @abstractmethod
    def _record(self, split: Split, targets: dict[str, float]) -> tuple[list[str], dict[str, Any]]:
        """Return the notes and the settings that a certificate keeps of the `fixed_model`."""

    def fixed_quantiles(self, split: Split) -> list[Any]:
        """Return the models of an interval's ends, which no counted row has shaped."""
        return list(self.quantiles)

    def holdout_claim(self, split: Split, event: Wording, **targets: float) -> Claim:
        """Return a hold-out's claim about the `fixed_model`, for a goal to adapt to its method."""
        notes, settings = self._record(split, targets)
        return Claim(
            beta=self.plan.beta,
            event=event,
            method="hold-out",
            kind="learner",
            theorem="holdout",
            assumptions=[*self.assumptions, *split.assumptions],
            notes=notes,
            settings=settings,
        )


@dataclass(frozen=True)
class ModelToTrain(ModelSource):
    """An estimator, which ``fit`` trains on the pre-training rows and on any picks."""

    fit: Refitting

    def run_loop(
        self, split: Split, criterion: Criterion
    ) -> tuple[Learned, CrossValidation | None]:
        learner = self._learner(split, criterion)

        def run(plan: LoopPlan, notes: list[str]) -> Learned:
            return run_loop(
                split,
                learner,
                plan,
                event=criterion.event,
                assumptions=self.assumptions,
                tolerance=criterion.tolerance,
                notes=[*notes, *self._notes],
            )

        return run_with_pick_limit(self.plan, split, learner, run, classify=self.fit.classify)

    def fixed_model(self, split: Split) -> Any:
        if len(split.pretraining) == 0:
            reason = "With a target, only pre-training rows train the model, and there are none."
            raise InputError(reason, " Raise ", Option("pretrain"), " or bring more rows.")
        with global_generators_borrowed(), blamed_on("fit", 0):
            model = fit_seeded(self.fit, self.plan.seed, split.for_fit())
        return require_model(model)

    def fixed_quantiles(self, split: Split) -> list[Any]:
        # The user's arguments for fit are for the main model.
        plain = replace(split, by_row={})
        return [fit and replace(self, fit=fit).fixed_model(plain) for fit in self.quantiles]

    def predict_unseen(self, split: Split, answer: AnswerRows) -> Unseen | None:
        def answer_if_fitted(model: Any, rows: Labelled) -> NDArray[Any] | None:
            return None if isinstance(model, NoModel) else answer(model, rows)

        return cross_predict(split, partial(fit_seeded, self.fit, self.plan.seed), answer_if_fitted)

    def score_classes(self, model: Any, target: Any, split: Split) -> NDArray[Any]:
        if scoring_method(model) is None:
            allowed = "one with predict_proba or decision_function, for a threshold"
            raise bad_argument("estimator", allowed, model)
        return scored_classes(model)

    def _record(self, split: Split, targets: dict[str, float]) -> tuple[list[str], dict[str, Any]]:
        settings = {**asdict(self.plan.without_picks()), "pretrain": split.share, **targets}
        return [*split.notes, *self._notes], settings

    @property
    def _notes(self) -> list[str]:
        return [] if self.fit.parameters.validation is None else [OWN_VALIDATION]

    def _learner(self, split: Split, criterion: Criterion) -> Guarded:
        """Return a learner that refits in each round, or that updates a Gaussian process."""
        template, tolerance = self.fit.template, criterion.tolerance
        has_fit_params = bool(split.by_row or self.fit.parameters.constants)
        if isinstance(template, GaussianProcess) and tolerance is not None and not has_fit_params:
            gaussian = GaussianLearner(template, tolerance)
            return Guarded(gaussian.fit, gaussian.score, self.plan.seed, probes=())
        return Guarded(self.fit, criterion.score, self.plan.seed, criterion.probes)


@dataclass(frozen=True)
class TrainedModel(ModelSource):
    """The user's ``model``. Its scores follow ``classes``, which the user may have given."""

    model: Any
    are_classes_given: bool

    def run_loop(
        self, split: Split, criterion: Criterion
    ) -> tuple[Learned, CrossValidation | None]:
        learner = Guarded(lambda *_: self.model, criterion.score, self.plan.seed, criterion.probes)
        learned = run_loop(
            split,
            learner,
            self.plan,
            event=criterion.event,
            assumptions=self.assumptions,
            tolerance=criterion.tolerance,
        )
        return learned, None

    def fixed_model(self, split: Split) -> Any:
        return self.model

    def predict_unseen(self, split: Split, answer: AnswerRows) -> Unseen | None:
        if len(split.pretraining) == 0:
            return None
        with blamed_on("predict", 0):
            answers = batches.copied(answer(self.model, batches.copied(split.rows)))
        owners = RowsOf(split.pretraining).samples_of_rows
        return None if answers is None else Unseen(split.rows, answers, owners)

    def score_classes(self, model: Any, target: Any, split: Split) -> NDArray[Any]:
        is_order_known = self.are_classes_given or scoring_method(model) is not None
        if not is_order_known and len(self.classes) == 2 and self.classes[0] == target:
            if _is_trained_on_numbers(model, self.classes):
                return self.classes
            # A function that gives one score a row scores the target. `Thresholds` reads such a
            # score as the second class's, so the target must come second.
            X, _ = split.counted.take(split.counted.at_ranks(np.arange(1)))
            if np.size(model.predict(batches.copied(X))) == 1:
                return self.classes[::-1]
        return self.classes

    def _record(self, split: Split, targets: dict[str, float]) -> tuple[list[str], dict[str, Any]]:
        count, unit = len(split.pretraining), split.counted.unit
        notes = [f"{count:,} further {unit}s were set aside, uncounted."] if split.share else []
        return notes, {"seed": self.plan.seed, "pretrain": split.share}


def _is_trained_on_numbers(model: Any, classes: NDArray[Any]) -> bool:
    """Return whether these are a booster's or a like model's own labels, of which it scores 1."""
    if isinstance(model, Function):
        is_trained = hasattr(getattr(model.function.function, "__self__", None), "predict")
    else:
        is_trained = not isinstance(model, Network)
    return is_trained and classes.tolist() in ([0, 1], [-1, 1])
