"""A certificate for a model that is trained already."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from riskcert.arrays import Floats
from riskcert.certificate import Certificate, Wording
from riskcert.certificate.record import Per
from riskcert.certificate.tracking import Side
from riskcert.compression.loop import blamed_on
from riskcert.compression.losses import LossCertificate
from riskcert.compression.results import ValidatingCertificate
from riskcert.errors import InputError, Option
from riskcert.learn.events import Event
from riskcert.learn.goals import goal_for
from riskcert.learn.goals.base import GoalOptions, PerClass, TargetRange
from riskcert.learn.label_predictors import Abstaining, Sets
from riskcert.learn.losses import Loss, is_costs
from riskcert.learn.outcomes import Outcomes, as_labelled_outcomes
from riskcert.learn.own_rows import refuse_own_rows
from riskcert.learn.plan import LoopPlan
from riskcert.learn.predictors import Intervals, Thresholds, scored_classes, worst_output
from riskcert.learn.pretraining import split_samples
from riskcert.learn.sources import TrainedModel
from riskcert.learn.subgroup_table import SubgroupTable
from riskcert.learn.subgroups import BySubgroup, column_in
from riskcert.learn.supervised import predict_labels, predict_values, tags_of
from riskcert.learn.wrappers import with_predict
from riskcert.samples import Samples, Seed, admit, as_samples, batches
from riskcert.samples.batches import WithSubgroups
from riskcert.samples.labelled import Labelled, as_labelled

_FRESH_DATA = Wording(
    "fresh-data", "These samples had no part in training, tuning or choosing the model."
)
# What a claim must be about, for its predictor to have each attribute.
_SUBJECTS = {
    **dict.fromkeys(("thresholds", "score_samples"), "thresholds"),
    **dict.fromkeys(("classes", "predict_set"), "sets"),
    "predict_interval": "intervals",
    "abstains": "abstention",
}
# A certificate of a mean loss that release 0.2.0 pickled calls it by this name.
_row_losses = Loss.evaluate


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class ModelCertificate(ValidatingCertificate):
    """The certificate of a trained model. It also answers new rows, as they were certified."""

    @property
    def predictor(self) -> Any:
        """The model, with its intervals or thresholds if it has any."""
        return self._event.predictor

    @property
    def threshold(self) -> float:
        """The least score at which a target's class is the answer, or a row is answered."""
        if isinstance(self.predictor, Abstaining):
            return self.predictor.least_confidence
        return float(self._attribute("thresholds")[0])

    @property
    def classes(self) -> NDArray[Any]:
        """The label of each column of `predict_set`."""
        return np.asarray(self._attribute("classes"))

    @property
    def subgroups(self) -> SubgroupTable:
        """With ``by``, each subgroup's bound as a table, which can also ``plot`` itself."""
        return SubgroupTable.required(self)

    def predict(self, X: Any, *, by: ArrayLike | None = None) -> Any:
        """Return the predictions that this certificate is about.

        Here and below, ``by`` holds each row's subgroup, if those are not in a column of X.
        """
        return self._answer("predict", X, by)

    def predict_interval(self, X: Any, *, by: ArrayLike | None = None) -> Any:
        """Return the lower and upper end of each row's interval."""
        return self._answer("predict_interval", X, by)

    def predict_set(self, X: Any, *, by: ArrayLike | None = None) -> Any:
        """Return whether each row's set holds each of `classes`."""
        return self._answer("predict_set", X, by)

    def abstains(self, X: Any, *, by: ArrayLike | None = None) -> Any:
        """Return which rows get no answer."""
        return self._answer("abstains", X, by)

    def score_samples(self, X: Any, *, by: ArrayLike | None = None) -> Any:
        """Return each row's score, which is compared with `threshold`."""
        return self._answer("score_samples", X, by)

    def _answer(self, method: str, X: Any, by: ArrayLike | None) -> Any:
        if by is not None:
            if getattr(self.predictor, "column", ...) is not None:
                raise InputError(Option("by"), " is for a certificate that was made with labels.")
            # As objects, NumPy's dates would become whole numbers.
            labels = np.asarray(by, None if hasattr(by, "dtype") else object)
            batches.count(X := WithSubgroups(X, labels))
        # A function, or a model such as LightGBM's, may read a frame's columns by position.
        return self._attribute(method)(batches.in_order(X, self._event.columns))

    def _samples(self, data: Any, groups: ArrayLike | None, n_jobs: int | None) -> Samples:
        return self._event.samples(data, groups, n_jobs)

    def _judge_of(self, part: Certificate) -> ValidatingCertificate:
        return Event(self.predictor, part, self._event.columns).as_result()

    @property
    def _event(self) -> Event:
        assert isinstance(self._score.function, Event)
        return self._score.function

    def _attribute(self, name: str) -> Any:
        # The user's own model may have such a method, of which this certificate says nothing.
        is_ours = isinstance(
            self.predictor, Intervals | Thresholds | Sets | Abstaining | BySubgroup
        )
        if not (name == "predict" or (is_ours and hasattr(self.predictor, name))):
            raise AttributeError(f"This certificate is not about {_SUBJECTS[name]}.")
        return getattr(self.predictor, name)


def certify_model(
    model: Any,
    X: Any,
    y: ArrayLike,
    *,
    tolerance: ArrayLike | None = None,
    target_risk: float | Mapping[Any, float] | None = None,
    target_precision: Mapping[Any, float] | None = None,
    width: str = "constant",
    side: Side = "both",
    target_range: TargetRange | None = None,
    quantiles: tuple[Any, Any] | None = None,
    loss: Any = None,
    loss_range: ArrayLike | None = None,
    classes: ArrayLike | None = None,
    beta: float = 0.01,
    per_class: PerClass = False,
    abstain: bool = False,
    by: str | int | ArrayLike | None = None,
    groups: ArrayLike | None = None,
    per: Per = "group",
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
        target_risk: As in `CertifiedRegressor`, or as in `CertifiedClassifier`. A function then
            gives a score for each class, or one score for the target's label. For sets and
            abstention, a lone score is the second class's probability.
        target_precision: As in `CertifiedClassifier`. A quarter of the rows is set aside.
        width: ``"auto"`` sets a quarter of the rows aside to learn each row's width of interval.
        side: Under ``target_risk``, ``"upper"`` or ``"lower"`` gives that limit alone.
        target_range: The least and the greatest possible target, such as ``(0, None)``. No interval
            reaches beyond it, and a truth outside it is a failure.
        quantiles: Trained models, or functions, of the lower and the upper end. They are widened or
            narrowed to the target. For one limit, the other is None.
        loss: Bound a mean instead: of the ``"absolute"`` or ``"squared"`` error, capped at the top
            of ``loss_range``; of ``loss(y, predicted)``; or of costs, as a dict from
            ``(truth, predicted)`` or as a matrix with a row for each truth.
        loss_range: The least and the greatest loss, chosen without these rows. Costs need none.
        classes: The order of the columns of scores or costs. By default the model's
            ``classes_``, or else the sorted labels.
        beta: The probability that the certificate is wrong.
        per_class: True, or a list of labels, also bounds the error rate within those classes.
        abstain: As in `CertifiedClassifier`. A tenth of the rows is set aside.
        by: A column of X, by name or position, or one label for each row. Each value gets its own
            bound, and under a target its own threshold.
        groups: One label for each row, if whole groups are the independent samples.
        per: With groups, ``"row"`` makes the claim about a random row of a new group, and not about
            any of its rows.
        n_jobs: How many joblib workers predict.
        independent: Vouch for rows that look dependent, which are otherwise refused.
        random_state: The seed for rows that are set aside, and for the order of a mean's bets.

    Returns:
        A `ModelCertificate`; for a ``loss``, a certificate whose ``risk`` is in the loss's units.
    """
    plan = LoopPlan.checked(method="holdout", beta=beta, rng=random_state)
    options = GoalOptions(
        classify=_predicts_labels(model, y, tolerance, target_risk, target_precision, loss)
        or (target_risk is not None and (abstain is True or classes is not None)),
        tolerance=tolerance,
        target_risk=target_risk,
        target_precision=target_precision,
        width=width,
        side=side,
        target_range=target_range,
        quantiles=quantiles,
        of_outcomes=isinstance(model, Outcomes) and model.labels is None,
        loss=loss,
        loss_range=loss_range,
        per_class=per_class,
        abstain=abstain,
        by=by,
    )
    goal = goal_for(options)
    X, y = as_labelled(X, y, classify=options.classify, several=True)
    share = goal.uncounted_share
    given = None if classes is None else np.asarray(classes)
    picks_largest = options.classify and y.ndim == 1 and not goal.needs_scores
    samples = as_samples((X, y), groups=groups, per=per, n_jobs=n_jobs)
    with blamed_on("predict", 0):
        for each in (model, *(each for each in quantiles or () if each is not None)):
            refuse_own_rows(each, samples, (X, y))
    model = with_predict(model, given, picks_largest=picks_largest)
    ends = [
        each if each is None else with_predict(each, None, picks_largest=False)
        for each in quantiles or ()
    ]
    needs_more = goal.needs_scores or share or per_class or quantiles or by is not None
    errors = partial(errors_of, model, options.classify)
    samples = admit(
        samples,
        independent=independent,
        errors=None if needs_more or not isinstance(loss, str | None) else errors,
        by=column_in(by, X),
    )
    split = split_samples(
        samples, share, None, groups=None, per=per, n_jobs=None, independent=False, seed=plan.seed
    )

    known = _classes_of(model, y, given) if options.classify else np.empty(0)
    source = TrainedModel(
        plan, [_FRESH_DATA], known, model, are_classes_given=given is not None, quantiles=ends
    )
    result = goal.certify(source, split, y)
    if isinstance(result.certificate, LossCertificate):
        return result.certificate
    event = Event(result.predictor, result.certificate, batches.column_names(X))
    return ModelCertificate.of(result.certificate, event)


def certify_outcomes(passed: ArrayLike, **options: Any) -> ValidatingCertificate:
    """Bound the probability that a new case fails, from whether each of these ``passed``.

    Args:
        passed: True or False, 1 or 0, or "pass" or "fail", for each case.
        **options: ``beta``, ``groups``, ``per``, ``by`` and ``independent``, as in `certify_model`.

    Examples:
        >>> print(certify_outcomes([True] * 30).sentence())
        With confidence 99%, a new sample fails with probability at most 14.3%.
    """
    return certify_model(Outcomes(), *as_labelled_outcomes(passed), **options)


def errors_of(model: Any, classify: bool, rows: Labelled) -> Floats:
    """Return 1 for each wrong label, or each signed error; of several outputs, the largest."""
    with blamed_on("predict", len(rows[1])):
        predicted = (predict_labels if classify else predict_values)(model, batches.copied(rows))
        errors = np.asarray(predicted != rows[1] if classify else rows[1] - predicted, float)
    return errors if errors.ndim == 1 else worst_output(np.abs(errors))


def _predicts_labels(
    model: Any, y: ArrayLike, tolerance: object, risk: object, precision: object, loss: object
) -> bool:
    """Return whether this is classification: by the claim, or else by the model and by y."""
    if tolerance is not None:
        return False
    if isinstance(risk, Mapping) or precision is not None or is_costs(loss):
        return True
    if loss is not None:
        return callable(loss) and batches.dense(y).dtype.kind != "f"
    if (kind := tags_of(model).estimator_type) == "classifier":
        return True
    truth = batches.dense(y)
    if risk is not None:
        return truth.dtype.kind in "SUb"
    has_fractions = truth.dtype.kind == "f" and (truth % 1 > 0).any()
    return kind != "regressor" and not has_fractions


def _classes_of(model: Any, y: NDArray[Any], given: NDArray[Any] | None) -> NDArray[Any]:
    """Return the classes in the order of the model's scores, as far as that is known."""
    if given is not None:
        return given
    is_detector = tags_of(model).estimator_type == "outlier_detector"
    if y.ndim == 1 and (is_detector or hasattr(model, "classes_")):
        return scored_classes(model)
    return np.unique(y)
