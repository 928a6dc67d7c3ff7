"""Min-max: the design whose worst cost over the scenarios is least."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import cvxpy as cp

from riskcert.certificate import Wording
from riskcert.certificate.display import rounded
from riskcert.errors import bad_argument
from riskcert.samples.batches import Batch
from riskcert.scenario.cvx.stated import HardConstraints, constraint_list
from riskcert.scenario.problem import solve
from riskcert.scenario.recourse.program import FORESIGHT
from riskcert.scenario.results import Result

# The certificate's sentence gives the worst cost to so many digits.
_DIGITS = 6
_SUBJECTS = {
    "sample": "a new scenario",
    "group": "a scenario of a new group",
    "row": "a random scenario of a new group",
}


def minimax(
    cost: Callable[[Any], Any],
    scenarios: Batch,
    constraints: HardConstraints = (),
    beta: float = 0.01,
    **options: Any,
) -> Result:
    """Minimise the worst cost, and bound the probability that a new scenario costs more.

    The result's ``cost`` is that worst cost. Under ``risk=`` it is a certified quantile.

    Args:
        cost: Maps a batch to an expression with a cost for each scenario, or to that and the
            constraints of a second stage: ``(costs, constraints)``.
        options: The other arguments of `solve`.

    Examples:
        >>> x = cp.Variable()
        >>> result = minimax(lambda z: cp.abs(z - x), [3.0, 9.0, 4.0, 7.0])
        >>> float(x.value), result.cost
        (6.0, 3.0)
    """
    if not callable(cost):
        raise bad_argument("cost", "a callable on a batch", cost)
    worst, has_constraints = cp.Variable(name="worst cost"), False

    def within_worst(batch: Any) -> list[cp.Constraint]:
        nonlocal has_constraints
        returned = cost(batch)
        costs, others = returned if isinstance(returned, tuple) else (returned, [])
        each = costs if isinstance(costs, list) else [costs]
        if not all(isinstance(one, cp.Expression) for one in each):
            raise bad_argument("What cost returns", "an expression, or (that, constraints)", costs)
        others = constraint_list(others)
        has_constraints |= bool(others)
        return [*others, *(one <= worst for one in each)]

    result = solve(cp.Minimize(worst), within_worst, scenarios, constraints, beta, **options)
    certificate = result.certificate
    terms = [f"with a recourse {FORESIGHT}"] if result._recourse else []
    terms += [f"to within {certificate.tolerance:g}"] if result._event_tolerance else []
    within = f" ({', and '.join(terms)})" if terms else ""
    subject = _SUBJECTS[certificate.case]
    limit = f"{float(rounded(result.cost, _DIGITS)):,.15g}"
    if certificate.lower is not None:  # Rounding up keeps an upper bound true, but no lower one.
        limit = f"{result.cost:,}"
    event = Wording("costs-more", f"{subject} costs more than {limit}{within}")
    if has_constraints:
        text = f"{subject} cannot meet its constraints at a cost of at most {limit}{within}"
        event = Wording("costs-more-or-unmet", text)
    return replace(result, certificate=certificate.recomputed(event=event))
