"""What a certificate remarks on a k that is larger than a user would expect."""

import numpy as np

from riskcert.certificate.display import rows_text
from riskcert.samples import Samples
from riskcert.scenario.cvx.template import Built, label_text
from riskcert.scenario.search.outcome import Evidence
from riskcert.scenario.search.program import Program

# A note names at most so many limits.
_NAMED = 4


def notes_on(
    program: Program, samples: Samples, evidence: Evidence, others: Built | None
) -> list[str]:
    """Return the remarks. ``others`` holds a few scenarios that are not counted."""
    notes = []
    if evidence.by_picks:
        why = _explain_picks(program, evidence)
        notes.append(f"k counts every scenario that the solver was given, because {why}.")
    if count := len(evidence.impossible):
        rows = rows_text(samples.rows(evidence.impossible).tolist())
        notes.append(
            f"No design can meet {count:,} of the {samples.unit}s, which were given up and are "
            f"counted (rows, from 0: {rows})."
        )
    if program.penalty is not None and others is not None and not program.template.has_recourse:
        notes += _limits_that_always_bind(program, evidence, others)
    return notes


def _explain_picks(program: Program, evidence: Evidence) -> str:
    if evidence.declined:
        return evidence.declined[-1][1].value
    if program.is_mixed_integer:
        return "the program has integer variables"
    if program.is_solved_here:
        return "solver_options may have made it less accurate"
    return f"{program.solver} breaks ties in its own way"


def _limits_that_always_bind(program: Program, evidence: Evidence, others: Built) -> list[str]:
    """Return a note, or none, on limits that raise k by being active in every scenario.

    A scenario's duals add up to the penalty at most, so a limit with a higher price needs many.
    """
    design = evidence.last.design
    residuals = others.table(design.point)
    always = np.all(np.abs(residuals) <= design.tolerances.active, axis=0)
    rows, columns = design.binding
    idle = len(np.setdiff1d(rows, rows[~always[columns]]))
    if len(residuals) < 2 or idle < 2 or not always.any():
        return []
    labels = [program.template.labels[at] for at in np.flatnonzero(always).tolist()]
    names = "; ".join(map(label_text, labels[:_NAMED]))
    if len(labels) > _NAMED:
        names += f"; and {len(labels) - _NAMED:,} more"
    return [
        f"Some limits bind in every scenario ({names}). Under a penalty, {idle:,} rows are counted "
        "only to hold those in place. To lower k, move them to constraints=: state each limit "
        "there without the scenario, and fix at 0 what lets the scenario into it, such as an idle "
        "generator's share of the error."
    ]
