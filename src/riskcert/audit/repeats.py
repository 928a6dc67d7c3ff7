"""Which of a batch's cases the monitor has counted before.

A case that is counted twice raises false alarms. So does dropping one that only equals an earlier
case by chance, since rare cases match less often than common ones. So cases are skipped only by
their IDs, or where they repeat earlier batches in a way that chance cannot explain.
"""

import math
from base64 import b64decode, b64encode
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Self

import numpy as np

from riskcert.arrays import Mask
from riskcert.errors import Answer, InputQuestion, Option
from riskcert.samples import overlap
from riskcert.samples.batches import Indices
from riskcert.samples.keys import Keys

# So many of the latest keys are kept, and a sketch of as many from all time.
_REMEMBERED = 2**12
# A match is a repeat if new cases would make it less often than this,
_IMPOSSIBLE = 1e-9
# and is asked about if less often than this. Any likelier match is counted.
_SUSPICIOUS = 3e-4
# The base of a polynomial hash modulo 2**64. It is odd, and so has an inverse.
_BASE = 0x9E3779B97F4A7C15
_INVERSE = pow(_BASE, -1, 2**64)


def _no_keys() -> Keys:
    return np.empty(0, np.uint64)


@dataclass(frozen=True)
class History:
    """What is remembered of the cases so far. Each array holds 64-bit numbers.

    Attributes:
        lengths: The number of cases in each earlier batch, and in what it added.
        digests: The hash of each of those sequences.
        whole: The length and the hash of all counted cases, in order.
        recent: The keys of the latest cases.
        seen: A sketch of all rows, which shows an overlap in any order.
        ids: The sorted keys of the IDs so far.
        groups: The sorted keys of the groups' labels, where a group must come whole.
    """

    lengths: Keys = field(default_factory=_no_keys)
    digests: Keys = field(default_factory=_no_keys)
    whole: Keys = field(default_factory=lambda: np.zeros(2, np.uint64))
    recent: Keys = field(default_factory=_no_keys)
    seen: Keys = field(default_factory=_no_keys)
    ids: Keys = field(default_factory=_no_keys)
    groups: Keys = field(default_factory=_no_keys)

    def to_dict(self) -> dict[str, str]:
        """Return each array in base64."""
        arrays = {each.name: getattr(self, each.name).astype("<u8") for each in fields(self)}
        return {name: b64encode(array.tobytes()).decode() for name, array in arrays.items()}

    @classmethod
    def from_dict(cls, content: dict[str, str]) -> Self:
        """Return the history of which `to_dict` gave ``content``."""
        names = [each.name for each in fields(cls)]
        found = cls(*(np.frombuffer(b64decode(content[name]), "<u8") for name in names))
        if len(found.lengths) != len(found.digests) or len(found.whole) != 2 or len(found.seen) % 2:
            raise ValueError("its history is cut short")
        return found

    def mark_new(self, keys: Keys) -> Mask:
        """Mark the cases that are left when earlier batches are cut from both ends.

        A log grows at its end, or at its top if the newest row comes first.
        """
        hashes, start, stop = _Hashes(keys), 0, len(keys)
        while length := self._repeated_length(keys, hashes, start, stop, at_start=True):
            start += length
        while length := self._repeated_length(keys, hashes, start, stop, at_start=False):
            stop -= length
        is_new = np.zeros(len(keys), bool)
        is_new[start:stop] = True
        return is_new

    def require_no_overlap(self, keys: Keys, sketch: Keys) -> None:
        """Ask about cases that share more with the earlier ones than independent draws would."""
        shared = overlap.count_shared(self.seen.reshape(2, -1), sketch) or overlap.count_shared(
            overlap.sketch_keys(_REMEMBERED, self.recent), overlap.sketch_keys(len(keys), keys)
        )
        if shared:
            raise _ask(f"At least {shared:,} of these rows were given before.")

    def require_new_groups(self, groups: Keys) -> None:
        """Ask about new rows of earlier groups. IDs of their own do not make them independent."""
        if again := int(np.isin(np.unique(groups), self.groups).sum()):
            raise InputQuestion(
                f"{again:,} of these groups were given before, and a group must come whole. Leave "
                "them out, and send each group only once it is complete.",
                Answer(Option("all_new", True), "they are other groups with the same labels"),
            )

    def with_batch(self, keys: Keys, is_new: Mask, sketch: Keys, ids: Keys, groups: Keys) -> Self:
        """Return the history after a batch with these ``keys``. The rest describe its new cases."""
        new = keys[is_new]
        if len(new) == 0:
            return self
        parts = [new] if is_new.all() else [new, keys]
        digests = [int(_Hashes(part).of(np.array([0]), len(part))[0]) for part in parts]
        count, digest = self.whole.tolist()
        whole = count + len(new), (digest + pow(_BASE, count, 2**64) * digests[0]) % 2**64
        return type(self)(
            lengths=_appended(self.lengths, list(map(len, parts))),
            digests=_appended(self.digests, digests),
            whole=np.array(whole, np.uint64),
            recent=np.append(self.recent, new[-_REMEMBERED:])[-_REMEMBERED:],
            seen=overlap.merged(_REMEMBERED, self.seen.reshape(2, -1), sketch).ravel(),
            ids=np.union1d(self.ids, ids),
            groups=np.union1d(self.groups, groups),
        )

    def _repeated_length(
        self, keys: Keys, hashes: "_Hashes", start: int, stop: int, *, at_start: bool
    ) -> int:
        """Return the length of the longest earlier batch that stands at one end of the stretch."""
        # The latest first, since that is the likeliest to be sent again.
        lengths = np.append(self.lengths, self.whole[0])[::-1].astype(np.int64)
        digests = np.append(self.digests, self.whole[1])[::-1]
        ages = np.flatnonzero((lengths > 0) & (lengths <= stop - start))
        firsts = np.full(len(ages), start) if at_start else stop - lengths[ages]
        if not len(found := np.flatnonzero(hashes.of(firsts, lengths[ages]) == digests[ages])):
            return 0
        best = found[np.argmax(lengths[ages[found]])]
        length, first = int(lengths[ages[best]]), int(firsts[best])
        # New cases had as many tries at a match as there are batches this recent.
        chance = max(ages[best], 1) * _chance_of(keys[first : first + length], self.recent)
        # A short record says little about chance. If it has no ties, a log may well be starting.
        is_first_tie = len(keys) > 1 and len(np.unique(self.recent)) == len(self.recent)
        if chance >= _IMPOSSIBLE and (chance < _SUSPICIOUS or is_first_tie):
            raise _ask(f"{length:,} of these rows were given before, in the same order.")
        return length if chance < _IMPOSSIBLE else 0


class _Hashes:
    """The polynomial hash of any stretch of ``keys``, which does not depend on where it stands."""

    def __init__(self, keys: Keys) -> None:
        self._sums = np.append(np.uint64(0), np.cumsum(keys * _powers(_BASE, len(keys))))
        self._shifts = _powers(_INVERSE, len(keys) + 1)

    def of(self, firsts: Indices, lengths: Indices | int) -> Keys:
        sums = self._sums[firsts + lengths] - self._sums[firsts]
        return np.asarray(sums * self._shifts[firsts])


def _powers(base: int, count: int) -> Keys:
    return np.cumprod(np.append(np.uint64(1), np.full(count, base, np.uint64)), dtype=np.uint64)[
        :count
    ]


def _appended(array: Keys, more: Sequence[int]) -> Keys:
    return np.append(array, np.array(more, np.uint64))


def _chance_of(sequence: Keys, recent: Keys) -> float:
    """Return about how likely new cases are to be exactly ``sequence``, erring on the high side."""
    likeliest = np.zeros(len(sequence))
    for reference in (recent, sequence) if len(sequence) > 1 else (recent,):
        distinct, counts = np.unique(reference, return_counts=True)
        if len(distinct) == 0:
            continue
        places = np.searchsorted(distinct, sequence).clip(max=len(distinct) - 1)
        times = np.where(distinct[places] == sequence, counts[places], 0)
        # By Good and Turing, a case that came once is as likely as pairs are frequent among those.
        rare = 2 * (np.sum(counts == 2) + 1) / max(np.sum(counts == 1), 1)
        if reference is sequence:
            rare = 0.0  # It says which cases are common. Only the longer record says how rare.
        likeliest = np.maximum(likeliest, np.where(times > 1, times, rare) / len(reference))
    return math.exp(np.log(likeliest.clip(1e-300, 1)).sum())


def _ask(seen: str) -> InputQuestion:
    return InputQuestion(
        f"{seen} Each case may count only once, so pass only those that are new.",
        Answer(Option("ids"), "each case has an ID or a time of its own"),
        Answer(Option("all_new", True), "these are all new cases"),
    )
