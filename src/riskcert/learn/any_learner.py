"""Pick-to-Learn for any samples, learner and property."""

from collections.abc import Iterable
from functools import partial

from numpy.typing import ArrayLike

from riskcert.certificate.wording import NEW_CASE, Wording
from riskcert.compression.violators import Score, scores_of
from riskcert.errors import bad_argument
from riskcert.learn.learner import Fit, Guarded
from riskcert.learn.plan import GROWTH, Auto, Method, Plan
from riskcert.learn.pretraining import cross_validate_if_needed, informed, split_samples
from riskcert.learn.result import Learned
from riskcert.learn.rounds import run
from riskcert.samples import Seed
from riskcert.samples.batches import Batch

_EVENT = Wording("model-fails", "the model fails on {case}")
_BLIND_LEARNER = Wording(
    "blind-learner",
    "fit and score know of the counted samples only what they are passed: no scale, setting or "
    "starting model in them came from those samples.",
)


def pick_to_learn(
    samples: Batch,
    fit: Fit,
    score: Score,
    beta: float = 0.01,
    pretrain: float = 0.0,
    max_picks: int | None = None,
    *,
    method: Method = "p2l",
    pretrain_samples: Batch | None = None,
    batch: int | Auto = "auto",
    growth: float = GROWTH,
    stop_early: bool = False,
    checkpoints: Iterable[int] = (),
    expected_k: int | Auto | None = "auto",
    event: str | None = None,
    groups: ArrayLike | None = None,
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
    plan = Plan.checked(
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
        n_jobs=n_jobs,
        independent=independent,
        seed=plan.seed,
    )
    plan = informed(plan, split, cross_validate_if_needed(split, learner, plan))
    event = event or _EVENT.filled(case=NEW_CASE[split.counted.unit])
    return run(split, learner, plan, event=event, assumptions=[_BLIND_LEARNER])
