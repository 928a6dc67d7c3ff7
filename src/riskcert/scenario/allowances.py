"""What a target allows: one risk for all scenario constraints, for each name, or for each entry."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from riskcert.certificate import Wording
from riskcert.compression.targets import check_target
from riskcert.errors import InputError, Option

if TYPE_CHECKING:
    from riskcert.scenario.cvx.template import Template


@dataclass(frozen=True)
class Each:
    """A ``risk`` that every entry of a constraint gets for itself. `each` makes one."""

    risk: float

    def __repr__(self) -> str:
        return f"each({self.risk!r})"


Target = float | Each | Mapping[str, float | Each]


def each(risk: float) -> Each:
    """Return a target that gives every entry of a constraint its own claim at this ``risk``.

    Pass it as ``risk`` or ``mean_risk``, alone or as the value for a name.

    Examples:
        >>> {"stock": each(0.05), "budget": 0.01}
        {'stock': each(0.05), 'budget': 0.01}
    """
    return Each(check_target("risk", risk))


@dataclass(frozen=True)
class Allowance:
    """A ``risk`` for some of a scenario's residuals: together, or if ``is_each`` for every one.

    Attributes:
        name: That of the constraints, the number of one without a name, or None for all.
        columns: Where they stand in a row of residuals.
    """

    name: str | int | None
    risk: float
    columns: slice
    is_each: bool = False

    @property
    def entries(self) -> int:
        """How many claims it makes."""
        return int(self.columns.stop - self.columns.start) if self.is_each else 1

    @property
    def settings(self) -> dict[str, Any]:
        """What a claim records of it, by which new cases are judged."""
        return {"constraint": self.name, "each": self.is_each}

    def list_claims(self) -> list[slice]:
        """Return the residuals of each claim."""
        if not self.is_each:
            return [self.columns]
        return [slice(at, at + 1) for at in range(self.columns.start, self.columns.stop)]

    def word_event(self, start: str) -> Wording:
        """Return the event of its claims, as a clause whose ``start`` lacks the object."""
        if self.name is None:
            return Wording("violates-design", f"{start}this design")
        which = f"constraints {self.name!r}"
        if isinstance(self.name, int):
            which = f"constraint {self.name}"
        if self.is_each:
            return Wording("violates-entry", f"{start}a given entry of this design's {which}")
        return Wording("violates-named-constraints", f"{start}this design's {which}")


def allowances_of(template: "Template", target: Target, option: str = "risk") -> list[Allowance]:
    """Return what ``target`` allows, in its order. The user gave it as this ``option``."""
    if not isinstance(target, Mapping | Each):
        return [Allowance(None, check_target(option, target), slice(0, template.width))]
    if template.has_recourse:
        raise InputError(
            "With a recourse, one constraint can be met at the expense of another, so they have "
            "no risks of their own. Give one number as ",
            Option(option),
            ".",
        )
    names = template.names
    if isinstance(target, Each):
        parts = names.items() or enumerate(template.columns)
        return [Allowance(name, target.risk, columns, True) for name, columns in parts]
    if not names:
        raise InputError(
            "A risk for each name needs named constraints: let the callable return a dict, as in "
            '`lambda z: {"lines": [...], "reserve": [...]}`. Or give one number as ',
            Option(option),
            ".",
        )
    if set(target) != set(names):
        raise InputError(
            Option(option),
            f" needs one entry for each named constraint, {list(names)}; got {list(target)}.",
        )
    return [
        Allowance(name, risk.risk, names[name], True)
        if isinstance(risk, Each)
        else Allowance(name, check_target(f"{option}[{name!r}]", risk), names[name])
        for name, risk in target.items()
    ]


def describe_target(target: Target) -> Any:
    """Return ``target`` as JSON values."""
    if isinstance(target, Mapping):
        return {name: describe_target(risk) for name, risk in target.items()}
    return repr(target) if isinstance(target, Each) else float(target)
