"""The recipe of ``riskcert scenario``."""

import math
from typing import Any

import numpy as np

from riskcert import formats
from riskcert.certificate import Certificate
from riskcert.samples import Samples, admit
from riskcert.samples.batches import Batch
from riskcert.scenario.programs.file import parse_program
from riskcert.scenario.programs.solution import ProgramRecipe, run_program, scenarios_of, solve_at
from riskcert.tables import Table
from riskcert.workflows.recipes.base import Outcome, Recount
from riskcert.workflows.results import SavedDesign


class ScenarioRecipe(ProgramRecipe, frozen=True, kw_only=True, tag="scenario"):
    """A `Recipe` whose settings are those that `solve_program` records from Python too."""

    RESULT = formats.DESIGN

    def run(self, table: Table) -> Outcome:
        """Return the design and its certificate."""
        solved = run_program(parse_program(self.program), self, table)
        return Outcome(SavedDesign(solved.design_json()), solved.certificate, [solved])

    def recount(self, table: Table, saved: Any, certificate: Certificate) -> Recount:
        """Return the evidence for a design of any release."""
        program = parse_program(self.program)

        def score(rows: Batch, name: str | None = None) -> Any:
            worst = program.uncertain.largest_residuals(np.array(saved.content["x"]), rows, name)
            return worst - (certificate.tolerance or 0)

        def rebuilds(support: Samples) -> bool:
            design = saved.content
            again = solve_at(
                program, self, admit(support, independent=True), design["rho"], design["tau"]
            )
            return math.isclose(again.objective, design["objective"], rel_tol=1e-5, abs_tol=1e-9)

        # Which of the support were given up is not recorded.
        gives_up = self.discard or self.target_risk
        samples = scenarios_of(program, table, self.group)
        return Recount(("scenario",), samples, score, None if gives_up else rebuilds)
