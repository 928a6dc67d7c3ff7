"""The goal of a bound on a mean loss."""

from functools import partial
from typing import Any

from numpy.typing import NDArray

from riskcert.compression import require_rowwise
from riskcert.compression.loop import blamed_on
from riskcert.compression.losses import certify_mean_loss
from riskcert.learn.goals.base import CertifiedPredictor, Goal
from riskcert.learn.goals.classes import require_one_label
from riskcert.learn.losses import is_costs, loss_from_costs, loss_from_errors
from riskcert.learn.pretraining import Split
from riskcert.learn.sources import ModelSource
from riskcert.samples.batches import column_names
from riskcert.samples.labelled import labelled_samples


class MeanLossGoal(Goal):
    """Bounds the mean of a loss with a declared range, by betting on a hold-out."""

    def certify(self, source: ModelSource, split: Split, y: NDArray[Any]) -> CertifiedPredictor:
        asked, declared_range = self.options.loss, self.options.loss_range
        if is_costs(asked):
            require_one_label(y)
            loss = loss_from_costs(asked, declared_range, source.classes.tolist())
        else:
            loss = loss_from_errors(asked, declared_range)
        model = source.fixed_model(split)
        with blamed_on("the loss", 0):
            require_rowwise(loss.evaluate, model, split.counted)
            certificate = certify_mean_loss(
                split.counted,
                partial(loss.evaluate, model),
                loss.range,
                beta=source.plan.beta,
                seed=source.plan.seed,
                name=loss.name,
                assumptions=[*source.assumptions, *split.assumptions],
                wrap=partial(
                    labelled_samples,
                    classify=self.options.classify,
                    several=True,
                    columns=column_names(split.rows[0]),
                ),
            )
        return CertifiedPredictor(model, model, certificate)
