"""The goal of a plain classifier: a bound on how often its label is wrong."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from riskcert.arrays import Floats, Mask
from riskcert.certificate.wording import MISCLASSIFIED, NEW_CASE
from riskcert.learn.event_table import FAILS
from riskcert.learn.goals.base import CertifiedPredictor, Goal
from riskcert.learn.goals.classes import classes_to_certify, with_class_parts, with_class_shares
from riskcert.learn.learner import NoModel, on_a_copy
from riskcert.learn.predictors import scores_pairs, votes_of_pairs, worst_output
from riskcert.learn.pretraining import Split
from riskcert.learn.sources import Criterion, ModelSource
from riskcert.learn.supervised import predict_labels
from riskcert.samples import batches
from riskcert.samples.labelled import Labelled


class LabelGoal(Goal):
    """Bounds the error rate, overall and on request within classes, by picks or a hold-out."""

    def certify(self, source: ModelSource, split: Split, y: NDArray[Any]) -> CertifiedPredictor:
        labels = classes_to_certify(self.options.per_class, split, y)
        event = (FAILS if self.options.of_outcomes else MISCLASSIFIED).filled(
            case=NEW_CASE[split.counted.case]
        )
        criterion = Criterion(event, _score_labels, probes=(_is_wrong, _first_class_margin))
        learned, validation = source.run_loop(split, criterion)
        overall, counted = learned.certificate, split.counted
        if labels and counted.have_shares:
            holdout = source.holdout_claim(split, event)
            certificate = with_class_shares(overall, labels, learned.model, holdout, counted)
        else:
            certificate = with_class_parts(overall, labels, y, split, validation)
        return CertifiedPredictor(learned.model, learned.model, certificate)


def _score_labels(model: Any, rows: Labelled) -> Floats:
    """Return −1 where ``predict`` is right, and 1 or more where it is wrong.

    The score rises with the wrong class's lead over the true one, so those rows are picked first.
    """
    failed = on_a_copy(_is_wrong, model, rows)
    wrong, scores = np.flatnonzero(failed), np.full(len(failed), -1.0)
    if len(wrong):
        scores[wrong] = 1 + np.fmax(_lead_over_truth(model, batches.take(rows, wrong)), 0)
    return scores


def _is_wrong(model: Any, rows: Labelled) -> Mask:
    predicted = model.label if isinstance(model, NoModel) else predict_labels(model, rows)
    return worst_output(predicted != rows[1])


def _first_class_margin(model: Any, rows: Labelled) -> Floats:
    """Return a margin for each row, which reveals coupled rows even where no label changes."""
    X, y = rows
    if y.ndim > 1 or _margin_method(model) is None:
        return _is_wrong(model, rows).astype(float)
    return _lead_over_truth(model, (X, np.full(len(y), model.classes_[0])))


def _margin_method(model: Any) -> Any:
    """Return the method that scores each of the model's classes, if it has one."""
    if not hasattr(model, "classes_"):
        return None
    # A margin still orders the rows whose probability has been rounded to 1.
    return getattr(model, "decision_function", None) or getattr(model, "predict_proba", None)


def _lead_over_truth(model: Any, rows: Labelled) -> Floats:
    """Return how far the best other class is ahead of the true one; 0 if the model cannot say."""
    X, y = rows
    if y.ndim > 1 or (method := _margin_method(model)) is None:
        return np.zeros(len(y))
    scores = np.asarray(method(X), dtype=float)
    if scores_pairs(model) and hasattr(model, "decision_function"):
        scores = votes_of_pairs(scores, len(model.classes_))
    if scores.ndim == 1:
        scores = np.column_stack([-scores, scores])
    is_true = y[:, None] == np.asarray(model.classes_)
    if scores.shape != is_true.shape:
        return np.zeros(len(y))
    best_other = np.where(is_true, -np.inf, scores).max(axis=1)
    with np.errstate(invalid="ignore"):
        lead: Floats = best_other - np.where(is_true, scores, -np.inf).max(axis=1)
    return lead
