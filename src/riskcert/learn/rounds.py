"""One run of the loop under a plan, and the certificate that it earns."""

import copy
from collections.abc import Iterable, Iterator
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np

from riskcert.certificate import Claim
from riskcert.compression import Round, pick_rounds, scan
from riskcert.compression.last_word import Judge, certify_result
from riskcert.compression.loop import blamed_on
from riskcert.compression.results import Portable
from riskcert.compression.violators import scores_of
from riskcert.errors import LearnerError, UnsoundError
from riskcert.learn.learner import Guarded, NoModel, global_generators_restored
from riskcert.learn.plan import METHOD_NAMES, Plan, Schedule
from riskcert.learn.pretraining import Split
from riskcert.learn.result import Learned, PickPath
from riskcert.samples import batches
from riskcert.samples.batches import Batch, Indices
from riskcert.samples.block import NO_INDICES


def run(
    split: Split,
    learner: Guarded,
    plan: Plan,
    *,
    event: str,
    assumptions: Iterable[str],
    tolerance: float | None = None,
    notes: Iterable[str] = (),
) -> Learned:
    """Run the loop, and certify ``event`` for the best model that the plan allows us to keep."""
    with global_generators_restored():
        kept, path = _best_round(split, learner, plan)
        require_model(kept.model, kept.number)
        with blamed_on("score", kept.number):
            learner.require_rowwise(kept.model, split.counted, every_row=True)
        # The last round lists all its violators; a checkpoint, only its next picks.
        is_last = kept.number == len(path.picked) - 1
        violators = kept.worst.ids if is_last else _violators(learner, kept)
    judge = partial(learner.score, kept.model)
    certificate, _ = certify_result(
        split.counted,
        partial(_blamed, judge, kept.number),
        np.concatenate([kept.picked, violators]),
        Claim(
            beta=plan.beta,
            event=event,
            method=METHOD_NAMES[plan.method],
            kind="learner",
            theorem="holdout" if plan.method == "holdout" else "preferent-compression",
            tolerance=tolerance,
            assumptions=[*assumptions, *split.assumptions],
            shares=len(plan.checkpoints) + 1,
            expected_k=None if plan.expected_k == "auto" else plan.expected_k,
            notes=[*split.notes, *_notes(kept, path, plan), *notes],
            settings={**asdict(plan), "pretrain": split.share},
            details={"path": asdict(path)},
        ),
        count_failures=True,
    )
    return Learned(kept.model, certificate, Portable(judge))


def _blamed(judge: Judge, number: int, rows: Batch) -> Any:
    with blamed_on("score", number):
        return judge(rows)


def require_model(model: Any, number: int = 0) -> Any:
    """Return ``model``, unless it only stands in for the user's."""
    if isinstance(model, NoModel):
        raise LearnerError(f"In round {number}, {model.reason}")
    return model


def rounds(split: Split, learner: Guarded, schedule: Schedule) -> Iterator[Round[Any]]:
    """Yield each round of the loop, in which the pre-training rows join every fit."""
    picked = NO_INDICES

    def fit(_: Batch, previous: Any) -> Any:
        return learner.fit(split.for_fit(picked), previous)

    for now in pick_rounds(split.counted, fit, learner.score, schedule):
        yield now
        if schedule.stop:
            return
        picked = np.concatenate([now.picked, now.worst.ids])


def _best_round(split: Split, learner: Guarded, plan: Plan) -> tuple[Round[Any], PickPath]:
    """Return the checkpoint or last round with the least k; of equals, the later."""
    schedule = Schedule(plan, len(split.counted))
    picked, violators, best = [], [], None
    for now in rounds(split, learner, schedule):
        _require_working_model(split, learner, now)
        if now.number == 0:
            with blamed_on("score", 0):
                learner.require_rowwise(now.model, split.counted, every_row=False)
        picked.append(len(now.picked))
        violators.append(now.worst.violators)
        if schedule.stop or now.worst.violators == 0:
            break
        is_candidate = len(now.picked) in plan.checkpoints and not isinstance(now.model, NoModel)
        if is_candidate and (best is None or now.k <= best.k):
            # A warm start may change this model in place.
            with blamed_on("copying the model", now.number):
                best = replace(now, model=copy.deepcopy(now.model))
    if best is None or now.k <= best.k:
        best = now
    stop = schedule.stop if schedule.stop and violators[-1] else "no unpicked sample violates"
    return best, PickPath(picked, violators, best.number, stop)


def _violators(learner: Guarded, kept: Round[Any]) -> Indices:
    with blamed_on("score", kept.number):
        again = scan(kept.rest, learner.score, kept.model)
    if again.violators != kept.worst.violators:
        raise UnsoundError(
            f"The model of round {kept.number} scores differently now that later rounds have run. "
            "Keep all of its state in the object that fit returns, or declare no checkpoints."
        )
    return again.ids


def _require_working_model(split: Split, learner: Guarded, now: Round[Any]) -> None:
    if not 0 < len(now.rest) == now.worst.undefined:
        return
    seen = split.training_rows(now.picked)
    with blamed_on("score", now.number):
        if batches.count(seen) and np.isnan(scores_of(learner.score, now.model, seen)).all():
            raise LearnerError(
                "score gave NaN for every sample, even those that fit was given. Has the fit "
                "diverged, or do its rows hold NaN?"
            )


def _notes(kept: Round[Any], path: PickPath, plan: Plan) -> list[str]:
    notes = []
    if plan.method == "p2l" and kept.worst.violators:
        why = path.stop if kept.number == len(path.picked) - 1 else "this checkpoint was the best"
        notes.append(
            f"k is {len(kept.picked):,} picked and {kept.worst.violators:,} more that violate, "
            f"since {why}."
        )
    return notes
