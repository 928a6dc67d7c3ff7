"""Pick-to-Learn for any samples, learner and property: the run, and its certificate."""

import copy
from collections.abc import Iterable, Iterator
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from riskcert.certificate import Claim
from riskcert.certificate.record import Per
from riskcert.certificate.wording import NEW_CASE, Wording
from riskcert.compression import Round, pick_rounds, scan
from riskcert.compression.last_word import Judge, certify_result
from riskcert.compression.loop import blamed_on
from riskcert.compression.results import Portable
from riskcert.compression.violators import Score, scores_of
from riskcert.errors import LearnerError, UnsoundError, bad_argument
from riskcert.learn.cross_validation import cross_validate, resolve_auto
from riskcert.learn.learner import FitFunction, Guarded, NoModel
from riskcert.learn.plan import GROWTH, METHOD_NAMES, Auto, LoopMethod, LoopPlan, Schedule
from riskcert.learn.pretraining import Split, split_samples
from riskcert.learn.result import Learned, PickPath
from riskcert.process import global_generators_borrowed
from riskcert.samples import Seed, batches
from riskcert.samples.batches import Batch, Indices
from riskcert.samples.block import NO_INDICES
from riskcert.samples.splits import for_picking

_EVENT = Wording("model-fails", "the model fails on {case}")
_BLIND_LEARNER = Wording(
    "blind-learner",
    "fit and score know of the counted samples only what they are passed: no scale, setting or "
    "starting model in them came from those samples.",
)


def pick_to_learn(
    samples: Batch,
    fit: FitFunction,
    score: Score,
    beta: float = 0.01,
    pretrain: float = 0.0,
    max_picks: int | None = None,
    *,
    method: LoopMethod = "p2l",
    pretrain_samples: Batch | None = None,
    batch: int | Auto = "auto",
    growth: float = GROWTH,
    stop_early: bool = False,
    checkpoints: Iterable[int] = (),
    expected_k: int | Auto | None = "auto",
    event: str | None = None,
    groups: ArrayLike | None = None,
    per: Per = "group",
    n_jobs: int | None = None,
    independent: bool = False,
    rng: Seed = 0,
) -> Learned:
    """Fit a model on the samples that it fails on, and bound how often it fails on new ones.

    Each round fits, scores the unpicked samples and picks the worst, until none violates.

    Args:
        samples: Independent samples along the first axis: an array, tensor, sparse matrix, frame
            or list, or a tuple or dict of those; Dask or memory-mapped data; or a Parquet path.
        fit: ``fit(rows, previous model or None) -> model``. The rows are those for pre-training,
            then the picks in order. Without pre-training, the first call gets no rows.
        score: ``score(model, rows)`` gives one number for each row, from that row alone: above 0,
            or NaN, where the property fails.
        beta: The probability that the certificate is wrong.
        pretrain: The random share of the samples that joins every fit and is not counted.
        max_picks: Stop at this many picks. The violators that remain are counted in k.
        method: ``"holdout"`` picks nothing, and tests the pre-trained model on the other samples.
        pretrain_samples: Other samples to pre-train on, in place of a share.
        batch: The least number of picks in a round. ``"auto"`` is an eighth of the failures that
            the pre-training samples foretell, or 1 without them.
        growth: A round picks this share of the number picked so far, if that exceeds ``batch``.
        stop_early: Refit once more and stop, when a round finds fewer violators than it may pick.
            Going on can lower k only if that refit fails on more than a round may pick.
        checkpoints: Numbers of picks at which the model is also a candidate. The candidate with the
            least k is returned, and beta is shared among them all.
        expected_k: A guess of k, made without the counted samples, which tightens the bound near
            it. ``"auto"`` cross-validates on the pre-training samples, if there are any.
        event: The failure in your own words, such as "the cart leaves the track".
        groups: One label for each row, if whole groups are the independent samples.
        per: With groups, ``"row"`` makes the claim about a random row of a new group, and not about
            any of its rows.
        n_jobs: How many joblib workers score the samples.
        independent: Vouch for rows that look dependent, which are otherwise refused.
        rng: The seed of the split, and of Python's, NumPy's and PyTorch's global generators while
            ``fit`` runs.

    Returns:
        The model, its certificate and the path of the run.

    Raises:
        LearnerError: If ``fit`` or ``score`` raises, gives only NaN, or gives the wrong shape.
        UnsoundError: If a row's score depends on other rows, or on chance.

    Examples:
        >>> import numpy as np, riskcert as rc
        >>> loads = np.random.default_rng(0).normal(size=1000)
        >>> result = rc.pick_to_learn(loads, lambda z, _: z.max(initial=0), lambda top, z: z - top)
        >>> result.certificate.k
        1
    """
    plan = LoopPlan.checked(
        method=method,
        beta=beta,
        max_picks=max_picks,
        batch=batch,
        growth=growth,
        stop_early=stop_early,
        checkpoints=checkpoints,
        expected_k=expected_k,
        rng=rng,
    )
    if event is not None and not isinstance(event, str):
        raise bad_argument("event", "a clause of text", event)
    learner = Guarded(fit, score, plan.seed, probes=(partial(scores_of, score),))
    split = split_samples(
        samples,
        pretrain,
        pretrain_samples,
        groups=groups,
        per=per,
        n_jobs=n_jobs,
        independent=independent,
        seed=plan.seed,
    )
    plan = resolve_auto(plan, split, cross_validate(split, learner) if plan.has_auto else None)
    event = event or _EVENT.filled(case=NEW_CASE[split.counted.case])
    return run_loop(split, learner, plan, event=event, assumptions=[_BLIND_LEARNER])


def run_loop(
    split: Split,
    learner: Guarded,
    plan: LoopPlan,
    *,
    event: str,
    assumptions: Iterable[str],
    tolerance: float | None = None,
    notes: Iterable[str] = (),
) -> Learned:
    """Return the best model that ``plan`` allows us to keep, with a certificate of ``event``."""
    if plan.method != "holdout":
        split = replace(split, counted=for_picking(split.counted, plan.seed))
    with global_generators_borrowed():
        kept, path = _run_rounds(split, learner, plan)
        require_model(kept.model, kept.number)
        with blamed_on("score", kept.number):
            learner.require_rowwise(kept.model, split.counted, every_row=True)
        # The last round's scan listed all violators. A checkpoint's listed only the next picks.
        is_last = kept.number == len(path.picked) - 1
        violators = kept.worst.ids if is_last else _list_violators(learner, kept)
    judge = partial(learner.score, kept.model)
    certificate, _ = certify_result(
        split.counted,
        partial(_judge_in_round, judge, kept.number),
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
            notes=[*split.notes, *_explain_k(kept, path, plan), *notes],
            settings={**asdict(plan), "pretrain": split.share},
            details={"path": asdict(path)},
        ),
        count_failures=True,
    )
    return Learned(kept.model, certificate, Portable(judge))


def _judge_in_round(judge: Judge, number: int, rows: Batch) -> Any:
    with blamed_on("score", number):
        return judge(rows)


def require_model(model: Any, number: int = 0) -> Any:
    """Return ``model``, or raise if it is only the placeholder for one that could not fit."""
    if isinstance(model, NoModel):
        raise LearnerError(f"In round {number}, {model.reason}")
    return model


def _rounds(split: Split, learner: Guarded, schedule: Schedule) -> Iterator[Round[Any]]:
    """Yield each round of the loop, in which the pre-training rows join every fit."""
    picked = NO_INDICES

    def fit(_: Batch, previous: Any) -> Any:
        return learner.fit(split.for_fit(picked), previous)

    for now in pick_rounds(split.counted, fit, learner.score, schedule):
        yield now
        if schedule.stop:
            return
        picked = np.concatenate([now.picked, now.worst.ids])


def _run_rounds(split: Split, learner: Guarded, plan: LoopPlan) -> tuple[Round[Any], PickPath]:
    """Return the checkpoint or last round with the least k (the later, in a tie), and the path."""
    schedule = Schedule(plan, len(split.counted))
    picked, violators, best = [], [], None
    for now in _rounds(split, learner, schedule):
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


def _list_violators(learner: Guarded, kept: Round[Any]) -> Indices:
    """Return every unpicked sample that a checkpoint's model fails on."""
    with blamed_on("score", kept.number):
        again = scan(kept.rest, learner.score, kept.model)
    if again.violators != kept.worst.violators:
        raise UnsoundError(
            f"The model of round {kept.number} scores differently now that later rounds have run. "
            "Keep all of its state in the object that fit returns, or declare no checkpoints."
        )
    return again.ids


def _require_working_model(split: Split, learner: Guarded, now: Round[Any]) -> None:
    """Raise if the model scores NaN on every unpicked sample, and on its own training rows too."""
    if len(now.rest) == 0 or now.worst.undefined < len(now.rest):
        return
    seen = split.training_rows(now.picked)
    with blamed_on("score", now.number):
        if batches.count(seen) and np.isnan(scores_of(learner.score, now.model, seen)).all():
            raise LearnerError(
                "score gave NaN for every sample, even those that fit was given. Has the fit "
                "diverged, or do its rows hold NaN?"
            )


def _explain_k(kept: Round[Any], path: PickPath, plan: LoopPlan) -> list[str]:
    """Return a note for the certificate, if k counts violators as well as picks."""
    if plan.method != "p2l" or kept.worst.violators == 0:
        return []
    why = path.stop if kept.number == len(path.picked) - 1 else "this checkpoint was the best"
    return [
        f"k is {len(kept.picked):,} picked and {kept.worst.violators:,} more that violate, "
        f"since {why}."
    ]
