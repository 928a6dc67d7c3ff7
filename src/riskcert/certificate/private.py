"""The certificate of a private selection: public settings, and the numbers that were paid for."""

import math
from dataclasses import dataclass, replace
from typing import ClassVar, Literal, Self

from riskcert import formats
from riskcert.bounds import check_beta, check_count, selection
from riskcert.bounds.planning import first_count
from riskcert.certificate.base import Record
from riskcert.certificate.display import confidence_text, risk_text
from riskcert.certificate.wording import INDEPENDENCE
from riskcert.errors import bad_argument

SUPPLIED_MODELS = "supplied models"

Label = str | bool | int | float

_MEMORYLESS = "No model keeps any state from one call to the next, or sends a row elsewhere."
_DECLARED = "The candidates, ranges, labels and settings were fixed without looking at these rows."


@dataclass(frozen=True, kw_only=True, repr=False)
class PrivateCertificate(Record):
    """The choice among the candidates is ``epsilon``-differentially private.

    What depends on the rows was paid for: the risks, and the candidates where a noisy count sized
    them. There is no row count, no support and no fingerprint.

    Attributes:
        epsilon: What the choice and ``risk`` cost together. None after a seeded run, which is not
            private and claims nothing.
        adjacency: Whether neighbouring tables differ by adding or by replacing one ``unit``.
        unit: What is protected: one row, or all rows of one group.
        max_rows: How many rows of a group the choice may use.
        candidates: What was chosen from, in words.
        class_size: How many candidates there were, |C|. None for a model grown in many steps.
        beta: The probability that ``risk`` is wrong, and likewise ``excess_risk``.
        holdout: The probability with which each ``unit`` was held out to earn ``risk``.
        min_size: How many rows (or groups) the table was declared to have at least.
        excess_risk: A bound on the chosen candidate's error rate less the best candidate's, if the
            table has ``min_size``. None unless the theorem covers the fit: one selection, without
            class weights, with a declared size and ``max_rows`` of 1.
        risk: A bound on the chosen candidate's error rate. None without a hold-out.
        class_risks: Each label, with a bound on the error rate among its rows. With groups,
            that is among rows of which each is picked at random from a new group, and not among
            all rows. These and ``risk`` all hold together at ``beta``.
        class_weights: Each label, with what an error on it cost in the choice, if those differ.
        tolerance: For regression, an error is a prediction that is off by more than this.
        shares: Each kind of step, with the share of ``epsilon`` that it took from the rows that
            chose. The held-out rows pay for the risks alone.
    """

    FORMAT: ClassVar[formats.Format] = formats.PRIVATE_CERTIFICATE
    kind: ClassVar[Literal["private"]] = "private"

    epsilon: float | None
    adjacency: selection.Adjacency
    unit: Literal["row", "group"]
    max_rows: int
    candidates: str
    class_size: int | None
    beta: float
    holdout: float
    min_size: int | None
    excess_risk: float | None
    risk: float | None
    class_risks: tuple[tuple[Label, float], ...] = ()
    class_weights: tuple[tuple[Label, int], ...] = ()
    tolerance: float | None = None
    shares: tuple[tuple[str, float], ...] = (("choice", 1.0),)

    @property
    def assumptions(self) -> tuple[str, ...]:
        """What the claims rest on that no data can prove."""
        assumed = [_DECLARED]
        if self.candidates == SUPPLIED_MODELS:
            assumed.append(_MEMORYLESS)
        if self.risk is not None or self.excess_risk is not None:
            assumed.append(f"{INDEPENDENCE.format(unit=self.unit)} Privacy does not need this.")
        return tuple(assumed)

    def recomputed(self) -> Self:
        """Return a copy with the ``excess_risk`` that the settings earn, or refuse them."""
        selection.sensitivity(self.adjacency)
        check_beta(self.beta)
        check_count("max_rows", self.max_rows, 1)
        if not 0 <= self.holdout < 1:
            raise bad_argument("holdout", "a share from 0 to below 1", self.holdout)
        if self.epsilon is not None and not self.epsilon > 0:
            raise bad_argument("epsilon", "above 0", self.epsilon)
        if self.tolerance is not None and not self.tolerance > 0:
            raise bad_argument("tolerance", "above 0", self.tolerance)
        if self.class_size is not None and self.class_size < 1:
            raise bad_argument("class_size", "at least 1", self.class_size)
        return replace(self, excess_risk=self._compute_excess())

    def mismatches(self) -> list[str]:
        """Return each way in which the stated numbers do not follow from the settings.

        ``risk`` comes from secret noise, so only its range can be checked.
        """
        found = []
        stated, due = self.excess_risk, self.recomputed().excess_risk
        if (stated is None) != (due is None) or not math.isclose(stated or 0, due or 0):
            found.append(f"it states excess_risk = {stated!r}, but its settings give {due!r}")
        earned = self.holdout > 0 and self.epsilon is not None
        for risk in (self.risk, *(risk for _, risk in self.class_risks)):
            if risk is not None and not (earned and 0 < risk <= 1):
                found.append(f"it states risk = {risk!r}, which its settings cannot give")
        shares = [share for _, share in self.shares]
        if not math.isclose(sum(shares), 1) or min(shares) <= 0:
            found.append("its shares of epsilon do not add up to 1")
        return found

    def sentence(self) -> str:
        """Return the claim in plain words, with the risk rounded up."""
        if self.epsilon is None:
            return "This run was seeded, so it is not private, and nothing is certified."
        privacy = (
            f"The choice is differentially private for each {self.unit}, with epsilon = "
            f"{self.epsilon!r}."
        )
        if self.risk is None:
            return privacy
        row = "a new row" if self.unit == "row" else "a row picked at random from a new group"
        event = f"misclassifies {row}"
        if self.tolerance is not None:
            event = f"is off by more than {self.tolerance!r} on {row}"
        claim = (
            f"{privacy} With confidence {confidence_text(self.beta)}, the chosen candidate "
            f"{event} with probability at most {risk_text(self.risk)}."
        )
        if self.risk < 1:
            return claim
        declared = "labels" if self.tolerance is None else "target"
        return (
            f"{claim} That says nothing: check the declared {declared}, or use more {self.unit}s."
        )

    def facts(self) -> list[tuple[str, str]]:
        """Return the table under the claim, as (label, text) pairs."""
        change = "adding or removing" if self.adjacency == "add-remove" else "replacing"
        held_out = f"each {self.unit} with probability {self.holdout:g}"
        size = "" if self.class_size is None else f", |C| = {self.class_size:,}"
        steps = ", ".join(f"{step} {share:.0%}" for step, share in self.shares)
        bounds = "the risks together" if self.class_risks else "each bound"
        facts = [
            ("epsilon", "none" if self.epsilon is None else repr(self.epsilon)),
            ("adjacency", f"{change} one {self.unit}"),
            ("rows a group", f"at most {self.max_rows:,}" if self.unit == "group" else ""),
            ("candidates", f"{self.candidates}{size}"),
            ("class weights", ", ".join(f"{k!r}: {weight}" for k, weight in self.class_weights)),
            *(("class risk", self._word_class_risk(*each)) for each in self.class_risks),
            ("excess risk", self._word_excess()),
            ("hold-out", held_out if self.holdout else "none, so the risk is not bounded"),
            ("spent on", steps if len(self.shares) > 1 else ""),
            ("beta", f"{self.beta:g} for {bounds}"),
            *(("assumes", assumption) for assumption in self.assumptions),
        ]
        return [(label, text) for label, text in facts if text]

    def _word_class_risk(self, label: Label, risk: float) -> str:
        if self.unit == "row":
            return f"at most {risk_text(risk)} of class {label!r} is misclassified"
        return (
            f"if a row picked at random from a new group is of class {label!r}, it is "
            f"misclassified with probability at most {risk_text(risk)} (not a rate over all rows)"
        )

    def _word_excess(self) -> str:
        if self.excess_risk is not None:
            return (
                f"at most {risk_text(self.excess_risk)} over the best candidate, given "
                f"{self.min_size:,} or more {self.unit}s"
            )
        return "" if self.epsilon is None else f"not claimed: {self._explain_no_excess()}"

    def _explain_no_excess(self) -> str:
        """Return why the excess-risk theorem does not cover this fit, if it does not."""
        if self.class_size is None:
            return "the model was grown in many steps, and the theorem covers one selection"
        if self.class_weights:
            return "the choice weighed the classes, and the risk does not"
        if self.max_rows > 1:
            return "the rows of a group are not independent"
        if self.min_size is None:
            return "no minimum size was declared"
        return "" if len(self.shares) == 1 else "the selection had only a part of epsilon"

    def _compute_excess(self) -> float | None:
        if self.epsilon is None or self.class_size is None or self._explain_no_excess():
            return None
        n, beta = check_count("min_size", self.min_size, 1), self.beta
        if self.holdout > 0:
            # Half of beta pays for the chance that the coins leave fewer than n rows to choose on.
            beta /= 2
            n = _lower_quantile(n, self.holdout, beta)
        excess = selection.excess_risk(
            self.class_size, max(n, 1), self.epsilon, beta, "count", adjacency=self.adjacency
        )
        return min(excess, 1.0)


def _lower_quantile(size: int, holdout: float, level: float) -> int:
    """Return the largest n such that fewer than n of ``size`` stay with probability ≤ ``level``."""
    from scipy.special import betainc

    return int(first_count(lambda n: betainc(size - n, n + 1, holdout) > level, -1.0, float(size)))
