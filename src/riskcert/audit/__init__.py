"""Checking certificates: by a replay, against each other, against the truth, and on new cases."""

from riskcert.audit.backtesting import Backtest, backtest
from riskcert.audit.coverage_study import Coverage, coverage
from riskcert.audit.findings import Verification
from riskcert.audit.monitoring import Monitor
from riskcert.audit.verification import verify
from riskcert.compression.comparison import Comparison, compare
from riskcert.workflows.results import load_result

__all__ = [
    "Backtest",
    "Comparison",
    "Coverage",
    "Monitor",
    "Verification",
    "backtest",
    "compare",
    "coverage",
    "load_result",
    "verify",
]
