"""A bound on the error rate within each class."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from riskcert.certificate import Certificate, Rows, Wording
from riskcert.errors import InputError, bad_argument
from riskcert.learn.pretraining import CrossValidation, Split, guess_k

PerClass = bool | Iterable[Any]

_EVENT = Wording("class-misclassified", "a new sample of class {label!r} is misclassified")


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
    if labels and unit == "group":
        raise InputError(
            "per_class cannot be used with groups: a bound for groups gives no rate for the rows "
            "of one class."
        )
    return labels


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
    if not labels:
        return overall
    support, counted = np.asarray(overall.support), np.delete(y, split.counted.left_out)
    parts = []
    for label in labels:
        rows, n = support[y[support] == label], int(np.sum(counted == label))
        part = overall.recomputed(
            event=_EVENT.filled(label=label),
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
