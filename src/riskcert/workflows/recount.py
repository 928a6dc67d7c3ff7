"""What a table and a recipe say of a claim, for `verify` to check where it has no replay."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, get_args

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from riskcert.arrays import Mask
from riskcert.certificate import Certificate
from riskcert.certificate.record import SHARE_THEOREMS, WORST_PART, Kind, Theorem
from riskcert.certificate.wording import BEYOND_TOLERANCE, MISCLASSIFIED
from riskcert.compression.shares import RowsOf
from riskcert.learn.event_table import FAILS, OUTSIDE, WRONGLY_FLAGGED, is_known_event
from riskcert.learn.subgroups import without_naming_groups
from riskcert.samples import Samples, batches
from riskcert.samples.keys import row_keys
from riskcert.samples.splits import for_picking
from riskcert.workflows.saved import SavedModel

if TYPE_CHECKING:
    from riskcert.workflows.models.table_model import TableModel

# A threshold is often one row's own score, and another processor may round that to the other side.
# So a row that fails by less than this share of its size refutes nothing.
LAST_DIGITS = 1e-9

HOLDOUTS: tuple[Theorem, ...] = ("holdout", "share-holdout")
THRESHOLDS: tuple[Theorem, ...] = ("pick-budget", "share-threshold")
PATHS: tuple[Theorem, ...] = ("design-path", "share-path")
COMPRESSIONS: tuple[Theorem, ...] = ("preferent-compression", "bounded-compression")

REGRESSION_EVENTS = (BEYOND_TOLERANCE.id, OUTSIDE.id)


@dataclass(frozen=True)
class Recount:
    """The evidence for one claim, and what any release's run of the same recipe would state.

    Attributes:
        kinds: The kinds of certificate that the run can make.
        samples: The samples that the run counted, or more of them.
        score: Above 0, or NaN, for each row of a batch on which the saved result fails. A
            design's also takes the ``name`` of one constraint. None if no row can be judged.
        rebuilds: Whether these samples alone give the saved result again, if that can be asked.
        rounding: How far above 0 a score may be by rounding alone.
        seed: What draws one row of each group, for a claim per row that rests on picks.
        least_n: How many of the samples were counted at least, if not all of them.
        least_k: How many samples the saved result or the record of its run shows to be needed.
        least_largest_k: How small a limit on k can have been known beforehand.
        theorems: The theorems that the run can use.
        alternatives: Among how many declared runs, at least, beta is shared.
        target: The risk that was asked for, which sets the budget.
        most_tolerance: The largest tolerance that the run can state.
        guesses_k: The values of ``expected_k`` that the run can state, if the recipe fixes them.
        entries: For how many entries of a constraint the claim is made.
        is_given: Whether the recipe alone fixes the result, so that every release judges the same.
    """

    kinds: tuple[Kind, ...]
    samples: Samples
    score: Callable[..., ArrayLike] | None
    rebuilds: Callable[[Samples], bool] | None = None
    rounding: float = 0.0
    seed: int = 0
    least_n: int | None = None
    least_k: int = 0
    least_largest_k: float = 0
    theorems: Collection[Theorem] = get_args(Theorem)
    alternatives: int = 1
    target: float | None = None
    most_tolerance: float = math.inf
    guesses_k: Collection[int | None] | None = None
    entries: int = 1
    is_given: bool = False


def narrow_to_picks(samples: Samples, claim: Certificate, seed: int) -> Samples:
    """Return the samples with the rows that ``claim`` rests on: all, or one of each group."""
    uses_all_rows = claim.theorem in ("betting", *SHARE_THEOREMS)
    return samples if uses_all_rows else for_picking(samples, seed)


def narrow_to_subgroups(samples: Samples, claim: Certificate) -> Samples:
    """Return the samples less those that only named the subgroups, if ``claim`` is about any."""
    summed = claim.parts if claim.theorem == WORST_PART else (claim,)
    has_subgroups = any("subgroup" in each.settings for each in summed)
    return without_naming_groups(samples) if has_subgroups else samples


def recount_model(
    model: "TableModel | None",
    claim: Certificate,
    rows: tuple[Any, NDArray[Any]],
    samples: Samples,
    seed: int,
) -> Recount:
    """Return the evidence for ``claim`` among the ``rows`` (X, y), of which ``samples`` count."""
    kinds: tuple[Kind, ...] = ("learner", "support-vectors")
    samples = narrow_to_subgroups(samples, claim)
    if model is None or not is_known_event(claim):
        is_about_all = claim.event_id in (
            *REGRESSION_EVENTS,
            MISCLASSIFIED.id,
            FAILS.id,
            "mean-loss",
        )
        is_known = is_about_all and claim.kind == "learner" and "subgroup" not in claim.settings
        return Recount(kinds, samples, None, seed=seed, least_n=None if is_known else 0)

    def judge(batch: Any) -> tuple[Mask, Mask, Mask]:
        answers = model.answers_to(batch[0])
        ((about, failed),) = SavedModel(model).judge(
            [claim], batch[0], answers, pl.Series(batch[1])
        )
        is_close = _mark_close_calls(model, answers, batch[1])
        return about, failed & ~is_close, is_close

    if len(pilot := getattr(model.predictor, "pilot_rows_", ())):
        owned = RowsOf(samples)
        samples = samples.without(np.unique(owned.samples_of_rows[np.isin(owned.numbers, pilot)]))
    samples = narrow_to_picks(samples, claim, seed)
    about, _, is_close = judge(rows)
    if claim.theorem == WORST_PART:
        about = np.ones_like(about)  # Its n is that of the whole run.
    # Which rows a claim on precision is about depends on the threshold too.
    is_open = is_close & (claim.event_id == WRONGLY_FLAGGED.id and claim.theorem != WORST_PART)
    return Recount(
        kinds,
        samples.only(np.flatnonzero(about | is_open)),
        lambda batch: judge(batch)[1],
        seed=seed,
        least_n=len(samples.only(np.flatnonzero(about & ~is_open))),
        least_k=_count_shaping(model, claim, rows[0]),
    )


def _mark_close_calls(model: "TableModel", answers: pl.DataFrame, truth: NDArray[Any]) -> Mask:
    """Return the rows that lie on a threshold or on an interval's end, but for rounding."""
    if "low" in answers.columns and truth.dtype.kind == "f":
        values, edges = truth[:, None], answers.select("low", "high").to_numpy()
        size = np.abs(np.nan_to_num(edges, posinf=0, neginf=0)).max(axis=1, keepdims=True)
    elif "score" in answers.columns:
        values = answers["score"].to_numpy().reshape(len(truth), -1)
        if "threshold" in answers.columns:
            edges = answers.select("threshold").to_numpy()
        else:
            edges = np.asarray(model.predictor.thresholds, float)
        size = np.abs(np.nan_to_num(edges, posinf=0, neginf=0))
    else:
        return np.zeros(len(truth), bool)
    return np.asarray((np.abs(values - edges) <= LAST_DIGITS * size).any(axis=1))


def _count_shaping(model: "TableModel", claim: Certificate, X: Any) -> int:
    """Return how many samples shaped the model, which need not fail on them."""
    if path := claim.details.get("path"):
        try:
            return int(path["picked"][path["kept"]])
        except (LookupError, TypeError, ValueError, OverflowError):
            return 0
    machine = model.predictor
    if claim.unit != "sample" or not hasattr(machine, "pilot_rows_"):
        return 0
    vectors = np.setdiff1d(machine.support_, machine.pilot_rows_)
    # Copies may share a weight that one of them could carry.
    return len(np.unique(row_keys(batches.take(X, vectors[vectors < batches.count(X)]))))
