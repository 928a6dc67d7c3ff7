"""Checking certificates: by a replay, against each other, and against the truth."""

from riskcert.audit.coverage_study import Coverage, coverage
from riskcert.audit.findings import Verification
from riskcert.audit.verification import verify
from riskcert.compression.comparison import Comparison, compare
from riskcert.workflows.results import load_result

__all__ = [
    "Comparison",
    "Coverage",
    "Verification",
    "compare",
    "coverage",
    "load_result",
    "verify",
]
