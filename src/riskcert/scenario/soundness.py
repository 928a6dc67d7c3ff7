"""What is checked on the finished design, in the user's own terms, before it is certified."""

from riskcert.samples import Samples
from riskcert.samples.pool import Pool, probe
from riskcert.scenario.search.learner import ProgramLearner
from riskcert.scenario.search.picks import Solved

_ROWS_IN_TURN = 16
_CLEAR_OF_ROUNDING = 1e-3


def require_sound(program: ProgramLearner, samples: Samples, solved: Solved) -> None:
    """Refuse coupling that shows only where the constraints bind, and an inaccurate design."""
    template, point = program.template, solved.design.point
    nearby = point.perturbed(_CLEAR_OF_ROUNDING)
    if not template.is_one_by_one:
        template.require_rowwise(nearby, samples)
    elif len(solved.ids):  # A few will do: these are solved and scored one at a time.
        template.require_rowwise(nearby, Pool(samples, solved.ids[:_ROWS_IN_TURN]))
    others = probe(samples)
    near, further = (template.table(at, others) for at in (nearby, point.moved(_CLEAR_OF_ROUNDING)))
    solved.design.tolerances.require_accurate(program.tolerance, near, further)
