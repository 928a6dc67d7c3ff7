"""Cost against certified risk, over a declared list of penalties or discards."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike

from riskcert.bounds.checks import as_probabilities
from riskcert.certificate import Certificate, risk_text
from riskcert.certificate.record import Per
from riskcert.compression import CertifiedResult
from riskcert.compression.alternatives import try_each
from riskcert.errors import InputError, bad_argument
from riskcert.samples import Seed, seed_of
from riskcert.samples.batches import Batch
from riskcert.samples.numbered import probe
from riskcert.scenario.certified import solve_and_certify
from riskcert.scenario.cvx.calls import ScenarioConstraints
from riskcert.scenario.cvx.stated import HardConstraints, Objective
from riskcert.scenario.driver import Driver
from riskcert.scenario.model import Model
from riskcert.scenario.objectives import SampleObjective
from riskcert.scenario.options import Options
from riskcert.scenario.results import Result, admit_scenarios, as_scenarios, with_drawn_rows
from riskcert.scenario.search.discarding import check_discard
from riskcert.scenario.solvers.faults import UnboundedError
from riskcert.scenario.soundness import draw_rows

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class TradeOff(CertifiedResult):
    """Designs whose certificates all hold together, so that any of them may be chosen afterwards.

    Its own ``certificate`` and ``validate`` are those of the design with the least risk.

    Attributes:
        setting: What varies: "penalty" or "discard".
        results: One for each declared value, in order, except those in ``unbounded``.
        unbounded: The values at which the program has no optimum.
        maximises: Whether a higher ``cost`` is better.
    """

    setting: str
    results: tuple[Result, ...]
    unbounded: tuple[float, ...]
    maximises: bool

    @property
    def values(self) -> list[float]:
        """The penalty or discard of each result."""
        return [result.certificate.settings[self.setting] for result in self.results]

    @property
    def costs(self) -> list[float]:
        """The objective of each result, without any penalty."""
        return [result.cost for result in self.results]

    @property
    def risks(self) -> list[float]:
        """The certified risk of each result."""
        return [result.certificate.risk for result in self.results]

    @property
    def safest(self) -> int:
        """The index of the design with the least risk, and among those the best objective."""
        return int(np.lexsort((self._expenses, self.risks))[0])

    @property
    def certificate(self) -> Certificate:
        """The certificate of the `safest` design."""
        return self.results[self.safest].certificate

    @property
    def _expenses(self) -> list[float]:
        return [-cost if self.maximises else cost for cost in self.costs]

    def _scores(self, batch: Batch) -> Any:
        return self.results[self.safest]._scores(batch)

    def _samples(self, data: Any, groups: ArrayLike | None, n_jobs: int | None) -> Any:
        return as_scenarios(data, groups, n_jobs)

    def choose(self, index: int) -> Result:
        """Return ``results[index]``, and put its design in the variables."""
        count = len(self.results)
        if not isinstance(index, int | np.integer) or not -count <= index < count:
            raise bad_argument("index", f"a whole number from 0 to {count - 1}", index)
        result = self.results[index]
        result.assign()
        curve = {"cost": self.costs, "risk": self.risks, self.setting: self.values}
        details = {
            **result.certificate.details,
            "trade_off": {**curve, "chosen": int(index % count)},
        }
        return replace(result, certificate=replace(result.certificate, details=details))

    def cheapest(self, risk: float) -> Result:
        """Choose the design with the best objective among those certified to at most ``risk``."""
        allowed = np.array(self.risks) <= float(as_probabilities("risk", risk))
        if not allowed.any():
            raise InputError(
                f"No design is certified to a risk of {risk:g}; the least is "
                f"{risk_text(min(self.risks))}. That needs more scenarios, or fewer violated."
            )
        return self.choose(int(np.lexsort(np.array([self.risks, self._expenses, ~allowed]))[0]))

    def plot(self) -> "Figure":
        """Draw the objective against the certified risk."""
        from riskcert.plots.trade_off import plot_trade_off

        return plot_trade_off(self.costs, self.risks, self.setting, self.values)

    def __repr__(self) -> str:
        lines = [f"{'':>3} {self.setting:>10} {'cost':>14} {'k':>8} {'risk':>8}"]
        lines += [
            f"{index:>3} {value:>10.4g} {result.cost:>14.7g} {result.certificate.k:>8,} "
            f"{risk_text(result.certificate.risk):>8}"
            for index, (value, result) in enumerate(zip(self.values, self.results, strict=True))
        ]
        lines += [f"{'':>3} {value:>10.4g} {'unbounded':>14}" for value in self.unbounded]
        return "\n".join(lines)


def trade_off(
    objective: Objective | SampleObjective,
    scenario_constraints: ScenarioConstraints,
    scenarios: Batch,
    constraints: HardConstraints = (),
    beta: float = 0.01,
    *,
    penalties: Iterable[float] | None = None,
    discards: Iterable[int] | None = None,
    solver: str | None = None,
    solver_options: Mapping[str, Any] | None = None,
    time_limit: float | None = None,
    tolerance: float | None = None,
    groups: ArrayLike | None = None,
    per: Per = "group",
    n_jobs: int | None = None,
    independent: bool = False,
    objective_share: float | None = None,
    rng: Seed = 0,
) -> TradeOff:
    """Solve once for each declared penalty or discard, with ``beta`` shared among them.

    The list must be fixed before the scenarios are seen. The variables hold no value until a
    design is chosen. The other arguments are those of `solve`.

    Args:
        penalties: Prices of slack.
        discards: Numbers of scenarios to give up. Give this or ``penalties``.
    """
    setting, values = _check_values(penalties, discards)
    common = Options(
        beta=beta,
        solver=solver,
        solver_options=solver_options,
        time_limit=time_limit,
        tolerance=tolerance,
    )
    declared = [replace(common, **{setting: value}) for value in values]
    samples, seed = admit_scenarios(scenarios, groups, n_jobs, independent, per), seed_of(rng)
    check_discard(max(options.discard for options in declared), samples)
    model = Model(objective, scenario_constraints, constraints)
    sampled = model.sample_objective(samples, objective_share, seed)
    with model.open_program(probe(samples), common, sampled) as program:
        drawn = draw_rows(program, samples, seed)
        driver = Driver(program, drawn)

        def solve_one(number: int) -> Result:
            nonlocal driver
            options = declared[number]
            if options.penalty is not None:  # Discards share one driver, and so their rounds.
                driver = Driver(program.with_penalty(options.penalty), drawn, driver.near)
            result = with_drawn_rows(solve_and_certify(driver, options), samples, seed)
            return result if sampled is None else sampled.add_report(result)

        results = dict(try_each(solve_one, range(len(declared)), passing_over=UnboundedError))
    unbounded = tuple(value for number, value in enumerate(values) if number not in results)
    maximises = isinstance(program.objective, cp.Maximize)
    return TradeOff(setting, tuple(results.values()), unbounded, maximises)


def _check_values(penalties: Any, discards: Any) -> tuple[str, list[Any]]:
    if (penalties is None) == (discards is None):
        raise InputError("Give either penalties= or discards=.")
    setting, given = ("discard", discards) if penalties is None else ("penalty", penalties)
    values = list(given) if isinstance(given, Iterable) else []
    if not values or any(value is None for value in values):
        raise bad_argument(f"The {setting} values", "a list of one or more numbers", given)
    return setting, values
