"""Numbers in words, always rounded so that the claim gets weaker."""

from collections.abc import Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal

_ROWS_SHOWN = 12  # So many fit on a line of the table.
# A certificate names at most so many scenarios for each constraint that binds.
BINDING_ROWS_RECORDED = 20


def rounded(value: float, digits: int, *, down: bool = False) -> Decimal:
    """Return ``value`` with so many significant digits, rounded up unless ``down``."""
    context = Context(prec=digits, rounding=ROUND_FLOOR if down else ROUND_CEILING)
    return context.create_decimal(repr(float(value))).normalize()


def risk_text(risk: float, *, lower: bool = False) -> str:
    """Return a percentage of three digits, rounded up (down for a ``lower`` bound)."""
    percent = (100 * rounded(risk, 3, down=lower)).normalize()
    return f"{percent:e}%" if 0 < percent < Decimal("1e-6") else f"{percent:f}%"


def loss_text(loss: float, *, lower: bool = False) -> str:
    """Return four digits, rounded up (down for a ``lower`` bound)."""
    return f"{float(rounded(loss, 4, down=lower)):.12g}"


def confidence_text(beta: float) -> str:
    """Return 1 − beta as a percentage, rounded down."""
    doubt = rounded(beta, 3)
    if doubt < Decimal("1e-9"):
        return f"1 - {doubt:e}"
    return f"{(100 - 100 * doubt).normalize():f}%"


def binding_text(rows: Sequence[int]) -> str:
    """Return the first rows in which a constraint binds. A full record does not say how many do."""
    if len(rows) < BINDING_ROWS_RECORDED:
        return rows_text(rows)
    return f"{rows_text(rows[:_ROWS_SHOWN])} and at least {len(rows) - _ROWS_SHOWN:,} more"


def rows_text(rows: Sequence[int]) -> str:
    """Return the first few row numbers, and how many more there are."""
    shown = ", ".join(map(str, rows[:_ROWS_SHOWN])) or "none"
    hidden = len(rows) - _ROWS_SHOWN
    return f"{shown} and {hidden:,} more" if hidden > 0 else shown
