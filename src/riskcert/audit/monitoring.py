"""Watching a deployed result: new cases go in, and an alarm says that they refute its bound."""

import math
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import Annotated, Any, Self

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from riskcert import formats
from riskcert.audit.repeats import History, View, mark_new
from riskcert.audit.tallies import Tally, claims_of, samples_of, tallies_of, tally_step
from riskcert.bounds import watching
from riskcert.certificate import Certificate, MeanRiskCertificate, risk_text
from riskcert.certificate.recipe import AnyCertificate
from riskcert.compression.shares import RowsOf
from riskcert.errors import FileError, InputError, bad_argument
from riskcert.formats.files import PathLike, to_plain, write_json
from riskcert.samples import as_samples
from riskcert.samples.batches import Batch, Indices
from riskcert.samples.keys import Keys, row_keys
from riskcert.workflows.outcome import Listing

DEFAULT_ALPHA = 0.01

# Of more claims, a listing shows those with the most evidence against them.
_MOST_LISTED = 12
_NO_KEYS = np.empty(0, np.uint64)
_RATES = len(watching.ODDS_RATIOS)


# One for all monitors, since a monitor that held a lock could not be copied or pickled.
_lock = threading.RLock()


@contextmanager
def _in_turn() -> Iterator[None]:
    """Keep threads that share a monitor from counting a batch twice, or saving half of one."""
    with _lock:
        yield


class Watch(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """What the cases so far say of one claim.

    Attributes:
        event: What the claim bounds.
        risk: The bound.
        cases: How many of the cases it is about.
        failed: How many of those failed; for a mean loss, the sum of their losses.
        alarm_at: After how many such cases the claim was refuted, if it was.
        stakes: The logarithm of the stake on each higher rate.
    """

    event: str
    risk: float
    cases: Annotated[int, msgspec.Meta(ge=0)] = 0
    failed: float = 0.0
    alarm_at: int | None = None
    stakes: Annotated[list[float], msgspec.Meta(min_length=_RATES, max_length=_RATES)] = (
        msgspec.field(default_factory=lambda: watching.first_stakes().tolist())
    )


class _LastStep(msgspec.Struct, frozen=True):
    """How far a run under a mean risk has been watched."""

    run: str = ""
    steps: int = 0
    without_design: int = 0


class Monitor:
    """Says when new cases refute a certificate. It may be fed and asked as often as you like.

    Args:
        result: A certified design, region or estimator. With a certificate alone, use `count`.
            For a mean risk, give any step's result or the certificate, and use `step`.
        alpha: If the certificate is true, the probability of ever raising an alarm.

    Attributes:
        watches: The record for the certificate, and then for each of its parts.
        skipped: How many rows of the latest batch had come before.
    """

    def __init__(self, result: Any, alpha: float = DEFAULT_ALPHA) -> None:
        self.result, self.certificate = result, getattr(result, "certificate", result)
        if getattr(self.certificate, "risk", None) is None:
            raise bad_argument("result", "something with a certified risk", result)
        if not isinstance(alpha, float) or not 0 < alpha < 1:
            raise bad_argument("alpha", "strictly between 0 and 1", alpha)
        self.alpha, self._claims = alpha, claims_of(self.certificate)
        self.watches = [Watch(_event(claim), claim.risk or 0.0) for claim in self._claims]
        self.skipped, self._history, self._value_history = 0, History(), History()
        self._last_step = _LastStep()

    @property
    def alarm(self) -> bool:
        """Whether the cases have refuted the certificate. Later ones do not take that back."""
        return any(watch.alarm_at is not None for watch in self.watches)

    @property
    def evidence(self) -> float:
        """How strongly the cases now speak against the certificate. 1/alpha raises the alarm."""
        strongest = max(map(_log_evidence, self._claims, self.watches))
        return math.exp(min(strongest, 700)) / len(self.watches)

    def update(
        self,
        new: Any,
        *,
        groups: ArrayLike | None = None,
        ids: ArrayLike | None = None,
        all_new: bool = False,
    ) -> Self:
        """Take ``new`` cases. A batch that comes again, alone or in a longer log, is skipped.

        Args:
            new: Cases in the form that ``validate`` takes.
            groups: One label for each row, if the certificate counts groups. Give each one whole.
            ids: An ID or a time for each row. Rows whose ID came in an earlier batch are skipped.
            all_new: Vouch that no row came before, however much it may look so.
        """
        self._refuse_mean_risk()
        whole = samples_of(self.result, new, groups).whole

        def tally(rows: Indices | None) -> list[Tally]:
            if rows is None:
                return tallies_of(self.result, new, groups)
            owners = RowsOf(whole)
            kept = np.unique(owners.samples_of_rows[np.isin(owners.numbers, rows)])
            labels = None if groups is None else np.repeat(kept, whole.sizes(kept))
            return tallies_of(self.result, whole.take(kept), labels)

        return self.add_batch(whole, tally, groups=groups, ids=ids, all_new=all_new)

    def count(self, failed: ArrayLike) -> Self:
        """Take new cases by their outcome alone: True for each on which the event happened."""
        self._refuse_mean_risk()
        outcomes = np.atleast_1d(failed)
        if (
            outcomes.ndim != 1
            or not np.isin(outcomes, (0, 1)).all()
            or _loss_range(self.certificate)
        ):
            raise bad_argument(
                "failed", "True or False for each case, for a bound on a rate", failed
            )
        return self._add_tallies([Tally(len(outcomes), int(outcomes.sum()))])

    @_in_turn()
    def step(self, result: Any, outcome: Any, *, names: Collection[str] | None = None) -> Self:
        """Take the one outcome that followed a step under a mean risk.

        Steps with no design since the last call are added, as cases that did not fail.

        Args:
            result: What that step's solve returned.
            outcome: The real disturbance, as a batch of one scenario.
            names: Of several named constraints, those on the next disturbance. The outcomes of the
                others overlap from step to step, so they cannot be watched.
        """
        now = getattr(result, "certificate", None)
        if not isinstance(now, MeanRiskCertificate) or now is result:
            raise bad_argument("result", "what a solve with a mean risk returned", result)
        if [(each.event, each.risk) for each in claims_of(now)] != self._list_watched():
            raise InputError("This step makes other claims than those that are watched.")
        last = self._last_step
        if now.run != last.run:
            last = _LastStep(now.run)
        if now.steps <= last.steps:
            raise InputError(f"Step {now.steps:,}, or a later one, has had its one outcome.")
        # If steps with a design were left out, those with none would weigh too much. That is safe.
        missing = now.without_design - last.without_design
        tallies = tally_step(result, outcome, names)
        self._add_tallies([Tally(t.cases and t.cases + missing, t.failed) for t in tallies])
        self._last_step = _LastStep(now.run, now.steps, now.without_design)
        return self

    def _refuse_mean_risk(self) -> None:
        if isinstance(self.certificate, MeanRiskCertificate):
            raise InputError(
                "A mean risk says nothing about one design. Watch it at one outcome a step, with "
                "monitor.step(result, outcome)."
            )

    def _list_watched(self) -> list[tuple[str, float]]:
        return [(watch.event, watch.risk) for watch in self.watches]

    def to_dict(self) -> dict[str, Any]:
        """Return the state as JSON values."""
        has_steps = isinstance(self.certificate, MeanRiskCertificate)
        return {
            "alarm": self.alarm,
            "evidence": self.evidence,
            "alpha": self.alpha,
            "fingerprint": None if has_steps else getattr(self.certificate, "fingerprint", None),
            "watches": to_plain(self.watches),
            **({"last_step": to_plain(self._last_step)} if has_steps else {}),
        }

    @_in_turn()
    def save(self, path: PathLike) -> None:
        """Write the state, whole or not at all."""
        histories = {**self._history.to_dict(), "values": self._value_history.to_dict()}
        write_json(path, {**formats.MONITOR.header, **self.to_dict(), **histories})

    @classmethod
    def load(cls, path: PathLike, result: Any) -> Self:
        """Go on from a saved state, with the ``result`` that it has watched."""
        state, monitor = formats.MONITOR.read(path), cls(result)
        fresh = monitor.to_dict()["fingerprint"], monitor._list_watched()
        with formats.MONITOR.reading(path):
            monitor = cls(result, state["alpha"])
            monitor.watches = msgspec.convert(state["watches"], list[Watch])
            monitor._history = History.from_dict(state)
            monitor._value_history = History.from_dict(state["values"])
            monitor._last_step = msgspec.convert(state.get("last_step", {}), _LastStep)
            saved = state["fingerprint"], monitor._list_watched()
        if saved != fresh:
            raise FileError(f"{path} has watched another certificate. Start a new state file.")
        return monitor

    @property
    def verdict(self) -> str:
        """Whether there is an alarm, and how strong the evidence is, in words."""
        if self.alarm:
            return (
                "ALARM: the new cases refute the certificate. If it were true, that would ever "
                f"happen with probability at most {risk_text(self.alpha)}."
            )
        return (
            f"No alarm. The evidence against the certificate is {self.evidence:.2g}, of the "
            f"{1 / self.alpha:,.4g} that would refute it."
        )

    def listing(self) -> Listing:
        """Return each claim's event, beside what the cases say of it."""
        pairs = list(zip(self._claims, self.watches, strict=True))
        if getattr(self.certificate, "leads_with_parts", False) and self.certificate.risk >= 1:
            del pairs[0]
        if (hidden := len(pairs) - _MOST_LISTED) > 0:
            pairs.sort(key=lambda p: (p[1].alarm_at is None, not p[1].cases, -_log_evidence(*p)))
        cells = [
            [watch.event.rstrip(","), _describe(c, watch)] for c, watch in pairs[:_MOST_LISTED]
        ]
        if hidden > 0:
            refuted = sum(watch.alarm_at is not None for _, watch in pairs[_MOST_LISTED:])
            cells.append([f"{hidden:,} more claims", f"{refuted:,} refuted"])
        return Listing("The claims that are watched", "", ["event", "seen"], cells)

    def __str__(self) -> str:
        lines = (f"  {event}: {seen}" for event, seen in self.listing().cells)
        return "\n".join([self.verdict, *lines])

    __repr__ = __str__

    @_in_turn()
    def add_batch(
        self,
        data: Batch,
        tally: Callable[[Indices | None], list[Tally]],
        *,
        groups: ArrayLike | None,
        ids: ArrayLike | None,
        all_new: bool,
        values: Batch | None = None,
    ) -> Self:
        """Take the new cases among ``data``. An error leaves the monitor as it was.

        ``tally`` gives each claim's tally on some of the rows, or for None on all of them. For a
        table, ``values`` is what the result reads of it. The other arguments are as in `update`.
        """
        views = [View(as_samples(data, groups=groups), self._history)]
        if values is not None:
            views.append(View(as_samples(values, groups=groups), self._value_history))
        rows, group_keys = RowsOf(views[0].samples), _NO_KEYS
        id_keys = None if ids is None else _label_keys("ids", ids, rows)
        owners, is_new = rows.samples_of_rows, np.ones(len(views[0].keys), bool)
        if not all_new:
            is_new = mark_new(views, id_keys, owners)
        is_new_row = is_new[owners]
        # In Python, labels often only tell the groups of one call apart.
        names_groups = values is not None or getattr(self.certificate, "case", None) == "row"
        if names_groups and groups is not None:
            group_keys = _label_keys("groups", groups, rows)[is_new_row]
        if not all_new:
            self._history.require_new_groups(group_keys)
        labels = [(_NO_KEYS if id_keys is None else id_keys, group_keys), (_NO_KEYS, _NO_KEYS)]
        histories = [
            view.history.with_batch(view.keys, is_new, view.sketch(is_new), *kept)
            for view, kept in zip(views, labels, strict=False)
        ]
        if is_new.any():
            self._add_tallies(tally(None if is_new.all() else np.sort(rows.numbers[is_new_row])))
        self._history, self._value_history, *_ = *histories, self._value_history
        self.skipped = int(np.count_nonzero(~is_new_row))
        return self

    @_in_turn()
    def _add_tallies(self, tallies: list[Tally]) -> Self:
        """Take each claim's tally of a batch, all at once, since its rows may be sorted."""
        for j, tally in enumerate(tallies):
            if not tally.cases:
                continue
            claim, old = self._claims[j], self.watches[j]
            risk, failed = _scaled(claim, old.risk, 1), _scaled(claim, tally.failed, tally.cases)
            stakes = watching.stakes_after(
                np.array(old.stakes), risk, old.cases, tally.cases, failed
            )
            counts = {"cases": old.cases + tally.cases, "failed": old.failed + tally.failed}
            now = msgspec.structs.replace(old, **counts, stakes=stakes.tolist())
            # The claims share alpha.
            is_refuted = _log_evidence(claim, now) >= math.log(len(self.watches) / self.alpha)
            alarm_at = old.alarm_at or (now.cases if is_refuted else None)
            self.watches[j] = msgspec.structs.replace(now, alarm_at=alarm_at)
        return self


def _label_keys(name: str, labels: ArrayLike, rows: RowsOf) -> Keys:
    """Return a key for each of the ``rows`` from its label, the same in every batch."""
    cells = np.asarray(labels)
    if cells.shape != rows.numbers.shape:
        raise bad_argument(name, f"one label for each of {len(rows.numbers):,} rows", labels)
    is_time = cells.dtype.kind == "M"
    return row_keys(cells.astype("datetime64[ns]") if is_time else cells)[rows.numbers]


def _loss_range(claim: AnyCertificate) -> tuple[float, float] | None:
    return getattr(claim, "loss_range", None)


def _event(claim: AnyCertificate) -> str:
    return str(getattr(claim, "event", "the rule fails"))


def _scaled(claim: AnyCertificate, total: float, cases: int) -> float:
    """Return a sum of losses as if each lay between 0 and 1."""
    low, high = _loss_range(claim) or (0, 1)
    return (total - cases * low) / (high - low)


def _log_evidence(claim: AnyCertificate, watch: Watch) -> float:
    risk = _scaled(claim, watch.risk, 1)
    return float(watching.log_evidence(np.array(watch.stakes), risk, watch.cases))


def _describe(claim: AnyCertificate, watch: Watch) -> str:
    if not watch.cases:
        return "no case seen"
    mean = watch.failed / watch.cases
    seen = f"{watch.failed:,.0f} of {watch.cases:,} ({mean:.2%}), bound {risk_text(watch.risk)}"
    if isinstance(claim, Certificate) and claim.case == "row":
        seen = (
            f"on average {mean:.2%} of the rows of {watch.cases:,} groups, bound {claim.bound_text}"
        )
    if isinstance(claim, Certificate) and claim.loss_range:
        seen = f"mean {mean:.4g} in {watch.cases:,} cases, bound {claim.bound_text}"
    refuted = "" if watch.alarm_at is None else f"; refuted after {watch.alarm_at:,}"
    return seen + refuted
