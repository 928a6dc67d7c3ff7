"""The balance of failures, on which alone the claim about a record in time rests.

Each case adds the target risk r to a balance, which is capped at the slack S. A failure takes 1,
and so does a truth that never comes. A case gets a limit only if the balance could pay for it, and
for every earlier case with a limit whose truth is still unknown.

Why any T cases in a row hold at most r·T + S failures: take the balance less the pending cases
that will turn out to fail. That number is never negative, and never above S. It rises by at most r
for each case, and falls by 1 for each case that fails. Nothing here depends on how the limits are
chosen, or on where the truths come from.
"""

import msgspec

# The balance is a whole number of these parts of a failure, so that rounding cannot add to it.
_PARTS = 10**15


class Balance(msgspec.Struct):
    """How many failures may still come.

    Attributes:
        risk: What each case adds.
        slack: The cap.
        parts: The balance, in parts of a failure.
        pending: How many cases have a limit and no truth yet.
    """

    risk: float
    slack: int
    parts: int
    pending: int = 0

    @classmethod
    def full(cls, risk: float, slack: int) -> "Balance":
        """Return the balance before the first case."""
        return cls(risk, slack, slack * _PARTS)

    @property
    def spare(self) -> float:
        """What would be left if every pending case failed, and one more."""
        return (self.parts - (self.pending + 1) * _PARTS) / _PARTS

    @property
    def is_possible(self) -> bool:
        """Whether these rules can lead to such a balance. A saved one may have been edited."""
        return 0 <= self.pending * _PARTS <= self.parts <= self.slack * _PARTS

    def earn(self) -> None:
        """Add one case's share."""
        self.parts = min(self.parts + int(self.risk * _PARTS), self.slack * _PARTS)

    def reserve(self) -> None:
        """Note that a case got a limit. The caller has seen that `spare` is not negative."""
        self.pending += 1

    def settle(self, *, is_charged: bool) -> None:
        """Close a case that had a limit."""
        self.pending -= 1
        self.parts -= _PARTS * is_charged
