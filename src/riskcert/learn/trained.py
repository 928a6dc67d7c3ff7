"""A certificate for a model that is trained already."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from riskcert.bounds.checks import check_tolerance
from riskcert.certificate import Wording
from riskcert.compression.results import ValidatingCertificate
from riskcert.errors import UnsoundError, bad_argument
from riskcert.learn import supervised
from riskcert.learn.classes import PerClass, classes_to_certify, with_class_parts
from riskcert.learn.plan import Plan
from riskcert.learn.pretraining import split_samples
from riskcert.learn.rounds import run
from riskcert.samples.labelled import as_labelled, labelled_samples

_FRESH_DATA = Wording(
    "fresh-data", "These samples had no part in training, tuning or choosing the model."
)


def certify_model(
    model: Any,
    X: Any,
    y: ArrayLike,
    *,
    tolerance: float | None = None,
    beta: float = 0.01,
    per_class: PerClass = False,
    groups: ArrayLike | None = None,
    n_jobs: int | None = None,
    independent: bool = False,
) -> ValidatingCertificate:
    """Bound the error rate of a trained ``model`` from data that it has never seen.

    Args:
        model: Anything with a ``predict`` method.
        X: Fresh rows, which had no part in training, tuning or choosing the model.
        y: Their targets.
        tolerance: For a regressor, the largest error that is no failure.
        beta: The probability that the certificate is wrong.
        per_class: True, or a list of labels, also bounds the error rate within those classes.
        groups: One label for each row, if whole groups are the independent samples.
        n_jobs: How many joblib workers predict.
        independent: Vouch for rows that look dependent, which are otherwise refused.
    """
    if not hasattr(model, "predict"):
        raise bad_argument("model", "an object with a predict method", model)
    plan = Plan.checked(method="holdout", beta=beta)
    if tolerance is not None or supervised.tags_of(model).estimator_type == "regressor":
        tolerance = check_tolerance(tolerance)
        if per_class is not False:
            raise bad_argument("per_class", "False for a regressor", per_class)
    X, y = as_labelled(X, y, classify=tolerance is None)
    split = split_samples(
        (X, y), 0.0, None, groups=groups, n_jobs=n_jobs, independent=independent, seed=plan.seed
    )
    samples = split.counted
    labels = [] if per_class is False else classes_to_certify(per_class, np.unique(y), samples.unit)
    if hasattr(model, "certificate_") and samples.fingerprint == getattr(
        model.certificate_, "fingerprint", None
    ):
        raise UnsoundError("The model was trained on these very rows. Use its certificate_.")
    result = run(
        split,
        supervised.learner_for(lambda rows, previous: model, tolerance, plan.seed),
        plan,
        event=supervised.event_of(samples.unit, tolerance),
        assumptions=[_FRESH_DATA],
        tolerance=tolerance,
    )
    certificate = with_class_parts(result.certificate, labels, y, split, None)
    wrap = partial(labelled_samples, classify=tolerance is None)
    return ValidatingCertificate.of(certificate, result._score.function, wrap)
