"""What a lower bound on the risk needs: the exact support, and no sign of atoms or degeneracy."""

import numpy as np

from riskcert.certificate import Wording
from riskcert.compression import scan
from riskcert.samples import Samples
from riskcert.samples.block import Block
from riskcert.samples.keys import Keys
from riskcert.samples.numbered import Pool
from riskcert.scenario.search.outcome import Evidence
from riskcert.scenario.search.program import Program

NO_ATOMS = Wording(
    "no-atoms",
    "For the lower bound: the program is never degenerate, and a new scenario lies exactly on the "
    "boundary of a given design with probability 0.",
)
_PICKS = "k counts picks, and is not the exact support"
# Repeats are looked for among so many scenarios, which bounds the memory.
_KEYS_COMPARED = 2**20


def obstacle_in_model(program: Program, discard: int) -> str | None:
    """Return why no scenarios could earn a lower bound, or None if some could."""
    if discard:
        return "with discarding, k is not the exact support"
    if not program.has_unique_optimum:
        return _PICKS
    if program.template.has_recourse:
        return "a second stage does not show which scenarios lie on the design's boundary"
    if len(program.uncounted):
        return "the objective's scenarios may hold the design in place too"
    if program.tolerance is not None:
        return "the theorem is about violations of any size, and a tolerance was set"
    return None


def obstacle_in_data(program: Program, samples: Samples, evidence: Evidence) -> str | None:
    """Return why this evidence earns no lower bound, or None if it does."""
    design, support = evidence.last.design, evidence.counted
    if evidence.by_picks:
        return _PICKS
    if len(evidence.discarded):
        return "some scenarios were given up, so k is not the exact support"
    keys = samples.fold(_lowest_keys, _merged_keys)
    if np.any(keys[1:] == keys[:-1]):
        return "some scenarios are repeated"
    if scan(samples.without(support), program.score, design.tightened(), 1).violators:
        return "the program is degenerate: more scenarios are active than decide the design"
    violated = scan(Pool(samples, support), program.score, design).ids
    for sample in np.setdiff1d(support, violated):
        others = support[support != sample]
        without = program.with_shared_rows.subproblem.solve(samples.take(others))
        if not np.any(program.score(without, samples.take(np.array([sample]))) > 0):
            return "k is not the exact support: a counted scenario could be left out"
    return None


def _lowest_keys(block: Block) -> Keys:
    return np.sort(block.keys())[:_KEYS_COMPARED]


def _merged_keys(first: Keys, second: Keys) -> Keys:
    # Copies share a key, so keeping the lowest keys keeps copies together in bounded memory.
    return np.sort(np.concatenate([first, second]), kind="stable")[:_KEYS_COMPARED]
