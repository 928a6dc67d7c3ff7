"""Any other goal, with a claim for each subgroup.

Given every row's subgroup, the rows of one subgroup are independent draws from it. So each has its
own n and its own share of beta. No subgroup's rows test another's threshold, which keeps the claims
true where a group holds rows of several. With groups, only uncounted ones say which subgroups share
beta.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from riskcert import bounds
from riskcert.arrays import Mask
from riskcert.certificate import Certificate, Claim, Rows, Wording
from riskcert.certificate.record import WORST_PART
from riskcert.certificate.wording import BEYOND_TOLERANCE, NEW_CASE
from riskcert.compression.comparison import SPARE, price_of
from riskcert.compression.loop import blamed_on
from riskcert.compression.shares import RowsOf
from riskcert.errors import InputError, Option, TargetError, in_words, join_parts
from riskcert.learn.cross_validation import CrossValidation, Unseen
from riskcert.learn.event_table import OUTSIDE
from riskcert.learn.events import certify_claim
from riskcert.learn.goals.base import CertifiedPredictor, Goal
from riskcert.learn.goals.parts import as_part, certify_worst_part
from riskcert.learn.label_predictors import Abstaining, Sets
from riskcert.learn.predictors import Intervals, Thresholds
from riskcert.learn.pretraining import Split
from riskcert.learn.result import Learned
from riskcert.learn.sources import AnswerRows, Criterion, ModelSource
from riskcert.learn.subgroup_table import SmallSubgroup, describe_subgroups
from riskcert.learn.subgroups import (
    BySubgroup,
    Column,
    Label,
    Subgroups,
    column_in,
    name_subgroup,
    without_naming_groups,
)
from riskcert.samples import Samples, batches

# With more, a column is most likely a measurement or a name.
MOST_SUBGROUPS = 200
# Without a target, a subgroup is too small if it cannot earn this, nor the bound for all rows.
_USEFUL_RISK = 0.1
_WITH_ONE = " (counting only such rows, and groups that have one)"


@dataclass(frozen=True)
class SubgroupGoal(Goal):
    """Adds a claim for each subgroup to the ``inner`` goal, and under a target a threshold."""

    inner: Goal

    @property
    def needs_scores(self) -> bool:
        return self.inner.needs_scores

    @property
    def uncounted_share(self) -> float:
        return self.inner.uncounted_share

    @property
    def _column(self) -> Column:
        return column_in(self.options.by)

    def certify(self, source: ModelSource, split: Split, y: NDArray[Any]) -> CertifiedPredictor:
        subgroups = self._read_subgroups(split.counted.whole, len(y))
        if self.options.target_risk is None and self.options.target_precision is None:
            return self._bound_each(source, split, y, subgroups)
        return self._meet_target_in_each(source, split, y, subgroups)

    def _read_subgroups(self, samples: Samples, count: int) -> Subgroups:
        """Return the subgroup of each of the user's rows."""
        if self._column is None:
            found = Subgroups.of(self.options.by)
            if len(found.places) != count:
                lengths = f" has {len(found.places):,} labels, but there are {count:,} rows."
                raise InputError(Option("by"), lengths)
        else:
            ids = samples.ids()
            found = Subgroups.read(samples.take(ids)[0], self._column)
            found.places[samples.rows(ids)] = found.places.copy()
        if len(found.labels) > MOST_SUBGROUPS:
            raise InputError(
                Option("by"),
                f" gives {len(found.labels):,} subgroups, and {MOST_SUBGROUPS} are the most. Cut a "
                "measurement into bands. If the values name units, such as patients, use ",
                Option("groups"),
                ".",
            )
        return found

    def _bound_each(
        self, source: ModelSource, split: Split, y: NDArray[Any], subgroups: Subgroups
    ) -> CertifiedPredictor:
        """Return one predictor for all rows, whose claim keeps half of beta, and a part each."""
        whole, counted = self.inner.certify(source, split, y), split.counted
        overall = whole.certificate.among(2)
        if counted.have_shares and not overall.counts_failures:
            raise InputError(
                "Picks see one row of each group, which gives no rate for a subgroup. Leave out ",
                Option("max_picks"),
                ", and pre-train on rows of every class.",
            )
        counted = without_naming_groups(counted)
        named = _find_named(subgroups, counted)
        shared = replace(overall, shares=overall.shares * max(len(named), 1))
        useful, parts, small = max(overall.risk, _USEFUL_RISK), [], []
        least = bounds.holdout_sample_size(0, min(useful, 0.5), shared.beta / shared.shares)
        for label in subgroups.labels:
            own = counted.only(np.flatnonzero(subgroups.mark(label)))
            if has_claim := label in named and (len(own) > 0 or own.unit != "group"):
                part = _recount(shared, whole.predictor, own, source, split)
                parts.append(self._as_part_for(label, part))
            if len(own) < least or not has_claim:
                size = self._count_samples(split, subgroups.mark(label))
                share = split.counted_share * len(counted) / len(split.counted)
                needed, had = (count / share for count in (least, len(own)))
                small.append(SmallSubgroup(label, size, _scale_need(size, needed, had)))
        details, notes = describe_subgroups(self._column, small, counted.unit, None)
        certificate = replace(
            overall,
            parts=(*overall.parts, *parts),
            notes=(*overall.notes, *_describe_naming(split.counted, counted), *notes),
            details=overall.details | details,
        )
        predictor = BySubgroup(whole.model, self._column, [], [], whole.predictor)
        return CertifiedPredictor(whole.model, predictor, certificate)

    def _meet_target_in_each(
        self, source: ModelSource, split: Split, y: NDArray[Any], subgroups: Subgroups
    ) -> CertifiedPredictor:
        """Return a predictor for each subgroup that can meet the target at its share of beta."""
        counted = without_naming_groups(split.counted)
        naming, split = _describe_naming(split.counted, counted), replace(split, counted=counted)
        named = _find_named(subgroups, counted)
        count = max(len(named), 1)
        shared = _SharedModel.of(source, source.plan.beta / count * SPARE)
        met: dict[Label, CertifiedPredictor] = {}
        small = []
        for label in subgroups.labels:
            own = replace(split, counted=split.counted.only(np.flatnonzero(subgroups.mark(label))))
            own_source = replace(shared, is_own=self._find_uncounted(split, subgroups, label))
            try:
                met[label] = self.inner.certify(own_source, own, y)
            except TargetError as error:
                size = self._count_samples(split, subgroups.mark(label))
                why = "" if error.needed else join_parts(error.parts, in_words)
                needed = error.needed and _scale_need(size, error.needed, error.had)
                small.append(SmallSubgroup(label, size, needed, why))
            if label in met and label not in named:
                del met[label]
                size = self._count_samples(split, subgroups.mark(label))
                small.append(SmallSubgroup(label, size, size + 1))
        if not met:
            largest = max(small, key=lambda each: each.size).describe(split.counted.unit)
            raise TargetError(
                f"None of {len(small)} subgroups meets the target. The largest: {largest}"
            )
        first = next(iter(met.values()))
        others, answer = _answer_without_claim(first, self.options.target_precision is None)
        predictors = [each.predictor for each in met.values()]
        predictor = BySubgroup(first.model, self._column, list(met), predictors, others)
        claim, parts = self._join_claims(source, split, met, count)
        details, notes = describe_subgroups(self._column, small, split.counted.unit, answer)
        details["mean_price"] = _mean_price(met, subgroups)
        claim = replace(claim, notes=[*claim.notes, *naming, *notes], details=details)
        certificate = certify_worst_part(claim, parts, split.counted)
        return CertifiedPredictor(first.model, predictor, certificate)

    def _join_claims(
        self, source: ModelSource, split: Split, met: dict[Label, CertifiedPredictor], count: int
    ) -> tuple[Claim, list[Certificate]]:
        """Return the claim about every subgroup, and all the subgroups' own at the whole beta."""
        parts = []
        for label, result in met.items():
            for own in (result.certificate, *result.certificate.parts):
                if own.theorem != WORST_PART:
                    restated = replace(_about_intervals(own), beta=source.plan.beta, parts=())
                    parts.append(self._as_part_for(label, restated.among(count)))
        first = _about_intervals(next(iter(met.values())).certificate)
        which = "the one subgroup" if len(met) == 1 else f"each of {len(met)} subgroups"
        by = "" if self._column is None else f" by {self._name_column()}"
        scope = f"in {which}{by}{_WITH_ONE if first.unit == 'group' else ''}"
        claim = source.holdout_claim(split, Wording(first.event_id, f"{scope}, {first.event}"))
        settings = {**first.settings, **claim.settings}
        return replace(claim, settings=settings), parts

    def _as_part_for(self, label: Label, claim: Certificate) -> Certificate:
        scope = f"where {self._name_column()} is {name_subgroup(label)}"
        event = f"{scope}{_WITH_ONE if claim.unit == 'group' else ''}, {claim.event}"
        return replace(as_part(claim, subgroup=label), event=event)

    def _name_column(self) -> str:
        if self._column is None:
            return "the subgroup"
        return repr(self._column) if isinstance(self._column, str) else f"column {self._column}"

    def _find_uncounted(
        self, split: Split, subgroups: Subgroups, label: Label
    ) -> Callable[[Unseen], Mask]:
        """Return what marks the uncounted rows of the subgroup ``label``."""
        if self._column is None:
            # Only a given model takes labels, and it answers all the uncounted rows, in order.
            return lambda _: subgroups.mark(label)[split.row_numbers]
        return lambda unseen: Subgroups.read(unseen.rows[0], self._column).mark(label)

    @staticmethod
    def _count_samples(split: Split, is_in: Mask) -> int:
        """Return how many of the user's samples, counted or not, hold one of these rows."""
        return len(split.counted.whole.only(np.flatnonzero(is_in)))


def _find_named(subgroups: Subgroups, counted: Samples) -> list[Label]:
    """Return the subgroups that share beta: with groups, those that an uncounted one holds."""
    if counted.unit != "group":
        return subgroups.labels
    places = subgroups.places[counted.whole.rows(counted.left_out)]
    return [subgroups.labels[place] for place in np.unique(places)]


def _describe_naming(before: Samples, counted: Samples) -> list[str]:
    count = len(before) - len(counted)
    return [f"{count:,} groups only named the subgroups, and count in none."] if count else []


def _scale_need(size: int, needed: float, had: float) -> int:
    """Return how many samples a subgroup of ``size`` needs, if ``had`` of those served its claim.

    They may be few by the chance of the split, or since the claim is about one class.
    """
    return math.ceil(needed if needed > size else max(size + 1, size * needed / max(had, 1)))


def _recount(
    overall: Certificate, predictor: Any, own: Samples, source: ModelSource, split: Split
) -> Certificate:
    """Return the ``overall`` claim, by the same theorem, for the samples of one subgroup."""
    if own.unit == "group" and overall.counts_failures:
        # A group may fail only on rows of other subgroups, so its rows are judged again.
        claim = source.holdout_claim(split, Wording(overall.event_id, overall.event))
        claim = replace(claim, shares=overall.shares, tolerance=overall.tolerance)
        with blamed_on("predict", 0):
            return certify_claim(claim, predictor, own)
    # The other subgroups' samples are a fixed part of the learner, as for a class.
    rows = RowsOf(own)
    is_counted = np.isin(rows.numbers, overall.support)
    k, support = len(np.unique(rows.samples_of_rows[is_counted])), np.sort(rows.numbers[is_counted])
    return overall.recomputed(n=len(own), k=k, support=Rows(support), expected_k=None, details={})


def _about_intervals(claim: Certificate) -> Certificate:
    """Return a claim about one width as one about intervals, since each subgroup has its own."""
    if claim.event_id != BEYOND_TOLERANCE.id:
        return claim
    return claim.recomputed(event=OUTSIDE.filled(case=NEW_CASE[claim.case]), tolerance=None)


def _answer_without_claim(result: CertifiedPredictor, may_flag: bool) -> tuple[Any, str]:
    """Return the most cautious predictor of the kind of ``result``, and its answer in words."""
    match rule := result.predictor:
        case Sets():
            every = np.full(len(rule.classes), -np.inf)
            return replace(rule, least_scores=every), "a set of all known labels"
        case Abstaining():
            return replace(rule, least_confidence=math.inf), "no answer"
        case Thresholds() if may_flag:
            always = [-math.inf] * len(rule.labels)
            return replace(rule, thresholds=always), f"the label {rule.labels[0]!r}"
        case Thresholds():
            return replace(rule, thresholds=[math.inf]), f"any label but {rule.labels[0]!r}"
    return Intervals(result.model, math.inf), "an interval without limits"


def _mean_price(met: dict[Label, CertifiedPredictor], subgroups: Subgroups) -> float:
    """Return what the target costs on average. A subgroup without a claim pays the most, or 1."""
    prices = {label: price_of(result.certificate) for label, result in met.items()}
    every = [prices.get(label, max(1, *prices.values())) for label in subgroups.labels]
    return float(np.average(every, weights=np.bincount(subgroups.places)))


@dataclass(frozen=True)
class _SharedModel(ModelSource):
    """A source as one subgroup sees it. All subgroups share the model, which is trained once.

    Attributes:
        whole: The source for all rows.
        known: What ``whole`` has returned so far.
        is_own: Marks the subgroup's uncounted rows.
    """

    whole: ModelSource
    known: dict[object, Any]
    is_own: Callable[[Unseen], Mask] | None = None

    @classmethod
    def of(cls, whole: ModelSource, beta: float) -> "_SharedModel":
        return cls(replace(whole.plan, beta=beta), whole.assumptions, whole.classes, whole, {})

    def run_loop(
        self, split: Split, criterion: Criterion
    ) -> tuple[Learned, CrossValidation | None]:
        raise NotImplementedError("Picks would change the model that the subgroups share.")

    def fixed_model(self, split: Split) -> Any:
        if "model" not in self.known:
            self.known["model"] = self.whole.fixed_model(split)
        return self.known["model"]

    def fixed_quantiles(self, split: Split) -> list[Any]:
        if "quantiles" not in self.known:
            self.known["quantiles"] = self.whole.fixed_quantiles(split)
        return list(self.known["quantiles"])

    def predict_unseen(self, split: Split, answer: AnswerRows) -> Unseen | None:
        # A goal asks the same of each subgroup, if with a new closure.
        if (asked := getattr(answer, "__code__", answer)) not in self.known:
            self.known[asked] = self.whole.predict_unseen(split, answer)
        unseen: Unseen | None = self.known[asked]
        if unseen is None or self.is_own is None:
            return unseen
        own = np.flatnonzero(self.is_own(unseen))
        parts = (unseen.rows, unseen.answers, unseen.samples_of_rows)
        return Unseen(*batches.take(parts, own)) if len(own) else None

    def score_classes(self, model: Any, target: Any, split: Split) -> NDArray[Any]:
        return self.whole.score_classes(model, target, split)

    def _record(self, split: Split, targets: dict[str, float]) -> tuple[list[str], dict[str, Any]]:
        return self.whole._record(split, targets)
