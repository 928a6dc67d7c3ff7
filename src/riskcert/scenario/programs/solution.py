"""Solving a program file on a table of scenarios, from a recipe that can be replayed."""

import math
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import cvxpy as cp
import msgspec
import numpy as np
from numpy.typing import ArrayLike

from riskcert import formats
from riskcert.arrays import Floats
from riskcert.certificate import Certificate, risk_text
from riskcert.certificate.display import BINDING_ROWS_RECORDED
from riskcert.certificate.record import Per
from riskcert.compression import CertifiedResult
from riskcert.compression.alternatives import try_each
from riskcert.errors import Answer, InputError, InputQuestion, Option, SolverError, bad_argument
from riskcert.fields import build
from riskcert.fields.shared import DEFAULT_BETA
from riskcert.formats.files import PathLike, write_atomically
from riskcert.samples import Samples, Source, admit, as_samples
from riskcert.samples.batches import Batch
from riskcert.scenario import Result, TradeOff, solve
from riskcert.scenario.allowances import Each, Target
from riskcert.scenario.cvx.calls import flatten
from riskcert.scenario.cvx.stated import Objective
from riskcert.scenario.objectives import DEFAULT_SHARE, MOST_SAMPLES
from riskcert.scenario.programs.model_file import ModelFile
from riskcert.scenario.programs.model_program import program_for
from riskcert.scenario.programs.named_rows import name_prices, naming_conflicts
from riskcert.scenario.programs.program import AffineConstraint, Program
from riskcert.scenario.programs.recipe import ProgramSettings
from riskcert.scenario.programs.sparse_rows import SparseRows
from riskcert.scenario.solvers.faults import UnboundedError
from riskcert.scenario.solvers.model_files import solution_text
from riskcert.tables import Table
from riskcert.tables.options import Options
from riskcert.tables.repeats import is_running_number

SWEEP_HEADER = ("", "rho", "tau", "cost", "k", "risk")

# In a shorter table, a column may count 1, 2, 3 by chance.
_FEWEST_NUMBERED_ROWS = 5
# Of a model file's design, at most so many values are printed.
_VALUES_PRINTED = 50
# The same for the prices, which come largest first.
_PRICES_PRINTED = 20
# Their note is wrapped at this width.
_NOTE_WIDTH = 100
# Each sample behind a mean cost puts its own later variables into every solve. So many take a few
# seconds; but a mean of fewer samples than the second number is too rough.
_MOST_LATER_COPIES = 30_000
_FEWEST_FOR_MEAN = 50
# The options that take a list of patterns, for which one pattern may stand.
_PATTERNS = ("recourse", "lower", "upper", "as_written", "negated")


@dataclass(frozen=True, eq=False, repr=False)
class ProgramResult(CertifiedResult):
    """The design that a program file gives.

    Attributes:
        x: The design.
        objective: The whole objective, with the terms of tau and rho.
        cost: ½ x'Qx + c'x alone, which is what Scen-Opt reports.
        rho: The price of slack that this design was solved with.
        tau: The weight of the norm that this design was solved with.
        violated: The rows, from 0, that the design violates.
        certificate: The bound on the probability that a new scenario violates the design.
        sweep: If the file lists several rho or tau, the result for each pair. Beta is shared
            among them, so any one may be chosen.
    """

    x: Floats
    objective: float
    cost: float
    rho: float
    tau: float
    violated: list[int]
    certificate: Certificate
    _solved: Result
    _program: Program
    sweep: tuple["ProgramResult", ...] = ()

    @property
    def by_name(self) -> dict[str, float]:
        """The value of each variable, if the file names them."""
        return dict(zip(self._program.variables, self.x.tolist(), strict=False))

    @property
    def uncertain_rows(self) -> list[str]:
        """Each row of an MPS or LP file that holds a column of the table, as it was read."""
        return list(self._program.uncertain_rows)

    @property
    def prices(self) -> dict[str, float]:
        """What the objective loses for each unit by which a row is tightened, where that is not 0.

        The first reading may solve the program once more.
        """
        return name_prices(self._program, self._solved.prices)

    def describe_prices(self) -> tuple[dict[str, float], str]:
        """Return the `prices`, and what they are the prices of, or why there are none."""
        try:
            return self.prices, self._solved.prices.note
        except SolverError as error:
            return {}, f"No prices were found. {error}"

    def save_solution(self, path: PathLike) -> None:
        """Write the design by name, as a solution file that HiGHS reads."""
        if not self.by_name:
            raise InputError("A solution file needs a program that names its variables.")
        write_atomically(path, solution_text(self.by_name, self.objective).encode())

    @property
    def plain_cost(self) -> float | None:
        """Under a target risk, the cost of the design that meets every scenario, if one does."""
        return getattr(self._solved, "plain_cost", None)

    @property
    def saved(self) -> float | None:
        """What a target risk saves, against the design that meets every scenario."""
        return getattr(self._solved, "saved", None)

    def design_json(self) -> dict[str, Any]:
        """Return what ``riskcert scenario`` saves as design.json."""
        sweep = [
            each._fields() | {"k": each.certificate.k, "risk": each.certificate.risk}
            for each in self.sweep
        ]
        names = {"variables": list(self.by_name)} if self.by_name else {}
        return {**formats.DESIGN.header, **names, **self._fields(), "sweep": sweep}

    def _scores(self, batch: Batch) -> Any:
        return self._solved._scores(batch)

    def _samples(self, data: Any, groups: ArrayLike | None, n_jobs: int | None) -> Samples:
        if not isinstance(data, Table):
            raise bad_argument("The scenarios", "a table from read_table", data)
        return scenarios_of(self._program, data, self.certificate.settings["recipe"]["group"])

    def __repr__(self) -> str:
        lines = [*self.uncertain_rows, ""] if self.uncertain_rows else []
        if self.sweep:
            for mark, rho, tau, cost, k, risk in (SWEEP_HEADER, *self._sweep_cells()):
                lines.append(f"{mark:1} {rho:>10} {tau:>10} {cost:>14} {k:>8} {risk:>9}")
            lines.append("")
        lines += self._design_lines()
        lines.append(f"objective = {self.objective:.7g}")
        if self.rho or self.tau:
            lines.append(f"cost without the terms of rho and tau = {self.cost:.7g}")
        if self.saved is not None:
            plain = self.plain_cost
            verdict = "the allowance saves" if self.saved >= 0 else "certifying the target costs"
            lines.append(
                f"meeting every scenario gives {plain:.7g}, so {verdict} {abs(self.saved):.4g}"
            )
        if self.violated:
            lines.append(f"scenarios violated = {len(self.violated):,}")
        return "\n".join([*lines, *self._price_lines(), "", str(self.certificate)])

    def _price_lines(self) -> list[str]:
        prices, note = self.describe_prices()
        lines = [f"price of {name} = {price:.7g}" for name, price in prices.items()]
        if (more := len(lines) - _PRICES_PRINTED) > 0:
            lines[_PRICES_PRINTED:] = [f"and {more:,} smaller prices"]
        lines += textwrap.wrap(note, _NOTE_WIDTH)
        return ["", *lines] if lines else []

    def _design_lines(self) -> list[str]:
        """Return the values with every digit, since a rounded design may have any risk."""
        names, shown = self._program.variables, np.arange(len(self.x))
        if self.uncertain_rows and len(shown) > _VALUES_PRINTED:
            shown = np.flatnonzero(self.x)[:_VALUES_PRINTED]
        values = [repr(value).removesuffix(".0") for value in self.x[shown].tolist()]
        if not names:
            return [f"x = {', '.join(values)}"]
        lines = [f"{names[at]} = {value}" for at, value in zip(shown.tolist(), values, strict=True)]
        if rest := len(names) - len(shown):
            others = np.count_nonzero(self.x) - len(shown)
            lines.append(f"and {rest:,} more variables, of which {others:,} are not 0")
        return lines

    def _sweep_cells(self) -> list[list[str]]:
        """Return a row of text under `SWEEP_HEADER` for each design. A star marks this one."""
        cells = []
        for each in self.sweep:
            mark = "*" if (each.rho, each.tau) == (self.rho, self.tau) else ""
            claim = [f"{each.certificate.k:,}", risk_text(each.certificate.risk)]
            cells.append([mark, f"{each.rho:g}", f"{each.tau:g}", f"{each.cost:.7g}", *claim])
        return cells

    def _fields(self) -> dict[str, Any]:
        numbers = {name: getattr(self, name) for name in ("objective", "cost", "rho", "tau")}
        return {"x": self.x.tolist(), **numbers, "violated": len(self.violated)}


def solve_program(
    program: Program | ModelFile, table: Table, *, beta: float | None = None, **options: Any
) -> ProgramResult:
    """Solve and certify ``program`` with one scenario for each row of ``table``.

    Args:
        program: What `load_program` returned.
        table: The scenarios. Unless the program names its columns, column i, not counting a
            group column, is ``delta[i]``.
        beta: The probability that the certificate is wrong; by default the file's, or else 0.01.
        **options: ``discard``, ``tolerance``, ``expected_k``, ``two_sided``, ``solver`` and
            ``independent``, as in `riskcert.scenario.solve`; ``group``, the name of a column of
            group labels, with ``per``; ``target_risk`` and ``seed``, which are its ``risk`` and
            ``rng``; ``each``, which gives every row that risk;
            and ``max_risk``, which takes the cheapest design of a sweep that meets it.
            Without that, the design of least risk is taken. For an MPS or LP file, also
            ``recourse``, ``objective_share``, ``lower``, ``upper``, ``as_written``, ``negated``
            and ``shift``, as ``riskcert scenario`` has them.
    """
    # NumPy's numbers become Python's, which are all that a certificate can record.
    plain = {name: np.asarray(value).tolist() for name, value in {"beta": beta, **options}.items()}
    plain |= {name: [plain[name]] for name in _PATTERNS if isinstance(plain.get(name), str)}
    return run_program(program, build(ProgramSettings, plain), table)


def run_program(given: Program | ModelFile, recipe: ProgramSettings, table: Table) -> ProgramResult:
    """Solve for each rho and tau, with beta shared, and return the design that is chosen."""
    return run_prepared(program_for(given, recipe, table), recipe, table)


def run_prepared(program: Program, recipe: ProgramSettings, table: Table) -> ProgramResult:
    """Return what `run_program` does, for what `program_for` made of this recipe and table."""
    recipe = msgspec.structs.replace(
        recipe,
        program=program.source,
        reading=Options(**table.options),
        beta=recipe.beta or program.beta or DEFAULT_BETA,
    )
    if recipe.target_risk is not None and (any(program.rhos) or len(program.taus) > 1):
        raise InputError(
            Option("target_risk"), " takes the place of rho and of a sweep. Give one or the other."
        )
    scenarios = scenarios_of(program, table, recipe.group, recipe.per)
    columns = table if recipe.group is None else table.drop([recipe.group])
    source = Source(columns.with_left_out(), program.find_columns(columns))
    scenarios = admit(scenarios, independent=recipe.independent, source=source)
    pairs = list(product(program.rhos, program.taus))

    def solve_pair(pair: tuple[float, float]) -> Result:
        result = solve_at(program, recipe, scenarios, *pair)
        stated = {"run": pairs.index(pair) + 1, "rho": pair[0], "tau": pair[1]}
        certificate = result.certificate.recomputed(settings=result.certificate.settings | stated)
        return replace(result, certificate=recipe.recorded_in(certificate))

    # A low price of slack may leave no optimum.
    results = tuple(
        result for _, result in try_each(solve_pair, pairs, passing_over=UnboundedError)
    )
    if len(pairs) == 1 and recipe.max_risk is None:
        return _summarise(program, results[0])
    setting = "rho" if len(program.taus) == 1 else "tau" if len(program.rhos) == 1 else "run"
    curve = TradeOff(setting, results, (), program.maximises)
    chosen = (
        curve.choose(curve.safest) if recipe.max_risk is None else curve.cheapest(recipe.max_risk)
    )
    sweep = tuple(_summarise(program, result) for result in results)
    return replace(_summarise(program, chosen), sweep=sweep)


def _summarise(program: Program, result: Result) -> ProgramResult:
    (x,), certificate = result.design.values(), result.certificate
    return ProgramResult(
        x=x + 0.0,  # This turns −0 into 0.
        objective=result.objective,
        cost=result.cost,
        rho=certificate.settings["rho"],
        tau=certificate.settings["tau"],
        violated=result.violated.tolist(),
        certificate=certificate,
        _solved=result,
        _program=program,
    )


def scenarios_of(program: Program, table: Table, group: str | None, per: Per = "group") -> Samples:
    """Return the columns that the program reads, with the rows of a ``group`` as one sample."""
    groups = None if group is None else table.labels(group)
    table = table if group is None else table.drop([group])
    read = program.find_columns(table)
    _ask_about_row_numbers(program, table, read)
    # Two cells may name one column, as delta[2] and delta[-1] do.
    distinct = list(dict.fromkeys(read))
    scenarios = table.numbers(distinct)
    if distinct != read:
        scenarios = scenarios[:, [distinct.index(name) for name in read]]
    if isinstance(program.uncertain, AffineConstraint):
        program.uncertain.check(scenarios, lambda row: f"{table.place(row)} of {table.name}")
    return as_samples(scenarios, groups=groups, per=per)


def _ask_about_row_numbers(program: Program, table: Table, read: list[str]) -> None:
    """Ask if row numbers seem to stand in for delta[0], and to push the last column out."""
    first, last = table.frame.to_series(0), table.columns[-1]
    may_be_shifted = first.name in read and last not in read and len(table) >= _FEWEST_NUMBERED_ROWS
    is_unchosen = table.has_header and not (table.options.get("columns") or program.columns)
    if may_be_shifted and is_unchosen and is_running_number(first):
        raise InputQuestion(
            f"In {table.name}, delta[0] would be {first.name!r}, which only numbers the rows, and "
            f"no cell would read {last!r}.",
            Answer(Option("exclude", [first.name]), "it is no part of a scenario"),
            Answer(Option("columns"), "it is the first of the columns of delta"),
        )


def solve_at(
    program: Program, recipe: ProgramSettings, scenarios: Samples, rho: float, tau: float
) -> Result:
    """Return the design for one price of slack and one weight of the norm."""
    whole = (list(program.integer),) if program.integer else False
    bounds = None if program.bounds is None else list(program.bounds)
    x = cp.Variable(len(program.c), name="x", integer=whole, bounds=bounds)
    cost = linear = program.c @ x + program.constant
    if program.q is not None:
        cost += cp.quad_form(x, program.q, assume_PSD=True) / 2
    rows, later_cost = program.uncertain, program.later_cost
    constrain: Callable[..., Any] = rows.for_scenarios(x)

    def optimise(cost: cp.Expression) -> Objective:
        return cp.Maximize(-cost) if program.maximises else cp.Minimize(cost)

    def with_mean_cost(batch: Floats) -> tuple[Objective, list[cp.Constraint]]:
        assert isinstance(rows, SparseRows) and later_cost is not None
        later = [each.make(len(batch)) for each in rows.later]
        mean = later_cost.mean(x, program.q, later)
        return optimise(linear + mean), list(flatten(constrain(batch, later)))

    objective = optimise(cost + tau * cp.norm(x - program.x_ref, program.p) if tau else cost)
    with naming_conflicts(program):
        result = solve(
            objective if later_cost is None else with_mean_cost,
            constrain,
            scenarios,
            constraints=[constraint.for_design(x) for constraint in program.certain],
            beta=recipe.beta or DEFAULT_BETA,
            solver=recipe.solver,
            tolerance=recipe.tolerance,
            penalty=rho or None,
            discard=recipe.discard,
            two_sided=recipe.two_sided,
            expected_k=recipe.expected_k,
            risk=_state_target(recipe),
            objective_share=recipe.objective_share or _share_for_mean(program, len(scenarios)),
            rng=recipe.seed,
        )
    if not math.isfinite(result.objective):
        raise SolverError("The objective overflows. Rescale the program's numbers to be near 1.")
    if isinstance(rows, SparseRows):
        return _with_row_names(result, rows, program.uncertain_rows)
    return replace(result, cost=(-1 if program.maximises else 1) * float(cost.value))


def _state_target(recipe: ProgramSettings) -> Target | None:
    risk = recipe.target_risk
    if risk is None or not recipe.each:
        return risk
    return {name: Each(own) for name, own in risk.items()} if isinstance(risk, dict) else Each(risk)


def _share_for_mean(program: Program, count: int) -> float | None:
    """Return the share of ``count`` samples for a mean cost, if the usual one is too slow."""
    if program.later_cost is None:
        return None
    most = max(_FEWEST_FOR_MEAN, _MOST_LATER_COPIES // len(program.later_cost.c))
    return most / count if most < min(DEFAULT_SHARE * count, MOST_SAMPLES) else None


def _with_row_names(result: Result, rows: SparseRows, as_read: Sequence[str]) -> Result:
    """Return ``result`` with a record of how a model's rows were read, and of which ones bind."""
    binding: dict[str, set[int]] = {}
    for (name, entry), scenarios in result.binding.items():
        row = str(name) if rows.later else rows.row_names[rows.names[str(name)]][entry]
        binding.setdefault(row, set()).update(scenarios)
    recorded = {
        name: sorted(scenarios)[:BINDING_ROWS_RECORDED] for name, scenarios in binding.items()
    }
    certificate = replace(
        result.certificate,
        settings={**result.certificate.settings, "uncertain_rows": list(as_read)},
        details={**result.certificate.details, "binding": recorded},
    )
    return replace(result, certificate=certificate)
