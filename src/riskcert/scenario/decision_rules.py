"""Affine decision rules: actions over time that depend on the past alone."""

from typing import Any

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from riskcert.arrays import Floats
from riskcert.bounds import check_count
from riskcert.errors import InputError

# A rule with more gains is refused, since no solver would finish and the masks would fill memory.
_MOST_GAINS = 10**6


class DecisionRule:
    """An action for each step, which is affine in the signals that are known by then.

    Its numbers are variables of the design. So a certificate is about a rule that an operator can
    follow, where a recourse would be chosen once the whole scenario is known. Make the rule outside
    the callable, and call it on the batch inside.

    Args:
        steps: How many steps a scenario has.
        actions: How many numbers are decided at each step. By default one, with no axis of its own.
        signals: How many are observed at each step. By default one, with no axis of its own.
        memory: How many of the latest known steps an action sees. By default all, and with 0 it
            is a fixed plan.
        delay: The action at step t sees the signals up to step t - ``delay``. With 0 it sees its
            own step's.
        name: The variables' names start with this.

    Attributes:
        offset: The actions when every signal is 0, as a variable.
        gain: An expression with the axes (step, action, step seen, signal), of which the second and
            the last are left out by default. It is 0 wherever the rule may not look.

    Examples:
        >>> from riskcert.scenario import solve
        >>> order, stock = DecisionRule(3), cp.Variable()
        >>> demand = np.random.default_rng(0).uniform(0, 1, (200, 3)).round(2)
        >>> def served(z):  # The stock covers the gap between all demands and all orders so far.
        ...     return [cp.abs(cp.cumsum(z - order(z), axis=1)) <= stock]
        >>> result = solve(cp.Minimize(stock), served, demand)
        >>> bool(np.triu(order.gain.value).any()), order.act(demand[0]).shape
        (False, (3,))
    """

    def __init__(
        self,
        steps: int,
        *,
        actions: int | None = None,
        signals: int | None = None,
        memory: int | None = None,
        delay: int = 1,
        name: str = "rule",
    ) -> None:
        steps, self._delay = check_count("steps", steps, least=1), check_count("delay", delay)
        memory = steps if memory is None else check_count("memory", memory)
        self._acted, self._seen = (
            (steps,) if count is None else (steps, check_count(label, count, least=1))
            for label, count in (("actions", actions), ("signals", signals))
        )
        block = (actions or 1, signals or 1)
        lags = range(self._delay, min(self._delay + memory, steps))
        count = len(lags) * (2 * steps - lags.start - lags.stop + 1) // 2 * block[0] * block[1]
        if max(count, steps * block[0]) > _MOST_GAINS:
            raise InputError(
                f"This rule has more than the limit of {_MOST_GAINS:,} numbers. Give it a shorter "
                "memory, or fewer steps, actions or signals."
            )
        self.offset = cp.Variable(self._acted, name=f"{name} offset")
        self._size = steps * block[0], steps * block[1]
        self._matrix: cp.Expression = cp.Constant(sparse.csr_array(self._size))
        if count:
            bands = sparse.diags_array(
                [1.0] * len(lags), offsets=[-lag for lag in lags], shape=(steps, steps)
            )
            rows, columns = sparse.kron(bands, np.ones(block), format="csr").nonzero()
            places = rows.astype(np.int64) * self._size[1] + columns, np.arange(count)
            spread = sparse.csc_array((np.ones(count), places), (int(np.prod(self._size)), count))
            gains = cp.Variable(count, name=f"{name} gains")
            self._matrix = cp.reshape(spread @ gains, self._size, order="C")

    @property
    def gain(self) -> cp.Expression:
        return cp.reshape(self._matrix, (*self._acted, *self._seen), order="C")

    def __call__(self, signals: Any) -> cp.Expression:
        """Return the actions as an expression, for a batch of ``signals`` or for one scenario's."""
        if not isinstance(signals, cp.Expression):
            signals = np.asarray(signals, float)
        batch = self._read_batch(signals.shape)
        table = cp.reshape(signals, (int(np.prod(batch)), self._size[1]), order="C")
        flat = table @ self._matrix.T + cp.reshape(self.offset, (1, self._size[0]), order="C")
        return cp.reshape(flat, (*batch, *self._acted), order="C")

    def act(self, signals: ArrayLike) -> Floats:
        """Return the solved rule's actions as numbers. A signal that is not yet known may be NaN.

        An action is NaN only if it needs such a signal.
        """
        if self.offset.value is None:
            raise InputError("This rule has no values yet. Solve a program that uses it first.")
        given = np.asarray(signals, float)
        batch = self._read_batch(given.shape)
        actions = sparse.csr_array(self._matrix.value) @ given.reshape(-1, self._size[1]).T
        return np.asarray(actions.T.reshape(*batch, *self._acted) + self.offset.value)

    def _read_batch(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """Return the scenario's axis of signals of this ``shape``, or no axis for one scenario."""
        if self._seen not in (shape, shape[1:]):
            raise InputError(
                f"The rule takes signals of the shape {self._seen} for each scenario, or a batch "
                f"of those; got the shape {shape}."
            )
        return () if shape == self._seen else shape[:1]
