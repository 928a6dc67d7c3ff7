"""A bound on the error rate within each class."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from riskcert.certificate import Certificate, Rows, Wording
from riskcert.errors import InputError, bad_argument
from riskcert.learn.cross_validation import CrossValidation, guess_k
from riskcert.learn.pretraining import Split
from riskcert.samples import Samples

PerClass = bool | Iterable[Any]

IN_CLASS = Wording("class-misclassified", "a new sample of class {label!r} is misclassified")


def classes_to_certify(per_class: PerClass, classes: NDArray[Any], unit: str) -> list[Any]:
    """Return the labels that ``per_class`` asks for."""
    known: list[Any] = classes.tolist()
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
        require_rows("per_class", unit)
    return labels


def require_rows(what: str, unit: str) -> None:
    """Refuse a claim for a class where the samples are groups."""
    if unit == "group":
        raise InputError(
            f"{what} cannot be used with groups: a bound for groups gives no rate for the rows "
            "of one class."
        )


def require_one_label(y: NDArray[Any], *asked: object) -> None:
    """Refuse anything that is ``asked`` for a class where a row has several labels."""
    if y.ndim > 1 and any(each is not None and each is not False for each in asked):
        raise InputError(
            f"A claim or a target for a class needs one label a row, but y has {y.shape[1]}. "
            "Certify that column alone."
        )


def class_counts(y: NDArray[Any], counted: Samples, wrong: ArrayLike) -> list[dict[str, Any]]:
    """Return how many counted rows each class has, and how many of them are among ``wrong``."""
    labels, sizes = np.unique(np.delete(y, counted.left_out), return_counts=True)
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

    Given the labels, the rows of one class are independent, and all others belong to the algorithm.
    The classes share half of beta. The overall claim keeps the other half however many classes
    there are, since that number comes from the data.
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
        part = overall.recomputed(
            event=IN_CLASS.filled(label=label),
            n=n,
            k=len(rows),
            support=Rows(rows),
            shares=overall.shares * 2 * len(labels),
            expected_k=None if overall.expected_k is None else _guess(label, n, split, validation),
            notes=(),
            settings={"class": label},
            details={},
        )
        parts.append(part)
    return overall.recomputed(shares=overall.shares * 2, parts=tuple(parts))


def _guess(label: Any, n: int, split: Split, validation: CrossValidation | None) -> int | None:
    if validation is None:
        return None
    in_class = split.rows[1] == label
    tested, failed = (int(in_class[ids].sum()) for ids in (validation.tested, validation.failed))
    return guess_k(failed, tested, n, split) if tested and n else None
