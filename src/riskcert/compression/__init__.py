"""The loop and the scan behind every method, and tools to test any compression."""

from riskcert.compression.coupling import require_rowwise as require_rowwise
from riskcert.compression.custom.change import certify_compression, change_probability
from riskcert.compression.custom.counterexamples import (
    Counterexample,
    Search,
    find_counterexample,
    search,
)
from riskcert.compression.loop import Round as Round
from riskcert.compression.loop import pick_rounds as pick_rounds
from riskcert.compression.results import CertifiedResult
from riskcert.compression.violators import scan as scan

# What the loop and the scan take.
from riskcert.samples import Samples as Samples
from riskcert.samples import Seed as Seed
from riskcert.samples import as_samples as as_samples
from riskcert.samples import seed_of as seed_of
from riskcert.samples import set_aside as set_aside

__all__ = [
    "CertifiedResult",
    "Counterexample",
    "Search",
    "certify_compression",
    "change_probability",
    "find_counterexample",
    "search",
]
