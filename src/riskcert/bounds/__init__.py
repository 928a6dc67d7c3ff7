"""Risk bounds and their inverses: pure numerics, always rounded to the safe side."""

from riskcert.bounds.checks import MAX_COUNT as MAX_COUNT
from riskcert.bounds.checks import check_beta as check_beta
from riskcert.bounds.checks import check_count as check_count
from riskcert.bounds.checks import check_expected_k as check_expected_k
from riskcert.bounds.means import mean_loss, proves_mean_below
from riskcert.bounds.planning import (
    a_priori_sample_size,
    beta_for_risk,
    holdout_sample_size,
    largest_k,
    sample_size,
)
from riskcert.bounds.risks import (
    a_priori,
    any_compression,
    bounded_compression,
    compression,
    compression_interval,
    holdout,
    holdout_interval,
    wait_and_judge,
)

__all__ = [
    "a_priori",
    "a_priori_sample_size",
    "any_compression",
    "beta_for_risk",
    "bounded_compression",
    "compression",
    "compression_interval",
    "holdout",
    "holdout_interval",
    "holdout_sample_size",
    "largest_k",
    "mean_loss",
    "proves_mean_below",
    "sample_size",
    "wait_and_judge",
]
