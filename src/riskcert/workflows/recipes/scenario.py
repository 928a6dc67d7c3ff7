"""The recipe of ``riskcert scenario``. It imports CVXPY only when it runs."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np

from riskcert import formats
from riskcert.certificate import Certificate
from riskcert.errors import SolverError
from riskcert.fields import About
from riskcert.fields.shared import TABLE, Force, OutFolder, doubt_beta
from riskcert.samples import Samples, admit
from riskcert.samples.batches import Batch
from riskcert.scenario.programs.recipe import ProgramSettings, model_format
from riskcert.tables import Table
from riskcert.tables.table import listed
from riskcert.workflows.folders import SOLUTION_FILE
from riskcert.workflows.outcome import Listing, Outcome
from riskcert.workflows.recipes.base import CertifiedOutcome, ReplayableRecipe
from riskcert.workflows.recount import (
    COMPRESSIONS,
    LAST_DIGITS,
    PATHS,
    THRESHOLDS,
    Recount,
)
from riskcert.workflows.running import Destination, FrontEnd, load_table
from riskcert.workflows.saved import DesignFile, Saved, SavedDesign, list_prices

if TYPE_CHECKING:
    from riskcert.scenario.programs import Program

# A design counts as rebuilt if its objective agrees to this share, or to this much around 0.
_SAME_OBJECTIVE = 1e-5
_SAME_AS_ZERO = 1e-9
# No release has chosen a tolerance above this share of the largest number in the program's rows.
_WIDEST_TOLERANCE = 1e-3

_PROGRAM = About(
    "Program", "The objective and constraints.", "program", "PROGRAM", first=True, positional=True
)
_SCENARIOS = replace(
    TABLE, label="Scenarios", help="One scenario in each row.", placeholder="SCENARIOS"
)


class ScenarioRecipe(ProgramSettings, ReplayableRecipe, frozen=True, kw_only=True, tag="scenario"):
    """Solve a scenario program and certify its design.

    PROGRAM is a JSON, TOML or mat file: constraints as text, or an LP, QP or SDP in Scen-Opt's
    format. SCENARIOS is a table with one scenario in each row, or - for standard input.

    PROGRAM may also be an MPS or LP file. Then a column that is named like a row of the model gives
    its right-hand side, and one named ROW:VARIABLE gives a coefficient.
    """

    EXAMPLES = ("riskcert scenario examples/cooling.toml examples/heat.csv --out result",)
    RESULT = formats.DESIGN
    FILES = (formats.CERTIFICATE.file, RESULT.file)

    program_file: Annotated[str, _PROGRAM] = ""
    table: Annotated[str, _SCENARIOS] = ""
    out: OutFolder = None
    force: Force = False

    def perform(self, front: FrontEnd) -> Outcome:
        from riskcert.scenario.programs import Program, load_program
        from riskcert.scenario.programs.model_program import program_for

        given = load_program(self.program_file)
        if isinstance(given, Program) and given.ignored:
            front.remark(f"Ignored these keys of {self.program_file}: {listed(given.ignored)}.")
        # The file calls beta "confidence", which invites 0.99.
        front.say(*doubt_beta(self.beta or (given.beta if isinstance(given, Program) else None)))
        table = load_table(self.table, self.reading.given(), self.named_columns(), front)
        program = program_for(given, self, table)
        columns = table if self.group is None else table.drop([self.group])
        read = program.find_columns(columns)
        if unread := [name for name in columns.columns if name not in read]:
            front.remark(f"No cell of the program reads {listed(unread)}.")
        try:
            return self._solve(program, table)
        except SolverError:
            # A row that was read wrongly is the likeliest cause.
            for line in program.uncertain_rows:
                front.remark(f"Read {line}")
            raise

    def destination(self) -> Destination | None:
        found = super().destination()
        if found is None or model_format(self.program_file) is None:
            return found
        return found._replace(names=(*found.names, SOLUTION_FILE))

    def run(self, table: Table) -> CertifiedOutcome:
        return self._solve(self._recorded_program(table), table)

    def _recorded_program(self, table: Table) -> "Program":
        from riskcert.scenario.programs.file import parse_recorded
        from riskcert.scenario.programs.model_program import program_for

        return program_for(parse_recorded(self.program), self, table)

    def _solve(self, program: "Program", table: Table) -> CertifiedOutcome:
        from riskcert.scenario.programs.solution import SWEEP_HEADER, run_prepared

        solved = run_prepared(program, self, table)
        prices, note = solved.describe_prices()
        priced = {"prices": prices, "prices_note": note}
        figures = priced | ({"saved": solved.saved} if self.target_risk else {})
        details = {**solved.certificate.details, **priced}
        if "allowance" in details:  # The report draws it. Reading `saved` has solved for it.
            details["allowance"] = {**details["allowance"], "plain_cost": solved.plain_cost}
        certificate = replace(solved.certificate, details=details)
        caption = "These share beta, so any one of them may be chosen."
        sweep = [Listing("The sweep", caption, SWEEP_HEADER, solved._sweep_cells())]
        saved = SavedDesign(DesignFile(solved.design_json()))
        tables = [list_prices(prices, note)] * bool(prices) + (sweep if solved.sweep else [])
        outcome = CertifiedOutcome.of(saved, certificate, [solved], figures, tables)
        if not (rows := solved.uncertain_rows):
            return outcome
        return replace(
            outcome,
            figures={**outcome.figures, "uncertain_rows": rows},
            tables=[
                Listing("The uncertain rows", "", [], [[row] for row in rows]),
                *outcome.tables,
            ],
            writers=[*outcome.writers, solved.save_solution],
        )

    def recount(self, table: Table, saved: Saved | None, certificate: Certificate) -> Recount:
        from riskcert.scenario.programs.solution import scenarios_of, solve_at

        program = self._recorded_program(table)
        design = {} if saved is None else saved.result.to_dict()

        named = self.target_risk if isinstance(self.target_risk, dict) else {}
        own = next(
            (name for name in program.uncertain.names if f" {name!r}" in certificate.event), None
        )
        is_each = certificate.event_id == "violates-entry"

        def score(rows: Batch, name: str | None = own, entry: int | None = None) -> Any:
            table = program.uncertain.residuals(np.array(design["x"]), rows, name)
            residuals = table.max(axis=1) if entry is None else table[:, entry]
            return residuals - (certificate.tolerance or 0)

        def rebuilds(support: Samples) -> bool:
            scenarios = admit(support, independent=True)
            again = solve_at(program, self, scenarios, design["rho"], design["tau"])
            return math.isclose(
                again.objective, design["objective"], rel_tol=_SAME_OBJECTIVE, abs_tol=_SAME_AS_ZERO
            )

        samples = scenarios_of(program, table, self.group, self.per)
        found = Recount(
            ("scenario",),
            samples,
            None,
            seed=self.seed,
            alternatives=len(program.rhos) * len(program.taus),
            guesses_k=[self.expected_k],
            theorems=(*COMPRESSIONS, "two-sided-compression") if self.two_sided else COMPRESSIONS,
        )
        if self.target_risk:
            # Routes to a target set scenarios aside in their own ways, and may guess k from them.
            target = named.get(own or "") if named else self.target_risk
            if self.each and not is_each:
                target = None  # It only adds the others up.
            theorems = (*COMPRESSIONS, *PATHS, *THRESHOLDS, "union")
            found = replace(found, theorems=theorems, target=target, least_n=0, guesses_k=None)  # type: ignore[arg-type]
        if program.later_cost is not None:  # The scenarios behind its mean are not counted.
            found = replace(found, least_n=0)
        if saved is None:
            return replace(found, entries=certificate.entries)
        rows = samples.take(samples.ids())
        residuals = program.uncertain.residuals(np.array(design["x"]), rows, own)
        judge: Callable[..., Any] | None = score
        if is_each:  # The record lists the failures of the entry that has the most.
            counts = (residuals > (certificate.tolerance or 0)).sum(axis=0)
            found = replace(found, entries=len(counts))
            judge = partial(score, entry=int(counts.argmax())) if self.group is None else None
        size = max(np.abs(each).max(initial=0) for each in (residuals, rows, design["x"]))
        return replace(
            found,
            score=judge,
            # Which of the support were given up is not recorded.
            rebuilds=None if self.discard or self.target_risk or program.later_cost else rebuilds,
            rounding=LAST_DIGITS * size,
            most_tolerance=max(self.tolerance or 0, _WIDEST_TOLERANCE * size),
        )
