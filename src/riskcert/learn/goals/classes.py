"""A bound on the error rate within each class."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from riskcert.certificate import Certificate, Claim, Rows, Wording
from riskcert.errors import InputError, Option, bad_argument
from riskcert.learn.cross_validation import CrossValidation, guess_k
from riskcert.learn.event_table import IN_CLASS, word_among_rows
from riskcert.learn.events import certify_claim, require_rate_for_rows
from riskcert.learn.goals.base import PerClass
from riskcert.learn.pretraining import Split
from riskcert.samples import Samples


def classes_to_certify(per_class: PerClass, split: Split, y: NDArray[Any]) -> list[Any]:
    """Return the labels that ``per_class`` asks for, in sorted order."""
    if per_class is False:
        return []
    require_one_label(y)
    known: list[Any] = np.union1d(y, split.rows[1]).tolist()
    if isinstance(per_class, bool | np.bool_):
        labels = known if per_class else []
    elif isinstance(per_class, Iterable) and not isinstance(per_class, str):
        asked = list(per_class)
        if any(label not in known for label in asked):
            raise bad_argument("per_class", f"a list of labels among {known}", asked)
        labels = [label for label in known if label in asked]
    else:
        raise bad_argument("per_class", "True, False or a list of labels", per_class)
    if labels:
        require_rate_for_rows(Option("per_class"), split.counted)
    return labels


def require_one_label(y: NDArray[Any]) -> None:
    """Refuse a claim or a target for a class where a row has several labels."""
    if y.ndim > 1:
        raise InputError(
            f"A claim or a target for a class needs one label a row, but y has {y.shape[1]}. "
            "Certify that column alone."
        )


def class_counts(y: NDArray[Any], counted: Samples, wrong: ArrayLike) -> list[dict[str, Any]]:
    """Return how many counted rows each class has, and how many of them are among ``wrong``."""
    labels, sizes = np.unique(y[counted.rows(counted.ids())], return_counts=True)
    failures = Counter(y[np.asarray(wrong)].tolist())
    return [
        {"label": label, "n": n, "wrong": failures[label]}
        for label, n in zip(labels.tolist(), sizes.tolist(), strict=True)
    ]


def with_class_parts(
    overall: Certificate,
    labels: list[Any],
    y: NDArray[Any],
    split: Split,
    validation: CrossValidation | None,
) -> Certificate:
    """Return ``overall`` with a part for each of ``labels``, from that class's own n and k.

    Given the labels, the rows of one class are independent draws from it, and the other rows can be
    seen as a fixed part of the learner. So the same theorem applies within the class. The classes
    share half of beta. The overall claim keeps the other half however many classes there are,
    since that number comes from the data.
    """
    if y.ndim == 1 and overall.unit == "sample":
        counts = class_counts(y, split.counted, overall.support)
        overall = replace(overall, details=overall.details | {"classes": counts})
    if not labels:
        return overall
    support, counted = np.asarray(overall.support), np.delete(y, split.counted.left_out)
    parts = []
    for label in labels:
        rows, n = support[y[support] == label], int(np.sum(counted == label))
        expected_k = _guess_k(label, n, split, validation)
        part = overall.recomputed(
            event=word_among_rows(IN_CLASS, "sample", label=label),
            n=n,
            k=len(rows),
            support=Rows(rows),
            shares=overall.shares * 2 * len(labels),
            expected_k=None if overall.expected_k is None else expected_k,
            notes=(),
            settings={"class": label},
            details={},
        )
        parts.append(part)
    return overall.recomputed(shares=overall.shares * 2, parts=tuple(parts))


def with_class_shares(
    overall: Certificate, labels: list[Any], model: Any, holdout: Claim, counted: Samples
) -> Certificate:
    """As `with_class_parts`, for a claim per row: a class's samples are the groups that hold it."""
    if overall.theorem != "share-holdout":
        raise InputError(
            "Picks see one row of each group, which gives no rate within a class. With ",
            Option("per_class"),
            " and ",
            Option("per", "row"),
            ", leave out ",
            Option("max_picks"),
            ", and pre-train on rows of every class.",
        )
    shared = replace(holdout, shares=overall.shares * 2, notes=(), settings={})
    parts = [
        certify_claim(each, model, counted) for each in for_each_class(shared, labels, counted)
    ]
    return overall.recomputed(shares=shared.shares, parts=tuple(parts))


def for_class(claim: Claim, label: Any, counted: Samples, event: Wording = IN_CLASS) -> Claim:
    """Return ``claim`` as one about ``label``: by default, about the errors within that class."""
    worded = word_among_rows(event, counted.case, label=label)
    return replace(claim, event=worded, settings={**claim.settings, "class": label})


def for_each_class(claim: Claim, labels: list[Any], counted: Samples) -> list[Claim]:
    """Return a claim for each of ``labels``. They divide the share of beta that ``claim`` has."""
    shared = replace(claim, shares=claim.shares * len(labels))
    return [for_class(shared, label, counted) for label in labels]


def _guess_k(label: Any, n: int, split: Split, validation: CrossValidation | None) -> int | None:
    if validation is None:
        return None
    in_class = split.rows[1] == label
    tested, failed = (int(in_class[ids].sum()) for ids in (validation.tested, validation.failed))
    return guess_k(failed, tested, n, split) if tested and n else None
