"""Which of a batch's cases the monitor has counted before.

A case that is counted twice raises false alarms. So does dropping one that only equals an earlier
case by chance, since rare cases match less often than common ones. So cases are skipped only by
their IDs, or where they repeat earlier batches in a way that chance cannot explain.
"""

from base64 import b64decode, b64encode
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from operator import add
from typing import NamedTuple, Self

import numpy as np

from riskcert.arrays import Floats, Mask
from riskcert.errors import Answer, InputQuestion, Option
from riskcert.samples import Samples, overlap
from riskcert.samples.batches import Indices
from riskcert.samples.block import Block
from riskcert.samples.keys import Keys

# So many of the latest keys are kept, and a sketch of as many from all time.
_REMEMBERED = 2**12
# A match is a repeat if new cases would make it less often than this,
_IMPOSSIBLE = 1e-9
# and is asked about if less often than this. Any likelier match is counted.
_SUSPICIOUS = 3e-4
# Fewer common rows than this are in almost any batch, and do little harm if counted twice.
_SHORTEST_LOG = 5
# The base of a polynomial hash modulo 2**64. It is odd, and so has an inverse.
_BASE = 0x9E3779B97F4A7C15
_INVERSE = pow(_BASE, -1, 2**64)


def _no_keys() -> Keys:
    return np.empty(0, np.uint64)


class Match(NamedTuple):
    """Which cases are left when the sure repeats are gone, and how many more may be repeats."""

    is_new: Mask
    doubtful: int = 0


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

    def match(self, keys: Keys) -> Match:
        """Return what is left when earlier batches are cut from both ends, or else from anywhere.

        A log grows at its end, or at its top if the newest row comes first. It may also be sorted.
        """
        hashes, start, stop, doubtful = _Hashes(keys), 0, len(keys), 0
        for at_start in (True, False):
            while (found := self._find_repeat(keys, hashes, start, stop, at_start=at_start))[0]:
                start, stop = (start + found[0], stop) if at_start else (start, stop - found[0])
            doubtful = max(doubtful, found[1])
        is_new = np.zeros(len(keys), bool)
        is_new[start:stop] = True
        anywhere = self._match_in_any_order(keys)
        if anywhere.is_new.sum() < is_new.sum():
            return anywhere
        return Match(is_new, doubtful or (anywhere.doubtful if is_new.all() else 0))

    def require_new_groups(self, groups: Keys) -> None:
        """Ask about new rows of earlier groups. IDs of their own do not make them independent."""
        if again := int(np.isin(np.unique(groups), self.groups).sum()):
            raise InputQuestion(
                f"{again:,} of these groups were given before, and a group must come whole. Leave "
                "them out, and send each group only once it is complete.",
                Answer(Option("all_new", True), "they are other groups with the same labels"),
            )

    def count_shared(self, keys: Keys, sketch: Keys) -> int:
        """Return how many cases came before, if independent draws would not share so many."""
        return overlap.count_shared(self.seen.reshape(2, -1), sketch) or overlap.count_shared(
            overlap.sketch_keys(_REMEMBERED, self.recent), overlap.sketch_keys(len(keys), keys)
        )

    def lacks_most(self, sketch: Keys) -> bool:
        """Return whether most of these rows never came, as far as the sketches can tell."""
        seen = self.seen.reshape(2, -1)[0]
        keys, counts = sketch if len(seen) < _REMEMBERED else sketch[:, sketch[0] <= seen[-1]]
        return bool(len(seen) and 2 * counts[~np.isin(keys, seen)].sum() > counts.sum())

    def with_batch(self, keys: Keys, is_new: Mask, sketch: Keys, ids: Keys, groups: Keys) -> Self:
        """Return the history after a batch with these ``keys``. The rest describe its new cases."""
        new = keys[is_new]
        if len(new) == 0:  # A batch may come again to show its IDs.
            return replace(self, ids=np.union1d(self.ids, ids))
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

    def _match_in_any_order(self, keys: Keys) -> Match:
        """Return what is left of a batch that holds every earlier case."""
        nothing = Match(np.ones(len(keys), bool))
        if not 0 < self.whole[0] <= len(keys):
            return nothing
        old, times = np.unique(self.recent, return_counts=True)
        order = np.argsort(keys, kind="stable")
        firsts, stops = (np.searchsorted(keys[order], old, side) for side in ("left", "right"))
        if np.any(stops - firsts < times):
            return nothing
        # Only cases that stand once are evidence, and any of the batch's rows might have matched.
        counts = np.unique(keys, return_counts=True)[1]
        chance = min(_share_met_again(counts), 1) ** np.sum(stops - firsts == 1)
        if chance >= _IMPOSSIBLE or self.whole[0] > len(self.recent):
            # New cases seldom outnumber all the earlier ones, so a question here is rare.
            is_doubtful = len(self.recent) >= _SHORTEST_LOG or len(counts) == len(keys) > 1
            return nothing._replace(doubtful=int(self.whole[0]) * is_doubtful)
        # Equal cases count alike, so it does not matter which of them go.
        places = np.repeat(firsts - np.cumsum(times) + times, times) + np.arange(times.sum())
        return Match(~np.isin(np.arange(len(keys)), order[places]))

    def _find_repeat(
        self, keys: Keys, hashes: "_Hashes", start: int, stop: int, *, at_start: bool
    ) -> tuple[int, int]:
        """Return the length of the longest earlier batch that stands at one end of the stretch.

        It comes first if that is surely a repeat, and second if it may be one. The other is 0.
        """
        # The latest first, since that is the likeliest to be sent again.
        lengths = np.append(self.lengths, self.whole[0])[::-1].astype(np.int64)
        digests = np.append(self.digests, self.whole[1])[::-1]
        ages = np.flatnonzero((lengths > 0) & (lengths <= stop - start))
        firsts = np.full(len(ages), start) if at_start else stop - lengths[ages]
        if not len(found := np.flatnonzero(hashes.of(firsts, lengths[ages]) == digests[ages])):
            return 0, 0
        best = found[np.argmax(lengths[ages[found]])]
        length, first = int(lengths[ages[best]]), int(firsts[best])
        # New cases had as many tries at a match as there are batches this recent.
        tries, stretch = max(ages[best], 1), keys[first : first + length]
        chances = _estimate_chances(stretch, self.recent)
        # A sorted batch has equal cases side by side, and only the first of them is evidence.
        if tries * chances[np.append(True, stretch[1:] != stretch[:-1])].prod() < _IMPOSSIBLE:
            return length, 0
        # A short record says little about chance. If it has no ties, a log may well be starting.
        is_first_tie = len(keys) > 1 and len(np.unique(self.recent)) == len(self.recent)
        return 0, length if tries * chances.prod() < _SUSPICIOUS or is_first_tie else 0


@dataclass(frozen=True)
class View:
    """A batch's ``samples`` in one form, beside the ``history`` of earlier batches in that form."""

    samples: Samples
    history: History

    @cached_property
    def keys(self) -> Keys:
        """The key of each case."""
        return np.concatenate(self.samples.fold(_list_keys, add))

    def sketch(self, cases: Mask) -> Keys:
        """Return the sketch of the rows of these ``cases``."""
        return overlap.sketch(self.samples.without(np.flatnonzero(~cases)))


def mark_new(views: Sequence[View], ids: Keys | None, owners: Indices) -> Mask:
    """Mark the cases that have not been counted, or ask.

    Args:
        views: The cases as they came. For a table, the values that the result reads follow: those
            stay the same when the file is saved again.
        ids: The key of each row's ID.
        owners: The number of each row's case.
    """
    matches = [view.history.match(view.keys) for view in views]
    is_new = min((match.is_new for match in matches), key=np.count_nonzero)
    doubtful = max(match.doubtful for match in matches if match.is_new.sum() == is_new.sum())
    if ids is not None:
        is_table, history = len(views) > 1, views[0].history
        by_id = np.bincount(owners[np.isin(ids, history.ids)], minlength=len(is_new)) == 0
        if views[-1].history.lacks_most(views[-1].sketch(~by_id)):
            raise _ask("IDs that came before now stand beside other values.", has_ids=True)
        if is_table and len(np.unique(ids)) == len(ids):
            # A table's row holds its ID, so it is known even from before IDs were asked for.
            by_id &= ~np.isin(views[0].keys, history.recent)
        # Where the IDs find as many repeats, they know better which of two equal cases is old.
        is_new = by_id if by_id.sum() <= is_new.sum() else by_id & is_new
        is_new &= _mark_originals(ids, views[0].keys, owners)
        doubtful *= not (is_table or len(history.ids))
    if doubtful:
        raise _ask(
            f"{doubtful:,} of these rows look as if they were given before.", ids is not None
        )
    for view in views:
        if shared := view.history.count_shared(view.keys[is_new], view.sketch(is_new)):
            raise _ask(f"At least {shared:,} of these rows were given before.", ids is not None)
    return is_new


def _mark_originals(ids: Keys, keys: Keys, owners: Indices) -> Mask:
    """Mark the cases that are no copy of another in their batch, with its ID and its values.

    Several cases may share a time. Equal ones are then no copies, and to drop them would thin out
    the common cases, which are those that pass.
    """
    first_ids = ids[np.searchsorted(owners, np.arange(len(keys)))]
    _, originals = np.unique(np.column_stack([first_ids, keys]), axis=0, return_index=True)
    if not (copies := len(keys) - len(originals)) or len(np.unique(first_ids)) < len(originals):
        return np.ones(len(keys), bool)
    if copies > len(originals) or 2 * len(np.unique(keys)) <= len(originals) + 1:
        raise _ask(f"{copies:,} of these rows repeat another, with its ID.", has_ids=True)
    return np.isin(np.arange(len(keys)), originals)


def _list_keys(block: Block) -> list[Keys]:
    return [block.keys()]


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


def _estimate_chances(sequence: Keys, recent: Keys) -> Floats:
    """Return how likely a new case is to equal each of ``sequence``, erring on the high side."""
    likeliest = np.zeros(len(sequence))
    for reference in (recent, sequence) if len(sequence) > 1 else (recent,):
        distinct, counts = np.unique(reference, return_counts=True)
        if len(distinct) == 0:
            continue
        places = np.searchsorted(distinct, sequence).clip(max=len(distinct) - 1)
        times = np.where(distinct[places] == sequence, counts[places], 0)
        # The sequence says which cases are common. Only the longer record says how rare.
        rare = 0.0 if reference is sequence else _share_met_again(counts)
        likeliest = np.maximum(likeliest, np.where(times > 1, times, rare) / len(reference))
    return likeliest.clip(max=1)


def _share_met_again(counts: Indices) -> float:
    """Return how often a case that came once would come in as many more, by Good and Turing."""
    return float(2 * (np.sum(counts == 2) + 1) / max(np.sum(counts == 1), 1))


def _ask(seen: str, has_ids: bool) -> InputQuestion:
    """Return the question about cases that may have been counted."""
    by_ids = Answer(Option("ids"), "each case has an ID or a time of its own")
    return InputQuestion(
        f"{seen} Each case may count only once, so pass only those that are new.",
        *([] if has_ids else [by_ids]),
        Answer(Option("all_new", True), "these are all new cases"),
    )
