"""A certificate's claims for its subgroups, as a table and as a plot."""

from dataclasses import asdict, dataclass
from statistics import fmean
from typing import TYPE_CHECKING, Any, Self

import msgspec

from riskcert.certificate import Certificate, risk_text
from riskcert.errors import FileError
from riskcert.learn.subgroups import Column, Label, name_subgroup

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# The notes name so many subgroups that are too small. The table lists them all.
_NOTED = 5
# What a subgroup pays for a target, by its key among a claim's details or by a side claim's event.
_MEASURES = {
    "reach": "reach",
    "mean_width": "mean width",
    "mean_margin": "mean margin",
    "mean_size": "mean set size",
}
_SIDE_CLAIMS = {
    "abstains": "unanswered",
    "false-alarm": "false alarms",
    "class-misclassified": "misses",
}


@dataclass(frozen=True)
class SmallSubgroup:
    """A subgroup that earns no useful bound.

    Attributes:
        size: How many of the user's samples, counted or not, are in it.
        needed: How many it needs at least, if that is the reason.
        reason: Any other reason.
    """

    label: Label
    size: int
    needed: int | None
    reason: str = ""

    def describe(self, unit: str) -> str:
        """Return a sentence or two that say what it lacks."""
        has = f"{name_subgroup(self.label)} has {self.size:,} {unit}{'s' * (self.size != 1)}"
        return (
            f"{has}, and needs at least {self.needed:,}."
            if self.needed
            else f"{has}. {self.reason}"
        )


def describe_subgroups(
    column: Column, small: list[SmallSubgroup], unit: str, other_answer: str | None
) -> tuple[dict[str, Any], list[str]]:
    """Return the details and the notes that a certificate keeps of its subgroups.

    ``other_answer`` is what a row gets if its subgroup has no threshold; None without a target.
    """
    lacks = "No claim" if other_answer else "Too small for a useful bound"
    notes = [f"{lacks}: subgroup {each.describe(unit)}" for each in small[:_NOTED]]
    if len(small) > _NOTED:
        notes.append(f"{lacks}: {len(small) - _NOTED} more subgroups.")
    if other_answer:
        notes.append(f"A subgroup that has no claim, or was never seen, gets {other_answer}.")
    return {"by": column, "small_subgroups": list(map(asdict, small))}, notes


@dataclass(frozen=True)
class SubgroupRow:
    """One claim about one subgroup, or the lack of one.

    Attributes:
        name: The subgroup, with the class if the claim is about one class of it.
        claim: None if it has no claim.
        prices: What it pays for its target, such as the intervals' mean width, as text.
        small: Set if it is too small.
    """

    label: Label
    name: str
    claim: Certificate | None
    prices: dict[str, str]
    small: SmallSubgroup | None

    @property
    def observed(self) -> float | None:
        """The rate among the counted samples. Under Pick-to-Learn, picks count as failures."""
        if self.claim is None or self.claim.n == 0:
            return None
        return fmean(self.claim.losses) if self.claim.losses else self.claim.k / self.claim.n


@dataclass(frozen=True, repr=False)
class SubgroupTable:
    """Each subgroup's bound. Print it, or `plot` it."""

    certificate: Certificate
    rows: list[SubgroupRow]

    @classmethod
    def of(cls, certificate: Certificate) -> Self | None:
        """Return the table of ``certificate``, or None if it has no subgroups."""
        parts = [part for part in certificate.summed_parts if "subgroup" in part.settings]
        if not parts:
            return None
        try:
            listed = certificate.details.get("small_subgroups", [])
            small = {each.label: each for each in msgspec.convert(listed, list[SmallSubgroup])}
            rows = [_make_row(part, certificate, small) for part in parts]
        except (msgspec.ValidationError, TypeError, ValueError) as error:
            raise FileError(f"The certificate's details are damaged: {error}.") from error
        claimed = {row.label for row in rows}
        unclaimed = [each for label, each in small.items() if label not in claimed]
        rows += [SubgroupRow(each.label, _name(each.label), None, {}, each) for each in unclaimed]
        return cls(certificate, rows)

    @classmethod
    def required(cls, certificate: Certificate) -> Self:
        """Return the table of ``certificate``, as an attribute that it may lack."""
        if (table := cls.of(certificate)) is None:
            raise AttributeError("This certificate has no subgroups.")
        return table

    def cells(self) -> list[list[str]]:
        """Return the header, and then a line of text for each row."""
        by = self.certificate.details.get("by")
        prices = list(dict.fromkeys(name for row in self.rows for name in row.prices))
        lines = [[by if isinstance(by, str) else "subgroup", "n", "k", "bound", *prices, "remark"]]
        for row in self.rows:
            claim, counts = row.claim, ["", "", "none"]
            if claim is not None:
                counts = [f"{claim.n:,}", f"{claim.k:,}", risk_text(claim.risk)]
            paid = [row.prices.get(name, "") for name in prices]
            lines.append([row.name, *counts, *paid, self._remark(row.small)])
        has_remarks = any(line[-1] for line in lines[1:])
        return lines if has_remarks else [line[:-1] for line in lines]

    def to_dicts(self) -> list[dict[str, Any]]:
        """Return the rows as JSON values, not rounded. A subgroup without a claim has no risk."""
        return [
            {
                "subgroup": row.label,
                **{name: getattr(row.claim, name, None) for name in ("risk", "n", "k")},
                "class": row.claim and row.claim.settings.get("class"),
                "needed": row.small and row.small.needed,
            }
            for row in self.rows
        ]

    def plot(self) -> "Figure":
        """Draw each subgroup's bound, and its rate among the counted samples."""
        from riskcert.plots.subgroups import plot_subgroups

        return plot_subgroups(
            [row.name for row in self.rows],
            [None if row.claim is None else row.claim.risk for row in self.rows],
            [row.observed for row in self.rows],
            None if self.certificate.meets_target else self.certificate.risk,
        )

    def _remark(self, small: SmallSubgroup | None) -> str:
        if small is None:
            return ""
        if small.needed is None:
            return "the target is not earned"
        unit = self.certificate.unit + "s" * (small.size != 1)
        return f"too small: has {small.size:,} {unit}, needs {small.needed:,}"

    def __str__(self) -> str:
        lines = self.cells()
        columns = [
            [
                (str.ljust if place == 0 or column[0] == "remark" else str.rjust)(
                    cell, max(map(len, column))
                )
                for cell in column
            ]
            for place, column in enumerate(zip(*lines, strict=True))
        ]
        return "\n".join("  ".join(line).rstrip() for line in zip(*columns, strict=True))

    __repr__ = __str__


def _make_row(
    part: Certificate, whole: Certificate, small: dict[Label, SmallSubgroup]
) -> SubgroupRow:
    label, name = part.settings["subgroup"], _name(part.settings["subgroup"])
    if "class" in part.settings and "class" not in whole.settings:
        name += f", class {part.settings['class']}"
    prices = {
        title: _round(part.details[key]) for key, title in _MEASURES.items() if key in part.details
    }
    for other in whole.parts:
        is_beside = other.settings.get("subgroup", ...) == label and other.event_id != part.event_id
        is_alike = other.settings.get("class") in (None, part.settings.get("class"))
        if is_beside and is_alike and other.event_id in _SIDE_CLAIMS:
            prices[f"{_SIDE_CLAIMS[other.event_id]}, at most"] = risk_text(other.risk)
    return SubgroupRow(label, name, part, prices, small.get(label))


def _round(number: float) -> str:
    return f"{float(f'{number:.4g}'):,.12g}"


def _name(label: Label) -> str:
    return "(missing)" if label is None else str(label)
